//! The hash-aggregate kernel. `docs/architecture.md` follows a row through it.
//!
//! [Workers](worker) fold rows into small tables of their own and send what those cannot hold to
//! the [store](store)'s partitions, which are merged in parallel and turned into [output](output).

mod context;
mod format;
mod groups;
mod keys;
mod lanes;
mod output;
mod partition;
mod plan;
mod sample;
mod sort;
mod spill;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod time;
mod timeline;
mod usage;
mod worker;

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use self::context::Context;
pub(crate) use self::format::{StateWriter, read as read_state, verify as verify_state};
use self::output::{Goal, Output};
pub(crate) use self::plan::{Plan, Spread};
use self::sample::Sample;
pub(crate) use self::state::StateBatches;
use self::store::{Shipment, Store};
pub(crate) use self::time::Windows;
use self::worker::{Morsel, Round, Worker};
use crate::combine::POSITION_ROW_BITS;
use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::report::Report;
use crate::threads::lock;
use crate::tuning::Tuning;

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A direct index has at most this many slots for each row of input, since they must be cleared.
const DIRECT_SLOTS_PER_ROW: u64 = 8;

pub(crate) struct Kernel {
    cx: Arc<Context>,
    workers: Vec<Worker>,
    store: Store,
    /// The rows that were pushed, and about how many bytes they took.
    rows: u64,
    bytes: u64,
    /// The next row's number, which merged state of the same source also moves on.
    next_row: u64,
    /// The size of merged state, in rows of 16 bytes.
    loaded: u64,
    folding: Duration,
    tidying: Duration,
}

impl Kernel {
    pub fn new(plan: Plan, options: &RunOptions) -> Result<Self> {
        let cx = Context::new(plan, options)?;
        let store = Store::new(&cx, cx.plan.routing(&cx.tuning));
        let (folding, tidying) = Default::default();
        Ok(Self {
            cx: Arc::new(cx),
            workers: Vec::new(),
            store,
            rows: 0,
            bytes: 0,
            next_row: 0,
            loaded: 0,
            folding,
            tidying,
        })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.cx.schema
    }

    pub fn tuning(&self) -> &Tuning {
        &self.cx.tuning
    }

    /// About how many bytes of a batch the kernel reads.
    pub fn bytes_of(&self, batch: &RecordBatch) -> usize {
        self.cx.plan.row_bytes(batch) * batch.num_rows()
    }

    /// How many bytes of input are worth holding back so that threads get enough to share.
    pub fn appetite(&self) -> usize {
        4 * self.cx.morsel_bytes()
    }

    /// Finds what `push` would refuse in a batch that follows `waiting` other rows.
    pub fn check(&self, batch: &RecordBatch, waiting: u64) -> Result<()> {
        let number = self.next_row + waiting;
        row_after(number, batch.num_rows() as u64)?;
        self.cx
            .plan
            .windows
            .iter()
            .try_for_each(|windows| windows.check(batch.column(windows.column), number))
    }

    fn threads(&self) -> usize {
        self.cx.threads_for(self.rows + self.loaded)
    }

    /// Folds batches of the plan's schema. After an error the kernel must not be used.
    pub fn push(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let cx = &*self.cx.clone();
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let copies = cx
            .plan
            .windows
            .iter()
            .filter(|windows| windows.copies_rows)
            .map(|windows| windows.grid.overlap());
        let (threads, copies) = (cx.threads_for(rows as u64), copies.max().unwrap_or(1));
        let most_rows =
            cx.tuning.morsel_rows.min(rows.div_ceil(if threads > 1 { 2 * threads } else { 1 }));
        let mut morsels = VecDeque::new();
        for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
            let (rows, row_bytes) = (batch.num_rows(), cx.plan.row_bytes(batch));
            let step = (most_rows.min(cx.morsel_bytes() / row_bytes) / copies).max(1);
            let (step, number) = (rows.div_ceil(rows.div_ceil(step)), self.next_row);
            self.next_row = row_after(number, rows as u64)?;
            let morsel = |start: usize| Morsel {
                batch,
                start,
                rows: step.min(rows - start),
                number: number + start as u64,
            };
            morsels.extend((0..rows).step_by(step).map(morsel));
            (self.rows, self.bytes) =
                (self.rows + rows as u64, self.bytes + (rows * row_bytes) as u64);
        }
        let slots = (DIRECT_SLOTS_PER_ROW * self.rows)
            .min(cx.budget.map_or(u64::MAX, |budget| budget.local as u64 / 8));
        let direct_bits = cx.tuning.dense_bits.min(slots.max(1).ilog2());
        let round = Round {
            workers: threads,
            direct_bits,
            sample_stride: sample::stride(self.rows, self.bytes),
        };
        self.workers.resize_with(self.workers.len().max(threads), || Worker::new(cx));
        let morsels = Mutex::new(morsels);
        while !lock(&morsels).is_empty() {
            self.wave(&morsels, round)?;
        }
        self.workers.iter_mut().for_each(|worker| drop(take(&mut worker.dictionaries)));
        Ok(())
    }

    /// Folds morsels until the store needs tidying or the caller a word, and then tidies.
    fn wave(&mut self, morsels: &Mutex<VecDeque<Morsel<'_>>>, round: Round) -> Result<()> {
        let (cx, started) = (&*self.cx, Instant::now());
        let (allowance, shipped) = (self.store.allowance(cx), AtomicUsize::new(0));
        cx.team.wave(&mut self.workers[..round.workers], morsels, |worker, morsel| {
            let before = worker.shipments.len();
            worker.process(cx, &morsel, round)?;
            cx.team.rows_done.fetch_add(morsel.rows as u64, Relaxed);
            let bytes = worker.shipments[before..].iter().map(Shipment::size).sum();
            let is_enough = bytes > 0 && shipped.fetch_add(bytes, Relaxed) + bytes >= allowance;
            Ok(if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        self.folding += started.elapsed();
        self.tidy()
    }

    fn tidy(&mut self) -> Result<()> {
        let started = Instant::now();
        for shipment in self.workers.iter_mut().flat_map(|worker| worker.shipments.drain(..)) {
            self.store.receive(&self.cx, shipment);
        }
        self.store.tidy(&self.cx, self.threads())?;
        self.tidying += started.elapsed();
        Ok(())
    }

    /// Takes all state out, or a copy of it if more input is to come.
    fn take_store(&mut self, keep: bool) -> Result<Store> {
        let (cx, threads) = (&*self.cx, self.threads());
        let has_work = |worker: &Worker| cx.plan.spread.is_some() || worker.has_cold_rows();
        let helpers = if self.workers.iter().any(has_work) { threads } else { 1 };
        let flush =
            |worker: &mut Worker| worker.ship_cold(cx).and_then(|()| worker.take_groups(cx));
        for groups in cx.team.map(helpers, &mut self.workers, flush)? {
            self.store.add_groups(groups);
        }
        for shipment in self.workers.iter_mut().flat_map(|worker| worker.shipments.drain(..)) {
            self.store.receive(cx, shipment);
        }
        if cx.budget.is_some() {
            self.store.tidy(cx, threads)?;
        }
        match keep {
            true => self.store.fork(cx, threads),
            false => Ok(replace(&mut self.store, Store::new(cx, cx.plan.routing(&cx.tuning)))),
        }
    }

    /// The answer's batches, and a report that lacks what only reading them can tell.
    pub fn answer(&mut self, keep: bool) -> Result<Answering> {
        let started = Instant::now();
        let store = self.take_store(keep)?;
        let (cx, is_partitioned) = (self.cx.clone(), !store.partitions.is_empty());
        let batches = Box::new(Output::new(cx.clone(), store, Goal::Answer, self.threads())?);
        let take_sample = |worker: &mut Worker| {
            if keep { worker.sample.clone() } else { take(&mut worker.sample) }
        };
        let samples: Vec<_> = self.workers.iter_mut().map(take_sample).collect();
        let (planner, columns, windowed) =
            (cx.planner.clone(), cx.plan.keys.len(), cx.plan.windows.is_some());
        let report = Report {
            rows: self.rows,
            groups: 0,
            threads: 0,
            spilled_bytes: 0,
            phases: [
                ("fold", self.folding),
                ("merge and spill", self.tidying),
                ("finish", started.elapsed()),
            ],
            strategy: self.strategy(is_partitioned),
            hot_keys: Arc::new(LazyLock::new(Box::new(move || {
                Sample::hottest(samples, &planner, columns, windowed)
            }))),
        };
        Ok(Answering { cx, batches, report })
    }

    fn strategy(&self, is_partitioned: bool) -> String {
        let index = if self.workers.iter().any(|worker| worker.was_direct) {
            ", indexed directly"
        } else {
            ""
        };
        let route = if is_partitioned {
            "cold keys partitioned by hash"
        } else {
            "every key kept in the workers' tables"
        };
        let spread = if self.cx.plan.spread.is_some() {
            "; hot keys spread over partial accumulators"
        } else {
            ""
        };
        format!("{}{index}; {route}{spread}", self.cx.planner.layout())
    }
}

fn row_after(first: u64, rows: u64) -> Result<u64> {
    let too_many =
        || Error::too_large(format!("one source takes at most 2^{POSITION_ROW_BITS} rows"));
    first.checked_add(rows).filter(|&next| next <= 1 << POSITION_ROW_BITS).ok_or_else(too_many)
}

/// An answer that is being read.
pub(crate) struct Answering {
    cx: Arc<Context>,
    batches: Batches,
    report: Report,
}

impl Answering {
    /// Does what must come before the first batch. A failure here leaves the kernel whole.
    pub fn begin(mut self) -> Result<Self> {
        let started = Instant::now();
        if self.cx.plan.sorted {
            self.batches = sort::merge_sorted(&self.cx, self.batches)?;
        }
        self.report.phases[2].1 += started.elapsed();
        Ok(self)
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.cx.schema
    }

    /// Of the run so far.
    pub fn report(&self) -> Report {
        let (threads, spilled_bytes) =
            (self.cx.team.most_at_once.load(Relaxed), self.cx.spill.bytes.load(Relaxed));
        Report { threads, spilled_bytes, ..self.report.clone() }
    }
}

impl Iterator for Answering {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (started, batch) = (Instant::now(), self.batches.next());
        self.report.phases[2].1 += started.elapsed();
        self.report.groups +=
            batch.iter().flatten().map(|batch| batch.num_rows() as u64).sum::<u64>();
        batch
    }
}
