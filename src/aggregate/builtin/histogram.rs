//! Counts values between edges that the user gives.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::{array_of, unflatten};
use crate::aggregate::scatter::each;
use crate::aggregate::values::{ValueForm, with_form};
use crate::column::{Floats, LogicalType, lists};
use crate::error::{Error, Result};
use crate::expr::{Kind, Literal};

pub fn bind(edges: &[Literal], mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let mut operand = arguments.operands.remove(0);
    if *operand.data_type() == DataType::Null {
        operand = operand.numeric()?;
    }
    let Some(kind) = Kind::of(operand.data_type()).filter(|kind| kind.has_amounts()) else {
        return Err(operand.refuse("a histogram needs numbers or times"));
    };
    let mut last = None;
    for edge in edges {
        let Some(amount) = edge.amount().filter(|_| edge.kind() == kind) else {
            let (found, wanted) = (edge.kind().words(), kind.words());
            return Err(operand.refuse(format!("an edge is {found}; give each as {wanted}")));
        };
        if last.replace(amount).is_some_and(|last| last.compare(amount).is_ge()) {
            return Err(Error::argument(format!(
                "a histogram's edges must rise, and {edge} does not"
            )));
        }
    }
    let stored = LogicalType::stored_as(operand.data_type().clone());
    arguments.operands.push(operand.comparable(Floats::OneNanOneZero));
    Ok(with_form!(&stored, |form| arguments.reduced_by(Bins::new(form, edges, &stored.storage)?)))
}

struct Bins<F: ValueForm> {
    form: F,
    /// Each edge's nearest value, and whether that lies below it.
    edges: Vec<(F::Value, bool)>,
}

impl<F: ValueForm> Bins<F> {
    fn new(form: F, edges: &[Literal], data_type: &DataType) -> Result<Self> {
        let edge = |edge: &Literal| {
            let (nearest, miss) = edge.nearest(data_type)?;
            Ok((form.values(&nearest)?.remove(0), miss.is_lt()))
        };
        Ok(Self { edges: edges.iter().map(edge).collect::<Result<_>>()?, form })
    }

    #[inline(always)]
    fn bin(&self, value: F::Ref<'_>) -> usize {
        self.edges.partition_point(|(edge, is_below)| {
            F::compare(value, edge) as i8 >= i8::from(*is_below)
        })
    }
}

impl<F: ValueForm<Value: Sync>> Reducer for Bins<F> {
    type Input = F::Column;
    /// A count for each bin, or nothing until the group has had a value.
    type State = Box<[i64]>;

    fn input(&self, operands: &[ArrayRef]) -> Result<F::Column> {
        self.form.column(&operands[0])
    }

    fn update(
        &self,
        states: &mut [Box<[i64]>],
        block: &Block<'_>,
        input: &F::Column,
        _: &mut Scratch,
    ) {
        let bins: Vec<_> =
            F::read(input, block.rows).into_iter().map(|value| self.bin(value)).collect();
        each(states, block.ids, bins, |counts, bin| {
            if counts.is_empty() {
                *counts = vec![0; self.edges.len() + 1].into();
            }
            counts[bin] += 1;
        });
    }

    fn merge(&self, counts: &mut Box<[i64]>, other: Box<[i64]>) {
        if counts.is_empty() {
            *counts = other;
        } else {
            counts
                .iter_mut()
                .zip(other)
                .for_each(|(count, more)| *count = count.saturating_add(more));
        }
    }

    fn finish(&self, mut states: Vec<Box<[i64]>>) -> Result<ArrayRef, Failure> {
        let empty = states.iter_mut().filter(|counts| counts.is_empty());
        empty.for_each(|counts| *counts = vec![0; self.edges.len() + 1].into());
        Ok(self.save(states)?)
    }

    fn save(&self, states: Vec<Box<[i64]>>) -> Result<ArrayRef> {
        let all = array_of::<Int64Type>(states.iter().flatten().copied());
        Ok(Arc::new(lists(states.iter().map(|counts| counts.len()), all)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Box<[i64]>>> {
        let all = saved.as_list::<i32>();
        if all.offsets().lengths().any(|bins| bins != 0 && bins != self.edges.len() + 1) {
            return Err(Error::state("a histogram has another number of bins"));
        }
        Ok(unflatten(saved, all.values().as_primitive::<Int64Type>().values().to_vec()))
    }

    fn first_heap_size(&self) -> usize {
        size_of::<i64>() * (self.edges.len() + 1)
    }

    fn heap_size(counts: &Box<[i64]>) -> usize {
        size_of_val(&**counts)
    }
}
