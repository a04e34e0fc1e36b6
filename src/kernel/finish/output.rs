//! Turns an exchange into batches, of the answer or of state, a few partitions at a time.

use std::collections::VecDeque;
use std::mem::take;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::results::{Labels, Results};
use super::select::{Cutoff, select};
use super::sessions::sessions;
use super::sliding::{Slider, Wanted};
use super::sort::sort_batch;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::exchange::{Exchange, Handoff, Merged, Partition, PartitionedRows, free};
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::memory::Stay;
use crate::kernel::order::Order;
use crate::kernel::slices::SliceMerge;
use crate::kernel::strategy::Strategy;
use crate::kernel::top_counts::{TaggedRows, merge_contenders};
use crate::schedule::lock;

#[derive(Clone)]
pub enum Goal {
    Answer,
    /// Saved state in this schema, in batches of at most this many bytes.
    State(SchemaRef, usize),
    /// Merged and as they are, for [`Output::next_groups`].
    Groups,
}

enum Task {
    Merge(Partition),
    /// A partition with a very large key, whose pages go on as they are. Only an answer needs them merged.
    Pour(Partition),
    Slide(Box<Slider>),
}

/// What one thread made in a wave.
#[derive(Default)]
struct Made {
    batches: Vec<RecordBatch>,
    open: Vec<Groups>,
    merged: Vec<Groups>,
}

/// What the threads share while they work through an exchange.
struct Pass {
    routing: Routing,
    is_partitioned: bool,
    /// The threads that the pass's work is worth, and that memory can feed.
    threads: usize,
    /// The bytes that the exchange held in memory.
    bytes: usize,
    /// Whether this pass has only the windows that the pass before left open.
    is_second: bool,
    /// Whether the heavy partitions' turn has come.
    is_alone: bool,
    waiting: Vec<PartitionedRows>,
    tagged: Vec<TaggedRows>,
    /// A count that the workers have seen enough groups reach.
    least_count: u64,
    tasks: Mutex<VecDeque<Task>>,
    /// Partitions that wait until no other is in memory.
    heavy: Mutex<Vec<Partition>>,
    /// The groups of the partition that was merged last, which the next will resemble.
    expected: AtomicUsize,
    cutoff: Cutoff,
}

impl Pass {
    fn new(cx: &Context, mut exchange: Exchange, threads: usize) -> Result<Self> {
        let (fed, bytes) = (exchange.close(cx, threads)?, exchange.claim());
        let threads = fed.unwrap_or(threads);
        Ok(Self {
            routing: exchange.routing,
            bytes,
            is_partitioned: exchange.partitions.len() > 1 || fed.is_some(),
            is_alone: false,
            threads: if exchange.partitions.len() == 1 { 1 } else { threads },
            is_second: exchange.routing != cx.plan.routing(&cx.tuning),
            heavy: Mutex::default(),
            waiting: exchange.waiting,
            least_count: exchange.tagged.iter().map(|rows| rows.least_count).max().unwrap_or(0),
            tagged: exchange.tagged,
            tasks: Mutex::new(exchange.partitions.into_iter().map(Task::Merge).collect()),
            expected: AtomicUsize::new(exchange.expected),
            cutoff: Cutoff::default(),
        })
    }

    fn run(&self, cx: &Context, goal: &Goal, task: Task, made: &mut Made) -> Result<()> {
        match task {
            Task::Merge(mut partition) if partition.is_heavy && !self.is_alone => {
                partition.spill(cx, &self.waiting, Stay::Short)?;
                match goal {
                    Goal::Answer => lock(&self.heavy).push(partition),
                    _ => self.do_next(Task::Pour(partition)),
                }
                Ok(())
            }
            Task::Merge(partition) => self
                .merge(cx, partition, goal)?
                .map_or(Ok(()), |groups| self.give(cx, groups, goal, made)),
            Task::Pour(mut partition) => {
                let Some(groups) = partition.next_page(cx)? else { return Ok(()) };
                self.do_next(Task::Pour(partition));
                self.give(cx, groups, goal, made)
            }
            Task::Slide(mut slider) => {
                let (groups, windows) = slider.step(cx)?;
                if !slider.is_done() {
                    self.do_next(Task::Slide(slider));
                }
                self.answer(cx, groups, &Labels::Windows(windows), made)
            }
        }
    }

    fn give(&self, cx: &Context, groups: Groups, goal: &Goal, made: &mut Made) -> Result<()> {
        match goal {
            Goal::Answer => return self.make_windows(cx, groups, made),
            Goal::Groups => made.merged.push(groups),
            Goal::State(schema, most_bytes) => {
                made.batches.extend(groups.save(cx, schema, *most_bytes)?)
            }
        }
        Ok(())
    }

    /// Queues a task at the front. A partition that was begun thus ends first, and few are in memory.
    fn do_next(&self, task: Task) {
        lock(&self.tasks).push_front(task);
    }

    /// A partition's groups, unless it has none or had to be split.
    fn merge(&self, cx: &Context, mut partition: Partition, goal: &Goal) -> Result<Option<Groups>> {
        let least = self.least_count.max(self.cutoff.least_count());
        let can_prune =
            least >= 2 && self.waiting.is_empty() && cx.strategies.is_open(Strategy::Pruning);
        if let (Goal::Answer, Some(pruning)) = (goal, cx.plan.pruning())
            && (can_prune || !self.tagged.is_empty())
        {
            if !self.waiting.is_empty() {
                let groups =
                    partition.merge_memory(cx, &self.waiting, self.expected.load(Relaxed))?;
                self.expected.store(groups.len(), Relaxed);
                partition.add(groups);
            }
            return merge_contenders(
                cx,
                partition.groups,
                partition.place,
                &self.tagged,
                pruning,
                least,
            )
            .map(Some);
        }
        match partition.merge(cx, &self.waiting, self.routing, self.expected.load(Relaxed))? {
            Merged::Whole(groups) if groups.len() > 0 => {
                self.expected.store(groups.len(), Relaxed);
                return Ok(Some(groups));
            }
            Merged::Whole(_) => {}
            Merged::Split(parts) => {
                parts.into_iter().for_each(|part| self.do_next(Task::Merge(part)))
            }
        }
        Ok(None)
    }

    fn make_windows(&self, cx: &Context, groups: Groups, made: &mut Made) -> Result<()> {
        let stretch_bits = match self.routing {
            Routing::WithoutSliceBits(bits @ ..64) if self.is_partitioned => Some(bits),
            _ => None,
        };
        match cx.plan.slice_merge() {
            SliceMerge::None => self.answer(cx, groups, &Labels::Own, made),
            SliceMerge::Sliding(rule) => {
                let bits = cx.plan.stretch_bits(&cx.tuning);
                let wanted = match stretch_bits {
                    _ if self.is_second => Wanted::Across(bits),
                    Some(bits) => Wanted::Within(bits),
                    None => Wanted::All,
                };
                let mut slider = Slider::new(cx, rule, groups, wanted)?;
                made.open.extend(slider.open_slices(cx)?);
                self.do_next(Task::Slide(Box::new(slider)));
                Ok(())
            }
            SliceMerge::Sessions { gap } => {
                let [closed, open] = sessions(cx, groups, gap, stretch_bits)?;
                made.open.push(open);
                self.answer(cx, closed, &Labels::Own, made)
            }
        }
    }

    fn answer(&self, cx: &Context, groups: Groups, labels: &Labels, made: &mut Made) -> Result<()> {
        made.batches.extend(answer_batches(cx, groups, labels, &self.cutoff)?);
        Ok(())
    }
}

/// The steps that follow once groups are whole. All the groups of one answer share the `cutoff`.
fn answer_batches(
    cx: &Context,
    groups: Groups,
    labels: &Labels,
    cutoff: &Cutoff,
) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for mut results in Results::parts(cx, groups, labels)? {
        if let Some(having) = &cx.plan.having {
            let passed = results.passing(cx, having)?;
            results = results.keep_set(cx, &passed)?;
        }
        if results.len() == 0 || cx.plan.limit() == Some(0) {
            continue;
        }
        if let Some(Order { terms, limit: Some(limit), .. }) = &cx.plan.order {
            results = select(cx, results, terms, *limit, cutoff)?;
        }
        for batch in results.into_batches(cx)? {
            batches.push(if cx.plan.limit().is_some() { sort_batch(cx, &batch)? } else { batch });
        }
    }
    Ok(batches)
}

/// The batches of an exchange. After an error there are no more.
pub struct Output {
    cx: Arc<Context>,
    goal: Goal,
    threads: usize,
    pass: Pass,
    /// Slices whose windows may go on in another partition, for a second pass that keeps keys whole.
    open: Option<Exchange>,
    ready: VecDeque<RecordBatch>,
    merged: Vec<Groups>,
}

impl Output {
    pub fn new(
        cx: Arc<Context>,
        mut exchange: Exchange,
        goal: Goal,
        threads: usize,
    ) -> Result<Self> {
        if !matches!(goal, Goal::Answer) {
            exchange.untag(&cx, threads)?;
        }
        Ok(Self {
            pass: Pass::new(&cx, exchange, threads)?,
            cx,
            goal,
            threads,
            open: None,
            ready: VecDeque::new(),
            merged: Vec::new(),
        })
    }

    /// The threads that the output's work is worth.
    pub fn threads(&self) -> usize {
        if self.pass.is_alone { 1 } else { self.pass.threads }
    }

    /// Does one wave of work, and says whether there was any.
    fn advance(&mut self) -> Result<bool> {
        let cx = &*self.cx;
        if lock(&self.pass.tasks).is_empty() {
            free(cx, self.threads, take(&mut self.pass.waiting))?;
            let heavy = take(&mut *lock(&self.pass.heavy));
            if heavy.is_empty() {
                let Some(exchange) = self.open.take() else { return Ok(false) };
                self.pass = Pass::new(cx, exchange, self.threads)?;
            } else {
                cx.strategies.note(Strategy::HeavyKey);
                self.pass.is_alone = true;
                lock(&self.pass.tasks).extend(heavy.into_iter().map(Task::Merge));
            }
        }
        cx.memory.hold(self.pass.bytes);
        let threads = self.threads();
        let (mut made, waiting): (Vec<_>, _) =
            ((0..threads).map(|_| Made::default()).collect(), AtomicUsize::new(0));
        cx.team.wave(&mut made, &self.pass.tasks, |made, task| {
            let before = (made.batches.len(), made.open.len(), made.merged.len());
            self.pass.run(cx, &self.goal, task, made)?;
            let batches = made.batches[before.0..].iter().map(RecordBatch::get_array_memory_size);
            let groups = made.open[before.1..].iter().chain(&made.merged[before.2..]);
            let bytes = batches.chain(groups.map(Groups::size)).sum();
            let is_enough = waiting.fetch_add(bytes, Relaxed) + bytes > cx.memory.waiting_bytes();
            Ok(if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        for made in made {
            self.ready.extend(made.batches);
            self.merged.extend(made.merged);
            for groups in made.open.into_iter().filter(|groups| groups.len() > 0) {
                let exchange = self
                    .open
                    .get_or_insert_with(|| Exchange::new(cx, Routing::WithoutSliceBits(64)));
                exchange.receive(cx, Handoff::unpartitioned(groups));
                exchange.compact(cx, self.threads)?;
            }
        }
        Ok(true)
    }

    /// Works until some batches are ready or there are no more.
    fn fill(&mut self) -> Result<()> {
        while self.ready.is_empty() && self.merged.is_empty() {
            let advanced = self.advance().inspect_err(|_| {
                lock(&self.pass.tasks).clear();
                lock(&self.pass.heavy).clear();
                (self.open, self.ready) = (None, VecDeque::new());
            });
            if !advanced? {
                break;
            }
        }
        self.cx.memory.rest();
        Ok(())
    }

    /// The batches that one wave makes, or none at the end.
    pub fn next_wave(&mut self) -> Result<VecDeque<RecordBatch>> {
        self.fill().map(|()| take(&mut self.ready))
    }

    /// The groups that one wave makes. Only a key that was too large to stay in memory is in several.
    pub fn next_groups(&mut self) -> Result<Vec<Groups>> {
        self.fill().map(|()| take(&mut self.merged))
    }
}

impl Iterator for Output {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.fill().map(|()| self.ready.pop_front()).transpose()
    }
}
