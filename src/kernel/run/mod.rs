//! One run of the kernel, from its rows to its answer. The files beside this add what it does with
//! saved state, with a coarser run, and as a stream.

mod coarser;
mod saved;
mod streaming;

use std::collections::VecDeque;
use std::mem::replace;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow::array::{Int64Array, new_null_array};

use super::context::Context;
use super::exchange::{Exchange, Handoff};
use super::finish::{Answering, Goal, Output};
use super::groups::{Groups, absorb_all};
use super::local::Reader;
use super::memory::Gauge;
use super::plan::Plan;
use super::rows::{Make, Rows};
use super::slices::Admission;
use super::stream::{Marks, Stream, Target};
use crate::aggregate::Transfer;
use crate::error::Result;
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
    exchange: Exchange,
    /// The size of merged state, in rows of 16 bytes.
    loaded: u64,
    folding: Duration,
    compacting: Duration,
    /// The finer kernel's report, if this one was filled by a rollup or an `ask`.
    inherited: Option<Report>,
    stream: Option<Stream>,
    /// Decides when to measure all that a stream holds.
    gauge: Gauge,
}

impl Kernel {
    pub fn new(plan: Plan, options: &RunOptions) -> Result<Self> {
        let cx = Arc::new(Context::new(plan, options)?);
        Ok(Self {
            reader: Reader::default(),
            stream: cx.plan.firing.map(|_| Stream::new(&cx, Marks::default())),
            exchange: Exchange::new(&cx, cx.plan.routing(&cx.tuning)),
            cx,
            loaded: 0,
            folding: Duration::ZERO,
            compacting: Duration::ZERO,
            inherited: None,
            gauge: Gauge::default(),
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.cx.plan
    }

    /// Whether the kernel has had no rows and no groups.
    pub fn is_untouched(&self) -> bool {
        self.reader.rows == 0 && self.loaded == 0
    }

    pub fn tuning(&self) -> &Tuning {
        &self.cx.tuning
    }

    /// How many bytes of input are worth holding back so that threads get enough to share.
    pub fn read_ahead_bytes(&self) -> usize {
        self.cx.memory.waiting_bytes()
    }

    /// How many bytes of input may be held back, if they are to hand anyway.
    pub fn held_input_bytes(&self) -> usize {
        self.cx.memory.held_input_bytes()
    }

    pub fn most_threads(&self) -> usize {
        self.cx.most_threads()
    }

    /// The threads that copying or summing `bytes` is worth.
    pub fn threads_for_bytes(&self, bytes: u64) -> usize {
        self.cx.threads_for(bytes / 64)
    }

    /// Whether even input that only waits would count against the memory that it has.
    pub fn is_memory_scarce(&self) -> bool {
        self.cx.memory.is_scarce()
    }

    /// Finds what `push` would refuse in a batch that follows `queued` other rows, under the plan
    /// that it will have by then if that is `another`.
    ///
    /// A stream must then be [told](Self::note) what it was admitted as.
    pub fn admit(&self, batch: &Rows, queued: u64, another: Option<&Plan>) -> Result<Admission> {
        let (plan, first_row) = (another.unwrap_or(&self.cx.plan), self.reader.next_row + queued);
        plan.row_after(first_row, batch.count as u64)?;
        self.stream.iter().zip(another).for_each(|(stream, plan)| stream.take_effect(plan));
        plan.admit(&batch.columns, first_row, self.cx.tuning.computed_rows)
    }

    fn threads(&self) -> usize {
        self.cx.threads_for(self.reader.rows + self.loaded)
    }

    /// Folds batches of the plan's schema. After an error the kernel must not be used.
    ///
    /// The calling thread is given `meanwhile` to do whenever it would wait for others.
    pub fn push(&mut self, batches: &[Rows], mut meanwhile: impl FnMut()) -> Result<()> {
        let morsels = self.reader.morsels(&self.cx, batches)?;
        if self.reader.is_lasting {
            self.exchange.expect(&self.cx, batches.iter().map(|batch| batch.bytes).sum());
        }
        while !morsels.is_empty() {
            self.compact()?;
            let started = Instant::now();
            self.reader.fold(&self.cx, &morsels, &mut self.exchange, &mut meanwhile)?;
            self.folding += started.elapsed();
        }
        // After the last rows of a run, merging would only come before the last merge.
        let threads = self.threads();
        if self.reader.is_lasting {
            self.exchange.relieve(&self.cx, threads)
        } else {
            self.compact()
        }
    }

    /// Folds what `make` gives for each of the numbered `tasks`, on the thread that made it. Input
    /// order is by task. `make` is told of a failure, and must see to it that the kernel is not
    /// used again.
    pub fn pull(&mut self, tasks: usize, expected_rows: u64, make: impl Make) -> Result<()> {
        let tasks = Mutex::new(VecDeque::from_iter(0..tasks));
        while !lock(&tasks).is_empty() {
            let started = Instant::now();
            self.reader.pull(&self.cx, &tasks, expected_rows, &make, &mut self.exchange)?;
            self.folding += started.elapsed();
            self.compact()?;
        }
        Ok(())
    }

    /// Adds the group that has no keys, with no rows, so that a total is there even if no row is.
    /// `grouping` is its number in a rollup.
    pub fn add_total(&mut self, grouping: Option<i64>) -> Result<()> {
        let cx = &*self.cx;
        let mut keys =
            Vec::from_iter(cx.plan.keys.iter().map(|(_, key)| new_null_array(key.data_type(), 1)));
        if let Some((last, number)) = keys.last_mut().zip(grouping) {
            *last = Arc::new(Int64Array::from(vec![number]));
        }
        let mut total = Groups { keys: cx.encoder.pack_columns(&keys, 1)?, ..Groups::empty(cx) };
        absorb_all(&mut total.accs, 1, &[], &mut cx.plan.accumulators(), &[], Transfer::Move)?;
        self.exchange.receive(cx, Handoff::unpartitioned(total));
        Ok(())
    }

    pub fn has_had_rows(&self) -> bool {
        self.reader.rows > 0
    }

    /// Lets work go on through a cancellation or a spill that fails, so that neither leaves the
    /// kernel halfway, until [`resume_failing`](Self::resume_failing). A failure here changes nothing.
    pub fn put_off_failing(&self) -> Result<()> {
        self.cx.memory.spill.put_off_failing()?;
        self.cx.team.put_off_cancelling();
        Ok(())
    }

    /// Returns the spill failure or cancellation that was put off, if any.
    pub fn resume_failing(&self) -> Result<()> {
        self.cx.memory.spill.resume_failing().and(self.cx.team.allow_cancelling())
    }

    /// Lets the kernel point into its input, which must stay as it is, and in memory, until the run
    /// has ended.
    pub fn keep_input(&mut self) {
        self.reader.is_lasting = true;
    }

    /// Lets go of the input, some of which was kept in case more followed.
    pub fn release_input(&mut self) -> Result<()> {
        self.cx.memory.rest();
        self.reader.release_input()
    }

    pub fn team(&self) -> &Team {
        &self.cx.team
    }

    fn compact(&mut self) -> Result<()> {
        let started = Instant::now();
        self.exchange.compact(&self.cx, self.threads())?;
        self.compacting += started.elapsed();
        Ok(())
    }

    fn take(&mut self, take: Take) -> Result<Exchange> {
        let cx = &*self.cx;
        let threads = self.threads();
        self.reader.flush(cx, &mut self.exchange, threads)?;
        self.exchange.relieve(cx, threads)?;
        match take {
            Take::All => {
                Ok(replace(&mut self.exchange, Exchange::new(cx, cx.plan.routing(&cx.tuning))))
            }
            Take::Copy => self.exchange.fork(cx, threads),
        }
    }

    /// The answer's batches, and a report that lacks what only reading them can tell.
    pub fn answer(&mut self, take: Take) -> Result<Answering> {
        match take {
            Take::Copy if self.stream.is_some() => return self.snapshot(),
            Take::All if self.marks().watermark.is_some() => return self.advance(Target::End),
            _ => {}
        }
        let started = Instant::now();
        let exchange = self.take(take)?;
        let mut report = self.report();
        let batches =
            Box::new(Output::new(self.cx.clone(), exchange, Goal::Answer, self.threads())?);
        report.phases[2].1 += started.elapsed();
        Ok(Answering::new(self.cx.clone(), batches, report))
    }

    fn receive(&mut self, handoffs: Vec<Handoff>) -> Result<()> {
        for handoff in handoffs {
            self.loaded += (handoff.size() / 16) as u64;
            self.exchange.receive(&self.cx, handoff);
        }
        self.compact()
    }

    /// The run's report, without what only an answer can tell, such as the strategies that ran.
    pub fn report(&self) -> Report {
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
            strategy: self.cx.encoder.layout().to_string(),
            hot_keys: self.reader.hot_keys(&self.cx),
        })
    }
}
