//! The built-ins that follow an order of rows: by rank if there is one, then by position.
//!
//! `min_by`, `max_by` and `latest` are `first` and `last` with their second column ranking first.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use smallvec::SmallVec;

use super::ranking::{Columns, Forms, Item, Ranks, add_ranks, with_ranks};
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::input::Binder;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::unflatten;
use crate::aggregate::scatter::each;
use crate::aggregate::values::{
    Bytes, Packed, Strings, Unranked, ValueForm, spilled_size, with_form,
};
use crate::column::{LogicalType, Packer, lists};
use crate::error::Result;

/// Which of a group's rows an ordered aggregate keeps.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    First,
    /// The first, with the second argument in descending order.
    Greatest,
    Last,
    All,
}

pub fn bind(
    keep: Keep,
    mut arguments: Arguments,
    binder: &mut Binder,
) -> Result<Arc<dyn Aggregate>> {
    let ranks = add_ranks(keep == Keep::Greatest, &mut arguments, binder)?;
    with_ranks!(ranks, |ranks| ranked(keep, arguments, ranks))
}

fn ranked<R: ValueForm>(
    keep: Keep,
    mut arguments: Arguments,
    ranks: R,
) -> Result<Arc<dyn Aggregate>> {
    let stored = LogicalType::stored_as(arguments.operands[0].data_type().clone());
    let wins = if keep == Keep::Last { Ordering::Greater } else { Ordering::Less };
    if keep != Keep::All && stored.storage.is_nested() {
        let (sorting, values) = (Strings::new(&stored)?, Packed(stored.storage));
        return Ok(arguments.reduced_by(PickNested(Pick(Forms { ranks, values }, wins), sorting)));
    }
    Ok(with_form!(&stored, |values| {
        let forms = Forms { ranks, values };
        if keep == Keep::All {
            arguments.required = 0..0;
            arguments.reduced_by(ToList(forms))
        } else {
            arguments.reduced_by(Pick(forms, wins))
        }
    }))
}

/// Keeps the one row that compares with all others as given.
struct Pick<R, V>(Forms<R, V>, Ordering);

impl<R: ValueForm, V: ValueForm> Pick<R, V> {
    #[inline(always)]
    fn wins(&self, rank: R::Ref<'_>, position: u64, held: &Option<Item<R, V>>) -> bool {
        held.as_ref()
            .is_none_or(|held| R::compare(rank, &held.0).then(position.cmp(&held.1)) == self.1)
    }
}

impl<R: ValueForm, V: ValueForm> Reducer for Pick<R, V> {
    type Input = Columns<R, V>;
    type State = Option<Item<R, V>>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        self.0.columns(operands)
    }

    fn update(
        &self,
        states: &mut [Self::State],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        each(states, block.ids, input.read(block.rows), |held, (rank, position, value)| {
            if self.wins(rank, position, held) {
                *held = Some((R::own(rank), position, value.map(V::own)));
            }
        });
    }

    fn merge(&self, held: &mut Self::State, other: Self::State) {
        if other.is_some() && (held.is_none() || other.cmp(held) == self.1) {
            *held = other;
        }
    }

    fn finish(&self, states: Vec<Self::State>) -> Result<ArrayRef, Failure> {
        Ok(self.0.values(states.iter().map(Option::as_ref))?)
    }

    fn save(&self, states: Vec<Self::State>) -> Result<ArrayRef> {
        self.0.save(states.iter().map(Option::as_ref))
    }

    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Self::State>> {
        Ok(self.0.load(saved, shift)?.into_iter().map(Some).collect())
    }

    fn heap_size(state: &Self::State) -> usize {
        state.as_ref().map_or(0, Forms::<R, V>::heap_size)
    }
}

/// A [`Pick`] of values that are costly to copy. Only the rows that still lead at the end of an
/// input are. The second form sorts values, for a tie between sources that share a number.
struct PickNested<R>(Pick<R, Packed>, Strings);

impl<R: ValueForm> PickNested<R> {
    fn sortable(&self, packed: &Option<Bytes>) -> Option<Bytes> {
        let value = self.0.0.values.array([Some(packed.as_deref()?)].into_iter()).ok()?;
        self.1.values(&value).ok()?.pop()
    }
}

impl<R: ValueForm> Reducer for PickNested<R> {
    type Input = (Columns<R, Unranked>, Packer);
    type State = Option<Item<R, Packed>>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok((self.0.0.columns_in(&Unranked, operands)?, Packer::new(&operands[0])?))
    }

    fn update(
        &self,
        states: &mut [Self::State],
        block: &Block<'_>,
        (input, _): &Self::Input,
        scratch: &mut Scratch,
    ) {
        each(
            states,
            block.ids,
            input.read(block.rows).enumerate(),
            |held, (place, (rank, position, value))| {
                if self.0.wins(rank, position, held) {
                    *held = Some((R::own(rank), position, None));
                    let pick = |()| (block.ids[place], block.rows.row(place) as u32);
                    scratch.picks.extend(value.map(pick));
                }
            },
        );
    }

    fn settle(
        &self,
        states: &mut [Self::State],
        (input, values): &Self::Input,
        picks: &[(u32, u32)],
    ) -> Result<()> {
        let mut packed = Vec::new();
        for (group, row) in picks.iter().map(|&(group, row)| (group as usize, row as usize)) {
            if let Some((_, position, value)) = &mut states[group]
                && *position == input.positions.value(row)
            {
                packed.clear();
                values.pack(row..row + 1, &mut packed);
                *value = Some(Packed::own(&packed));
            }
        }
        Ok(())
    }

    fn merge(&self, held: &mut Self::State, other: Self::State) {
        match (held.as_mut(), other) {
            (Some(ours), Some(theirs)) if (&ours.0, ours.1) == (&theirs.0, theirs.1) => {
                if ours.2 != theirs.2
                    && self.sortable(&theirs.2).cmp(&self.sortable(&ours.2)) == self.0.1
                {
                    *ours = theirs;
                }
            }
            (_, other) => self.0.merge(held, other),
        }
    }

    fn finish(&self, states: Vec<Self::State>) -> Result<ArrayRef, Failure> {
        self.0.finish(states)
    }

    fn save(&self, states: Vec<Self::State>) -> Result<ArrayRef> {
        self.0.save(states)
    }

    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Self::State>> {
        self.0.load(saved, shift)
    }

    fn heap_size(state: &Self::State) -> usize {
        Pick::<R, Packed>::heap_size(state)
    }
}

struct ToList<R, V>(Forms<R, V>);

impl<R: ValueForm, V: ValueForm> Reducer for ToList<R, V> {
    type Input = Columns<R, V>;
    type State = SmallVec<[Item<R, V>; 1]>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        self.0.columns(operands)
    }

    fn update(
        &self,
        states: &mut [Self::State],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        each(states, block.ids, input.read(block.rows), |items, (rank, position, value)| {
            items.push((R::own(rank), position, value.map(V::own)));
        });
    }

    fn merge(&self, items: &mut Self::State, mut other: Self::State) {
        if items.len() < other.len() {
            std::mem::swap(items, &mut other);
        }
        // Doubling a long list could take it past a memory limit that its items fit.
        if items.capacity() - items.len() < other.len() {
            items.reserve_exact(other.len().max(items.len() / 8));
        }
        items.extend(other);
    }

    fn finish(&self, mut states: Vec<Self::State>) -> Result<ArrayRef, Failure> {
        // The stable sort is the one that profits from the runs that each worker leaves.
        states.iter_mut().for_each(|items| items.sort());
        let values = self.0.values(states.iter().flatten().map(Some))?;
        Ok(Arc::new(lists(states.iter().map(SmallVec::len), values)?))
    }

    fn save(&self, states: Vec<Self::State>) -> Result<ArrayRef> {
        let items = self.0.save(states.iter().flatten().map(Some))?;
        Ok(Arc::new(lists(states.iter().map(SmallVec::len), items)?))
    }

    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Self::State>> {
        Ok(unflatten(saved, self.0.load(saved.as_list::<i32>().values(), shift)?))
    }

    fn heap_size(items: &Self::State) -> usize {
        spilled_size(items) + items.iter().map(Forms::<R, V>::heap_size).sum::<usize>()
    }
}
