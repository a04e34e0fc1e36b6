//! Exact subtotals of floats, which take a third of the additions that an exact total does.
//!
//! A group's *coarse* subtotal starts from an anchor that is far larger than any float, so adding one
//! rounds off all of it that is below the anchor's last place. What was rounded off goes to the *fine*
//! subtotal. That one rounds nothing, as long as rows are not too many and no float is too small. So a
//! small float goes straight to its group's total, and so do subtotals before they can grow too large.

use std::borrow::Cow;
use std::ops::Range;

use crate::aggregate::block::Block;
use crate::aggregate::scatter::each_selected;
use crate::column::{Selection, rows_where, vectorized};

/// Between two looks at all subtotals come at least two rows a group, and from 2^14 to 2^18 in all.
const ROW_BITS: Range<u32> = 14..19;
/// Subtotals pay once groups have had this many rows each.
const ROWS_A_GROUP: usize = 4;
/// Between these sizes, no subtotal overflows or is subnormal.
const SIZES: Range<f64> = 1e-270..1e270;
/// Floats are added in parts of this many. Adding one part prefetches the next, which is then in
/// the cache when it is measured.
const PART: usize = 1024;

#[derive(Default)]
pub struct Subtotals {
    /// Each group's coarse and fine subtotal.
    sums: Vec<[f64; 2]>,
    scale: Scale,
    /// The rows added since the subtotals were last checked, and all rows offered to `add`.
    rows: usize,
    offered: usize,
}

/// Floats below `bound` in size, `2^row_bits` at a time.
#[derive(Clone, Copy, Default)]
struct Scale {
    bound: f64,
    row_bits: u32,
}

impl Scale {
    /// The most that the rows between two looks add to a coarse subtotal, and that a look leaves in it.
    fn reach(self) -> f64 {
        self.bound * f64::from(1 << self.row_bits)
    }

    /// The value that a coarse subtotal starts from. With twice the reach added or taken, it still
    /// has the same last place, which is 2^-50 reaches.
    fn anchor(self) -> f64 {
        6.0 * self.reach()
    }

    /// As `reach`, for a fine subtotal, to which a row adds at most half of that place.
    fn fine_reach(self) -> f64 {
        self.reach() / (1_u64 << (51 - self.row_bits)) as f64
    }
}

/// The upper half of a float's size, which sorts as that does. A NaN's is the greatest.
#[inline(always)]
fn rank(value: f64) -> i32 {
    (value.to_bits() >> 32) as i32 & i32::MAX
}

/// Whether a float may have a bit that is too low for a fine subtotal, which is below twice its reach.
#[inline(always)]
fn is_small(value: f64, fine_reach: f64) -> bool {
    (value.abs() < fine_reach) & (value != 0.0)
}

impl Subtotals {
    /// Takes a block, whose rows' floats `values` begin with, and says whether that was worth it.
    pub fn add<S>(
        &mut self,
        states: &mut [S],
        block: &Block<'_>,
        values: &[f64],
        add: impl Fn(&mut S, f64) + Copy,
    ) -> bool {
        self.offered += block.ids.len();
        let row_bits = (states.len().next_power_of_two().ilog2() + 1).max(ROW_BITS.start);
        if self.offered < ROWS_A_GROUP * states.len() || !ROW_BITS.contains(&row_bits) {
            return false;
        }
        for (part, ids) in block.ids.chunks(PART).enumerate() {
            self.add_part(states, ids, &values[part * PART..][..ids.len()], row_bits, add);
        }
        true
    }

    fn add_part<S>(
        &mut self,
        states: &mut [S],
        ids: &[u32],
        values: &[f64],
        row_bits: u32,
        add: impl Fn(&mut S, f64) + Copy,
    ) {
        let fine_reach = self.scale.fine_reach();
        let (greatest, mut has_small) = vectorized(
            #[inline(always)]
            || {
                let (mut greatest, mut small) = (0, 0);
                for &value in values {
                    greatest = greatest.max(rank(value));
                    small |= u64::from(is_small(value, fine_reach));
                }
                (greatest, small != 0)
            },
        );
        let size = f64::from_bits((greatest as u64 + 1) << 32);
        if !SIZES.contains(&size) {
            return each_selected(states, ids, values, Selection::all(ids.len()), add);
        }
        // A bound that one outlier has raised comes down again.
        let is_loose = self.rows == 0 && size < self.scale.bound / 256.0;
        if size > self.scale.bound || is_loose || row_bits > self.scale.row_bits {
            self.flush(states, add);
            self.scale =
                Scale { bound: 2.0 * f64::from_bits(size.to_bits() >> 52 << 52), row_bits };
            has_small = true;
        }
        let (mut values, fine_reach) = (Cow::Borrowed(values), self.scale.fine_reach());
        if has_small {
            for row in rows_where(&values, |&value| is_small(value, fine_reach)) {
                add(
                    &mut states[ids[row as usize] as usize],
                    std::mem::take(&mut values.to_mut()[row as usize]),
                );
            }
        }
        self.sums.resize(states.len(), [self.scale.anchor(), 0.0]);
        each_selected(
            &mut self.sums,
            ids,
            &values,
            Selection::all(ids.len()),
            |[coarse, fine], value| {
                let sum = *coarse + value;
                *fine += value - (sum - *coarse);
                *coarse = sum;
            },
        );
        self.rows += ids.len();
        if self.rows + PART > 1 << self.scale.row_bits {
            self.flush_beyond(states, [self.scale.reach(), fine_reach], add);
        }
    }

    /// Adds each group's subtotals to its state, if either is larger than its limit.
    fn flush_beyond<S>(&mut self, states: &mut [S], limits: [f64; 2], add: impl Fn(&mut S, f64)) {
        let anchor = self.scale.anchor();
        for (state, sums) in states.iter_mut().zip(&mut self.sums) {
            if ((sums[0] - anchor).abs() > limits[0]) | (sums[1].abs() > limits[1]) {
                add(state, sums[0] - anchor);
                add(state, sums[1]);
                *sums = [anchor, 0.0];
            }
        }
        self.rows = 0;
    }

    /// Adds each group's subtotals to its state.
    pub fn flush<S>(&mut self, states: &mut [S], add: impl Fn(&mut S, f64)) {
        self.flush_beyond(states, [0.0; 2], add);
        self.sums.clear();
    }

    /// Forgets the groups from this one on.
    pub fn truncate(&mut self, groups: usize) {
        self.sums.truncate(groups);
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + size_of::<[f64; 2]>() * self.sums.capacity()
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
        assert_eq!(taken, 5 * 40);
    }
}
