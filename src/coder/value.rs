//! Rows whose schema is known only at run time.

use std::sync::Arc;

use arrow::datatypes::{Decimal128Type, DecimalType};
use serde::{Serialize, Serializer};

use crate::column::ratio::nearest;
use crate::window::Timestamp;

/// One field of a [`Row`].
///
/// Serde writes it as the plain value, with a decimal as its exact text and a timestamp as its
/// milliseconds since 1970.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// For Boolean.
    Bool(bool),
    /// For any integer type that it fits. Dates, times, durations and timestamps finer than a
    /// millisecond are also this, as a count of their unit.
    Int(i128),
    /// For any float type.
    Float(f64),
    /// For decimals: the digits, and how many of them follow the point.
    Decimal(i128, i8),
    /// For any string type.
    String(String),
    /// For any binary type.
    Bytes(Vec<u8>),
    /// For timestamps of any unit.
    Timestamp(Timestamp),
    /// For any list type.
    List(Vec<Value>),
    /// For Map: its entries in order.
    Map(Vec<(Value, Value)>),
    /// For Struct.
    Row(Row),
}

impl Value {
    /// Whether there is no value.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = *self { Some(value) } else { None }
    }

    /// The integer, if this is one and fits.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Int(value) = *self { value.try_into().ok() } else { None }
    }

    /// The float, or the one that is nearest to an integer or a decimal.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Float(value) => Some(value),
            Self::Int(value) => Some(value as f64),
            Self::Decimal(digits, scale) => Some(nearest(Some(digits), || digits.into(), 1, scale)),
            _ => None,
        }
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(value) = self { Some(value) } else { None }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Decimal(..) => "a decimal",
            Self::String(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) => "a timestamp",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Row(_) => "a row",
        }
    }
}

pub(super) fn decimal_text(digits: i128, scale: i8) -> String {
    Decimal128Type::format_decimal(digits, u8::MAX, scale)
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(value) => value.serialize(out),
            // Many formats have no wider integers than 64 bits.
            &Self::Int(value) => match (i64::try_from(value), u64::try_from(value)) {
                (Ok(value), _) => value.serialize(out),
                (_, Ok(value)) => value.serialize(out),
                _ => value.serialize(out),
            },
            Self::Float(value) => value.serialize(out),
            &Self::Decimal(digits, scale) => decimal_text(digits, scale).serialize(out),
            Self::String(text) => text.serialize(out),
            Self::Bytes(bytes) => out.serialize_bytes(bytes),
            Self::Timestamp(time) => time.millis().serialize(out),
            Self::List(items) => items.serialize(out),
            Self::Map(entries) => out.collect_map(entries.iter().map(|(key, value)| (key, value))),
            Self::Row(row) => row.serialize(out),
        }
    }
}

macro_rules! value_from {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

value_from! {
    Bool: bool;
    Int: i8, i16, i32, i64, u8, u16, u32, u64;
    Float: f32, f64;
    String: &str, String;
    Bytes: &[u8];
    Timestamp: Timestamp;
    Row: Row;
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// Named values. A [`RowCoder`](super::RowCoder) checks them against a schema, by name. Serde writes
/// them as a map, in order.
///
/// ```
/// use keyfold::arrow::datatypes::{DataType, Field, Schema};
/// use keyfold::prelude::*;
///
/// let schema = Schema::new(vec![Field::new("age", DataType::Int32, false)]);
/// let rows = Create::of([Row::new().with("age", 41)]).with_schema(schema);
/// let rows = Pipeline::new().apply(rows)?.collect()?;
/// assert_eq!(rows[0].get("age"), Some(&Value::Int(41)));
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub(super) fields: Vec<(Arc<str>, Value)>,
}

impl Row {
    /// A row with no fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a field, in place of any earlier value of that name.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        match self.fields.iter_mut().find(|(known, _)| **known == *name) {
            Some((_, old)) => *old = value.into(),
            None => self.fields.push((name.into(), value.into())),
        }
        self
    }

    /// The value of a field, if the row has it.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find_map(|(known, value)| (known == name).then_some(value))
    }

    /// The names and values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.fields.iter().map(|(name, value)| (&**name, value))
    }

    /// Like [`get`](Self::get), but quick when the field is at `position`.
    pub(super) fn get_near(&self, position: usize, name: &str) -> Option<&Value> {
        match self.fields.get(position) {
            Some((known, value)) if **known == *name => Some(value),
            _ => self.get(name),
        }
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.iter())
    }
}

/// Rows are equal if they have the same fields, in any order.
impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.fields.len() == other.fields.len()
            && self
                .iter()
                .enumerate()
                .all(|(at, (name, value))| other.get_near(at, name) == Some(value))
    }
}
