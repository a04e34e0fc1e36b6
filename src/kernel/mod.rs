//! The hash-aggregate kernel. `docs/architecture.md` follows a row through it.
//!
//! It has three stages. [`ingest`] folds rows into a small table for each thread, [`partition`]
//! holds what those cannot, and [`finish`] merges each partition and makes the answer. [`run`]
//! takes a question through them.

mod bins;
mod budget;
mod coarsen;
mod context;
mod finish;
mod groups;
mod ingest;
mod keys;
mod order;
mod partition;
mod plan;
mod rows;
mod run;
mod slices;
mod spill;
mod state;
mod stream;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use self::coarsen::{Coarsening, Feed, GroupingSet, Origin, Replay};
pub(crate) use self::finish::Answering;
pub(crate) use self::order::Traits;
pub(crate) use self::plan::{Plan, Spread};
pub(crate) use self::rows::Rows;
pub(crate) use self::run::{Kernel, Take};
pub(crate) use self::slices::Slicer;
pub use self::state::Place;
pub(crate) use self::state::{
    Fitting, Header, Incoming, MOST_PARTITIONS, Refit, Runs, Saving, Stored,
};
pub(crate) use self::stream::{Marks, Target};
