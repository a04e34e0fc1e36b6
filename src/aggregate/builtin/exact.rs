//! The true sum of floats, rounded once at the end, so that no order of rows can change it.
//!
//! Three floats hold the sum without error as long as its bits fit them, which ordinary data does.
//! Whatever they would lose goes to a fixed-point number that spans every exponent.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use num_bigint::BigInt;

use super::total::Total;
use crate::aggregate::accumulators::Failure;
use crate::aggregate::saved::{array_of, member, unflatten};
use crate::column::ratio::scaled;
use crate::column::{lists, record};
use crate::error::Result;

/// The rounded sum and its exact error (Knuth). The error is NaN if anything is not finite.
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

#[derive(Clone, Default)]
pub struct ExactTotal {
    high: f64,
    middle: f64,
    low: f64,
    rest: Option<Box<FixedPoint>>,
}

impl ExactTotal {
    #[cold]
    fn add_slowly(&mut self, term: f64) {
        let (high, error) = two_sum(self.high, term);
        let (middle, error) = two_sum(self.middle, error);
        let (low, error) = two_sum(self.low, error);
        if !error.is_finite() {
            return self.rest.get_or_insert_default().add(term);
        }
        (self.high, self.middle, self.low) = (high, middle, low);
        if error != 0.0 {
            self.rest.get_or_insert_default().add(error);
        }
    }

    /// The sum times `2^-down`, correctly rounded.
    fn rounded(&self, down: i32) -> f64 {
        if self.rest.is_none() && self.low == 0.0 && down == 0 {
            return self.high + self.middle;
        }
        self.fixed_point().rounded(down)
    }

    fn fixed_point(&self) -> FixedPoint {
        let mut all = self.rest.as_deref().cloned().unwrap_or_default();
        [self.high, self.middle, self.low].into_iter().for_each(|term| all.add(term));
        all
    }

    /// The sum in units of the smallest float, or else the infinity or NaN that it is.
    pub fn units(&self) -> Result<BigInt, f64> {
        let all = self.fixed_point();
        if all.not_finite != 0.0 {
            return Err(all.rounded(0));
        }
        Ok(all.limbs.iter().rev().fold(BigInt::ZERO, |units, &limb| (units << 32) + limb))
    }

    /// Floats that add up to the sum, but for a multiple of the top limb's unit.
    fn terms(self) -> (Vec<f64>, i64) {
        let mut terms = vec![self.high, self.middle, self.low];
        let mut top = 0;
        if let Some(mut rest) = self.rest {
            rest.carry();
            let limbs = rest.limbs[..TOP].iter().zip(0..);
            terms.extend(
                limbs.map(|(&limb, place)| scaled(limb as f64, 32 * place + LEAST_EXPONENT)),
            );
            terms.push(rest.not_finite);
            top = rest.limbs[TOP];
        }
        terms.retain(|&term| term != 0.0);
        (terms, top)
    }
}

impl Total for ExactTotal {
    type Term = f64;

    const ADD_EXACTLY: Option<fn(&mut Self, f64)> = Some(Self::add);

    #[inline]
    fn add(&mut self, term: f64) {
        let (high, error) = two_sum(self.high, term);
        let (middle, error) = two_sum(self.middle, error);
        if error == 0.0 {
            (self.high, self.middle) = (high, middle);
        } else {
            self.add_slowly(term);
        }
    }

    fn merge(&mut self, other: Self) {
        [other.high, other.middle, other.low].into_iter().for_each(|term| self.add(term));
        match (&mut self.rest, other.rest) {
            (Some(rest), Some(other)) => rest.merge(*other),
            (rest @ None, other) => *rest = other,
            (Some(_), None) => {}
        }
    }

    fn mean(&self, count: u64, _: i8) -> f64 {
        match self.rounded(0) {
            sum if sum.is_infinite() => scaled(self.rounded(64) / count as f64, 64),
            sum => sum / count as f64,
        }
    }

    fn sums(totals: Vec<Self>, data_type: &DataType, _: bool) -> Result<ArrayRef, Failure> {
        let narrow = *data_type == DataType::Float32;
        let round = |mut total: Self| {
            let sum = total.rounded(0);
            if !narrow || !sum.is_finite() || sum.to_bits() & 1 == 1 {
                return sum;
            }
            // Rounding to the odd neighbour first keeps the second rounding, to `f32`, correct.
            total.add(-sum);
            match total.rounded(0) {
                error if error > 0.0 => sum.next_up(),
                error if error < 0.0 => sum.next_down(),
                _ => sum,
            }
        };
        f64::sums(totals.into_iter().map(round).collect(), data_type, false)
    }

    fn save(totals: Vec<Self>) -> Result<ArrayRef> {
        let (terms, tops): (Vec<_>, Vec<_>) = totals.into_iter().map(Self::terms).unzip();
        let flat = array_of::<Float64Type>(terms.iter().flatten().copied());
        Ok(record([
            ("terms", std::sync::Arc::new(lists(terms.iter().map(Vec::len), flat)?)),
            ("top", array_of::<Int64Type>(tops.into_iter())),
        ]))
    }

    fn load(saved: &ArrayRef) -> Vec<Self> {
        let terms = saved.as_struct().column(0);
        let flat = terms.as_list::<i32>().values().as_primitive::<Float64Type>().values().to_vec();
        let total = |(terms, &top): (Vec<f64>, &i64)| {
            let mut total = Self::default();
            if top != 0 {
                total.rest.get_or_insert_default().limbs[TOP] = top;
            }
            terms.into_iter().for_each(|term| total.add(term));
            total
        };
        unflatten(terms, flat).into_iter().zip(member::<Int64Type>(saved, 1)).map(total).collect()
    }

    fn heap_size(&self) -> usize {
        self.rest.as_ref().map_or(0, |_| size_of::<FixedPoint>())
    }
}

/// The exponent of the smallest float, which is the unit of the lowest limb.
const LEAST_EXPONENT: i32 = -1074;
/// The last limb, in units of 2^1006. It carries the sign and has room for 2^45 of the largest float.
const TOP: usize = 65;
/// An addition puts under 2^32 in a limb, so this many leave ample room in an `i64`.
const ADDITIONS_PER_CARRY: u32 = 1 << 28;

/// A number in limbs of 32 bits.
#[derive(Clone)]
struct FixedPoint {
    limbs: [i64; TOP + 1],
    additions: u32,
    /// The sum of the infinities and NaNs.
    not_finite: f64,
}

impl Default for FixedPoint {
    fn default() -> Self {
        Self { limbs: [0; TOP + 1], additions: 0, not_finite: 0.0 }
    }
}

impl FixedPoint {
    fn add(&mut self, term: f64) {
        if !term.is_finite() {
            self.not_finite += term;
            return;
        }
        let exponent = term.to_bits() >> 52 & 0x7ff;
        let fraction = term.to_bits() & ((1 << 52) - 1);
        let (digits, place) = match exponent {
            0 => (fraction, 0),
            _ => (fraction | 1 << 52, exponent as usize - 1),
        };
        let digits = u128::from(digits) << (place % 32);
        let sign = if term < 0.0 { -1 } else { 1 };
        for (limb, shift) in self.limbs[place / 32..].iter_mut().zip([0, 32, 64]) {
            *limb = limb.saturating_add(sign * i64::from((digits >> shift) as u32));
        }
        self.additions += 1;
        if self.additions == ADDITIONS_PER_CARRY {
            self.carry();
        }
    }

    fn merge(&mut self, other: Self) {
        self.not_finite += other.not_finite;
        self.limbs
            .iter_mut()
            .zip(other.limbs)
            .for_each(|(limb, other)| *limb = limb.saturating_add(other));
        self.carry();
    }

    /// Leaves every limb but the top in `0..2^32`.
    fn carry(&mut self) {
        for place in 0..TOP {
            self.limbs[place + 1] = self.limbs[place + 1].saturating_add(self.limbs[place] >> 32);
            self.limbs[place] &= 0xffff_ffff;
        }
        self.additions = 0;
    }

    fn rounded(mut self, down: i32) -> f64 {
        if self.not_finite != 0.0 {
            return if self.not_finite.is_nan() { f64::NAN } else { self.not_finite };
        }
        self.carry();
        let negative = self.limbs[TOP] < 0;
        if negative {
            self.limbs.iter_mut().for_each(|limb| *limb = limb.saturating_neg());
            self.carry();
        }
        // Three limbs are over 64 bits. Any bit below them only breaks a tie, as the lowest one does.
        let lowest = self.limbs.iter().rposition(|&limb| limb != 0).unwrap_or(0).saturating_sub(2);
        let leading = self.limbs[lowest..lowest + 3].iter().rev();
        let digits = leading.fold(0_u128, |digits, &limb| (digits << 32) + limb as u128);
        let inexact = self.limbs[..lowest].iter().any(|&limb| limb != 0);
        let size = scaled(
            (digits | u128::from(inexact)) as f64,
            32 * lowest as i32 + LEAST_EXPONENT - down,
        );
        if negative { -size } else { size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limbs_carry_before_they_can_fill() {
        let mut sum = FixedPoint { additions: ADDITIONS_PER_CARRY - 2, ..FixedPoint::default() };
        let term = 2_f64.next_down();
        (0..2).for_each(|_| sum.add(term));
        assert!(sum.limbs.iter().all(|&limb| limb < 1 << 32));
        assert_eq!(sum.rounded(0), 2.0 * term);
    }
}
