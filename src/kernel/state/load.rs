//! State on its way into a kernel. All of it is checked before any is merged.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{FieldRef, Int64Type, Schema};

use super::header::Header;
use super::stream::Stored;
use crate::aggregate::Shift;
use crate::column::{cast_exactly, one_form, type_text};
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::partition::Handoff;
use crate::kernel::plan::Plan;
use crate::kernel::slices::SliceMerge;

/// About what reading one batch takes at its peak.
const READING_BYTES: usize = 1 << 24;

/// States that have been checked, and so can be merged without being refused halfway.
pub(crate) struct Checked<'a> {
    /// Each batch, with what places its rows after ours if both are of one source.
    batches: Vec<(&'a Stored<'a>, usize, Shift)>,
    /// Our own place in the input, after them.
    pub(in crate::kernel) next_row: u64,
    /// Kept, unless a memory limit means that they must be read again.
    groups: Option<Vec<Handoff>>,
    threads: usize,
}

impl<'a> Checked<'a> {
    /// Reads states through, for a kernel whose next row is `next_row`.
    pub(in crate::kernel) fn new(
        cx: &Context,
        mut next_row: u64,
        states: &'a [Stored<'a>],
    ) -> Result<Self> {
        let mut batches = Vec::new();
        for state @ Stored { header, .. } in states {
            check_order(&cx.plan, header)?;
            let (is_own, after) =
                (header.source == cx.plan.source, cx.plan.row_after(next_row, header.rows)?);
            let shift = Shift { source: header.source, rows: if is_own { next_row } else { 0 } };
            batches.extend(state.batches().map(|number| (state, number, shift)));
            next_row = if is_own { after } else { next_row };
        }
        let bytes: usize = states.iter().map(Stored::len).sum();
        let affordable =
            cx.budget.map_or(usize::MAX, |budget| (budget.limit / READING_BYTES).max(1));
        let threads = cx.threads_for(bytes as u64 / 8).min(affordable);
        let check = |&batch: &_| {
            let groups = read(cx, batch)?;
            cx.budget.is_none().then(|| Handoff::of_groups(cx, groups)).transpose()
        };
        let groups = cx.team.map(threads, &batches, check)?.into_iter().collect();
        Ok(Self { batches, next_row, groups, threads })
    }

    /// Gives `take` the groups, some batches at a time.
    pub(in crate::kernel) fn for_each(
        self,
        cx: &Context,
        mut take: impl FnMut(Vec<Handoff>) -> Result<()>,
    ) -> Result<()> {
        if let Some(groups) = self.groups {
            return take(groups);
        }
        let load = |&batch: &_| read(cx, batch).and_then(|groups| Handoff::of_groups(cx, groups));
        self.batches
            .chunks(self.threads)
            .try_for_each(|some| take(cx.team.map(self.threads, some, load)?))
    }
}

fn read(cx: &Context, (state, number, shift): (&Stored<'_>, usize, Shift)) -> Result<Groups> {
    let load = || {
        let saved = state.batch(number)?;
        let columns = conformed(cx, &*cx.state_schema()?, &state.header, &saved)?;
        check_times(&cx.plan, &columns)?;
        Groups::load(cx, &columns, saved.num_rows(), shift)
    };
    load().map_err(Error::in_state)
}

fn check_order(plan: &Plan, header: &Header) -> Result<()> {
    // Each piece would follow the one before, though their rows interleave.
    let is_shifted = header.is_piece && header.source == plan.source && header.rows > 0;
    let merges_slices = !matches!(plan.slice_merge(), SliceMerge::None);
    if is_shifted && merges_slices && plan.follows_input_order() {
        return Err(Error::state(format!(
            "it is a piece from this aggregator's own source, {}, so the order of its rows \
             would be lost; give the aggregator that merges pieces another source",
            plan.source
        )));
    }
    Ok(())
}

/// A saved batch's columns, as this format and this schema have them.
pub(in crate::kernel) fn conformed(
    cx: &Context,
    schema: &Schema,
    header: &Header,
    saved: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    if saved.num_columns() != schema.fields().len() {
        return Err(Error::state("it has the wrong number of columns"));
    }
    let mut columns = saved.columns().to_vec();
    for (column, (_, aggregate)) in columns.iter_mut().rev().zip(cx.plan.aggregates.iter().rev()) {
        *column = aggregate.upgrade(column, header.version)?;
    }
    columns.iter().zip(schema.fields()).map(|(column, field)| as_field(column, field)).collect()
}

/// Only forms and the names of nested fields may differ, as producers of Arrow disagree on them.
fn as_field(column: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    let found = column.data_type();
    let wanted = field.data_type();
    if found == wanted {
        return Ok(column.clone());
    }
    if one_form(&type_text(found)) != one_form(&type_text(wanted)) {
        let name = field.name();
        return Err(Error::state(format!("its column {name:?} has type {found}, not {wanted}")));
    }
    cast_exactly(field.name(), column, wanted)
}

pub(in crate::kernel) fn check_times(plan: &Plan, columns: &[ArrayRef]) -> Result<()> {
    let Some(grid) = plan.windows.as_ref().map(|slicer| &slicer.grid) else { return Ok(()) };
    let is_within = |column: &ArrayRef, allowed: &RangeInclusive<i64>| {
        let values = column.as_primitive::<Int64Type>().values();
        column.null_count() == 0 && values.iter().all(|value| allowed.contains(value))
    };
    let slices = grid.slice(*grid.times.start())..=grid.slice(*grid.times.end());
    let session_times = &columns[plan.keys.len() + 1 + plan.visible().len()..];
    if is_within(&columns[plan.keys.len()], &slices)
        && session_times.iter().all(|column| is_within(column, &grid.times))
    {
        return Ok(());
    }
    Err(Error::state("it has a window outside the range of time"))
}
