//! Sketches of distinct values, which keep hashes and so cannot be cast.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::datatypes::DataType;

use super::values::misfit;
use crate::aggregate::input::Sketches;
use crate::column::{is_hashed_by_value, one_form, record, type_text};
use crate::error::Result;

fn is_empty(sketches: &ArrayRef) -> bool {
    let [hashes, registers] = [0, 1].map(|place| sketches.as_struct().column(place));
    hashes.as_list::<i32>().values().is_empty() && registers.null_count() == registers.len()
}

pub(super) fn refit(
    saved: &ArrayRef,
    types: &[DataType; 2],
    [old, new]: [Sketches; 2],
) -> Result<ArrayRef> {
    let member = |name| saved.as_struct().column_by_name(name);
    let (mut by_value, mut as_stored) = match (member("by_value"), old) {
        (Some(by_value), _) => (Some(by_value), member("as_stored")),
        (None, _) if is_hashed_by_value(&types[0]) => (Some(saved), Some(saved)),
        (None, Sketches::AsStored) => (None, Some(saved)),
        (None, _) => (Some(saved), None),
    };
    let [from, to] = types.each_ref().map(|each| one_form(&type_text(each)));
    match by_value.or(as_stored).filter(|any| is_empty(any)) {
        Some(empty) => (by_value, as_stored) = (Some(empty), Some(empty)),
        None => as_stored = as_stored.filter(|_| from == to),
    }
    let refitted = match new {
        _ if is_hashed_by_value(&types[1]) => by_value.cloned(),
        Sketches::ByValue => by_value.cloned(),
        Sketches::AsStored => {
            let is_lost = |twins: &ArrayRef, row| twins.is_null(row) && saved.is_valid(row);
            as_stored.filter(|twins| !(0..saved.len()).any(|row| is_lost(twins, row))).cloned()
        }
        Sketches::Both => by_value.map(|by_value| {
            let lost = || new_null_array(by_value.data_type(), by_value.len());
            let as_stored = as_stored.cloned().unwrap_or_else(lost);
            record([("by_value", by_value.clone()), ("as_stored", as_stored)])
        }),
    };
    refitted.ok_or_else(|| {
        misfit(
            "a sketch of format 1 or 2 has hashed its values in the type that they had, and takes no \
             other; cast the column to that type",
        )
    })
}
