//! A sample of the keys, from which the report names the hottest.

use crate::column::{Selection, key_text};
use crate::kernel::keys::{KeyEncoder, KeySet, Keys};
use crate::report::HotKey;

/// Inputs of up to this many rows are counted in full, and larger ones sampled this often.
const FULL_ROWS: u64 = 1 << 15;
const SAMPLE_ROWS: u64 = 1 << 12;
const SAMPLE_BYTES: u64 = 1 << 21;
const HOT_KEYS: usize = 5;

/// The rows that each sampled row stands for, once the input has grown to this size.
pub fn stride(rows: u64, bytes: u64) -> usize {
    let by_rows = if rows <= FULL_ROWS { 1 } else { rows / SAMPLE_ROWS };
    by_rows.max(bytes / SAMPLE_BYTES).next_power_of_two() as usize
}

#[derive(Clone, Default)]
pub struct Sample {
    /// Keys, with the rows that each stands for.
    parts: Vec<(Keys, usize)>,
    /// Rows to pass over before the next is taken.
    skip: usize,
    taken: u64,
}

impl Sample {
    pub fn offer(&mut self, block: &Keys, stride: usize) {
        let rows = self.choose(block.len(), stride);
        self.keep(block, Selection::Listed(&rows), stride);
    }

    /// Which of the next `count` rows to keep.
    pub fn choose(&mut self, count: usize, stride: usize) -> Vec<u32> {
        let mut rows = Vec::new();
        while self.skip < count {
            rows.push(self.skip as u32);
            // Steps vary, or input with a period could hide a key.
            self.taken += 1;
            self.skip += 1
                + (self.taken.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
                    % (2 * stride - 1);
        }
        self.skip -= count;
        rows
    }

    pub fn keep(&mut self, block: &Keys, rows: Selection<'_>, stride: usize) {
        match self.parts.last_mut() {
            Some((keys, known)) if *known == stride && keys.shares_layout(block) => {
                keys.extend(block, rows)
            }
            _ => self.parts.push((block.take(rows), stride)),
        }
    }

    /// `columns` are how many key columns the user named. A slice may follow them.
    pub fn hottest(
        samples: Vec<Self>,
        encoder: &KeyEncoder,
        columns: usize,
        windowed: bool,
    ) -> Vec<HotKey> {
        let mut all = Keys::new(encoder.layout());
        let mut weights = Vec::new();
        for (keys, stride) in samples.into_iter().flat_map(|sample| sample.parts) {
            encoder.append(&mut all, &keys, Selection::all(keys.len()));
            weights.resize(all.len(), stride as f64);
        }
        let all = if windowed { all.without_slices() } else { all };
        let mut set = KeySet::new(Keys::new(all.layout().clone()), 0);
        let ids = set.ids_of_all(encoder, &all);
        let mut counts: Vec<_> = (0..set.keys().len() as u32).map(|id| (0.0, id)).collect();
        ids.iter().zip(&weights).for_each(|(&id, weight)| counts[id as usize].0 += weight);
        counts.sort_by(|a: &(f64, u32), b| b.0.total_cmp(&a.0));
        let total: f64 = weights.iter().sum();
        let hot_key = |&(count, id): &(f64, u32)| {
            let key = encoder.columns(&set.keys().take(Selection::Listed(&[id]))).ok()?;
            Some(HotKey { key: key_text(&key[..columns], 0), share: count / total })
        };
        counts.iter().take(HOT_KEYS).filter_map(hot_key).collect()
    }
}
