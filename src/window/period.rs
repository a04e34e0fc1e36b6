//! A half-open range of time, which `between` asks of saved windows.

use std::ops::{Range, RangeInclusive};

use super::clock::Clock;
use super::grid::{Grid, Rule};
use super::value::{NANOS, narrow};
use crate::column::Zone;
use crate::error::{Error, Result};

/// No clock is further than this many seconds from UTC.
const MOST_AHEAD: i64 = 26 * 3600;

/// A time, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub nanos: i128,
    /// Whether the moment is a date or a reading of a clock, and not an instant.
    pub is_local: bool,
}

/// An end that is `None` is open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Period {
    pub start: Option<Moment>,
    pub end: Option<Moment>,
}

impl Period {
    /// Whether it may touch some seconds since 1970, in whichever zone its local times are read.
    pub fn may_touch(&self, seconds: &Range<i64>) -> bool {
        let second = |moment: Moment, sign: i64| {
            let slack = if moment.is_local { sign * MOST_AHEAD } else { 0 };
            moment.nanos + i128::from(slack) * NANOS
        };
        !seconds.is_empty()
            && self.start.is_none_or(|start| second(start, -1) < i128::from(seconds.end) * NANOS)
            && self.end.is_none_or(|end| second(end, 1) > i128::from(seconds.start) * NANOS)
    }

    /// The period in ticks. It fails if an end lies inside a window, which for sessions only their
    /// rows can tell.
    pub fn ticks(&self, grid: &Grid, clock: &Clock) -> Result<Range<i64>> {
        let edge = |moment: Option<Moment>, open, name| {
            let Some(moment) = moment else { return Ok(open) };
            let tick = clock.tick.as_nanos() as i128;
            let has_sessions = matches!(grid.rule, Rule::Sessions { .. });
            let as_edge = |nanos: i128| {
                let time = narrow(-(-nanos).div_euclid(tick));
                (has_sessions || nanos % tick == 0 && grid.has_edge_at(time)).then_some(time)
            };
            readings(moment, grid, clock)?.into_iter().find_map(as_edge).ok_or_else(|| {
                Error::argument(format!(
                    "the {name} of `between` cuts one of the saved windows, {grid}; give a time at \
                     which one of them begins"
                ))
            })
        };
        let ticks = edge(self.start, i64::MIN, "start")?..edge(self.end, i64::MAX, "end")?;
        if ticks.start > ticks.end {
            return Err(Error::argument("`between` ends before it starts"));
        }
        Ok(ticks)
    }
}

/// What a moment may mean to a time column, in nanoseconds: a local one is in the windows' zone.
fn readings(moment: Moment, grid: &Grid, clock: &Clock) -> Result<Vec<i128>> {
    let zone = match &grid.rule {
        Rule::Calendar(calendar) => calendar.zone.clone(),
        _ => Zone::new(clock.zone.as_deref().unwrap_or("UTC"), None)?,
    };
    let Moment { nanos, is_local } = moment;
    if !is_local && clock.is_naive && matches!(zone, Zone::Fixed(0)) {
        return Err(Error::argument(
            "the saved times have no zone, so give `between` dates or times without one",
        ));
    }
    let second = narrow(nanos.div_euclid(NANOS)).clamp(i64::MIN / 2, i64::MAX / 2);
    // Where the clocks change, either offset may be the one at which a window begins.
    let in_zone = |near: i64| nanos - i128::from(zone.ahead_at(near)) * NANOS;
    let local = [second - i64::from(zone.ahead_at(second)), second - MOST_AHEAD].map(in_zone);
    let as_it_stands = (!is_local || clock.is_naive).then_some(nanos);
    Ok(as_it_stands.into_iter().chain(local.into_iter().filter(|_| is_local)).collect())
}

impl Grid {
    /// Whole seconds since 1970 that hold these slices, and any session that their rows are in.
    pub fn seconds_of(&self, slices: &RangeInclusive<i64>, clock: &Clock) -> Range<i64> {
        let reach = 1 + i64::from(matches!(self.rule, Rule::Sessions { .. }));
        let nanos = |slice| i128::from(self.slice_start(slice)) * clock.tick.as_nanos() as i128;
        let (start, end) = (nanos(*slices.start()), nanos(slices.end().saturating_add(reach)));
        narrow(start.div_euclid(NANOS))..narrow(-(-end).div_euclid(NANOS))
    }
}
