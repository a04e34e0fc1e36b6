//! What all the threads of a run share.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;

use super::budget::Budget;
use super::keys::KeyEncoder;
use super::plan::Plan;
use super::spill::Spill;
use crate::error::Result;
use crate::options::RunOptions;
use crate::schedule::Team;
use crate::tuning::Tuning;

/// Even with no limit, rows are taken this many bytes at a time at most.
const MORSEL_BYTES: usize = 1 << 24;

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
    most_threads: usize,
    state_schema: OnceLock<SchemaRef>,
}

impl Context {
    pub fn new(plan: Plan, options: &RunOptions) -> Result<Self> {
        let mut team = Team::new(options)?;
        let schema = plan.answer_schema()?;
        let budget = options
            .memory_limit
            .map(|limit| Budget::new(limit, &plan, team.size(), &options.tuning));
        let budget = budget.transpose()?;
        let most_threads = budget.map_or(team.size(), |budget| budget.threads);
        team.shrink(most_threads);
        let spill = Spill::new(options, most_threads);
        let mut tuning = options.tuning.for_threads(most_threads);
        if let Some(budget) = budget {
            plan.state_schema()?;
            spill.check_dir()?;
            tuning = budget.fit(tuning);
        }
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
            state_schema: OnceLock::new(),
        })
    }

    /// Fails for a user's combiner that cannot be saved.
    pub fn state_schema(&self) -> Result<SchemaRef> {
        if let Some(schema) = self.state_schema.get() {
            return Ok(schema.clone());
        }
        let schema = Arc::new(self.plan.state_schema()?);
        Ok(self.state_schema.get_or_init(|| schema).clone())
    }

    /// The threads that this many rows are worth.
    pub fn threads_for(&self, rows: u64) -> usize {
        let parallel_rows = self.tuning.parallel_rows as u64;
        if rows < parallel_rows {
            1
        } else {
            self.most_threads.min((4 * rows / parallel_rows) as usize)
        }
    }

    pub fn most_threads(&self) -> usize {
        self.most_threads
    }

    pub fn morsel_bytes(&self) -> usize {
        self.budget.map_or(MORSEL_BYTES, |budget| budget.morsel.min(MORSEL_BYTES))
    }

    /// What some rows count as, against [`morsel_bytes`](Self::morsel_bytes) and a limit.
    pub fn weight(&self, rows: usize, bytes: usize) -> usize {
        self.budget.map_or(bytes, |budget| budget.weight(rows, bytes))
    }

    /// The most bytes of input or of output that wait, so that all threads have enough to do.
    pub fn waiting_bytes(&self) -> usize {
        let wanted = MORSEL_BYTES * (self.most_threads / 2).max(4);
        self.budget.map_or(wanted, |budget| budget.waiting.min(wanted))
    }

    /// The most bytes in a batch of the answer or of state.
    pub fn batch_bytes(&self) -> usize {
        self.budget.map_or(usize::MAX, |budget| budget.batch).min(self.tuning.output_bytes)
    }
}
