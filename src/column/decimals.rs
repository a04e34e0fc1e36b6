//! Decimal128 values at any address.
//!
//! Arrow's files and its C interface put them at multiples of 8, while arrow-rs wants 16 and copies
//! a buffer to get it. So the kernel carries them as *raw* decimals: fixed-size binary of 16 bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, FixedSizeBinaryArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Decimal128Type};

use crate::error::Result;

pub(crate) const RAW_DECIMAL: DataType = DataType::FixedSizeBinary(16);

/// The values of an array of Decimal128, raw or not. Nulls are the caller's concern.
pub struct DecimalColumn(Buffer);

impl DecimalColumn {
    pub fn new(array: &dyn Array) -> Self {
        Self(match array.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => decimals.values().inner().clone(),
            None => array.as_fixed_size_binary().values().slice_with_length(0, 16 * array.len()),
        })
    }

    /// For `i128::from_ne_bytes`.
    pub fn values(&self) -> &[[u8; 16]] {
        self.0.as_chunks().0
    }
}

/// An array of Decimal128 as a raw one, and any other as it is.
pub(crate) fn to_raw(array: &ArrayRef) -> ArrayRef {
    let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() else { return array.clone() };
    Arc::new(FixedSizeBinaryArray::new(
        16,
        decimals.values().inner().clone(),
        array.nulls().cloned(),
    ))
}

/// Undoes [`to_raw`] for a column of `data_type`, which copies its values if they are misaligned.
pub(crate) fn from_raw(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if !matches!(data_type, DataType::Decimal128(..)) || array.data_type() != &RAW_DECIMAL {
        return Ok(array.clone());
    }
    let data = ArrayData::builder(data_type.clone()).len(array.len()).nulls(array.nulls().cloned());
    Ok(make_array(data.add_buffer(DecimalColumn::new(array).0).align_buffers(true).build()?))
}
