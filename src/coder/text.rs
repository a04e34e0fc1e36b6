//! Coders of strings and byte strings.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringArray};
use arrow::datatypes::{DataType, Field};

use super::refs::Refs;
use super::wire::{Context, WireReader, write_bytes};
use super::{Coder, encode_by_iterator, required, required_field};
use crate::error::{Error, Result};

/// Joins byte strings into one presized buffer.
pub(super) fn binary_array<'a>(
    values: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
) -> Result<BinaryArray> {
    let offsets = crate::column::offsets(values.clone().map(<[u8]>::len))?;
    let mut data = Vec::with_capacity(offsets.last() as usize);
    values.for_each(|value| data.extend_from_slice(value));
    Ok(BinaryArray::try_new(offsets, data.into(), None)?)
}

/// `String` as Utf8.
#[derive(Clone, Copy, Debug, Default)]
pub struct StringUtf8Coder;

impl StringUtf8Coder {
    fn encode_all<'a>(&self, values: impl Refs<'a, String>) -> Result<ArrayRef> {
        Ok(Arc::new(StringArray::try_from_binary(binary_array(values.map(String::as_bytes))?)?))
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

    fn write(&self, value: &String, context: Context, out: &mut Vec<u8>) -> Result<()> {
        write_bytes(value.as_bytes(), context, out);
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<String> {
        String::from_utf8(input.bytes(context)?.to_vec()).map_err(Error::decode)
    }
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

    fn write(&self, value: &Vec<u8>, context: Context, out: &mut Vec<u8>) -> Result<()> {
        write_bytes(value, context, out);
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<Vec<u8>> {
        Ok(input.bytes(context)?.to_vec())
    }
}
