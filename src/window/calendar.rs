//! Windows that follow a calendar in a time zone.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use chrono::{Datelike, NaiveDate, Weekday};
use hashbrown::HashMap;

use super::clock::Clock;
use super::function::{CalendarUnit, CalendarWindows};
use super::value::{NANOS, narrow};
use crate::column::{Zone, is_same_zone, is_utc};
use crate::error::{Error, Result};

const DAY: i64 = 86_400;
/// Keeps every window's bounds among the dates that chrono knows.
const MAX_COUNT: u32 = 10_000;
/// Keeps times among the dates that chrono knows: about 100,000 years either side of 1970.
const MAX_SECONDS: i128 = 3_000_000_000_000;
const MAX_OFFSET: Duration = Duration::from_secs(366 * DAY as u64);
const FIRST_DAY_OF_1970: Weekday = Weekday::Thu;

/// Numbered stretches of a calendar. Each is a window, unless windows slide.
#[derive(Clone, Debug)]
pub(crate) struct Calendar {
    unit: CalendarUnit,
    /// The units in a stretch.
    count: i64,
    /// The stretches in a window.
    pub(super) overlap: i64,
    start_day: Weekday,
    /// The seconds after local midnight at which a day begins.
    offset: i64,
    pub(super) zone: Zone,
    zone_name: String,
    tick_nanos: i128,
}

impl Calendar {
    pub(super) fn new(windows: &CalendarWindows, clock: &Clock) -> Result<Self> {
        if !(1..=MAX_COUNT).contains(&windows.count) {
            let count = windows.count;
            let reason = format!("a calendar window takes 1 to {MAX_COUNT} units, not {count}");
            return Err(Error::argument(reason));
        }
        let period = windows.period.unwrap_or(windows.count);
        if !windows.count.is_multiple_of(period) {
            return Err(Error::argument(format!(
                "calendar windows of {} units can start every so many as divide that, not every {period}",
                windows.count
            )));
        }
        if windows.start_day != Weekday::Mon && windows.unit != CalendarUnit::Weeks {
            return Err(Error::argument("only weeks take a day to start on"));
        }
        if clock.is_date && windows.zone.is_some() {
            let reason = "dates have no time of day, so calendar windows over them take no zone";
            return Err(Error::argument(reason));
        }
        let name = windows.zone.as_deref().or(clock.zone.as_deref()).unwrap_or("UTC");
        let zone = Zone::new(name, windows.zone_rules.as_deref())?;
        if clock.is_naive
            && !windows.assumes_utc
            && !matches!(zone, Zone::Fixed(0))
            && !is_utc(name)
        {
            return Err(Error::argument(format!(
                "the timestamps have no zone, so they may be in UTC or in {name:?} already; if they \
                 are local times leave the time zone out, and if they are UTC ask to `assume_utc`"
            )));
        }
        let offset = windows.offset.length();
        clock.ticks("offset", offset)?;
        if offset > MAX_OFFSET || offset.subsec_nanos() > 0 {
            return Err(Error::argument(format!(
                "a calendar window's offset is whole seconds, and at most 366 days, not {offset:?}"
            )));
        }
        Ok(Self {
            offset: (windows.offset.nanos() / NANOS) as i64,
            unit: windows.unit,
            count: period.into(),
            overlap: (windows.count / period).into(),
            start_day: windows.start_day,
            zone,
            zone_name: name.to_owned(),
            tick_nanos: clock.tick.as_nanos() as i128,
        })
    }

    /// How long before 1970 the first week began.
    fn days_before_1970(&self) -> i64 {
        FIRST_DAY_OF_1970.days_since(self.start_day).into()
    }

    fn local_day(&self, second: i64) -> i64 {
        (second + i64::from(self.zone.ahead_at(second)) - self.offset).div_euclid(DAY)
    }

    fn window_of_day(&self, day: i64) -> i64 {
        let date = NaiveDate::from_epoch_days(day as i32).expect("within MAX_SECONDS");
        let years = i64::from(date.year()) - 1970;
        let units = match self.unit {
            CalendarUnit::Days => day,
            CalendarUnit::Weeks => (day + self.days_before_1970()).div_euclid(7),
            CalendarUnit::Months => years * 12 + i64::from(date.month0()),
            CalendarUnit::Years => years,
        };
        units.div_euclid(self.count)
    }

    fn first_day(&self, window: i64) -> i64 {
        let units = window * self.count;
        let months = match self.unit {
            CalendarUnit::Days => return units,
            CalendarUnit::Weeks => return units * 7 - self.days_before_1970(),
            CalendarUnit::Months => units,
            CalendarUnit::Years => units * 12,
        };
        let year = 1970 + months.div_euclid(12);
        let month = 1 + months.rem_euclid(12);
        let date = NaiveDate::from_ymd_opt(year as i32, month as u32, 1);
        date.expect("within MAX_SECONDS and MAX_COUNT").to_epoch_days().into()
    }

    /// The second at which a window's first day begins. It is found by bisection, because clocks
    /// may skip midnight or pass it twice.
    fn start_second(&self, window: i64) -> i64 {
        let day = self.first_day(window);
        let on_the_clock = day * DAY + self.offset;
        let (mut before, mut start) = (on_the_clock - DAY, on_the_clock + DAY);
        while start - before > 1 {
            let middle = before.midpoint(start);
            *(if self.local_day(middle) >= day { &mut start } else { &mut before }) = middle;
        }
        // An offset may name a time that the clocks pass twice, and the day begins at the first.
        let first = on_the_clock - i64::from(self.zone.ahead_at(on_the_clock - DAY));
        if self.offset != 0 && self.local_day(first) >= day { start.min(first) } else { start }
    }

    pub(super) fn start(&self, window: i64) -> i64 {
        narrow(i128::from(self.start_second(window)) * NANOS / self.tick_nanos)
    }

    fn window_of(&self, time: i64) -> i64 {
        let second = (i128::from(time) * self.tick_nanos).div_euclid(NANOS);
        let second = second.clamp(-MAX_SECONDS, MAX_SECONDS) as i64;
        let window = self.window_of_day(self.local_day(second));
        // Where clocks go back across midnight, the bounds decide and not the local date.
        match second {
            _ if second < self.start_second(window) => window - 1,
            _ if second >= self.start_second(window + 1) => window + 1,
            _ => window,
        }
    }

    pub(super) fn times_within(&self, bounds: &RangeInclusive<i64>) -> RangeInclusive<i64> {
        let first = self.window_of(*bounds.start());
        let last = self.window_of(*bounds.end());
        self.start(first + self.overlap)..=self.start(last + 1 - self.overlap).saturating_sub(1)
    }

    pub(super) fn slices(&self, times: &[i64]) -> Vec<i64> {
        // Zone look-ups are slow and windows are few, so each is worked out once.
        let mut known = BTreeMap::new();
        let mut span = 0..0;
        let mut window = 0;
        let slice = |&time: &i64| {
            if !span.contains(&time) {
                (span, window) = match known.range(..=time).next_back() {
                    Some((&start, &(end, window))) if time < end => (start..end, window),
                    _ => {
                        let window = self.window_of(time);
                        let start = self.start(window);
                        let end = self.start(window + 1);
                        known.insert(start, (end, window));
                        (start..end, window)
                    }
                };
            }
            window
        };
        times.iter().map(slice).collect()
    }

    pub(super) fn bounds(&self, windows: &[i64]) -> (Vec<i64>, Vec<i64>) {
        let mut known = HashMap::new();
        let mut start = |window| *known.entry(window).or_insert_with(|| self.start(window));
        windows.iter().map(|&window| (start(window), start(window + self.overlap))).unzip()
    }

    /// This calendar, under the name that another has for the same zone.
    pub(super) fn spelled_as(&self, other: &Self) -> Self {
        let is_same = is_same_zone(&self.zone_name, &other.zone_name);
        Self { zone_name: if is_same { other } else { self }.zone_name.clone(), ..self.clone() }
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.unit {
            CalendarUnit::Days => "days",
            CalendarUnit::Weeks => "weeks",
            CalendarUnit::Months => "months",
            CalendarUnit::Years => "years",
        };
        write!(f, "{unit}({}, {})", self.count * self.overlap, self.zone_name)?;
        if self.overlap > 1 {
            write!(f, " every {}", self.count)?;
        }
        if self.start_day != Weekday::Mon {
            write!(f, " from {}", self.start_day)?;
        }
        if self.offset == 0 { Ok(()) } else { write!(f, " moved by {}s", self.offset) }
    }
}
