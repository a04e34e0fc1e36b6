//! The latest time that a stream believes, from which `advance_with_delay` counts back.
//!
//! It *climbs* through the times of each push, in steps no longer than a *reach*. Rows beyond that
//! are *ahead*: a bad clock, or the first after a gap. Only a second push that has moved on too
//! shows that it was a gap. Believing too little delays a pane, and too much loses rows for good.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::window::Firing;

/// A push of this many rows shows how its times are spread, and outvotes a few bad ones.
const MANY_ROWS: usize = 16;
/// A stream that has had fewer may have had nothing but bad ones.
const FEW_ROWS: u64 = 4;
/// This many rows near the end of a push are more than a few strays.
const SUPPORTING_ROWS: usize = 8;
const SAMPLED: usize = 64;
/// The reach of a push of few rows is this many windows, within the two bounds below.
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
    /// The delay of the last advance.
    pub delay: i64,
    /// The rows of the last push that were ahead.
    lead: Option<Lead>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Lead {
    /// How far the rows that are ahead climb, from among the earliest of them.
    time: i64,
    /// How many of them are no later than `time`.
    rows: u64,
    /// If nearly all of the push was ahead: its rows that were, plus those of such pushes just
    /// before it. Otherwise 0.
    moved_rows: u64,
}

impl Lead {
    /// `ahead` is in order, and lies beyond `top`.
    fn new(times: &Times<'_>, ahead: &[i64], top: i64, reach: Reach, before: Option<Self>) -> Self {
        let is_punctual = |time: &i64| (top.saturating_sub(reach.loose)..=top).contains(time);
        let has_moved = ahead.len() == times.len()
            || ahead.len() >= MANY_ROWS.max(times.len() / 4)
                && ahead.len() >= 3 * times.all().filter(is_punctual).count();
        let moved_rows =
            before.map_or(0, |before| before.moved_rows).saturating_add(ahead.len() as u64);
        let anchor = ahead[(ahead.len() - 1) / 4];
        let alone = Times { parts: vec![ahead], latest: ahead[ahead.len() - 1] };
        let time = alone.climb(anchor, ahead, reach);
        Self {
            time,
            rows: ahead.partition_point(|other| *other <= time) as u64,
            moved_rows: if has_moved { moved_rows } else { 0 },
        }
    }

    /// The time to which the source has moved, if this push and the one before show it.
    fn confirmed(self, ahead: &[i64], top: i64, reach: Reach, before: Option<Self>) -> Option<i64> {
        let is_near = |a: i64, b: i64| a.abs_diff(b) <= reach.loose.unsigned_abs();
        match before {
            _ if self.moved_rows == 0 => None,
            _ if is_near(ahead[(ahead.len() - 1) / 4], top) => Some(self.time),
            Some(before) if ahead.len() >= MANY_ROWS && is_near(before.time, ahead[0]) => {
                Some(self.time)
            }
            Some(before) if before.moved_rows > 0 => {
                Some(climb(before.time, ahead, reach.coarse).min(self.time))
            }
            _ => None,
        }
    }
}

/// The longest steps that a climb through one push takes.
#[derive(Clone, Copy)]
struct Reach {
    /// The reach of a push whose rows are too few to show their spread.
    loose: i64,
    /// The longest step to a time that several rows share, and to a lone row's time.
    coarse: i64,
    fine: i64,
}

impl Reach {
    fn new(sample: &[i64], rows: usize, loose: i64, least: i64) -> Self {
        if rows < MANY_ROWS {
            return Self { loose, coarse: loose, fine: loose };
        }
        let [low, middle, high] =
            [1, 2, 3].map(|quartile| sample[(sample.len() - 1) * quartile / 4]);
        let mut gaps =
            Vec::from_iter(sample.windows(2).map(|pair| pair[1].saturating_sub(pair[0])));
        gaps.retain(|&gap| gap > 0);
        gaps.sort_unstable();
        let usual =
            gaps.get(gaps.len() / 2).map_or(0, |gap| gap.saturating_mul(2 * MANY_ROWS as i64));
        // A quarter of the sample spans the least of these, since any may lie across a gap in the data.
        let quarter = middle.saturating_sub(low).min(high.saturating_sub(middle)).min(usual);
        let many_gaps = quarter / (rows / (4 * MANY_ROWS)).max(1) as i64;
        Self { loose, coarse: quarter.max(least), fine: many_gaps.max(least) }
    }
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

    /// A sorted sample of the times. The stride is odd, so that rows which alternate are both seen.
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

    /// The latest time that can be reached from `start`. Most pushes need only their sample, which
    /// is in order, and their last rows.
    fn climb(&self, start: i64, sample: &[i64], reach: Reach) -> i64 {
        let sampled = climb(start, sample, reach.coarse);
        let top = match self.latest <= sampled.saturating_add(reach.coarse) {
            true => sampled.max(self.latest),
            false => climb(sampled, &self.after(sampled), reach.coarse),
        };
        let last = self.parts.iter().rev().flat_map(|part| part.iter().rev()).take(SAMPLED);
        let near = last.filter(|time| (top.saturating_sub(reach.fine)..=top).contains(time));
        if reach.fine == reach.coarse || near.count() >= SUPPORTING_ROWS {
            return top;
        }
        let mut reached = Vec::from_iter(self.all().filter(|time| (start..=top).contains(time)));
        let lower = reached.len().saturating_sub(SUPPORTING_ROWS);
        if lower > 0 {
            reached.select_nth_unstable(lower);
        }
        reached[lower..].sort_unstable();
        climb(if lower > 0 { reached[lower] } else { start }, &reached[lower..], reach.fine)
    }

    /// The times after `time`, sorted.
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
    /// The frontier of a stream that believed every row.
    pub fn at(time: Option<i64>) -> Self {
        Self { time, rows_believed: if time.is_some() { u64::MAX } else { 0 }, ..Self::default() }
    }

    /// Records an advance's delay. A push is judged by the last delay, so rows that a longer one
    /// brings within reach, as the first advance's may, are believed now.
    pub fn set_delay(&mut self, delay: i64, firing: &Firing) {
        let is_longer = delay > std::mem::replace(&mut self.delay, delay);
        let reach =
            self.slack(firing).saturating_mul(1 + i64::from(self.rows_believed < MANY_ROWS as u64));
        let most = self.time.map(|time| time.saturating_add(reach));
        if let Some(lead) = self.lead.take_if(|lead| is_longer && Some(lead.time) <= most) {
            self.time = self.time.max(Some(lead.time));
            self.rows_ahead = self.rows_ahead.saturating_sub(lead.rows);
        }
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
        let (loose, sample) = (self.loose_reach(firing, window), times.sample());
        let reach = Reach::new(&sample, times.len(), loose, self.slack(firing).max(firing.unit));
        let start =
            self.time.unwrap_or(sample[(sample.len() - 1) / 4]).max(floor.unwrap_or(i64::MIN));
        let mut top = times.climb(start, &sample, reach);
        let mut ahead = if top < times.latest { times.after(top) } else { Vec::new() };
        let before = self.lead.take();
        if !ahead.is_empty() {
            let lead = Lead::new(times, &ahead, top, reach, before);
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let most = firing.ticks(now + WIDEST_ZONE).max(top.saturating_add(loose));
            let confirmed = lead.confirmed(&ahead, top, reach, before);
            let plausible =
                confirmed.filter(|time| lead.moved_rows >= MANY_ROWS as u64 || *time <= most);
            top = plausible.map_or(top, |time| time.max(top));
            self.lead = (lead.time > top).then_some(lead);
            ahead.retain(|&time| time > top);
        }
        self.rows_ahead = self.rows_ahead.saturating_add(ahead.len() as u64);
        self.rows_believed = self.rows_believed.saturating_add((times.len() - ahead.len()) as u64);
        self.time = self.time.max(Some(top.min(times.latest)));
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
