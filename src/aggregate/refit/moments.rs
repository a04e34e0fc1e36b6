//! Moments, which count in ticks for times, and from an anchor for decimals.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, FixedSizeListArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Decimal256Type, Float64Type, i256};

use super::totals::{Ratio, as_i256};
use super::values::map_members;
use crate::aggregate::builtin::moments::saved_with;
use crate::aggregate::saved::array_of;
use crate::column::ratio::big;
use crate::error::Result;

pub(super) fn refit(saved: &ArrayRef, columns: &[[DataType; 2]]) -> Result<ArrayRef> {
    let anchored = saved.as_struct().column_by_name("moments");
    let anchors = |variable: usize| match anchored {
        Some(_) => saved.as_struct().column(1 + variable).as_primitive::<Decimal256Type>().clone(),
        None => Decimal256Array::from_value(i256::ZERO, saved.len()),
    };
    let (anchors, moves): (Vec<_>, Vec<_>) =
        columns.iter().enumerate().map(|(place, types)| reanchored(&anchors(place), types)).unzip();
    let tick = |types: &[DataType; 2]| match types[0].is_temporal() {
        true => Ratio::of_units(types).nearest(),
        false => 1.0,
    };
    let (ticks, count) = (Vec::from_iter(columns.iter().map(tick)), columns.len());
    let moments = anchored.unwrap_or(saved);
    let moments = map_members(moments, moments.data_type(), &|name, member, _| {
        let Some(tuples) = member.as_fixed_size_list_opt() else { return Ok(member.clone()) };
        let (item, size, values, nulls) = tuples.clone().into_parts();
        let value = |(place, value): (usize, &f64)| match (name, ticks[place % count]) {
            ("origin", tick) => value * tick + moves[place % count][place / count],
            ("mean", tick) => value * tick,
            (_, tick) => value * tick * tick,
        };
        let values = values.as_primitive::<Float64Type>().values().iter().enumerate().map(value);
        Ok(Arc::new(FixedSizeListArray::try_new(
            item,
            size,
            array_of::<Float64Type>(values),
            nulls,
        )?))
    })?;
    let refitted = match columns.iter().any(|[_, to]| to.is_decimal()) {
        true => saved_with(moments, [anchors[0].clone(), anchors[count - 1].clone()]),
        false => moments,
    };
    Ok(nullif(&refitted, &is_null(saved)?)?)
}

/// The anchors in the new type's digits. One that has none there moves its group's origin instead.
fn reanchored(anchors: &Decimal256Array, types: &[DataType; 2]) -> (Decimal256Array, Vec<f64>) {
    let (ratio, unit) =
        (Ratio::of_units(types), Ratio::of_units(&[types[0].clone(), DataType::Float64]));
    let anchor = |&digits: &i256| {
        let digits = Ratio::of_whole(big(digits));
        let kept = digits.times(&ratio).whole().filter(|_| types[1].is_decimal());
        match kept.as_ref().and_then(as_i256) {
            Some(kept) => (kept, 0.0),
            None => (i256::ZERO, digits.times(&unit).nearest()),
        }
    };
    let (anchors, moves): (Vec<_>, _) = match types[0].is_decimal() {
        true => anchors.values().iter().map(anchor).unzip(),
        false => (vec![i256::ZERO; anchors.len()], vec![0.0; anchors.len()]),
    };
    (anchors.into(), moves)
}
