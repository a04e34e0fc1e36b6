//! An answer that is being read, and the report of its run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::limit::{limited, limited_by_window};
use super::ranges::sort_all;
use super::results::Batches;
use super::runs::merge_sorted;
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
                _ if cx.budget.is_some() => merge_sorted(cx, self.batches)?,
                _ => {
                    let batches: Vec<_> = self.batches.collect::<Result<_>>()?;
                    let threads =
                        cx.threads_for(batches.iter().map(|batch| batch.num_rows() as u64).sum());
                    Box::new(sort_all(cx, batches, threads)?.into_iter().map(Ok))
                }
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

    pub fn schema(&self) -> &SchemaRef {
        &self.cx.schema
    }

    /// Of the run so far.
    pub fn report(&self) -> Report {
        let threads = self.cx.team.most_at_once.load(Relaxed);
        let spilled_bytes = self.cx.spill.bytes.load(Relaxed);
        Report { threads, spilled_bytes, ..self.report.clone() }
    }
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
