//! A counting sort, by which rows and groups are dealt out.

use std::ops::Range;

use crate::column::{Deal, Selection};

/// Items put in order of their bins, each bin in order of arrival.
pub(super) struct Bins {
    pub order: Vec<u32>,
    /// Where in `order` each bin starts, and where the last one ends.
    pub bounds: Vec<u32>,
}

impl Bins {
    pub fn new<T: Copy>(items: &[T], count: usize, bin: impl Fn(T) -> usize) -> Self {
        let mut bounds = vec![0_u32; count + 1];
        items.iter().for_each(|&item| bounds[bin(item) + 1] += 1);
        (1..=count).for_each(|bin| bounds[bin] += bounds[bin - 1]);
        let mut order = vec![0; items.len()];
        let mut next = bounds.clone();
        for (&item, place) in items.iter().zip(0..) {
            let next = &mut next[bin(item)];
            order[*next as usize] = place;
            *next += 1;
        }
        Self { order, bounds }
    }

    /// Bins routes by `bits` of them after the top `skipped`.
    pub fn of_routes(routes: &[u64], skipped: u32, bits: u32) -> Self {
        let deal = Deal::new(bins_of(routes, skipped, bits), bits);
        Self { order: deal.scatter(&counting(routes.len())), bounds: deal.bounds }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|bounds| bounds[0] as usize..bounds[1] as usize)
    }
}

/// Each route's bin: the `bits` that follow its top `skipped` bits.
pub(super) fn bins_of(routes: &[u64], skipped: u32, bits: u32) -> Vec<u32> {
    Selection::all(routes.len()).convert(routes, |route| (route << skipped >> (64 - bits)) as u32)
}

pub(super) fn counting(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOST_BITS: u32 = 10;

    #[test]
    fn a_split_reads_the_bits_after_those_that_its_routes_share() {
        let routes = [0b10111 << 59, 0b10100 << 59, 0b10101 << 59];
        let Bins { order, bounds } = Bins::of_routes(&routes, 3, 2);
        assert_eq!((order, bounds), (vec![1, 2, 0], vec![0, 1, 2, 2, 3]));
    }

    #[test]
    fn the_most_bits_give_each_route_a_bin_of_its_own() {
        let routes = Vec::from_iter((0..1 << MOST_BITS).rev().map(|bin| bin << (64 - MOST_BITS)));
        let Bins { order, bounds } = Bins::of_routes(&routes, 0, MOST_BITS);
        assert!(order.into_iter().eq((0..1 << MOST_BITS).rev()));
        assert!(bounds.into_iter().eq(0..=1 << MOST_BITS));
    }
}
