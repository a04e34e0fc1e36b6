//! Exact comparisons of two columns of numbers or times that no one type holds.
//!
//! Integers, decimals and times all count whole units, so they compare as counts of a common unit.
//! A float is an integer times a power of two. Only what outgrows 128 bits takes a `BigInt`.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Decimal256Type, Float64Type};

use super::literal::amount_at;
use super::operator::Operator;
use crate::column::{DecimalColumn, Scalar, ScalarColumn, Selection, conform, stored_unit};
use crate::error::Result;

/// The columns are plain and of one kind, and at most one holds floats.
pub(super) fn compare(
    left: &ArrayRef,
    operator: Operator,
    right: &ArrayRef,
) -> Result<BooleanArray> {
    // A table spares each row a branch on the operator.
    let holds = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(|o| operator.holds(o));
    let (left, right, holds) = match left.data_type().is_floating() {
        true => (right, left, [holds[2], holds[1], holds[0]]),
        false => (left, right, holds),
    };
    let nulls = NullBuffer::union(left.nulls(), right.nulls());
    let rows = Rows { left, right, holds };
    let holds = if right.data_type().is_floating() { rows.with_floats() } else { rows.in_units() };
    Ok(BooleanArray::new(holds?, nulls))
}

/// Evaluates `$body` with a function from a row to the units that it counts, if those fit 128 bits.
macro_rules! with_units {
    ($array:expr, |$units:ident| $body:expr) => {
        match Scalar::of($array.data_type()) {
            Some(scalar @ Scalar::Unsigned(8)) => {
                let column = ScalarColumn::new(scalar, $array);
                let values = column.integers::<u64>(Selection::all($array.len()));
                let $units = |row: usize| Some(i128::from(values[row]));
                $body
            }
            Some(scalar) => {
                let column = ScalarColumn::new(scalar, $array);
                let values = column.integers::<i64>(Selection::all($array.len()));
                let $units = |row: usize| Some(i128::from(values[row]));
                $body
            }
            None if let Some(wide) = $array.as_primitive_opt::<Decimal256Type>() => {
                let $units = |row: usize| wide.value(row).to_i128();
                $body
            }
            None => {
                let column = DecimalColumn::new($array);
                let values = column.values();
                let $units = |row: usize| Some(i128::from_ne_bytes(values[row]));
                $body
            }
        }
    };
}

struct Rows<'a> {
    left: &'a ArrayRef,
    right: &'a ArrayRef,
    /// Whether the condition holds where the left is less, equal and greater.
    holds: [bool; 3],
}

impl Rows<'_> {
    /// `quick` orders the rows that it can, and the others are worked out.
    #[inline(always)]
    fn judged(&self, quick: impl Fn(usize) -> Option<Ordering>) -> Result<BooleanBuffer> {
        let mut failure = None;
        let holds = BooleanBuffer::collect_bool(self.left.len(), |row| {
            let order = quick(row).unwrap_or_else(|| {
                self.worked_out(row)
                    .map_err(|error| failure = Some(error))
                    .unwrap_or(Ordering::Equal)
            });
            self.holds[(order as i8 + 1) as usize]
        });
        failure.map_or(Ok(holds), Err)
    }

    #[cold]
    fn worked_out(&self, row: usize) -> Result<Ordering> {
        Ok(amount_at(self.left, row)?.compare(&amount_at(self.right, row)?))
    }

    fn in_units(&self) -> Result<BooleanBuffer> {
        let units = [self.left, self.right].map(|side| stored_unit(side.data_type()));
        let finest = units[0].1.max(units[1].1);
        let [ours, theirs] = units.map(|(factor, scale)| {
            10_i128.checked_pow((finest - scale) as u32)?.checked_mul(factor.into())
        });
        let Some((ours, theirs)) = ours.zip(theirs) else { return self.judged(|_| None) };
        with_units!(self.left, |left| with_units!(self.right, |right| {
            self.judged(|row| Some(product(left(row)?, ours)?.cmp(&product(right(row)?, theirs)?)))
        }))
    }

    fn with_floats(&self) -> Result<BooleanBuffer> {
        let floats = conform(self.right, &DataType::Float64)?;
        let floats = floats.as_primitive::<Float64Type>().values();
        let (_, scale) = stored_unit(self.left.data_type());
        let fives = u32::try_from(scale).ok().and_then(|scale| 5_u128.checked_pow(scale));
        with_units!(self.left, |units| {
            self.judged(|row| against_float(units(row)?, fives?, scale, floats[row]))
        })
    }
}

/// Two words cannot overflow, and take one multiplication.
#[inline(always)]
pub(crate) fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// How `digits / 10^scale` compares with a float, where `fives` is `5^scale`. NaN is the greatest.
#[inline(always)]
fn against_float(digits: i128, fives: u128, scale: i32, float: f64) -> Option<Ordering> {
    if !float.is_finite() {
        return Some(if float < 0.0 { Ordering::Greater } else { Ordering::Less });
    }
    let sign = i8::from(float > 0.0) - i8::from(float < 0.0);
    if digits.signum() != sign.into() || sign == 0 {
        return Some(digits.signum().cmp(&sign.into()));
    }
    let (biased, fraction) = ((float.to_bits() >> 52 & 0x7ff) as i32, float.to_bits() << 12 >> 12);
    let mantissa = u128::from(fraction | u64::from(biased > 0) << 52).checked_mul(fives)?;
    // The float times 10^scale is `mantissa × 2^twos`. With their top bits aligned, the two sizes
    // compare by length and then by those bits.
    let twos = biased.max(1) - 1075 + scale;
    let aligned =
        |bits: u128, twos| (twos - bits.leading_zeros() as i32, bits << bits.leading_zeros());
    let order = aligned(digits.unsigned_abs(), 0).cmp(&aligned(mantissa, twos));
    Some(if sign < 0 { order.reverse() } else { order })
}
