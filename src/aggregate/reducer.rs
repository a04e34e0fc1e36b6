//! Lifts a built-in's logic for one group to columns of groups, with filters and nulls.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;

use super::accumulators::{
    Accumulators, Aggregate, Failure, Input, Shift, Transfer, prepared, same_kind,
};
use super::input::{Mask, Operand};
use super::scatter::each;
use crate::column::Selection;
use crate::error::Result;

/// A built-in's logic for one group. `State::default()` must be the identity of `merge`.
///
/// A count, for example, has the state `i64`. Given the states `[5, 0]` and a block whose rows are
/// in the groups `[1, 0, 1]`, `update` leaves `[6, 2]`. It never sees a null or a filtered row, and
/// need not know which groups had no rows at all: [`Arguments`] has the rules for those.
pub(super) trait Reducer: Send + Sync + 'static {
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

    /// The bytes that a state owns beyond its own size, which the memory limit must know.
    fn heap_size(state: &Self::State) -> usize;
}

/// Which rows a built-in is given.
pub(super) struct Arguments {
    pub operands: Vec<Operand>,
    /// A null in one of the first this many operands skips its row.
    pub required: usize,
    pub filter: Option<Operand>,
    /// Whether a group with no rows left gives null.
    pub empty_is_null: bool,
}

impl Arguments {
    pub fn reduced_by<R: Reducer>(self, reducer: R) -> Arc<dyn Aggregate> {
        Arc::new(BuiltinAggregate { reducer, arguments: self })
    }
}

struct BuiltinAggregate<R> {
    reducer: R,
    arguments: Arguments,
}

impl<R: Reducer> Aggregate for BuiltinAggregate<R> {
    fn prepare(&self, columns: &[ArrayRef]) -> Result<Input> {
        let operands = self.arguments.operands.iter().map(|operand| operand.read(columns));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let mask =
            Mask::new(&self.arguments.filter, columns, &operands[..self.arguments.required])?;
        Ok(Box::new((self.reducer.input(&operands)?, mask)))
    }

    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(States { aggregate: self, states: Vec::new(), filled: None })
    }

    fn load(self: Arc<Self>, saved: &ArrayRef, shift: Shift) -> Result<Box<dyn Accumulators>> {
        let mut states = self.reducer.load(saved, shift)?;
        let nulls = saved.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let filled: Option<Vec<bool>> = nulls.map(|nulls| nulls.iter().collect());
        for (state, _) in
            states.iter_mut().zip(filled.iter().flatten()).filter(|(_, filled)| !**filled)
        {
            *state = R::State::default();
        }
        Ok(Box::new(States { aggregate: self, states, filled }))
    }

    fn can_copy(&self) -> bool {
        true
    }
}

struct States<R: Reducer> {
    aggregate: Arc<BuiltinAggregate<R>>,
    states: Vec<R::State>,
    /// Whether each group has had a row. Until some row is skipped all have, and it is not kept.
    filled: Option<Vec<bool>>,
}

impl<R: Reducer> States<R> {
    fn grow(&mut self, total: usize, fills_all: bool) {
        if !fills_all && self.filled.is_none() && self.aggregate.arguments.empty_is_null {
            self.filled = Some(vec![true; self.states.len()]);
        }
        self.states.resize_with(total, R::State::default);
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

impl<R: Reducer> Accumulators for States<R> {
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
        let (input, mask) = prepared::<(R::Input, Mask)>(input);
        self.grow(total, mask.takes_all());
        mask.apply(groups, rows, |groups, rows| {
            self.aggregate.reducer.update(&mut self.states, groups, input, rows);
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
        let reducer = &self.aggregate.reducer;
        let sources = &mut other.states;
        let from = from.iter().map(|&group| group as usize);
        if let Some(filled) = &mut self.filled {
            let was_filled =
                |group| other.filled.as_ref().is_none_or(|filled: &Vec<bool>| filled[group]);
            each(filled, to, from.clone(), |filled, group| *filled |= was_filled(group));
        }
        if transfer == Transfer::Move && std::mem::needs_drop::<R::State>() {
            each(&mut self.states, to, from, |state, group| {
                reducer.merge(state, std::mem::take(&mut sources[group]));
            });
        } else {
            each(&mut self.states, to, from, |state, group| {
                reducer.merge(state, sources[group].clone())
            });
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<ArrayRef>, Failure> {
        Ok(null_where_empty(self.aggregate.reducer.finish(self.states)?, self.filled)?)
    }

    fn save(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        null_where_empty(self.aggregate.reducer.save(self.states)?, self.filled)
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<R::State>()
            + self.filled.as_ref().map_or(0, Vec::capacity)
            + self.states.iter().map(R::heap_size).sum::<usize>()
    }

    fn add_sizes(&self, sizes: &mut [usize]) {
        for (size, state) in sizes.iter_mut().zip(&self.states) {
            *size += size_of::<R::State>() + R::heap_size(state);
        }
    }
}
