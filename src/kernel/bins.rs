//! A counting sort, by which rows and groups are dealt out.

use std::ops::Range;

use crate::column::{Selection, prefetch};

const MOST_BITS: u32 = 10;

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

    /// Bins routes by `bits` of them, at most [`MOST_BITS`], after the top `skipped`.
    pub fn of_routes(routes: &[u64], skipped: u32, bits: u32) -> Self {
        let (order, bounds) = Self::sorted(routes, skipped, bits, 0..);
        Self { order, bounds }
    }

    /// Likewise, with an item for each route in place of its number.
    #[inline(always)]
    pub fn sorted<T: Copy + Default>(
        routes: &[u64],
        skipped: u32,
        bits: u32,
        items: impl Iterator<Item = T>,
    ) -> (Vec<T>, Vec<u32>) {
        // With a place for every value of so many bits, a bin needs no bounds check.
        let place_of = |bin: u16| usize::from(bin) % (1 << MOST_BITS);
        let bins = Selection::all(routes.len())
            .convert(routes, |route| (route << skipped >> (64 - bits)) as u16);
        let mut next = [0_u32; 1 << MOST_BITS];
        bins.iter().for_each(|&bin| next[place_of(bin)] += 1);
        let mut bounds = vec![0];
        for next in &mut next[..1 << bits] {
            let start = bounds[bounds.len() - 1];
            bounds.push(start + std::mem::replace(next, start));
        }
        let mut sorted = vec![T::default(); bins.len()];
        for (&bin, item) in bins.iter().zip(items) {
            let place = next[place_of(bin)];
            next[place_of(bin)] = place + 1;
            sorted[place as usize] = item;
            prefetch(&sorted, place as usize + 64 / size_of::<T>());
        }
        (sorted, bounds)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|bounds| bounds[0] as usize..bounds[1] as usize)
    }
}

pub(super) fn counting(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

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
