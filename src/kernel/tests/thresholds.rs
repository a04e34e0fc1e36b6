//! Random thresholds, so small that a few hundred rows reach every path.

use fastrand::Rng;

use crate::column::{HeadReader, NumberingLimits};
use crate::tuning::Tuning;

pub fn tiny(rng: &mut Rng) -> Tuning {
    // Some loops take 8 or 64 rows at a time.
    let scale = rng.choice([1, 1, 8]).unwrap();
    Tuning {
        block_rows: rng.usize(1..20 * scale),
        morsel_rows: rng.usize(2..60 * scale),
        fused_rows: rng.usize(1..40),
        computed_rows: 7,
        parallel_rows: rng.usize(1..50),
        local_groups: rng.choice([1, 4, 16, 100, 1000]).unwrap(),
        dense_bits: rng.choice([0, 6, 12]).unwrap(),
        roomy_slots: 1 << 17,
        gathers_bits: rng.bool(),
        heads: HeadReader { digest_mask: rng.choice([0, 3, u64::MAX]).unwrap() },
        numbering: NumberingLimits {
            least_judged: rng.choice([4, 1000]).unwrap(),
            most_strings: rng.choice([10, 1000, 1000]).unwrap(),
            most_cached: rng.choice([0, 1000]).unwrap(),
            hash_mask: rng.choice([0, 3, u32::MAX]).unwrap(),
        },
        numbered_bytes: rng.choice([0, 3000, 1 << 20, 1 << 20]).unwrap(),
        interleaved_bytes: rng.choice([0, 1 << 20]).unwrap(),
        joined_rows: rng.choice([0, 30, 1000]).unwrap(),
        lookup_run_rows: rng.usize(1..4),
        looped_run_rows: rng.choice([1, 3, 16]).unwrap(),
        bypass_morsels: rng.usize(1..4),
        partition_bits: rng.u32(1..4),
        backlog_bytes: rng.choice([100, 3000, 1 << 20]).unwrap(),
        most_backlog_bytes: rng.choice([0, 0, 1 << 20]).unwrap(),
        serial_bytes: rng.choice([0, 1 << 20]).unwrap(),
        layout_sample_rows: rng.usize(1..30),
        stretch_bits: rng.u32(0..4),
        unchained_slices: rng.usize(..4),
        page_groups: 4,
        least_block_gain: 0,
        output_rows: rng.usize(1..40),
        output_bytes: rng.choice([500, 1 << 20]).unwrap(),
        least_memory: 1,
        thread_memory: 1,
        sort_fan_in: rng.usize(2..6),
        queued_rows: rng.choice([1, 64, 1000]).unwrap(),
        unsharded_values: rng.choice([12, 100]).unwrap(),
        chunk_values: rng.choice([8, 100]).unwrap(),
        bracketed_values: rng.choice([32, 1000]).unwrap(),
        bracket_sample: 16,
        bracket_reach: 2,
        failing_write: None,
    }
}
