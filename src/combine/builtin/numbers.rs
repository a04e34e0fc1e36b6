//! The types that built-ins add up, and the totals that their scalar methods keep.

use std::ops::Add;
use std::time::Duration;

use arrow::datatypes::i256;
use chrono::TimeDelta;

use crate::coder::{Counted, Element};
use crate::column::ratio::{big, nearest, rounded_mean};

mod sealed {
    pub trait Sealed {}
}

/// A [`Number`], a `Duration` or a `TimeDelta`, or an `Option` of one. Built-ins skip `None`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number or a duration",
    note = "to combine one of its fields, write `combine::over(|value: &{Self}| value.field, Sum)`"
)]
pub trait Summable: Element + Copy + sealed::Sealed {
    /// The type of a sum: its own, but `i64` for booleans.
    type Sum: Element;
    /// The type of a mean or a quantile: `f64` for a number, and its own for a duration.
    type Mean: Element;

    #[doc(hidden)]
    type Total: Copy + Add<Output = Self::Total> + Send;
    #[doc(hidden)]
    fn term(self) -> Option<Self::Total>;
    /// `None` if the total does not fit.
    #[doc(hidden)]
    fn sum(total: Option<Self::Total>, wrapping: bool) -> Option<Self::Sum>;
    /// `None` if there were no values, and the type has no mean for that.
    #[doc(hidden)]
    fn mean(total: Option<Self::Total>, count: u64) -> Option<Self::Mean>;
}

/// An integer, a float, a `Decimal` or a boolean, or an `Option` of one. Built-ins skip `None`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number")]
pub trait Number: Summable {}

/// Implements [`Summable`] from three functions: a value's term, the sum of a total, and its mean.
macro_rules! summable {
    ($total:ty, $mean:ty = $of_nothing:expr; $term:expr, $sum:expr, $divide:expr; $($value:ty => $out:ty),*) => {$(
        impl sealed::Sealed for $value {}

        impl Summable for $value {
            type Sum = $out;
            type Mean = $mean;
            type Total = $total;

            fn term(self) -> Option<$total> {
                let term: fn(Self) -> $total = $term;
                Some(term(self))
            }

            fn sum(total: Option<$total>, wrapping: bool) -> Option<$out> {
                let sum: fn($total, bool) -> Option<$out> = $sum;
                sum(total.unwrap_or_default(), wrapping)
            }

            fn mean(total: Option<$total>, count: u64) -> Option<$mean> {
                let divide: fn($total, u64) -> Option<$mean> = $divide;
                total.map_or($of_nothing, |total| divide(total, count))
            }
        }
    )*};
}

macro_rules! numbers {
    ($total:ty; $term:expr, $sum:expr, $divide:expr; $($number:ty => $out:ty),*) => {
        summable!($total, f64 = Some(f64::NAN); $term, $sum, $divide; $($number => $out),*);
        $(impl Number for $number {})*
    };
}

numbers!(i128;
    |integer| integer as i128,
    |total, wrapping| if wrapping { Some(total as _) } else { total.try_into().ok() },
    |total, count| Some(nearest(Some(total), || total.into(), count, 0));
    i8 => i8, i16 => i16, i32 => i32, i64 => i64, isize => isize,
    u8 => u8, u16 => u16, u32 => u32, u64 => u64, usize => usize, bool => i64);

numbers!(f64; f64::from, |total, _| Some(total as _), |total, count| Some(total / count as f64);
    f32 => f32, f64 => f64);

numbers!(i256;
    i256::from_i128,
    |total, _| total.to_i128(),
    |total, count| Some(nearest(total.to_i128(), || big(total), count, 0));
    i128 => i128);

#[cfg(feature = "rust_decimal")]
mod decimals {
    use rust_decimal::Decimal;

    use super::{Number, Summable, big, i256, nearest, sealed};

    /// A total counts the finest unit that a `Decimal` has.
    const SCALE: u32 = Decimal::MAX_SCALE;

    fn power(places: u32) -> i256 {
        i256::from_i128(10_i128.pow(places))
    }

    /// The total with as few places as hold it, where `Decimal`'s own `+` would round.
    fn exactly(total: i256) -> Option<Decimal> {
        let scale = (0..=SCALE).find(|scale| total % power(SCALE - scale) == i256::ZERO)?;
        Decimal::try_from_i128_with_scale((total / power(SCALE - scale)).to_i128()?, scale).ok()
    }

    numbers!(i256;
        |decimal| i256::from_i128(decimal.mantissa()) * power(SCALE - decimal.scale()),
        |total, _| exactly(total),
        |total, count| Some(nearest(None, || big(total), count, SCALE as i8));
        Decimal => Decimal);
}

summable!(i128, Duration = None;
    |span| span.as_nanos() as i128,
    |total, _| Duration::from_nanos_wide(total),
    |total, count| Duration::from_nanos_wide(rounded_mean(total, count, 1));
    Duration => Duration);

summable!(i128, TimeDelta = None;
    |span| span.nanos().unwrap_or_default(),
    |total, _| TimeDelta::from_nanos_wide(total),
    |total, count| TimeDelta::from_nanos_wide(rounded_mean(total, count, 1));
    TimeDelta => TimeDelta);

impl<T: Summable> sealed::Sealed for Option<T> {}

impl<T: Number> Number for Option<T> {}

impl<T: Summable> Summable for Option<T> {
    type Sum = Option<T::Sum>;
    type Mean = Option<T::Mean>;
    type Total = T::Total;

    fn term(self) -> Option<T::Total> {
        self?.term()
    }

    fn sum(total: Option<T::Total>, wrapping: bool) -> Option<Self::Sum> {
        total.map_or(Some(None), |total| T::sum(Some(total), wrapping).map(Some))
    }

    fn mean(total: Option<T::Total>, count: u64) -> Option<Self::Mean> {
        Some(total.and_then(|total| T::mean(Some(total), count)))
    }
}
