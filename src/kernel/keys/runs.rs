//! Runs of equal keys, which sorted or clustered input has. Each is looked up only once.

use super::sequence::Keys;
use crate::aggregate::Run;
use crate::column::{is_long, places_where, vectorized};

/// The pairs of neighbours that are looked at before all are.
const SAMPLE: usize = 32;

/// The runs of one block.
pub struct Runs {
    /// The first row of each.
    pub starts: Vec<u32>,
    rows: usize,
}

impl Runs {
    /// `None` if a sample shows runs to be shorter than `least_mean` rows.
    pub fn find(block: &Keys, least_mean: usize) -> Option<Self> {
        let rows = block.len();
        if block.layout.bits == 0 {
            return Some(Self { starts: vec![0], rows });
        }
        let sample = (1..rows).step_by((rows / SAMPLE) | 1);
        let changes = sample
            .clone()
            .filter(|&row| differ(block.words_of(row - 1), block.words_of(row)))
            .count();
        if least_mean * changes > sample.len() {
            return None;
        }
        let mut is_start = vec![true; rows];
        vectorized(
            #[inline(always)]
            || match block.layout.width {
                1 => mark_changes(&block.words, 1, &mut is_start),
                2 => mark_changes(&block.words, 2, &mut is_start),
                3 => mark_changes(&block.words, 3, &mut is_start),
                width => mark_changes(&block.words, width, &mut is_start),
            },
        );
        // Equal heads do not prove long strings equal, but the same origin does.
        for (head, strings) in block.strings.iter().enumerate() {
            let rows = is_start[1..].iter_mut().zip(block.tags(head, 1));
            for ((is_start, tag), origins) in rows.zip(strings.origins.windows(2)) {
                *is_start |= is_long(tag) & (origins[0] != origins[1]);
            }
        }
        Some(Self { starts: places_where(is_start.into_iter()), rows })
    }

    fn ends(&self) -> impl Iterator<Item = u32> {
        self.starts[1..].iter().copied().chain([self.rows as u32])
    }

    /// Makes `ids` the group of each row, from that of each run.
    pub fn expand(&self, groups: &[u32], ids: &mut Vec<u32>) {
        // Most runs take one store of this many, and the next run overwrites what ran over.
        const STEP: usize = 8;
        ids.resize(self.rows + STEP, 0);
        for ((&start, end), &group) in self.starts.iter().zip(self.ends()).zip(groups) {
            ids[start as usize..][..STEP].fill(group);
            if let Some(rest) = ids.get_mut(start as usize + STEP..end as usize) {
                rest.fill(group);
            }
        }
        ids.truncate(self.rows);
    }

    pub fn with_groups(&self, groups: &[u32]) -> Vec<Run> {
        let runs = self.starts.iter().zip(self.ends()).zip(groups);
        runs.map(|((start, end), &group)| Run { group, rows: end - start }).collect()
    }
}

#[inline(always)]
fn differ(a: &[u64], b: &[u64]) -> bool {
    a.iter().zip(b).fold(0, |bits, (a, b)| bits | (a ^ b)) != 0
}

#[inline(always)]
fn mark_changes(words: &[u64], width: usize, is_start: &mut [bool]) {
    let pairs = words.chunks_exact(width).zip(words[width..].chunks_exact(width));
    is_start[1..].iter_mut().zip(pairs).for_each(|(is_start, (a, b))| *is_start = differ(a, b));
}
