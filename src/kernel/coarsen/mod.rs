//! Coarser groups fed from finer ones, which is both a rollup and a new question to old state.
//!
//! The fine groups' keys stand in for rows: they are tested, cut down to each set of keys, and looked
//! up, and the accumulators follow them.

mod feed;
mod period;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, new_null_array};
use arrow::datatypes::Int64Type;

pub(super) use self::feed::Unpacked;
pub(crate) use self::feed::{Feed, Origin, Replay};
use super::bins::counting;
use super::context::Context;
use super::exchange::Handoff;
use super::finish::Output;
use super::groups::Groups;
use super::plan::Plan;
use super::table::Table;
use crate::aggregate::{Accumulators, Transfer};
use crate::column::{gather, set_rows};
use crate::error::{Error, Result};
use crate::expr::Bound;
use crate::report::Report;
use crate::window::Reslicer;

/// How the groups of one plan make those of another.
pub(crate) struct Coarsening {
    pub fine: Plan,
    /// Each coarse key, as an expression of the fine keys.
    pub keys: Vec<Bound>,
    pub sets: Vec<GroupingSet>,
    /// A test of the fine keys.
    pub filter: Option<Bound>,
    /// The ticks that the fine windows must lie in.
    pub period: Option<Range<i64>>,
    /// The mapping of slices if the windows change, with the message to give should they not fit.
    pub reslicer: Option<(Reslicer, String)>,
    /// Where each coarse aggregate gets its input.
    pub feeds: Vec<Feed>,
}

pub(crate) struct GroupingSet {
    /// For each coarse key, whether this set groups by it.
    pub keeps: Vec<bool>,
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
    /// The groups that pass the filter, with their coarse keys and slices.
    groups: Vec<u32>,
    keys: Vec<ArrayRef>,
    slices: Option<ArrayRef>,
    accs: Vec<Box<dyn Accumulators>>,
    /// For each coarse aggregate, the place in `accs` of the accumulators that it absorbs.
    sources: Vec<usize>,
}

impl Fine {
    pub fn new(coarse: &Context, how: &Coarsening, mut all: Unpacked<'_>) -> Result<Self> {
        let passed = how.filter.as_ref().map(|filter| all.passing(filter)).transpose()?;
        let timed = how.fine.windows.as_ref().zip(how.period.as_ref());
        let timely =
            timed.map(|(slicer, ticks)| period::within(&mut all, slicer, ticks)).transpose()?;
        let fed = |(place, feed)| all.fed(feed, &coarse.plan, place, coarse.tuning.block_rows);
        let sources = how.feeds.iter().enumerate().map(fed).collect::<Result<_>>()?;
        let (mut keys, mut groups) = (all.keys, counting(all.count));
        let picked = passed.into_iter().chain(timely).reduce(|a, b| &a & &b);
        if let Some(picked) = picked.filter(|picked| picked.count_set_bits() < all.count) {
            groups = set_rows(&picked, 0..all.count);
            keys = gather(&keys, groups.clone())?;
        }
        let mut slices =
            keys.split_off(how.fine.keys.len()).pop().filter(|_| coarse.plan.windows.is_some());
        if let (Some(slices), Some((reslicer, refusal))) = (&mut slices, &how.reslicer) {
            let coarser = reslicer.slices(slices.as_primitive::<Int64Type>().values());
            *slices = Arc::new(Int64Array::from(coarser.ok_or_else(|| Error::argument(refusal))?));
        }
        let coarser =
            how.keys.iter().map(|key| key.values(groups.len(), |place| Ok(keys[place].clone())));
        let keys = coarser.collect::<Result<_>>()?;
        Ok(Self { groups, keys, slices, accs: all.accs, sources })
    }

    /// The groups of one set. After the last, it has none left.
    pub fn regroup(&mut self, cx: &Context, set: &GroupingSet, is_last: bool) -> Result<Handoff> {
        let count = self.groups.len();
        let key = |(values, &is_kept): (&ArrayRef, &bool)| match is_kept {
            true => values.clone(),
            false => new_null_array(values.data_type(), count),
        };
        let mut columns: Vec<_> = self.keys.iter().zip(&set.keeps).map(key).collect();
        columns
            .extend(set.number.map(|number| Arc::new(Int64Array::from_value(number, count)) as _));
        columns.extend(self.slices.clone());
        let mut table = Table::new(Groups::empty(cx), 0);
        let keys = cx.encoder.pack_columns(&columns, count)?;
        let to = table.set.ids_of_all(&cx.encoder, &keys);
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
