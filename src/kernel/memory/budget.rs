//! How a memory limit is shared out.

use crate::kernel::plan::Plan;
use crate::tuning::Tuning;

/// A thread holds about this many sets of accumulators at once, as it deals groups out.
const SETS_A_THREAD: usize = 256;
/// The bytes that a table's index takes for a key.
const INDEX_BYTES: usize = 16;
/// A partition that is too large to merge is split on this many more bits of its routes.
pub const SPLIT_BITS: u32 = 4;
/// Splitting a partition on disk takes about this many times as long as merging it.
const MOST_SHARES: usize = 6;
/// That ratio holds if the partition's table has room for this many sets of accumulators, each of
/// which costs as much in a small piece.
const SETS_A_SPLIT: usize = 1024;
/// If a partition may take more bytes than this, the usual number of partitions holds tens of
/// millions of groups.
const SMALL_PARTITION_BYTES: usize = 1 << 24;

/// The memory that a question takes whatever its rows are.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    /// The bytes of a group as soon as it has a row, and of a set of accumulators with no groups.
    group_bytes: usize,
    set_bytes: usize,
    /// The most aggregates that may each keep a copy of one value.
    copies: usize,
}

impl Needs {
    pub fn of(plan: &Plan) -> Self {
        Self {
            group_bytes: plan.aggregates.iter().map(|(_, each)| each.footprint().bytes).sum(),
            set_bytes: plan.accumulators().iter().map(|accs| accs.size()).sum(),
            copies: plan.most_keepers.max(1),
        }
    }

    pub fn threads_fed(&self, limit: usize, threads: usize, tuning: &Tuning) -> usize {
        let wanted = tuning.thread_memory * (1 + SETS_A_THREAD * self.set_bytes / (1 << 22));
        threads.min(limit / wanted).max(1)
    }

    pub fn weight(&self, rows: usize, bytes: usize) -> usize {
        bytes * self.copies + rows * self.group_bytes
    }
}

/// The shares leave room for the copies that merging, spilling and growing a table make.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    threads: usize,
    /// The rows that one thread works on, by [weight](Needs::weight).
    pub morsel: usize,
    /// One worker's own table.
    pub local: usize,
    /// All that waits in partitions.
    pub exchange: usize,
    /// One partition while it is merged, and one that is merged with no other beside it.
    pub partition: usize,
    pub alone: usize,
    /// One batch of output, and all that wait for their reader or to be folded.
    pub batch: usize,
    pub waiting: usize,
    needs: Needs,
}

impl Budget {
    pub fn new(limit: usize, threads: usize, needs: Needs) -> Self {
        let share = limit / threads;
        Self {
            threads,
            morsel: share / 24,
            local: share / 12,
            exchange: limit / 3,
            partition: share / 5,
            alone: limit / 3 * 2,
            batch: (limit / 32).min(share / 8),
            waiting: limit / 16,
            needs,
        }
    }

    /// How many threads' shares of memory it takes to merge `groups`, or fewer if splitting them
    /// costs less.
    pub fn shares_for(&self, groups: usize, key_bytes: usize) -> usize {
        let bytes = groups * (key_bytes + self.needs.group_bytes + INDEX_BYTES);
        let shares = |bytes: usize| bytes.div_ceil(self.partition.max(1)).max(1);
        let (merging, splitting) =
            (shares(bytes + bytes / 2), shares(SETS_A_SPLIT * self.needs.set_bytes));
        let most = self.threads.min(MOST_SHARES * splitting);
        if merging <= most {
            return merging;
        }
        // The pieces should not need splitting again.
        splitting.max(merging.div_ceil(1 << SPLIT_BITS)).min(most)
    }

    pub fn fit(&self, tuning: Tuning) -> Tuning {
        let sets = self.local.max(1 << 18) / self.needs.set_bytes.max(1);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_with_many_aggregates_merges_on_few_threads_rather_than_in_crumbs() {
        let shares = |aggregates: usize, groups: usize| {
            let (group_bytes, set_bytes) = (16 * aggregates, 128 * aggregates);
            let budget = Budget::new(256 << 20, 32, Needs { group_bytes, set_bytes, copies: 1 });
            budget.shares_for(groups, 8)
        };
        assert_eq!(
            [1_000, 100_000, 300_000, 1_000_000].map(|groups| shares(1, groups)),
            [1, 4, 1, 3]
        );
        assert_eq!([100, 16_000, 50_000].map(|groups| shares(100, groups)), [1, 24, 8]);
    }
}
