//! How far a stream is.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::frontier::{Frontier, Times};
use crate::error::{Error, Result};
use crate::kernel::plan::Plan;
use crate::kernel::slices::Admission;
use crate::window::narrow;

/// What a checkpoint holds beside groups.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Marks {
    pub watermark: Option<i64>,
    /// Windows that end by this time are gone. It trails the watermark by the lateness, or by more
    /// if the watermark moved with the clock, or by less if the lateness was made longer.
    #[serde(default)]
    pub(super) expired_by: Option<i64>,
    pub latest_time: Option<i64>,
    pub dropped_rows: u64,
    pub missed_windows: u64,
    /// The earliest end of a window that has a recent row.
    pub(super) next_due: Option<i64>,
    #[serde(default)]
    pub frontier: Frontier,
    /// The latest watermark that the caller gave outright.
    #[serde(default)]
    vouched: Option<i64>,
    /// Whether a window with rows has been due.
    #[serde(default)]
    pub(super) has_fired: bool,
}

/// Where an advance moves the watermark.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    At(i64),
    /// This many ticks behind the frontier.
    Behind(i128),
    End,
}

impl Marks {
    /// Reads the marks of a checkpoint of format `version`, which was saved under a `lateness` in
    /// ticks.
    pub fn read(text: Option<&str>, version: u32, lateness: i128) -> Result<Self> {
        let marks = text.and_then(|text| serde_json::from_str::<Self>(text).ok());
        let marks =
            marks.filter(|marks| marks.expired_by <= marks.watermark && marks.frontier.delay >= 0);
        let marks = marks.ok_or_else(|| Error::state("its watermark is missing or garbled"))?;
        if version >= 3 {
            return Ok(marks);
        }
        Ok(Self {
            expired_by: marks.watermark.map(|time| narrow(i128::from(time) - lateness)),
            // Its latest time may be that of a bad row, which the watermark has not followed.
            frontier: Frontier::at(marks.watermark.min(marks.latest_time).or(marks.latest_time)),
            has_fired: marks.watermark.is_some(),
            ..marks
        })
    }

    /// Takes in what a push was admitted as, and its times if it has any.
    pub(in crate::kernel) fn note(
        &mut self,
        plan: &Plan,
        admissions: &[Admission],
        times: Option<&Times<'_>>,
    ) {
        for rows in admissions {
            self.next_due = self.next_due.into_iter().chain(rows.next_due).min();
            self.dropped_rows = self.dropped_rows.saturating_add(rows.dropped.len() as u64);
            self.missed_windows = self.missed_windows.saturating_add(rows.missed_windows);
        }
        if let Some(times) = times {
            let (grid, firing) = plan.stream();
            self.latest_time = self.latest_time.max(Some(times.latest));
            self.frontier.note(times, &firing, grid.length(), self.vouched);
        }
    }

    /// Takes back a watermark that rests on a few first rows which a push shows to be far ahead,
    /// unless it has had any effect. Returns whether it did.
    pub(in crate::kernel) fn start_again(&mut self, plan: &Plan, times: &Times<'_>) -> bool {
        let firing = plan.stream().1;
        let is_binding = self.has_fired || self.missed_windows > 0 || self.vouched.is_some();
        let Some(time) = (!is_binding).then(|| self.frontier.start_again(times, &firing)).flatten()
        else {
            return false;
        };
        self.watermark = self.watermark.min(Some(time));
        self.expired_by = self.expired_by.min(Some(narrow(i128::from(time) - firing.lateness)));
        true
    }

    /// The marks after an advance, given that the frontier has been `quiet` for so long. `None` at
    /// the stream's end.
    pub(super) fn moved(mut self, plan: &Plan, target: Target, quiet: Duration) -> Option<Self> {
        let firing = plan.stream().1;
        let (by_rows, by_clock) = match target {
            Target::End => return None,
            Target::At(time) => {
                self.vouched = self.vouched.max(Some(time));
                (Some(i128::from(time)), 0)
            }
            Target::Behind(delay) => {
                self.frontier.set_delay(narrow(delay), &firing);
                let is_idle = firing.idle.is_some_and(|idle| quiet >= idle);
                let by_rows = self.frontier.time.map(|time| i128::from(time) - delay);
                (by_rows, if is_idle { firing.ticks(quiet) } else { 0 })
            }
        };
        self.watermark =
            self.watermark.max(by_rows.map(|time| narrow(time + i128::from(by_clock))));
        self.expired_by = self.expired_by.max(by_rows.map(|time| narrow(time - firing.lateness)));
        Some(self)
    }
}
