//! Checks for your own pipelines, answers and combiners.
//!
//! ```
//! use keyfold::prelude::*;
//! use keyfold::testing::{assert_that, check_combine_fn};
//!
//! let sales = Pipeline::new().apply(Create::of([("ann", 3), ("bo", 1), ("ann", 2)]))?;
//! let totals = sales.apply(Combine::per_key(Sum))?;
//! assert_that(&totals).contains_in_any_order([("bo", 1), ("ann", 5)])?;
//!
//! check_combine_fn(&reduce(i32::max), &[3, 1, 2])?;
//! assert!(check_combine_fn(&reduce(|a: i32, b| a - b), &[3, 1, 2]).is_err());
//! # Ok::<(), keyfold::Error>(())
//! ```

mod batches;
mod collection;
mod laws;
mod pairing;
mod stream;
mod subject;

pub use self::batches::BatchAssertion;
pub use self::collection::Assertion;
pub use self::laws::{check_combine_fn, check_combine_fn_by};
pub use self::stream::TestStream;
pub use self::subject::assert_that;
