//! Arithmetic on Float64.

use arrow::array::{AsArray, Float64Array};
use arrow::datatypes::Float64Type;

use super::exact::{defined, zip};
use super::operator::Sign;
use super::program::Slot;
use crate::column::vectorized;

pub(super) fn arithmetic(left: &Slot, sign: Sign, right: &Slot, rows: usize) -> Slot {
    let [ours, theirs] =
        [left, right].map(|side| side.array.as_primitive::<Float64Type>().values());
    let values = vectorized(
        #[inline(always)]
        || match sign {
            Sign::Add => zip(ours, theirs, |left, right| left + right),
            Sign::Subtract => zip(ours, theirs, |left, right| left - right),
            Sign::Multiply => zip(ours, theirs, |left, right| left * right),
            Sign::Divide => zip(ours, theirs, |left, right| left / right),
            Sign::DivideFloor => zip(ours, theirs, |left, right| floored(left, right).0),
            Sign::Remainder => zip(ours, theirs, |left, right| floored(left, right).1),
        },
    );
    Slot::of(Float64Array::new(
        values.into(),
        defined([left, right], sign, rows, |row| theirs[row] == 0.0),
    ))
}

/// The floor of the true quotient, and the remainder. Flooring `1.0 / 0.1` would give 10, though the
/// float 0.1 goes into 1 only nine times.
fn floored(left: f64, right: f64) -> (f64, f64) {
    let rest = left % right;
    let quotient = ((left - rest) / right).round();
    match rest != 0.0 && (rest < 0.0) != (right < 0.0) {
        true => (quotient - 1.0, rest + right),
        false => (quotient, rest.copysign(right)),
    }
}
