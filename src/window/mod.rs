//! Event time: timestamps, windows, panes and the functions that assign windows.
//!
//! Windows are half-open, `[start, end)`. Fixed and sliding ones align to 1970 UTC, also before it.

mod calendar;
mod clock;
mod coarser;
mod function;
mod grid;
mod offset;
mod panes;
mod period;
mod record;
mod value;

#[doc(no_inline)]
pub use chrono::Weekday;

pub(crate) use self::clock::Clock;
pub(crate) use self::coarser::Reslicer;
pub(crate) use self::function::CalendarUnit;
pub use self::function::{
    CalendarWindows, FixedWindows, GlobalWindows, MAX_WINDOWS_PER_ROW, Sessions, SlidingWindows,
    WindowFn,
};
pub(crate) use self::grid::{Grid, Periodic, Rule, span_of};
pub use self::offset::Offset;
pub(crate) use self::panes::Firing;
pub use self::panes::Panes;
pub(crate) use self::period::{Moment, Period};
pub(crate) use self::record::WindowRecord;
pub(crate) use self::value::narrow;
pub use self::value::{
    GlobalWindow, IntervalWindow, PaneInfo, Timestamp, TimestampedValue, Timing, Window,
    WindowedValue,
};
