//! Cuts batches into morsels.

use std::collections::VecDeque;

use crate::kernel::context::Context;
use crate::kernel::rows::Rows;
use crate::kernel::slices::Slicer;
use crate::schedule::Length;

/// Rows that are worked on together: some of one batch, or all of several small ones.
pub struct Morsel<'a> {
    pub batches: &'a [Rows],
    pub start: usize,
    pub rows: usize,
    /// About the bytes that the rows take.
    pub bytes: usize,
    /// The first row's place in the whole input.
    pub first_row: u64,
}

/// What the morsels of one push have in common.
#[derive(Clone, Copy)]
pub struct Round {
    pub workers: usize,
    pub length: Length,
    pub direct_bits: u32,
    pub sample_stride: usize,
    /// Whether the input stays as it is until the run has ended.
    pub is_lasting: bool,
}

/// The morsels of batches that begin at `first_row` of the input.
pub fn cut<'a>(
    cx: &Context,
    mut rest: &'a [Rows],
    most_rows: usize,
    mut first_row: u64,
) -> VecDeque<Morsel<'a>> {
    let copies = cx.plan.windows.as_ref().map_or(1, Slicer::copies);
    let most_rows = (most_rows / copies).max(1);
    let mut queue = VecDeque::new();
    while !rest.is_empty() {
        let batches;
        (batches, rest) = rest.split_at(joinable(cx, rest, most_rows, copies).max(1));
        let rows: usize = batches.iter().map(|batch| batch.count).sum();
        let bytes: usize = batches.iter().map(|batch| batch.bytes).sum();
        let morsels = rows.div_ceil(most_rows).max(cx.memory.morsels(rows, bytes, copies)).max(1);
        let step = rows.div_ceil(morsels).max(1);
        queue.extend((0..rows).step_by(step).map(|start| Morsel {
            batches,
            start,
            rows: step.min(rows - start),
            bytes: bytes / morsels,
            first_row: first_row + start as u64,
        }));
        first_row += rows as u64;
    }
    queue
}

/// How many of the first batches are small, and fit one morsel together.
fn joinable(cx: &Context, batches: &[Rows], most_rows: usize, copies: usize) -> usize {
    let small_rows = cx.tuning.joined_rows;
    let mut rows = 0;
    let mut bytes = 0;
    let fits = |batch: &&Rows| {
        rows += batch.count;
        bytes += batch.bytes;
        batch.count < small_rows
            && batch.is_plain()
            && rows <= most_rows.min(2 * small_rows)
            && cx.memory.morsels(rows, bytes, copies) <= 1
    };
    batches.iter().take_while(fits).count()
}
