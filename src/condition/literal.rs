//! A value that a column is compared with, whatever type it was written in.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Decimal256Array,
    Float64Array, StringArray,
};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float64Type, TimeUnit, i256};
use num_bigint::BigInt;
use serde::{Deserialize, Deserializer, Serialize};

use super::amount::{Amount, shifted};
use crate::column::{
    Floats, Scalar, canonical, conform, is_binary, is_text, plain, precision_and_scale, quoted,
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

/// A stored 1 stands for `factor / 10^scale`, which for times is in seconds.
pub(super) fn factor_and_scale(data_type: &DataType) -> (i32, i32) {
    use DataType::*;
    match data_type {
        Date32 => (86_400, 0),
        Date64 => (1, 3),
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => (1, 0),
            TimeUnit::Millisecond => (1, 3),
            TimeUnit::Microsecond => (1, 6),
            TimeUnit::Nanosecond => (1, 9),
        },
        other => (1, precision_and_scale(other).map_or(0, |(_, scale)| scale.into())),
    }
}

/// One row of a plain array of a kind that has amounts.
pub(super) fn amount_at(array: &ArrayRef, row: usize) -> Result<Amount> {
    let (value, (factor, scale)) = (array.slice(row, 1), factor_and_scale(array.data_type()));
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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Literal {
    Null,
    Boolean(bool),
    Text(String),
    Bytes(Vec<u8>),
    Amount(#[serde(deserialize_with = "kind_with_amounts")] Kind, Amount),
}

fn kind_with_amounts<'a, D: Deserializer<'a>>(data: D) -> Result<Kind, D::Error> {
    let refuse = || serde::de::Error::custom("only numbers and times are amounts");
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
                kind => Self::Amount(kind, amount_at(&array, 0)?),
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
        }
    }

    /// A value of a type of its kind, with no other between the two, and how it compares with this.
    pub fn nearest(&self, data_type: &DataType) -> Result<(ArrayRef, Ordering)> {
        let exact: ArrayRef = match self {
            Self::Null => arrow::array::new_null_array(data_type, 1),
            Self::Boolean(value) => Arc::new(BooleanArray::from(vec![*value])),
            Self::Text(text) => Arc::new(StringArray::from(vec![text.as_str()])),
            Self::Bytes(bytes) => Arc::new(BinaryArray::from(vec![&bytes[..]])),
            Self::Amount(_, amount) => {
                let nearest = nearest_amount(amount, data_type)?;
                let order = amount_at(&nearest, 0)?.compare(amount);
                return Ok((nearest, order));
            }
        };
        Ok((conform(&exact, data_type).map_err(Error::argument)?, Ordering::Equal))
    }
}

fn nearest_amount(amount: &Amount, data_type: &DataType) -> Result<ArrayRef> {
    if data_type.is_floating() {
        let wide: ArrayRef = Arc::new(Float64Array::from(vec![amount.nearest_float()]));
        return canonical(&conform(&wide, data_type)?, Floats::OneNanOneZero);
    }
    let (factor, scale) = factor_and_scale(data_type);
    let (stored, is_negative) = match amount {
        Amount::Finite(digits, own) => {
            let stored = shifted(digits, scale - own) / factor;
            (i256::from_string(&stored.to_string()), stored < BigInt::ZERO)
        }
        Amount::Beyond(float) => (None, *float < 0.0),
    };
    let stored = stored.unwrap_or(if is_negative { i256::MIN } else { i256::MAX });
    let narrow = stored.to_i128().unwrap_or(if is_negative { i128::MIN } else { i128::MAX });
    match Scalar::of(data_type).and_then(|scalar| Some((scalar, scalar.range()?))) {
        Some((scalar, range)) => scalar.decode(
            data_type,
            vec![scalar.code(narrow.clamp(*range.start(), *range.end()))],
            None,
        ),
        None if matches!(data_type, DataType::Decimal128(..)) => {
            Ok(Arc::new(Decimal128Array::from(vec![narrow]).with_data_type(data_type.clone())))
        }
        None => Ok(Arc::new(Decimal256Array::from(vec![stored]).with_data_type(data_type.clone()))),
    }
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
            Self::Amount(Kind::LocalTime, seconds) => write!(f, "{seconds}s after 1970"),
            Self::Amount(Kind::Instant, seconds) => write!(f, "{seconds}s after 1970 UTC"),
            Self::Amount(_, seconds) => write!(f, "{seconds}s"),
        }
    }
}
