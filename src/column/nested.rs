//! Takes nested arrays apart, and puts them together again.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait,
    StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};

use super::types::plain_field;
use crate::error::Result;

/// Rewrites one child of a nested array, given its place among the fields.
type Rewrite<'a> = &'a dyn Fn(usize, &ArrayRef) -> Result<ArrayRef>;

/// Rebuilds a nested array around rewritten children. Only the items that a sliced list reaches
/// are rewritten, so a slice costs what its own rows do.
pub(crate) fn map_children(array: &ArrayRef, rewrite: Rewrite) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::List(item) => map_list(array.as_list::<i32>(), item, rewrite)?,
        DataType::LargeList(item) => map_list(array.as_list::<i64>(), item, rewrite)?,
        DataType::FixedSizeList(item, size) => {
            let items = rewrite(0, array.as_fixed_size_list().values())?;
            let item = retyped(item, &items);
            let rows = array.len();
            Arc::new(FixedSizeListArray::try_new_with_length(item, *size, items, nulls, rows)?)
        }
        DataType::Map(entry, sorted) => {
            let entries: ArrayRef = Arc::new(array.as_map().entries().clone());
            let (offsets, entries) = reached(array.as_map().offsets(), &entries);
            let entries = rewrite(0, &entries)?;
            let entry = retyped(entry, &entries);
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(entry, offsets, entries, nulls, *sorted)?)
        }
        DataType::Struct(fields) => {
            let columns = array
                .as_struct()
                .columns()
                .iter()
                .enumerate()
                .map(|(place, column)| rewrite(place, column));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let fields = fields.iter().zip(&columns).map(|(field, column)| retyped(field, column));
            let fields = fields.collect();
            Arc::new(StructArray::try_new_with_length(fields, columns, nulls, array.len())?)
        }
        _ => array.clone(),
    })
}

fn map_list<O: OffsetSizeTrait>(
    list: &GenericListArray<O>,
    item: &FieldRef,
    rewrite: Rewrite,
) -> Result<ArrayRef> {
    let (offsets, items) = reached(list.offsets(), list.values());
    let items = rewrite(0, &items)?;
    let item = retyped(item, &items);
    let nulls = list.nulls().cloned();
    Ok(Arc::new(GenericListArray::try_new(item, offsets, items, nulls)?))
}

/// Offsets from zero, and the items that they reach.
pub(super) fn reached<O: OffsetSizeTrait>(
    offsets: &OffsetBuffer<O>,
    items: &ArrayRef,
) -> (OffsetBuffer<O>, ArrayRef) {
    let first = offsets[0].as_usize();
    let last = offsets[offsets.len() - 1].as_usize();
    (OffsetBuffer::from_lengths(offsets.lengths()), items.slice(first, last - first))
}

/// The only dictionaries that a rewrite brings in are lists of categories, which are in order.
fn retyped(field: &FieldRef, array: &ArrayRef) -> FieldRef {
    if array.data_type() == field.data_type() {
        return field.clone();
    }
    let is_ordered = field.dict_is_ordered().unwrap_or(true);
    Arc::new(
        plain_field(field)
            .with_data_type(array.data_type().clone())
            .with_dict_is_ordered(is_ordered),
    )
}
