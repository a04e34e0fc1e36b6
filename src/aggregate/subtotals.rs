//! Exact subtotals of floats, which take one plain addition a row.
//!
//! Each float is cut into two *parts*, which are whole multiples of two units. The units are so coarse
//! that [`MOST_ROWS`] parts add up with no rounding. The little that is finer than both goes straight
//! to its group's exact total, as the subtotals do in the end.

use crate::aggregate::block::Block;
use crate::aggregate::scatter::each_selected;
use crate::column::{Selection, reading_ahead, vectorized};

const ROW_BITS: i32 = 16;
const MOST_ROWS: usize = 1 << ROW_BITS;
/// What a part keeps of a float's 52 bits of fraction.
const PART_BITS: i32 = 52 - ROW_BITS;
/// A bound leaves room for floats this many times those that set it.
const HEADROOM: f64 = 4.0;
/// Between these bounds, no part overflows or is subnormal.
const BOUNDS: std::ops::Range<f64> = 1e-270..1e270;

#[derive(Default)]
pub struct Subtotals {
    /// Each group's coarse and fine subtotal.
    sums: Vec<[f64; 2]>,
    /// A power of two that no float in them exceeds, and how many those are.
    bound: f64,
    rows: usize,
    /// Scratch.
    parts: Vec<[f64; 2]>,
}

/// Gives a float's two parts, and what is left. Adding a far larger number rounds off all below its unit.
#[inline(always)]
fn cutter(bound: f64) -> impl Fn(f64) -> ([f64; 2], f64) + Copy {
    let coarse = 1.5 * bound * MOST_ROWS as f64;
    let fine = coarse / (1_u64 << PART_BITS) as f64;
    move |value| {
        let high = (value + coarse) - coarse;
        let low = (value - high + fine) - fine;
        ([high, low], value - high - low)
    }
}

/// The greatest size of the first `count` values, which is a NaN if any is.
fn greatest_size(values: &[f64], count: usize) -> f64 {
    let upper_bits = |value: &f64| (value.to_bits() >> 32) as i32 & i32::MAX;
    let greatest = vectorized(
        #[inline(always)]
        || {
            let mut greatest = 0;
            for rows in reading_ahead(values, count) {
                greatest = values[rows].iter().map(upper_bits).fold(greatest, i32::max);
            }
            greatest
        },
    );
    f64::from_bits((greatest as u64) << 32 | u64::from(u32::MAX))
}

impl Subtotals {
    /// Takes a block, whose rows' floats `values` begin with, and says whether it could. It cannot if
    /// they are very large or small, or the groups so many that flushing them would cost more.
    pub fn add<S>(
        &mut self,
        states: &mut [S],
        block: &Block<'_>,
        values: &[f64],
        add: impl Fn(&mut S, f64),
    ) -> bool {
        let rows = block.ids.len();
        if !(states.len()..=MOST_ROWS).contains(&rows) {
            return false;
        }
        let size = greatest_size(values, rows);
        if !BOUNDS.contains(&size) {
            return false;
        }
        if size > self.bound || self.rows + rows > MOST_ROWS {
            self.flush(states, &add);
            self.bound = HEADROOM * f64::from_bits(size.to_bits() >> 52 << 52);
        }
        let (cut, values) = (cutter(self.bound), &values[..rows]);
        self.parts.resize(rows, [0.0; 2]);
        let left = vectorized(
            #[inline(always)]
            || {
                let mut left = 0;
                for (parts, &value) in self.parts.iter_mut().zip(values) {
                    let rest;
                    (*parts, rest) = cut(value);
                    left |= rest.to_bits();
                }
                left
            },
        );
        // The sign of a zero is not something left.
        if left << 1 != 0 {
            let rests = block.ids.iter().zip(values).map(|(&id, &value)| (id, cut(value).1));
            rests
                .filter(|&(_, rest)| rest != 0.0)
                .for_each(|(id, rest)| add(&mut states[id as usize], rest));
        }
        self.rows += rows;
        self.sums.resize(states.len(), [0.0; 2]);
        each_selected(
            &mut self.sums,
            block.ids,
            &self.parts,
            Selection::all(rows),
            |sums, [high, low]| *sums = [sums[0] + high, sums[1] + low],
        );
        true
    }

    /// Forgets the groups from this one on.
    pub fn truncate(&mut self, groups: usize) {
        self.sums.truncate(groups);
    }

    /// Adds each group's subtotals to its state.
    pub fn flush<S>(&mut self, states: &mut [S], add: impl Fn(&mut S, f64)) {
        for (state, sums) in states.iter_mut().zip(self.sums.drain(..)) {
            sums.into_iter().filter(|&sum| sum != 0.0).for_each(|sum| add(state, sum));
        }
        self.rows = 0;
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigInt;

    use super::*;

    /// In units of the smallest float.
    fn add(total: &mut BigInt, term: f64) {
        let (exponent, fraction) = (term.to_bits() >> 52 & 0x7ff, term.to_bits() & ((1 << 52) - 1));
        let size =
            BigInt::from(fraction | u64::from(exponent > 0) << 52) << exponent.saturating_sub(1);
        *total += if term < 0.0 { -size } else { size };
    }

    #[test]
    fn subtotals_lose_no_bit() {
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(3), 0);
        for (scale, spread, sign) in
            [(0, 1, 1.0), (0, 1, -1.0), (500, 90, 0.0), (-800, 300, 0.0), (960, 5, 0.0)]
        {
            let (mut subtotals, mut found) = (Subtotals::default(), vec![BigInt::ZERO; 2]);
            let mut wanted = found.clone();
            for block in 0..40 {
                let ids = Vec::from_iter((0..2048).map(|_| u32::from(rng.u8(..) == 0)));
                let mut draw = |_| {
                    let sign = if sign == 0.0 { rng.f64() - 0.5 } else { sign };
                    sign * (2.0 - rng.f64() / 8.0)
                        * 2_f64.powi(scale + block.min(1) - rng.i32(0..spread))
                };
                let values = Vec::from_iter(ids.iter().map(&mut draw));
                if subtotals.add(
                    &mut found,
                    &Block::new(&ids, Selection::all(ids.len())),
                    &values,
                    add,
                ) {
                    taken += 1;
                    ids.iter()
                        .zip(values)
                        .for_each(|(&id, value)| add(&mut wanted[id as usize], value));
                }
            }
            subtotals.flush(&mut found, add);
            assert_eq!(found, wanted, "floats near 2^{scale}");
        }
        assert_eq!(taken, 4 * 40);
    }
}
