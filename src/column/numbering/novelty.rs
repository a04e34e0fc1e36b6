//! Judges whether strings repeat enough for numbering them to pay.
//!
//! Each time their count doubles, it looks at the share of lookups that found a known one. A low share
//! must be rising. It then tells how many strings there will be: where `n` are known and equally common,
//! a share of `s` means `n / s`.

/// Once this share of lookups finds a known string, numbers pay however many strings are still to
/// come.
const AMPLE_SHARE: f64 = 0.6;
/// Equally common strings double the share as they double themselves, and skewed ones fall short of that.
const LEAST_RISE: f64 = 1.3;

#[derive(Default)]
pub struct Novelty {
    /// The strings and the lookups at the last judgement, and the share that it found.
    strings: usize,
    lookups: usize,
    share: f64,
}

impl Novelty {
    /// Whether to go on numbering, given the `strings` and `lookups` so far and room for the `most`
    /// strings. Fewer than the `least` are always worth their numbers.
    pub fn pays(&mut self, strings: usize, lookups: usize, least: usize, most: usize) -> bool {
        if strings < (2 * self.strings).max(least / 2) {
            return true;
        }
        let share = 1.0 - (strings - self.strings) as f64 / (lookups - self.lookups).max(1) as f64;
        let mean_known = (strings + self.strings) as f64 / 2.0;
        let before = std::mem::replace(self, Self { strings, lookups, share });
        strings < least
            || share >= AMPLE_SHARE
            || share >= LEAST_RISE * before.share && mean_known <= share * most as f64
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// The strings that there are when it first says to stop.
    fn stops_at(mut draw: impl FnMut(usize) -> usize) -> Option<usize> {
        let (mut novelty, mut known) = (Novelty::default(), HashSet::new());
        (1..200_000).find_map(|lookups| {
            known.insert(draw(lookups));
            (!novelty.pays(known.len(), lookups, 1 << 12, 1 << 17)).then_some(known.len())
        })
    }

    #[test]
    fn numbering_goes_on_only_while_strings_repeat_or_soon_will() {
        let mut rng = fastrand::Rng::with_seed(1);
        assert_eq!(stops_at(|_| rng.usize(..30_000)), None);
        assert_eq!(stops_at(|row| row / 10), None);
        assert_eq!(stops_at(|_| rng.usize(..1_000_000)), Some(1 << 12));
        assert_eq!(stops_at(|row| row / 2), Some(1 << 12));
        assert_eq!(stops_at(|row| row), Some(1 << 12));
    }
}
