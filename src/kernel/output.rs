//! Turns a store into batches, of the answer or of state, a few partitions at a time.

use std::collections::VecDeque;
use std::mem::take;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};

use super::context::Context;
use super::groups::{Groups, assemble};
use super::keys::Routing;
use super::partition::{Merged, Partition};
use super::sort::sort_batch;
use super::store::{Staged, Store};
use super::timeline::{Slider, sessions};
use crate::column::key_text;
use crate::error::Result;
use crate::threads::lock;
use crate::window::Rule;

#[derive(Clone)]
pub(super) enum Goal {
    Answer,
    /// In this schema, in batches of at most so many bytes.
    State(SchemaRef, usize),
}

enum Task {
    Merge(Partition),
    Slide(Box<Slider>),
}

/// What one thread made in a wave.
#[derive(Default)]
struct Made {
    batches: Vec<RecordBatch>,
    open_sessions: Vec<Groups>,
}

/// What the threads share while they work through a store.
struct Pass {
    routing: Routing,
    is_partitioned: bool,
    /// Whether there is too little to be worth waking other threads.
    is_small: bool,
    staged: Vec<Staged>,
    tasks: Mutex<VecDeque<Task>>,
    /// The groups of the partition that was merged last, which the next will resemble.
    expected: AtomicUsize,
}

impl Pass {
    fn new(cx: &Context, mut store: Store, threads: usize) -> Result<Self> {
        store.close(cx, threads)?;
        Ok(Self {
            routing: store.routing,
            is_partitioned: store.partitions.len() > 1 || cx.budget.is_some(),
            is_small: store.partitions.len() == 1,
            staged: store.staged,
            tasks: Mutex::new(store.partitions.into_iter().map(Task::Merge).collect()),
            expected: AtomicUsize::new(store.expected),
        })
    }

    fn run(&self, cx: &Context, goal: &Goal, task: Task, made: &mut Made) -> Result<()> {
        let partition = match task {
            Task::Merge(partition) => partition,
            Task::Slide(mut slider) => {
                let (groups, windows) = slider.step(cx)?;
                if !slider.is_done() {
                    lock(&self.tasks).push_front(Task::Slide(slider));
                }
                return finish(cx, groups, Some(windows), &mut made.batches);
            }
        };
        let groups =
            match partition.merge(cx, &self.staged, self.routing, self.expected.load(Relaxed))? {
                Merged::Whole(groups) if groups.len() == 0 => return Ok(()),
                Merged::Whole(groups) => groups,
                Merged::Split(parts) => {
                    parts
                        .into_iter()
                        .for_each(|part| lock(&self.tasks).push_front(Task::Merge(part)));
                    return Ok(());
                }
            };
        self.expected.store(groups.len(), Relaxed);
        if let Goal::State(schema, most_bytes) = goal {
            made.batches.extend(groups.save(cx, schema, *most_bytes)?);
            return Ok(());
        }
        match cx.plan.windows.as_ref().map(|windows| (&windows.grid.rule, windows.copies_rows)) {
            Some((&Rule::Sliding(rule), false)) => {
                lock(&self.tasks).push_front(Task::Slide(Box::new(Slider::new(cx, rule, groups))));
                Ok(())
            }
            Some((&Rule::Sessions { gap }, _)) => {
                let stretch_bits = match self.routing {
                    Routing::WithoutSliceBits(bits @ ..64) if self.is_partitioned => Some(bits),
                    _ => None,
                };
                let [closed, open] = sessions(cx, groups, gap, stretch_bits)?;
                made.open_sessions.push(open);
                finish(cx, closed, None, &mut made.batches)
            }
            _ => finish(cx, groups, None, &mut made.batches),
        }
    }
}

/// Appends the answer for whole groups. `windows` are their numbers, if not their slices.
fn finish(
    cx: &Context,
    groups: Groups,
    windows: Option<Vec<i64>>,
    out: &mut Vec<RecordBatch>,
) -> Result<()> {
    let mut done = 0;
    for Groups { keys, accs } in
        groups.cut(cx, cx.batch_bytes())?.into_iter().filter(|part| part.len() > 0)
    {
        let (rows, mut columns) = (keys.len(), cx.planner.columns(keys)?);
        let slices = columns.split_off(cx.plan.keys.len());
        let mut results = Vec::with_capacity(accs.len());
        for (accs, (field, _)) in accs.into_iter().zip(&cx.plan.aggregates) {
            results.push(
                accs.finish().map_err(|failure| {
                    failure.named(field.name(), |row| key_text(&columns, row))
                })?,
            );
        }
        if let Some(time) = &cx.plan.windows {
            let integers =
                |array: &arrow::array::ArrayRef| array.as_primitive::<Int64Type>().values().clone();
            let (starts, ends) = match (&results.split_off(cx.plan.visible().len())[..], &windows) {
                ([first, last], _) => {
                    (integers(&first[0]).to_vec(), time.grid.bounds(&integers(&last[0])).1)
                }
                (_, Some(windows)) => time.grid.bounds(&windows[done..done + rows]),
                (_, None) => time.grid.bounds(&integers(&slices[0])),
            };
            columns.extend([time.array(starts)?, time.array(ends)?]);
        }
        for batch in assemble(&cx.schema, columns, results, rows)? {
            out.push(if cx.plan.sorted { sort_batch(cx, &batch)? } else { batch });
        }
        done += rows;
    }
    Ok(())
}

/// The batches of a store. After an error there are no more.
pub(super) struct Output {
    cx: Arc<Context>,
    goal: Goal,
    threads: usize,
    pass: Pass,
    /// Sessions that may go on in another partition, for a second pass that keeps keys whole.
    open_sessions: Option<Store>,
    ready: VecDeque<RecordBatch>,
}

impl Output {
    pub fn new(cx: Arc<Context>, store: Store, goal: Goal, threads: usize) -> Result<Self> {
        Ok(Self {
            pass: Pass::new(&cx, store, threads)?,
            cx,
            goal,
            threads,
            open_sessions: None,
            ready: VecDeque::new(),
        })
    }

    /// Does one wave of work, and says whether there was any.
    fn advance(&mut self) -> Result<bool> {
        let cx = &*self.cx;
        if lock(&self.pass.tasks).is_empty() {
            self.pass.staged.clear();
            let Some(store) = self.open_sessions.take() else { return Ok(false) };
            self.pass = Pass::new(cx, store, self.threads)?;
        }
        let threads = if self.pass.is_small { 1 } else { self.threads };
        let (mut made, waiting): (Vec<_>, _) =
            ((0..threads).map(|_| Made::default()).collect(), AtomicUsize::new(0));
        cx.team.wave(&mut made, &self.pass.tasks, |made, task| {
            let before = (made.batches.len(), made.open_sessions.len());
            self.pass.run(cx, &self.goal, task, made)?;
            let Some(budget) = cx.budget else { return Ok(ControlFlow::Continue(())) };
            let batches = made.batches[before.0..].iter().map(RecordBatch::get_array_memory_size);
            let bytes =
                batches.chain(made.open_sessions[before.1..].iter().map(Groups::size)).sum();
            let is_enough = waiting.fetch_add(bytes, Relaxed) + bytes > budget.output;
            Ok(if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        for mut made in made {
            self.ready.extend(take(&mut made.batches));
            for groups in made.open_sessions.into_iter().filter(|groups| groups.len() > 0) {
                let store = self
                    .open_sessions
                    .get_or_insert_with(|| Store::new(cx, Routing::WithoutSliceBits(64)));
                store.add_groups(groups);
                store.tidy(cx, self.threads)?;
            }
        }
        Ok(true)
    }
}

impl Iterator for Output {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            match self.advance() {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => {
                    lock(&self.pass.tasks).clear();
                    (self.open_sessions, self.ready) = (None, VecDeque::new());
                    return Some(Err(error));
                }
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
