//! Runs of equal keys, which sorted or clustered input has. Each is looked up only once.

use super::sequence::Keys;
use crate::aggregate::Run;
use crate::column::{RowList, bits_in_turn, bits_of, vectorized};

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
        let changed = sample
            .clone()
            .filter(|&row| differ(block.words_of(row - 1), block.words_of(row)))
            .count();
        if least_mean * changed > sample.len() {
            return None;
        }
        // A bit for each row after the first, set where it starts a run.
        let changes = vectorized(
            #[inline(always)]
            || {
                let mut all = match block.layout.width {
                    1 => changes(&block.words, 1),
                    2 => changes(&block.words, 2),
                    3 => changes(&block.words, 3),
                    width => changes(&block.words, width),
                };
                // Equal heads do not prove long strings equal, but the same origin does.
                for strings in block.strings.iter().filter(|strings| !strings.is_empty()) {
                    let pairs = strings.origins.chunks(64).zip(strings.origins[1..].chunks(64));
                    for (bits, (before, after)) in all.iter_mut().zip(pairs) {
                        *bits |= bits_of(
                            before.iter().zip(after).map(|(before, after)| before != after),
                        );
                    }
                }
                all
            },
        );
        let mut starts = RowList::default();
        starts.add(0, 1);
        vectorized(
            #[inline(always)]
            || {
                for (bits, first) in changes.into_iter().zip((1..).step_by(64)) {
                    starts.add(first, bits);
                }
            },
        );
        Some(Self { starts: starts.into_rows(), rows })
    }

    /// Makes `ids` the group of each row, from that of each run.
    pub fn expand(&self, groups: &[u32], ids: &mut Vec<u32>) {
        // Most runs take one store of this many, and the next run overwrites what ran over.
        const STEP: usize = 8;
        ids.resize(self.rows + STEP, 0);
        let ids_of_last = self.starts[self.starts.len() - 1] as usize..self.rows;
        for ((&start, &end), &group) in self.starts.iter().zip(&self.starts[1..]).zip(groups) {
            ids[start as usize..][..STEP].fill(group);
            if (end - start) as usize > STEP {
                ids[start as usize..end as usize].fill(group);
            }
        }
        ids[ids_of_last].fill(groups[groups.len() - 1]);
        ids.truncate(self.rows);
    }

    pub fn with_groups(&self, groups: &[u32]) -> Vec<Run> {
        let ends = self.starts[1..].iter().copied().chain([self.rows as u32]);
        let runs = self.starts.iter().zip(ends).zip(groups);
        runs.map(|((start, end), &group)| Run { group, rows: end - start }).collect()
    }
}

#[inline(always)]
fn differ(a: &[u64], b: &[u64]) -> bool {
    a.iter().zip(b).fold(0, |bits, (a, b)| bits | (a ^ b)) != 0
}

#[inline(always)]
fn changes(words: &[u64], width: usize) -> Vec<u64> {
    let mut changes = Vec::with_capacity(words.len() / 64 + 1);
    for (before, after) in words.chunks(64 * width).zip(words[width..].chunks(64 * width)) {
        let pairs = before.chunks_exact(width).zip(after.chunks_exact(width));
        let tests = pairs.map(|(before, after)| differ(before, after));
        changes.push(if width == 1 { bits_of(tests) } else { bits_in_turn(tests) });
    }
    changes
}
