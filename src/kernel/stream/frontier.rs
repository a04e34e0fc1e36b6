//! The latest time that a stream believes, from which `advance_with_delay` counts back.
//!
//! It *climbs* through the times of each push, in steps no longer than a *reach*. Rows beyond that
//! are *ahead*: a bad clock, or the first after a gap. Only a second push that has moved on too
//! shows that it was a gap. Believing too little delays a pane, and too much loses rows for good.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::window::Firing;

/// A push of so many rows shows how its times are spread, and outvotes a few bad ones.
const MANY_ROWS: usize = 16;
/// A stream that has had fewer may have had nothing but bad ones.
const FEW_ROWS: u64 = 4;
const SAMPLED: usize = 64;
/// The reach of a push of few rows is so many windows, within these bounds.
const WINDOWS_A_REACH: i64 = 4;
const SHORTEST_REACH: Duration = Duration::from_secs(30);
const LONGEST_REACH: Duration = Duration::from_secs(15 * 60);
/// No clock that is right is further ahead of UTC.
const WIDEST_ZONE: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Frontier {
    pub time: Option<i64>,
    /// The rows that were too far ahead to be believed when they came.
    pub rows_ahead: u64,
    rows_believed: u64,
    /// That of the last advance.
    pub delay: i64,
    /// What the last push had ahead.
    lead: Option<Lead>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Lead {
    /// How far those rows climb from among the earliest of them.
    time: i64,
    /// If the push had little else, those rows and the ones of such pushes just before it.
    moved_rows: u64,
}

/// The times of one push, in parts.
pub(crate) struct Times<'a> {
    pub parts: Vec<&'a [i64]>,
    pub latest: i64,
}

impl Times<'_> {
    fn len(&self) -> usize {
        self.parts.iter().map(|part| part.len()).sum()
    }

    fn all(&self) -> impl Iterator<Item = i64> {
        self.parts.iter().flat_map(|part| part.iter().copied())
    }

    /// In order. The stride is odd, so that rows which alternate are both seen.
    fn sample(&self) -> Vec<i64> {
        let (stride, mut place) = ((self.len() / SAMPLED) | 1, 0);
        let mut sample = Vec::with_capacity(2 * SAMPLED);
        for part in &self.parts {
            while let Some(&time) = part.get(place) {
                sample.push(time);
                place += stride;
            }
            place -= part.len();
        }
        sample.sort_unstable();
        sample
    }

    /// In order.
    fn after(&self, time: i64) -> Vec<i64> {
        let mut later = Vec::from_iter(self.all().filter(|&other| other > time));
        later.sort_unstable();
        later
    }
}

fn climb(from: i64, sorted: &[i64], reach: i64) -> i64 {
    sorted.iter().fold(
        from,
        |top, &time| if time <= top.saturating_add(reach) { top.max(time) } else { top },
    )
}

impl Frontier {
    /// Of a stream that believed every row.
    pub fn at(time: Option<i64>) -> Self {
        Self { time, rows_believed: if time.is_some() { u64::MAX } else { 0 }, ..Self::default() }
    }

    /// How far behind a row may be and yet be sure of its windows.
    fn slack(&self, firing: &Firing) -> i64 {
        self.delay.saturating_add(firing.lateness.min(i64::MAX.into()) as i64)
    }

    /// The reach of rows that are too few to show their spread.
    fn loose_reach(&self, firing: &Firing, window: Option<i64>) -> i64 {
        let by_windows = window.map_or(i64::MAX, |length| length.saturating_mul(WINDOWS_A_REACH));
        let by_windows =
            by_windows.clamp(firing.ticks(SHORTEST_REACH), firing.ticks(LONGEST_REACH));
        by_windows.max(self.slack(firing).saturating_mul(2)).max(firing.unit)
    }

    /// Takes in a push that has rows. `floor` is a time that the caller has vouched for.
    pub fn note(
        &mut self,
        times: &Times<'_>,
        firing: &Firing,
        window: Option<i64>,
        floor: Option<i64>,
    ) {
        let (count, loose, sample) =
            (times.len(), self.loose_reach(firing, window), times.sample());
        let quartile = |number: usize| sample[(sample.len() - 1) * number / 4];
        // Of two spreads the lesser, since one may lie across a gap.
        let spread =
            quartile(2).saturating_sub(quartile(1)).min(quartile(3).saturating_sub(quartile(2)));
        let tight = spread.max(self.slack(firing)).max(firing.unit);
        let reach = if count < MANY_ROWS { loose } else { tight };
        let start = self.time.unwrap_or(quartile(1)).max(floor.unwrap_or(i64::MIN));
        let mut top = climb(start, &sample, reach);
        let lead = self.lead.take();
        let mut ahead = Vec::new();
        if times.latest <= top.saturating_add(reach) {
            top = top.max(times.latest);
        } else {
            ahead = times.after(top);
            top = climb(top, &ahead, reach);
            ahead.retain(|&time| time > top);
        }
        if let Some(&anchor) = ahead.get(ahead.len().saturating_sub(1) / 4) {
            let is_punctual = |time: &i64| (top.saturating_sub(loose)..=top).contains(time);
            let are_many = ahead.len() >= MANY_ROWS;
            let has_moved = ahead.len() == count
                || are_many
                    && 4 * ahead.len() >= count
                    && ahead.len() >= 3 * times.all().filter(is_punctual).count();
            let earlier_rows = lead.map_or(0, |lead| lead.moved_rows);
            let moved_rows =
                if has_moved { earlier_rows.saturating_add(ahead.len() as u64) } else { 0 };
            let time = climb(anchor, &ahead, reach);
            let confirmed = match lead {
                _ if !has_moved => None,
                _ if anchor <= top.saturating_add(loose) => Some(time),
                Some(lead) if are_many && lead.time.abs_diff(ahead[0]) <= loose as u64 => {
                    Some(time)
                }
                Some(lead) if lead.moved_rows > 0 => {
                    Some(climb(lead.time.min(time), &ahead, reach))
                }
                _ => None,
            };
            let is_plausible = |time: &i64| {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                moved_rows >= MANY_ROWS as u64
                    || *time <= firing.ticks(now + WIDEST_ZONE).max(top.saturating_add(loose))
            };
            top = confirmed.filter(is_plausible).map_or(top, |time| time.max(top));
            self.lead = (time > top).then_some(Lead { time, moved_rows });
            ahead.retain(|&time| time > top);
        }
        self.rows_ahead = self.rows_ahead.saturating_add(ahead.len() as u64);
        self.rows_believed = self.rows_believed.saturating_add((count - ahead.len()) as u64);
        self.time = Some(top.min(times.latest).max(self.time.unwrap_or(i64::MIN)));
    }

    /// If a push shows that the stream's first few rows were far ahead, forgets them. It then gives
    /// the time before which no row of the push, or one as punctual, lies.
    pub fn start_again(&mut self, times: &Times<'_>, firing: &Firing) -> Option<i64> {
        let rows = self.rows_believed;
        let time = self.time.filter(|_| rows < FEW_ROWS.max(times.len() as u64 / 4))?;
        let far =
            firing.ticks(LONGEST_REACH).max(self.slack(firing).saturating_mul(2)).max(firing.unit);
        let sample = times.sample();
        if sample[(sample.len() - 1) / 2] >= time.saturating_sub(far) {
            return None;
        }
        let rows_ahead = self.rows_ahead.saturating_add(rows);
        *self = Self { rows_ahead, delay: self.delay, ..Self::default() };
        times.all().min().map(|earliest| earliest.saturating_sub(self.delay))
    }
}
