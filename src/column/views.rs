//! Views of strings and of lists, whose rows point anywhere in buffers that they may share.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, GenericListArray, GenericListViewArray,
    OffsetSizeTrait, UInt64Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ByteViewType, DataType};
use arrow::error::ArrowError;
use arrow_select::take::take;

use super::nested::map_children;
use super::types::{child_fields, contains};
use crate::error::{Error, Result};

pub(super) fn is_view(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView)
}

/// The format lets a null's view point anywhere, but arrow-rs follows it unchecked.
pub(super) fn without_junk(views: &ArrayRef) -> Result<ArrayRef> {
    fn emptied<T: ByteViewType>(
        array: &GenericByteViewArray<T>,
    ) -> Option<Result<ArrayRef, ArrowError>> {
        let null_rows = !array.nulls().filter(|nulls| nulls.null_count() > 0)?.inner();
        null_rows.set_indices().find(|&row| array.views()[row] as u32 != 0)?;
        let (views, buffers, nulls) = array.clone().into_parts();
        let mut views = views.to_vec();
        null_rows.set_indices().for_each(|row| views[row] = 0);
        Some(
            GenericByteViewArray::<T>::try_new(views.into(), buffers, nulls)
                .map(|array| Arc::new(array) as _),
        )
    }
    let emptied =
        views.as_string_view_opt().map_or_else(|| emptied(views.as_binary_view()), emptied);
    Ok(emptied.transpose()?.unwrap_or_else(|| views.clone()))
}

/// Gives the views of a plain array buffers of their own, in place of all those of the arrays that
/// they came from.
pub(crate) fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(without_junk(array)?.as_string_view().gc()),
        DataType::BinaryView => Arc::new(without_junk(array)?.as_binary_view().gc()),
        nested if contains(nested, &is_view) => map_children(array, &|_, child| compact(child))?,
        _ => array.clone(),
    })
}

/// The same lists, each with items of its own.
pub(super) fn list_of_views<O: OffsetSizeTrait>(
    views: &GenericListViewArray<O>,
) -> Result<ArrayRef> {
    let length = |row| if views.is_valid(row) { views.sizes()[row].as_usize() } else { 0 };
    let offsets = OffsetBuffer::<O>::try_from_lengths((0..views.len()).map(length));
    let offsets = offsets.map_err(|_| {
        Error::too_large("list views share over 2^31 items; cast them to large ones")
    })?;
    let places = views.offsets().iter().enumerate().flat_map(|(row, start)| {
        let start = start.as_usize() as u64;
        start..start + length(row) as u64
    });
    let items = take(views.values(), &UInt64Array::from_iter_values(places), None)?;
    let item = child_fields(views.data_type())[0].clone();
    Ok(Arc::new(GenericListArray::try_new(item, offsets, items, views.nulls().cloned())?))
}
