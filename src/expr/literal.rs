//! A value that a column is compared with, whatever type it was written in.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Decimal256Array, Float64Array,
    LargeBinaryArray, LargeStringArray,
};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float32Type, Float64Type, i256};
use num_bigint::{BigInt, Sign};
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::amount::Amount;
use super::operator::Operator;
use crate::column::{
    Floats, Scalar, canonical, conform, is_binary, is_text, plain, quoted, stored_unit,
};
use crate::error::{Error, Result};

/// Only values of one kind compare.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Null,
    Boolean,
    Text,
    Bytes,
    Number,
    /// A date, or a timestamp without a zone.
    LocalTime,
    Instant,
    TimeOfDay,
    Duration,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Null => Self::Null,
            Boolean => Self::Boolean,
            Date32 | Date64 | Timestamp(_, None) => Self::LocalTime,
            Timestamp(..) => Self::Instant,
            Time32(_) | Time64(_) => Self::TimeOfDay,
            Duration(_) => Self::Duration,
            _ if is_text(data_type) => Self::Text,
            _ if is_binary(data_type) => Self::Bytes,
            _ => data_type.is_numeric().then_some(Self::Number)?,
        })
    }

    pub fn has_amounts(self) -> bool {
        !matches!(self, Self::Null | Self::Boolean | Self::Text | Self::Bytes)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Text => "text",
            Self::Bytes => "bytes",
            Self::Number => "a number",
            Self::LocalTime => "a date or a time without a zone",
            Self::Instant => "a time with a zone",
            Self::TimeOfDay => "a time of day",
            Self::Duration => "a duration",
        }
    }
}

/// One row of a plain array of a kind that has amounts.
pub(super) fn amount_at(array: &ArrayRef, row: usize) -> Result<Amount> {
    let (value, (factor, scale)) = (array.slice(row, 1), stored_unit(array.data_type()));
    let stored = match Scalar::of(array.data_type()) {
        Some(Scalar::Float(_)) => {
            let wide = conform(&value, &DataType::Float64)?;
            return Ok(Amount::of_float(wide.as_primitive::<Float64Type>().value(0)));
        }
        Some(scalar) => scalar.integer(scalar.encode(&value)[0]).into(),
        None => BigInt::from_signed_bytes_le(&match value.as_primitive_opt::<Decimal256Type>() {
            Some(wide) => wide.value(0).to_le_bytes(),
            None => i256::from_i128(value.as_primitive::<Decimal128Type>().value(0)).to_le_bytes(),
        }),
    };
    Ok(Amount::Finite(stored * factor, scale))
}

/// A number meets floats rounded to their type, and integers and decimals as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub(crate) enum Literal {
    Null,
    Boolean(bool),
    Text(String),
    Bytes(Vec<u8>),
    Amount(#[serde(deserialize_with = "kind_with_amounts")] Kind, Amount),
    /// A number from state of format 2, which met floats unrounded too.
    Unrounded(Amount),
}

impl Serialize for Literal {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, out)
    }
}

/// A number may also be written bare, which keeps a long list short.
impl<'a> Deserialize<'a> for Literal {
    fn deserialize<D: Deserializer<'a>>(data: D) -> Result<Self, D::Error> {
        data.deserialize_any(BareOrTagged)
    }
}

struct BareOrTagged;

impl<'a> Visitor<'a> for BareOrTagged {
    type Value = Literal;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number or a tagged value")
    }

    fn visit_i64<E>(self, whole: i64) -> Result<Literal, E> {
        Ok(Literal::Amount(Kind::Number, Amount::Finite(whole.into(), 0)))
    }

    fn visit_u64<E>(self, whole: u64) -> Result<Literal, E> {
        Ok(Literal::Amount(Kind::Number, Amount::Finite(whole.into(), 0)))
    }

    fn visit_f64<E>(self, float: f64) -> Result<Literal, E> {
        Ok(Literal::Amount(Kind::Number, Amount::as_printed(float)))
    }

    fn visit_str<E: de::Error>(self, tag: &str) -> Result<Literal, E> {
        Literal::deserialize(StrDeserializer::new(tag))
    }

    fn visit_map<A: MapAccess<'a>>(self, tagged: A) -> Result<Literal, A::Error> {
        Literal::deserialize(MapAccessDeserializer::new(tagged))
    }
}

fn kind_with_amounts<'a, D: Deserializer<'a>>(data: D) -> Result<Kind, D::Error> {
    let refuse = || de::Error::custom("only numbers and times are amounts");
    Some(Kind::deserialize(data)?).filter(|kind| kind.has_amounts()).ok_or_else(refuse)
}

impl Literal {
    /// The one value of an array.
    pub fn of(array: &ArrayRef) -> Result<Self> {
        let (array, refuse) =
            (plain(array)?, |what| Error::argument(format!("{what} cannot be compared with")));
        if array.len() != 1 {
            return Err(refuse(format!("an array of {} values", array.len())));
        }
        Ok(
            match Kind::of(array.data_type())
                .ok_or_else(|| refuse(array.data_type().to_string()))?
            {
                _ if array.logical_null_count() > 0 => Self::Null,
                Kind::Boolean => Self::Boolean(array.as_boolean().value(0)),
                Kind::Text => {
                    Self::Text(conform(&array, &DataType::Utf8)?.as_string::<i32>().value(0).into())
                }
                Kind::Bytes => Self::Bytes(
                    conform(&array, &DataType::Binary)?.as_binary::<i32>().value(0).into(),
                ),
                kind => Self::Amount(kind, written_amount(&array)?),
            },
        )
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Null => Kind::Null,
            Self::Boolean(_) => Kind::Boolean,
            Self::Text(_) => Kind::Text,
            Self::Bytes(_) => Kind::Bytes,
            Self::Amount(kind, _) => *kind,
            Self::Unrounded(_) => Kind::Number,
        }
    }

    pub fn amount(&self) -> Option<&Amount> {
        match self {
            Self::Amount(_, amount) | Self::Unrounded(amount) => Some(amount),
            _ => None,
        }
    }

    /// A value of a type of its kind, with no other between the two, and how it compares with this.
    pub fn nearest(&self, data_type: &DataType) -> Result<(ArrayRef, Ordering)> {
        Self::nearest_each(&[self], data_type).map(|(nearest, misses)| (nearest, misses[0]))
    }

    /// As [`nearest`](Self::nearest), for literals that are all of the type's kind.
    pub fn nearest_each(all: &[&Self], data_type: &DataType) -> Result<(ArrayRef, Vec<Ordering>)> {
        macro_rules! column {
            ($array:ty, $variant:pat => $value:expr) => {{
                let values =
                    all.iter().map(|each| if let $variant = each { Some($value) } else { None });
                Arc::new(values.collect::<$array>())
            }};
        }
        let exact: ArrayRef = match Kind::of(data_type) {
            Some(Kind::Boolean) => column!(BooleanArray, Self::Boolean(value) => *value),
            Some(Kind::Text) => column!(LargeStringArray, Self::Text(text) => text),
            Some(Kind::Bytes) => column!(LargeBinaryArray, Self::Bytes(bytes) => bytes),
            Some(Kind::Null) | None => arrow::array::new_null_array(data_type, all.len()),
            _ if data_type.is_floating() => return nearest_floats(all, data_type),
            _ => return nearest_units(all.iter().filter_map(|each| each.amount()), data_type),
        };
        Ok((conform(&exact, data_type).map_err(Error::argument)?, vec![Ordering::Equal; all.len()]))
    }

    /// Makes a number of format 2 go on meaning to a column of this type what it did then.
    pub fn keep_unrounded(&mut self, data_type: &DataType) -> Result<()> {
        if let Some(amount) = self.amount().filter(|_| data_type.is_floating()) {
            let unrounded = Self::Unrounded(amount.clone());
            *self = match unrounded.nearest(data_type)? {
                (float, Ordering::Equal) => Self::Amount(Kind::Number, written_amount(&float)?),
                _ => unrounded,
            };
        }
        Ok(())
    }

    /// What comparing a column of numbers with this number asks, in one text for the ways to write that.
    pub fn meaning(&self, operator: Operator, data_type: &DataType) -> Result<String> {
        use Operator::*;
        let floor = self.amount().and_then(|amount| amount.floor(stored_unit(data_type)));
        let (through, bound) = match floor {
            _ if data_type.is_floating() => {
                let (nearest, miss) = self.nearest(data_type)?;
                (operator.through_nearest(miss), amount_at(&nearest, 0)?)
            }
            Some((floor, is_exact)) => {
                let miss = if is_exact { Ordering::Equal } else { Ordering::Less };
                match operator.through_nearest(miss) {
                    Some(Gt) => (Some(Ge), Amount::Finite(floor + 1, 0)),
                    Some(Le) => (Some(Lt), Amount::Finite(floor + 1, 0)),
                    other => (other, Amount::Finite(floor, 0)),
                }
            }
            None => return Ok(format!("{operator:?} {self}")),
        };
        Ok(through
            .map_or_else(|| format!("{operator:?} nothing"), |sign| format!("{sign:?} {bound}")))
    }
}

/// The one value of an array of a kind that has amounts, as its user wrote it.
fn written_amount(array: &ArrayRef) -> Result<Amount> {
    Ok(match array.data_type() {
        DataType::Float64 => Amount::as_printed(array.as_primitive::<Float64Type>().value(0)),
        DataType::Float16 | DataType::Float32 => Amount::as_printed(
            conform(array, &DataType::Float32)?.as_primitive::<Float32Type>().value(0),
        ),
        _ => amount_at(array, 0)?,
    })
}

fn nearest_floats(all: &[&Literal], data_type: &DataType) -> Result<(ArrayRef, Vec<Ordering>)> {
    let amounts = || all.iter().filter_map(|&literal| Some((literal, literal.amount()?)));
    // Going through a wider float would round twice.
    let round = |(_, amount): (_, &Amount)| match data_type {
        DataType::Float32 => amount.nearest_float::<f32>().into(),
        _ => amount.nearest_float::<f64>(),
    };
    let wide: ArrayRef = Arc::new(Float64Array::from_iter_values(amounts().map(round)));
    let nearest = canonical(&conform(&wide, data_type)?, Floats::OneNanOneZero)?;
    let wide = conform(&nearest, &DataType::Float64)?;
    let miss = |((literal, amount), &float): ((&Literal, &Amount), &f64)| match literal {
        Literal::Amount(..) if float.is_finite() => Ordering::Equal,
        // A finite number is no infinity, however far past the type's range it lies.
        _ => Amount::of_float(float).compare(amount),
    };
    let misses = amounts().zip(wide.as_primitive::<Float64Type>().values()).map(miss).collect();
    Ok((nearest, misses))
}

/// The nearest values in a type that counts whole units, as integers, decimals and times do.
fn nearest_units<'a>(
    amounts: impl Iterator<Item = &'a Amount>,
    data_type: &DataType,
) -> Result<(ArrayRef, Vec<Ordering>)> {
    let (scalar, unit) = (Scalar::of(data_type), stored_unit(data_type));
    let is_wide = matches!(data_type, DataType::Decimal256(..));
    let (least, most) = match scalar.and_then(Scalar::range).unwrap_or(i128::MIN..=i128::MAX) {
        _ if is_wide => (i256::MIN, i256::MAX),
        range => (i256::from_i128(*range.start()), i256::from_i128(*range.end())),
    };
    let nearest = |amount: &Amount| {
        let Some((floor, is_exact)) = amount.floor(unit) else {
            let is_below = *amount == Amount::Beyond(f64::NEG_INFINITY);
            return if is_below { (least, Ordering::Greater) } else { (most, Ordering::Less) };
        };
        let units = i128::try_from(&floor).ok().map(i256::from_i128);
        match units.or_else(|| i256::from_string(&floor.to_string())) {
            Some(units) if (least..=most).contains(&units) => {
                (units, if is_exact { Ordering::Equal } else { Ordering::Less })
            }
            _ if floor.sign() == Sign::Minus => (least, Ordering::Greater),
            _ => (most, Ordering::Less),
        }
    };
    let (units, misses): (Vec<_>, _) = amounts.map(nearest).unzip();
    let narrow = units.iter().map(|units| units.as_i128());
    let nearest: ArrayRef = match scalar {
        Some(scalar) => scalar.decode(data_type, narrow.map(|n| scalar.code(n)).collect(), None)?,
        None if is_wide => Arc::new(Decimal256Array::from(units).with_data_type(data_type.clone())),
        None => {
            Arc::new(Decimal128Array::from_iter_values(narrow).with_data_type(data_type.clone()))
        }
    };
    Ok((nearest, misses))
}

/// This text is part of a question's fingerprint, so it must never change.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(value) => value.fmt(f),
            Self::Text(text) => write!(f, "text {}", quoted(text)),
            Self::Bytes(bytes) => write!(f, "bytes {bytes:?}"),
            Self::Amount(Kind::Number, amount) => amount.fmt(f),
            Self::Unrounded(amount) => write!(f, "unrounded {amount}"),
            Self::Amount(Kind::LocalTime, seconds) => write!(f, "{seconds}s after 1970"),
            Self::Amount(Kind::Instant, seconds) => write!(f, "{seconds}s after 1970 UTC"),
            Self::Amount(_, seconds) => write!(f, "{seconds}s"),
        }
    }
}
