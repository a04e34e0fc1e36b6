//! The second stage: what no worker's table keeps, dealt out by the hash of its key.
//!
//! All rows and groups of one key meet in one partition, so partitions merge apart from each other,
//! in parallel, and each in a table small enough for the cache.

mod census;
mod chores;
mod handoff;
mod merge;
mod merger;
mod open;
mod partitions;
mod rows;

pub(super) use self::handoff::Handoff;
pub(super) use self::merge::{Merged, Partition};
pub(super) use self::open::OpenExchange;
pub(super) use self::partitions::{Exchange, free};
pub(super) use self::rows::PartitionedRows;
