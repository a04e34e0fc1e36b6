//! Input as the kernel takes it.

use arrow::array::ArrayRef;

use crate::column::{concat_columns, contains, copied, gather, is_encoded, plain, slice_size};
use crate::error::Result;

/// The columns of a batch that the plan reads.
pub(crate) struct Rows {
    pub(super) columns: Vec<ArrayRef>,
    pub count: usize,
    /// About the bytes that the rows take in the kernel, where each also has a word for its key.
    pub bytes: usize,
}

impl Rows {
    pub fn new(columns: Vec<ArrayRef>, count: usize) -> Self {
        let bytes = size_of::<u64>() * count
            + columns.iter().map(|column| slice_size(column)).sum::<usize>();
        Self { columns, count, bytes }
    }

    /// Copies of some rows, in plain columns.
    pub fn take(&self, rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
        gather(&self.columns.iter().map(plain).collect::<Result<Vec<_>>>()?, rows)
    }

    /// Copies the columns into buffers of their own.
    pub fn copy(&mut self) -> Result<()> {
        self.columns = self.columns.iter().map(copied).collect::<Result<_>>()?;
        Ok(())
    }

    /// Whether no column is a dictionary or run-end encoded. Joining or copying one would decode
    /// it.
    pub fn is_plain(&self) -> bool {
        !self.columns.iter().any(|column| contains(column.data_type(), &is_encoded))
    }

    pub(super) fn joined(parts: &[Self]) -> Result<Vec<ArrayRef>> {
        let columns = |part: &Self| part.columns.iter().map(plain).collect::<Result<Vec<_>>>();
        concat_columns(&parts.iter().map(columns).collect::<Result<Vec<_>>>()?)
    }
}

/// Hands over the rows of a numbered task, a few at a time.
pub(crate) trait Make: Fn(usize, &mut dyn FnMut(Rows) -> Result<()>) + Sync {}

impl<F: Fn(usize, &mut dyn FnMut(Rows) -> Result<()>) + Sync> Make for F {}
