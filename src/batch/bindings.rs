//! What keyfold's own bindings need of an aggregator, beyond its API.

use arrow::datatypes::SchemaRef;

use super::aggregator::Aggregator;
use crate::error::Result;
use crate::kernel::{Kernel, Place};

/// As [`Aggregator::merge`], of bytes that are verified in parallel and never copied.
pub fn merge_saved(running: &mut Aggregator, place: Place<'_>) -> Result<()> {
    running.merge_all(&[place])
}

/// Promises that all input stays as it is, and in memory, until the aggregator has finished.
pub fn keep_input(running: &mut Aggregator) {
    running.kernel.iter_mut().for_each(Kernel::keep_input);
}

/// The columns that an aggregator reads.
pub fn input_of(running: &Aggregator) -> SchemaRef {
    running.intake.schema.clone()
}

/// Has its threads do some tasks, which go through so many bytes in all.
pub fn share_work<T: Send>(
    running: &Aggregator,
    bytes: usize,
    tasks: Vec<T>,
    work: impl Fn(T) + Sync,
) -> Result<()> {
    let kernel = running.kernel()?;
    let work = |task| {
        work(task);
        Ok(())
    };
    kernel.team().map(kernel.threads_for_bytes(bytes as u64), tasks, work).map(drop)
}
