//! The windows that a stream holds.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::checkpoint::{self, Stage, Staged};
use super::frontier::Times;
use super::marks::{Marks, Target};
use super::numbered::Numbered;
use super::sessions::Sessions;
use super::step::{Edge, Step};
use crate::aggregate::Transfer;
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::exchange::Exchange;
use crate::kernel::groups::Groups;
use crate::kernel::plan::Plan;
use crate::kernel::slices::{Admission, SliceMerge};
use crate::kernel::strategy::Strategy;

enum Ledger {
    Numbered(Numbered),
    Sessions(Box<Sessions>),
}

impl Ledger {
    fn new(cx: &Context) -> Self {
        match cx.plan.slice_merge() {
            SliceMerge::Sessions { gap } => Self::Sessions(Box::new(Sessions::new(cx, gap))),
            _ => Self::Numbered(Numbered::new()),
        }
    }

    fn advance(&mut self, step: &Step<'_>, recent: Option<Exchange>) -> Result<()> {
        match self {
            Self::Numbered(numbered) => numbered.advance(step, recent),
            Self::Sessions(sessions) => sessions.advance(step, recent),
        }
    }

    fn copy(&mut self, cx: &Context) -> Result<Vec<Staged>> {
        match self {
            Self::Numbered(numbered) => numbered.copy(cx),
            Self::Sessions(sessions) => sessions.staged(cx, Transfer::Copy),
        }
    }

    fn restore(&mut self, cx: &Context, edge: Edge, staged: Staged) -> Result<()> {
        match self {
            Self::Numbered(numbered) => numbered.restore(cx, edge, staged),
            Self::Sessions(sessions) => sessions.add(cx, staged),
        }
    }
}

pub struct Stream {
    pub marks: Marks,
    ledger: Ledger,
    /// When the frontier last moved.
    moved_at: Instant,
}

impl Stream {
    /// A stream with these marks and no groups.
    pub fn new(cx: &Context, marks: Marks) -> Self {
        Self { marks, ledger: Ledger::new(cx), moved_at: Instant::now() }
    }

    /// The bytes of its ledger, which takes a pass over its groups to learn.
    pub fn size(&self) -> usize {
        match &self.ledger {
            Ledger::Numbered(numbered) => numbered.size(),
            Ledger::Sessions(sessions) => sessions.size(),
        }
    }

    /// Makes the plan admit later rows by this stream's watermark.
    pub fn take_effect(&self, plan: &Plan) {
        let first_live = plan.windows.iter().flat_map(|slicer| &slicer.first_live);
        first_live.for_each(|window| window.store(Edge::at(plan, &self.marks).first_live, Relaxed));
    }

    pub fn note(&mut self, plan: &Plan, admissions: &[Admission], times: Option<&Times<'_>>) {
        let before = self.marks.frontier.time;
        self.marks.note(plan, admissions, times);
        if self.marks.frontier.time != before {
            self.moved_at = Instant::now();
        }
    }

    /// The stream's marks after an advance, or `None` at its end.
    pub fn moved(&self, cx: &Context, target: Target) -> Option<Marks> {
        self.marks.moved(&cx.plan, target, self.moved_at.elapsed())
    }

    /// Whether an advance to there must be given the recent groups.
    pub fn needs_recent(&self, cx: &Context, moved: Option<&Marks>) -> bool {
        let now = Edge::after(&cx.plan, moved).time;
        let has_alarm =
            matches!(&self.ledger, Ledger::Sessions(sessions) if sessions.has_alarm_by(now));
        self.marks.next_due.is_some_and(|due| has_alarm || i128::from(due) <= now)
    }

    /// The panes that are due, as batches that are not yet in order.
    pub fn advance(
        &mut self,
        cx: &Arc<Context>,
        moved: Option<Marks>,
        recent: Option<Exchange>,
    ) -> Result<Vec<RecordBatch>> {
        let step =
            Step::new(cx, Edge::at(&cx.plan, &self.marks), Edge::after(&cx.plan, moved.as_ref()));
        self.marks = moved.unwrap_or(self.marks);
        self.marks.next_due.take_if(|_| recent.is_some());
        if matches!(&self.ledger, Ledger::Numbered(numbered) if numbered.has_blocks()) {
            cx.strategies.note(Strategy::SlidingBlocks);
        }
        self.ledger.advance(&step, recent)?;
        self.marks.has_fired |= step.has_fired();
        self.take_effect(&cx.plan);
        Ok(step.into_batches())
    }

    /// The panes that the end of the stream would give, of its groups and these recent ones.
    pub fn snapshot(&mut self, cx: &Arc<Context>, recent: Exchange) -> Result<Vec<RecordBatch>> {
        let (edge, mut copy) = (Edge::at(&cx.plan, &self.marks), Ledger::new(cx));
        self.ledger.copy(cx)?.into_iter().try_for_each(|staged| copy.restore(cx, edge, staged))?;
        let step = Step::new(cx, edge, Edge::after(&cx.plan, None)).early();
        copy.advance(&step, Some(recent)).map(|()| step.into_batches())
    }

    /// The schema of a checkpoint.
    pub fn schema(cx: &Context) -> Result<SchemaRef> {
        checkpoint::schema(cx)
    }

    /// The columns of a checkpoint of format 2, which did not say whether a group was given.
    pub fn upgraded(saved: &RecordBatch) -> Result<RecordBatch> {
        checkpoint::with_given(saved)
    }

    /// The stream's groups and the `recent` ones, as the batches of a checkpoint.
    pub fn batches(&mut self, cx: &Arc<Context>, recent: Exchange) -> Result<Vec<RecordBatch>> {
        let (schema, edge) = (checkpoint::schema(cx)?, Edge::at(&cx.plan, &self.marks));
        let save = |staged: Staged| staged.save(cx, &schema);
        let mut all = Step::new(cx, edge, edge)
            .merged(recent, |groups| save(Staged::new(Stage::Recent, groups)))?;
        let held = self.ledger.copy(cx)?;
        let threads = cx.threads_for(held.iter().map(|staged| staged.groups.len() as u64).sum());
        all.extend(cx.team.map(threads, held, save)?);
        Ok(all.concat())
    }

    /// Takes back the columns of one batch of a checkpoint, and returns the groups that are recent.
    pub fn restore(&mut self, cx: &Context, columns: &[ArrayRef]) -> Result<Vec<Groups>> {
        let (edge, mut recent) = (Edge::at(&cx.plan, &self.marks), Vec::new());
        for mut staged in Staged::load(cx, columns)? {
            if staged.stage == Stage::Fired && cx.plan.stream().1.discards {
                staged.groups.accs.clear();
            }
            match self.marks.watermark {
                _ if staged.stage == Stage::Recent => recent.push(staged.groups),
                None => return Err(Error::state("it has windows but no watermark")),
                Some(_) => self.ledger.restore(cx, edge, staged)?,
            }
        }
        if !recent.is_empty() && self.marks.next_due.is_none() {
            return Err(Error::state("it has rows that are never due"));
        }
        Ok(recent)
    }
}
