//! How a memory limit is shared out.

use super::plan::Plan;
use crate::error::{Error, Result};
use crate::tuning::Tuning;

/// A thread holds about this many sets of accumulators at once, as it deals groups out.
const SETS_A_THREAD: usize = 256;
/// What a table's index takes for a key.
const INDEX_BYTES: usize = 16;
/// Splitting a partition on disk takes about this many times as long as merging it.
const MOST_SHARES: usize = 6;
/// With more than this for each, the usual partitions hold tens of millions of groups.
const SMALL_PARTITION_BYTES: usize = 1 << 24;

/// The shares leave room for the copies that merging, spilling and growing a table make.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub limit: usize,
    /// As many as it can feed.
    pub threads: usize,
    /// The rows that one thread works on, by [weight](Self::weight).
    pub morsel: usize,
    /// One worker's own table.
    pub local: usize,
    /// All that waits in partitions.
    pub store: usize,
    /// One partition while it is merged, and one that is merged with no other beside it.
    pub partition: usize,
    pub alone: usize,
    /// One batch of output, and all that wait for their reader or to be folded.
    pub batch: usize,
    pub waiting: usize,
    /// What a group takes as soon as it has a row, and a set of accumulators with no groups.
    group_bytes: usize,
    set_bytes: usize,
    /// The most aggregates that may each keep a copy of one value.
    copies: usize,
}

impl Budget {
    pub fn new(limit: usize, plan: &Plan, threads: usize, tuning: &Tuning) -> Result<Self> {
        if limit == 0 {
            return Err(Error::argument("the memory limit must be more than zero"));
        }
        let limit = limit.max(tuning.least_memory);
        let set_bytes = plan.accumulators().iter().map(|accs| accs.size()).sum();
        let group_bytes = plan.aggregates.iter().map(|(_, each)| each.footprint().bytes).sum();
        let wanted = tuning.thread_memory * (1 + SETS_A_THREAD * set_bytes / (1 << 22));
        let threads = threads.min(limit / wanted).max(1);
        let share = limit / threads;
        Ok(Self {
            limit,
            threads,
            morsel: share / 24,
            local: share / 12,
            store: limit / 3,
            partition: share / 5,
            alone: limit / 3 * 2,
            batch: (limit / 32).min(share / 8),
            waiting: limit / 16,
            group_bytes,
            set_bytes,
            copies: plan.most_keepers.max(1),
        })
    }

    /// The most that folding some rows of so many bytes can add to a table.
    pub fn weight(&self, rows: usize, bytes: usize) -> usize {
        bytes * self.copies + rows * self.group_bytes
    }

    /// The threads' shares that merging so many groups takes, or one if splitting them is the lesser cost.
    pub fn shares_for(&self, groups: usize, key_bytes: usize) -> usize {
        let bytes = groups * (key_bytes + self.group_bytes + INDEX_BYTES);
        let shares = (bytes + bytes / 2).div_ceil(self.partition.max(1));
        if (1..=MOST_SHARES.min(self.threads)).contains(&shares) { shares } else { 1 }
    }

    /// Thresholds under which what does not follow the groups stays small beside the shares.
    pub fn fit(&self, tuning: Tuning) -> Tuning {
        let sets = self.local.max(1 << 18) / self.set_bytes.max(1);
        // The more threads share a limit, the smaller a partition must be for all to merge at once.
        let finer = match self.partition {
            ..SMALL_PARTITION_BYTES => (self.threads / 4).clamp(1, 4).ilog2(),
            _ => 0,
        };
        Tuning {
            partition_bits: (tuning.partition_bits + finer).min(sets.max(2).ilog2()),
            roomy_slots: tuning.roomy_slots.min(self.local / 32),
            ..tuning
        }
    }
}
