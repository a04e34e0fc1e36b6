//! How far a stream is, and the windows that it holds.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::checkpoint::{self, Stage, Staged};
use super::numbered::Numbered;
use super::sessions::Sessions;
use super::step::{Edge, Step};
use crate::aggregate::Transfer;
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::partition::Store;
use crate::kernel::plan::Plan;
use crate::kernel::slices::{Admission, SliceMerge};

/// What a checkpoint holds beside groups.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Marks {
    pub watermark: Option<i64>,
    pub latest_time: Option<i64>,
    pub dropped_rows: u64,
    pub missed_windows: u64,
    /// No window of a recent row ends before this.
    next_due: Option<i64>,
}

enum Ledger {
    Numbered(Numbered),
    Sessions(Box<Sessions>),
}

pub struct Stream {
    pub marks: Marks,
    ledger: Ledger,
}

impl Stream {
    /// It has no groups yet.
    pub fn new(cx: &Context, marks: Marks) -> Self {
        let ledger = match cx.plan.slice_merge() {
            SliceMerge::Sessions { gap } => Ledger::Sessions(Box::new(Sessions::new(cx, gap))),
            _ => Ledger::Numbered(Numbered::default()),
        };
        Self { marks, ledger }
    }

    /// Has rows from now on admitted by its watermark.
    pub fn take_effect(&self, plan: &Plan) {
        let first_live = plan.windows.iter().flat_map(|slicer| &slicer.first_live);
        first_live.for_each(|window| {
            window.store(Edge::at(plan, self.marks.watermark).first_live, Relaxed)
        });
    }

    pub fn note(&mut self, rows: &Admission) {
        let marks = &mut self.marks;
        marks.latest_time = marks.latest_time.max(rows.latest_time);
        marks.next_due = marks.next_due.into_iter().chain(rows.next_due).min();
        marks.dropped_rows = marks.dropped_rows.saturating_add(rows.dropped.len() as u64);
        marks.missed_windows = marks.missed_windows.saturating_add(rows.missed_windows);
    }

    /// `None` is the end of the stream.
    fn edge(&self, cx: &Context, watermark: Option<i64>) -> Edge {
        watermark.map_or_else(
            || Edge::end(&cx.plan),
            |_| Edge::at(&cx.plan, watermark.max(self.marks.watermark)),
        )
    }

    /// Whether an advance to here must be given the recent groups.
    pub fn needs_recent(&self, cx: &Context, watermark: Option<i64>) -> bool {
        let now = self.edge(cx, watermark).time;
        let has_alarm =
            matches!(&self.ledger, Ledger::Sessions(sessions) if sessions.has_alarm_by(now));
        self.marks.next_due.is_some_and(|due| has_alarm || i128::from(due) <= now)
    }

    /// The panes that are due, as batches that are not yet in order.
    pub fn advance(
        &mut self,
        cx: &Arc<Context>,
        watermark: Option<i64>,
        recent: Option<Store>,
    ) -> Result<Vec<RecordBatch>> {
        let step =
            Step::new(cx, Edge::at(&cx.plan, self.marks.watermark), self.edge(cx, watermark));
        self.marks.next_due.take_if(|_| recent.is_some());
        match &mut self.ledger {
            Ledger::Numbered(numbered) => numbered.advance(&step, recent)?,
            Ledger::Sessions(sessions) => sessions.advance(&step, recent)?,
        }
        self.marks.watermark = self.marks.watermark.max(watermark);
        self.take_effect(&cx.plan);
        Ok(step.into_batches())
    }

    /// That of a checkpoint.
    pub fn schema(cx: &Context) -> Result<SchemaRef> {
        checkpoint::schema(cx)
    }

    /// Its groups and these recent ones, as rows of a checkpoint.
    pub fn batches(&mut self, cx: &Arc<Context>, recent: Store) -> Result<Vec<RecordBatch>> {
        let (schema, edge) = (checkpoint::schema(cx)?, Edge::at(&cx.plan, self.marks.watermark));
        let save = |staged: Staged| staged.save(cx, &schema);
        let mut all = Step::new(cx, edge, edge)
            .merged(recent, |groups| save(Staged::new(Stage::Recent, groups)))?;
        let held = match &mut self.ledger {
            Ledger::Numbered(numbered) => numbered.copy(cx)?,
            Ledger::Sessions(sessions) => sessions.staged(cx, Transfer::Copy)?,
        };
        let threads = cx.threads_for(held.iter().map(|staged| staged.groups.len() as u64).sum());
        all.extend(cx.team.map(threads, held, save)?);
        Ok(all.concat())
    }

    /// Takes back the columns of one of those batches, and returns the groups that are recent.
    pub fn restore(&mut self, cx: &Context, columns: &[ArrayRef]) -> Result<Vec<Groups>> {
        let (edge, mut recent) = (Edge::at(&cx.plan, self.marks.watermark), Vec::new());
        for mut staged in Staged::load(cx, columns)? {
            if staged.stage == Stage::Fired && cx.plan.stream().1.discards {
                staged.groups.accs.clear();
            }
            match &mut self.ledger {
                _ if staged.stage == Stage::Recent => recent.push(staged.groups),
                _ if self.marks.watermark.is_none() => {
                    return Err(Error::state("it has windows but no watermark"));
                }
                Ledger::Numbered(numbered) => numbered.restore(cx, edge, staged)?,
                Ledger::Sessions(sessions) => sessions.add(cx, staged)?,
            }
        }
        if !recent.is_empty() && self.marks.next_due.is_none() {
            return Err(Error::state("it has rows that are never due"));
        }
        Ok(recent)
    }
}
