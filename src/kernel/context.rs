//! What all the threads of a run share.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::keys::KeyEncoder;
use super::plan::Plan;
use super::spill::Spill;
use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::schedule::Team;
use crate::tuning::Tuning;

/// Even with no limit, rows are taken this many bytes at a time at most.
const MORSEL_BYTES: usize = 1 << 24;

/// How a memory limit is shared out. The shares leave room for the copies that merging, spilling
/// and growing a table make.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub limit: usize,
    /// The rows that one thread works on.
    pub morsel: usize,
    /// One worker's own table.
    pub local: usize,
    /// All that waits in partitions.
    pub store: usize,
    /// One partition while it is merged.
    pub partition: usize,
    /// Output that waits for its reader.
    pub output: usize,
}

pub(super) struct Context {
    pub plan: Plan,
    /// Of the answer, and of its batches before they are put in order.
    pub schema: SchemaRef,
    pub results_schema: SchemaRef,
    pub encoder: Arc<KeyEncoder>,
    pub team: Team,
    pub tuning: Tuning,
    pub budget: Option<Budget>,
    pub spill: Spill,
    /// A limit must leave each thread enough to work with.
    most_threads: usize,
}

impl Context {
    pub fn new(plan: Plan, options: &RunOptions) -> Result<Self> {
        let tuning = options.tuning;
        let team = Team::new(options)?;
        let schema = plan.answer_schema()?;
        let spill = Spill::new(options);
        let mut most_threads = usize::MAX;
        let budget = match options.memory_limit {
            None => None,
            Some(0) => return Err(Error::argument("the memory limit must be more than zero")),
            Some(limit) => {
                plan.state_schema()?;
                spill.check_dir()?;
                let limit = limit.max(tuning.least_memory);
                most_threads = team.size().min(limit / tuning.least_memory);
                let share = limit / most_threads;
                Some(Budget {
                    limit,
                    morsel: share / 64,
                    local: share / 12,
                    store: limit / 3,
                    partition: share / 6,
                    output: limit / 32,
                })
            }
        };
        let types = plan.grouping_fields().map(|field| field.data_type().clone());
        let encoder = Arc::new(KeyEncoder::new(types, tuning)?);
        Ok(Self {
            results_schema: plan.results_schema()?,
            plan,
            schema,
            encoder,
            team,
            tuning,
            budget,
            spill,
            most_threads,
        })
    }

    /// The threads that this many rows are worth.
    pub fn threads_for(&self, rows: u64) -> usize {
        if rows < self.tuning.parallel_rows as u64 {
            1
        } else {
            self.team.size().min(self.most_threads)
        }
    }

    pub fn morsel_bytes(&self) -> usize {
        self.budget.map_or(MORSEL_BYTES, |budget| budget.morsel.min(MORSEL_BYTES))
    }

    /// The most bytes in a batch of the answer or of state.
    pub fn batch_bytes(&self) -> usize {
        self.budget.map_or(usize::MAX, |budget| budget.output).min(self.tuning.output_bytes)
    }
}
