//! The arithmetic of windows, in the ticks of a time column.
//!
//! Every window function cuts time into numbered *slices* whose rows always share their windows.
//! The kernel groups by slice as by any key, and windows are made of slices afterwards:
//!
//! - a fixed or calendar window is one slice;
//! - a sliding window is a run of slices;
//! - sessions use slices one gap long, since two rows in such a slice are less than a gap apart.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use strength_reduce::StrengthReducedU64;

use super::calendar::Calendar;
use super::clock::Clock;
use super::function::{MAX_WINDOWS_PER_ROW, WindowFn};
use super::offset::Offset;
use super::value::narrow;
use crate::column::{Selection, span};
use crate::error::{Error, Result};

/// Windows `[offset + n * period, offset + n * period + size)`, numbered by `n`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Periodic {
    pub(super) size: i64,
    pub(super) period: i64,
    pub(super) offset: i64,
}

impl Periodic {
    fn new(clock: &Clock, size: Duration, period: Duration, offset: Offset) -> Result<Self> {
        let (is_early, offset) = (offset.nanos() < 0, offset.length());
        let mut grid = Self {
            size: clock.positive_ticks("size", size)?,
            period: clock.positive_ticks("period", period)?,
            offset: clock.ticks("offset", offset)?,
        };
        if is_early {
            grid.offset = (-grid.offset).rem_euclid(grid.period);
        } else if offset >= period {
            return Err(Error::argument(format!(
                "the window's offset, {offset:?}, must be less than the {period:?} between windows"
            )));
        }
        let overlap = (grid.size as u64).div_ceil(grid.period as u64);
        if overlap > MAX_WINDOWS_PER_ROW {
            return Err(Error::too_large(format!(
                "each row would lie in {overlap} sliding windows, and the limit is \
                 {MAX_WINDOWS_PER_ROW}; use a longer period"
            )));
        }
        Ok(grid)
    }

    /// Where within a period the windows end, if not at its edge. Each period is then two slices.
    pub(super) fn cut(&self) -> Option<i64> {
        Some(self.size % self.period).filter(|&cut| cut != 0)
    }

    /// The slices that make up a window.
    pub fn slices_of(&self, window: i64) -> RangeInclusive<i64> {
        let whole = self.size / self.period;
        match self.cut() {
            None => window..=window + (whole - 1),
            Some(_) => 2 * window..=2 * (window + whole),
        }
    }

    /// The slices that any of some windows has. The ends of the range may lie beyond all time.
    pub fn slices_of_all(&self, windows: &Range<i64>) -> Range<i64> {
        let (whole, each) =
            (i128::from(self.size / self.period), 1 + i128::from(self.cut().is_some()));
        let start = each * i128::from(windows.start);
        let end = each * (i128::from(windows.end) - 1 + whole) + (each - 1);
        narrow(start)..narrow(if windows.is_empty() { start } else { end })
    }

    /// The windows that hold a slice, of which there are none if it lies in a hole.
    pub fn windows_of(&self, slice: i64) -> RangeInclusive<i64> {
        let whole = self.size / self.period;
        match self.cut() {
            None => slice - (whole - 1)..=slice,
            Some(_) => (slice >> 1) + (slice & 1) - whole..=slice >> 1,
        }
    }

    pub(super) fn start(&self, window: i128) -> i128 {
        window * i128::from(self.period) + i128::from(self.offset)
    }

    /// The number of the last window that starts at or before `time`.
    fn floor(&self, time: i128) -> i128 {
        (time - i128::from(self.offset)).div_euclid(self.period.into())
    }

    /// The times all of whose windows lie within `bounds`.
    fn times_within(&self, bounds: &RangeInclusive<i64>) -> RangeInclusive<i64> {
        let low = i128::from(*bounds.start());
        let high = i128::from(*bounds.end());
        let size = i128::from(self.size);
        let first = self.floor(low - 1) + 1;
        let last = self.floor(high - size);
        let from = (self.start(first - 1) + size).max(self.start(first));
        let to = self.start(last + 1) - 1;
        from.clamp(low, high) as i64..=to.clamp(low, high - 1) as i64
    }

    fn slices(&self, times: &[i64], span: RangeInclusive<i64>) -> Vec<i64> {
        // Counting from the earliest period makes the division unsigned, and so a multiplication.
        let first = self.floor((*span.start()).into());
        let origin = self.start(first) as i64;
        let first = first as i64;
        let reach = (span.end().wrapping_sub(origin) as u64).max(self.period as u64);
        if self.cut().is_none() && reach < 1 << 48 {
            let quotient = small_quotients(self.period);
            let slice = |time: i64| first.wrapping_add(quotient(time.wrapping_sub(origin)));
            return Selection::all(times.len()).convert(times, slice);
        }
        let period = StrengthReducedU64::new(self.period as u64);
        let split = |time: i64| {
            let (periods, rest) =
                StrengthReducedU64::div_rem(time.wrapping_sub(origin) as u64, period);
            (first.wrapping_add(periods as i64), rest as i64)
        };
        let times = times.iter().copied().map(split);
        match self.cut() {
            None => times.map(|(period, _)| period).collect(),
            Some(cut) => times.map(|(period, rest)| 2 * period + i64::from(rest >= cut)).collect(),
        }
    }
}

/// From the earliest of some times to the latest.
pub(crate) fn span_of(times: &[i64]) -> RangeInclusive<i64> {
    let (earliest, latest) =
        if times.is_empty() { (i64::MAX, i64::MIN) } else { span(times, times.len()) };
    earliest..=latest
}

/// Divides in floats, four at a time, for numbers from 0 to 2^48. The dividend
/// is shifted so that the nearest integer is the floor, with far more to spare than rounding takes.
fn small_quotients(divisor: i64) -> impl Fn(i64) -> i64 {
    /// Floats near this are one apart, so their low bits count integers.
    const INTEGERS: f64 = (3_u64 << 51) as f64;
    let shift = (divisor - 1) as f64 / 2.0;
    let inverse = 1.0 / divisor as f64;
    move |dividend| {
        let dividend = f64::from_bits(INTEGERS.to_bits() + dividend as u64) - INTEGERS;
        ((dividend - shift) * inverse + INTEGERS).to_bits() as i64 - INTEGERS.to_bits() as i64
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Rule {
    Fixed(Periodic),
    Sliding(Periodic),
    Sessions { gap: i64 },
    Calendar(Calendar),
}

/// A window function, checked and fitted to a clock.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub rule: Rule,
    /// The times whose windows do not overflow. The methods below expect no others.
    pub times: RangeInclusive<i64>,
}

impl Grid {
    /// `None` for the global window, which needs no grid.
    pub fn new(window_fn: &WindowFn, clock: &Clock) -> Result<Option<Self>> {
        let rule = match window_fn {
            WindowFn::Global => return Ok(None),
            WindowFn::Fixed(w) => Rule::Fixed(Periodic::new(clock, w.size, w.size, w.offset)?),
            WindowFn::Sliding(w) => {
                Rule::Sliding(Periodic::new(clock, w.size, w.period, w.offset)?)
            }
            WindowFn::Sessions(w) => Rule::Sessions { gap: clock.positive_ticks("gap", w.gap)? },
            WindowFn::Calendar(w) => Rule::Calendar(Calendar::new(w, clock)?),
        };
        let times = match &rule {
            Rule::Fixed(grid) | Rule::Sliding(grid) => grid.times_within(&clock.bounds),
            Rule::Sessions { gap } => *clock.bounds.start()..=clock.bounds.end() - gap,
            Rule::Calendar(calendar) => calendar.times_within(&clock.bounds),
        };
        Ok(Some(Self { rule, times }))
    }

    /// The slice of each time. `span` is their [`span_of`].
    pub fn slices(&self, times: &[i64], span: RangeInclusive<i64>) -> Vec<i64> {
        match &self.rule {
            Rule::Fixed(grid) | Rule::Sliding(grid) => grid.slices(times, span),
            &Rule::Sessions { gap } => {
                Periodic { size: gap, period: gap, offset: 0 }.slices(times, span)
            }
            Rule::Calendar(calendar) => calendar.slices(times),
        }
    }

    pub fn slice(&self, time: i64) -> i64 {
        self.slices(&[time], time..=time)[0]
    }

    /// How slices make up windows, if those slide.
    pub fn sliding(&self) -> Option<Periodic> {
        match self.rule {
            Rule::Sliding(grid) => Some(grid),
            Rule::Calendar(Calendar { overlap: size @ 2.., .. }) => {
                Some(Periodic { size, period: 1, offset: 0 })
            }
            _ => None,
        }
    }

    /// The numbers of the windows that hold a slice. Not for sessions.
    pub fn windows_of(&self, slice: i64) -> RangeInclusive<i64> {
        self.sliding().map_or(slice..=slice, |grid| grid.windows_of(slice))
    }

    /// Whether both have the same windows, however they spell their zone.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.rule, &other.rule) {
            (Rule::Calendar(ours), Rule::Calendar(theirs)) => {
                ours.spelled_as(theirs).to_string() == theirs.to_string()
            }
            _ => self.to_string() == other.to_string(),
        }
    }

    /// The number of the first window that ends after `time`, as [`bounds`](Self::bounds) numbers them.
    pub fn first_ending_after(&self, time: i128) -> i64 {
        let number = match &self.rule {
            Rule::Fixed(grid) | Rule::Sliding(grid) => grid.floor(time - i128::from(grid.size)) + 1,
            Rule::Sessions { gap } => time - i128::from(*gap) + 1,
            Rule::Calendar(calendar) => {
                match i64::try_from(time).ok().filter(|time| self.times.contains(time)) {
                    Some(time) => (self.slice(time) + 1 - calendar.overlap).into(),
                    None => time.signum() * i128::from(i64::MAX),
                }
            }
        };
        narrow(number)
    }

    /// The numbers of the windows that hold a time, which lies in this slice.
    pub fn windows_at(&self, time: i64, slice: i64) -> RangeInclusive<i64> {
        self.windows_of(if let Rule::Sessions { .. } = self.rule { time } else { slice })
    }

    /// A window's length, or a session's gap. Calendar windows have no one length.
    pub fn length(&self) -> Option<i64> {
        match &self.rule {
            Rule::Fixed(grid) | Rule::Sliding(grid) => Some(grid.size),
            Rule::Sessions { gap } => Some(*gap),
            Rule::Calendar(_) => None,
        }
    }

    pub fn has_holes(&self) -> bool {
        matches!(&self.rule, Rule::Sliding(grid) if grid.size < grid.period)
    }

    /// The most windows that one row lies in.
    pub fn overlap(&self) -> usize {
        self.sliding().map_or(1, |grid| (grid.size as usize).div_ceil(grid.period as usize))
    }

    /// The starts and ends of numbered windows. A session of one row is numbered by its time.
    pub fn bounds(&self, windows: &[i64]) -> (Vec<i64>, Vec<i64>) {
        match &self.rule {
            Rule::Fixed(grid) | Rule::Sliding(grid) => {
                let starts = windows.iter().map(|&window| grid.start(window.into()) as i64);
                starts.map(|start| (start, start + grid.size)).unzip()
            }
            Rule::Sessions { gap } => windows.iter().map(|&time| (time, time + gap)).unzip(),
            Rule::Calendar(calendar) => calendar.bounds(windows),
        }
    }
}

/// This text is part of a question's fingerprint, so it must never change.
impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Rule::Fixed(Periodic { size, offset, .. }) => write!(f, "fixed({size}, {offset})"),
            Rule::Sliding(Periodic { size, period, offset }) => {
                write!(f, "sliding({size}, {period}, {offset})")
            }
            Rule::Sessions { gap } => write!(f, "sessions({gap})"),
            Rule::Calendar(calendar) => calendar.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::small_quotients;

    #[test]
    fn float_division_is_exact_on_both_sides_of_a_multiple() {
        const END: i64 = 1 << 48;
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let divisor = (rng.i64(..END).rem_euclid(END) >> rng.u32(..48)).max(1);
            let last = (END - 1) / divisor;
            for multiple in [0, 1, rng.i64(0..=last), last].map(|times| times * divisor) {
                for dividend in [multiple - 1, multiple, END - 1].map(|n| n.clamp(0, END - 1)) {
                    assert_eq!(small_quotients(divisor)(dividend), dividend / divisor);
                }
            }
        }
    }
}
