//! The values of the n rows that rank first.
//!
//! A row enters its group's heap without its value. Only those that are still there at the end of
//! an input are copied.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};

use super::ranking::{Columns, Forms, Item, Ranks, add_ranks, with_ranks};
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::input::Binder;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::unflatten;
use crate::aggregate::scatter::each;
use crate::aggregate::values::{End, Unranked, ValueForm, with_form};
use crate::column::{LogicalType, gather, lists};
use crate::error::Result;

pub fn bind(
    n: usize,
    end: End,
    mut arguments: Arguments,
    binder: &mut Binder,
) -> Result<Arc<dyn Aggregate>> {
    let stored = LogicalType::stored_as(arguments.operands[0].data_type().clone());
    Ok(with_ranks!(add_ranks(end == End::Greatest, &mut arguments, binder)?, |ranks| {
        with_form!(&stored, |values| arguments
            .reduced_by(TopBy { forms: Forms { ranks, values }, n }))
    }))
}

/// An item, and its row of the input while it lacks its value. The worst is at the root.
type Heap<R, V> = BinaryHeap<(Item<R, V>, u32)>;

struct TopBy<R, V> {
    forms: Forms<R, V>,
    n: usize,
}

impl<R: ValueForm, V: ValueForm> TopBy<R, V> {
    #[inline]
    fn offer(&self, heap: &mut Heap<R, V>, entry: (Item<R, V>, u32)) {
        if heap.len() < self.n {
            heap.push(entry);
        } else if let Some(mut worst) = heap.peek_mut().filter(|worst| entry < **worst) {
            *worst = entry;
        }
    }

    fn lists(
        heaps: Vec<Heap<R, V>>,
        array: impl FnOnce(&[Item<R, V>]) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let lengths: Vec<_> = heaps.iter().map(BinaryHeap::len).collect();
        let items = heaps.into_iter().flat_map(BinaryHeap::into_sorted_vec).map(|(item, _)| item);
        Ok(Arc::new(lists(lengths.into_iter(), array(&items.collect::<Vec<_>>())?)?))
    }
}

impl<R: ValueForm, V: ValueForm> Reducer for TopBy<R, V> {
    type Input = (Columns<R, Unranked>, ArrayRef);
    type State = Heap<R, V>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok((self.forms.columns_in(&Unranked, operands)?, operands[0].clone()))
    }

    fn update(
        &self,
        heaps: &mut [Heap<R, V>],
        block: &Block<'_>,
        (input, _): &Self::Input,
        scratch: &mut Scratch,
    ) {
        let ranks = R::read(&input.ranks, block.rows).into_iter().enumerate();
        each(heaps, block.ids, ranks, |heap, (place, rank)| {
            let may_win = |((worst, ..), _): &(Item<R, V>, _)| R::compare(rank, worst).is_le();
            if heap.len() < self.n || heap.peek().is_some_and(may_win) {
                let row = block.rows.row(place);
                self.offer(heap, ((R::own(rank), input.positions.value(row), None), row as u32));
                scratch.picks.push((block.ids[place], row as u32));
            }
        });
    }

    fn settle(
        &self,
        heaps: &mut [Heap<R, V>],
        (_, values): &Self::Input,
        picks: &[(u32, u32)],
    ) -> Result<()> {
        let mut groups: Vec<_> = picks.iter().map(|&(group, _)| group).collect();
        groups.sort_unstable();
        groups.dedup();
        let entries = groups.iter().flat_map(|&group| &heaps[group as usize]);
        let rows = entries.filter(|(item, _)| item.2.is_none()).map(|&(_, row)| row).collect();
        let values = gather(std::slice::from_ref(values), rows)?;
        let mut values = self.forms.values.values(&values[0])?.into_iter();
        for group in groups {
            let mut entries = std::mem::take(&mut heaps[group as usize]).into_vec();
            let lacking = entries.iter_mut().filter(|(item, _)| item.2.is_none());
            lacking.for_each(|(item, _)| item.2 = values.next());
            heaps[group as usize] = entries.into();
        }
        Ok(())
    }

    fn merge(&self, heap: &mut Heap<R, V>, other: Heap<R, V>) {
        if heap.is_empty() && other.len() <= self.n {
            *heap = other;
        } else {
            other.into_iter().for_each(|entry| self.offer(heap, entry));
        }
    }

    fn finish(&self, heaps: Vec<Heap<R, V>>) -> Result<ArrayRef, Failure> {
        Ok(Self::lists(heaps, |items| self.forms.values(items.iter().map(Some)))?)
    }

    fn save(&self, heaps: Vec<Heap<R, V>>) -> Result<ArrayRef> {
        Self::lists(heaps, |items| self.forms.save(items.iter().map(Some)))
    }

    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Heap<R, V>>> {
        let items = self.forms.load(saved.as_list::<i32>().values(), shift)?;
        Ok(unflatten(saved, items.into_iter().map(|item| (item, 0)).collect()))
    }

    fn heap_size(heap: &Heap<R, V>) -> usize {
        let owned: usize = heap.iter().map(|(item, _)| Forms::<R, V>::heap_size(item)).sum();
        heap.capacity() * size_of::<(Item<R, V>, u32)>() + owned
    }
}
