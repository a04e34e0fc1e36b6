//! Keys that a block repeats in an obvious way, and that are looked up only once.
//!
//! Sorted or clustered input has *runs* of a key. Skewed input may have one *dominant* key, such as
//! an empty string, between whose rows the others are strewn.

use super::sequence::{Keys, differ};
use crate::aggregate::{Pattern, Run};
use crate::column::{RowList, bits_in_turn, bits_of, vectorized};

/// The rows that are looked at before all are.
const SAMPLE: usize = 32;

pub struct Repeats {
    /// The rows to look up: the first of each run, or one with the dominant key and then all without.
    pub distinct: Vec<u32>,
    is_dominated: bool,
    rows: usize,
}

impl Repeats {
    /// A block of `rows`, in runs that are known to begin at `starts`.
    pub fn of_runs(starts: Vec<u32>, rows: usize) -> Self {
        Self { distinct: starts, is_dominated: false, rows }
    }

    /// A block of `rows`, in which every row that `distinct` does not list has the key of its
    /// first.
    pub(super) fn dominated(distinct: Vec<u32>, rows: usize) -> Self {
        Self { distinct, is_dominated: true, rows }
    }

    /// Finds a block's repeats. `None` if a sample shows its runs to be shorter than `least_mean`
    /// rows. Runs of `long_mean` rows are kept as runs even if one key has most of them.
    pub fn find(block: &Keys, least_mean: usize, long_mean: usize) -> Option<Self> {
        let rows = block.len();
        if block.layout.bits == 0 {
            return Some(Self { distinct: vec![0], is_dominated: false, rows });
        }
        let sample = (1..rows).step_by((rows / SAMPLE) | 1);
        let rows_unlike = |other: &dyn Fn(usize) -> usize| {
            sample
                .clone()
                .filter(|&row| differ(block.words_of(row), block.words_of(other(row))))
                .count()
        };
        let changed = rows_unlike(&|row| row - 1);
        if least_mean * changed > sample.len() {
            return None;
        }
        let is_dominant =
            |&row: &usize| !block.has_long_string(row) && 3 * rows_unlike(&|_| row) <= sample.len();
        let dominant = (long_mean * changed > sample.len())
            .then(|| sample.clone().take(3).find(is_dominant))
            .flatten();
        let distinct = vectorized(
            #[inline(always)]
            || match block.layout.width {
                1 => distinct_rows(block, 1, dominant),
                2 => distinct_rows(block, 2, dominant),
                3 => distinct_rows(block, 3, dominant),
                width => distinct_rows(block, width, dominant),
            },
        );
        Some(Self { distinct, is_dominated: dominant.is_some(), rows })
    }

    /// Fills `ids` with the group of each row, given the `groups` of the distinct rows.
    pub fn expand(&self, groups: &[u32], ids: &mut Vec<u32>) {
        // Most runs take one store of this many, and the next run overwrites what ran over.
        const STEP: usize = 8;
        let starts = &self.distinct;
        ids.resize(self.rows + STEP, 0);
        if self.is_dominated {
            ids.fill(groups[0]);
            starts.iter().zip(groups).for_each(|(&row, &group)| ids[row as usize] = group);
        } else {
            for ((&start, &end), &group) in starts.iter().zip(&starts[1..]).zip(groups) {
                ids[start as usize..][..STEP].fill(group);
                if (end - start) as usize > STEP {
                    ids[start as usize..end as usize].fill(group);
                }
            }
            ids[starts[starts.len() - 1] as usize..].fill(groups[groups.len() - 1]);
        }
        ids.truncate(self.rows);
    }

    /// The pattern that aggregates can use. Runs count only with a mean length of `long_mean` rows.
    pub fn into_pattern(self, groups: &[u32], long_mean: usize) -> Pattern {
        if self.is_dominated {
            return Pattern::Dominated(self.distinct);
        }
        if self.rows < long_mean.saturating_mul(groups.len()) {
            return Pattern::None;
        }
        let ends = self.distinct[1..].iter().copied().chain([self.rows as u32]);
        let runs = self.distinct.iter().zip(ends).zip(groups);
        Pattern::Runs(runs.map(|((start, end), &group)| Run { group, rows: end - start }).collect())
    }
}

#[inline(always)]
fn distinct_rows(block: &Keys, width: usize, dominant: Option<usize>) -> Vec<u32> {
    #[inline(always)]
    fn bits(width: usize, tests: impl DoubleEndedIterator<Item = bool>) -> u64 {
        if width == 1 { bits_of(tests) } else { bits_in_turn(tests) }
    }
    let words = &block.words;
    let mut rows = RowList::default();
    rows.add(dominant.unwrap_or(0) as u32, 1);
    if let Some(row) = dominant {
        let key = &words[row * width..][..width];
        for (part, words) in words.chunks(64 * width).enumerate() {
            rows.add(
                64 * part as u32,
                bits(width, words.chunks_exact(width).map(|other| differ(other, key))),
            );
        }
        return rows.into_rows();
    }
    let parts = words.chunks(64 * width).zip(words[width..].chunks(64 * width));
    for ((before, after), first) in parts.zip((0..).step_by(64)) {
        let pairs = before.chunks_exact(width).zip(after.chunks_exact(width));
        let mut changes = bits(width, pairs.map(|(before, after)| differ(before, after)));
        // Equal heads do not prove long strings equal, but the same origin does.
        for strings in block.strings.iter().filter(|strings| !strings.is_empty()) {
            let pairs = strings.origins[first..].iter().zip(&strings.origins[first + 1..]);
            changes |= bits_of(pairs.map(|(before, after)| before != after));
        }
        rows.add(first as u32 + 1, changes);
    }
    rows.into_rows()
}
