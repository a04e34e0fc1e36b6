//! Where a coarse aggregate's accumulators come from, one for each fine group.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use crate::aggregate::{Accumulators, Block, Derivation, Transfer};
use crate::column::{Selection, cast_exactly, concat_parts, set_rows, to_raw};
use crate::error::Result;
use crate::expr::Bound;
use crate::kernel::bins::counting;
use crate::kernel::groups::copy_of;
use crate::kernel::plan::Plan;

type Accs = Box<dyn Accumulators>;

pub(crate) struct Feed {
    pub origin: Origin,
    /// A test of the fine keys, for a filter that the fine aggregate did not have.
    pub among: Option<Bound>,
}

/// The numbers are places among the fine aggregates.
pub(crate) enum Origin {
    /// Accumulators that can be absorbed as they are.
    Direct(usize),
    Derived(Vec<usize>, Derivation),
    /// The values that an aggregate keeps, as rows of their column.
    Values(usize, Replay),
    /// Each group's keys, as one row.
    Keys(Replay),
}

/// Folds what state holds as if it were input.
pub(crate) struct Replay {
    /// A plan with only the aggregate that is replayed.
    pub plan: Plan,
    /// The types of its input's columns, for which the first arrays stand.
    pub columns: Vec<DataType>,
}

impl Replay {
    /// Row `n` of the arrays is in group `ids[n]`.
    fn fold(
        &self,
        arrays: &[ArrayRef],
        ids: &[u32],
        groups: usize,
        block_rows: usize,
    ) -> Result<Accs> {
        let column = |(array, data_type)| Ok(to_raw(&cast_exactly("", array, data_type)?));
        let columns = arrays.iter().zip(&self.columns).map(column).collect::<Result<Vec<_>>>()?;
        let input =
            self.plan.prepare(&self.plan.project(&columns, 0, ids.len(), 0)?.columns)?.remove(0);
        let mut accs = without_rows(&self.plan, 0, groups)?;
        for (ids, start) in ids.chunks(block_rows).zip((0..).step_by(block_rows)) {
            accs.update(
                groups,
                &Block::new(ids, Selection::Run { start, rows: ids.len() }),
                &input,
            )?;
        }
        accs.settle(&input).map(|()| accs)
    }
}

fn without_rows(plan: &Plan, place: usize, groups: usize) -> Result<Accs> {
    let mut accs = plan.accumulators_of(place);
    accs.absorb(groups, &[], plan.accumulators_of(place).as_mut(), &[], Transfer::Move)
        .map(|()| accs)
}

/// Some groups of a plan, with their keys as columns.
pub(in crate::kernel) struct Unpacked<'a> {
    pub plan: &'a Plan,
    pub keys: Vec<ArrayRef>,
    pub accs: Vec<Accs>,
    pub count: usize,
}

impl Unpacked<'_> {
    /// The groups whose keys pass a test.
    pub fn passing(&self, test: &Bound) -> Result<BooleanBuffer> {
        test.passing(self.count, |place| Ok(self.keys[place].clone()))
    }

    /// A copy of one aggregate's accumulators.
    pub fn copy_of(&mut self, place: usize) -> Result<Accs> {
        copy_of(self.plan, &mut self.accs, place, self.count)
    }

    /// The place among its accumulators, to which it may add, of what feeds one of a coarse plan's.
    pub fn fed(
        &mut self,
        feed: &Feed,
        coarse: &Plan,
        aggregate: usize,
        block_rows: usize,
    ) -> Result<usize> {
        let count = self.count;
        let made = match &feed.origin {
            Origin::Direct(place) if feed.among.is_none() => return Ok(*place),
            Origin::Direct(place) => self.copy_of(*place),
            Origin::Derived(places, derivation) => derivation
                .convert(places.iter().map(|&place| self.copy_of(place)).collect::<Result<_>>()?),
            Origin::Keys(replay) => replay.fold(&self.keys, &counting(count), count, block_rows),
            Origin::Values(place, replay) => {
                let saved = concat_parts(&self.copy_of(*place)?.save()?)?;
                let lists = saved.as_list::<i32>();
                let lengths = lists.offsets().lengths().zip(0..);
                let ids = Vec::from_iter(
                    lengths.flat_map(|(length, id)| std::iter::repeat_n(id, length)),
                );
                let values = lists.values().slice(lists.offsets().first() as usize, ids.len());
                replay.fold(&[values], &ids, count, block_rows)
            }
        };
        let mut made = made?;
        if let Some(test) = &feed.among {
            let passed = set_rows(&self.passing(test)?, 0..count);
            let mut all = std::mem::replace(&mut made, without_rows(coarse, aggregate, count)?);
            made.absorb(count, &passed, all.as_mut(), &passed, Transfer::Move)?;
        }
        self.accs.push(made);
        Ok(self.accs.len() - 1)
    }
}
