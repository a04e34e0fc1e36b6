//! Nulls in a field that takes none. The format allows them under a null, but arrow-rs refuses to
//! rebuild a list that has one, even where no row shows it.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, FixedSizeListArray,
    GenericListArray, MapArray, OffsetSizeTrait, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::filter;
use arrow::datatypes::{DataType, FieldRef};

use super::nested::reached;
use super::types::child_fields;
use crate::error::{Error, Result};

/// The column without the items that its nulls hide, if any field has such a null. One that a row
/// shows is an error.
pub(crate) fn without_hidden_nulls(column: &str, array: &ArrayRef) -> Result<ArrayRef> {
    if !array.data_type().is_nested() || !has_forbidden_nulls(&array.to_data()) {
        return Ok(array.clone());
    }
    shown(array, None).map_err(|error| {
        Error::mismatch(format!("column {column:?} holds a null that its type forbids: {error}"))
    })
}

fn has_forbidden_nulls(data: &ArrayData) -> bool {
    let mut children = child_fields(data.data_type()).iter().zip(data.child_data());
    children.any(|(field, child)| {
        !field.is_nullable() && child.null_count() > 0 || has_forbidden_nulls(child)
    })
}

/// `outer` is null in the rows that are hidden already.
fn shown(array: &ArrayRef, outer: Option<&NullBuffer>) -> Result<ArrayRef> {
    let (rows, nulls) = (array.len(), NullBuffer::union(array.nulls(), outer));
    Ok(match array.data_type() {
        DataType::Struct(fields) => {
            let members =
                array.as_struct().columns().iter().map(|each| shown(each, nulls.as_ref()));
            let members = members.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), members, nulls, rows)?)
        }
        &DataType::FixedSizeList(ref item, size) => {
            let outer = nulls.as_ref().map(|nulls| nulls.expand(size as usize));
            let items = shown(array.as_fixed_size_list().values(), outer.as_ref())?;
            Arc::new(FixedSizeListArray::try_new_with_length(
                item.clone(),
                size,
                items,
                nulls,
                rows,
            )?)
        }
        DataType::List(item) => shown_lists(array.as_list::<i32>(), item, nulls)?,
        DataType::LargeList(item) => shown_lists(array.as_list::<i64>(), item, nulls)?,
        DataType::Map(entry, sorted) => {
            let entries: ArrayRef = Arc::new(array.as_map().entries().clone());
            let (ends, entries) = shown_items(array.as_map().offsets(), &entries, nulls.as_ref())?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                ends,
                entries.as_struct().clone(),
                nulls,
                *sorted,
            )?)
        }
        _ => array.clone(),
    })
}

fn shown_lists<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    item: &FieldRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (ends, items) = shown_items(lists.offsets(), lists.values(), nulls.as_ref())?;
    Ok(Arc::new(GenericListArray::try_new(item.clone(), ends, items, nulls)?))
}

fn shown_items<O: OffsetSizeTrait>(
    ends: &OffsetBuffer<O>,
    items: &ArrayRef,
    nulls: Option<&NullBuffer>,
) -> Result<(OffsetBuffer<O>, ArrayRef)> {
    let (ends, items) = reached(ends, items);
    let lists = || {
        ends.lengths()
            .enumerate()
            .map(|(row, length)| (length, nulls.is_none_or(|all| all.is_valid(row))))
    };
    let mut kept = BooleanBufferBuilder::new(items.len());
    lists().for_each(|(length, is_shown)| kept.append_n(length, is_shown));
    let kept = kept.finish();
    let items = shown(&items, Some(&kept.clone().into()))?;
    let lengths = lists().map(|(length, is_shown)| length * usize::from(is_shown));
    Ok((OffsetBuffer::from_lengths(lengths), filter(&items, &BooleanArray::new(kept, None))?))
}
