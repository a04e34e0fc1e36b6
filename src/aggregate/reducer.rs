//! Lifts a built-in's logic for one group to columns of groups, with filters and nulls.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};

use super::accumulators::{
    Accumulators, Aggregate, Failure, Footprint, Input, Shift, Transfer, prepared, same_kind,
};
use super::block::Block;
use super::filled::Filled;
use super::input::Operand;
use super::mask::Mask;
use super::recent::{Recent, RecentNumbers};
use super::scatter::{each, each_from};
use super::subtotals::Subtotals;
use crate::column::LogicalType;
use crate::error::Result;

/// A built-in's logic for one group. `State::default()` must be the identity of `merge`, and a state
/// must mean the same to every reducer of its type that is bound to the same columns, or be [adopted](Self::adopt).
///
/// A count, for example, has the state `i64`. Given the states `[5, 0]` and a block whose rows are
/// in the groups `[1, 0, 1]`, `update` leaves `[6, 2]`. No filtered row reaches a group, nor a null in a
/// required operand. A reducer need not know which groups had no rows: [`Arguments`] has those rules.
pub(super) trait Reducer: Send + Sync + 'static {
    /// The operands, in the form that `update` reads.
    type Input: Send + Sync;
    type State: Clone + Default + Send;

    /// See [`Accumulators::count_bounds`]. Without it, a limit is slower and no less right.
    const COUNT_BOUND: Option<fn(&Self::State) -> u64> = None;

    /// State of this format, and of earlier ones, goes through [`upgrade`](Self::upgrade).
    const LAST_OLD_FORMAT: u32 = 1;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input>;

    /// Adds each of a block's rows to the state of its group.
    fn update(
        &self,
        states: &mut [Self::State],
        block: &Block<'_>,
        input: &Self::Input,
        scratch: &mut Scratch,
    );

    /// Ends the updates with one input, for a reducer that left [picks](Scratch::picks).
    fn settle(&self, _: &mut [Self::State], _: &Self::Input, _picks: &[(u32, u32)]) -> Result<()> {
        Ok(())
    }

    /// Adds the [subtotals](Scratch::subtotals) that it left to the states, which are about to be read.
    fn flush(&self, _: &mut [Self::State], _: &mut Subtotals) {}

    fn merge(&self, state: &mut Self::State, other: Self::State);

    /// Makes a state of another reducer mean the same to this one, where it refers to what they own.
    #[inline(always)]
    fn adopt(&self, state: Self::State, _from: &Self) -> Self::State {
        state
    }

    /// One result a state. What an empty state gives is replaced by null where that is the rule.
    fn finish(&self, states: Vec<Self::State>) -> Result<ArrayRef, Failure>;

    fn save(&self, states: Vec<Self::State>) -> Result<ArrayRef>;

    /// `saved` has the type that `save` gives, but its values are not to be trusted.
    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Self::State>>;

    /// See [`Aggregate::upgrade`]. `saved` may be of any type.
    fn upgrade(&self, saved: &ArrayRef) -> Result<ArrayRef> {
        Ok(saved.clone())
    }

    /// The bytes that a state owns beyond its own size, which the memory limit must know.
    fn heap_size(state: &Self::State) -> usize;

    /// The part of [`heap_size`](Self::heap_size) that a state takes at its first row, whatever the
    /// value.
    fn first_heap_size(&self) -> usize {
        0
    }
}

/// What a reducer may keep from one block of a table to the next.
#[derive(Default)]
pub(super) struct Scratch {
    pub recent: Recent,
    pub recent_numbers: RecentNumbers,
    /// Groups, each with a row of the current input that it wants.
    pub picks: Vec<(u32, u32)>,
    /// What an exact sum of floats has yet to add to its states.
    pub subtotals: Option<Box<Subtotals>>,
}

type Convert = Box<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

/// Which rows a built-in is given, and what becomes of its results.
pub(super) struct Arguments {
    pub operands: Vec<Operand>,
    /// A null in one of these operands skips its row.
    pub required: Range<usize>,
    pub filter: Option<Operand>,
    /// Whether a group with no rows left gives null.
    pub empty_is_null: bool,
    /// See [`Aggregate::result_type`].
    pub result_type: Option<LogicalType>,
    /// A last step for the results.
    pub then: Option<Convert>,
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
        let filter = Operand::read_optional(&self.arguments.filter, columns)?;
        let mask = Mask::new(filter, &operands[self.arguments.required.clone()]);
        Ok(Box::new((self.reducer.input(&operands)?, mask)))
    }

    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(States {
            aggregate: self,
            states: Vec::new(),
            filled: None,
            scratch: Scratch::default(),
        })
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
        Ok(Box::new(States {
            aggregate: self,
            states,
            filled: filled.map(Filled::new),
            scratch: Scratch::default(),
        }))
    }

    fn can_copy(&self) -> bool {
        true
    }

    fn footprint(&self) -> Footprint {
        Footprint::of::<R::State>(self.reducer.first_heap_size())
    }

    fn result_type(&self) -> Option<LogicalType> {
        self.arguments.result_type.clone()
    }

    fn upgrade(&self, saved: &ArrayRef, format: u32) -> Result<ArrayRef> {
        if format > R::LAST_OLD_FORMAT { Ok(saved.clone()) } else { self.reducer.upgrade(saved) }
    }
}

struct States<R: Reducer> {
    aggregate: Arc<BuiltinAggregate<R>>,
    states: Vec<R::State>,
    /// Whether each group has had a row. Until some row is skipped all have, and it is not kept.
    filled: Option<Filled>,
    scratch: Scratch,
}

impl<R: Reducer> States<R> {
    fn grow_filled(&mut self, total: usize, fills_all: bool) {
        if !fills_all && self.filled.is_none() && self.aggregate.arguments.empty_is_null {
            self.filled = Some(Filled::new(vec![true; self.states.len()]));
        }
        if let Some(filled) = &mut self.filled {
            filled.flags.resize(total, false);
        }
    }

    fn flush(&mut self) {
        if let Some(mut subtotals) = self.scratch.subtotals.take() {
            self.aggregate.reducer.flush(&mut self.states, &mut subtotals);
        }
    }

    fn fold_with_spare(&mut self, block: &Block<'_>, input: &R::Input) {
        self.states.push(R::State::default());
        self.fold(block, input);
        self.states.pop();
        self.scratch.subtotals.iter_mut().for_each(|sums| sums.truncate(self.states.len()));
    }

    fn fold(&mut self, block: &Block<'_>, input: &R::Input) {
        self.aggregate.reducer.update(&mut self.states, block, input, &mut self.scratch);
        self.filled.iter_mut().for_each(|filled| filled.note(block.ids));
    }
}

fn null_where_empty(array: ArrayRef, filled: Option<Filled>) -> Result<ArrayRef> {
    filled.map_or_else(|| Ok(array.clone()), |filled| filled.null_where_empty(&array))
}

impl<R: Reducer> Accumulators for States<R> {
    fn reserve(&mut self, total: usize) {
        // One more is the spare group of `update`.
        self.states.reserve_exact((total + 1).saturating_sub(self.states.len()));
    }

    fn update(&mut self, total: usize, block: &Block<'_>, input: &Input) -> Result<()> {
        let (input, mask) = prepared::<(R::Input, Mask)>(input);
        self.grow_filled(total, mask.takes_all());
        self.states.resize_with(total, R::State::default);
        // Skipped rows may go to a spare group, unless its state would keep their values.
        let has_plain_state = !std::mem::needs_drop::<R::State>();
        if block.has_spare && has_plain_state && mask.takes_all() {
            self.fold_with_spare(block, input);
        } else if let Some(ids) =
            has_plain_state.then(|| mask.divert(block, total as u32)).flatten()
        {
            self.fold_with_spare(&Block::new(&ids, block.rows), input);
        } else if block.has_spare {
            block.without(total as u32, |block| mask.apply(block, |block| self.fold(block, input)));
        } else {
            mask.apply(block, |block| self.fold(block, input));
        }
        Ok(())
    }

    fn settle(&mut self, input: &Input) -> Result<()> {
        let (input, _) = prepared::<(R::Input, Mask)>(input);
        self.aggregate.reducer.settle(
            &mut self.states,
            input,
            &std::mem::take(&mut self.scratch.picks),
        )
    }

    fn carry(&mut self, links: &[(u32, u32)]) -> Result<()> {
        self.flush();
        for (to, from) in links.iter().map(|&(to, from)| (to as usize, from as usize)) {
            let copy = self.states[from].clone();
            self.aggregate.reducer.merge(&mut self.states[to], copy);
            self.filled.iter_mut().for_each(|filled| filled.flags[to] |= filled.flags[from]);
        }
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
        other.flush();
        let adds_empty_groups = to.is_empty() && total > self.states.len();
        self.grow_filled(total, other.filled.is_none() && !adds_empty_groups);
        let reducer = &self.aggregate.reducer;
        let sources = &mut other.states;
        if let Some(filled) = &mut self.filled {
            let was_filled =
                |group| other.filled.as_ref().is_none_or(|filled: &Filled| filled.flags[group]);
            each(&mut filled.flags, to, from, |filled, &group| {
                *filled |= was_filled(group as usize)
            });
        }
        let is_moved = transfer == Transfer::Move && std::mem::needs_drop::<R::State>();
        self.states.resize_with(total, R::State::default);
        each_from(&mut self.states, to, sources, from, |state, source| {
            let source = if is_moved { std::mem::take(source) } else { source.clone() };
            reducer.merge(state, reducer.adopt(source, &other.aggregate.reducer));
        });
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<ArrayRef>, Failure> {
        self.flush();
        let results = null_where_empty(self.aggregate.reducer.finish(self.states)?, self.filled)?;
        let then = self.aggregate.arguments.then.as_ref();
        Ok(vec![then.map_or(Ok(results.clone()), |then| then(&results))?])
    }

    fn save(mut self: Box<Self>) -> Result<Vec<ArrayRef>> {
        self.flush();
        Ok(vec![null_where_empty(self.aggregate.reducer.save(self.states)?, self.filled)?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self.states.capacity() * size_of::<R::State>()
            + self.filled.as_ref().map_or(0, |filled| filled.flags.capacity())
            + self.scratch.recent.size()
            + self.scratch.recent_numbers.size()
            + self.scratch.subtotals.as_ref().map_or(0, |subtotals| subtotals.size())
            + self.states.iter().map(R::heap_size).sum::<usize>()
    }

    fn count_bounds(&self) -> Option<Vec<u64>> {
        R::COUNT_BOUND.map(|bound| self.states.iter().map(bound).collect())
    }

    fn add_sizes(&self, sizes: &mut [usize]) {
        for (size, state) in sizes.iter_mut().zip(&self.states) {
            *size += size_of::<R::State>() + R::heap_size(state);
        }
    }
}
