//! Seeded tables of a key `k` and a float `v`, for benchmarks and tests.

use std::sync::Arc;

use fastrand::Rng;
use keyfold::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};

const BATCH_ROWS: usize = 1 << 17;

/// How rows are shared among keys.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Uniform {
        keys: u64,
    },
    Distinct,
    /// With exponent 1.1.
    Zipf {
        keys: u64,
    },
    /// Nine rows in ten have one key.
    Hot {
        keys: u64,
    },
}

impl Shape {
    /// Each row's key, as a small number.
    pub fn ranks(self, rows: usize, seed: u64) -> Vec<u64> {
        let mut rng = Rng::with_seed(seed);
        let rank = |row| match self {
            Self::Uniform { keys } => rng.u64(..keys),
            Self::Distinct => row,
            Self::Zipf { keys } => {
                (1.0 - rng.f64() * (1.0 - (keys as f64).powf(-0.1))).powi(-10) as u64
            }
            Self::Hot { keys } => u64::from(rng.u8(..10) == 0) * rng.u64(1..keys),
        };
        (0..rows as u64).map(rank).collect()
    }
}

/// Keys with no dense range, distinct for distinct ranks.
pub fn scattered(ranks: &[u64]) -> ArrayRef {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    Arc::new(Int64Array::from_iter_values(ranks.iter().map(|&rank| mix(mix(rank + 1)) as i64)))
}

pub fn labelled(ranks: &[u64], prefix: &str) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(ranks.iter().map(|rank| format!("{prefix}{rank}"))))
}

/// Batches of the keys, random values, and any other columns.
pub fn batches(keys: ArrayRef, others: &[(&str, ArrayRef)]) -> Vec<RecordBatch> {
    let (rows, mut rng) = (keys.len(), Rng::with_seed(7));
    let values: ArrayRef =
        Arc::new(Float64Array::from_iter_values((0..rows).map(|_| 100.0 * rng.f64())));
    let whole =
        RecordBatch::try_from_iter([&[("k", keys), ("v", values)], others].concat()).unwrap();
    (0..rows)
        .step_by(BATCH_ROWS)
        .map(|start| whole.slice(start, BATCH_ROWS.min(rows - start)))
        .collect()
}
