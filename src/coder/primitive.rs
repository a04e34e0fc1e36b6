//! Coders of values of a fixed size. Those of one Rust type differ only in their wire encoding.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Field, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimeUnit, TimestampMillisecondType, UInt8Type, UInt16Type, UInt32Type,
    UInt64Type,
};

use super::refs::Refs;
use super::wire::{Context, WireReader, write_varint};
use super::{Coder, encode_by_iterator, required, required_field};
use crate::error::{Error, Result};
use crate::window::Timestamp;

macro_rules! primitive_coder {
    ($(#[$doc:meta])* $visibility:vis $name:ident: $value:ty as $arrow:ty, big_endian) => {
        primitive_coder!($(#[$doc])* $visibility $name: $value as $arrow,
            |value, out| out.extend(value.to_be_bytes()),
            |input| input.array().map(<$value>::from_be_bytes));
    };
    ($(#[$doc:meta])* $visibility:vis $name:ident: $value:ty as $arrow:ty, $write:expr, $read:expr) => {
        primitive_coder!($(#[$doc])* $visibility $name: $value as $arrow,
            <$arrow>::DATA_TYPE, std::convert::identity, std::convert::identity, $write, $read);
    };
    (
        $(#[$doc:meta])* $visibility:vis $name:ident: $value:ty as $arrow:ty,
        $data_type:expr, $to_arrow:expr, $from_arrow:expr, $write:expr, $read:expr
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        $visibility struct $name;

        impl $name {
            fn encode_all<'a>(&self, values: impl Refs<'a, $value>) -> Result<ArrayRef> {
                let values: Vec<_> = values.copied().map($to_arrow).collect();
                let array = PrimitiveArray::<$arrow>::new(values.into(), None);
                Ok(Arc::new(array.with_data_type($data_type)))
            }
        }

        impl Coder for $name {
            type Value = $value;
            encode_by_iterator!();

            fn field(&self) -> Field {
                required_field($data_type)
            }

            fn decode(&self, array: &ArrayRef, out: &mut Vec<$value>) -> Result<()> {
                let array: &PrimitiveArray<$arrow> = required(array, self)?;
                out.extend(array.values().iter().copied().map($from_arrow));
                Ok(())
            }

            fn verify_deterministic(&self) -> Result<()> {
                verify_type(&$data_type)
            }

            fn is_native(&self) -> bool {
                true
            }

            fn __is_faithful(&self) -> bool {
                true
            }

            fn write(&self, value: &$value, _: Context, out: &mut Vec<u8>) -> Result<()> {
                let write: fn($value, &mut Vec<u8>) = $write;
                write(*value, out);
                Ok(())
            }

            fn read(&self, input: &mut WireReader<'_>, _: Context) -> Result<$value> {
                let read: fn(&mut WireReader<'_>) -> Result<$value> = $read;
                read(input)
            }
        }
    };
}

/// Beam's rule: floats and maps, at any depth, are not deterministic.
pub(super) fn verify_type(data_type: &DataType) -> Result<()> {
    if crate::column::contains(data_type, &DataType::is_floating) {
        let reason = "0.0 equals -0.0 and NaN equals nothing; key by `to_bits()`, or use `GroupBy`";
        return Err(Error::nondeterministic(reason));
    }
    if crate::column::contains(data_type, &|part| matches!(part, DataType::Map(..))) {
        return Err(Error::nondeterministic(
            "a map's entries have no order; key by a sorted `Vec`",
        ));
    }
    Ok(())
}

primitive_coder!(
    /// `i32` as Int32, and as a varint on the wire. The default.
    pub VarIntCoder: i32 as Int32Type,
    |value, out| write_varint(u64::from(value as u32), out),
    |input| input.varint32()
);
primitive_coder!(
    /// `i64` as Int64, and as a varint on the wire. The default.
    pub VarLongCoder: i64 as Int64Type,
    |value, out| write_varint(value as u64, out),
    |input| Ok(input.varint()? as i64)
);
primitive_coder!(
    /// `i32` as Int32, and as four bytes on the wire.
    pub BigEndianIntegerCoder: i32 as Int32Type, big_endian
);
primitive_coder!(
    /// `i64` as Int64, and as eight bytes on the wire.
    pub BigEndianLongCoder: i64 as Int64Type, big_endian
);
primitive_coder!(
    /// `f32` as Float32.
    pub FloatCoder: f32 as Float32Type, big_endian
);
primitive_coder!(
    /// `f64` as Float64.
    pub DoubleCoder: f64 as Float64Type, big_endian
);
primitive_coder!(pub(super) ByteCoder: i8 as Int8Type, big_endian);
primitive_coder!(pub(super) BigEndianShortCoder: i16 as Int16Type, big_endian);
primitive_coder!(pub(super) DaysCoder: i32 as Date32Type, big_endian);
primitive_coder!(pub(super) UInt8Coder: u8 as UInt8Type, big_endian);
primitive_coder!(pub(super) UInt16Coder: u16 as UInt16Type, big_endian);
primitive_coder!(pub(super) UInt32Coder: u32 as UInt32Type, big_endian);
primitive_coder!(pub(super) UInt64Coder: u64 as UInt64Type, big_endian);
primitive_coder!(
    /// [`Timestamp`] as Timestamp(ms, UTC), and on the wire as bytes that sort like time.
    pub InstantCoder: Timestamp as TimestampMillisecondType,
    DataType::Timestamp(TimeUnit::Millisecond, Some("+00:00".into())),
    Timestamp::millis,
    Timestamp::from_millis,
    |value, out| out.extend((value.millis() ^ i64::MIN).to_be_bytes()),
    |input| Ok(Timestamp::from_millis(i64::from_be_bytes(input.array()?) ^ i64::MIN))
);

/// `bool` as Boolean.
#[derive(Clone, Copy, Debug, Default)]
pub struct BooleanCoder;

impl BooleanCoder {
    fn encode_all<'a>(&self, values: impl Refs<'a, bool>) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::from(values.copied().collect::<Vec<_>>())))
    }
}

impl Coder for BooleanCoder {
    type Value = bool;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::Boolean)
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<bool>) -> Result<()> {
        out.extend(required::<BooleanArray>(array, self)?.values());
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        Ok(())
    }

    fn is_native(&self) -> bool {
        true
    }

    fn __is_faithful(&self) -> bool {
        true
    }

    fn write(&self, value: &bool, _: Context, out: &mut Vec<u8>) -> Result<()> {
        out.push(u8::from(*value));
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, _: Context) -> Result<bool> {
        input.flag()
    }
}

/// `()` as Null, which takes no bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct VoidCoder;

impl VoidCoder {
    fn encode_all<'a>(&self, values: impl Refs<'a, ()>) -> Result<ArrayRef> {
        Ok(Arc::new(NullArray::new(values.len())))
    }
}

impl Coder for VoidCoder {
    type Value = ();
    encode_by_iterator!();

    fn field(&self) -> Field {
        Field::new("value", DataType::Null, true)
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<()>) -> Result<()> {
        required::<NullArray>(array, self)?;
        out.resize(out.len() + array.len(), ());
        Ok(())
    }

    fn verify_deterministic(&self) -> Result<()> {
        Ok(())
    }

    fn is_native(&self) -> bool {
        true
    }

    fn __is_faithful(&self) -> bool {
        true
    }

    fn write(&self, (): &(), _: Context, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn read(&self, _: &mut WireReader<'_>, _: Context) -> Result<()> {
        Ok(())
    }
}
