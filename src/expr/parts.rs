//! The parts of a time, as the clocks of its zone show them.

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use super::exact::{narrow, words};
use super::program::Slot;
use crate::column::{Selection, Zone, stored_unit};
use crate::error::Result;

const DAY: i64 = 86_400;
/// The calendar repeats after 400 years, which have this many days.
const CYCLE_DAYS: i64 = 146_097;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Year,
    Month,
    Day,
    Weekday,
    Hour,
    Minute,
    Date,
}

impl Part {
    pub fn name(self) -> &'static str {
        ["year", "month", "day", "weekday", "hour", "minute", "date"][self as usize]
    }

    /// The type of this part, if times of the given type have it.
    pub(super) fn data_type(self, time: &DataType) -> Option<DataType> {
        use DataType::*;
        match (self, time) {
            (_, Null) => Some(Null),
            (Self::Date, Date32 | Date64 | Timestamp(..)) => Some(Date32),
            (_, Date32 | Date64 | Timestamp(..))
            | (Self::Hour | Self::Minute, Time32(_) | Time64(_)) => Some(Int64),
            _ => None,
        }
    }

    /// A function that takes this part from the counts of a type of time.
    pub(super) fn reader(self, time: &DataType) -> Result<impl Fn(&Slot) -> Slot + use<>> {
        let zone = match time {
            DataType::Timestamp(_, Some(zone)) => Zone::new(zone, None)?,
            _ => Zone::Fixed(0),
        };
        let unit = stored_unit(time);
        Ok(move |ticks: &Slot| {
            let counts = words(ticks).expect("times have 64 bits");
            // With a constant for each unit, no row takes a division.
            let all = Selection::all(counts.len());
            let mut values = match unit {
                (factor, 0) => all.convert(counts, |count| count.wrapping_mul(factor.into())),
                (_, 3) => all.convert(counts, |count| count.div_euclid(1_000)),
                (_, 6) => all.convert(counts, |count| count.div_euclid(1_000_000)),
                _ => all.convert(counts, |count| count.div_euclid(1_000_000_000)),
            };
            for value in &mut values {
                let local = value.rem_euclid(DAY) + i64::from(zone.ahead_at(*value));
                *value =
                    self.of(value.div_euclid(DAY) + local.div_euclid(DAY), local.rem_euclid(DAY));
            }
            let is_past =
                |row: usize| i32::try_from(values[row]).is_err() && ticks.array.is_valid(row);
            let failed =
                (self == Self::Date).then(|| BooleanBuffer::collect_bool(values.len(), is_past));
            failed
                .into_iter()
                .fold(narrow(values.into(), ticks.array.nulls().cloned()), Slot::failing)
        })
    }

    /// This part of a time, given as a day since 1970 and a second of that day.
    #[inline(always)]
    fn of(self, day: i64, second: i64) -> i64 {
        let date = || {
            NaiveDate::from_epoch_days(day.rem_euclid(CYCLE_DAYS) as i32)
                .expect("it is before 2370")
        };
        match self {
            Self::Year => i64::from(date().year()) + 400 * day.div_euclid(CYCLE_DAYS),
            Self::Month => date().month().into(),
            Self::Day => date().day().into(),
            Self::Weekday => (day + 3).rem_euclid(7) + 1,
            Self::Hour => second / 3600,
            Self::Minute => second / 60 % 60,
            Self::Date => day,
        }
    }
}
