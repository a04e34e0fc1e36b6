//! The hash-aggregate kernel. `docs/architecture.md` follows a row through it.
//!
//! Data flows one way through three stages. [`local`] folds rows into a small table for each thread,
//! [`exchange`] holds what those cannot, and [`finish`] merges each partition and makes the answer.
//! [`run`] takes a question through them, and [`strategy`] says which shortcuts it may take.

mod bins;
mod clustered;
mod coarsen;
mod context;
mod exchange;
mod finish;
mod groups;
mod keys;
mod local;
mod memory;
mod order;
mod plan;
mod rows;
mod run;
mod sample;
mod slices;
mod state;
mod strategy;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod top_counts;

pub(crate) use self::coarsen::{Coarsening, Feed, GroupingSet, Origin, Replay};
pub(crate) use self::finish::Answering;
pub use self::memory::is_scarce;
pub(crate) use self::memory::limit_for;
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
