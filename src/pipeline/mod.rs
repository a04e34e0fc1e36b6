//! Pipelines: steps over collections of Rust values, which are Arrow arrays in between.
//!
//! A pipeline is deferred. `apply` checks what it can and adds a step, and a run executes each step
//! at most once. It can run again with other options.
//!
//! ```
//! use keyfold::pipeline::RuntimeValueProvider;
//! use keyfold::coder::VarLongCoder;
//! use keyfold::prelude::*;
//!
//! let pipeline = Pipeline::new();
//! let year = pipeline.apply(Create::of_provider(RuntimeValueProvider::of("year"), VarLongCoder))?;
//! for wanted in [2013_i64, 2014] {
//!     let run = pipeline.run_with(&RunOptions::new().with_value("year", wanted))?;
//!     assert_eq!(run.collect(&year)?, [wanted]);
//! }
//! # Ok::<(), keyfold::Error>(())
//! ```

mod bundle;
mod collection;
mod graph;
mod provider;
mod run;
mod transform;

pub(crate) use self::bundle::{Bundle, Panes, Times, Windowing, Windows};
pub use self::collection::{PCollection, PCollectionList};
pub(crate) use self::collection::{columns_of, schema_of};
pub use self::graph::{Pipeline, Step};
pub use self::provider::{
    NestedValueProvider, RuntimeValueProvider, StaticValueProvider, ValueProvider,
};
pub use self::run::PipelineResult;
pub(crate) use self::run::StepContext;
pub(crate) use self::transform::named;
pub use self::transform::{PTransform, Transform};
