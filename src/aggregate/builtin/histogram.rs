//! Approximate quantiles from a histogram whose buckets are floats cut to a few digits.
//!
//! As in DDSketch the error is relative to the value. Counting commutes, so the answer does not
//! depend on how rows were split; and no logarithm is taken, so it is the same on every machine.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, UInt64Type};

use super::quantile::{interpolate, rank_of};
use super::terms::Term;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer};
use crate::aggregate::saved::{array_of, member, unflatten};
use crate::aggregate::scatter::each;
use crate::column::{Floats, ScalarColumn, lists, record};
use crate::error::Result;

/// Seven bits of the fraction stay, so a bucket is within 2^-7 of its values. Saved state relies on it.
const DROPPED_BITS: u32 = 52 - 7;

pub fn bind(share: f64, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).numeric()?.cast(DataType::Float64);
    arguments.operands.push(operand.comparable(Floats::OneNanOneZero)?);
    Ok(arguments.reduced_by(ApproxQuantile { share }))
}

/// Buckets in ascending order, with their counts.
type Histogram = Vec<(f64, u64)>;

fn add(histogram: &mut Histogram, bucket: f64, count: u64) {
    match histogram.binary_search_by(|(known, _)| known.total_cmp(&bucket)) {
        Ok(place) => histogram[place].1 = histogram[place].1.saturating_add(count),
        Err(place) => histogram.insert(place, (bucket, count)),
    }
}

struct ApproxQuantile {
    share: f64,
}

impl ApproxQuantile {
    fn result(&self, histogram: &Histogram) -> Option<f64> {
        let count = histogram.iter().fold(0_u64, |total, (_, count)| total.saturating_add(*count));
        let (rank, fraction) = rank_of(self.share, (count > 0).then_some(count)?);
        let at = |rank: u64| {
            let mut passed = 0_u64;
            histogram.iter().find_map(|&(bucket, count)| {
                passed = passed.saturating_add(count);
                (passed > rank).then_some(bucket)
            })
        };
        let below = at(rank)?;
        Some(interpolate(below, at(rank + 1).unwrap_or(below), fraction))
    }
}

impl Reducer for ApproxQuantile {
    type Input = ScalarColumn;
    type State = Histogram;

    fn input(&self, operands: &[ArrayRef]) -> Result<ScalarColumn> {
        Ok(f64::column(&operands[0]))
    }

    fn update(&self, states: &mut [Histogram], block: &Block<'_>, input: &ScalarColumn) {
        each(states, block.ids, input.floats(block.rows).iter(), |histogram, value| {
            add(histogram, f64::from_bits(value.to_bits() >> DROPPED_BITS << DROPPED_BITS), 1);
        });
    }

    fn merge(&self, histogram: &mut Histogram, mut other: Histogram) {
        if histogram.len() < other.len() {
            std::mem::swap(histogram, &mut other);
        }
        other.into_iter().for_each(|(bucket, count)| add(histogram, bucket, count));
    }

    fn finish(&self, states: Vec<Histogram>) -> Result<ArrayRef, Failure> {
        Ok(array_of::<Float64Type>(
            states.iter().map(|state| self.result(state).unwrap_or(f64::NAN)),
        ))
    }

    fn save(&self, states: Vec<Histogram>) -> Result<ArrayRef> {
        let buckets = record([
            ("value", array_of::<Float64Type>(states.iter().flatten().map(|(bucket, _)| *bucket))),
            ("count", array_of::<UInt64Type>(states.iter().flatten().map(|(_, count)| *count))),
        ]);
        Ok(Arc::new(lists(states.iter().map(Vec::len), buckets)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Histogram>> {
        let buckets = saved.as_list::<i32>().values();
        let pairs = member::<Float64Type>(buckets, 0).iter().zip(member::<UInt64Type>(buckets, 1));
        Ok(unflatten(saved, pairs.map(|(&bucket, &count)| (bucket, count)).collect()))
    }

    fn heap_size(histogram: &Histogram) -> usize {
        histogram.capacity() * size_of::<(f64, u64)>()
    }
}
