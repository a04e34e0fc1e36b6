//! What the kernel asks of a combiner: its accumulators as columns, one entry a group.
//!
//! The items are `pub` only because hidden methods of the public traits name them.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use super::block::Block;
use crate::column::LogicalType;
use crate::error::{Error, Result};

/// About the bytes that a list allocates for its first item.
const LEAST_ALLOCATION: usize = 64;

/// Rows in whatever form their aggregate loops over.
pub type Input = Box<dyn Any + Send + Sync>;

/// A combiner that is bound to its columns.
pub trait Aggregate: Send + Sync {
    /// Readies the columns of a [`Binder`](super::Binder)'s sources for `update`.
    fn prepare(&self, columns: &[ArrayRef]) -> Result<Input>;

    /// Accumulators for no groups yet.
    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators>;

    /// Undoes [`Accumulators::save`], whose type `saved` has.
    fn load(self: Arc<Self>, saved: &ArrayRef, shift: Shift) -> Result<Box<dyn Accumulators>>;

    /// Whether [`Transfer::Copy`] works.
    fn can_copy(&self) -> bool;

    fn footprint(&self) -> Footprint;

    /// The logical type of the results, if they are values of an input column and keep its meaning.
    fn result_type(&self) -> Option<LogicalType> {
        None
    }

    /// Converts state that was saved in an older format to today's.
    fn upgrade(&self, saved: &ArrayRef, _format: u32) -> Result<ArrayRef> {
        Ok(saved.clone())
    }
}

/// What a memory limit must expect of an aggregate before it has seen a row.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// The bytes of a group that has had one row.
    pub bytes: usize,
    /// Whether a group may also keep copies of its values, and so grow with its rows.
    pub keeps_values: bool,
}

impl Footprint {
    /// The footprint of a state that owns `heap` bytes from its first row on.
    pub fn of<State>(heap: usize) -> Self {
        let keeps_values = std::mem::needs_drop::<State>();
        Self {
            bytes: size_of::<State>() + heap + LEAST_ALLOCATION * usize::from(keeps_values),
            keeps_values,
        }
    }
}

/// `update` and `absorb` first grow to `total` groups, and must be given each new group at least once.
/// Only an `absorb` of nothing at all may add groups that have had no rows.
pub trait Accumulators: Any + Send {
    fn reserve(&mut self, total: usize);

    /// Adds each of a block's rows to its group.
    fn update(&mut self, total: usize, block: &Block<'_>, input: &Input) -> Result<()>;

    /// Follows the last `update` with an input, and takes what was only pointed to out of it.
    fn settle(&mut self, input: &Input) -> Result<()>;

    /// Merges `other`'s group `from[i]` into our group `to[i]`. Both are of the same aggregate.
    fn absorb(
        &mut self,
        total: usize,
        to: &[u32],
        other: &mut dyn Accumulators,
        from: &[u32],
        transfer: Transfer,
    ) -> Result<()>;

    /// For each `(to, from)` pair in turn, merges a copy of group `from` into group `to`.
    fn carry(&mut self, links: &[(u32, u32)]) -> Result<()>;

    /// The results in group order: one array, or several if one could not hold them.
    fn finish(self: Box<Self>) -> Result<Vec<ArrayRef>, Failure>;

    /// The accumulators as plain Arrow columns, in parts like `finish`. This is the state format.
    fn save(self: Box<Self>) -> Result<Vec<ArrayRef>>;

    /// The bytes in use.
    fn size(&self) -> usize;

    /// Adds each group's bytes to its entry.
    fn add_sizes(&self, sizes: &mut [usize]);

    /// An upper bound on each group's result, if the aggregate is a count. It lets a limit pass
    /// over groups that cannot win.
    fn count_bounds(&self) -> Option<Vec<u64>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transfer {
    /// The source group must not be read again.
    Move,
    Copy,
}

/// Moves the input positions in loaded state to where their runs lie in this aggregator. It lists
/// each run's old positions, in ascending order, with the new position of the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shift<'a>(pub &'a [(Range<u64>, u64)]);

impl Shift<'_> {
    pub fn apply(self, position: u64) -> u64 {
        let run = self.0.get(self.0.partition_point(|(rows, _)| rows.end <= position));
        let run = run.filter(|(rows, _)| rows.contains(&position));
        run.map_or(position, |(rows, first)| position - rows.start + first)
    }
}

/// An overflow is kept apart, as only the kernel knows the group's key.
#[derive(Debug)]
pub enum Failure {
    Overflow { group: usize, data_type: DataType },
    Other(Error),
}

impl Failure {
    pub(crate) fn named(self, aggregate: &str, key: impl FnOnce(usize) -> String) -> Error {
        match self {
            Self::Overflow { group, data_type } => {
                Error::Overflow { aggregate: aggregate.to_owned(), key: key(group), data_type }
            }
            Self::Other(error) => error,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Other(error.into())
    }
}

pub(crate) fn same_kind<A: Accumulators>(other: &mut dyn Accumulators) -> &mut A {
    (other as &mut dyn Any).downcast_mut().expect("accumulators merge only with their own kind")
}

pub(crate) fn prepared<T: 'static>(input: &Input) -> &T {
    input.downcast_ref().expect("an aggregate is given the input that it prepared")
}
