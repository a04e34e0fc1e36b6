//! Takes each row from one of two operands, for `when` and `fill_null`.

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Datum, Float64Array, Int64Array, Scalar,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Float64Type};

use super::exact::{widened, words};
use super::program::Slot;
use crate::error::Result;

/// The operands have one type, or are counts of one unit. Either may be a literal.
pub(super) fn choose(takes_first: BooleanBuffer, first: &Slot, second: &Slot) -> Result<Slot> {
    if let Some((ours, theirs)) = words(first).zip(words(second)) {
        let chosen = Int64Array::new(
            values(&takes_first, ours, theirs).into(),
            nulls(&takes_first, first, second),
        );
        return Ok(Slot { bits: first.bits.max(second.bits), ..Slot::of(chosen) });
    }
    if let [Some(ours), Some(theirs)] =
        [first, second].map(|side| side.array.as_primitive_opt::<Float64Type>())
    {
        let chosen = values(&takes_first, ours.values(), theirs.values());
        return Ok(Slot::of(Float64Array::new(chosen.into(), nulls(&takes_first, first, second))));
    }
    let are_counts = [first, second].iter().any(|side| *side.array.data_type() == DataType::Int64);
    let datum = |side: &Slot| -> Box<dyn Datum> {
        let array: ArrayRef = if are_counts { widened(side) } else { side.array.clone() };
        if array.len() == takes_first.len() {
            Box::new(array)
        } else {
            Box::new(Scalar::new(array))
        }
    };
    Ok(zip(&BooleanArray::from(takes_first.clone()), &*datum(first), &*datum(second))?.into())
}

/// Arrow's kernel copies a stretch of rows at a time, which is slow where the choice is mixed.
fn values<T: Copy>(takes_first: &BooleanBuffer, first: &[T], second: &[T]) -> Vec<T> {
    let steps = [first, second].map(|side| usize::from(side.len() > 1));
    let value = |(row, takes_first)| {
        std::hint::select_unpredictable(takes_first, first[row * steps[0]], second[row * steps[1]])
    };
    takes_first.iter().enumerate().map(value).collect()
}

fn nulls(takes_first: &BooleanBuffer, first: &Slot, second: &Slot) -> Option<NullBuffer> {
    let rows = takes_first.len();
    let valid = |side: &Slot| match side.array.nulls() {
        Some(nulls) if nulls.len() == rows => nulls.inner().clone(),
        _ if side.array.null_count() > 0 => BooleanBuffer::new_unset(rows),
        _ => BooleanBuffer::new_set(rows),
    };
    let has_nulls = first.array.null_count() + second.array.null_count() > 0;
    let chosen =
        has_nulls.then(|| &(takes_first & &valid(first)) | &(&!takes_first & &valid(second)));
    chosen.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0)
}
