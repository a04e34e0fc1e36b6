//! A run's state, on its way out or in.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::{Kernel, Take};
use crate::aggregate::Shift;
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::exchange::Handoff;
use crate::kernel::groups::Groups;
use crate::kernel::plan::Plan;
use crate::kernel::state::{
    Checked, Fitting, Header, Incoming, Place, Saving, Stored, VERSION, check_times,
};
use crate::kernel::stream::Stream;
use crate::options::RunOptions;

/// A kernel's state, as batches that are made as they are asked for.
pub(crate) struct Bequest(Box<dyn Iterator<Item = Result<RecordBatch>>>);

impl Kernel {
    /// Fails, before anything is touched, if an aggregate cannot be saved.
    pub fn check_savable(&self) -> Result<()> {
        self.cx.plan.check_savable()
    }

    /// Fails, before anything is touched, if an aggregate cannot be copied.
    pub fn check_copyable(&self) -> Result<()> {
        if self.cx.plan.can_copy() { Ok(()) } else { self.check_savable() }
    }

    /// The state, in batches of at most `most_bytes`. The header is told its source and rows.
    pub fn state(&mut self, mut header: Header, take: Take, most_bytes: usize) -> Result<Saving> {
        let exchange = self.take(take)?;
        (header.source, header.rows) = (self.cx.plan.source, self.reader.next_row);
        let threads = self.threads();
        let Some(stream) = &mut self.stream else {
            return Saving::new(&self.cx, exchange, header, most_bytes, threads);
        };
        header.stream = Some(serde_json::to_string(&stream.marks).map_err(Error::custom)?);
        let batches = stream.batches(&self.cx, exchange)?;
        Ok(Saving::of_batches(&self.cx, Stream::schema(&self.cx)?, batches, header))
    }

    /// Verifies some states and finds their batches.
    pub fn open_states<'a>(&self, places: &[Place<'a>]) -> Result<Vec<Stored<'a>>> {
        let (cx, limit) = (&*self.cx, Some(self.cx.memory.limit()));
        let &[place] = places else {
            let open = |place: &Place<'a>| place.open(limit).map_err(|error| place.named_in(error));
            return cx.team.map(cx.most_threads(), places, open);
        };
        let stored = cx.team.sharing(self.threads_for_bytes(place.len()), || place.open(limit));
        Ok(vec![stored.map_err(|error| place.named_in(error))?])
    }

    /// The next row's place in its source.
    pub fn next_row(&self) -> u64 {
        self.reader.next_row
    }

    /// Reads states through, changing nothing.
    pub fn check_states<'a>(&self, states: &'a [Incoming<'a>]) -> Result<Checked<'a>> {
        Checked::new(&self.cx, states)
    }

    /// Merges states that `check_states` passed, after which its source goes on from `next_row`. After an
    /// error the kernel must not be used.
    pub fn merge_states(&mut self, states: Checked<'_>, next_row: u64) -> Result<()> {
        self.reader.next_row = next_row;
        states.for_each(&self.cx.clone(), |handoffs| self.receive(handoffs))
    }

    /// A copy of all that it holds, for a kernel of other types to [go on from](Self::succeed).
    pub fn bequest(&mut self) -> Result<Bequest> {
        let (exchange, threads) = (self.take(Take::Copy)?, self.threads());
        let batches: Box<dyn Iterator<Item = _>> = match &mut self.stream {
            Some(stream) => Box::new(stream.batches(&self.cx, exchange)?.into_iter().map(Ok)),
            None => Box::new(Saving::batches(&self.cx, exchange, usize::MAX, threads)?),
        };
        Ok(Bequest(batches))
    }

    /// Makes a new kernel go on from where another is. With no bequest, that one has no groups.
    pub fn succeed(&mut self, old: &Self, bequest: Option<(Bequest, Fitting)>) -> Result<()> {
        self.reader = old.reader.successor();
        (self.folding, self.compacting) = (old.folding, old.compacting);
        self.cx.inherit(&old.cx);
        let fitted = bequest.into_iter().flat_map(|(Bequest(batches), fitting)| {
            batches.map(move |saved| {
                saved.and_then(|saved| {
                    Ok((fitting.fitted(saved.columns(), VERSION)?, saved.num_rows()))
                })
            })
        });
        if let Some(stream) = &old.stream {
            return self.resume(stream.marks, fitted.map(|batch| Ok(batch?.0)));
        }
        for batch in fitted {
            let (columns, rows) = batch?;
            check_times(&self.cx.plan, &columns)?;
            let groups = Groups::load(&self.cx, &columns, rows, Shift::default())?;
            self.receive(vec![Handoff::of_groups(&self.cx, groups)?])?;
        }
        Ok(())
    }

    /// Goes on under a plan that differs only in knowing more categories. Unless it `keeps_ranks` of
    /// the earlier ones, which state holds beside their values, all state is loaded anew.
    pub fn replan(&mut self, plan: Plan, keeps_ranks: bool, options: &RunOptions) -> Result<()> {
        if let Some(cx) = Arc::get_mut(&mut self.cx).filter(|_| keeps_ranks) {
            self.stream.iter().for_each(|stream| stream.take_effect(&plan));
            // Its allowance stays empty, as the old plan's numberings may still hold the run's share.
            cx.plan = plan;
            return Ok(());
        }
        let (old, threads) = (self.cx.clone(), self.threads());
        let exchange = self.take(Take::All)?;
        self.cx = Arc::new(Context::new(plan, options)?);
        self.cx.inherit(&old);
        self.reader = self.reader.successor();
        if let Some(mut stream) = self.stream.take() {
            let is_empty = exchange.is_empty() && stream.marks.watermark.is_none();
            let batches = if is_empty { Vec::new() } else { stream.batches(&old, exchange)? };
            return self
                .resume(stream.marks, batches.iter().map(|batch| Ok(batch.columns().to_vec())));
        }
        if exchange.is_empty() {
            return Ok(());
        }
        for saved in Saving::batches(&old, exchange, usize::MAX, threads)? {
            let saved = saved?;
            let groups =
                Groups::load(&self.cx, saved.columns(), saved.num_rows(), Shift::default())?;
            self.exchange.receive(&self.cx, Handoff::unpartitioned(groups));
            self.compact()?;
        }
        Ok(())
    }
}
