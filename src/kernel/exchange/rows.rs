//! Rows that no worker's table took, sorted by partition so that each partition's are adjacent.

use std::ops::Range;

use arrow::array::ArrayRef;

use super::census::Census;
use crate::aggregate::Input;
use crate::column::{Selection, slice_size};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::keys::Keys;

/// About the bytes of an aggregate's input with no rows.
const INPUT_BYTES: usize = 256;

pub struct PartitionedRows {
    pub keys: Keys,
    pub columns: Vec<ArrayRef>,
    pub inputs: Vec<Input>,
    pub size: usize,
    /// The bytes that the inputs may take beside `size`, as each aggregate of a column may have a
    /// wider copy of it.
    pub inputs_size: usize,
    /// The first partition's hashes, until the exchange has taken them for its [`Census`].
    pub hashes: Vec<u32>,
    bounds: Vec<u32>,
}

impl PartitionedRows {
    pub fn new(cx: &Context, keys: &Keys, columns: &[ArrayRef]) -> Result<Self> {
        let deal = keys.deal(cx.plan.routing(&cx.tuning), cx.tuning.partition_bits);
        let keys = keys.dealt(&deal);
        let columns =
            columns.iter().map(|column| deal.column(column)).collect::<Result<Vec<_>>>()?;
        let bounds = deal.bounds;
        let hashes = Census::hashes(&keys, Selection::all(bounds[1] as usize));
        let size = Self::size_of(&keys, &columns) + size_of_val(&bounds[..]);
        let inputs_size =
            cx.plan.aggregates.len().saturating_sub(1) * (INPUT_BYTES + 8 * keys.len());
        Ok(Self {
            inputs: cx.plan.prepare(&columns)?,
            size,
            inputs_size,
            hashes,
            keys,
            columns,
            bounds,
        })
    }

    pub fn size_of(keys: &Keys, columns: &[ArrayRef]) -> usize {
        keys.used_size() + columns.iter().map(|column| slice_size(column)).sum::<usize>()
    }

    /// About the bytes of some rows.
    pub fn bytes_of(&self, rows: &Range<usize>) -> usize {
        (self.size + self.inputs_size) / self.keys.len() * rows.len()
    }

    pub fn rows_of(&self, partition: usize) -> Range<usize> {
        self.bounds[partition] as usize..self.bounds[partition + 1] as usize
    }
}
