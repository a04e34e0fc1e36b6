//! Exact distinct counts.
//!
//! Values are *numbered* for as long as they can be: small integers by themselves, and strings by a
//! [`Numbering`]. A group then has a [set of numbers](numbers).
//!
//! Other values are *records*. A row that repeats a [recent](crate::aggregate::recent) one is dropped at
//! once. The others are appended to their group's [set](set), which drops repeats only when it is full, all
//! in one go and in the cache. A group that meets a record has its numbers spelled out as records too.

mod codes;
mod numbers;
mod set;
mod strings;

use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;

use self::codes::DistinctCodes;
use self::numbers::{NUMBERS, NumberSet};
use self::set::{Column, Set, Sets, Values};
use self::strings::DistinctStrings;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::array_of;
use crate::aggregate::values::{Codes, Strings, ValueForm};
use crate::column::{
    Allowance, Floats, LogicalType, Numbering, NumberingLimits, Selection, lists, prefetch,
};
use crate::error::Result;
use crate::tuning::Tuning;

pub fn bind(
    mut arguments: Arguments,
    tuning: Tuning,
    allowance: &Allowance,
) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).comparable(Floats::OneNanOneZero);
    let stored = LogicalType::stored_as(operand.data_type().clone());
    arguments.operands.push(operand);
    Ok(match Codes::new(&stored) {
        Some(form) => {
            arguments.reduced_by(CountDistinct { values: DistinctCodes::new(form), tuning })
        }
        None => {
            let most_strings = tuning.numbering.most_strings.min(NUMBERS as usize / 2);
            let numbering = Numbering::new(
                NumberingLimits { most_strings, ..tuning.numbering },
                allowance.clone(),
            );
            let values =
                DistinctStrings { form: Strings::new(&stored)?, heads: tuning.heads, numbering };
            arguments.reduced_by(CountDistinct { values, tuning })
        }
    })
}

struct CountDistinct<V> {
    values: V,
    tuning: Tuning,
}

enum Distinct<V> {
    Numbers(NumberSet),
    Records(Set<V>),
}

impl<V> Default for Distinct<V> {
    fn default() -> Self {
        Self::Numbers(NumberSet::default())
    }
}

impl<V> Clone for Distinct<V> {
    fn clone(&self) -> Self {
        match self {
            Self::Numbers(numbers) => Self::Numbers(numbers.clone()),
            Self::Records(set) => Self::Records(set.clone()),
        }
    }
}

impl<V: Values> Distinct<V> {
    fn settle(&mut self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.settle(),
            Self::Records(set) => set.settle(),
        }
    }
}

/// Rows ahead of the one that is added, for whose place to ask; twice that, for its group's state.
const AHEAD: usize = 12;
/// If all groups' sets together have at most this many bits, they stay in the cache and need no
/// prefetching.
const CACHED_BITS: usize = 1 << 21;

impl<V: Values> CountDistinct<V> {
    /// A group's set of records. A group that still has numbers is converted first.
    #[inline(always)]
    fn records<'a>(&self, state: &'a mut Distinct<V>) -> &'a mut Set<V> {
        if let Distinct::Numbers(numbers) = state {
            *state = Distinct::Records(self.spelled(numbers));
        }
        let Distinct::Records(set) = state else { unreachable!("it was just made so") };
        set
    }

    #[inline(never)]
    fn spelled(&self, numbers: &mut NumberSet) -> Set<V> {
        let mut set = Set::default();
        if numbers.settle() > 0 {
            self.values.add_spelled(&mut set, &numbers.numbers(), self.tuning.unsharded_values);
        }
        set
    }

    fn add_numbers(&self, states: &mut [Distinct<V>], pairs: &[[u32; 2]]) {
        let greatest = pairs.iter().fold(0, |all, [_, number]| all | number) as usize;
        let upcoming = if states.len() * (greatest + 256) > CACHED_BITS { pairs } else { &[] };
        for (row, &[id, number]) in pairs.iter().enumerate() {
            if let Some(&[[near, number], .., [far, _]]) =
                upcoming.get(row + AHEAD..row + 2 * AHEAD)
            {
                if let Distinct::Numbers(set) = &states[near as usize] {
                    set.prefetch(number);
                }
                prefetch(states, far as usize);
            }
            match &mut states[id as usize] {
                Distinct::Numbers(set) => set.insert(number),
                Distinct::Records(set) => {
                    self.values.add_spelled(set, &[number], self.tuning.unsharded_values)
                }
            }
        }
    }
}

impl<V: Values> Sets<V> for (&CountDistinct<V>, &mut [Distinct<V>]) {
    #[inline(always)]
    fn of(&mut self, group: usize) -> &mut Set<V> {
        self.0.records(&mut self.1[group])
    }

    #[inline(always)]
    fn for_each(
        &mut self,
        ids: &[u32],
        places: &[u32],
        mut append: impl FnMut(&mut Set<V>, usize),
    ) {
        for (done, &place) in places.iter().enumerate() {
            if let Some(&[near, .., far]) = places.get(done + AHEAD..done + 2 * AHEAD) {
                if let Distinct::Records(set) = &self.1[ids[near as usize] as usize] {
                    set.prefetch_end();
                }
                prefetch(self.1, ids[far as usize] as usize);
            }
            append(self.of(ids[place as usize] as usize), place as usize);
        }
    }
}

impl<V: Values> Reducer for CountDistinct<V> {
    type Input = Column<V>;
    type State = Distinct<V>;

    const COUNT_BOUND: Option<fn(&Distinct<V>) -> u64> = Some(|state| match state {
        Distinct::Numbers(numbers) => numbers.bound() as u64,
        Distinct::Records(set) => (set.words() / V::LEAST_WORDS) as u64,
    });

    fn input(&self, operands: &[ArrayRef]) -> Result<Column<V>> {
        self.values.form().column(&operands[0])
    }

    fn update(
        &self,
        states: &mut [Distinct<V>],
        block: &Block<'_>,
        input: &Column<V>,
        scratch: &mut Scratch,
    ) {
        match self.values.numbers(input, block.rows) {
            Some(numbers) => {
                self.add_numbers(states, &scratch.recent_numbers.unrepeated(block.ids, &numbers))
            }
            None => self.values.insert(
                (self, states),
                block,
                input,
                &mut scratch.recent,
                self.tuning.unsharded_values,
            ),
        }
    }

    fn merge(&self, state: &mut Distinct<V>, mut other: Distinct<V>) {
        match (&mut *state, &mut other) {
            (Distinct::Numbers(ours), _) if ours.is_empty() => *state = other,
            (Distinct::Numbers(ours), Distinct::Numbers(theirs)) => ours.merge(take(theirs)),
            _ => self
                .records(state)
                .merge(take(self.records(&mut other)), self.tuning.unsharded_values),
        }
    }

    #[inline(always)]
    fn adopt(&self, mut state: Distinct<V>, from: &Self) -> Distinct<V> {
        if let Distinct::Numbers(numbers) = &mut state
            && !std::ptr::eq(self, from)
            && !self.values.renumber(numbers, &from.values)
        {
            from.records(&mut state);
        }
        state
    }

    fn finish(&self, states: Vec<Distinct<V>>) -> Result<ArrayRef, Failure> {
        Ok(array_of::<Int64Type>(states.into_iter().map(|mut state| state.settle() as i64)))
    }

    fn save(&self, mut states: Vec<Distinct<V>>) -> Result<ArrayRef> {
        let counts: Vec<_> = states.iter_mut().map(Distinct::settle).collect();
        let mut all = Vec::new();
        let are_numbers = states.iter().all(|state| match state {
            Distinct::Numbers(numbers) => {
                all.append(&mut numbers.numbers());
                true
            }
            Distinct::Records(_) => false,
        });
        let values = match are_numbers {
            true => self.values.spelled_array(&all)?,
            false => {
                let sets = Vec::from_iter(states.iter_mut().map(|state| &*self.records(state)));
                self.values.array(sets.into_iter().flat_map(Set::records))?
            }
        };
        Ok(Arc::new(lists(counts.into_iter(), values)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Distinct<V>>> {
        let saved = saved.as_list::<i32>();
        let column = self.values.form().column(saved.values())?;
        let lengths = saved.offsets().lengths().zip(0..);
        let ids: Vec<u32> =
            lengths.flat_map(|(length, id)| std::iter::repeat_n(id, length)).collect();
        let mut states = vec![Distinct::default(); saved.offsets().len() - 1];
        let starts = (saved.offsets().first() as usize..).step_by(self.tuning.block_rows);
        for (ids, start) in ids.chunks(self.tuning.block_rows).zip(starts) {
            self.update(
                &mut states,
                &Block::new(ids, Selection::Run { start, rows: ids.len() }),
                &column,
                &mut Scratch::default(),
            );
        }
        Ok(states)
    }

    fn heap_size(state: &Distinct<V>) -> usize {
        match state {
            Distinct::Numbers(numbers) => numbers.heap_size(),
            Distinct::Records(set) => set.heap_size(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashSet};

    use arrow::array::{Int64Array, StringArray};
    use arrow::datatypes::DataType;

    use super::*;

    /// Two reducers each get values that outgrow their numbers at some point, and one takes the other's states.
    fn agrees_with_sets<V: Values>(
        make: impl Fn(usize) -> V,
        array: impl Fn(Vec<i64>) -> ArrayRef,
    ) {
        let (mut rng, mut forms) = (fastrand::Rng::with_seed(11), BTreeSet::new());
        let tuning = Tuning { unsharded_values: 600, ..Tuning::default() };
        for _ in 0..40 {
            let mut sets = vec![HashSet::new(); 4];
            let [(ours, mut states), (theirs, others)] = [(); 2].map(|()| {
                let reducer =
                    CountDistinct { values: make(rng.choice([0, 300, 1 << 20]).unwrap()), tuning };
                let (mut states, mut scratch) = (vec![Distinct::default(); 4], Scratch::default());
                for _ in 0..3 {
                    let (range, groups) =
                        (rng.choice([5, 700, 700, 700, 1 << 40]).unwrap(), rng.u32(1..5));
                    let (ids, values): (Vec<_>, Vec<_>) =
                        (0..900).map(|_| (rng.u32(..groups), rng.i64(0..range))).unzip();
                    ids.iter()
                        .zip(&values)
                        .for_each(|(&id, &value)| _ = sets[id as usize].insert(value));
                    let input = reducer.input(&[array(values)]).unwrap();
                    reducer.update(
                        &mut states,
                        &Block::new(&ids, Selection::all(900)),
                        &input,
                        &mut scratch,
                    );
                }
                (reducer, states)
            });
            forms.insert(
                [&states[0], &others[0]].map(|state| matches!(state, Distinct::Numbers(_))),
            );
            for (state, other) in states.iter_mut().zip(others) {
                ours.merge(state, ours.adopt(other, &theirs));
            }
            let saved = ours.save(states).unwrap();
            for (list, set) in saved.as_list::<i32>().iter().zip(sets) {
                let sorted = |values: ArrayRef| arrow::compute::sort(&values, None).unwrap();
                assert_eq!(&sorted(list.unwrap()), &sorted(array(set.into_iter().collect())));
            }
        }
        assert_eq!(forms.len(), 4);
    }

    #[test]
    fn numbers_and_records_merge_whichever_reducer_they_are_of() {
        let codes = || Codes::new(&LogicalType::stored_as(DataType::Int64)).unwrap();
        agrees_with_sets(
            |_| DistinctCodes::new(codes()),
            |values| Arc::new(Int64Array::from(values)),
        );
        let strings = |most_strings| {
            let (tuning, allowance) = (Tuning::default(), Allowance::default());
            allowance.grant(1 << 24);
            let numbering =
                Numbering::new(NumberingLimits { most_strings, ..tuning.numbering }, allowance);
            let form = Strings::new(&LogicalType::stored_as(DataType::Utf8)).unwrap();
            DistinctStrings { form, heads: tuning.heads, numbering }
        };
        let text = |value: i64| value.to_string().repeat(1 + value as usize % 9);
        agrees_with_sets(strings, |values| {
            Arc::new(StringArray::from_iter_values(values.into_iter().map(text)))
        });
    }
}
