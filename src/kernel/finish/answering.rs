//! An answer that is being read, and the report of its run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::limit::{limited, limited_by_window};
use super::ranges::sort_all;
use super::results::Batches;
use super::runs::sort_on_disk;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::report::Report;

pub(crate) struct Answering {
    cx: Arc<Context>,
    batches: Batches,
    report: Report,
}

impl Answering {
    pub(in crate::kernel) fn new(cx: Arc<Context>, batches: Batches, report: Report) -> Self {
        Self { cx, batches, report }
    }

    /// Does what must come before the first batch. A failure here leaves the kernel whole.
    pub fn begin(mut self) -> Result<Self> {
        let started = Instant::now();
        let cx = &self.cx;
        if let Some(order) = &cx.plan.order {
            self.batches = match order.limit.or(order.window_limit) {
                Some(0) => Box::new(std::iter::empty()),
                _ => sorted(cx, self.batches)?,
            };
            if let Some(limit) = order.limit {
                self.batches = limited(cx, self.batches, limit);
            } else if let Some(limit) = order.window_limit {
                self.batches = limited_by_window(cx, self.batches, limit);
            }
        }
        self.report.phases[2].1 += started.elapsed();
        Ok(self)
    }

    /// The batches that are left, unless they would take all the memory that the process has.
    pub fn collect_all(&mut self) -> Result<Vec<RecordBatch>> {
        let (cx, mut bytes) = (self.cx.clone(), 0);
        let admitted = |batch: Result<RecordBatch>| {
            bytes += batch.as_ref().map_or(0, RecordBatch::get_array_memory_size);
            cx.memory.admit_to_answer(bytes).and(batch)
        };
        self.map(admitted).collect()
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.cx.schema
    }

    /// The report of the run so far.
    pub fn report(&self) -> Report {
        let threads = self.cx.team.most_at_once.load(Relaxed);
        let spilled_bytes = self.cx.memory.spill.bytes.load(Relaxed);
        let strategy =
            [vec![self.report.strategy.as_str()], self.cx.strategies.used()].concat().join("; ");
        Report { threads, spilled_bytes, strategy, ..self.report.clone() }
    }
}

fn sorted(cx: &Arc<Context>, mut batches: Batches) -> Result<Batches> {
    let (mut held, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = batches.next().transpose()? {
        bytes += batch.get_array_memory_size();
        held.push(batch);
        if bytes > cx.memory.sorted_bytes() {
            return sort_on_disk(cx, Box::new(held.into_iter().map(Ok).chain(batches)));
        }
    }
    let threads = cx.threads_for(held.iter().map(|batch| batch.num_rows() as u64).sum());
    Ok(Box::new(sort_all(cx, held, threads)?.into_iter().map(Ok)))
}

impl Iterator for Answering {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let started = Instant::now();
        let batch = self.batches.next();
        self.report.phases[2].1 += started.elapsed();
        self.report.groups +=
            batch.iter().flatten().map(|batch| batch.num_rows() as u64).sum::<u64>();
        batch
    }
}
