//! A columnar group-by on Apache Arrow, with Beam's `Create` and `Combine.PerKey`.
//!
//! There are two ways in, and one kernel behind them. [`GroupBy`] asks a question of record batches:
//!
//! ```
//! use keyfold::arrow::array::record_batch;
//! use keyfold::prelude::*;
//!
//! let flights = record_batch!(("carrier", Utf8, ["UA", "AA", "UA"]), ("delay", Int32, [4, 9, 8]))?;
//! let by_carrier = GroupBy::new(["carrier"])
//!     .aggregate("flights", Agg::count())
//!     .aggregate("delay", Agg::mean("delay"));
//! let answer = by_carrier.run(flights.schema(), &[flights])?;
//! assert_eq!(answer.num_rows(), 2);
//! println!("{answer}");
//! # Ok::<(), keyfold::Error>(())
//! ```
//!
//! A [`Pipeline`](pipeline::Pipeline) does the same for Rust values, in Beam's words:
//!
//! ```
//! use keyfold::prelude::*;
//!
//! let pipeline = Pipeline::new();
//! let totals = pipeline
//!     .apply(Create::of([("ann", 3.5), ("bo", 1.0), ("ann", 2.0)]))?
//!     .apply(Combine::per_key(Sum).with_hot_keys(8).with_name("TotalSales"))?;
//! let totals: Vec<(String, f64)> = totals.collect()?;
//! assert!(totals.contains(&("ann".to_owned(), 5.5)));
//! # Ok::<(), keyfold::Error>(())
//! ```
//!
//! An answer does not depend on threads, batch sizes, hot-key spread or spilling, except that plain
//! float arithmetic depends on order; [`Agg::exact`] sums do not. Groups come in no promised order.
//!
//! # Beyond one call
//!
//! - **Memory.** Every run has a limit, by default half of what the process may still use, and
//!   spills to disk past it. [`RunOptions`] sets another.
//! - **Saved state.** An [`Aggregator`] takes batches one at a time, and saves its [`State`], which
//!   merges with others and answers coarser questions. A [`Store`] keeps such state in daily parts.
//!   State opens in every later release. See [`manual::state`].
//! - **Streams.** With [`Panes`](window::Panes), windows close as a watermark passes them, and late
//!   rows are counted or taken. See [`manual::streams`].
//! - **Limits.** keyfold has no joins, SQL or file formats. Past one of its
//!   [numeric limits](manual::guide#limits), it gives an [`Error`] at once.
//!
//! The whole [`manual`] is here too. Start with its [guide](manual::guide).

mod aggregate;
mod batch;
pub mod coder;
mod column;
pub mod combine;
mod error;
mod expr;
mod kernel;
mod options;
pub mod pipeline;
mod report;
mod schedule;
pub mod testing;
pub mod transforms;
mod tuning;
pub mod window;

/// The Arrow that keyfold is built on.
pub use arrow;

#[cfg(feature = "async")]
pub use self::batch::AsyncAnswer;
pub use self::batch::{
    Agg, Aggregator, Answer, AnswerStream, GroupBy, HotKeys, Saved, State, StatePiece, Store,
    from_c_stream,
};
pub use self::error::{Error, Result};
pub use self::expr::{Condition, Expr, Term, col, when};
pub use self::options::RunOptions;
pub use self::report::{HotKey, Report};

/// For keyfold's own bindings. Nothing here is promised to stay.
#[doc(hidden)]
pub mod __bindings {
    pub use crate::batch::{
        condition_of, distrust_text, input_of, keep_input, merge_saved, push_lent, pushdown_of,
        put_folded, question_of, saved_input, share_work, shown_cells, start_for_one_run,
    };
    pub use crate::column::{MAX_DEPTH, cast_exactly, printable, raw_field, type_text};
    pub use crate::kernel::{Place, is_scarce};
    #[cfg(feature = "projection")]
    pub use crate::schedule::{Projection, project};
}

/// What most programs need: `use keyfold::prelude::*;`.
pub mod prelude {
    pub use crate::coder::{Coder, CoderRef, Element, Row, Value, default_coder};
    pub use crate::combine::{
        All, Any, ApproxCountDistinct, ApproxQuantile, Bottom, CombineFn, Concat, Corr, Count,
        CountDistinct, Covariance, First, Histogram, KeyedCombineFn, Last, Latest, Max, MaxBy,
        Mean, Median, Min, MinBy, Mode, Quantile, Quantiles, Stddev, Sum, ToList, Top, Variance,
        WeightedMean, reduce,
    };
    pub use crate::pipeline::{PCollection, PCollectionList, PTransform, Pipeline, Transform};
    pub use crate::transforms::{
        Combine, Create, Filter, FlatMap, Flatten, GroupByKey, Keys, Map, MapBatches, Values,
        WindowInto, WithKeys, WithTimestamps,
    };
    pub use crate::window::{
        CalendarWindows, FixedWindows, GlobalWindows, IntervalWindow, Panes, Sessions,
        SlidingWindows, Timestamp, TimestampedValue, WindowedValue,
    };
    pub use crate::{Agg, Aggregator, Answer, GroupBy, RunOptions, State, col, when};
}

#[cfg(doc)]
pub mod manual;

/// Runs the README's Rust as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
