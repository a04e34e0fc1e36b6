//! What all the threads of a run share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;

use super::keys::KeyEncoder;
use super::memory::Memory;
use super::plan::Plan;
use super::strategy::{Strategies, Strategy};
use crate::error::Result;
use crate::options::RunOptions;
use crate::schedule::Team;
use crate::tuning::Tuning;

pub(super) struct Context {
    pub plan: Plan,
    /// The answer's schema, and that of its batches before they are put in order.
    pub schema: SchemaRef,
    pub results_schema: SchemaRef,
    pub encoder: Arc<KeyEncoder>,
    pub team: Team,
    pub tuning: Tuning,
    pub strategies: Strategies,
    pub memory: Memory,
    state_schema: OnceLock<SchemaRef>,
}

impl Context {
    pub fn new(plan: Plan, options: &RunOptions) -> Result<Self> {
        let mut team = Team::new(options)?;
        let schema = plan.answer_schema()?;
        let memory = Memory::new(&plan, options, team.size())?;
        team.shrink(memory.threads);
        let tuning = memory.fit(options.tuning.for_threads(memory.threads));
        let types = plan.grouping_fields().map(|field| field.data_type().clone());
        plan.allowance.grant(memory.numbered_bytes().min(tuning.numbered_bytes));
        let strategies = Strategies::new(&plan, &tuning);
        let of_keys =
            if strategies.is_open(Strategy::Tags) { tuning.with_cheap_cold_rows() } else { tuning };
        Ok(Self {
            results_schema: plan.results_schema()?,
            encoder: Arc::new(KeyEncoder::new(types, of_keys, plan.allowance.clone())?),
            strategies,
            plan,
            schema,
            team,
            tuning,
            memory,
            state_schema: OnceLock::new(),
        })
    }

    /// Counts what another run has done, whose groups this one takes, as done here.
    pub fn inherit(&self, other: &Self) {
        self.team.rows_done.store(other.team.rows_done.load(Relaxed), Relaxed);
        self.team.most_at_once.fetch_max(other.team.most_at_once.load(Relaxed), Relaxed);
        self.memory.spill.bytes.fetch_add(other.memory.spill.bytes.load(Relaxed), Relaxed);
        self.strategies.inherit(&other.strategies);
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
            self.most_threads().min((4 * rows / parallel_rows) as usize)
        }
    }

    pub fn most_threads(&self) -> usize {
        self.memory.threads
    }

    /// The most bytes in a batch of the answer or of state.
    pub fn batch_bytes(&self) -> usize {
        self.memory.batch_bytes().min(self.tuning.output_bytes)
    }
}
