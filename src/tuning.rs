//! The kernel's thresholds, kept apart from the mechanisms that they steer.
//!
//! Tests shrink them so that a few hundred rows reach every path. A constant that belongs to one
//! loop or one data structure stands beside it.

use std::ops::Range;

use crate::column::{HeadReader, NumberingLimits, has_fast_bit_gather};

/// A full table that has had fewer repeats than one in this many keys would be missed by nearly
/// every row if it were frozen, so looking rows up in it could only cost time.
pub(crate) const KEYS_PER_REPEAT: usize = 16;
/// The shares of rows with a new key at which freezing early pays. Below them a table grows too
/// slowly to leave the cache, and above them too many rows would have to be partitioned.
pub(crate) const LONG_TAIL_RATES: Range<f64> = 0.01..0.25;
/// A rate of new keys that falls means that they are running out, and that the table will soon have
/// them all. Within this change it counts as steady: sampling moves it by a few percent.
pub(crate) const STEADY_RATE_CHANGE: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// Rows that go through keys and aggregates together; their scratch stays in L1.
    pub block_rows: usize,
    /// Rows that a worker takes at a time, and that are partitioned together.
    pub morsel_rows: usize,
    /// Rows whose expressions are computed together, and folded while the results are in the cache.
    pub computed_rows: usize,
    /// Elements that go through a pipeline's fused steps together, and should stay in the cache.
    pub fused_rows: usize,
    /// Below this many rows, waking other threads costs more than it saves.
    pub parallel_rows: usize,
    /// With states of more bytes than this, a table gives each aggregate in turn all of a morsel,
    /// and not a block.
    pub interleaved_bytes: usize,
    /// Groups in a worker's own table, past which it stops fitting the shared cache.
    pub local_groups: usize,
    /// Keys that pack into this many bits index the table directly.
    pub dense_bits: u32,
    /// Up to this many slots, an index takes far more than its keys need, to save probes.
    pub roomy_slots: usize,
    /// Whether a string's constant bits are dropped wherever they lie, or only at its ends.
    pub gathers_bits: bool,
    /// How strings become two words.
    pub heads: HeadReader,
    /// When strings stop being numbered, and the most that all of a run's numberings take.
    pub numbering: NumberingLimits,
    pub numbered_bytes: usize,
    /// Batches with fewer rows are joined, as each would cost more to set up than to copy. At 1,024 rows
    /// the two cost the same (benchmark `batch_rows`).
    pub joined_rows: usize,
    /// Runs of equal keys with this mean length are worth looking up once, or a loop of their own.
    pub lookup_run_rows: usize,
    pub looped_run_rows: usize,
    /// Morsels that skip a table that was not paying, before the worker tries a fresh one.
    pub bypass_morsels: usize,
    /// Partitions are `2^partition_bits`; more make smaller tables but shorter runs.
    pub partition_bits: u32,
    /// Partitioned bytes that may always wait to be merged, and that may beside a large input in memory.
    pub backlog_bytes: usize,
    pub most_backlog_bytes: usize,
    /// State that one thread finishes sooner than several could share it out.
    pub serial_bytes: usize,
    /// Rows looked at when keys do not fit the way they are packed.
    pub layout_sample_rows: usize,
    /// A key's sessions are found in stretches of `2^stretch_bits` gaps, in parallel.
    pub stretch_bits: u32,
    /// A sliding window of up to this many slices merges them all, and builds on no other.
    pub unchained_slices: usize,
    /// A stream's windows share a page until it has this many groups.
    pub page_groups: usize,
    /// A sliding stream keeps merged blocks once its slices are this many times the size of its
    /// panes.
    pub least_block_gain: usize,
    /// Rows in a batch of sliding windows, or of a sorted answer.
    pub output_rows: usize,
    /// Bytes in one output batch, well under the 2 GiB that 32-bit offsets reach.
    pub output_bytes: usize,
    /// Working state that is allowed under any memory limit, as less cannot make progress.
    pub least_memory: usize,
    /// The bytes of a memory limit that feed one thread.
    pub thread_memory: usize,
    /// The sorted runs on disk that are merged at once, each with a batch in memory.
    pub sort_fan_in: usize,
    /// Small batches wait until they have this many rows, so that threads have enough to share.
    pub queued_rows: usize,
    /// A set of distinct values is cut into shards past this many words, as it then leaves the cache.
    pub unsharded_values: usize,
    /// The longest chunk of a quantile's list of values.
    pub chunk_values: usize,
    /// A group with this many values is narrowed down to its quantile by several threads.
    pub bracketed_values: usize,
    /// The values that such a group is sampled for.
    pub bracket_sample: usize,
    /// How far that group's bracket reaches either side of the rank, in the sample: over four
    /// standard deviations of a sample's rank, so that it hardly ever misses.
    pub bracket_reach: usize,
    /// The spill write that fails, counting from 0.
    #[cfg(test)]
    pub failing_write: Option<usize>,
}

impl Tuning {
    /// These thresholds, which are for a few threads, fitted to `threads`.
    pub fn for_threads(self, threads: usize) -> Self {
        // Together, many workers' tables would take more than all the groups.
        let crowding = (threads / 4).max(1).ilog2();
        Self {
            dense_bits: self.dense_bits.saturating_sub(crowding.min(4)),
            roomy_slots: self.roomy_slots >> crowding.min(2),
            // Threads take turns to number new strings.
            numbered_bytes: self.numbered_bytes >> crowding,
            // `local_groups` stays, as the cold rows of smaller tables take more memory than they save.
            // Each thread needs a few tasks in a wave, or it mostly waits for the others.
            partition_bits: self.partition_bits + u32::from(threads > 16),
            backlog_bytes: self.backlog_bytes << crowding,
            queued_rows: self.queued_rows * (threads / 2).max(1),
            ..self
        }
    }

    /// Where a cold row costs little more than a lookup, only a table in the nearer caches pays.
    pub fn with_cheap_cold_rows(self) -> Self {
        let local_groups = self.local_groups.div_ceil(4);
        let numbering = NumberingLimits { most_strings: local_groups, ..self.numbering };
        Self { local_groups, numbering, ..self }
    }

    /// A smaller table stays in the nearest caches, where old groups do no harm.
    pub fn least_stale_groups(&self) -> usize {
        self.local_groups / 64
    }

    /// Groups that were never looked up are handed off while they still fit the nearer caches.
    pub fn most_appended_groups(&self) -> usize {
        self.local_groups / 4
    }

    /// A smaller table has seen too few rows to tell which keys are hot.
    pub fn least_frozen_groups(&self) -> usize {
        self.local_groups / 8
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            block_rows: 2048,
            morsel_rows: 1 << 16,
            computed_rows: 1 << 13,
            fused_rows: 1 << 13,
            parallel_rows: 1 << 15,
            interleaved_bytes: 1 << 23,
            local_groups: 1 << 17,
            dense_bits: 22,
            roomy_slots: 1 << 17,
            gathers_bits: has_fast_bit_gather(),
            heads: HeadReader { digest_mask: u64::MAX },
            numbering: NumberingLimits {
                least_judged: 1 << 15,
                most_strings: 1 << 21,
                most_cached: 1 << 10,
                hash_mask: u32::MAX,
            },
            numbered_bytes: 1 << 27,
            joined_rows: 1 << 13,
            lookup_run_rows: 2,
            looped_run_rows: 16,
            bypass_morsels: 64,
            partition_bits: 7,
            backlog_bytes: 1 << 24,
            most_backlog_bytes: 1 << 27,
            serial_bytes: 1 << 20,
            layout_sample_rows: 8192,
            stretch_bits: 10,
            unchained_slices: 6,
            page_groups: 512,
            least_block_gain: 12,
            output_rows: 1 << 15,
            output_bytes: 1 << 29,
            least_memory: 1 << 20,
            thread_memory: 1 << 23,
            sort_fan_in: 64,
            queued_rows: 1 << 16,
            unsharded_values: 1 << 14,
            chunk_values: 1 << 15,
            bracketed_values: 1 << 18,
            bracket_sample: 1 << 14,
            bracket_reach: 300,
            #[cfg(test)]
            failing_write: None,
        }
    }
}
