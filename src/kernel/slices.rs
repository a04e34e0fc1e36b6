//! From a column of times to the slices that rows are grouped by.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field};

use crate::column::{Scalar, ScalarColumn, Selection, plain, plain_type, set_rows};
use crate::error::{Error, Result};
use crate::window::{Grid, Periodic, Rule, span_of};

/// How the slices of one key become its windows.
#[derive(Clone, Copy)]
pub(super) enum SliceMerge {
    /// Each slice is a window.
    None,
    Sliding(Periodic),
    Sessions {
        gap: i64,
    },
}

/// Gives each row the number of its *slice*: a stretch of time whose rows share their windows.
pub(crate) struct Slicer {
    pub(super) column: usize,
    name: String,
    /// The plain type of the times.
    pub(super) data_type: DataType,
    pub grid: Grid,
    skips_nulls: bool,
    pub(super) merge: SliceMerge,
    /// Whether a row is copied into each of its windows, which then stand in place of slices.
    copies_rows: bool,
    /// In a stream, the number of the first window that has not expired. It moves only between
    /// pushes.
    pub(super) first_live: Option<AtomicI64>,
}

/// What a stream makes of some rows.
#[derive(Default)]
pub(crate) struct Admission {
    /// The rows' latest time, if `where` was not applied to them.
    pub latest_time: Option<i64>,
    /// The earliest end of a window that takes one of the rows.
    pub next_due: Option<i64>,
    pub missed_windows: u64,
    pub dropped: Vec<u32>,
}

impl Slicer {
    /// A slice goes into several sliding windows, so unless its accumulators `can_copy`, rows do.
    pub fn new(
        column: usize,
        field: &Field,
        grid: Grid,
        skips_nulls: bool,
        can_copy: bool,
    ) -> Self {
        let (merge, copies_rows) = match (&grid.rule, grid.sliding()) {
            (&Rule::Sessions { gap }, _) => (SliceMerge::Sessions { gap }, false),
            (_, Some(rule)) if can_copy => (SliceMerge::Sliding(rule), false),
            (_, sliding) => (SliceMerge::None, sliding.is_some()),
        };
        let data_type = plain_type(field.data_type());
        Self {
            column,
            name: field.name().clone(),
            data_type,
            grid,
            skips_nulls,
            merge,
            copies_rows,
            first_live: None,
        }
    }

    /// The most rows that [`assign`](Self::assign) makes of one.
    pub(super) fn copies(&self) -> usize {
        if self.copies_rows { self.grid.overlap() } else { 1 }
    }

    fn scalar(&self) -> Scalar {
        Scalar::of(&self.data_type).expect("a clock was made for it")
    }

    /// Calls `then` with the times that are `picked` and not null, with their rows unless that is
    /// all of them, and with their span. `first_row` is the first row's place in the input.
    fn checked<R>(
        &self,
        times: &ArrayRef,
        picked: Option<&BooleanBuffer>,
        first_row: u64,
        then: impl FnOnce(&[i64], Option<Vec<u32>>, RangeInclusive<i64>) -> R,
    ) -> Result<R> {
        let refuse = |row: usize, reason: String| Error::InvalidRow {
            row: first_row + row as u64,
            field: self.name.clone(),
            reason,
        };
        let array = plain(times)?;
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        if let Some(row) = nulls.filter(|_| !self.skips_nulls).and_then(|nulls| {
            (!nulls.inner())
                .set_indices()
                .find(|&row| picked.is_none_or(|picked| picked.value(row)))
        }) {
            return Err(refuse(
                row,
                "the timestamp is null; fill it, or ask to skip null timestamps".to_owned(),
            ));
        }
        let kept = NullBuffer::union(nulls, picked.cloned().map(NullBuffer::new).as_ref());
        let kept = kept.map(|kept| set_rows(kept.inner(), 0..kept.len()));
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

    /// Calls `then` with the times of some batches that are not null, whatever `where` says of them.
    pub(super) fn with_times<'a, R>(
        &self,
        columns: impl Iterator<Item = &'a ArrayRef>,
        then: impl FnOnce(Vec<&[i64]>) -> R,
    ) -> Result<R> {
        let present = |column: &ArrayRef| {
            let column = plain(column)?;
            Ok(if column.null_count() > 0 {
                filter(&column, &is_not_null(&column)?)?
            } else {
                column
            })
        };
        let arrays = columns.map(present).collect::<Result<Vec<_>>>()?;
        let columns =
            Vec::from_iter(arrays.iter().map(|array| ScalarColumn::new(self.scalar(), array)));
        let times = columns
            .iter()
            .zip(&arrays)
            .map(|(column, array)| column.integers(Selection::all(array.len())));
        let times: Vec<Cow<'_, [i64]>> = times.collect();
        Ok(then(times.iter().map(|times| &**times).collect()))
    }

    fn first_live(&self) -> Option<i64> {
        self.first_live.as_ref().map(|window| window.load(Relaxed))
    }

    /// Whether a window of a time in this span may have expired.
    fn reaches_expired(&self, span: &RangeInclusive<i64>) -> bool {
        self.first_live().is_some_and(|first_live| self.first_window(span) < first_live)
    }

    fn first_window(&self, span: &RangeInclusive<i64>) -> i64 {
        *self.grid.windows_at(*span.start(), self.grid.slice(*span.start())).start()
    }

    /// Finds what [`assign`](Self::assign) would refuse, and in a stream what it would leave out.
    pub(super) fn admit(
        &self,
        times: &ArrayRef,
        picked: Option<&BooleanBuffer>,
        first_row: u64,
    ) -> Result<Admission> {
        self.checked(times, picked, first_row, |times, kept, span| {
            let Some(first_live) = self.first_live().filter(|_| !times.is_empty()) else {
                return Admission::default();
            };
            let mut found = Admission {
                latest_time: picked.is_none().then_some(*span.end()),
                ..Admission::default()
            };
            let mut first_taker = None;
            if self.reaches_expired(&span) || self.grid.has_holes() {
                for (place, (&time, slice)) in
                    times.iter().zip(self.grid.slices(times, span)).enumerate()
                {
                    let (first, last) = self.grid.windows_at(time, slice).into_inner();
                    let taker = first.max(first_live);
                    found.missed_windows += taker.min(last + 1).saturating_sub(first).max(0) as u64;
                    if taker <= last {
                        first_taker = Some(taker.min(first_taker.unwrap_or(taker)));
                    } else if first <= last {
                        found.dropped.push(kept.as_ref().map_or(place as u32, |kept| kept[place]));
                    }
                }
            } else {
                first_taker = Some(self.first_window(&span));
            }
            found.next_due = first_taker.map(|window| self.grid.bounds(&[window]).1[0]);
            found
        })
    }

    /// The slices, and the row that each is for unless they are one a row.
    pub(super) fn assign(
        &self,
        times: &ArrayRef,
        picked: Option<&BooleanBuffer>,
        first_row: u64,
    ) -> Result<(Vec<i64>, Option<Vec<u32>>)> {
        self.checked(times, picked, first_row, |times, kept, span| {
            if times.is_empty() {
                return (Vec::new(), kept);
            }
            let loses_rows =
                self.reaches_expired(&span) || self.first_live.is_some() && self.grid.has_holes();
            let slices = self.grid.slices(times, span);
            if !self.copies_rows && !loses_rows {
                return (slices, kept);
            }
            let first_live = self.first_live().unwrap_or(i64::MIN);
            let (mut numbers, mut rows) =
                (Vec::with_capacity(times.len()), Vec::with_capacity(times.len()));
            for (place, (&time, slice)) in times.iter().zip(slices).enumerate() {
                let (first, last) = self.grid.windows_at(time, slice).into_inner();
                match first.max(first_live)..=last {
                    live if self.copies_rows => numbers.extend(live),
                    live if live.is_empty() => {}
                    _ => numbers.push(slice),
                }
                rows.resize(numbers.len(), kept.as_ref().map_or(place as u32, |kept| kept[place]));
            }
            (numbers, Some(rows))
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
