//! Between states and the Arrow arrays that they are saved as.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::ArrowPrimitiveType;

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
