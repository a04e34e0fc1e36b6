//! The float that is nearest to a ratio of integers. Dividing their floats would round three times.

use arrow::datatypes::i256;
use num_bigint::{BigInt, BigUint, Sign};

/// Up to here every integer is a float.
pub const EXACT_FLOATS: u128 = 1 << f64::MANTISSA_DIGITS;

pub fn big(integer: i256) -> BigInt {
    BigInt::from_signed_bytes_le(&integer.to_le_bytes())
}

/// `numerator / (divisor × 10^scale)`. The numerator is `small` if it fits that, and otherwise `large`.
pub fn nearest(
    small: Option<i128>,
    large: impl FnOnce() -> BigInt,
    divisor: u64,
    scale: i8,
) -> f64 {
    if divisor == 0 {
        return f64::NAN;
    }
    let unit = u32::try_from(scale).ok().and_then(|scale| 10_u64.checked_pow(scale));
    if let (Some(numerator), Some(divisor)) =
        (small, unit.and_then(|unit| unit.checked_mul(divisor)))
    {
        let size = of_words(numerator.unsigned_abs(), divisor.into());
        return if numerator < 0 { -size } else { size };
    }
    nearest_of_large(small.map_or_else(large, BigInt::from), divisor.into(), scale.into())
}

/// `numerator / (divisor × 10^scale)`, for any divisor but 0.
pub fn nearest_of_large(numerator: BigInt, divisor: BigInt, scale: i32) -> f64 {
    let sign = numerator.sign() * divisor.sign();
    let (mut numerator, mut divisor) = (numerator.into_parts().1, divisor.into_parts().1);
    *(if scale < 0 { &mut numerator } else { &mut divisor }) *=
        BigUint::from(10_u8).pow(scale.unsigned_abs());
    let shift = 64 + divisor.bits() as i32 - numerator.bits() as i32;
    *(if shift > 0 { &mut numerator } else { &mut divisor }) <<= shift.unsigned_abs();
    let quotient = u128::try_from(&numerator / &divisor).expect("it has about 64 bits");
    let size = rounded(quotient, numerator % divisor != BigUint::ZERO, shift);
    if sign == Sign::Minus { -size } else { size }
}

/// `value * 2^exponent`, exact if the result can be.
pub fn scaled(value: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent.clamp(-1022, 1023) + 1023) as u64) << 52);
    value * power(exponent / 2) * power(exponent - exponent / 2)
}

/// The multiple of `step` that is nearest to a mean; of two, the greater.
pub fn rounded_mean(total: i128, count: u64, step: i128) -> i128 {
    let divisor = i128::from(count.max(1)) * step;
    total.saturating_add(divisor / 2).div_euclid(divisor).saturating_mul(step)
}

/// The divisor has at most 64 bits.
#[inline]
fn of_words(numerator: u128, divisor: u128) -> f64 {
    if numerator == 0 || (numerator | divisor) < EXACT_FLOATS {
        return numerator as i64 as f64 / divisor as u64 as f64;
    }
    let shift = numerator.leading_zeros();
    let numerator = numerator << shift;
    rounded(numerator / divisor, !numerator.is_multiple_of(divisor), shift as i32)
}

/// The quotient has more bits than a float, so a remainder only breaks a tie, as its last bit does.
fn rounded(quotient: u128, has_remainder: bool, shift: i32) -> f64 {
    scaled((quotient | u128::from(has_remainder)) as f64, -shift)
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn it_agrees_with_the_parsing_of_decimals() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let digits = rng.i128(..) >> rng.u32(10..127);
            let (factor, scale) = (rng.u64(1..1000), rng.i8(..) >> rng.u32(..7));
            let wanted: f64 = format!("{digits}e{}", -i32::from(scale)).parse().unwrap();
            let numerator = digits * i128::from(factor);
            assert_eq!(nearest(Some(numerator), || unreachable!(), factor, scale), wanted);
            assert_eq!(nearest(None, || numerator.into(), factor, scale), wanted);
        }
    }
}
