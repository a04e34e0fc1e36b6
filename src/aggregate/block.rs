//! A block: some rows, the group of each, and the *shape* that those groups have.
//!
//! | Shape | Group ids | A sum |
//! |---|---|---|
//! | runs | `7 7 7 7 7 2 2 2 2` | adds each run in registers |
//! | few groups | `0 2 1 0 0 2 1 1 0` | adds into small subtotals, and those to the states |
//! | scattered | `9 4 61 30 7 88 2` | adds each row to its state |
//!
//! A question with no keys has one run a block. Every block has its ids, so an aggregate may ignore
//! the shape.

use std::any::{Any, TypeId};
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use arrow::buffer::BooleanBuffer;

use super::scatter::each_selected;
use crate::column::{Selection, read_ahead_of, rows_where, vectorized};

/// Adjacent rows of one group.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub group: u32,
    pub rows: u32,
}

/// How the group ids of a block's adjacent rows were seen to repeat.
#[derive(Debug, Default)]
pub enum Pattern {
    #[default]
    None,
    /// The ids come in runs that are long enough to be worth a loop each.
    Runs(Vec<Run>),
    /// The place of one row of the group that has most, and then of all rows that may be in others.
    Dominated(Vec<u32>),
}

#[derive(Debug)]
pub struct Block<'a> {
    /// The group of each selected row.
    pub ids: &'a [u32],
    pub rows: Selection<'a>,
    pattern: &'a Pattern,
    /// Whether rows that do not count are in a spare group, which follows the last.
    pub(super) has_spare: bool,
    /// The rows of each of few groups, counted once for all aggregates.
    counts: OnceCell<Vec<u32>>,
    /// The subtotals of each column that has been added up, so that a sum and a mean share them.
    known: RefCell<Vec<(Address, Box<dyn Any>)>>,
    /// The last mask that sent rows to the spare group, and the ids that it left, for aggregates of one filter.
    pub(super) diverted: RefCell<Option<(BooleanBuffer, Rc<Vec<u32>>)>>,
}

/// Where some values lie, and their type.
type Address = (usize, TypeId);

/// A block uses subtotals with up to `FEW_GROUPS` groups, if those average `ROWS_A_GROUP` rows.
const FEW_GROUPS: usize = 128;
const ROWS_A_GROUP: usize = 8;
/// With up to this many groups, neighbouring rows often share one. Each group then has several
/// subtotals that take turns, so that a row need not wait for the store of the one before.
const CROWDED_GROUPS: usize = 32;
/// With at most 2^12 terms of less than 2^51 in size, an `i64` cannot overflow.
const MOST_TERMS: usize = 1 << 12;
const TERM_BITS: u32 = 50;

/// A number that a block's terms are added up in, with no check a row.
pub(super) trait Subtotal: Copy + Default + 'static {
    fn plus(self, other: Self) -> Self;
}

impl Subtotal for i64 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
}

impl Subtotal for f64 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }
}

/// The low and the high word of all terms' bits, which show whether any is too large for a subtotal.
#[derive(Clone, Copy, Default)]
pub(super) struct Magnitude(pub u64, pub u64);

impl Magnitude {
    #[inline(always)]
    fn include(&mut self, other: Self) {
        *self = Self(self.0 | other.0, self.1 | other.1);
    }
}

#[inline(always)]
pub(super) fn integer_term(value: i64) -> (i64, Magnitude) {
    (value, Magnitude(value.wrapping_add(1 << TERM_BITS) as u64, 0))
}

#[inline(always)]
pub(super) fn wide_term(value: i128) -> (i64, Magnitude) {
    let raised = value.wrapping_add(1 << TERM_BITS);
    (value as i64, Magnitude(raised as u64, (raised >> 64) as u64))
}

impl<'a> Block<'a> {
    pub fn new(ids: &'a [u32], rows: Selection<'a>) -> Self {
        let (counts, known, diverted) = Default::default();
        Self { ids, rows, has_spare: false, pattern: &Pattern::None, counts, known, diverted }
    }

    pub fn with_pattern(self, pattern: &'a Pattern) -> Self {
        Self { pattern, ..self }
    }

    /// The block's runs, or none if its ids do not come in runs.
    fn run_list(&self) -> &'a [Run] {
        if let Pattern::Runs(runs) = self.pattern { runs } else { &[] }
    }

    /// Only built-ins take a block that has a spare group.
    pub fn with_spare(self, has_spare: bool) -> Self {
        Self { has_spare, ..self }
    }

    /// Calls `fold` with the rows that are not in the spare group.
    pub(super) fn without<R>(&self, spare: u32, fold: impl FnOnce(&Block<'_>) -> R) -> R {
        let places = rows_where(self.ids, |&id| id != spare);
        let row = |&place: &u32| (self.ids[place as usize], self.rows.row(place as usize) as u32);
        let (ids, rows): (Vec<_>, Vec<_>) = places.iter().map(row).unzip();
        fold(&Block::new(&ids, Selection::Listed(&rows)))
    }

    /// This block with its rows renumbered from 0, for values that were copied out of the selected
    /// rows.
    pub(super) fn rebased(&self) -> Self {
        Self::new(self.ids, Selection::all(self.ids.len())).with_pattern(self.pattern)
    }

    /// Each run's group and rows, if that is the shape.
    pub(super) fn runs(&self) -> Option<impl Iterator<Item = (usize, Range<usize>)>> {
        let mut end = self.run_list().first().map(|_| self.rows.row(0))?;
        Some(self.run_list().iter().map(move |run| {
            end += run.rows as usize;
            (run.group as usize, end - run.rows as usize..end)
        }))
    }

    /// The group of all its rows, if they are one run.
    pub(super) fn only_group(&self) -> Option<usize> {
        if let [run] = self.run_list() { Some(run.group as usize) } else { None }
    }

    pub(super) fn has_few(&self, groups: usize) -> bool {
        groups <= FEW_GROUPS && ROWS_A_GROUP * groups <= self.ids.len()
    }

    pub(super) fn is_scattered(&self, groups: usize) -> bool {
        self.run_list().is_empty() && !self.has_few(groups)
    }

    /// Adds the rows of each group to its state.
    pub(super) fn add_counts<S>(&self, states: &mut [S], add: impl Fn(&mut S, u32)) {
        if let Pattern::Runs(runs) = self.pattern {
            runs.iter().for_each(|run| add(&mut states[run.group as usize], run.rows));
        } else if let Pattern::Dominated(places) = self.pattern
            && let [dominant, others @ ..] = &places[..]
        {
            let rows = (self.ids.len() - others.len()) as u32;
            add(&mut states[self.ids[*dominant as usize] as usize], rows);
            let ids = Selection::Listed(others).pick(self.ids);
            each_selected(states, &ids, &ids, Selection::all(ids.len()), |state, _| add(state, 1));
        } else if self.has_few(states.len()) {
            let counts = self.counts.get_or_init(|| {
                let (counts, _) =
                    subtotals(states.len(), self.ids, self.ids, |_| (1_i64, Magnitude::default()));
                counts.into_iter().map(|count| count as u32).collect()
            });
            states.iter_mut().zip(counts).for_each(|(state, &count)| add(state, count));
        } else {
            let rows = Selection::all(self.ids.len());
            each_selected(states, self.ids, self.ids, rows, |state, _| add(state, 1));
        }
    }

    /// Adds the sum of each group's terms to its state, unless the shape is scattered or a term is
    /// too large, as its [`Magnitude`] tells. Says whether it did. `values` must stay where they
    /// are for as long as the block does.
    #[inline(always)]
    pub(super) fn add_subtotals<S, V: Copy + 'static, T: Subtotal>(
        &self,
        states: &mut [S],
        values: &[V],
        term: impl Fn(V) -> (T, Magnitude) + Copy,
        mut add: impl FnMut(&mut S, T),
    ) -> bool {
        let address = (values.as_ptr().addr(), TypeId::of::<V>());
        let mut known = self.known.borrow_mut();
        let place = known.iter().position(|(at, _)| *at == address).unwrap_or_else(|| {
            known.push((address, Box::new(self.subtotals(states.len(), values, term))));
            known.len() - 1
        });
        let Some(Some(sums)) = known[place].1.downcast_ref::<Option<Vec<T>>>() else {
            return false;
        };
        let runs = self.run_list();
        for (place, &sum) in sums.iter().enumerate() {
            add(&mut states[runs.get(place).map_or(place, |run| run.group as usize)], sum);
        }
        true
    }

    /// A subtotal for each run, or for each of few groups. `None` if the block is scattered or a
    /// term is too large.
    #[inline(always)]
    fn subtotals<V: Copy, T: Subtotal>(
        &self,
        groups: usize,
        values: &[V],
        term: impl Fn(V) -> (T, Magnitude) + Copy,
    ) -> Option<Vec<T>> {
        let Selection::Run { start, rows: ..=MOST_TERMS } = self.rows else { return None };
        let (sums, bits) = if let Some(runs) = self.runs() {
            let mut bits = Magnitude::default();
            let sum = |(_, rows): (_, Range<usize>)| {
                sum_of(&values[rows.start..], rows.len(), term, &mut bits)
            };
            (runs.map(sum).collect(), bits)
        } else if self.has_few(groups) {
            subtotals(groups, self.ids, &values[start..], term)
        } else {
            return None;
        };
        (bits.0 >> (TERM_BITS + 1) == 0 && bits.1 == 0).then_some(sums)
    }
}

/// The sum of the first `count` values' terms.
#[inline(always)]
fn sum_of<V: Copy, T: Subtotal>(
    values: &[V],
    count: usize,
    term: impl Fn(V) -> (T, Magnitude),
    bits: &mut Magnitude,
) -> T {
    vectorized(
        #[inline(always)]
        || {
            let mut sums = [T::default(); 8];
            let mut all = Magnitude::default();
            let mut add = |sum: &mut T, value: V| {
                let (term, bits) = term(value);
                *sum = sum.plus(term);
                all.include(bits);
            };
            let (rounds, rest) = values[..count].as_chunks::<8>();
            for (round, eight) in rounds.iter().enumerate() {
                read_ahead_of(values, 8 * round, 8);
                (0..8).for_each(|place| add(&mut sums[place], eight[place]));
            }
            let mut sum = sums.into_iter().fold(T::default(), T::plus);
            rest.iter().for_each(|&value| add(&mut sum, value));
            bits.include(all);
            sum
        },
    )
}

/// The sum of each of few groups' terms, and all their bits.
fn subtotals<V: Copy, T: Subtotal>(
    groups: usize,
    ids: &[u32],
    values: &[V],
    term: impl Fn(V) -> (T, Magnitude),
) -> (Vec<T>, Magnitude) {
    match groups {
        ..=CROWDED_GROUPS => in_turns::<4, _, _>(groups, ids, values, term),
        _ => in_turns::<1, _, _>(groups, ids, values, term),
    }
}

#[inline(never)]
fn in_turns<const TURNS: usize, V: Copy, T: Subtotal>(
    groups: usize,
    ids: &[u32],
    values: &[V],
    term: impl Fn(V) -> (T, Magnitude),
) -> (Vec<T>, Magnitude) {
    // A place for every byte, so that an id needs no bounds check.
    let mut sums = [[T::default(); 256]; TURNS];
    let mut all = Magnitude::default();
    let mut add = |turn: usize, id: u32, value: V| {
        let (term, bits) = term(value);
        let sum = &mut sums[turn % TURNS][usize::from(id as u8)];
        *sum = sum.plus(term);
        all.include(bits);
    };
    let (rounds, rest) = ids.as_chunks::<8>();
    for (round, (ids, eight)) in rounds.iter().zip(values.as_chunks::<8>().0).enumerate() {
        read_ahead_of(values, 8 * round, 8);
        (0..8).for_each(|place| add(place, ids[place], eight[place]));
    }
    rest.iter().zip(&values[8 * rounds.len()..]).for_each(|(&id, &value)| add(0, id, value));
    let sum = |group: usize| sums.iter().fold(T::default(), |sum, turn| sum.plus(turn[group]));
    ((0..groups).map(sum).collect(), all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rows_of_a_dominant_group_are_counted_in_one_addition() {
        for mut rng in (0..100).map(fastrand::Rng::with_seed) {
            let ids =
                Vec::from_iter((0..rng.usize(1..300)).map(|_| rng.u32(..40).saturating_sub(30)));
            let first = rng.u32(..ids.len() as u32);
            let others = rows_where(&ids, |&id| id != ids[first as usize]);
            let pattern = Pattern::Dominated([&[first], &others[..]].concat());
            let block = Block::new(&ids, Selection::all(ids.len())).with_pattern(&pattern);
            let mut states = [(0, 0); 10];
            block.add_counts(&mut states, |(count, additions), rows| {
                (*count, *additions) = (*count + rows as usize, *additions + 1);
            });
            for (group, (count, _)) in (0..).zip(states) {
                assert_eq!(count, ids.iter().filter(|&&id| id == group).count());
            }
            assert_eq!(states[ids[first as usize] as usize].1, 1);
        }
    }
}
