//! The n greatest or least values, kept as a heap with the weakest at its root.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use smallvec::SmallVec;

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::unflatten;
use crate::aggregate::scatter::each;
use crate::aggregate::values::{End, ValueForm, spilled_size, with_form};
use crate::column::{Floats, lists};
use crate::error::Result;

pub fn bind(n: usize, end: End, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).comparable(Floats::OneNan);
    let logical = operand.logical.clone();
    arguments.operands.push(operand);
    let better = if end == End::Greatest { Ordering::Greater } else { Ordering::Less };
    Ok(with_form!(&logical, |form| arguments.reduced_by(Top { form, n, better })))
}

struct Top<L> {
    form: L,
    n: usize,
    /// How a better value compares with a worse one.
    better: Ordering,
}

type Heap<L> = SmallVec<[<L as ValueForm>::Value; 2]>;

impl<L: ValueForm> Top<L> {
    #[inline(always)]
    fn offer(&self, heap: &mut Heap<L>, value: L::Ref<'_>) {
        if heap.len() < self.n {
            self.push(heap, L::own(value));
        } else if heap.first().is_some_and(|weakest| L::compare(value, weakest) == self.better) {
            self.replace_weakest(heap, L::own(value));
        }
    }

    fn sort_best_first(&self, values: &mut [L::Value]) {
        values.sort_unstable_by(
            |a, b| if self.better == Ordering::Less { a.cmp(b) } else { b.cmp(a) },
        );
    }

    fn push(&self, heap: &mut Heap<L>, value: L::Value) {
        let mut place = heap.len();
        heap.push(value);
        while place > 0 && heap[(place - 1) / 2].cmp(&heap[place]) == self.better {
            heap.swap(place, (place - 1) / 2);
            place = (place - 1) / 2;
        }
    }

    #[inline]
    fn replace_weakest(&self, heap: &mut [L::Value], value: L::Value) {
        heap[0] = value;
        let mut place = 0;
        let mut child = 1;
        while child < heap.len() {
            child += usize::from(
                child + 1 < heap.len() && heap[child].cmp(&heap[child + 1]) == self.better,
            );
            if heap[place].cmp(&heap[child]) != self.better {
                break;
            }
            heap.swap(place, child);
            (place, child) = (child, 2 * child + 1);
        }
    }
}

impl<L: ValueForm> Reducer for Top<L> {
    type Input = L::Column;
    type State = Heap<L>;

    fn input(&self, operands: &[ArrayRef]) -> Result<L::Column> {
        self.form.column(&operands[0])
    }

    fn update(&self, heaps: &mut [Heap<L>], block: &Block<'_>, input: &L::Column, _: &mut Scratch) {
        each(heaps, block.ids, L::read(input, block.rows), |heap, value| self.offer(heap, value));
    }

    fn merge(&self, heap: &mut Heap<L>, other: Heap<L>) {
        // A longer top may be merged into this one.
        if heap.is_empty() && other.len() <= self.n {
            *heap = other;
        } else {
            other.iter().for_each(|value| self.offer(heap, L::view(value)));
        }
    }

    fn finish(&self, heaps: Vec<Heap<L>>) -> Result<ArrayRef, Failure> {
        Ok(self.save(heaps)?)
    }

    fn save(&self, mut heaps: Vec<Heap<L>>) -> Result<ArrayRef> {
        heaps.iter_mut().for_each(|heap| self.sort_best_first(heap));
        let items = self.form.array(heaps.iter().flatten().map(|value| Some(L::view(value))))?;
        Ok(Arc::new(lists(heaps.iter().map(SmallVec::len), items)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Heap<L>>> {
        let mut heaps: Vec<Heap<L>> =
            unflatten(saved, self.form.values(saved.as_list::<i32>().values())?);
        // A list from the worst to the best is a heap. Its writer may have known another order.
        for heap in &mut heaps {
            self.sort_best_first(heap);
            heap.reverse();
        }
        Ok(heaps)
    }

    fn heap_size(heap: &Heap<L>) -> usize {
        spilled_size(heap) + heap.iter().map(L::heap_size).sum::<usize>()
    }
}
