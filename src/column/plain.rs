//! Rewrites arrays into one form for each value: no dictionaries, no runs, one NaN.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, MapArray, PrimitiveArray, UInt32Array, UInt64Array,
    downcast_run_array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type,
};
use arrow_select::take::take;

use super::bytes::ByteCodec;
use super::nested::map_children;
use super::selection::reading_ahead;
use super::simd::vectorized;
use super::types::{contains, is_encoded, plain_type};
use super::views::{is_view, list_of_views, without_junk};
use crate::error::Result;

/// The array as its [`plain_type`], which Arrow's kernels can read whatever lies under its nulls.
pub(crate) fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    if !contains(array.data_type(), &|part| is_encoded(part) || is_view(part)) {
        return Ok(array.clone());
    }
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        if dictionary.keys().null_count() == array.len() {
            return Ok(new_null_array(&plain_type(array.data_type()), array.len()));
        }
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
        DataType::ListView(_) => plain(&list_of_views(array.as_list_view::<i32>())?),
        DataType::LargeListView(_) => plain(&list_of_views(array.as_list_view::<i64>())?),
        view if is_view(view) => without_junk(array),
        _ => map_children(array, &|_, child| plain(child)),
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

/// Which floats with different bits count as one value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Floats {
    /// All NaNs, so that NaN ranks above everything. -0.0 ranks below 0.0.
    OneNan,
    /// All NaNs, and the two zeros: equality of keys and of distinct values.
    OneNanOneZero,
}

/// Replaces each float and map of a plain array, nested ones too, by the one that stands for it.
pub(crate) fn canonical(array: &ArrayRef, floats: Floats) -> Result<ArrayRef> {
    if !contains(array.data_type(), &|part| part.is_floating() || matches!(part, DataType::Map(..)))
    {
        return Ok(array.clone());
    }
    type Half = <Float16Type as ArrowPrimitiveType>::Native;
    Ok(match array.data_type() {
        DataType::Float16 => canonical_floats::<Float16Type>(array, floats, Half::NAN),
        DataType::Float32 => canonical_floats::<Float32Type>(array, floats, f32::NAN),
        DataType::Float64 => canonical_floats::<Float64Type>(array, floats, f64::NAN),
        _ => {
            let nested = map_children(array, &|_, child| canonical(child, floats))?;
            nested.as_map_opt().map_or(Ok(nested.clone()), sorted_entries)?
        }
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
    let is_odd =
        |value: T::Native| is_nan(value) & !value.is_eq(nan) | is_zero(value) & !value.is_eq(zero);
    let any_odd = vectorized(
        #[inline(always)]
        || {
            let (values, mut odd) = (&typed.values()[..], 0);
            for rows in reading_ahead(values, values.len()) {
                odd = values[rows].iter().fold(odd, |any, &value| any | u64::from(is_odd(value)));
            }
            odd != 0
        },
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

/// Puts each map's entries in order, since those of equal maps may come in any.
fn sorted_entries(maps: &MapArray) -> Result<ArrayRef> {
    let (entry, offsets, entries, nulls, sorted) = maps.clone().into_parts();
    let entries: ArrayRef = Arc::new(entries);
    let bytes = ByteCodec::new(entries.data_type())?.encode(std::slice::from_ref(&entries))?;
    let mut order: Vec<u32> = (0..entries.len() as u32).collect();
    for bounds in offsets.windows(2) {
        order[bounds[0] as usize..bounds[1] as usize].sort_by_key(|&at| bytes.value(at as usize));
    }
    let entries = take(&entries, &UInt32Array::from(order), None)?.as_struct().clone();
    Ok(Arc::new(MapArray::try_new(entry, offsets, entries, nulls, sorted)?))
}
