//! State on its way into a kernel. All of it is checked before any is merged.

use std::io::{Read, Seek};
use std::ops::RangeInclusive;
use std::path::Path;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{FieldRef, Int64Type, Schema};

use super::format::{Header, read};
use crate::aggregate::{Shift, Source};
use crate::column::{cast_exactly, one_form, type_text};
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::plan::{Plan, row_after};
use crate::kernel::slices::SliceMerge;

/// State that has been checked, and so can be merged without being refused halfway.
pub(crate) struct Checked {
    /// See [`Header::input`].
    pub input: Option<RecordBatch>,
    /// Places the state's rows after ours, if both are of one source.
    shift: Shift,
    /// The rows by which it moves our own place in the input on.
    pub(in crate::kernel) own_rows: u64,
    /// Kept, unless a memory limit means that it must be read again.
    groups: Option<Vec<Groups>>,
}

impl Checked {
    /// Reads verified state through, for a kernel whose next row is `next_row`.
    pub(in crate::kernel) fn new(
        cx: &Context,
        question: &str,
        next_row: u64,
        input: impl Read + Seek,
        path: &Path,
    ) -> Result<Self> {
        let (header, batches) = read(input, path)?;
        check_header(&cx.plan, question, &header)?;
        row_after(next_row, header.rows)?;
        let is_own = header.source == cx.plan.source;
        let shift = Shift { source: header.source, rows: if is_own { next_row } else { 0 } };
        let schema = cx.plan.state_schema()?;
        let mut kept = cx.budget.is_none().then(Vec::new);
        for batch in batches {
            let groups =
                load(cx, &schema, &header, shift, &batch?).map_err(|error| match error {
                    Error::InvalidState { .. } => error,
                    other => Error::state(other),
                })?;
            if let Some(kept) = &mut kept {
                kept.push(groups);
            }
        }
        Ok(Self {
            input: header.input,
            shift,
            own_rows: if is_own { header.rows } else { 0 },
            groups: kept,
        })
    }

    /// Gives `take` the groups, a batch at a time. `input` is what was checked.
    pub(in crate::kernel) fn for_each(
        self,
        cx: &Context,
        input: impl Read + Seek,
        path: &Path,
        mut take: impl FnMut(Groups) -> Result<()>,
    ) -> Result<()> {
        if let Some(groups) = self.groups {
            return groups.into_iter().try_for_each(take);
        }
        let schema = cx.plan.state_schema()?;
        let (header, mut batches) = read(input, path)?;
        batches.try_for_each(|batch| take(load(cx, &schema, &header, self.shift, &batch?)?))
    }
}

fn check_header(plan: &Plan, question: &str, header: &Header) -> Result<()> {
    if one_form(&header.question) != one_form(question) {
        let theirs = &header.question;
        return Err(Error::state(format!(
            "it is for another question, {theirs:?}, and this one is {question:?}; \
             both need the same keys, aggregates and types, which one declared schema ensures"
        )));
    }
    // Each piece would follow the one before, though their rows interleave.
    let is_shifted = header.is_piece && header.source == plan.source && header.rows > 0;
    let merges_slices = !matches!(plan.slice_merge(), SliceMerge::None);
    if is_shifted && merges_slices && plan.sources.contains(&Source::Position) {
        return Err(Error::state(format!(
            "it is a piece from this aggregator's own source, {}, so the order of its rows \
             would be lost; give the aggregator that merges pieces another source",
            plan.source
        )));
    }
    Ok(())
}

fn load(
    cx: &Context,
    schema: &Schema,
    header: &Header,
    shift: Shift,
    saved: &RecordBatch,
) -> Result<Groups> {
    if saved.num_columns() != schema.fields().len() {
        return Err(Error::state("it has the wrong number of columns"));
    }
    let mut columns = saved.columns().to_vec();
    if header.input.is_none() {
        for (column, (_, aggregate)) in
            columns.iter_mut().rev().zip(cx.plan.aggregates.iter().rev())
        {
            *column = aggregate.upgrade(column)?;
        }
    }
    let columns = columns.iter().zip(schema.fields());
    let columns =
        columns.map(|(column, field)| as_field(column, field)).collect::<Result<Vec<_>>>()?;
    check_times(&cx.plan, &columns)?;
    Groups::load(cx, &columns, saved.num_rows(), shift)
}

/// Only forms and the names of nested fields may differ, as producers of Arrow disagree on them.
fn as_field(column: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    let found = column.data_type();
    let wanted = field.data_type();
    if one_form(&type_text(found)) != one_form(&type_text(wanted)) {
        let name = field.name();
        return Err(Error::state(format!("its column {name:?} has type {found}, not {wanted}")));
    }
    cast_exactly(field.name(), column, wanted)
}

fn check_times(plan: &Plan, columns: &[ArrayRef]) -> Result<()> {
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
