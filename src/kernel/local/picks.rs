//! The rows of a block that a question's condition picks.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use crate::column::set_rows;
use crate::kernel::keys::Keys;

/// Rows are counted from the block's first.
pub enum Picks {
    All,
    /// All but a few. Those have taken a neighbour's key, so that they make no group and the rows
    /// stay adjacent, and they then go to a spare group (`benches/questions.py`).
    AllBut(Vec<u32>),
    Only(Vec<u32>),
}

impl Picks {
    /// Leaves the block with a key for each row that is to be looked up.
    pub fn of(
        picked: &BooleanBuffer,
        rows: Range<usize>,
        block: Option<&mut Keys>,
        may_spare: bool,
    ) -> Self {
        let rejected = rows.len() - picked.slice(rows.start, rows.len()).count_set_bits();
        let (Some(block), 1..) = (block, rejected) else {
            return if rejected == 0 { Self::All } else { Self::Only(set_rows(picked, rows)) };
        };
        if may_spare && rejected <= rows.len() / 4 {
            let rejected = set_rows(&!&picked.slice(rows.start, rows.len()), 0..rows.len());
            if block.cover(&rejected) {
                return Self::AllBut(rejected);
            }
        }
        let picked = set_rows(picked, rows);
        *block = block.select(&picked);
        Self::Only(picked)
    }
}
