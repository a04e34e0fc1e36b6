//! Reduces Arrow's many types and encodings to the few forms that the other layers loop over.

mod bytes;
mod codes;
mod plain;
mod selection;
mod simd;
mod stable_hash;
mod text;
mod types;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericListArray, ListArray, OffsetSizeTrait, RecordBatch,
    RecordBatchOptions, StructArray, UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, SchemaRef};

pub(crate) use self::bytes::{ByteCodec, ByteColumn};
pub(crate) use self::codes::{Scalar, ScalarColumn};
pub(crate) use self::plain::{Floats, canonical, conform, plain};
pub(crate) use self::selection::Selection;
pub(crate) use self::simd::vectorized;
pub(crate) use self::stable_hash::stable_hashes;
pub(crate) use self::text::{key_text, printable};
pub(crate) use self::types::{
    Maps, check_supported, contains, is_binary, is_text, plain_type, precision_and_scale,
};
use crate::error::{Error, Result};

/// A batch that knows its row count even if it has no columns.
pub(crate) fn batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// 32-bit offsets for lists of these lengths, or an error where they would overflow.
pub(crate) fn offsets(lengths: impl Iterator<Item = usize>) -> Result<OffsetBuffer<i32>> {
    OffsetBuffer::try_from_lengths(lengths).map_err(|_| {
        Error::too_large("one array cannot hold more than 2^31 bytes of text or items of lists")
    })
}

/// Cuts `items` into consecutive lists of these lengths.
pub(crate) fn lists(lengths: impl Iterator<Item = usize>, items: ArrayRef) -> Result<ListArray> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(ListArray::try_new(field, offsets(lengths)?, items, None)?)
}

/// The bytes that the array's own rows take, which for a slice is less than its buffers.
pub(crate) fn slice_size(array: &dyn Array) -> usize {
    fn list_size<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> usize {
        let (first, last) = (list.offsets().first().as_usize(), list.offsets().last().as_usize());
        size_of_val(list.value_offsets()) + slice_size(&list.values().slice(first, last - first))
    }
    if let Some(width) = array.data_type().primitive_width() {
        return width * array.len();
    }
    match array.data_type() {
        DataType::List(_) => list_size(array.as_list::<i32>()),
        DataType::LargeList(_) => list_size(array.as_list::<i64>()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|c| slice_size(c)).sum(),
        DataType::Utf8View => 16 * array.len() + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * array.len() + array.as_binary_view().total_buffer_bytes_used(),
        DataType::Dictionary(..) => {
            let values = array.as_any_dictionary().values();
            array.len() * slice_size(values).div_ceil(values.len().max(1))
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or_default(),
    }
}

/// A struct of named columns, which has no nulls of its own.
pub(crate) fn record<const N: usize>(columns: [(&str, ArrayRef); N]) -> ArrayRef {
    let field =
        |name, column: &ArrayRef| Arc::new(Field::new(name, column.data_type().clone(), true));
    let columns = columns.map(|(name, column)| (field(name, &column), column));
    Arc::new(StructArray::from(columns.to_vec()))
}

/// These rows of each column, in buffers of their own.
pub(crate) fn gather(columns: &[ArrayRef], rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
    let rows = UInt32Array::from(rows);
    let gather = |column: &ArrayRef| -> Result<ArrayRef> {
        let column = arrow_select::take::take(column, &rows, None)?;
        // Views would go on pointing into the input, and keep all of it alive.
        Ok(match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => column,
        })
    };
    columns.iter().map(gather).collect()
}

/// Encodes values in as few arrays as their size allows.
pub(crate) fn encode_in_parts<T>(
    values: &[T],
    encode: &impl Fn(&[T]) -> Result<ArrayRef>,
) -> Result<Vec<ArrayRef>> {
    match encode(values) {
        Err(Error::TooLarge { .. }) if values.len() > 1 => {
            let (front, back) = values.split_at(values.len() / 2);
            Ok([encode_in_parts(front, encode)?, encode_in_parts(back, encode)?].concat())
        }
        array => Ok(vec![array?]),
    }
}
