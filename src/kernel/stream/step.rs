//! One advance: what it makes due and expired, and the panes that come of that.

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;

use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::finish::{Cutoff, Goal, Labels, Output, answer_batches};
use crate::kernel::groups::Groups;
use crate::kernel::partition::Store;
use crate::kernel::plan::Plan;
use crate::schedule::lock;
use crate::window::Firing;

/// Beyond every time, with any lateness to spare.
const NEVER: i128 = 1 << 100;

/// So many bytes of groups are as much worth a thread as a row is, since an advance has many waves.
const BYTES_A_ROW: usize = 128;

/// A watermark, with the windows that it has reached.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub time: i128,
    /// The numbers of the first window that has not expired, and of the first that is not due.
    pub first_live: i64,
    pub first_open: i64,
}

impl Edge {
    fn new(plan: &Plan, time: i128) -> Self {
        let (grid, Firing { lateness, .. }) = plan.stream();
        Self {
            time,
            first_live: grid.first_ending_after(time - lateness),
            first_open: grid.first_ending_after(time),
        }
    }

    pub fn at(plan: &Plan, watermark: Option<i64>) -> Self {
        Self::new(plan, watermark.map_or(-NEVER, i128::from))
    }

    pub fn end(plan: &Plan) -> Self {
        Self::new(plan, NEVER)
    }
}

pub(super) struct Step<'a> {
    pub cx: &'a Arc<Context>,
    pub before: Edge,
    pub now: Edge,
    cutoff: Cutoff,
    batches: Mutex<Vec<RecordBatch>>,
}

impl<'a> Step<'a> {
    pub fn new(cx: &'a Arc<Context>, before: Edge, now: Edge) -> Self {
        Self { cx, before, now, cutoff: Cutoff::default(), batches: Mutex::default() }
    }

    /// Merges a store, and has `work` done on its groups, in parts and in parallel.
    pub fn merged<R: Send>(
        &self,
        store: Store,
        work: impl Fn(Groups) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut all = Vec::new();
        if store.is_empty() {
            return Ok(all);
        }
        let threads = self.cx.threads_for((store.bytes() / BYTES_A_ROW) as u64);
        let mut output = Output::new(self.cx.clone(), store, Goal::Groups, threads)?;
        while let parts = output.next_groups()?
            && !parts.is_empty()
        {
            all.extend(self.cx.team.map(threads, parts, &work)?);
        }
        Ok(all)
    }

    /// Adds a pane for each group to the answer.
    pub fn fire(
        &self,
        groups: Groups,
        bounds: (Vec<i64>, Vec<i64>),
        indices: Vec<i64>,
    ) -> Result<()> {
        let are_late: Vec<_> =
            bounds.1.iter().map(|&end| i128::from(end) <= self.before.time).collect();
        let labels = Labels::panes(self.cx, bounds, indices, |group| are_late[group])?;
        let batches = answer_batches(self.cx, groups, &labels, &self.cutoff)?;
        lock(&self.batches).extend(batches);
        Ok(())
    }

    pub fn into_batches(self) -> Vec<RecordBatch> {
        std::mem::take(&mut lock(&self.batches))
    }
}
