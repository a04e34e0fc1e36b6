//! Window functions as users describe them. [`Grid`](super::Grid) checks and applies them.

use std::path::PathBuf;
use std::time::Duration;

use chrono::Weekday;
use serde::{Deserialize, Serialize};

use super::offset::Offset;

/// The most sliding windows that one row may lie in.
pub const MAX_WINDOWS_PER_ROW: u64 = 1_000_000;

/// Puts every element in the one global window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GlobalWindows;

/// Back-to-back windows of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct FixedWindows {
    pub(super) size: Duration,
    pub(super) offset: Offset,
}

impl FixedWindows {
    /// Windows of this size, which must not be zero.
    pub fn of(size: Duration) -> Self {
        Self { size, offset: Offset::default() }
    }

    /// Starts each window this much later, or earlier. The offset must be less than the size.
    pub fn with_offset(self, offset: impl Into<Offset>) -> Self {
        Self { offset: offset.into(), ..self }
    }
}

/// Windows of one size that start once a period, and so may overlap.
///
/// If the period is longer than the size, a row between two windows lies in none and is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct SlidingWindows {
    pub(super) size: Duration,
    pub(super) period: Duration,
    pub(super) offset: Offset,
}

impl SlidingWindows {
    /// Windows of this size. Without [`every`](Self::every) the period is Beam's default: the
    /// longest of an hour, a minute and a second that is below the size, or else a millisecond.
    pub fn of(size: Duration) -> Self {
        let period = [3600, 60, 1].map(Duration::from_secs).into_iter().find(|&unit| unit < size);
        Self { size, period: period.unwrap_or(Duration::from_millis(1)), offset: Offset::default() }
    }

    /// Starts a window this often.
    pub fn every(self, period: Duration) -> Self {
        Self { period, ..self }
    }

    /// Starts each window this much later, or earlier. The offset must be less than the period.
    pub fn with_offset(self, offset: impl Into<Offset>) -> Self {
        Self { offset: offset.into(), ..self }
    }
}

/// One window, `[first, last + gap)`, for each burst of a key's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sessions {
    pub(super) gap: Duration,
}

impl Sessions {
    /// Rows less than `gap` apart share a session; rows exactly that far apart do not.
    pub fn with_gap_duration(gap: Duration) -> Self {
        Self { gap }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CalendarUnit {
    Days,
    Weeks,
    Months,
    Years,
}

/// Days, weeks, months or years from local midnight, however long daylight saving makes them.
///
/// Windows of several units are counted from 1970. Weeks start on Monday unless told otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct CalendarWindows {
    pub(super) unit: CalendarUnit,
    pub(super) count: u32,
    pub(super) period: Option<u32>,
    pub(super) start_day: Weekday,
    pub(super) offset: Offset,
    pub(super) zone: Option<String>,
    pub(super) assumes_utc: bool,
    pub(super) zone_rules: Option<PathBuf>,
}

impl CalendarWindows {
    fn of(count: u32, unit: CalendarUnit) -> Self {
        Self {
            unit,
            count,
            period: None,
            start_day: Weekday::Mon,
            offset: Offset::default(),
            zone: None,
            assumes_utc: false,
            zone_rules: None,
        }
    }

    /// Windows of `count` days.
    pub fn days(count: u32) -> Self {
        Self::of(count, CalendarUnit::Days)
    }

    /// Windows of `count` weeks.
    pub fn weeks(count: u32) -> Self {
        Self::of(count, CalendarUnit::Weeks)
    }

    /// Windows of `count` months.
    pub fn months(count: u32) -> Self {
        Self::of(count, CalendarUnit::Months)
    }

    /// Windows of `count` years.
    pub fn years(count: u32) -> Self {
        Self::of(count, CalendarUnit::Years)
    }

    /// Starts a window once in so many of its units, so that windows overlap: `days(7).every(1)` is a
    /// sliding week of local days. The period must divide the count.
    pub fn every(self, period: u32) -> Self {
        Self { period: Some(period), ..self }
    }

    /// Starts weeks on this day. Other units take none but Monday.
    pub fn with_start_day(self, start_day: Weekday) -> Self {
        Self { start_day, ..self }
    }

    /// Follows this zone, such as `"America/New_York"` or `"+05:30"`, in place of the column's own
    /// zone or UTC. Dates take no zone, and timestamps without one need [`assume_utc`](Self::assume_utc).
    pub fn with_time_zone(self, zone: impl Into<String>) -> Self {
        Self { zone: Some(zone.into()), ..self }
    }

    /// Says that timestamps without a zone are in UTC, so that they can follow another zone's calendar.
    /// If they are local times already, leave the zone out.
    pub fn assume_utc(self) -> Self {
        Self { assumes_utc: true, ..self }
    }

    /// Starts each window this much later on the local clock, or earlier, in whole seconds and by at
    /// most 366 days. Days with an offset of six hours run from 06:00 to 06:00 all year.
    pub fn with_offset(self, offset: impl Into<Offset>) -> Self {
        Self { offset: offset.into(), ..self }
    }

    /// Reads a named zone from this folder of TZif files, such as `/usr/share/zoneinfo`, in place
    /// of the rules that are built in.
    pub fn with_zone_rules(self, folder: impl Into<PathBuf>) -> Self {
        Self { zone_rules: Some(folder.into()), ..self }
    }
}

/// Any window function. Each converts into this, so it rarely needs naming.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WindowFn {
    /// See [`GlobalWindows`].
    #[default]
    Global,
    /// See [`FixedWindows`].
    Fixed(FixedWindows),
    /// See [`SlidingWindows`].
    Sliding(SlidingWindows),
    /// See [`Sessions`].
    Sessions(Sessions),
    /// See [`CalendarWindows`].
    Calendar(CalendarWindows),
}

impl WindowFn {
    pub(crate) fn assumes_utc(&self) -> bool {
        matches!(self, Self::Calendar(windows) if windows.assumes_utc)
    }

    pub(crate) fn assume_utc_if_zoned(&mut self) {
        if let Self::Calendar(windows) = self {
            windows.assumes_utc |= windows.zone.is_some();
        }
    }

    pub(crate) fn take_zone_rules_of(&mut self, other: &Self) {
        if let (Self::Calendar(ours), Self::Calendar(theirs)) = (self, other) {
            ours.zone_rules.clone_from(&theirs.zone_rules);
        }
    }
}

impl From<GlobalWindows> for WindowFn {
    fn from(_: GlobalWindows) -> Self {
        Self::Global
    }
}

macro_rules! into_window_fn {
    ($($windows:ty => $variant:ident),*) => {$(
        impl From<$windows> for WindowFn {
            fn from(windows: $windows) -> Self {
                Self::$variant(windows)
            }
        }
    )*};
}

into_window_fn!(
    FixedWindows => Fixed, SlidingWindows => Sliding, Sessions => Sessions, CalendarWindows => Calendar
);
