//! Exact distinct counts.
//!
//! A row that repeats a [recent](crate::aggregate::recent) one is dropped at once. The others are appended to their
//! group's [set](set), which drops repeats only when it is full, all in one go and in the cache.
//! Strings whose group comes in one run are counted there and then.

mod codes;
mod set;
mod strings;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;

use self::codes::DistinctCodes;
use self::set::{Column, Set, Values};
use self::strings::DistinctStrings;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::array_of;
use crate::aggregate::values::{Codes, Strings, ValueForm};
use crate::column::{Floats, LogicalType, Selection, lists};
use crate::error::Result;
use crate::tuning::Tuning;

pub fn bind(mut arguments: Arguments, tuning: Tuning) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).comparable(Floats::OneNanOneZero);
    let stored = LogicalType::stored_as(operand.data_type().clone());
    arguments.operands.push(operand);
    Ok(match Codes::new(&stored) {
        Some(form) => arguments.reduced_by(CountDistinct { values: DistinctCodes(form), tuning }),
        None => {
            let values = DistinctStrings(Strings::new(&stored)?, tuning.heads);
            arguments.reduced_by(CountDistinct { values, tuning })
        }
    })
}

struct CountDistinct<V> {
    values: V,
    tuning: Tuning,
}

impl<V: Values> Reducer for CountDistinct<V> {
    type Input = Column<V>;
    type State = Set<V>;

    const COUNT_BOUND: Option<fn(&Set<V>) -> u64> =
        Some(|set| (set.words() / V::LEAST_WORDS) as u64);

    fn input(&self, operands: &[ArrayRef]) -> Result<Column<V>> {
        self.values.form().column(&operands[0])
    }

    fn update(
        &self,
        sets: &mut [Set<V>],
        block: &Block<'_>,
        input: &Column<V>,
        scratch: &mut Scratch,
    ) {
        self.values.insert(sets, block, input, &mut scratch.recent, self.tuning.unsharded_values);
    }

    fn merge(&self, set: &mut Set<V>, other: Set<V>) {
        set.merge(other, self.tuning.unsharded_values);
    }

    fn finish(&self, sets: Vec<Set<V>>) -> Result<ArrayRef, Failure> {
        Ok(array_of::<Int64Type>(sets.into_iter().map(|mut set| set.settle() as i64)))
    }

    fn save(&self, mut sets: Vec<Set<V>>) -> Result<ArrayRef> {
        let counts: Vec<_> = sets.iter_mut().map(Set::settle).collect();
        let values = self.values.array(sets.iter().flat_map(Set::records))?;
        Ok(Arc::new(lists(counts.into_iter(), values)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Set<V>>> {
        let saved = saved.as_list::<i32>();
        let column = self.values.form().column(saved.values())?;
        let lengths = saved.offsets().lengths().zip(0..);
        let ids: Vec<u32> =
            lengths.flat_map(|(length, id)| std::iter::repeat_n(id, length)).collect();
        let mut sets = vec![Set::default(); saved.offsets().len() - 1];
        let starts = (saved.offsets().first() as usize..).step_by(self.tuning.block_rows);
        for (ids, start) in ids.chunks(self.tuning.block_rows).zip(starts) {
            self.update(
                &mut sets,
                &Block::new(ids, Selection::Run { start, rows: ids.len() }),
                &column,
                &mut Scratch::default(),
            );
        }
        Ok(sets)
    }

    fn heap_size(set: &Set<V>) -> usize {
        set.heap_size()
    }
}
