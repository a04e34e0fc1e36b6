//! Counts rows.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;

use crate::aggregate::accumulators::{Failure, Shift};
use crate::aggregate::reducer::Reducer;
use crate::aggregate::saved::array_of;
use crate::column::Selection;
use crate::error::Result;

pub struct Count;

impl Reducer for Count {
    type Input = ();
    type State = i64;

    fn input(&self, _: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn update(&self, counts: &mut [i64], groups: &[u32], (): &(), _: Selection<'_>) {
        groups.iter().for_each(|&group| counts[group as usize] += 1);
    }

    fn merge(&self, count: &mut i64, other: i64) {
        *count = count.saturating_add(other);
    }

    fn finish(&self, counts: Vec<i64>) -> Result<ArrayRef, Failure> {
        Ok(self.save(counts)?)
    }

    fn save(&self, counts: Vec<i64>) -> Result<ArrayRef> {
        Ok(array_of::<Int64Type>(counts.into_iter()))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<i64>> {
        Ok(saved.as_primitive::<Int64Type>().values().to_vec())
    }

    fn heap_size(_: &i64) -> usize {
        0
    }
}
