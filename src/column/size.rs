//! How large a column's rows are, by which work and memory are shared out.

use arrow::array::{Array, AsArray, GenericListViewArray, OffsetSizeTrait, downcast_run_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;

/// About the bytes that the array's own rows take once it is [plain](super::plain). For a slice that
/// is less than its buffers, and for a dictionary or runs it is more.
pub(crate) fn slice_size(array: &dyn Array) -> usize {
    if let Some(width) = array.data_type().primitive_width() {
        return width * array.len();
    }
    match array.data_type() {
        DataType::Utf8 => strings_size(array.as_string::<i32>().offsets()),
        DataType::LargeUtf8 => strings_size(array.as_string::<i64>().offsets()),
        DataType::FixedSizeBinary(width) => *width as usize * array.len(),
        DataType::List(_) => {
            lists_size(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
        }
        DataType::LargeList(_) => {
            lists_size(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())
        }
        DataType::Map(..) => lists_size(array.as_map().offsets(), array.as_map().entries()),
        DataType::FixedSizeList(..) => slice_size(array.as_fixed_size_list().values()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|c| slice_size(c)).sum(),
        DataType::Utf8View => views_size(array, array.as_string_view().views()),
        DataType::BinaryView => views_size(array, array.as_binary_view().views()),
        DataType::ListView(_) => list_views_size(array.as_list_view::<i32>()),
        DataType::LargeListView(_) => list_views_size(array.as_list_view::<i64>()),
        DataType::Dictionary(..) => {
            let entry = |row| array.slice(row, 1).as_any_dictionary().normalized_keys()[0];
            decoded_size(array.len(), array.as_any_dictionary().values(), entry)
        }
        _ => downcast_run_array! {
            array => decoded_size(array.len(), array.values(), |row| array.get_physical_index(row)),
            _ => array.to_data().get_slice_memory_size().unwrap_or_default(),
        },
    }
}

fn strings_size<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>) -> usize {
    size_of::<O>() * offsets.len() + (offsets.last() - offsets.first()).as_usize()
}

fn lists_size<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>, items: &dyn Array) -> usize {
    let first = offsets.first().as_usize();
    let last = offsets.last().as_usize();
    size_of::<O>() * offsets.len() + slice_size(&items.slice(first, last - first))
}

/// About the bytes of an array of views. It takes a sample, since the whole would need a pass over
/// the column.
fn views_size(array: &dyn Array, views: &[u128]) -> usize {
    let sample = (0..views.len()).step_by((views.len() / 256) | 1);
    let count = sample.len().max(1);
    let lengths = sample.filter(|&row| array.is_valid(row)).map(|row| views[row] as u32 as usize);
    views.len() * (16 + lengths.sum::<usize>() / count)
}

fn list_views_size<O: OffsetSizeTrait>(views: &GenericListViewArray<O>) -> usize {
    let items: usize = views.sizes().iter().map(|size| size.as_usize()).sum();
    let item_size = slice_size(views.values()).div_ceil(views.values().len().max(1));
    size_of::<O>() * views.len() + items * item_size
}

/// About the bytes of rows that each stand for one of `values`. A large value may be common, so
/// some rows are looked at.
fn decoded_size(rows: usize, values: &dyn Array, value_of: impl Fn(usize) -> usize) -> usize {
    if rows == 0 || values.is_empty() {
        return rows;
    }
    let sample = (0..rows).step_by(rows.div_ceil(8) | 1);
    let count = sample.len();
    let sampled: usize = sample.map(|row| slice_size(&values.slice(value_of(row), 1))).sum();
    rows * (sampled / count).max(slice_size(values).div_ceil(values.len()))
}
