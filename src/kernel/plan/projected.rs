//! Takes from rows of the input what a plan needs of them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Decimal128Type, Int64Type};

use super::Plan;
use crate::aggregate::{POSITION_ROW_BITS, Source};
use crate::column::{Selection, contains, gather, gatherable, is_encoded, plain, set_rows, to_raw};
use crate::error::Result;
use crate::expr::Evaluation;
use crate::kernel::slices::Admission;

/// Rows of the input as the kernel needs them.
pub(in crate::kernel) struct Projected {
    pub rows: usize,
    /// The key columns. With windows, the slice is one more.
    pub keys: Vec<ArrayRef>,
    pub columns: Vec<ArrayRef>,
    /// The rows that count, unless all do.
    pub picked: Option<BooleanBuffer>,
    /// Whether the keys and columns are all the input's own, and so take no memory.
    pub is_in_place: bool,
}

impl Projected {
    pub fn gatherable_keys(&self) -> Result<Vec<ArrayRef>> {
        self.keys.iter().map(gatherable).collect()
    }

    /// Gives each column the one type that it has in all morsels, so that their rows can be joined.
    pub fn widen(&mut self, plan: &Plan) {
        for (column, _) in self
            .columns
            .iter_mut()
            .zip(&plan.sources)
            .filter(|(_, source)| matches!(source, Source::Addends(_)))
        {
            if let Some(counts) = column.as_primitive_opt::<Int64Type>() {
                *column =
                    to_raw(&(Arc::new(counts.unary::<_, Decimal128Type>(i128::from)) as ArrayRef));
            }
        }
    }

    /// Copies the rows that are picked.
    pub fn drop_unpicked(&mut self) -> Result<()> {
        let Some(picked) = self.picked.take() else { return Ok(()) };
        let rows = set_rows(&picked, 0..picked.len());
        (self.rows, self.is_in_place) = (rows.len(), false);
        self.keys = gather(&self.gatherable_keys()?, rows.clone())?;
        self.columns = gather(&self.columns, rows)?;
        Ok(())
    }
}

impl Plan {
    /// Projects `rows` of a batch from `start` on, the first of which is `first_row` of the input.
    pub(in crate::kernel) fn project(
        &self,
        batch: &[ArrayRef],
        start: usize,
        rows: usize,
        first_row: u64,
    ) -> Result<Projected> {
        let mut slots = self.start(batch, start..start + rows, first_row)?;
        let mut picked = slots.picked().filter(|picked| picked.count_set_bits() < rows);
        let (mut slices, mut kept) = (None, None);
        if let Some(windows) = &self.windows {
            let assigned =
                windows.assign(slots.column(windows.column), picked.take().as_ref(), first_row)?;
            (slices, kept) = (Some(Arc::new(Int64Array::from(assigned.0)) as ArrayRef), assigned.1);
        }
        // Skipping in place packs every row's key, so if few are picked, copying them costs less.
        let dropped =
            picked.take_if(|picked| !self.can_skip_in_place || picked.count_set_bits() < rows / 2);
        if let Some(kept) = kept.or_else(|| dropped.map(|picked| set_rows(&picked, 0..rows))) {
            slots.keep(kept, self.slots())?;
        }
        slots.finish()?;
        let kept = slots.kept().map_or(Selection::all(rows), Selection::Listed);
        let first = u64::from(self.source) << POSITION_ROW_BITS | first_row;
        let source = |source: &Source| match *source {
            Source::Column(slot) | Source::Addends(slot) => Ok(to_raw(&plain(slots.column(slot))?)),
            Source::Position => {
                Ok(Arc::new(UInt64Array::from(kept.map(|row| first + row as u64))) as _)
            }
        };
        let is_plain = |column: &ArrayRef| !contains(column.data_type(), &is_encoded);
        let is_own = |source: &Source| matches!(*source, Source::Column(at) if batch.get(at).is_some_and(is_plain));
        let is_own_key = |key: &ArrayRef| is_plain(key) || key.as_any_dictionary_opt().is_some();
        Ok(Projected {
            is_in_place: slices.is_none()
                && slots.kept().is_none()
                && self.sources.iter().all(is_own)
                && self.keys.iter().all(|(at, _)| batch.get(*at).is_some_and(is_own_key)),
            rows: kept.len(),
            keys: self
                .keys
                .iter()
                .map(|(slot, _)| slots.column(*slot).clone())
                .chain(slices)
                .collect(),
            columns: self.sources.iter().map(source).collect::<Result<_>>()?,
            picked,
        })
    }

    /// The program's slots that keys and aggregates read.
    fn slots(&self) -> impl Iterator<Item = usize> {
        let columns = self.sources.iter().filter_map(|source| {
            if let Source::Column(slot) | Source::Addends(slot) = source {
                Some(*slot)
            } else {
                None
            }
        });
        self.keys.iter().map(|(slot, _)| *slot).chain(columns)
    }

    fn start(
        &self,
        batch: &[ArrayRef],
        rows: Range<usize>,
        first_row: u64,
    ) -> Result<Evaluation<'_>> {
        let part = |whole: &ArrayRef| {
            if whole.len() == rows.len() {
                whole.clone()
            } else {
                whole.slice(rows.start, rows.len())
            }
        };
        self.program.start(batch.iter().map(part).collect(), rows.len(), first_row)
    }

    /// Finds what [`project`](Self::project) would refuse in a batch, or leave out of a stream. It computes
    /// `step` rows at a time.
    pub(in crate::kernel) fn admit(
        &self,
        batch: &[ArrayRef],
        first_row: u64,
        step: usize,
    ) -> Result<Admission> {
        let rows = batch.first().map_or(0, |column| column.len());
        if rows == 0 {
            return Ok(Admission::default());
        }
        if self.has_intervals || self.program.may_fail {
            for start in (0..rows).step_by(step) {
                let projected =
                    self.project(batch, start, step.min(rows - start), first_row + start as u64)?;
                self.has_intervals.then(|| self.prepare(&projected.columns)).transpose()?;
            }
        }
        let Some(slicer) = &self.windows else { return Ok(Admission::default()) };
        let admit =
            |picked: Option<&BooleanBuffer>| slicer.admit(&batch[slicer.column], picked, first_row);
        if !self.program.has_filter() {
            return admit(None);
        }
        // Only a stream counts rows, so others need the filter only to excuse one.
        let unfiltered = self.firing.is_none().then(|| admit(None).ok()).flatten();
        unfiltered
            .map_or_else(|| admit(self.start(batch, 0..rows, first_row)?.picked().as_ref()), Ok)
    }
}
