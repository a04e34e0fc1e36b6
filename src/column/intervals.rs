//! Intervals, which have months, days and a time of day, and so no one length.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, IntervalDayTimeArray, IntervalMonthDayNanoArray, IntervalYearMonthArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalDayTime, IntervalMonthDayNano, IntervalUnit};

use crate::error::Result;

pub(crate) const DAY_NANOS: i128 = 86_400_000_000_000;

/// Intervals of any unit, in the one that has every part.
pub(crate) fn interval_parts(intervals: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    Ok(cast(intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?.as_primitive().clone())
}

/// An interval's length in nanoseconds, with a day as 24 hours and a month as 30 days.
pub(crate) fn interval_length(interval: IntervalMonthDayNano) -> i128 {
    let days = 30 * i128::from(interval.months) + i128::from(interval.days);
    days * DAY_NANOS + i128::from(interval.nanoseconds)
}

/// The nanoseconds in the least part of a unit's intervals.
pub(crate) fn interval_tick(unit: IntervalUnit) -> i128 {
    if unit == IntervalUnit::DayTime { 1_000_000 } else { 1 }
}

/// Intervals of months, days and nanoseconds, or the place of the first that `unit` cannot hold.
pub(crate) fn interval_array(
    unit: IntervalUnit,
    parts: impl Iterator<Item = [i128; 3]>,
) -> Result<ArrayRef, usize> {
    fn each<T>(
        parts: impl Iterator<Item = [i128; 3]>,
        interval: impl Fn([i128; 3]) -> Option<T>,
    ) -> Result<Vec<T>, usize> {
        parts.enumerate().map(|(place, parts)| interval(parts).ok_or(place)).collect()
    }
    let narrow = |part: i128| i32::try_from(part).ok();
    Ok(match unit {
        IntervalUnit::YearMonth => {
            Arc::new(IntervalYearMonthArray::from(each(parts, |[months, ..]| narrow(months))?))
        }
        IntervalUnit::DayTime => {
            Arc::new(IntervalDayTimeArray::from(each(parts, |[_, days, nanos]| {
                Some(IntervalDayTime::new(narrow(days)?, narrow(nanos / interval_tick(unit))?))
            })?))
        }
        IntervalUnit::MonthDayNano => {
            Arc::new(IntervalMonthDayNanoArray::from(each(parts, |[months, days, nanos]| {
                Some(IntervalMonthDayNano::new(
                    narrow(months)?,
                    narrow(days)?,
                    nanos.try_into().ok()?,
                ))
            })?))
        }
    })
}
