//! The groups of windows that are due, to batches of a stream's answer.

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;

use super::results::{Labels, Results};
use super::select::{Cutoff, select};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::order::Order;

/// `given` says of each group whether a reader has had a pane of it, and is brought up to date.
pub fn pane_batches(
    cx: &Context,
    groups: Groups,
    labels: &Labels,
    mut given: &mut [bool],
) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for mut results in Results::parts(cx, groups, labels)? {
        let own;
        (own, given) = given.split_at_mut(results.len());
        if let Some(having) = &cx.plan.having {
            let mut passed = results.passing(cx, having)?;
            // A reader who holds a pane must learn that its aggregates no longer pass.
            if cx.plan.has_having_on_aggregates() {
                passed |= &BooleanBuffer::from(&*own);
            }
            passed.set_indices().for_each(|group| own[group] = true);
            results = results.keep_set(cx, &passed)?;
        } else {
            own.fill(true);
        }
        if let Some(Order { terms, window_limit: Some(limit @ 1..), .. }) = &cx.plan.order
            && results.is_of_one_window()
        {
            results = select(cx, results, &terms[1..], *limit, &Cutoff::default())?;
        }
        batches.extend(results.into_batches(cx)?);
    }
    Ok(batches)
}
