//! Which groups have had a row, since the others' results are null.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;

use crate::column::vectorized;
use crate::error::Result;

/// Looking through a block's ids for this many groups costs less than a store for each row.
const MOST_SOUGHT: usize = 4;

#[derive(Default)]
pub(super) struct Filled {
    pub flags: Vec<bool>,
    /// Among the groups before `listed`, the only ones that may have had no row.
    empty: Vec<u32>,
    listed: usize,
}

impl Filled {
    pub fn new(flags: Vec<bool>) -> Self {
        Self { flags, ..Self::default() }
    }

    /// Takes note of the groups of some rows. An id past the last is the spare group's.
    pub fn note(&mut self, ids: &[u32]) {
        let flags = &mut self.flags;
        if self.empty.len() > MOST_SOUGHT || self.listed < flags.len() {
            for &id in ids {
                flags.get_mut(id as usize).into_iter().for_each(|flag| *flag = true);
            }
        } else {
            for &group in &self.empty {
                flags[group as usize] |= vectorized(
                    #[inline(always)]
                    || ids.iter().fold(0, |any, &id| any | u32::from(id == group)) != 0,
                );
            }
        }
        self.empty.retain(|&group| !flags[group as usize]);
        while self.listed < flags.len() && self.empty.len() <= MOST_SOUGHT {
            self.empty.extend((!flags[self.listed]).then_some(self.listed as u32));
            self.listed += 1;
        }
    }

    pub fn null_where_empty(&self, results: &ArrayRef) -> Result<ArrayRef> {
        let empty = BooleanBuffer::collect_bool(self.flags.len(), |group| !self.flags[group]);
        Ok(nullif(results, &BooleanArray::new(empty, None))?)
    }
}
