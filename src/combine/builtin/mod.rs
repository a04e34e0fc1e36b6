//! The built-ins as [`CombineFn`](super::CombineFn)s, for the typed API.
//!
//! The kernel runs their columnar forms. Their scalar methods serve users' own combiners, and
//! values whose coder is not native.

mod arithmetic;
mod by;
mod compare;
mod concat;
mod numbers;
mod order;
mod ordered;
mod partial;
mod statistics;

pub use self::arithmetic::{Count, Exact, Mean, Sum, WrappingSum};
pub use self::by::By;
pub use self::compare::{All, Any, Bottom, Max, Min, Top};
pub use self::concat::Concat;
pub use self::numbers::{Number, Summable};
pub use self::order::{First, Last, Latest, MaxBy, MinBy, OrderBy, ToList};
pub use self::ordered::Ordered;
pub use self::statistics::{
    ApproxCountDistinct, ApproxQuantile, Corr, CountDistinct, Covariance, Histogram, Median, Mode,
    Population, Quantile, Quantiles, Stddev, Variance, WeightedMean,
};
