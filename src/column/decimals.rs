//! Decimal128 values at any address.
//!
//! Arrow's files and its C interface put them at multiples of 8, while arrow-rs wants 16 and copies
//! a buffer to get it. So the kernel carries them as *raw* decimals: fixed-size binary of 16 bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, FixedSizeBinaryArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Decimal128Type, Field};

use super::nested::map_children;
use super::types::{child_fields, map_fields};

use crate::error::Result;

/// The key under which a field of raw decimals has their type.
const DECIMAL_TYPE: &str = "keyfold:raw_decimal";

/// A batch may have this field in place of the one given, so that
/// decimals which are not aligned to 16 bytes can be imported without a copy.
pub fn raw_field(field: &Field) -> Field {
    let mut raw = field.clone();
    let data_type = match field.data_type() {
        wide @ (DataType::Decimal128(..) | DataType::Decimal256(..)) => {
            raw.metadata_mut().insert(DECIMAL_TYPE.to_owned(), wide.to_string());
            DataType::FixedSizeBinary(wide.primitive_width().unwrap_or_default() as i32)
        }
        DataType::ListView(_) | DataType::LargeListView(_) | DataType::RunEndEncoded(..) => {
            return raw;
        }
        other => map_fields(other, raw_field),
    };
    raw.with_data_type(data_type)
}

/// Undoes [`raw_field`].
pub(crate) fn true_field(raw: &Field) -> Field {
    let mut field = raw.clone();
    let decimal = field.metadata_mut().remove(DECIMAL_TYPE).and_then(|text| text.parse().ok());
    let is_stored = |decimal: &DataType| {
        let width = decimal.primitive_width().filter(|_| decimal.is_decimal());
        width.is_some_and(|width| *raw.data_type() == DataType::FixedSizeBinary(width as i32))
    };
    field.with_data_type(
        decimal.filter(is_stored).unwrap_or_else(|| map_fields(raw.data_type(), true_field)),
    )
}

/// The values of an array of Decimal128, raw or not. Nulls are the caller's concern.
pub struct DecimalColumn(Buffer);

impl DecimalColumn {
    pub fn new(array: &dyn Array) -> Self {
        Self(match array.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => decimals.values().inner().clone(),
            None => array.as_fixed_size_binary().values().slice_with_length(0, 16 * array.len()),
        })
    }

    /// The decimals as bytes for `i128::from_ne_bytes`, since they may not be aligned.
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

/// An array that may have raw decimals as `data_type`. Only its own rows are copied to align them.
pub(crate) fn from_raw(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    let Some(raw) = array.as_fixed_size_binary_opt() else {
        let fields = child_fields(data_type);
        return map_children(array, &|place, child| from_raw(child, fields[place].data_type()));
    };
    let values = raw.values().slice_with_length(0, raw.value_length() as usize * raw.len());
    let data = ArrayData::builder(data_type.clone()).len(array.len()).nulls(array.nulls().cloned());
    Ok(make_array(data.add_buffer(values).align_buffers(true).build()?))
}
