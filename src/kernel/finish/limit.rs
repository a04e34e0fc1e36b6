//! Ends an answer that is in order at its limit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::partition;

use super::results::Batches;
use crate::aggregate::Shift;
use crate::column::{batch, concat_parts, gather, key_text};
use crate::error::Result;
use crate::kernel::context::Context;

pub fn limited(cx: &Arc<Context>, mut batches: Batches, limit: usize) -> Batches {
    let cx = cx.clone();
    let mut left = limit;
    Box::new(std::iter::from_fn(move || {
        let next = (left > 0).then(|| batches.next())??.and_then(|whole| {
            let rows = left.min(whole.num_rows());
            left -= rows;
            finish_deferred(&cx, &whole.slice(0, rows))
        });
        Some(next.inspect_err(|_| left = 0))
    }))
}

/// Keeps the first rows of each window, of an answer that is in the order of its windows.
pub fn limited_by_window(cx: &Arc<Context>, batches: Batches, limit: usize) -> Batches {
    let (cx, mut window, mut left) = (cx.clone(), None, 0);
    let limit_batch = move |whole: Result<RecordBatch>| {
        let whole = whole?;
        let (starts, mut kept) = (whole.column(cx.plan.keys.len()), Vec::new());
        for rows in partition(std::slice::from_ref(starts))?.ranges() {
            let start = Some(starts.slice(rows.start, 1));
            if start != window {
                (window, left) = (start, limit);
            }
            kept.extend(rows.clone().take(left).map(|row| row as u32));
            left = left.saturating_sub(rows.len());
        }
        let rows = kept.len();
        finish_deferred(&cx, &batch(whole.schema(), gather(whole.columns(), kept)?, rows)?)
    };
    Box::new(
        batches.map(limit_batch).filter(|kept| !matches!(kept, Ok(kept) if kept.num_rows() == 0)),
    )
}

fn finish_deferred(cx: &Context, results: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = results.columns().to_vec();
    for (place, column) in cx.plan.deferred_columns() {
        let (field, aggregate) = &cx.plan.aggregates[place];
        let column = &mut columns[column];
        let key = |row| key_text(&results.columns()[..cx.plan.keys.len()], row);
        let finished = aggregate.clone().load(column, Shift::default())?.finish();
        let parts = finished.map_err(|failure| failure.named(field.name(), key))?;
        *column = concat_parts(&parts)?;
    }
    batch(cx.schema.clone(), columns, results.num_rows())
}
