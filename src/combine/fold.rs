//! Lifts a built-in's logic for one group to columns of groups, with filters and nulls.

use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::ArrowPrimitiveType;

use super::aggregate::{
    Accumulators, Aggregate, Failure, Input, Shift, Transfer, prepared, same_kind,
};
use super::operand::{Mask, Operand};
use crate::column::{Selection, prefetch};
use crate::error::Result;

/// A built-in. `State::default()` must be the identity of `merge`.
pub(super) trait Builtin: Send + Sync + 'static {
    /// The operands, in the form that `update` reads.
    type Input: Send + Sync;
    type State: Clone + Default + Send;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input>;

    /// Adds each selected row to the state of its group.
    fn update(
        &self,
        states: &mut [Self::State],
        groups: &[u32],
        input: &Self::Input,
        rows: Selection<'_>,
    );

    fn merge(&self, state: &mut Self::State, other: Self::State);

    /// One result a state. What an empty state gives is replaced by null where that is the rule.
    fn finish(&self, states: Vec<Self::State>) -> Result<ArrayRef, Failure>;

    fn save(&self, states: Vec<Self::State>) -> Result<ArrayRef>;

    /// `saved` has the type that `save` gives, but its values are not to be trusted.
    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Self::State>>;

    fn heap_size(_state: &Self::State) -> usize {
        0
    }
}

/// States of more bytes than this are asked for `AHEAD` rows before they are needed.
const CACHED_BYTES: usize = 1 << 18;
const AHEAD: usize = 32;

/// The loop of an `update`.
#[inline(always)]
pub(super) fn each<S, V>(
    states: &mut [S],
    groups: &[u32],
    values: impl IntoIterator<Item = V>,
    mut add: impl FnMut(&mut S, V),
) {
    let Ok(()) = try_each(states, groups, values, |state, value| {
        add(state, value);
        Ok::<_, Infallible>(())
    });
}

#[inline(always)]
pub(super) fn try_each<S, V, E>(
    states: &mut [S],
    groups: &[u32],
    values: impl IntoIterator<Item = V>,
    mut add: impl FnMut(&mut S, V) -> Result<(), E>,
) -> Result<(), E> {
    let upcoming = upcoming(states, groups);
    for (row, (&group, value)) in groups.iter().zip(values).enumerate() {
        if let Some(&group) = upcoming.get(row) {
            prefetch(states, group as usize);
        }
        add(&mut states[group as usize], value)?;
    }
    Ok(())
}

/// For each row, the group whose state to ask for. There are none if the states are cached anyway.
#[inline(always)]
fn upcoming<'a, S>(states: &[S], groups: &'a [u32]) -> &'a [u32] {
    groups.get(AHEAD..).filter(|_| size_of_val(states) > CACHED_BYTES).unwrap_or_default()
}

/// [`each`] for an `add` of a few instructions, beside which the loop's own would show.
#[inline(always)]
pub(super) fn each_selected<S, V: Copy>(
    states: &mut [S],
    groups: &[u32],
    values: &[V],
    rows: Selection<'_>,
    mut add: impl FnMut(&mut S, V),
) {
    /// Values are asked for this many rows early, as the processor's own guess stops at a page.
    const VALUES_AHEAD: usize = 512;
    let (rounds, rest) = groups.as_chunks::<8>();
    let upcoming = upcoming(states, groups).as_chunks::<8>().0;
    let ask = |states: &[S], round: usize| {
        if let Some(groups) = upcoming.get(round) {
            groups.iter().for_each(|&group| prefetch(states, group as usize));
        }
    };
    match rows {
        Selection::Run { start, .. } => {
            let values = &values[start..];
            for (round, (groups, eight)) in rounds.iter().zip(values.as_chunks::<8>().0).enumerate()
            {
                prefetch(values, 8 * round + VALUES_AHEAD);
                ask(states, round);
                add_eight(states, groups, |row| eight[row], &mut add);
            }
            each(states, rest, values[8 * rounds.len()..].iter().copied(), add);
        }
        Selection::Listed(rows) => {
            let value = |&row: &u32| values[row as usize];
            for (round, (groups, rows)) in rounds.iter().zip(rows.as_chunks::<8>().0).enumerate() {
                ask(states, round);
                prefetch(values, rows[0] as usize + VALUES_AHEAD);
                add_eight(states, groups, |row| value(&rows[row]), &mut add);
            }
            each(states, rest, rows[8 * rounds.len()..].iter().map(value), add);
        }
    }
}

#[inline(always)]
fn add_eight<S, V>(
    states: &mut [S],
    groups: &[u32; 8],
    value: impl Fn(usize) -> V,
    add: &mut impl FnMut(&mut S, V),
) {
    // A run of one group keeps its state in a register, or each row would wait for the last's store.
    if groups[..4] == groups[4..] && groups[..2] == groups[1..3] && groups[0] == groups[3] {
        let state = &mut states[groups[0] as usize];
        (0..8).for_each(|row| add(state, value(row)));
    } else {
        (0..8).for_each(|row| add(&mut states[groups[row] as usize], value(row)));
    }
}

/// An array with no nulls.
pub(super) fn array_of<T: ArrowPrimitiveType>(values: impl Iterator<Item = T::Native>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.collect::<Vec<_>>().into(), None))
}

/// The values of one field of saved state.
pub(super) fn member<T: ArrowPrimitiveType>(saved: &ArrayRef, place: usize) -> &[T::Native] {
    saved.as_struct().column(place).as_primitive::<T>().values()
}

/// Deals the items of saved lists out to one collection a list.
pub(super) fn unflatten<T, C: FromIterator<T>>(saved: &ArrayRef, items: Vec<T>) -> Vec<C> {
    let offsets = saved.as_list::<i32>().offsets();
    let mut items = items.into_iter().skip(offsets.first() as usize);
    offsets.lengths().map(|length| items.by_ref().take(length).collect()).collect()
}

/// Which rows a built-in is given.
pub(super) struct Feed {
    pub operands: Vec<Operand>,
    /// A null in one of the first this many operands skips its row.
    pub required: usize,
    pub filter: Option<Operand>,
    /// Whether a group with no rows left gives null.
    pub empty_is_null: bool,
}

impl Feed {
    pub fn to<B: Builtin>(self, builtin: B) -> Arc<dyn Aggregate> {
        Arc::new(Lifted { builtin, feed: self })
    }
}

struct Lifted<B> {
    builtin: B,
    feed: Feed,
}

impl<B: Builtin> Aggregate for Lifted<B> {
    fn prepare(&self, columns: &[ArrayRef]) -> Result<Input> {
        let operands = self.feed.operands.iter().map(|operand| operand.read(columns));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let mask = Mask::new(&self.feed.filter, columns, &operands[..self.feed.required])?;
        Ok(Box::new((self.builtin.input(&operands)?, mask)))
    }

    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(States { lifted: self, states: Vec::new(), filled: None })
    }

    fn load(self: Arc<Self>, saved: &ArrayRef, shift: Shift) -> Result<Box<dyn Accumulators>> {
        let mut states = self.builtin.load(saved, shift)?;
        let nulls = saved.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let filled: Option<Vec<bool>> = nulls.map(|nulls| nulls.iter().collect());
        for (state, _) in
            states.iter_mut().zip(filled.iter().flatten()).filter(|(_, filled)| !**filled)
        {
            *state = B::State::default();
        }
        Ok(Box::new(States { lifted: self, states, filled }))
    }
}

struct States<B: Builtin> {
    lifted: Arc<Lifted<B>>,
    states: Vec<B::State>,
    /// Whether each group has had a row. Until some row is skipped all have, and it is not kept.
    filled: Option<Vec<bool>>,
}

impl<B: Builtin> States<B> {
    fn grow(&mut self, total: usize, fills_all: bool) {
        if !fills_all && self.filled.is_none() && self.lifted.feed.empty_is_null {
            self.filled = Some(vec![true; self.states.len()]);
        }
        self.states.resize_with(total, B::State::default);
        if let Some(filled) = &mut self.filled {
            filled.resize(total, false);
        }
    }
}

fn null_where_empty(array: ArrayRef, filled: Option<Vec<bool>>) -> Result<Vec<ArrayRef>> {
    let Some(filled) = filled else { return Ok(vec![array]) };
    let empty = BooleanBuffer::collect_bool(filled.len(), |group| !filled[group]);
    Ok(vec![nullif(&array, &BooleanArray::new(empty, None))?])
}

impl<B: Builtin> Accumulators for States<B> {
    fn reserve(&mut self, total: usize) {
        self.states.reserve_exact(total.saturating_sub(self.states.len()));
    }

    fn update(
        &mut self,
        total: usize,
        groups: &[u32],
        input: &Input,
        rows: Selection<'_>,
    ) -> Result<()> {
        let (input, mask) = prepared::<(B::Input, Mask)>(input);
        self.grow(total, mask.takes_all());
        mask.apply(groups, rows, |groups, rows| {
            self.lifted.builtin.update(&mut self.states, groups, input, rows);
            if let Some(filled) = &mut self.filled {
                groups.iter().for_each(|&group| filled[group as usize] = true);
            }
        });
        Ok(())
    }

    fn absorb(
        &mut self,
        total: usize,
        to: &[u32],
        other: &mut dyn Accumulators,
        from: &[u32],
        transfer: Transfer,
    ) -> Result<()> {
        let other = same_kind::<Self>(other);
        self.grow(total, other.filled.is_none());
        let (builtin, sources) = (&self.lifted.builtin, &mut other.states);
        let from = from.iter().map(|&group| group as usize);
        if let Some(filled) = &mut self.filled {
            let was_filled =
                |group| other.filled.as_ref().is_none_or(|filled: &Vec<bool>| filled[group]);
            each(filled, to, from.clone(), |filled, group| *filled |= was_filled(group));
        }
        if transfer == Transfer::Move && std::mem::needs_drop::<B::State>() {
            each(&mut self.states, to, from, |state, group| {
                builtin.merge(state, std::mem::take(&mut sources[group]));
            });
        } else {
            each(&mut self.states, to, from, |state, group| {
                builtin.merge(state, sources[group].clone())
            });
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<ArrayRef>, Failure> {
        Ok(null_where_empty(self.lifted.builtin.finish(self.states)?, self.filled)?)
    }

    fn save(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        null_where_empty(self.lifted.builtin.save(self.states)?, self.filled)
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<B::State>()
            + self.filled.as_ref().map_or(0, Vec::capacity)
            + self.states.iter().map(B::heap_size).sum::<usize>()
    }

    fn add_sizes(&self, sizes: &mut [usize]) {
        for (size, state) in sizes.iter_mut().zip(&self.states) {
            *size += size_of::<B::State>() + B::heap_size(state);
        }
    }
}
