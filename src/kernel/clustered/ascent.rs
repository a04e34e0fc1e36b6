//! A morsel whose first key ascends, most of whose groups are then whole.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};

use super::whole::Span;
use crate::aggregate::Block;
use crate::column::{RowList, Scalar, ScalarColumn, Selection, gather};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Repeats;
use crate::kernel::plan::Projected;
use crate::kernel::sample::Sample;
use crate::kernel::table::Table;

/// With more rows a key than this there is little to merge, and finding the span is enough.
const MOST_ROWS_A_KEY: usize = 32;

pub struct Ascent {
    pub span: Span,
    /// The rows whose first key is greater than the one before. It is empty if such rows are few.
    steps: Vec<u32>,
}

impl Ascent {
    /// Examines the first key of some rows. `None` if that key is computed, has a null or is seen
    /// to fall.
    pub fn of(cx: &Context, batch: &[ArrayRef], rows: Range<usize>) -> Option<Self> {
        let (column, field) = cx.plan.keys.first()?;
        let key = batch.get(*column)?;
        if key.data_type() != field.data_type()
            || key.slice(rows.start, rows.len()).null_count() > 0
        {
            return None;
        }
        let key = ScalarColumn::new(Scalar::of(key.data_type())?, key);
        let mut steps = RowList::default();
        for start in (rows.start + 1..rows.end).step_by(cx.tuning.block_rows) {
            key.list_rises(
                start..rows.end.min(start + cx.tuning.block_rows),
                rows.start,
                &mut steps,
            )
            .then_some(())?;
            if MOST_ROWS_A_KEY * (steps.rows().len() + 1) < start - rows.start {
                return Some(Self { span: key.integer_span(rows), steps: Vec::new() });
            }
        }
        let code = |row: usize| key.codes((row..row + 1).into())[0];
        Some(Self { span: (code(rows.start), code(rows.end - 1)), steps: steps.into_rows() })
    }

    /// The rows strictly inside the span, counted from the morsel's first. `None` if they have so
    /// few keys that a table would pay.
    pub fn inner_rows(&self, cx: &Context) -> Option<Range<usize>> {
        let &[first, .., last] = &self.steps[..] else { return None };
        (self.steps.len() > cx.tuning.block_rows).then_some(first as usize..last as usize)
    }

    /// Folds the [inner rows](Self::inner_rows) into whole groups.
    pub fn fold(
        &self,
        cx: &Context,
        mut inner: Projected,
        sample: &mut Sample,
        stride: usize,
    ) -> Result<Groups> {
        inner.drop_unpicked()?;
        let inputs = cx.plan.prepare(&inner.columns)?;
        Ok(if inner.keys.len() > 1 || cx.plan.program.has_filter() {
            let keys = cx.encoder.pack_columns(&inner.keys, inner.rows)?;
            sample.offer(&keys, stride);
            let mut table = Table::new(Groups::empty(cx), self.steps.len());
            table.add_rows(cx, &keys, &inputs, Selection::all(inner.rows))?;
            table.into_groups()
        } else {
            // Each step begins a group, so no key is looked up.
            let starts = self.steps[..self.steps.len() - 1].iter().map(|step| step - self.steps[0]);
            let (runs, mut ids) = (Repeats::of_runs(starts.collect(), inner.rows), Vec::new());
            let count = runs.distinct.len();
            runs.expand(&counting(count), &mut ids);
            let keys = cx.encoder.pack_columns(&gather(&inner.keys, runs.distinct)?, count)?;
            let sampled = sample.choose(inner.rows, stride);
            sample.keep(&keys, Selection::Listed(&Selection::Listed(&sampled).pick(&ids)), stride);
            let mut accs = cx.plan.accumulators();
            for (accs, input) in accs.iter_mut().zip(&inputs) {
                accs.reserve(count);
                for (ids, start) in
                    ids.chunks(cx.tuning.block_rows).zip((0..).step_by(cx.tuning.block_rows))
                {
                    let block = Block::new(ids, Selection::Run { start, rows: ids.len() });
                    accs.update(ids[ids.len() - 1] as usize + 1, &block, input)?;
                }
                accs.settle(input)?;
            }
            Groups { keys, accs, may_repeat: false }
        })
    }
}
