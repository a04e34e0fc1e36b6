//! Coders of strings and byte strings.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, FixedSizeBinaryArray, StringArray};
use arrow::datatypes::{DataType, Field};

use super::refs::Refs;
use super::wire::{Context, WireReader, write_bytes};
use super::{Coder, encode_by_iterator, required, required_field};
use crate::column::{binary_array, string_array};
use crate::error::{Error, Result};

/// `String` as Utf8.
#[derive(Clone, Copy, Debug, Default)]
pub struct StringUtf8Coder;

impl StringUtf8Coder {
    fn encode_all<'a>(&self, values: impl Refs<'a, String>) -> Result<ArrayRef> {
        Ok(Arc::new(string_array(values.map(String::as_str))?))
    }
}

impl Coder for StringUtf8Coder {
    type Value = String;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::Utf8)
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<String>) -> Result<()> {
        let strings: &StringArray = required(array, self)?;
        out.extend((0..array.len()).map(|row| strings.value(row).to_owned()));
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

    fn write(&self, value: &String, context: Context, out: &mut Vec<u8>) -> Result<()> {
        write_bytes(value.as_bytes(), context, out);
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<String> {
        String::from_utf8(input.bytes(context)?.to_vec()).map_err(Error::decode)
    }
}

/// Another owner of a `str`, as a `String` is coded.
pub(super) struct TextCoder<S>(pub PhantomData<fn() -> S>);

impl<S: AsRef<str> + 'static> TextCoder<S> {
    fn encode_all<'a>(&self, values: impl Refs<'a, S>) -> Result<ArrayRef> {
        Ok(Arc::new(string_array(values.map(S::as_ref))?))
    }
}

impl<S: AsRef<str> + From<String> + 'static> Coder for TextCoder<S> {
    type Value = S;
    encode_by_iterator!();

    fn field(&self) -> Field {
        StringUtf8Coder.field()
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<S>) -> Result<()> {
        let strings: &StringArray = required(array, self)?;
        out.extend((0..array.len()).map(|row| strings.value(row).to_owned().into()));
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

    fn write(&self, value: &S, context: Context, out: &mut Vec<u8>) -> Result<()> {
        write_bytes(value.as_ref().as_bytes(), context, out);
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<S> {
        StringUtf8Coder.read(input, context).map(S::from)
    }
}

/// `[u8; N]` as FixedSizeBinary, and as Beam's bytes on the wire.
pub(super) struct FixedBytesCoder<const N: usize>;

impl<const N: usize> FixedBytesCoder<N> {
    const WIDTH: i32 = {
        assert!(N <= i32::MAX as usize, "Arrow's fixed sizes have 31 bits");
        N as i32
    };

    fn encode_all<'a>(&self, values: impl Refs<'a, [u8; N]>) -> Result<ArrayRef> {
        let rows = values.len();
        if rows.saturating_mul(N) > i32::MAX as usize {
            return Err(Error::too_large("one array cannot hold more than 2^31 bytes"));
        }
        let bytes = values.copied().collect::<Vec<_>>().into_flattened();
        Ok(Arc::new(FixedSizeBinaryArray::try_new_with_len(Self::WIDTH, bytes.into(), None, rows)?))
    }
}

impl<const N: usize> Coder for FixedBytesCoder<N> {
    type Value = [u8; N];
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::FixedSizeBinary(Self::WIDTH))
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<[u8; N]>) -> Result<()> {
        let all: &FixedSizeBinaryArray = required(array, self)?;
        (0..all.len()).try_for_each(|row| fixed_bytes(all.value(row)).map(|bytes| out.push(bytes)))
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

    fn write(&self, value: &[u8; N], context: Context, out: &mut Vec<u8>) -> Result<()> {
        write_bytes(value, context, out);
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<[u8; N]> {
        fixed_bytes(input.bytes(context)?)
    }
}

pub(super) fn fixed_bytes<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes
        .try_into()
        .map_err(|_| Error::decode(format!("{N} bytes are needed, not {}", bytes.len())))
}

/// `Vec<u8>` as Binary.
#[derive(Clone, Copy, Debug, Default)]
pub struct ByteArrayCoder;

impl ByteArrayCoder {
    fn encode_all<'a>(&self, values: impl Refs<'a, Vec<u8>>) -> Result<ArrayRef> {
        Ok(Arc::new(binary_array(values.map(Vec::as_slice))?))
    }
}

impl Coder for ByteArrayCoder {
    type Value = Vec<u8>;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(DataType::Binary)
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<Vec<u8>>) -> Result<()> {
        let strings: &BinaryArray = required(array, self)?;
        out.extend((0..array.len()).map(|row| strings.value(row).to_vec()));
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

    fn write(&self, value: &Vec<u8>, context: Context, out: &mut Vec<u8>) -> Result<()> {
        write_bytes(value, context, out);
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<Vec<u8>> {
        Ok(input.bytes(context)?.to_vec())
    }
}
