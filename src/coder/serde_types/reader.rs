//! Gives columns to a type's `Deserialize`, by way of [`Value`]s.
//!
//! `serde_arrow`'s own reader takes a null list for an empty one, and gives no float for a decimal.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Int64Type};
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use crate::coder::row_arrays::values_of;
use crate::coder::row_fields::integer;
use crate::coder::value::decimal_text;
use crate::coder::{Row, Value};
use crate::column::{conform, formatter, map_children, plain, stored_unit};
use crate::error::{Error, Result};

/// Appends the values that a [`SerdeCoder`](super::SerdeCoder) encoded.
pub(super) fn deserialize_values<T: DeserializeOwned>(
    array: &ArrayRef,
    out: &mut Vec<T>,
) -> Result<()> {
    for (row, value) in values_of(&plain(array)?)?.iter().enumerate() {
        // A null is a `None`, or a field that was left out. Only the type can tell which.
        let read = |omits_nulls| T::deserialize(Cell { value, omits_nulls });
        out.push(read(false).or_else(|misfit| read(true).or(Err(misfit.in_row(row))))?);
    }
    Ok(())
}

/// Appends a value for each row. An error counts its row from the start of `out`.
pub(crate) fn deserialize_rows<T: DeserializeOwned>(
    batch: &RecordBatch,
    out: &mut Vec<T>,
) -> Result<()> {
    let rows: ArrayRef = Arc::new(StructArray::from(batch.clone()));
    for value in &values_of(&with_serde_times(&plain(&rows)?)?)? {
        let read = T::deserialize(Cell { value, omits_nulls: false });
        out.push(read.map_err(|misfit| misfit.in_row(out.len()))?);
    }
    Ok(())
}

/// Times as ISO 8601 text, and durations as seconds and nanoseconds, as serde's types read them.
fn with_serde_times(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    match array.data_type() {
        Date64 => with_serde_times(&conform(array, &Date32)?),
        Timestamp(_, Some(_)) => {
            let times = formatter(array)?;
            let text = |row| array.is_valid(row).then(|| times.value(row).to_string());
            Ok(Arc::new((0..array.len()).map(text).collect::<StringArray>()))
        }
        Date32 | Time32(_) | Time64(_) | Timestamp(..) => conform(array, &Utf8),
        Duration(_) => {
            let per_second = 10_i64.pow(stored_unit(array.data_type()).1 as u32);
            let ticks = conform(array, &Int64)?;
            let part = |name, of: &dyn Fn(i64) -> i64| {
                let parts: Int64Array = ticks.as_primitive::<Int64Type>().unary(of);
                (Arc::new(Field::new(name, Int64, true)), Arc::new(parts) as ArrayRef)
            };
            let seconds = part("secs", &|ticks| ticks.div_euclid(per_second));
            let nanos =
                part("nanos", &|ticks| ticks.rem_euclid(per_second) * (1_000_000_000 / per_second));
            let (fields, parts): (Vec<_>, _) = [seconds, nanos].into_iter().unzip();
            Ok(Arc::new(StructArray::try_new(fields.into(), parts, array.nulls().cloned())?))
        }
        _ => map_children(array, &|_, child| with_serde_times(child)),
    }
}

/// Why a value is not of the type, and the names of the fields around it, innermost first.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
struct Misfit {
    path: Vec<String>,
    reason: String,
}

impl Misfit {
    fn in_row(mut self, row: usize) -> Error {
        self.path.reverse();
        let field = if self.path.is_empty() { "value".to_owned() } else { self.path.join(".") };
        Error::InvalidRow { row: row as u64, field, reason: self.reason }
    }
}

impl de::Error for Misfit {
    fn custom<T: Display>(reason: T) -> Self {
        Self { path: Vec::new(), reason: reason.to_string() }
    }

    fn invalid_type(found: de::Unexpected<'_>, wanted: &dyn de::Expected) -> Self {
        match found {
            de::Unexpected::Unit => Self::custom("it is null, but its type has no `Option`"),
            _ => Self::custom(format_args!("expected {wanted}, found {found}")),
        }
    }
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    value: &'a Value,
    /// Whether a struct's null members are left out, so that they take their defaults.
    omits_nulls: bool,
}

impl<'a> Cell<'a> {
    fn part(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    fn visit_all<V: Visitor<'a>>(
        self,
        values: impl Iterator<Item = &'a Value>,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        SeqDeserializer::new(values.map(|value| self.part(value))).deserialize_any(visitor)
    }

    fn members(self, row: &'a Row) -> impl MapAccess<'a, Error = Misfit> {
        let present = row.iter().filter(move |(_, value)| !(self.omits_nulls && value.is_null()));
        Members { left: present.map(move |(name, value)| (name, self.part(value))), current: None }
    }
}

impl<'a> IntoDeserializer<'a, Misfit> for Cell<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Lets a whole decimal, such as the sum of an `i128`, fill an integer.
macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
            match integer(self.value, &DataType::Decimal128(38, 0)) {
                Some(whole) if matches!(self.value, Value::Decimal(..)) => visit_integer(whole, visitor),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

fn visit_integer<'a, V: Visitor<'a>>(whole: i128, visitor: V) -> Result<V::Value, Misfit> {
    match (u64::try_from(whole), i64::try_from(whole)) {
        (Ok(whole), _) => visitor.visit_u64(whole),
        (_, Ok(whole)) => visitor.visit_i64(whole),
        _ => visitor.visit_i128(whole),
    }
}

impl<'a> Deserializer<'a> for Cell<'a> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            &Value::Bool(value) => visitor.visit_bool(value),
            &Value::Int(value) => visit_integer(value, visitor),
            &Value::Float(value) => visitor.visit_f64(value),
            &Value::Decimal(digits, scale) => visitor.visit_string(decimal_text(digits, scale)),
            Value::String(text) => visitor.visit_str(text),
            Value::Bytes(bytes) => visitor.visit_bytes(bytes),
            Value::Timestamp(time) => visitor.visit_i64(time.millis()),
            Value::List(items) => self.visit_all(items.iter(), visitor),
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| (self.part(key), self.part(value)));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
            Value::Row(row) => visitor.visit_map(self.members(row)),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value.as_f64() {
            Some(float) => visitor.visit_f64(float),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_f64(visitor)
    }

    /// `serde_arrow` stores a `char` as its number.
    fn deserialize_char<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value.as_i64().and_then(|code| char::from_u32(code.try_into().ok()?)) {
            Some(letter) => visitor.visit_char(letter),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value {
            Value::Row(row) => self.visit_all(row.iter().map(|(_, value)| value), visitor),
            Value::Bytes(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    /// An enum is the name of its variant, or a struct of that name and each variant's data.
    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        let (name, data) = match self.value {
            Value::Row(row) if let Some((_, Value::String(name))) = row.iter().next() => {
                (name, row.iter().skip(1).find(|(variant, _)| variant == name))
            }
            Value::String(name) => (name, None),
            _ => return self.deserialize_any(visitor),
        };
        let data = self.part(data.map_or(&Value::Null, |(_, data)| data));
        let variant = MapDeserializer::new(std::iter::once((name.as_str(), data)));
        visitor.visit_enum(MapAccessDeserializer::new(variant))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>> bool str string bytes byte_buf unit unit_struct map struct identifier
    }
}

/// A struct's members, which adds their names to errors.
struct Members<'a, I> {
    left: I,
    current: Option<(&'a str, Cell<'a>)>,
}

impl<'a, I: Iterator<Item = (&'a str, Cell<'a>)>> MapAccess<'a> for Members<'a, I> {
    type Error = Misfit;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        key: K,
    ) -> Result<Option<K::Value>, Misfit> {
        self.current = self.left.next();
        self.current.map(|(name, _)| key.deserialize(name.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, value: V) -> Result<V::Value, Misfit> {
        let (name, cell) = self.current.ok_or_else(|| de::Error::custom("a value has no key"))?;
        value.deserialize(cell).map_err(|mut misfit| {
            misfit.path.push(name.to_owned());
            misfit
        })
    }
}
