//! The first stage: rows to partial groups, in a table for each thread.
//!
//! Threads share no index of keys. One would save no memory, since each thread still needs states of its
//! own, and it is up to 1.6 times slower on two cores (`benches/cores.py`).

mod cold;
mod hot_keys;
mod morsel;
mod picks;
mod policy;
mod reader;
mod worker;

pub(super) use self::reader::Reader;
