//! Rows for the partitions, while they are too few to be worth sorting out.

use std::mem::take;

use arrow::array::ArrayRef;

use crate::column::{concat_columns, gather};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::keys::Keys;
use crate::kernel::partition::{Handoff, PartitionedRows};

/// The columns of this many morsels at most wait, as each part is looked at to size them.
const MOST_PARTS: usize = 64;

/// A morsel's keys are added block by block, and then its columns.
pub struct ColdRows {
    pub keys: Keys,
    columns: Vec<Vec<ArrayRef>>,
    /// How many of those are known to be in buffers of our own.
    owned: usize,
}

impl ColdRows {
    pub fn new(cx: &Context) -> Self {
        Self { keys: Keys::new(cx.encoder.layout()), columns: Vec::new(), owned: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.len() == 0
    }

    /// Gives all rows up once they are enough to leave each partition a long stretch of them.
    pub fn add_columns(&mut self, cx: &Context, columns: Vec<ArrayRef>) -> Result<Option<Handoff>> {
        self.columns.push(columns);
        let is_enough = self.keys.len() > cx.tuning.morsel_rows / 4 * 3
            || cx.weight(
                self.keys.len(),
                PartitionedRows::size_of(&self.keys, &self.columns.concat()),
            ) >= cx.morsel_bytes()
            || self.columns.len() >= MOST_PARTS;
        if is_enough { self.hand_off(cx) } else { Ok(None) }
    }

    /// Once a push returns, the caller may change what it gave.
    pub fn copy_input(&mut self) -> Result<()> {
        for columns in &mut self.columns[self.owned..] {
            *columns = gather(columns, counting(columns.first().map_or(0, |column| column.len())))?;
        }
        self.owned = self.columns.len();
        Ok(())
    }

    pub fn hand_off(&mut self, cx: &Context) -> Result<Option<Handoff>> {
        self.owned = 0;
        let columns = take(&mut self.columns);
        if self.is_empty() {
            return Ok(None);
        }
        let rows = PartitionedRows::new(cx, &self.keys, &concat_columns(&columns)?)?;
        self.keys.clear();
        Ok(Some(Handoff::Rows(rows)))
    }
}
