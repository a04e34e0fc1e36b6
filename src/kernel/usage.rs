//! How well a worker's table serves its rows, and what is best done with it.

use std::mem::take;

use crate::column::vectorized;
use crate::tuning::Tuning;

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Keep,
    /// Take no more keys.
    Freeze,
    /// Hand the groups over.
    GiveUp,
}

#[derive(Default)]
pub(super) struct Usage {
    /// Rows that went into the table while it was filling.
    filled_rows: usize,
    /// Rows since the table was last judged, those that it lacked, and the least group they used.
    tried_rows: usize,
    pub missed_rows: usize,
    oldest_used: Option<u32>,
    /// Its keys when it was last judged, and the share of rows that had then brought a new one.
    judged_keys: usize,
    novelty: f64,
}

impl Usage {
    /// Takes note of a block's group numbers.
    pub fn note(&mut self, numbers: &[u32], is_filling: bool) {
        self.tried_rows += numbers.len();
        self.filled_rows += if is_filling { numbers.len() } else { 0 };
        // Once the first group has been seen, there is no need to look.
        if is_filling && self.oldest_used != Some(0) {
            let oldest = self.oldest_used.unwrap_or(u32::MAX);
            self.oldest_used = Some(vectorized(
                #[inline(always)]
                || numbers.iter().copied().fold(oldest, u32::min),
            ));
        }
    }

    /// Whether the table was worth filling, so that a fresh one will be too.
    pub fn has_paid(&self, keys: usize) -> bool {
        self.filled_rows >= 2 * keys
    }

    /// `groups` are more than `keys` where hot keys are spread.
    pub fn judge(
        &mut self,
        tuning: &Tuning,
        keys: usize,
        groups: usize,
        is_direct: bool,
    ) -> Verdict {
        // A direct index has no probes to slow down, so it may grow further.
        let is_full = groups >= tuning.local_groups << (2 * u32::from(is_direct));
        if is_full && 16 * self.filled_rows < 17 * keys {
            return Verdict::GiveUp;
        }
        if self.tried_rows < tuning.morsel_rows / 2 {
            return if is_full { Verdict::Freeze } else { Verdict::Keep };
        }
        let (tried, missed) = (take(&mut self.tried_rows), take(&mut self.missed_rows));
        let (unused, before) = (take(&mut self.oldest_used).unwrap_or(0) as usize, self.novelty);
        self.novelty = (keys - self.judged_keys) as f64 / tried as f64;
        self.judged_keys = keys;
        // With input in time order, old groups only crowd the index (`fixed`, `sliding`).
        let is_stale = !is_direct && 2 * unused > keys && keys >= tuning.local_groups / 64;
        // A few keys have most rows, and the others keep coming at the same pace (`hot90`).
        let has_long_tail = !is_direct
            && keys >= tuning.local_groups / 8
            && (0.95 * before..0.25).contains(&self.novelty)
            && self.novelty <= 1.05 * before
            && self.novelty > 0.01;
        match () {
            () if 2 * missed > tried || is_stale && self.has_paid(keys) => Verdict::GiveUp,
            () if is_full || has_long_tail => Verdict::Freeze,
            () => Verdict::Keep,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first verdict other than `Keep` on a filling table, and the keys that it then has.
    fn first_verdict(group_of_row: impl Fn(u32) -> u32) -> Option<(Verdict, usize)> {
        let (tuning, mut usage, mut keys) = (Tuning::default(), Usage::default(), 0);
        (0..1 << 21).step_by(tuning.morsel_rows).find_map(|start| {
            let numbers: Vec<_> = (start..).take(tuning.morsel_rows).map(&group_of_row).collect();
            keys = keys.max(*numbers.iter().max()? as usize + 1);
            usage.note(&numbers, true);
            let verdict = usage.judge(&tuning, keys, keys, false);
            (verdict != Verdict::Keep).then_some((verdict, keys))
        })
    }

    #[test]
    fn a_table_is_kept_only_while_it_serves_its_rows() {
        let full = Tuning::default().local_groups;
        assert_eq!(first_verdict(|row| row % 50_000), None);
        assert_eq!(first_verdict(|row| row), Some((Verdict::GiveUp, full)));
        assert_eq!(first_verdict(|row| row % 2 * (row / 2)), Some((Verdict::Freeze, full)));
        let in_time_order = first_verdict(|row| row / 16);
        assert!(matches!(in_time_order, Some((Verdict::GiveUp, keys)) if keys < full / 4));
        let long_tail = first_verdict(|row| if row % 10 == 0 { row / 10 } else { 0 });
        assert!(matches!(long_tail, Some((Verdict::Freeze, keys)) if keys < full / 4));
    }
}
