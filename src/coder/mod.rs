//! Coders turn slices of Rust values into Arrow arrays and back.
//!
//! Most programs never name one: a type that implements [`Element`] has a default, and
//! `#[derive(Element)]` writes one for a struct or an enum. The standard coders also read
//! and write Beam's wire encoding, one value at a time.
//!
//! ```
//! use keyfold::coder::{BigEndianIntegerCoder, Coder, KvCoder, StringUtf8Coder};
//!
//! let coder = KvCoder::of(StringUtf8Coder, BigEndianIntegerCoder);
//! let pair = ("a".to_owned(), 7);
//! assert_eq!(coder.encode(&[pair.clone()])?.len(), 1);
//! assert_eq!(coder.to_bytes(&pair)?, b"\x01a\0\0\0\x07");
//! # Ok::<(), keyfold::Error>(())
//! ```

mod checked;
mod collection;
mod columns;
mod decimal;
mod dictionary;
mod element;
mod fixed_list;
mod foreign_elements;
mod mapped;
mod nullable;
mod plain;
mod primitive;
mod record;
mod refs;
mod registry;
mod row;
mod row_arrays;
mod row_fields;
mod row_wire;
mod same;
#[cfg(feature = "serde")]
mod serde_types;
mod text;
mod time;
mod transparent;
mod tuple;
mod tuple_elements;
mod value;
mod variants;
mod view;
mod windowed;
mod wire;

use std::any::{Any, type_name};
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Field};
use arrow_select::concat::concat;

pub use self::collection::{ListCoder, MapCoder};
pub(crate) use self::columns::{Reading, columns_of, member_names, schema_of};
pub use self::decimal::DecimalCoder;
pub use self::dictionary::DictionaryCoder;
pub use self::element::{Element, IntoElement};
pub use self::mapped::MappedCoder;
pub use self::nullable::NullableCoder;
pub(crate) use self::plain::SharedSlice;
pub use self::primitive::{
    BigEndianIntegerCoder, BigEndianLongCoder, BooleanCoder, DoubleCoder, FloatCoder, InstantCoder,
    VarIntCoder, VarLongCoder, VoidCoder,
};
pub use self::registry::{CoderRegistry, default_coder};
pub use self::row::RowCoder;
pub(crate) use self::row_arrays::{rows_of, values_of};
#[cfg(feature = "serde")]
pub use self::serde_types::SerdeCoder;
#[cfg(feature = "serde")]
pub(crate) use self::serde_types::deserialize_rows;
pub use self::text::{ByteArrayCoder, StringUtf8Coder};
pub(crate) use self::time::Counted;
pub use self::time::{Temporal, TimeCoder};
pub use self::tuple::KvCoder;
pub use self::value::{Row, Value};
pub(crate) use self::view::View;
pub use self::windowed::{
    GlobalWindowCoder, IntervalWindowCoder, TimestampedValueCoder, WindowedValueCoder,
};
pub use self::wire::{Context, WireReader};
use crate::error::{Error, Result};
pub use keyfold_derive::Element;

/// What `#[derive(Element)]` expands to. Not part of the API.
#[doc(hidden)]
pub mod __derive {
    pub use super::dictionary::{EnumCoder, IfOrd, NotOrd};
    pub use super::plain::{IfSync, NotSync, Plain};
    pub use super::record::{Members, Record, RecordCoder};
    pub use super::refs::Refs;
    pub use super::same::Same;
    pub use super::transparent::TransparentCoder;
    pub use super::variants::{Variants, VariantsCoder};
    pub use crate::column::MAX_DEPTH;
}

/// A shared coder of `T`.
pub type CoderRef<T> = Arc<dyn Coder<Value = T>>;

/// Converts between Rust values and an Arrow array.
///
/// Decoding what was encoded must give equal values. [`MappedCoder`] is the short way to write one.
/// The long way picks the Arrow type:
///
/// ```
/// use std::sync::Arc;
/// use keyfold::arrow::array::{ArrayRef, AsArray, Date32Array};
/// use keyfold::arrow::datatypes::{DataType, Date32Type, Field};
/// use keyfold::prelude::*;
///
/// #[derive(Debug, PartialEq)]
/// struct Day(i32);
/// struct DayCoder;
///
/// impl Coder for DayCoder {
///     type Value = Day;
///
///     fn field(&self) -> Field {
///         Field::new("day", DataType::Date32, false)
///     }
///     fn encode(&self, days: &[Day]) -> keyfold::Result<ArrayRef> {
///         Ok(Arc::new(Date32Array::from_iter_values(days.iter().map(|day| day.0))))
///     }
///     fn decode(&self, array: &ArrayRef, out: &mut Vec<Day>) -> keyfold::Result<()> {
///         out.extend(array.as_primitive::<Date32Type>().values().iter().copied().map(Day));
///         Ok(())
///     }
///     fn verify_deterministic(&self) -> keyfold::Result<()> {
///         Ok(())
///     }
/// }
///
/// let days = Pipeline::new().apply(Create::of_coded([Day(15_706)], DayCoder))?;
/// assert_eq!(days.collect()?, [Day(15_706)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub trait Coder: Send + Sync + 'static {
    /// The Rust type of the values.
    type Value;

    /// The type and nullability of the arrays. The name is free.
    fn field(&self) -> Field;

    /// Makes an array of [`field`](Self::field)'s type with one row a value.
    fn encode(&self, values: &[Self::Value]) -> Result<ArrayRef>;

    /// Appends one value to `out` for each row of the array.
    fn decode(&self, array: &ArrayRef, out: &mut Vec<Self::Value>) -> Result<()>;

    /// Fails, with [`Error::nondeterministic`], unless equal values always encode alike. Only such
    /// a coder may serve for keys.
    fn verify_deterministic(&self) -> Result<()>;

    /// Whether the arrays hold the values themselves, so that summing or comparing the array is
    /// summing or comparing them. Only then may a built-in combiner read the array directly.
    fn is_native(&self) -> bool {
        false
    }

    /// The [`KvCoder`] that this coder is, through which a combine reaches the coders of
    /// keys and values.
    #[doc(hidden)]
    fn __as_kv(&self) -> Option<&dyn Any> {
        None
    }

    /// Whether this is a default coder or its like, whose round trip changes no value, so that fused
    /// steps may skip it.
    #[doc(hidden)]
    fn __is_faithful(&self) -> bool {
        false
    }

    /// A coder that reads a column of this type in the column's own units, if this one has others.
    #[doc(hidden)]
    fn __fitted(&self, column: &DataType) -> Option<CoderRef<Self::Value>> {
        let _ = column;
        None
    }

    /// The `CoderRef` of the items, if this is a [`ListCoder`].
    #[doc(hidden)]
    fn __item_coder(&self) -> Option<&dyn Any> {
        None
    }

    /// Like [`encode`](Self::encode), for values that are parts of larger ones. The default encodes
    /// them one at a time; override it for speed.
    fn encode_refs(&self, values: &[&Self::Value]) -> Result<ArrayRef> {
        if values.is_empty() {
            return self.encode(&[]);
        }
        let arrays = values.iter().map(|&value| self.encode(std::slice::from_ref(value)));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    /// A name for messages, such as `KvCoder(StringUtf8Coder, VarLongCoder)`.
    fn name(&self) -> String {
        short_type_name::<Self>().to_owned()
    }

    /// Appends a value in Beam's wire encoding. By default a coder has none.
    fn write(&self, value: &Self::Value, context: Context, out: &mut Vec<u8>) -> Result<()> {
        let _ = (value, context, out);
        Err(wire::missing(&self.name()))
    }

    /// Reads a value in Beam's wire encoding. By default a coder has none.
    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<Self::Value> {
        let _ = (input, context);
        Err(wire::missing(&self.name()))
    }

    /// A value alone in Beam's wire encoding.
    fn to_bytes(&self, value: &Self::Value) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(value, Context::Outer, &mut bytes)?;
        Ok(bytes)
    }

    /// The one value that `bytes` hold in Beam's wire encoding. Bytes left over are an error.
    fn parse_bytes(&self, bytes: &[u8]) -> Result<Self::Value> {
        let mut input = WireReader::new(bytes);
        let value = self.read(&mut input, Context::Outer)?;
        match input.remaining() {
            0 => Ok(value),
            extra => Err(Error::decode(format!("{extra} bytes follow the value"))),
        }
    }
}

/// Implements the array half of [`Coder`] by asking the coder that `$inner` reaches.
macro_rules! delegate_arrays {
    ($this:ident => $inner:expr) => {
        fn field(&$this) -> arrow::datatypes::Field {
            $inner.field()
        }
        fn encode(&$this, values: &[Self::Value]) -> Result<arrow::array::ArrayRef> {
            $inner.encode(values)
        }
        fn encode_refs(&$this, values: &[&Self::Value]) -> Result<arrow::array::ArrayRef> {
            $inner.encode_refs(values)
        }
        fn decode(&$this, array: &arrow::array::ArrayRef, out: &mut Vec<Self::Value>) -> Result<()> {
            $inner.decode(array, out)
        }
        fn verify_deterministic(&$this) -> Result<()> {
            $inner.verify_deterministic()
        }
        fn is_native(&$this) -> bool {
            $inner.is_native()
        }
        fn __is_faithful(&$this) -> bool {
            $inner.__is_faithful()
        }
    };
}
use delegate_arrays;

/// Implements both forms of encoding by one method `encode_all` over an iterator of references.
macro_rules! encode_by_iterator {
    () => {
        fn encode(&self, values: &[Self::Value]) -> Result<arrow::array::ArrayRef> {
            self.encode_all(values.iter())
        }
        fn encode_refs(&self, values: &[&Self::Value]) -> Result<arrow::array::ArrayRef> {
            self.encode_all(values.iter().copied())
        }
    };
}
use encode_by_iterator;

/// Implements `Debug` for a generic coder as its name, whatever its values are.
macro_rules! debug_by_name {
    ($coder:ident<$($parameter:ident),*>) => {
        impl<$($parameter),*> std::fmt::Debug for $coder<$($parameter),*> where Self: Coder {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.name())
            }
        }
    };
}
use debug_by_name;

impl<T: 'static> Coder for CoderRef<T> {
    type Value = T;
    delegate_arrays!(self => (**self));

    fn __as_kv(&self) -> Option<&dyn Any> {
        (**self).__as_kv()
    }

    fn __item_coder(&self) -> Option<&dyn Any> {
        (**self).__item_coder()
    }

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<T>> {
        (**self).__fitted(column)
    }

    fn name(&self) -> String {
        (**self).name()
    }

    fn write(&self, value: &T, context: Context, out: &mut Vec<u8>) -> Result<()> {
        (**self).write(value, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<T> {
        (**self).read(input, context)
    }
}

impl<T: 'static> fmt::Debug for dyn Coder<Value = T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

/// The array as the concrete type that a coder reads, with no nulls in it.
fn required<'a, A: Array + 'static>(array: &'a ArrayRef, coder: &impl Coder) -> Result<&'a A> {
    let Some(typed) = array.as_any().downcast_ref::<A>() else {
        let (name, field, found) = (coder.name(), coder.field(), array.data_type());
        return Err(Error::decode(format!("{name} reads {}, not {found}", field.data_type())));
    };
    refuse_nulls(array, coder).map(|()| typed)
}

/// As [`required`], for a coder to which the type's parameters matter too.
fn require_type(array: &ArrayRef, wanted: &DataType, coder: &impl Coder) -> Result<()> {
    if array.data_type() != wanted {
        let (name, found) = (coder.name(), array.data_type());
        return Err(Error::decode(format!("{name} reads {wanted}, not {found}")));
    }
    refuse_nulls(array, coder)
}

fn refuse_nulls(array: &ArrayRef, coder: &impl Coder) -> Result<()> {
    if array.null_count() > 0 {
        let name = coder.name();
        return Err(Error::decode(format!("{name} takes no nulls; use an `Option` for the value")));
    }
    Ok(())
}

/// The field of a coder whose values are never null.
fn required_field(data_type: DataType) -> Field {
    Field::new("value", data_type, false)
}

/// A type's name without its path or its parameters.
pub(crate) fn short_type_name<T: ?Sized>() -> &'static str {
    let name = type_name::<T>();
    let name = name.split_once('<').map_or(name, |(name, _)| name);
    name.rsplit("::").next().unwrap_or(name)
}
