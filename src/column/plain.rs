//! Rewrites arrays into one form for each value: no dictionaries, no runs, one NaN.

use std::sync::Arc;

use arrow::array::downcast_run_array;
use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait,
    PrimitiveArray, StructArray, UInt64Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, FieldRef, Float16Type, Float32Type,
    Float64Type,
};
use arrow_select::take::take;

use super::simd::vectorized;
use super::types::contains;
use crate::error::Result;

/// The array as its [`plain_type`](super::plain_type).
pub(crate) fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    use arrow::datatypes::DataType::{Dictionary, RunEndEncoded};
    if !contains(array.data_type(), &|part| matches!(part, Dictionary(..) | RunEndEncoded(..))) {
        return Ok(array.clone());
    }
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return plain(&take(dictionary.values(), dictionary.keys(), None)?);
    }
    let any = array.as_ref();
    downcast_run_array! {
        any => {
            let mut indices = Vec::with_capacity(any.len());
            let runs = any.run_ends().sliced_values().zip(any.get_start_physical_index()..);
            runs.for_each(|(end, run)| indices.resize(end as usize, run as u64));
            plain(&take(any.values(), &UInt64Array::from(indices), None)?)
        },
        _ => map_children(array, &plain),
    }
}

/// The array as `data_type`, failing where a value would not survive the cast.
pub(crate) fn conform(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok(cast_with_options(&plain(array)?, data_type, &strict)?)
}

/// Gives the views of a plain array buffers of their own, in place of all those of the arrays that
/// they came from.
pub(crate) fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::{BinaryView, Utf8View};
    Ok(match array.data_type() {
        Utf8View => Arc::new(array.as_string_view().gc()),
        BinaryView => Arc::new(array.as_binary_view().gc()),
        nested if contains(nested, &|part| matches!(part, Utf8View | BinaryView)) => {
            map_children(array, &compact)?
        }
        _ => array.clone(),
    })
}

/// Which floats with different bits count as one value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Floats {
    /// All NaNs, so that NaN ranks above everything. -0.0 ranks below 0.0.
    OneNan,
    /// All NaNs, and the two zeros: equality of keys and of distinct values.
    OneNanOneZero,
}

/// Replaces each float of a plain array, nested ones too, by the one that stands for it.
pub(crate) fn canonical(array: &ArrayRef, floats: Floats) -> Result<ArrayRef> {
    if !contains(array.data_type(), &DataType::is_floating) {
        return Ok(array.clone());
    }
    type Half = <Float16Type as ArrowPrimitiveType>::Native;
    Ok(match array.data_type() {
        DataType::Float16 => canonical_floats::<Float16Type>(array, floats, Half::NAN),
        DataType::Float32 => canonical_floats::<Float32Type>(array, floats, f32::NAN),
        DataType::Float64 => canonical_floats::<Float64Type>(array, floats, f64::NAN),
        _ => map_children(array, &|child| canonical(child, floats))?,
    })
}

fn canonical_floats<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    floats: Floats,
    nan: T::Native,
) -> ArrayRef {
    let zero = T::Native::ZERO;
    let join_zeros = floats == Floats::OneNanOneZero;
    let is_nan = |value: T::Native| value.partial_cmp(&value).is_none();
    let is_zero = |value: T::Native| join_zeros & (value == zero);
    let typed: &PrimitiveArray<T> = array.as_primitive();
    let any_odd = vectorized(
        #[inline(always)]
        || typed.values().iter().fold(false, |any, &value| any | is_nan(value) | is_zero(value)),
    );
    if !any_odd {
        return array.clone();
    }
    Arc::new(typed.unary::<_, T>(|value| match value {
        _ if is_nan(value) => nan,
        _ if is_zero(value) => zero,
        _ => value,
    }))
}

type Rewrite<'a> = &'a dyn Fn(&ArrayRef) -> Result<ArrayRef>;

/// Rebuilds a nested array around rewritten children. Only the items that a sliced list reaches
/// are rewritten, so a slice costs what its own rows do.
fn map_children(array: &ArrayRef, rewrite: Rewrite) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::List(item) => map_list(array.as_list::<i32>(), item, rewrite)?,
        DataType::LargeList(item) => map_list(array.as_list::<i64>(), item, rewrite)?,
        DataType::FixedSizeList(item, size) => {
            let items = rewrite(array.as_fixed_size_list().values())?;
            let item = retyped(item, &items);
            let rows = array.len();
            Arc::new(FixedSizeListArray::try_new_with_length(item, *size, items, nulls, rows)?)
        }
        DataType::Map(entry, sorted) => {
            let entries: ArrayRef = Arc::new(array.as_map().entries().clone());
            let (offsets, entries) = reached(array.as_map().offsets(), &entries);
            let entries = rewrite(&entries)?;
            let entry = retyped(entry, &entries);
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(entry, offsets, entries, nulls, *sorted)?)
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(rewrite);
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
    let items = rewrite(&items)?;
    let item = retyped(item, &items);
    let nulls = list.nulls().cloned();
    Ok(Arc::new(GenericListArray::try_new(item, offsets, items, nulls)?))
}

fn reached<O: OffsetSizeTrait>(
    offsets: &OffsetBuffer<O>,
    items: &ArrayRef,
) -> (OffsetBuffer<O>, ArrayRef) {
    let first = offsets[0].as_usize();
    let last = offsets[offsets.len() - 1].as_usize();
    (OffsetBuffer::from_lengths(offsets.lengths()), items.slice(first, last - first))
}

fn retyped(field: &FieldRef, array: &ArrayRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(array.data_type().clone()))
}
