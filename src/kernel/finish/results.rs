//! Whole groups to batches of the answer: keys are decoded, and accumulators become results.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;

use crate::column::key_text;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::{Groups, assemble};

/// The batches of an answer or of state. After an error there are no more.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// `windows` are the numbers of the groups' windows, if those are not their slices.
pub fn batches_of(
    cx: &Context,
    groups: Groups,
    mut windows: Option<&[i64]>,
) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for part in groups.cut(cx, cx.batch_bytes())?.into_iter().filter(|part| part.len() > 0) {
        let own_windows = windows.as_mut().and_then(|rest| rest.split_off(..part.len()));
        batches.extend(finish_part(cx, part, own_windows)?);
    }
    Ok(batches)
}

fn finish_part(cx: &Context, groups: Groups, windows: Option<&[i64]>) -> Result<Vec<RecordBatch>> {
    let rows = groups.len();
    let mut columns = cx.encoder.columns(groups.keys)?;
    let slices = columns.split_off(cx.plan.keys.len());
    let mut results = Vec::with_capacity(groups.accs.len());
    for (accs, (field, _)) in groups.accs.into_iter().zip(&cx.plan.aggregates) {
        let finished = accs.finish();
        results.push(
            finished
                .map_err(|failure| failure.named(field.name(), |row| key_text(&columns, row)))?,
        );
    }
    if let Some(slicer) = &cx.plan.windows {
        let session_times = results.split_off(cx.plan.visible().len());
        let (starts, ends) = match (&session_times[..], windows) {
            ([first, last], _) => {
                (integers(&first[0]).to_vec(), slicer.grid.bounds(integers(&last[0])).1)
            }
            (_, Some(windows)) => slicer.grid.bounds(windows),
            (_, None) => slicer.grid.bounds(integers(&slices[0])),
        };
        columns.extend([slicer.array(starts)?, slicer.array(ends)?]);
    }
    assemble(&cx.schema, columns, results, rows)
}

fn integers(array: &ArrayRef) -> &[i64] {
    array.as_primitive::<Int64Type>().values()
}
