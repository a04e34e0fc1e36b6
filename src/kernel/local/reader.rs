//! Has workers take morsels in turn, in waves. A wave ends to report progress, or when the exchange
//! needs all threads, as it does when it runs short of memory.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use super::morsel::{Morsel, Round, cut};
use super::worker::Worker;
use crate::aggregate::POSITION_ROW_BITS;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::exchange::{Exchange, OpenExchange};
use crate::kernel::rows::{Make, Rows};
use crate::kernel::sample::{self, Sample};
use crate::report::LazyHotKeys;
use crate::schedule::{Length, lock};

/// A direct index has at most this many slots for each row of input, since they must be cleared.
const DIRECT_SLOTS_PER_ROW: u64 = 8;
/// The most that a report holds on to, to spare counting hot keys that nobody may ask for.
const MOST_KEPT_BYTES: usize = 1 << 22;

/// The workers, and how far they have read.
#[derive(Default)]
pub struct Reader {
    workers: Vec<Worker>,
    /// The rows that were pushed, and about how many bytes they took.
    pub rows: u64,
    bytes: u64,
    /// The next row's place in the input, which merged state of the same source also moves on.
    pub next_row: u64,
    /// Whether all input stays as it is until the run has ended.
    pub is_lasting: bool,
}

/// The morsels of one push that no worker has taken yet.
pub struct Morsels<'a> {
    queue: Mutex<VecDeque<Morsel<'a>>>,
    round: Round,
}

impl Morsels<'_> {
    pub fn is_empty(&self) -> bool {
        lock(&self.queue).is_empty()
    }
}

impl Reader {
    /// Counts the batches as read, and cuts them small enough for every thread to get some.
    pub fn morsels<'a>(&mut self, cx: &Context, batches: &'a [Rows]) -> Result<Morsels<'a>> {
        let rows: usize = batches.iter().map(|batch| batch.count).sum();
        let workers = cx.threads_for(rows as u64);
        // All workers wait for a wave's last morsel, so more workers need smaller morsels.
        let least_morsels = match workers {
            1 => 1,
            2..=4 => 2 * workers,
            _ => 4 * workers,
        };
        let most_rows = cx.tuning.morsel_rows.min(rows.div_ceil(least_morsels));
        let queue = cut(cx, batches, most_rows, self.next_row);
        self.next_row = cx.plan.row_after(self.next_row, rows as u64)?;
        self.rows += rows as u64;
        self.bytes += batches.iter().map(|batch| batch.bytes as u64).sum::<u64>();
        let length =
            if rows <= workers * cx.tuning.morsel_rows { Length::Brief } else { Length::Any };
        let round = Round { length, ..self.round(cx, workers, self.rows) };
        Ok(Morsels { queue: Mutex::new(queue), round })
    }

    /// Readies workers for an input of about `rows`.
    fn round(&mut self, cx: &Context, workers: usize, rows: u64) -> Round {
        self.workers.resize_with(self.workers.len().max(workers), || Worker::new(cx));
        let affordable = cx.memory.table_bytes() as u64 / 8;
        let slots = affordable.min(DIRECT_SLOTS_PER_ROW * rows);
        Round {
            workers,
            direct_bits: cx.tuning.dense_bits.min(slots.max(1).ilog2()),
            sample_stride: sample::stride(rows, self.bytes / self.rows.max(1) * rows),
            length: Length::Any,
            is_lasting: self.is_lasting,
        }
    }

    /// Folds morsels for one [wave](Self::wave).
    pub fn fold(
        &mut self,
        cx: &Context,
        morsels: &Morsels<'_>,
        exchange: &mut Exchange,
        meanwhile: impl FnOnce(),
    ) -> Result<()> {
        let round = morsels.round;
        let fold = |worker: &mut Worker, morsel| {
            worker.process(cx, &morsel, round).map(ControlFlow::Continue)
        };
        self.wave(cx, round, &morsels.queue, fold, exchange, meanwhile)
    }

    /// Lets the workers make the rows that they fold, for one [wave](Self::wave) or until the rows
    /// turn out to be worth more threads.
    pub fn pull(
        &mut self,
        cx: &Context,
        tasks: &Mutex<VecDeque<usize>>,
        expected_rows: u64,
        make: &impl Make,
        exchange: &mut Exchange,
    ) -> Result<()> {
        let expected_rows = expected_rows.max(self.rows);
        let round = self.round(cx, cx.threads_for(expected_rows), expected_rows);
        let (rows, bytes) = (AtomicU64::new(self.rows), AtomicU64::new(self.bytes));
        let fold = |worker: &mut Worker, task: usize| {
            let mut first_row = (task as u64) << POSITION_ROW_BITS;
            make(task, &mut |made| {
                let morsels =
                    cut(cx, std::slice::from_ref(&made), cx.tuning.morsel_rows, first_row);
                first_row += made.count as u64;
                rows.fetch_add(made.count as u64, Relaxed);
                bytes.fetch_add(made.bytes as u64, Relaxed);
                morsels.iter().try_for_each(|morsel| worker.process(cx, morsel, round))
            });
            let wants_more = cx.threads_for(rows.load(Relaxed)) > round.workers;
            Ok(if wants_more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        self.wave(cx, round, tasks, fold, exchange, || ())?;
        (self.rows, self.bytes) = (rows.into_inner(), bytes.into_inner());
        Ok(())
    }

    /// Works until there are no tasks, the exchange needs compacting, or it is time to report progress.
    fn wave<T: Send>(
        &mut self,
        cx: &Context,
        Round { workers, length, .. }: Round,
        tasks: &Mutex<VecDeque<T>>,
        fold: impl Fn(&mut Worker, T) -> Result<ControlFlow<()>> + Sync,
        exchange: &mut Exchange,
        meanwhile: impl FnOnce(),
    ) -> Result<()> {
        let exchange = OpenExchange::new(exchange, workers);
        let fold = |worker: &mut Worker, task| {
            let next = fold(worker, task)?;
            // With few tasks left, a merge would end after them, or just before the last merge of all.
            let may_look = !worker.handoffs.is_empty() && lock(tasks).len() >= 2 * workers;
            let must_stop = exchange.visit(cx, &mut worker.handoffs, may_look)?.is_break();
            Ok(if must_stop { ControlFlow::Break(()) } else { next })
        };
        cx.team.wave_beside(&mut self.workers[..workers], tasks, fold, length, meanwhile)
    }

    pub fn release_input(&mut self) -> Result<()> {
        self.workers.iter_mut().try_for_each(Worker::release_input)
    }

    /// A reader with no workers that is as far into the input.
    pub fn successor(&self) -> Self {
        Self { workers: Vec::new(), ..*self }
    }

    /// Starts counting afresh after a flush, so that later work is sized by later rows alone.
    pub fn restart(&mut self) {
        (self.rows, self.bytes) = (0, 0);
        self.workers.iter_mut().for_each(Worker::restart);
    }

    /// Moves all that the workers hold into the exchange.
    pub fn flush(&mut self, cx: &Context, exchange: &mut Exchange, threads: usize) -> Result<()> {
        let groups: usize = self.workers.iter().map(Worker::groups).sum();
        let has_work = cx.plan.spread.is_some()
            || groups > cx.tuning.local_groups
            || self.workers.iter().any(Worker::has_cold_rows);
        cx.team.map(if has_work { threads } else { 1 }, &mut self.workers, |worker| {
            worker.flush(cx)
        })?;
        for handoff in self.workers.iter_mut().flat_map(|worker| worker.handoffs.drain(..)) {
            exchange.receive_from_worker(cx, handoff);
        }
        Ok(())
    }

    /// The bytes of the workers' tables.
    pub fn size(&self) -> usize {
        self.workers.iter().map(Worker::size).sum()
    }

    /// The hottest keys so far, which are counted only if the report is read.
    pub fn hot_keys(&self, cx: &Context) -> LazyHotKeys {
        let samples = self.workers.iter().map(|worker| worker.sample.clone()).collect();
        let encoder = cx.encoder.clone();
        let columns = cx.plan.keys.len();
        let windowed = cx.plan.windows.is_some();
        let hot_keys: LazyHotKeys = Arc::new(LazyLock::new(Box::new(move || {
            Sample::hottest(samples, &encoder, columns, windowed)
        })));
        // Until they are counted, a report keeps all numbered strings alive.
        if cx.encoder.numbered_bytes() > MOST_KEPT_BYTES {
            LazyLock::force(&hot_keys);
        }
        hot_keys
    }
}
