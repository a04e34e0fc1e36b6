//! How the windows of a stream fire.

use std::fmt;
use std::time::Duration;

use super::clock::Clock;
use crate::error::Result;

/// Makes a question a stream's, whose windows close as a watermark passes them. The rules are those
/// of Beam's default trigger; `docs/streams.md` has them all.
///
/// ```
/// use std::sync::Arc;
/// use std::time::Duration;
/// use keyfold::arrow::array::{ArrayRef, RecordBatch, TimestampSecondArray};
/// use keyfold::prelude::*;
///
/// let at = |seconds: Vec<i64>| {
///     RecordBatch::try_from_iter([("at", Arc::new(TimestampSecondArray::from(seconds)) as ArrayRef)])
/// };
/// let mut stream = GroupBy::all()
///     .window("at", FixedWindows::of(Duration::from_secs(10)))
///     .with_panes(Panes::new().with_allowed_lateness(Duration::from_secs(5)))
///     .aggregate("rows", Agg::count())
///     .start(at(vec![])?.schema())?;
/// stream.push(&at(vec![1, 12])?)?;
/// assert_eq!(stream.advance(10)?.num_rows(), 1);
/// stream.push(&at(vec![3])?)?;
/// let late = stream.advance(10)?.to_rows()?.remove(0);
/// assert_eq!([late.get("pane_index"), late.get("rows")], [Some(&1.into()), Some(&2.into())]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Panes {
    pub(crate) lateness: Duration,
    pub(crate) discards: bool,
    pub(crate) keeps_dropped: bool,
    pub(crate) idle: Option<Duration>,
}

impl Panes {
    /// One pane for each key and window. A row that comes after its window has fired is dropped.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps a window until the watermark is this far past its end. Late rows make more panes.
    pub fn with_allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness, ..self }
    }

    /// Once the source's time has stood still for this long, has
    /// [`advance_with_delay`](crate::Aggregator::advance_with_delay) move the watermark on by the
    /// clock. That expires no window, so a backlog makes late panes and loses no row.
    pub fn close_when_idle(self, idle: Duration) -> Self {
        Self { idle: Some(idle), ..self }
    }

    /// Gives a pane only the rows that were in no earlier one, in place of all of its window's.
    pub fn discarding(self) -> Self {
        Self { discards: true, ..self }
    }

    /// Keeps the rows that come too late, for [`take_dropped`](crate::Aggregator::take_dropped).
    pub fn keep_dropped(self) -> Self {
        Self { keeps_dropped: true, ..self }
    }
}

/// [`Panes`], fitted to a clock.
#[derive(Clone, Copy)]
pub(crate) struct Firing {
    /// The allowed lateness in ticks. It is wide, so that no sum with a time wraps.
    pub lateness: i128,
    pub discards: bool,
    pub idle: Option<Duration>,
    tick: Duration,
    /// The ticks in a second, or for dates in a day. A source's times may well be as coarse.
    pub unit: i64,
}

impl Firing {
    pub fn new(panes: &Panes, clock: &Clock) -> Result<Self> {
        Ok(Self {
            lateness: clock.wide_ticks("allowed lateness", panes.lateness)?,
            discards: panes.discards,
            idle: panes.idle,
            tick: clock.tick,
            unit: clock
                .ticks("unit", Duration::from_secs(if clock.is_date { 86_400 } else { 1 }))?,
        })
    }

    /// Whether a window may give more than one pane.
    pub fn refires(&self) -> bool {
        self.lateness > 0 || self.idle.is_some()
    }

    /// A duration in ticks, rounded down.
    pub fn ticks(&self, duration: Duration) -> i64 {
        (duration.as_nanos() / self.tick.as_nanos()).try_into().unwrap_or(i64::MAX)
    }
}

/// This text is part of a question's fingerprint, so it must never change.
impl fmt::Display for Firing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = if self.discards { "discarding" } else { "accumulating" };
        write!(f, "{mode} panes({})", self.lateness)
    }
}
