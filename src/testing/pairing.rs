//! Pairs off found and expected values whose floats need only be near.

use std::collections::{HashMap, VecDeque};
use std::fmt::Write;

use crate::coder::Value;
use crate::error::{Error, Result};

/// A value, as its floats and the text of all else in it.
#[derive(Default)]
pub(super) struct Parts {
    exact: String,
    floats: Vec<f64>,
}

impl Parts {
    pub fn of(value: &Value) -> Self {
        let mut parts = Self::default();
        parts.add(value);
        parts
    }

    fn add(&mut self, value: &Value) {
        self.exact.push('(');
        match value {
            Value::Float(float) if float.is_finite() => self.floats.push(*float),
            Value::List(items) => items.iter().for_each(|item| self.add(item)),
            Value::Row(row) => row.iter().for_each(|(_, member)| self.add(member)),
            Value::Map(entries) => {
                let mut entries = Vec::from_iter(entries);
                entries.sort_by_cached_key(|(key, _)| format!("{key:?}"));
                entries
                    .into_iter()
                    .flat_map(|(key, item)| [key, item])
                    .for_each(|part| self.add(part));
            }
            other => _ = write!(self.exact, "{other:?}"),
        }
        // A float and an empty list must not look alike.
        self.exact.push(if matches!(value, Value::Float(_)) { '~' } else { ')' });
    }

    pub fn is_near(&self, other: &Self, tolerance: f64) -> bool {
        let is_near =
            |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * a.abs().max(b.abs()).max(1.0);
        self.exact == other.exact && self.floats.iter().zip(&other.floats).all(is_near)
    }

    fn first_float(&self) -> f64 {
        self.floats.first().copied().unwrap_or_default()
    }
}

/// The places of the expected values and of the found ones that are left when as many as can be are paired.
pub(super) fn unpaired(expected: &[Parts], found: &[Parts], tolerance: f64) -> [Vec<usize>; 2] {
    let mut alike: HashMap<&str, [Vec<usize>; 2]> = HashMap::new();
    for (side, values) in [expected, found].into_iter().enumerate() {
        for (place, value) in values.iter().enumerate() {
            alike.entry(&value.exact).or_default()[side].push(place);
        }
    }
    let mut pairs = Pairs {
        expected,
        found,
        tolerance,
        of_expected: vec![None; expected.len()],
        of_found: vec![None; found.len()],
    };
    for [mut wanted, mut offered] in alike.into_values() {
        for (places, values) in [(&mut wanted, expected), (&mut offered, found)] {
            places
                .sort_by(|&a, &b| values[a].floats.partial_cmp(&values[b].floats).expect("finite"));
        }
        pairs.pair_in_order(&wanted, &offered);
        wanted.retain(|&place| pairs.of_expected[place].is_none());
        let mut reached_from = HashMap::new();
        for place in wanted {
            // What a search reached in vain is no use to the next.
            if pairs.pair_by_swaps(place, &offered, &mut reached_from) {
                reached_from.clear();
            }
        }
    }
    let left = |partners: Vec<Option<usize>>| {
        (0..partners.len()).filter(|&at| partners[at].is_none()).collect()
    };
    [left(pairs.of_expected), left(pairs.of_found)]
}

/// Each value's partner on the other side.
struct Pairs<'a> {
    expected: &'a [Parts],
    found: &'a [Parts],
    tolerance: f64,
    of_expected: Vec<Option<usize>>,
    of_found: Vec<Option<usize>>,
}

impl Pairs<'_> {
    fn join(&mut self, wanted: usize, offered: usize) -> Option<usize> {
        self.of_found[offered] = Some(wanted);
        self.of_expected[wanted].replace(offered)
    }

    /// Walks two sorted lists side by side, which is enough unless values have several floats.
    fn pair_in_order(&mut self, mut wanted: &[usize], mut offered: &[usize]) {
        while let (Some(&a), Some(&b)) = (wanted.first(), offered.first()) {
            if self.expected[a].is_near(&self.found[b], self.tolerance) {
                self.join(a, b);
                (wanted, offered) = (&wanted[1..], &offered[1..]);
            } else if self.expected[a].floats < self.found[b].floats {
                wanted = &wanted[1..];
            } else {
                offered = &offered[1..];
            }
        }
    }

    /// Looks for a chain of values, each of which can take the next one's partner, that ends at a free one.
    fn pair_by_swaps(
        &mut self,
        start: usize,
        offered: &[usize],
        reached_from: &mut HashMap<usize, usize>,
    ) -> bool {
        let (expected, found, tolerance) = (self.expected, self.found, self.tolerance);
        let mut waiting = VecDeque::from([start]);
        while let Some(wanted) = waiting.pop_front() {
            let middle = expected[wanted].first_float();
            let reach = 2.0 * tolerance * middle.abs().max(1.0);
            let [from, to] = [
                offered.partition_point(|&place| found[place].first_float() < middle - reach),
                offered.partition_point(|&place| found[place].first_float() <= middle + reach),
            ];
            for &place in &offered[from..to] {
                if reached_from.contains_key(&place)
                    || !expected[wanted].is_near(&found[place], tolerance)
                {
                    continue;
                }
                reached_from.insert(place, wanted);
                let Some(partner) = self.of_found[place] else {
                    let mut freed = Some(place);
                    while let Some(place) = freed {
                        freed = self.join(reached_from[&place], place);
                    }
                    return true;
                };
                waiting.push_back(partner);
            }
        }
        false
    }
}

/// Up to a half, near floats differ by at most twice the tolerance's share of either.
pub(super) fn checked_tolerance(tolerance: f64) -> Result<f64> {
    let refuse = || Error::argument(format!("a tolerance is from 0 to 0.5, not {tolerance}"));
    (0.0..=0.5).contains(&tolerance).then_some(tolerance).ok_or_else(refuse)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn most_pairs(expected: &[Parts], found: &mut Vec<&Parts>) -> usize {
        let Some((first, rest)) = expected.split_first() else { return 0 };
        let mut most = most_pairs(rest, found);
        for place in 0..found.len() {
            let taken = found.remove(place);
            if first.is_near(taken, 0.25) {
                most = most.max(1 + most_pairs(rest, found));
            }
            found.insert(place, taken);
        }
        most
    }

    #[test]
    fn it_pairs_as_many_as_trying_every_way_does() {
        for mut rng in (0..500).map(fastrand::Rng::with_seed) {
            let mut side = || {
                let count = rng.usize(..7);
                let pair = |_| Parts::of(&vec![rng.f64() * 1.5, rng.f64() * 0.7].into());
                Vec::from_iter((0..count).map(pair))
            };
            let (expected, found) = (side(), side());
            let most = most_pairs(&expected, &mut found.iter().collect());
            let left = unpaired(&expected, &found, 0.25).map(|left| left.len());
            assert_eq!(left, [expected.len() - most, found.len() - most]);
        }
    }
}
