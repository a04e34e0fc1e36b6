//! The rows of a block that a question's condition picks, and that a frozen table has.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use crate::column::{RowList, Selection, bits_where, map_unrolled, set_rows, vectorized};
use crate::kernel::keys::{ABSENT, Keys};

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

/// Keeps the ids that were found, and lists their rows and the others' places.
pub fn separate(
    ids: &mut Vec<u32>,
    rows: Selection<'_>,
    found: &mut RowList,
    missed: &mut RowList,
) {
    let start = if let Selection::Run { start, .. } = rows { start as u32 } else { 0 };
    found.clear();
    missed.clear();
    vectorized(
        #[inline(always)]
        || {
            for (part, ids) in ids.chunks(64).enumerate() {
                let absent = bits_where(ids, |&id| id == ABSENT);
                missed.add(64 * part as u32, absent);
                found.add(start + 64 * part as u32, absent ^ u64::MAX >> (64 - ids.len()));
            }
        },
    );
    let mut kept = vec![0; found.rows().len()];
    let all = ids.as_slice();
    map_unrolled(found.rows(), &mut kept, move |row| all[(row - start) as usize]);
    *ids = kept;
    if let Selection::Listed(rows) = rows {
        found.rows_mut().iter_mut().for_each(|place| *place = rows[*place as usize]);
    }
}
