//! Between states and the Arrow arrays that they are saved as.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, Field};

use crate::error::Result;

/// An array with no nulls.
pub(super) fn array_of<T: ArrowPrimitiveType>(values: impl Iterator<Item = T::Native>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.collect::<Vec<_>>().into(), None))
}

/// The values of one field of saved state.
pub(super) fn member<T: ArrowPrimitiveType>(saved: &ArrayRef, place: usize) -> &[T::Native] {
    saved.as_struct().column(place).as_primitive::<T>().values()
}

/// Deals the items of saved lists out to one collection a list.
pub(super) fn unflatten<T, C: FromIterator<T>>(saved: &ArrayRef, items: Vec<T>) -> Vec<C> {
    let offsets = saved.as_list::<i32>().offsets();
    let mut items = items.into_iter().skip(offsets.first() as usize);
    offsets.lengths().map(|length| items.by_ref().take(length).collect()).collect()
}

/// Saved lists with their items rewritten. Anything else stays, for the check of its type to refuse.
pub(super) fn with_items(
    saved: &ArrayRef,
    rewrite: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let Some(lists) = saved.as_list_opt::<i32>() else { return Ok(saved.clone()) };
    let (_, offsets, items, nulls) = lists.clone().into_parts();
    let items = rewrite(&items)?;
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls)?))
}
