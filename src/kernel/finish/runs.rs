//! Merges sorted runs, which lie on disk if the answer is too large for memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow_select::interleave::interleave_record_batch;

use super::results::Batches;
use super::sort::{row_bytes, sort_batch, sort_keys};
use crate::column::{ByteColumn, batch, compact};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::memory::Stay;
use crate::kernel::strategy::Strategy;

/// Merges batches that are each sorted.
pub fn merge_sorted(cx: &Arc<Context>, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    match batches.len() {
        ..=1 => Ok(batches),
        _ => Merge::new(cx, batches.into_iter().map(in_memory).collect())?.collect(),
    }
}

fn in_memory(batch: RecordBatch) -> Batches {
    Box::new(std::iter::once(Ok(batch)))
}

/// Sorts each batch and moves it to disk, and merges them from there.
pub fn sort_on_disk(cx: &Arc<Context>, mut batches: Batches) -> Result<Batches> {
    cx.strategies.note(Strategy::SortOnDisk);
    let mut runs = Vec::new();
    while let some = batches.by_ref().take(cx.most_threads()).collect::<Result<Vec<_>>>()?
        && !some.is_empty()
    {
        let run = |batch: RecordBatch| spilled(cx, in_memory(sort_batch(cx, &batch)?));
        runs.extend(cx.team.map(cx.most_threads(), some, run)?);
    }
    while runs.len() > cx.tuning.sort_fan_in {
        let merged = Merge::new(cx, runs.drain(..cx.tuning.sort_fan_in).collect())?;
        runs.push(spilled(cx, reporting(cx, merged))?);
    }
    Ok(reporting(cx, Merge::new(cx, runs)?))
}

/// No wave runs during a long merge, so it tells the caller itself how far it is.
fn reporting(cx: &Arc<Context>, merge: Merge) -> Batches {
    let cx = cx.clone();
    let batches = merge.map(move |batch| cx.team.report_progress().and(batch));
    Box::new(batches.scan(false, |has_failed, batch| {
        (!std::mem::replace(has_failed, batch.is_err())).then_some(batch)
    }))
}

/// Moves a run to disk, in small batches.
fn spilled(cx: &Arc<Context>, run: Batches) -> Result<Batches> {
    let mut chunks = Vec::new();
    for whole in run {
        let whole = whole?;
        let step =
            (2 * cx.memory.waiting_bytes() / cx.tuning.sort_fan_in / row_bytes(&whole)).max(1);
        for start in (0..whole.num_rows()).step_by(step) {
            let part = whole.slice(start, step.min(whole.num_rows() - start));
            chunks.push(cx.memory.spill.write(
                &batch(
                    part.schema(),
                    part.columns().iter().map(compact).collect::<Result<_>>()?,
                    part.num_rows(),
                )?,
                Stay::Short,
                None,
            )?);
        }
    }
    let cx = cx.clone();
    Ok(Box::new(chunks.into_iter().map(move |chunk| cx.memory.spill.read(&chunk))))
}

/// A run's current batch, and the next row of it.
struct Cursor {
    rest: Batches,
    batch: RecordBatch,
    keys: ByteColumn,
    row_bytes: usize,
    row: usize,
}

impl Cursor {
    fn open(cx: &Context, mut rest: Batches) -> Result<Option<Self>> {
        let Some(batch) = rest.next().transpose()? else { return Ok(None) };
        Ok(Some(Self {
            rest,
            keys: sort_keys(cx, &batch)?,
            row_bytes: row_bytes(&batch),
            batch,
            row: 0,
        }))
    }
}

struct Merge {
    cx: Arc<Context>,
    cursors: Vec<Cursor>,
}

impl Merge {
    fn new(cx: &Arc<Context>, runs: Vec<Batches>) -> Result<Self> {
        let cursors = runs.into_iter().filter_map(|run| Cursor::open(cx, run).transpose());
        Ok(Self { cx: cx.clone(), cursors: cursors.collect::<Result<_>>()? })
    }

    /// Takes rows until the batch is full or a cursor needs its next one.
    fn step(&mut self) -> Result<RecordBatch> {
        let cx = &*self.cx;
        let cursors = &self.cursors;
        let at = |run: usize, row: usize| Reverse((cursors[run].keys.value(row), run, row));
        let mut heap: BinaryHeap<_> =
            (0..cursors.len()).map(|run| at(run, cursors[run].row)).collect();
        let mut picks = Vec::new();
        let mut bytes = 0;
        while let Some(mut least) = heap.peek_mut() {
            let Reverse((_, run, row)) = *least;
            picks.push((run, row));
            bytes += cursors[run].row_bytes;
            if row + 1 == cursors[run].batch.num_rows()
                || picks.len() == cx.tuning.output_rows
                || bytes >= cx.batch_bytes()
            {
                break;
            }
            *least = at(run, row + 1);
        }
        drop(heap);
        let sources: Vec<_> = cursors.iter().map(|cursor| &cursor.batch).collect();
        let merged = loop {
            match interleave_record_batch(&sources, &picks) {
                // The rows that were picked are larger than their batches' average.
                Err(ArrowError::OffsetOverflowError(_)) if picks.len() > 1 => {
                    picks.truncate(picks.len() / 2)
                }
                merged => break merged?,
            }
        };
        picks.iter().for_each(|&(run, _)| self.cursors[run].row += 1);
        if let Some(run) =
            self.cursors.iter().position(|cursor| cursor.row == cursor.batch.num_rows())
        {
            let next = Cursor::open(cx, self.cursors.swap_remove(run).rest)?;
            self.cursors.extend(next);
        }
        Ok(merged)
    }
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.cursors.is_empty()).then(|| self.step().inspect_err(|_| self.cursors.clear()))
    }
}
