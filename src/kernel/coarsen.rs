//! Coarser groups fed from finer ones, which is both a rollup and a new question to old state.
//!
//! The fine groups are merged first. Their keys then stand in for rows: they are tested, cut down
//! to each set of keys, and looked up, and the accumulators follow them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, new_null_array};
use arrow::datatypes::Int64Type;

use super::bins::counting;
use super::context::Context;
use super::finish::Output;
use super::groups::Groups;
use super::partition::Handoff;
use super::table::Table;
use crate::aggregate::{Accumulators, Derivation, Transfer};
use crate::column::{gather, set_rows};
use crate::condition::{Test, passing};
use crate::error::{Error, Result};
use crate::report::Report;
use crate::window::Reslicer;

/// How the groups of one plan make those of another.
pub(crate) struct Coarsening {
    pub sets: Vec<GroupingSet>,
    /// A test of the fine keys.
    pub filter: Option<Test>,
    /// If the windows change, with what to say should they not fit.
    pub reslicer: Option<(Reslicer, String)>,
    /// For each coarse aggregate, the fine one that feeds it.
    pub feeds: Vec<(usize, Derivation)>,
}

pub(crate) struct GroupingSet {
    /// For each coarse key, the fine one, unless the set leaves it out.
    pub keys: Vec<Option<usize>>,
    /// A rollup's `grouping`.
    pub number: Option<i64>,
}

/// All the groups of a kernel, on their way into another.
pub(crate) struct Outflow {
    pub(super) cx: Arc<Context>,
    pub(super) output: Output,
    pub(super) report: Report,
    pub(super) next_row: u64,
}

/// Fine groups that are ready to be regrouped.
pub(super) struct Fine {
    /// The groups that pass the filter, with their keys and coarse slices.
    groups: Vec<u32>,
    keys: Vec<ArrayRef>,
    slices: Option<ArrayRef>,
    accs: Vec<Box<dyn Accumulators>>,
    /// The place among those of what each coarse aggregate absorbs.
    sources: Vec<usize>,
}

impl Fine {
    pub fn new(
        fine: &Context,
        coarse: &Context,
        how: &Coarsening,
        mut all: Groups,
    ) -> Result<Self> {
        let (mut keys, mut groups) = (fine.encoder.columns(&all.keys)?, counting(all.len()));
        if let Some(filter) = &how.filter {
            groups = set_rows(&passing(filter(&keys)?), 0..all.len());
            keys = gather(&keys, groups.clone())?;
        }
        let mut slices =
            keys.split_off(fine.plan.keys.len()).pop().filter(|_| coarse.plan.windows.is_some());
        if let (Some(slices), Some((reslicer, refusal))) = (&mut slices, &how.reslicer) {
            let coarser = reslicer.slices(slices.as_primitive::<Int64Type>().values());
            *slices = Arc::new(Int64Array::from(coarser.ok_or_else(|| Error::argument(refusal))?));
        }
        let mut sources = Vec::new();
        for (place, derivation) in &how.feeds {
            if let Derivation::Direct = derivation {
                sources.push(*place);
                continue;
            }
            let derived = derivation.convert(all.copy_of(fine, *place)?)?;
            sources.push(all.accs.len());
            all.accs.push(derived);
        }
        Ok(Self { groups, keys, slices, accs: all.accs, sources })
    }

    /// The groups of one set. After the last, it has none left.
    pub fn regroup(&mut self, cx: &Context, set: &GroupingSet, is_last: bool) -> Result<Handoff> {
        let count = self.groups.len();
        let key = |(place, field): (&Option<usize>, &(usize, arrow::datatypes::Field))| {
            place.map_or_else(
                || new_null_array(field.1.data_type(), count),
                |place| self.keys[place].clone(),
            )
        };
        let mut columns: Vec<_> = set.keys.iter().zip(&cx.plan.keys).map(key).collect();
        columns
            .extend(set.number.map(|number| Arc::new(Int64Array::from_value(number, count)) as _));
        columns.extend(self.slices.clone());
        let mut table = Table::new(Groups::empty(cx), 0);
        let keys = cx.encoder.pack_columns(&columns, count)?;
        let to = table.set.ids_of_all(&cx.encoder, &keys, cx.tuning.block_rows);
        let total = table.len();
        for (place, (accs, &source)) in table.accs.iter_mut().zip(&self.sources).enumerate() {
            let is_spent = is_last && !self.sources[place + 1..].contains(&source);
            let transfer = if is_spent { Transfer::Move } else { Transfer::Copy };
            accs.absorb(total, &to, self.accs[source].as_mut(), &self.groups, transfer)?;
        }
        if is_last {
            self.accs.clear();
        }
        Handoff::of_groups(cx, table.into_groups())
    }
}
