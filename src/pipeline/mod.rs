//! Pipelines: steps over collections of Rust values.
//!
//! A pipeline is deferred. `apply` checks what it can and adds a step, and a run executes each step
//! at most once. It can run again with other options. Neighbouring element-wise steps are fused,
//! and what must be kept between steps is kept as Arrow arrays.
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
mod context;
mod elements;
mod flow;
mod graph;
mod ledger;
mod provider;
mod run;
mod stamps;
mod transform;
mod windowing;

pub(crate) use self::bundle::Bundle;
pub use self::collection::{PCollection, PCollectionList};
pub(crate) use self::context::{Output, StepContext};
pub(crate) use self::elements::{Copier, Elements, Taken};
pub(crate) use self::flow::{Block, Flow, Growth, Sink};
pub use self::graph::{Pipeline, Step};
pub(crate) use self::ledger::{Fault, Ledger};
pub use self::provider::{
    NestedValueProvider, RuntimeValueProvider, StaticValueProvider, ValueProvider,
};
pub use self::run::PipelineResult;
pub(crate) use self::stamps::{PaneInfos, Stamps, Times, Windows};
pub(crate) use self::transform::named;
pub use self::transform::{PTransform, Transform};
pub(crate) use self::windowing::{WindowForm, Windowing};
