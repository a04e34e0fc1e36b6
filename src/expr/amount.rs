//! Any number that a column can hold, exactly.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use num_bigint::BigInt;
use serde::{Deserialize, Serialize};

/// A float is written out past this many digits only as the float that it is.
const FLOAT_DIGITS: usize = 17;
/// More than any float or decimal has.
const MOST_DIGITS: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Amount {
    /// Digits, and how many of them follow the point.
    Finite(BigInt, i32),
    /// An infinity, or NaN.
    Beyond(f64),
}

/// `digits × 10^places`, cut off towards zero.
fn shifted(digits: &BigInt, places: i32) -> BigInt {
    let power = || BigInt::from(10).pow(places.unsigned_abs());
    match places {
        0 => digits.clone(),
        1.. => digits * power(),
        _ => digits / power(),
    }
}

impl Amount {
    /// The number that a float prints as, which for 0.1 is a tenth.
    pub fn as_printed(float: impl fmt::LowerExp + Into<f64>) -> Self {
        let text = format!("{float:e}");
        let finite = text.split_once('e').and_then(|(mantissa, exponent)| {
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let scale = fraction.len() as i32 - exponent.parse::<i32>().ok()?;
            Some(Self::Finite([whole, fraction].concat().parse().ok()?, scale))
        });
        finite.unwrap_or_else(|| Self::Beyond(float.into()))
    }

    /// The exact value of a float, which for 0.1 is a little more than a tenth.
    pub fn of_float(float: f64) -> Self {
        if !float.is_finite() {
            return Self::Beyond(float);
        }
        let (biased, fraction) =
            ((float.to_bits() >> 52 & 0x7ff) as i32, float.to_bits() << 12 >> 12);
        let mantissa = (fraction | u64::from(biased > 0) << 52) as i64;
        let zeros = mantissa.trailing_zeros();
        let Some(odd) = mantissa.checked_shr(zeros) else { return Self::Finite(BigInt::ZERO, 0) };
        let digits = BigInt::from(if float < 0.0 { -odd } else { odd });
        match biased.max(1) - 1075 + zeros as i32 {
            twos @ 0.. => Self::Finite(digits << twos, 0),
            twos => Self::Finite(digits * BigInt::from(5).pow(twos.unsigned_abs()), -twos),
        }
    }

    pub fn nearest_float<F: FromStr<Err: fmt::Debug>>(&self) -> F {
        let text = match self {
            Self::Finite(digits, scale) => format!("{digits}e{}", -scale),
            Self::Beyond(float) => float.to_string(),
        };
        text.parse().expect("any digits are a float, if only an infinite one")
    }

    /// The whole units of `factor / 10^scale` at or below a finite amount, and whether those are all of it.
    pub fn floor(&self, (factor, scale): (i32, i32)) -> Option<(BigInt, bool)> {
        let Self::Finite(digits, own) = self else { return None };
        let digits = shifted(digits, (scale - own).max(0));
        if factor == 1 && scale >= *own {
            return Some((digits, true));
        }
        let unit = shifted(&factor.into(), (own - scale).max(0));
        let (units, rest) = (&digits / &unit, digits % unit);
        Some((units - u8::from(rest < BigInt::ZERO), rest == BigInt::ZERO))
    }

    /// NaN is the greatest.
    pub fn compare(&self, other: &Self) -> Ordering {
        let class = |amount: &Self| match *amount {
            Self::Finite(..) => 0,
            Self::Beyond(float) if float.is_nan() => 2,
            Self::Beyond(float) => float.signum() as i8,
        };
        let (Self::Finite(ours, our_scale), Self::Finite(theirs, their_scale)) = (self, other)
        else {
            return class(self).cmp(&class(other));
        };
        let scale = our_scale.max(their_scale);
        shifted(ours, scale - our_scale).cmp(&shifted(theirs, scale - their_scale))
    }
}

/// Equal amounts print alike. This text is part of a question's fingerprint, so it must never change.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (digits, scale) = match self {
            Self::Finite(digits, 0) => return digits.fmt(f),
            Self::Finite(digits, scale) => (digits, scale),
            Self::Beyond(float) => return write!(f, "{float}"),
        };
        let places = *scale.max(&0) as usize;
        let all = format!("{:0>1$}", shifted(digits, -scale.min(&0)).magnitude(), places + 1);
        let (whole, fraction) = all.split_at(all.len() - places);
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > FLOAT_DIGITS
            && let float = self.nearest_float()
            && Self::of_float(float).compare(self).is_eq()
        {
            return write!(f, "float {float:e}");
        }
        let sign = if *digits < BigInt::ZERO { "-" } else { "" };
        write!(f, "{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.to_string()
    }
}

impl TryFrom<String> for Amount {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let amount = match text.strip_prefix("float ") {
            _ if text.len() > MOST_DIGITS || text.contains('_') => None,
            Some(float) => float.parse().ok().map(Self::of_float),
            None if ["NaN", "inf", "-inf"].contains(&whole) => text.parse().ok().map(Self::Beyond),
            None => [whole, fraction]
                .concat()
                .parse()
                .ok()
                .map(|digits| Self::Finite(digits, fraction.len() as i32)),
        };
        amount.ok_or_else(|| format!("{:?} is not a number", format!("{text:.40}")))
    }
}
