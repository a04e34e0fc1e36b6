//! The built-ins that follow an order of rows: by rank if there is one, then by position.
//!
//! `min_by`, `max_by` and `latest` are `first` and `last` with their second column ranking first.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Field, Fields, UInt64Type};
use smallvec::SmallVec;

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::input::{Binder, Operand};
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::unflatten;
use crate::aggregate::scatter::each;
use crate::aggregate::values::{CodedRanks, Strings, Unranked, ValueForm, spilled_size, with_form};
use crate::column::{Floats, LogicalType, Selection, gather, lists, record};
use crate::error::Result;

/// Which rows are kept, of those that are in order.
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
    let by = arguments.operands.get(1).map(|by| (by.clone(), keep == Keep::Greatest));
    let mut ranks = Vec::new();
    let mut terms = Vec::new();
    for (operand, descends) in by.into_iter().chain(binder.order.iter().cloned()) {
        terms.push((operand.logical.clone(), descends));
        ranks.push(operand.comparable(Floats::OneNanOneZero));
    }
    let position = binder.position();
    arguments.operands.push(position.clone());
    if ranks.is_empty() {
        arguments.operands.push(position);
        return ranked(keep, arguments, Unranked);
    }
    let field = |(place, rank): (usize, &Operand)| {
        Field::new(place.to_string(), rank.data_type().clone(), true)
    };
    let fields: Fields = ranks.iter().enumerate().map(field).collect();
    arguments.operands.push(Operand::record(ranks, fields.clone()));
    match CodedRanks::new(&fields, &terms) {
        Some(ranks) => ranked(keep, arguments, ranks),
        None => ranked(keep, arguments, Strings::ranks(fields, terms)?),
    }
}

fn ranked<R: ValueForm>(
    keep: Keep,
    mut arguments: Arguments,
    ranks: R,
) -> Result<Arc<dyn Aggregate>> {
    let stored = LogicalType::stored_as(arguments.operands[0].data_type().clone());
    let wins = if keep == Keep::Last { Ordering::Greater } else { Ordering::Less };
    if keep != Keep::All && stored.storage.is_nested() {
        let forms = Forms { ranks, values: Strings::new(&stored)? };
        return Ok(arguments.reduced_by(PickNested(Pick(forms, wins))));
    }
    Ok(with_form!(&stored, |values| {
        let forms = Forms { ranks, values };
        if keep == Keep::All {
            arguments.required = 0;
            arguments.reduced_by(ToList(forms))
        } else {
            arguments.reduced_by(Pick(forms, wins))
        }
    }))
}

/// A row's rank, position and value. The value breaks ties between sources that share a number.
type Item<R, V> = (<R as ValueForm>::Value, u64, Option<<V as ValueForm>::Value>);

struct Columns<R: ValueForm, V: ValueForm> {
    ranks: R::Column,
    positions: UInt64Array,
    values: V::Column,
    nulls: Option<NullBuffer>,
}

impl<R: ValueForm, V: ValueForm> Columns<R, V> {
    fn read(
        &self,
        rows: Selection<'_>,
    ) -> impl Iterator<Item = (R::Ref<'_>, u64, Option<V::Ref<'_>>)> {
        let valid = |row| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let rest = rows.map(|row| (self.positions.value(row), valid(row)));
        let forms = R::read(&self.ranks, rows).into_iter().zip(V::read(&self.values, rows));
        forms
            .zip(rest)
            .map(|((rank, value), (position, valid))| (rank, position, valid.then_some(value)))
    }
}

struct Forms<R, V> {
    ranks: R,
    values: V,
}

impl<R: ValueForm, V: ValueForm> Forms<R, V> {
    fn columns(&self, arrays: &[ArrayRef]) -> Result<Columns<R, V>> {
        self.columns_in(&self.values, arrays)
    }

    /// The values come first, and the positions and ranks last.
    fn columns_in<F: ValueForm>(&self, form: &F, arrays: &[ArrayRef]) -> Result<Columns<R, F>> {
        Ok(Columns {
            ranks: self.ranks.column(&arrays[arrays.len() - 1])?,
            positions: arrays[arrays.len() - 2].as_primitive::<UInt64Type>().clone(),
            values: form.column(&arrays[0])?,
            nulls: arrays[0].logical_nulls(),
        })
    }

    fn values<'a>(&self, items: impl Iterator<Item = Option<&'a Item<R, V>>>) -> Result<ArrayRef> {
        self.values.array(items.map(|item| item?.2.as_ref().map(V::view)))
    }

    fn save<'a>(
        &self,
        items: impl Iterator<Item = Option<&'a Item<R, V>>> + Clone,
    ) -> Result<ArrayRef> {
        Ok(record([
            ("value", self.values(items.clone())?),
            (
                "position",
                Arc::new(items.clone().map(|item| Some(item?.1)).collect::<UInt64Array>()),
            ),
            ("rank", self.ranks.array(items.map(|item| Some(R::view(&item?.0))))?),
        ]))
    }

    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Item<R, V>>> {
        let columns = self.columns(saved.as_struct().columns())?;
        let own = |(rank, position, value): (_, _, Option<_>)| {
            (R::own(rank), shift.apply(position), value.map(V::own))
        };
        Ok(columns.read(Selection::all(saved.len())).map(own).collect())
    }

    fn heap_size((rank, _, value): &Item<R, V>) -> usize {
        R::heap_size(rank) + value.as_ref().map_or(0, V::heap_size)
    }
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
/// input are.
struct PickNested<R>(Pick<R, Strings>);

impl<R: ValueForm> Reducer for PickNested<R> {
    type Input = (Columns<R, Unranked>, ArrayRef);
    type State = Option<Item<R, Strings>>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok((self.0.0.columns_in(&Unranked, operands)?, operands[0].clone()))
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
            |held, (place, (rank, position, _))| {
                if self.0.wins(rank, position, held) {
                    *held = Some((R::own(rank), position, None));
                    scratch.picks.push((block.ids[place], block.rows.row(place) as u32));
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
        let leads = |&(group, row): &(u32, u32)| {
            states[group as usize]
                .as_ref()
                .is_some_and(|held| held.1 == input.positions.value(row as usize))
        };
        let (groups, rows): (Vec<_>, _) = picks.iter().copied().filter(leads).unzip();
        let values = self.0.0.values.values(&gather(std::slice::from_ref(values), rows)?[0])?;
        for (group, value) in groups.into_iter().zip(values) {
            states[group as usize].as_mut().expect("it has a row that leads").2 = Some(value);
        }
        Ok(())
    }

    fn merge(&self, held: &mut Self::State, other: Self::State) {
        self.0.merge(held, other);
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
        Pick::<R, Strings>::heap_size(state)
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
