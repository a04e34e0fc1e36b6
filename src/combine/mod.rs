//! Combiners: the traits for writing your own, and the built-ins.
//!
//! A combiner folds values into an accumulator. The kernel splits the values between accumulators
//! as it likes and merges those in any order, which is why [`CombineFn`] has laws. A tuple of
//! combiners shares its input and runs in one pass, and [`over`] gives each a field of its own.
//!
//! ```
//! use keyfold::prelude::*;
//!
//! let sales = Pipeline::new().apply(Create::of([("ann", 3), ("ann", 5)]))?;
//! let summary = sales.apply(Combine::per_key((Count, Mean, Max)))?;
//! assert_eq!(summary.collect()?, [("ann".to_owned(), (2, 4.0, 5))]);
//! # Ok::<(), keyfold::Error>(())
//! ```

mod adapter;
mod builtin;
mod closure;
mod coded;
mod function;
mod ignore_key;
mod keyed;
mod lowering;
mod over;
mod tuple;

pub(crate) use self::adapter::{lower, lower_keyed};
pub use self::builtin::{
    All, Any, ApproxCountDistinct, ApproxQuantile, Bottom, By, Concat, Corr, Count, CountDistinct,
    Covariance, Exact, First, Histogram, Last, Latest, Max, MaxBy, Mean, Median, Min, MinBy, Mode,
    Number, OrderBy, Ordered, Population, Quantile, Quantiles, Stddev, Sum, Summable, ToList, Top,
    Variance, WeightedMean, WrappingSum,
};
pub use self::closure::{Fold, FromValues, Reduce, fold, from_values, reduce};
pub(crate) use self::coded::{Coded, Projection};
pub use self::function::CombineFn;
pub(crate) use self::function::type_code;
pub(crate) use self::ignore_key::IgnoreKey;
pub use self::keyed::KeyedCombineFn;
pub(crate) use self::lowering::{Lowering, Shared};
pub use self::over::{Over, over};
