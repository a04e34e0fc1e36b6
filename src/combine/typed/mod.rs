//! The built-ins as [`CombineFn`](super::CombineFn)s, for the typed API.
//!
//! The kernel runs their columnar forms. Their scalar methods serve users' own combiners, and
//! values whose coder is not native.

mod arithmetic;
mod compare;
mod order;
mod statistics;
mod values;

pub use self::arithmetic::{Count, Mean, Sum, WrappingSum};
pub use self::compare::{All, Any, Bottom, Max, Min, Top};
pub use self::order::{First, Last, Latest, MaxBy, MinBy, OrderBy, ToList};
pub use self::statistics::{
    ApproxCountDistinct, ApproxQuantile, Corr, CountDistinct, Covariance, Exact, Median,
    Population, Quantile, Quantiles, Stddev, Variance,
};
pub use self::values::{Number, Ordered};
use super::function::Vectorized;
use super::spec::{Function, Spec};
use crate::coder::{CoderRef, CoderRegistry, Element, short_type_name};
use crate::error::Error;

fn vectorized(function: Function) -> Option<Vectorized> {
    Some(Vectorized(Spec::of(function)))
}

fn default_coder<T: Element>() -> Option<CoderRef<T>> {
    CoderRegistry::new().get_coder().ok()
}

pub(super) fn no_default<F>() -> Error {
    let name = short_type_name::<F>();
    Error::argument(format!(
        "{name} has no result for no values; `globally` can go `without_defaults`"
    ))
}
