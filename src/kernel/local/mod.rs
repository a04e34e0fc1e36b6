//! The first stage: rows to partial groups, in a table for each thread.

mod cold;
mod hot_keys;
mod morsel;
mod picks;
mod policy;
mod reader;
mod worker;

pub(super) use self::reader::Reader;
