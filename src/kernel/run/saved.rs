//! A run's state, on its way out or in.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Kernel, Take};
use crate::aggregate::Shift;
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::partition::Handoff;
use crate::kernel::plan::Plan;
use crate::kernel::state::{Checked, Header, Place, Saving, Stored};
use crate::kernel::stream::Stream;
use crate::options::RunOptions;

impl Kernel {
    /// Fails, before anything is touched, if an aggregate cannot be saved.
    pub fn check_savable(&self) -> Result<()> {
        self.cx.plan.state_schema().map(drop)
    }

    /// Fails, before anything is touched, if an aggregate cannot be copied.
    pub fn check_copyable(&self) -> Result<()> {
        if self.cx.plan.can_copy() { Ok(()) } else { self.check_savable() }
    }

    /// The state, in batches of at most `most_bytes`. The header is told its source and rows.
    pub fn state(&mut self, mut header: Header, take: Take, most_bytes: usize) -> Result<Saving> {
        let store = self.take(take)?;
        (header.source, header.rows) = (self.cx.plan.source, self.reader.next_row);
        let threads = self.threads();
        let Some(stream) = &mut self.stream else {
            return Saving::new(&self.cx, store, header, most_bytes, threads);
        };
        header.stream = Some(serde_json::to_string(&stream.marks).map_err(Error::custom)?);
        let batches = stream.batches(&self.cx, store)?;
        Ok(Saving::of_batches(&self.cx, Stream::schema(&self.cx)?, batches, header))
    }

    /// Verifies some states and finds their batches.
    pub fn open_states<'a>(&self, places: &[Place<'a>]) -> Result<Vec<Stored<'a>>> {
        let (cx, limit) = (&*self.cx, self.cx.budget.map(|budget| budget.limit));
        let &[place] = places else {
            let open = |place: &Place<'a>| place.open(limit).map_err(|error| place.named_in(error));
            return cx.team.map(cx.most_threads(), places, open);
        };
        let stored = cx.team.sharing(self.threads_for_bytes(place.len()), || place.open(limit))?;
        Ok(vec![stored])
    }

    /// Reads states of its question through, changing nothing.
    pub fn check_states<'a>(&self, states: &'a [Stored<'a>]) -> Result<Checked<'a>> {
        Checked::new(&self.cx, self.reader.next_row, states)
    }

    /// Merges states that `check_states` passed. After an error the kernel must not be used.
    pub fn merge_states(&mut self, states: Checked<'_>) -> Result<()> {
        self.reader.next_row = states.next_row;
        states.for_each(&self.cx.clone(), |handoffs| self.receive(handoffs))
    }

    /// Goes on under a plan that differs only in knowing more categories. Unless it `keeps_ranks` of
    /// the earlier ones, which state holds beside their values, all state is loaded anew.
    pub fn replan(&mut self, plan: Plan, keeps_ranks: bool, options: &RunOptions) -> Result<()> {
        if let Some(cx) = Arc::get_mut(&mut self.cx).filter(|_| keeps_ranks) {
            self.stream.iter().for_each(|stream| stream.take_effect(&plan));
            cx.plan = plan;
            return Ok(());
        }
        let (old, threads) = (self.cx.clone(), self.threads());
        let store = self.take(Take::All)?;
        self.cx = Arc::new(Context::new(plan, options)?);
        self.cx.team.rows_done.store(old.team.rows_done.load(Relaxed), Relaxed);
        self.reader = self.reader.successor();
        if let Some(mut stream) = self.stream.take() {
            let is_empty = store.is_empty() && stream.marks.watermark.is_none();
            let batches = if is_empty { Vec::new() } else { stream.batches(&old, store)? };
            return self
                .resume(stream.marks, batches.iter().map(|batch| Ok(batch.columns().to_vec())));
        }
        if store.is_empty() {
            return Ok(());
        }
        for saved in Saving::batches(&old, store, usize::MAX, threads)? {
            let saved = saved?;
            let groups =
                Groups::load(&self.cx, saved.columns(), saved.num_rows(), Shift::default())?;
            self.store.receive(&self.cx, Handoff::unpartitioned(groups));
            self.compact()?;
        }
        self.cx.spill.bytes.fetch_add(old.spill.bytes.load(Relaxed), Relaxed);
        Ok(())
    }
}
