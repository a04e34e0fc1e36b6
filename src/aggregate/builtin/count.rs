//! Counts rows.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;

use crate::aggregate::accumulators::{Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Reducer, Scratch};
use crate::aggregate::saved::array_of;
use crate::error::Result;

pub struct Count;

impl Reducer for Count {
    type Input = ();
    type State = i64;

    const COUNT_BOUND: Option<fn(&i64) -> u64> = Some(|&count| count as u64);

    fn input(&self, _: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn update(&self, counts: &mut [i64], block: &Block<'_>, (): &(), _: &mut Scratch) {
        block.add_counts(counts, |count, rows| *count += i64::from(rows));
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
