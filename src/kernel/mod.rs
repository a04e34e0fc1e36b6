//! The hash-aggregate kernel. `docs/architecture.md` follows a row through it.
//!
//! It has three stages. [`ingest`] folds rows into a small table for each thread, [`partition`]
//! holds what those cannot, and [`finish`] merges each partition and makes the answer.

mod bins;
mod budget;
mod coarsen;
mod context;
mod finish;
mod groups;
mod ingest;
mod keys;
mod order;
mod partition;
mod plan;
mod rows;
mod slices;
mod spill;
mod state;
mod stream;
mod table;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::mem::replace;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow::array::ArrayRef;

use self::coarsen::Fine;
pub(crate) use self::coarsen::{Coarsening, GroupingSet, Outflow};
use self::context::Context;
pub(crate) use self::finish::Answering;
use self::finish::{Goal, Output};
use self::groups::Groups;
use self::ingest::Reader;
pub(crate) use self::order::Traits;
use self::partition::{Handoff, Store};
pub(crate) use self::plan::{Plan, Spread};
use self::rows::Make;
pub(crate) use self::rows::Rows;
pub(crate) use self::slices::{Admission, Slicer};
pub use self::state::Place;
pub(crate) use self::state::{Checked, Header, Saving, Stored};
use self::state::{check_question, conformed};
pub(crate) use self::stream::Marks;
use self::stream::Stream;
use crate::aggregate::Shift;
use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::report::Report;
use crate::schedule::{Team, lock};
use crate::tuning::Tuning;

/// What is taken out of a kernel for an answer, or to be saved.
#[derive(Clone, Copy)]
pub(crate) enum Take {
    All,
    /// More input may follow.
    Copy,
}

pub(crate) struct Kernel {
    cx: Arc<Context>,
    reader: Reader,
    store: Store,
    /// The size of merged state, in rows of 16 bytes.
    loaded: u64,
    folding: Duration,
    compacting: Duration,
    /// That of the kernel whose groups it took.
    inherited: Option<Report>,
    stream: Option<Stream>,
}

impl Kernel {
    pub fn new(plan: Plan, options: &RunOptions) -> Result<Self> {
        let cx = Arc::new(Context::new(plan, options)?);
        Ok(Self {
            reader: Reader::default(),
            stream: cx.plan.firing.map(|_| Stream::new(&cx, Marks::default())),
            store: Store::new(&cx, cx.plan.routing(&cx.tuning)),
            cx,
            loaded: 0,
            folding: Duration::ZERO,
            compacting: Duration::ZERO,
            inherited: None,
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.cx.plan
    }

    /// Whether it has had no rows and no groups.
    pub fn is_untouched(&self) -> bool {
        self.reader.rows == 0 && self.loaded == 0
    }

    pub fn tuning(&self) -> &Tuning {
        &self.cx.tuning
    }

    /// How many bytes of input are worth holding back so that threads get enough to share.
    pub fn read_ahead_bytes(&self) -> usize {
        self.cx.waiting_bytes()
    }

    pub fn most_threads(&self) -> usize {
        self.cx.most_threads()
    }

    /// The threads that copying or summing so many bytes is worth.
    pub fn threads_for_bytes(&self, bytes: u64) -> usize {
        self.cx.threads_for(bytes / 64)
    }

    pub fn has_limit(&self) -> bool {
        self.cx.budget.is_some()
    }

    /// Finds what `push` would refuse in a batch that follows `queued` other rows, under the plan
    /// that it will have by then if that is `another`.
    ///
    /// A stream must then be [told](Self::note) what it was admitted as.
    pub fn admit(&self, batch: &Rows, queued: u64, another: Option<&Plan>) -> Result<Admission> {
        let (plan, first_row) = (another.unwrap_or(&self.cx.plan), self.reader.next_row + queued);
        plan.row_after(first_row, batch.count as u64)?;
        self.stream.iter().zip(another).for_each(|(stream, plan)| stream.take_effect(plan));
        plan.admit(&batch.columns, first_row)
    }

    fn threads(&self) -> usize {
        self.cx.threads_for(self.reader.rows + self.loaded)
    }

    /// Folds batches of the plan's schema. After an error the kernel must not be used.
    ///
    /// The calling thread is given `meanwhile` to do whenever it would wait for others.
    pub fn push(&mut self, batches: &[Rows], mut meanwhile: impl FnMut()) -> Result<()> {
        let morsels = self.reader.morsels(&self.cx, batches)?;
        while !morsels.is_empty() {
            let started = Instant::now();
            self.reader.fold(&self.cx, &morsels, &mut self.store, &mut meanwhile)?;
            self.folding += started.elapsed();
            self.compact()?;
        }
        Ok(())
    }

    /// Folds what `make` gives for each of so many tasks, on the thread that made it. Input order is
    /// by task. `make` is told of a failure, and must see to it that the kernel is not used again.
    pub fn pull(&mut self, tasks: usize, expected_rows: u64, make: impl Make) -> Result<()> {
        let tasks = Mutex::new(VecDeque::from_iter(0..tasks));
        while !lock(&tasks).is_empty() {
            let started = Instant::now();
            self.reader.pull(&self.cx, &tasks, expected_rows, &make, &mut self.store)?;
            self.folding += started.elapsed();
            self.compact()?;
        }
        Ok(())
    }

    /// Lets go of the input, some of which was kept in case more followed.
    pub fn release_input(&mut self) -> Result<()> {
        self.reader.release_input()
    }

    pub fn team(&self) -> &Team {
        &self.cx.team
    }

    /// Moves all state into a plan that differs only in the order of some categories.
    pub fn replan(&mut self, plan: Plan, options: &RunOptions) -> Result<()> {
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

    fn compact(&mut self) -> Result<()> {
        let started = Instant::now();
        self.store.compact(&self.cx, self.threads())?;
        self.compacting += started.elapsed();
        Ok(())
    }

    fn take(&mut self, take: Take) -> Result<Store> {
        let cx = &*self.cx;
        let threads = self.threads();
        self.reader.flush(cx, &mut self.store, threads)?;
        if cx.budget.is_some() {
            self.store.compact(cx, threads)?;
        }
        match take {
            Take::All => Ok(replace(&mut self.store, Store::new(cx, cx.plan.routing(&cx.tuning)))),
            Take::Copy => self.store.fork(cx, threads),
        }
    }

    /// The answer's batches, and a report that lacks what only reading them can tell.
    pub fn answer(&mut self, take: Take) -> Result<Answering> {
        if self.marks().watermark.is_some() {
            return self.advance(None);
        }
        let started = Instant::now();
        let store = self.take(take)?;
        let mut report = self.report(&store);
        let batches = Box::new(Output::new(self.cx.clone(), store, Goal::Answer, self.threads())?);
        report.phases[2].1 += started.elapsed();
        Ok(Answering::new(self.cx.clone(), batches, report))
    }

    /// Its groups, for a coarser kernel to [take in](Self::take_in).
    pub fn outflow(&mut self, take: Take) -> Result<Outflow> {
        let started = Instant::now();
        let store = self.take(take)?;
        let mut report = self.report(&store);
        let output = Output::new(self.cx.clone(), store, Goal::Groups, self.threads())?;
        report.phases[2].1 += started.elapsed();
        Ok(Outflow { cx: self.cx.clone(), output, report, next_row: self.reader.next_row })
    }

    /// Fills a new kernel from a finer one.
    pub fn take_in(&mut self, mut fine: Outflow, how: &Coarsening) -> Result<()> {
        let (started, cx, threads) = (Instant::now(), self.cx.clone(), fine.output.threads());
        cx.team.rows_done.store(fine.cx.team.rows_done.load(Relaxed), Relaxed);
        while let parts = fine.output.next_groups()?
            && !parts.is_empty()
        {
            let mut parts =
                cx.team.map(threads, parts, |part| Fine::new(&fine.cx, &cx, how, part))?;
            for (place, set) in how.sets.iter().enumerate() {
                let regroup = |part: &mut Fine| part.regroup(&cx, set, place + 1 == how.sets.len());
                self.receive(cx.team.map(threads, &mut parts, regroup)?)?;
            }
        }
        cx.spill.bytes.fetch_add(fine.cx.spill.bytes.load(Relaxed), Relaxed);
        cx.team.most_at_once.fetch_max(fine.cx.team.most_at_once.load(Relaxed), Relaxed);
        fine.report.phases[2].1 += started.elapsed();
        (self.inherited, self.reader.next_row) = (Some(fine.report), fine.next_row);
        Ok(())
    }

    fn receive(&mut self, handoffs: Vec<Handoff>) -> Result<()> {
        for handoff in handoffs {
            self.loaded += (handoff.size() / 16) as u64;
            self.store.receive(&self.cx, handoff);
        }
        self.compact()
    }

    pub fn report_so_far(&self) -> Report {
        self.report(&self.store)
    }

    fn report(&self, store: &Store) -> Report {
        self.inherited.clone().unwrap_or_else(|| Report {
            rows: self.reader.rows,
            groups: 0,
            threads: 0,
            spilled_bytes: 0,
            phases: [
                ("fold", self.folding),
                ("merge and spill", self.compacting),
                ("finish", Duration::ZERO),
            ],
            strategy: self.strategy(store),
            hot_keys: self.reader.hot_keys(&self.cx),
        })
    }

    fn strategy(&self, store: &Store) -> String {
        let mut text = self.cx.encoder.layout().to_string();
        if self.reader.has_indexed_directly() {
            text += ", indexed directly";
        }
        text += match store.partitions.is_empty() {
            true => "; every key kept in the workers' tables",
            false => "; cold keys partitioned by hash",
        };
        if self.cx.plan.spread.is_some() {
            text += "; hot keys spread over partial accumulators";
        }
        text
    }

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

    /// Reads states through, changing nothing.
    pub fn check_states<'a>(
        &self,
        question: &str,
        states: &'a [Stored<'a>],
    ) -> Result<Checked<'a>> {
        Checked::new(&self.cx, question, self.reader.next_row, states)
    }

    /// Merges states that `check_states` passed. After an error the kernel must not be used.
    pub fn merge_states(&mut self, states: Checked<'_>) -> Result<()> {
        self.reader.next_row = states.next_row;
        states.for_each(&self.cx.clone(), |handoffs| self.receive(handoffs))
    }
}

/// What only a stream does.
impl Kernel {
    /// How far it is. Without panes, nowhere.
    pub fn marks(&self) -> Marks {
        self.stream.as_ref().map_or_else(Marks::default, |stream| stream.marks)
    }

    pub fn note(&mut self, rows: &Admission) {
        self.stream.iter_mut().for_each(|stream| stream.note(rows));
    }

    /// The panes that are due at a watermark, or with none at the end of the stream.
    pub fn advance(&mut self, watermark: Option<i64>) -> Result<Answering> {
        let (started, cx) = (Instant::now(), self.cx.clone());
        let mut stream = self.stream.take().expect("only a stream advances");
        let recent =
            stream.needs_recent(&cx, watermark).then(|| self.take(Take::All)).transpose()?;
        let mut report = self.report(recent.as_ref().unwrap_or(&self.store));
        if recent.is_some() {
            self.reader.restart();
            self.loaded = 0;
        }
        let batches = stream.advance(&cx, watermark, recent)?;
        self.stream = Some(stream);
        report.rows = cx.team.rows_done.load(Relaxed);
        report.phases[2].1 += started.elapsed();
        Ok(Answering::new(cx, Box::new(batches.into_iter().map(Ok)), report))
    }

    /// Makes a new stream go on from a checkpoint. After an error it must not be used.
    pub fn restore(&mut self, question: &str, state: &Stored<'_>) -> Result<()> {
        let (cx, header) = (self.cx.clone(), &state.header);
        check_question(question, &header.question)?;
        if header.source != cx.plan.source && cx.plan.follows_input_order() {
            let source = header.source;
            return Err(Error::state(format!(
                "its rows are in the order of source {source}; give this stream that source"
            )));
        }
        let marks = header.stream.as_deref().and_then(|marks| serde_json::from_str(marks).ok());
        let marks = marks.ok_or_else(|| Error::state("its watermark is missing or garbled"))?;
        self.reader.next_row = cx.plan.row_after(0, header.rows)?;
        let schema = Stream::schema(&cx)?;
        let batches =
            state.batches().map(|number| conformed(&cx, &schema, header, &state.batch(number)?));
        self.resume(marks, batches).map_err(Error::in_state)
    }

    fn resume(
        &mut self,
        marks: Marks,
        batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<()> {
        let (cx, mut stream) = (self.cx.clone(), Stream::new(&self.cx, marks));
        for columns in batches {
            let recent = stream.restore(&cx, &columns?)?.into_iter();
            self.receive(
                recent.map(|groups| Handoff::of_groups(&cx, groups)).collect::<Result<_>>()?,
            )?;
        }
        stream.take_effect(&cx.plan);
        self.stream = Some(stream);
        Ok(())
    }
}
