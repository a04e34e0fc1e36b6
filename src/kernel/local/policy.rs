//! How well a worker's table serves its rows, and what is best done with it.
//!
//! | The table | shows in | and is |
//! |---|---|---|
//! | has found hardly any key twice | about as many keys as lookups | given up |
//! | holds keys whose time has passed | no recent row in its older half | given up |
//! | has the hot keys, and the rest are a long tail | a low, steady rate of new keys | frozen |
//! | no longer fits the cache | its size | frozen |
//! | is frozen, and has the wrong keys | most rows missing it | given up |

use std::mem::take;

use crate::column::vectorized;
use crate::tuning::{KEYS_PER_REPEAT, LONG_TAIL_RATES, STEADY_RATE_CHANGE, Tuning};

/// What a worker does with its rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Filling,
    Frozen,
    /// No table paid, but keys come in runs. Each is a new group, with no lookup.
    Appending,
    /// No table paid, so all rows are cold.
    Bypassing,
}

/// When to try a table again. Each one in a row that has not paid doubles the wait.
#[derive(Default)]
pub struct Retries {
    rows_left: usize,
    doublings: u32,
}

impl Retries {
    const MOST_DOUBLINGS: u32 = 2;

    pub fn note(&mut self, tuning: &Tuning, has_paid: bool) {
        let rows_left = (tuning.bypass_morsels * tuning.morsel_rows) << self.doublings;
        let doublings = Self::MOST_DOUBLINGS.min(self.doublings + 1);
        *self = if has_paid { Self::default() } else { Self { rows_left, doublings } };
    }

    pub fn pass(&mut self, rows: usize) {
        self.rows_left = self.rows_left.saturating_sub(rows);
    }

    pub fn is_due(&self) -> bool {
        self.rows_left == 0
    }
}

#[derive(Debug, PartialEq)]
pub enum TableAction {
    Keep,
    /// Take no more keys.
    Freeze,
    /// Hand the groups over.
    GiveUp,
}

#[derive(Default)]
pub struct TableStats {
    /// Rows that went into the table while it was filling, and their lookups, of which a run has one.
    filled_rows: usize,
    lookups: usize,
    /// The rows since the table was last judged, how many of them it lacked, and the least group
    /// that they used.
    tried_rows: usize,
    pub missed_rows: usize,
    oldest_used: Option<u32>,
    /// The table's keys when it was last judged, and the share of rows that had then brought a new
    /// one.
    judged_keys: usize,
    new_key_rate: f64,
}

impl TableStats {
    /// Takes note of a block's group ids.
    pub fn note(&mut self, ids: &[u32], lookups: usize, is_filling: bool) {
        self.tried_rows += ids.len();
        if is_filling {
            self.filled_rows += ids.len();
            self.lookups += lookups;
        }
        // Once the first group has been seen, there is no need to look.
        if is_filling && self.oldest_used != Some(0) {
            let oldest = self.oldest_used.unwrap_or(u32::MAX);
            self.oldest_used = Some(vectorized(
                #[inline(always)]
                || ids.iter().copied().fold(oldest, u32::min),
            ));
        }
    }

    /// Whether the table was worth filling, so that a fresh one will be too.
    pub fn has_paid(&self, keys: usize) -> bool {
        self.lookups >= 2 * keys
    }

    /// Whether folding runs alone would have halved the rows.
    pub fn has_runs(&self) -> bool {
        self.filled_rows >= 2 * self.lookups
    }

    /// `groups` are more than `keys` where hot keys are spread.
    pub fn judge(
        &mut self,
        tuning: &Tuning,
        keys: usize,
        groups: usize,
        is_direct: bool,
    ) -> TableAction {
        // A direct index has no probes to slow down, so it may grow further.
        let is_full = groups >= tuning.local_groups << (2 * u32::from(is_direct));
        if is_full && self.lookups < keys + keys / KEYS_PER_REPEAT {
            return TableAction::GiveUp;
        }
        if self.tried_rows < tuning.morsel_rows / 2 {
            return if is_full { TableAction::Freeze } else { TableAction::Keep };
        }
        let tried = take(&mut self.tried_rows);
        let missed = take(&mut self.missed_rows);
        let unused = take(&mut self.oldest_used).unwrap_or(0) as usize;
        let before = self.new_key_rate;
        self.new_key_rate = (keys - self.judged_keys) as f64 / tried as f64;
        self.judged_keys = keys;
        let is_stale = !is_direct && 2 * unused > keys && keys >= tuning.least_stale_groups();
        let has_long_tail = !is_direct
            && keys >= tuning.least_frozen_groups()
            && LONG_TAIL_RATES.contains(&self.new_key_rate)
            && (self.new_key_rate - before).abs() <= STEADY_RATE_CHANGE * before;
        if 2 * missed > tried || is_stale && self.has_paid(keys) {
            TableAction::GiveUp
        } else if is_full || has_long_tail {
            TableAction::Freeze
        } else {
            TableAction::Keep
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first action other than `Keep` on a filling table, and the keys that it then has.
    fn first_action(group_of_row: impl Fn(u32) -> u32) -> Option<(TableAction, usize)> {
        let tuning = Tuning::default();
        let mut stats = TableStats::default();
        let mut keys = 0;
        (0..1 << 21).step_by(tuning.morsel_rows).find_map(|start| {
            let ids: Vec<_> = (start..).take(tuning.morsel_rows).map(&group_of_row).collect();
            keys = keys.max(*ids.iter().max()? as usize + 1);
            stats.note(&ids, ids.len(), true);
            let action = stats.judge(&tuning, keys, keys, false);
            (action != TableAction::Keep).then_some((action, keys))
        })
    }

    #[test]
    fn a_table_is_kept_only_while_it_serves_its_rows() {
        let full = Tuning::default().local_groups;
        assert_eq!(first_action(|row| row % 50_000), None);
        assert_eq!(first_action(|row| row), Some((TableAction::GiveUp, full)));
        assert_eq!(first_action(|row| row % 2 * (row / 2)), Some((TableAction::Freeze, full)));
        let in_time_order = first_action(|row| row / 16);
        assert!(matches!(in_time_order, Some((TableAction::GiveUp, keys)) if keys < full / 4));
        let long_tail = first_action(|row| if row % 10 == 0 { row / 10 } else { 0 });
        assert!(matches!(long_tail, Some((TableAction::Freeze, keys)) if keys < full / 4));
    }
}
