//! One advance: what it makes due and expired, and the panes that come of that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch};

use super::history::History;
use super::marks::Marks;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::exchange::Exchange;
use crate::kernel::finish::{Goal, Labels, Output, pane_batches};
use crate::kernel::groups::Groups;
use crate::kernel::plan::Plan;
use crate::schedule::lock;

/// Beyond every time.
const NEVER: i128 = 1 << 100;

/// Every this many bytes of groups count as a row when threads are chosen, since an advance has
/// many waves.
const BYTES_A_ROW: usize = 128;

/// A watermark, with the windows that it has reached.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub time: i128,
    pub expired_by: i128,
    /// The numbers of the first window that has not expired, and of the first that is not due.
    pub first_live: i64,
    pub first_open: i64,
}

impl Edge {
    fn new(plan: &Plan, time: i128, expired_by: i128) -> Self {
        let [first_live, first_open] =
            [expired_by, time].map(|time| plan.stream().0.first_ending_after(time));
        Self { time, expired_by, first_live, first_open }
    }

    pub fn at(plan: &Plan, marks: &Marks) -> Self {
        let wide = |time: Option<i64>| time.map_or(-NEVER, i128::from);
        Self::new(plan, wide(marks.watermark), wide(marks.expired_by))
    }

    /// The edge that some marks give, or with none, the end of the stream.
    pub fn after(plan: &Plan, marks: Option<&Marks>) -> Self {
        marks.map_or_else(|| Self::new(plan, NEVER, NEVER), |marks| Self::at(plan, marks))
    }
}

pub(super) struct Step<'a> {
    pub cx: &'a Arc<Context>,
    pub before: Edge,
    pub now: Edge,
    /// The timing of a pane that is not late.
    timing: &'static str,
    has_fired: AtomicBool,
    /// The index and the timing of the most first panes so far, which other batches share.
    first_panes: Mutex<Vec<ArrayRef>>,
    batches: Mutex<Vec<RecordBatch>>,
}

impl<'a> Step<'a> {
    pub fn new(cx: &'a Arc<Context>, before: Edge, now: Edge) -> Self {
        Self {
            cx,
            before,
            now,
            timing: "on_time",
            has_fired: false.into(),
            first_panes: Mutex::default(),
            batches: Mutex::default(),
        }
    }

    /// Marks the step as a snapshot's, whose windows are not really due.
    pub fn early(self) -> Self {
        Self { timing: "early", ..self }
    }

    pub fn has_fired(&self) -> bool {
        self.has_fired.load(Relaxed)
    }

    /// Merges an exchange, and has `work` done on its groups, in parts and in parallel.
    pub fn merged<R: Send>(
        &self,
        exchange: Exchange,
        work: impl Fn(Groups) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut all = Vec::new();
        if exchange.is_empty() {
            return Ok(all);
        }
        let threads = self.cx.threads_for((exchange.bytes() / BYTES_A_ROW) as u64);
        let mut output = Output::new(self.cx.clone(), exchange, Goal::Groups, threads)?;
        while let parts = output.next_groups()?
            && !parts.is_empty()
        {
            all.extend(self.cx.team.map(threads, parts, &work)?);
        }
        Ok(all)
    }

    /// Adds a pane for each group to the answer, and to its history.
    pub fn fire(
        &self,
        groups: Groups,
        bounds: (Vec<i64>, Vec<i64>),
        history: &mut [History],
    ) -> Result<()> {
        let are_late: Vec<_> =
            bounds.1.iter().map(|&end| i128::from(end) <= self.before.time).collect();
        let (indices, mut given): (Vec<_>, Vec<_>) =
            history.iter().map(|history| (history.panes(), history.was_given())).unzip();
        let are_first = !are_late.contains(&true) && indices.iter().all(|&index| index == 0);
        let mut labels =
            Labels::panes(self.cx, bounds, indices, self.timing, |group| are_late[group])?;
        if let (true, Labels::Panes(columns)) = (are_first, &mut labels) {
            let (mut shared, own) = (lock(&self.first_panes), columns.split_off(2));
            if shared.first().is_none_or(|longest| longest.len() < history.len()) {
                *shared = own;
            }
            columns.extend(shared.iter().map(|column| column.slice(0, history.len())));
        }
        let batches = pane_batches(self.cx, groups, &labels, &mut given)?;
        lock(&self.batches).extend(batches);
        self.has_fired.fetch_or(!history.is_empty(), Relaxed);
        for (history, is_given) in history.iter_mut().zip(given) {
            *history = history.and(History::new(1, is_given));
        }
        Ok(())
    }

    pub fn into_batches(self) -> Vec<RecordBatch> {
        std::mem::take(&mut lock(&self.batches))
    }
}
