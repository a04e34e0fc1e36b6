//! A lone string key that most rows leave blank, as a search phrase or a referrer is.
//!
//! One blank row stands for all that are like it, so only it and the other rows are packed and looked up.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::leaf::{Leaf, Values};
use super::repeats::Repeats;
use crate::column::{filled_rows, set_rows, without_empty_rows};

/// A block's keys without the repeats of its usual blank, which is null or the empty string.
pub struct Unblanked {
    /// The key column, with one row for each of `repeats.distinct`.
    pub leaves: [Leaf; 1],
    pub repeats: Repeats,
}

impl Unblanked {
    /// `None` unless the key is one string, and a sample shows most of these rows to have no bytes.
    pub fn of(leaves: &[Leaf], rows: Range<usize>) -> Option<Self> {
        let [Leaf { values: Values::Bytes(strings), nulls, .. }] = leaves else { return None };
        let nulls = nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len()));
        let mut distinct = filled_rows(strings, rows.clone().into())?;
        if let Some(nulls) = &nulls {
            distinct = with_unusual_blanks(&distinct, nulls);
        }
        let first_blank =
            distinct.iter().zip(0..).take_while(|&(&row, place)| row == place).count();
        (first_blank < rows.len()).then_some(())?;
        let values = Values::Bytes(without_empty_rows(strings, rows.start, &distinct)?);
        distinct.insert(0, first_blank as u32);
        let nulls = nulls.map(|nulls| {
            BooleanBuffer::collect_bool(distinct.len(), |at| nulls.is_valid(distinct[at] as usize))
        });
        let leaf = Leaf { rows: distinct.len(), nulls: nulls.map(NullBuffer::new), values };
        Some(Self { leaves: [leaf], repeats: Repeats::dominated(distinct, rows.len()) })
    }

    /// The row of the leaf that has the key of a row of the block.
    pub fn place_of(&self, row: u32) -> u32 {
        self.repeats.distinct[1..].binary_search(&row).map_or(0, |place| place as u32 + 1)
    }
}

/// The `filled` rows, and also the null rows or the valid ones, whichever are fewer.
fn with_unusual_blanks(filled: &[u32], nulls: &NullBuffer) -> Vec<u32> {
    let is_null_usual = 2 * nulls.null_count() > nulls.len();
    let mut unusual = BooleanBufferBuilder::new(nulls.len());
    unusual.append_buffer(&if is_null_usual { nulls.inner().clone() } else { !nulls.inner() });
    filled.iter().for_each(|&row| unusual.set_bit(row as usize, true));
    set_rows(&unusual.finish(), 0..nulls.len())
}
