//! Takes from rows of the input what a plan needs of them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, UInt64Array};
use arrow::buffer::BooleanBuffer;

use super::Plan;
use crate::aggregate::{POSITION_ROW_BITS, Source};
use crate::column::{contains, gather, is_encoded, plain, set_rows, to_raw};
use crate::condition::passing;
use crate::error::Result;
use crate::kernel::slices::Admission;

/// Rows of the input as the kernel needs them.
pub(in crate::kernel) struct Projected {
    pub rows: usize,
    /// With windows, the slice is one more key.
    pub keys: Vec<ArrayRef>,
    pub columns: Vec<ArrayRef>,
    /// The rows that count, unless all do.
    pub picked: Option<BooleanBuffer>,
    /// Whether its keys and columns are all the input's own, and so take no memory.
    pub is_in_place: bool,
}

impl Projected {
    /// Without runs, as copies of rows could be more than their ends can count.
    pub fn gatherable_keys(&self) -> Result<Vec<ArrayRef>> {
        let decoded = |key: &ArrayRef| match key.as_any_dictionary_opt() {
            Some(_) => Ok(key.clone()),
            None => plain(key),
        };
        self.keys.iter().map(decoded).collect()
    }

    fn keep(&mut self, rows: Vec<u32>) -> Result<()> {
        (self.rows, self.is_in_place) = (rows.len(), false);
        self.keys = gather(&self.gatherable_keys()?, rows.clone())?;
        self.columns = gather(&self.columns, rows)?;
        Ok(())
    }

    /// Copies the rows that are picked.
    pub fn drop_unpicked(&mut self) -> Result<()> {
        self.picked.take().map_or(Ok(()), |picked| self.keep(set_rows(&picked, 0..picked.len())))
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
        let column = |column: usize| match &batch[column] {
            whole if whole.len() == rows => whole.clone(),
            whole => whole.slice(start, rows),
        };
        let first = u64::from(self.source) << POSITION_ROW_BITS | first_row;
        let is_tested = self.filter.is_some() || !self.tests.is_empty();
        let tested = Vec::from_iter((0..batch.len()).filter(|_| is_tested).map(column));
        let outcomes = self.tests.outcomes(&tested)?;
        let source = |source: &Source| match *source {
            Source::Column(index) => Ok(to_raw(&plain(&column(index))?)),
            Source::Position => {
                Ok(Arc::new(UInt64Array::from_iter_values(first..first + rows as u64)) as _)
            }
            Source::Test(place) => Ok(Arc::new(outcomes[place].clone()) as _),
        };
        let picked = self.filter.as_ref().map(|test| test(&tested)).transpose()?.map(passing);
        let count = picked.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
        let is_plain = |column: &ArrayRef| !contains(column.data_type(), &is_encoded);
        let is_own =
            |source: &Source| matches!(*source, Source::Column(at) if is_plain(&batch[at]));
        let is_own_key = |key: &ArrayRef| is_plain(key) || key.as_any_dictionary_opt().is_some();
        let mut projected = Projected {
            is_in_place: self.windows.is_none()
                && self.sources.iter().all(is_own)
                && self.keys.iter().all(|(at, _)| is_own_key(&batch[*at])),
            rows,
            keys: self.keys.iter().map(|(index, _)| column(*index)).collect(),
            columns: self.sources.iter().map(source).collect::<Result<_>>()?,
            picked: picked.filter(|_| count < rows),
        };
        if let Some(windows) = &self.windows {
            let picked = projected.picked.take();
            let (slices, kept) =
                windows.assign(&column(windows.column), picked.as_ref(), first_row)?;
            kept.into_iter().try_for_each(|kept| projected.keep(kept))?;
            projected.keys.push(Arc::new(Int64Array::from(slices)));
        }
        // Every row's key would be packed, which for few costs more than copying those.
        if !self.can_skip_in_place || count < rows / 2 {
            projected.drop_unpicked()?;
        }
        Ok(projected)
    }

    /// Finds what [`project`](Self::project) would refuse in a batch, or leave out of a stream.
    pub(in crate::kernel) fn admit(&self, batch: &[ArrayRef], first_row: u64) -> Result<Admission> {
        match batch.first().map_or(0, |column| column.len()) {
            0 => return Ok(Admission::default()),
            rows if self.has_intervals => {
                self.prepare(&self.project(batch, 0, rows, first_row)?.columns)?;
            }
            _ if self.tests_may_refuse => {
                self.tests.outcomes(batch)?;
                self.filter.iter().try_for_each(|test| test(batch).map(drop))?;
            }
            _ => {}
        }
        let Some(slicer) = &self.windows else { return Ok(Admission::default()) };
        let admit =
            |picked: Option<&BooleanBuffer>| slicer.admit(&batch[slicer.column], picked, first_row);
        let Some(filter) = &self.filter else { return admit(None) };
        // Only a stream counts rows, so others need the filter only to excuse one.
        let unfiltered = self.firing.is_none().then(|| admit(None).ok()).flatten();
        unfiltered.map_or_else(|| admit(Some(&passing(filter(batch)?))), Ok)
    }
}
