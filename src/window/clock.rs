//! The unit and the range of a time column.

use std::ops::RangeInclusive;
use std::time::Duration;

use arrow::datatypes::{DataType, TimeUnit};

use super::function::WindowFn;
use super::value::Timestamp;
use crate::error::{Error, Result};

/// How a time column counts.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    pub tick: Duration,
    /// The bounds that a window may have.
    pub(super) bounds: RangeInclusive<i64>,
    pub zone: Option<String>,
    pub(super) is_date: bool,
    /// Whether the times are readings of a clock that may be anywhere.
    pub(super) is_naive: bool,
}

impl Clock {
    pub fn of_column(name: &str, data_type: &DataType) -> Result<Self> {
        let (tick, zone) = match data_type {
            DataType::Timestamp(TimeUnit::Second, zone) => (Duration::from_secs(1), zone),
            DataType::Timestamp(TimeUnit::Millisecond, zone) => (Duration::from_millis(1), zone),
            DataType::Timestamp(TimeUnit::Microsecond, zone) => (Duration::from_micros(1), zone),
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => (Duration::from_nanos(1), zone),
            DataType::Date32 => (Duration::from_secs(86_400), &None),
            DataType::Date64 => (Duration::from_millis(1), &None),
            _ => {
                let reason = "windows need a timestamp or a date; cast it to one";
                return Err(Error::unsupported(name, data_type, reason));
            }
        };
        let bounds = match data_type {
            DataType::Date32 => i32::MIN.into()..=i32::MAX.into(),
            _ => i64::MIN..=i64::MAX,
        };
        let is_date = matches!(data_type, DataType::Date32 | DataType::Date64);
        Ok(Self {
            tick,
            bounds,
            zone: zone.as_deref().map(str::to_owned),
            is_date,
            is_naive: zone.is_none(),
        })
    }

    /// Beam's clock. A window's last instant stamps its result, so it must be a valid timestamp.
    /// Fixed windows are exempt, because Beam cuts them off at the end of the global window.
    pub fn of_pipeline(window_fn: &WindowFn) -> Self {
        let last_end = match window_fn {
            WindowFn::Fixed(_) => i64::MAX,
            _ => Timestamp::MAX.millis() + 1,
        };
        let tick = Duration::from_millis(1);
        let bounds = i64::MIN..=last_end;
        Self { tick, bounds, zone: None, is_date: false, is_naive: false }
    }

    pub fn wide_ticks(&self, what: &str, duration: Duration) -> Result<i128> {
        let tick = self.tick;
        // A Date64 counts milliseconds, but only whole days are valid.
        let unit = if self.is_date { Duration::from_secs(86_400) } else { tick };
        if !duration.as_nanos().is_multiple_of(unit.as_nanos()) {
            return Err(Error::argument(format!(
                "the {what}, {duration:?}, is not a whole number of the time column's \
                 unit, {unit:?}; round it, or cast the column to a finer unit"
            )));
        }
        Ok((duration.as_nanos() / tick.as_nanos()) as i128)
    }

    pub(super) fn ticks(&self, what: &str, duration: Duration) -> Result<i64> {
        i64::try_from(self.wide_ticks(&format!("window's {what}"), duration)?).map_err(|_| {
            Error::argument(format!("the window's {what}, {duration:?}, overflows the time column"))
        })
    }

    pub(super) fn positive_ticks(&self, what: &str, duration: Duration) -> Result<i64> {
        if duration.is_zero() {
            return Err(Error::argument(format!("the window's {what} must be more than zero")));
        }
        self.ticks(what, duration)
    }
}
