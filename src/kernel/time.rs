//! From a column of times to the slices that rows are grouped by.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use crate::column::{Scalar, ScalarColumn, Selection, plain};
use crate::error::{Error, Result};
use crate::window::{Grid, span_of};

pub(crate) struct Windows {
    pub column: usize,
    pub name: String,
    /// The plain type of the times.
    pub data_type: DataType,
    pub grid: Grid,
    pub skips_nulls: bool,
    /// Whether rows are grouped by window and not by slice, because an accumulator cannot be copied.
    pub copies_rows: bool,
}

impl Windows {
    fn scalar(&self) -> Scalar {
        Scalar::of(&self.data_type).expect("a clock was made for it")
    }

    /// Calls `then` with the times that are not null, their rows if those are not all, and their
    /// span. `number` is the first row's in the input.
    fn checked<R>(
        &self,
        times: &ArrayRef,
        number: u64,
        then: impl FnOnce(&[i64], Option<Vec<u32>>, RangeInclusive<i64>) -> R,
    ) -> Result<R> {
        let refuse = |row: usize, reason: String| Error::InvalidRow {
            row: number + row as u64,
            field: self.name.clone(),
            reason,
        };
        let array = plain(times)?;
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        if let Some(row) = nulls
            .filter(|_| !self.skips_nulls)
            .and_then(|nulls| nulls.iter().position(|valid| !valid))
        {
            return Err(refuse(
                row,
                "the timestamp is null; fill it, or ask to skip null timestamps".to_owned(),
            ));
        }
        let kept = nulls.map(|nulls: &NullBuffer| {
            nulls.valid_indices().map(|row| row as u32).collect::<Vec<_>>()
        });
        let column = ScalarColumn::new(self.scalar(), &array);
        let times: Cow<'_, [i64]> =
            column.integers(kept.as_deref().map_or(Selection::all(array.len()), Selection::Listed));
        let span = span_of(&times);
        let allowed = &self.grid.times;
        if !(allowed.contains(span.start()) && allowed.contains(span.end()))
            && let Some(place) = times.iter().position(|time| !allowed.contains(time))
        {
            let reason = format!(
                "a window of the timestamp {} would reach past the range of time",
                times[place]
            );
            return Err(refuse(kept.map_or(place, |kept| kept[place] as usize), reason));
        }
        Ok(then(&times, kept, span))
    }

    pub(super) fn check(&self, times: &ArrayRef, number: u64) -> Result<()> {
        self.checked(times, number, |_, _, _| ())
    }

    /// The slices, and the row that each is for unless they are one a row.
    pub(super) fn assign(
        &self,
        times: &ArrayRef,
        number: u64,
    ) -> Result<(Vec<i64>, Option<Vec<u32>>)> {
        self.checked(times, number, |times, kept, span| {
            let slices = if times.is_empty() { Vec::new() } else { self.grid.slices(times, span) };
            if !self.copies_rows {
                return (slices, kept);
            }
            let row = |place: usize| kept.as_ref().map_or(place as u32, |kept| kept[place]);
            let copies = |(place, &slice)| {
                self.grid.windows_of(slice).map(move |window| (window, row(place)))
            };
            let (windows, rows) = slices.iter().enumerate().flat_map(copies).unzip();
            (windows, Some(rows))
        })
    }

    /// Times as a column of their type.
    pub(super) fn array(&self, times: Vec<i64>) -> Result<ArrayRef> {
        let scalar = self.scalar();
        scalar.decode(
            &self.data_type,
            times.into_iter().map(|time| scalar.code(time.into())).collect(),
            None,
        )
    }
}
