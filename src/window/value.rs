//! What an element carries beside its value.

use chrono::{DateTime, TimeZone, Utc};

use crate::error::{Error, Result};

/// The nanoseconds in a second.
pub(super) const NANOS: i128 = 1_000_000_000;

/// The nearest number that has 64 bits.
pub(crate) fn narrow(number: i128) -> i64 {
    number.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// An instant, in milliseconds since 1970 UTC.
///
/// An element's timestamp must lie from [`MIN`](Self::MIN) to [`MAX`](Self::MAX); the transform
/// that receives it checks that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Beam's "negative infinity": the timestamp of an element that was given none.
    pub const MIN: Self = Self(i64::MIN / 1000);
    /// Beam's "positive infinity".
    pub const MAX: Self = Self(i64::MAX / 1000);
    /// The last instant of the global window, a day before [`MAX`](Self::MAX).
    pub const END_OF_GLOBAL_WINDOW: Self = Self(Self::MAX.0 - 86_400_000);

    /// The instant this many milliseconds after 1970.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since 1970.
    pub const fn millis(self) -> i64 {
        self.0
    }
}

impl From<i64> for Timestamp {
    fn from(millis: i64) -> Self {
        Self(millis)
    }
}

/// The millisecond that holds the time.
impl<Z: TimeZone> From<DateTime<Z>> for Timestamp {
    fn from(time: DateTime<Z>) -> Self {
        Self(time.timestamp_millis())
    }
}

/// It fails outside chrono's 262,000 years, where the bounds of the global window lie.
impl TryFrom<Timestamp> for DateTime<Utc> {
    type Error = Error;

    fn try_from(time: Timestamp) -> Result<Self> {
        let refuse = || Error::argument(format!("{time:?} is outside the range of DateTime"));
        Self::from_timestamp_millis(time.0).ok_or_else(refuse)
    }
}

/// The one window that holds all of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalWindow;

/// The window `[start, end)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IntervalWindow {
    start: Timestamp,
    end: Timestamp,
}

impl IntervalWindow {
    /// The window from `start` up to, but without, `end`.
    pub fn new(start: impl Into<Timestamp>, end: impl Into<Timestamp>) -> Self {
        Self { start: start.into(), end: end.into() }
    }

    /// The first instant.
    pub fn start(self) -> Timestamp {
        self.start
    }

    /// The first instant after the window.
    pub fn end(self) -> Timestamp {
        self.end
    }
}

/// The window that an element lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Window {
    /// All of time.
    Global,
    /// A span of time.
    Interval(IntervalWindow),
}

impl Window {
    /// The window's last instant, with which a combine stamps its results.
    pub fn max_timestamp(self) -> Timestamp {
        match self {
            Self::Global => Timestamp::END_OF_GLOBAL_WINDOW,
            Self::Interval(window) => Timestamp(window.end.0.saturating_sub(1)),
        }
    }

    /// The window's span, unless it is the global window.
    pub fn interval(self) -> Option<IntervalWindow> {
        match self {
            Self::Global => None,
            Self::Interval(window) => Some(window),
        }
    }
}

impl From<GlobalWindow> for Window {
    fn from(_: GlobalWindow) -> Self {
        Self::Global
    }
}

impl From<IntervalWindow> for Window {
    fn from(window: IntervalWindow) -> Self {
        Self::Interval(window)
    }
}

/// When a pane fired, relative to the end of its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Timing {
    /// Before the window ended.
    Early,
    /// The pane fired as its window ended.
    OnTime,
    /// The pane fired after its window ended.
    Late,
    /// No grouping produced the element.
    Unknown,
}

/// Which firing of its window an element came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PaneInfo {
    is_first: bool,
    is_last: bool,
    timing: Timing,
    index: i64,
    on_time_index: i64,
}

impl PaneInfo {
    /// The pane of an element that no grouping produced.
    pub const NO_FIRING: Self = Self::new(true, true, Timing::Unknown, 0, 0);
    /// The pane of every result of a grouping.
    pub const ON_TIME_AND_ONLY_FIRING: Self = Self::new(true, true, Timing::OnTime, 0, 0);

    /// A pane with these properties, in the order of Beam's `PaneInfo.createPane`.
    pub const fn new(
        is_first: bool,
        is_last: bool,
        timing: Timing,
        index: i64,
        on_time_index: i64,
    ) -> Self {
        Self { is_first, is_last, timing, index, on_time_index }
    }

    /// Whether this is its window's first pane.
    pub fn is_first(self) -> bool {
        self.is_first
    }

    /// Whether this is its window's last pane.
    pub fn is_last(self) -> bool {
        self.is_last
    }

    /// When it fired.
    pub fn timing(self) -> Timing {
        self.timing
    }

    /// Its number among its window's panes, from 0.
    pub fn index(self) -> i64 {
        self.index
    }

    /// Its number among the panes that were not early, or -1 if it was.
    pub fn on_time_index(self) -> i64 {
        self.on_time_index
    }
}

/// A value and its event time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimestampedValue<T> {
    pub(crate) value: T,
    pub(crate) timestamp: Timestamp,
}

impl<T> TimestampedValue<T> {
    /// Pairs a value with a timestamp, or with milliseconds since 1970.
    pub fn of(value: T, timestamp: impl Into<Timestamp>) -> Self {
        Self { value, timestamp: timestamp.into() }
    }

    /// The value.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Takes the value out.
    pub fn into_value(self) -> T {
        self.value
    }

    /// The event time.
    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }
}

/// A value with its event time, its windows and its pane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowedValue<T, W = Window> {
    pub(crate) value: T,
    pub(crate) timestamp: Timestamp,
    pub(crate) windows: Vec<W>,
    pub(crate) pane: PaneInfo,
}

impl<T, W> WindowedValue<T, W> {
    /// A value that counts once in each of `windows`.
    pub fn of(
        value: T,
        timestamp: impl Into<Timestamp>,
        windows: impl IntoIterator<Item = W>,
        pane: PaneInfo,
    ) -> Self {
        Self { value, timestamp: timestamp.into(), windows: windows.into_iter().collect(), pane }
    }

    /// The value.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Takes the value out.
    pub fn into_value(self) -> T {
        self.value
    }

    /// The event time.
    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }

    /// The windows. An element that was read from a collection has exactly one.
    pub fn windows(&self) -> &[W] {
        &self.windows
    }

    /// The pane.
    pub fn pane(&self) -> PaneInfo {
        self.pane
    }
}
