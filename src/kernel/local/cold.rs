//! Rows for the partitions. They are tagged, or copied until they are enough to be worth sorting out.

use std::mem::take;

use arrow::array::ArrayRef;

use super::morsel::Round;
use crate::column::{Selection, concat_columns, gather};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::exchange::{Handoff, PartitionedRows};
use crate::kernel::keys::Keys;
use crate::kernel::plan::Projected;
use crate::kernel::strategy::Strategy;
use crate::kernel::top_counts::Tagger;

/// The columns of this many morsels at most wait, as each part is looked at to size them.
const MOST_PARTS: usize = 64;

/// A morsel's keys are added block by block, and then its columns.
pub struct ColdRows {
    pub tagger: Tagger,
    is_tagging: bool,
    row_bytes: usize,
    keys: Keys,
    columns: Vec<Vec<ArrayRef>>,
    /// How many of the first `columns` are known to be in buffers of our own.
    owned: usize,
}

impl ColdRows {
    pub fn new(cx: &Context) -> Self {
        Self {
            tagger: Tagger::default(),
            is_tagging: false,
            row_bytes: 0,
            keys: Keys::new(cx.encoder.layout()),
            columns: Vec::new(),
            owned: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.len() == 0
    }

    /// The cold keys that the next ones will join, or `None` while they are only tagged.
    pub fn keys(&self) -> Option<&Keys> {
        (!self.is_tagging).then_some(&self.keys)
    }

    pub fn would_tag(&self, cx: &Context) -> bool {
        cx.strategies.is_open(Strategy::Tags) && self.tagger.is_promising
    }

    /// Begins a morsel, each of whose rows takes about `row_bytes`.
    pub fn begin_morsel(&mut self, cx: &Context, row_bytes: usize) {
        (self.is_tagging, self.row_bytes) = (self.would_tag(cx), row_bytes);
    }

    /// Takes the keys of a whole block, which begins at `start` of its morsel.
    pub fn add_block(&mut self, cx: &Context, block: &Keys, start: usize) {
        match self.is_tagging {
            true => self.tagger.add_block(cx, block, start),
            false => cx.encoder.append(&mut self.keys, block, Selection::all(block.len())),
        }
    }

    pub fn add_keys(&mut self, cx: &Context, block: &Keys, rows: &[u32]) {
        match self.is_tagging {
            true => self.tagger.add(&block.select(rows)),
            false => cx.encoder.append(&mut self.keys, block, Selection::Listed(rows)),
        }
    }

    /// Adds the columns of a morsel's cold rows, after their keys. The cold rows are the `listed`, or else all.
    pub fn end_morsel(
        &mut self,
        cx: &Context,
        mut projected: Projected,
        listed: Option<Vec<u32>>,
        round: Round,
    ) -> Result<Option<Handoff>> {
        projected.widen(&cx.plan);
        match listed {
            _ if self.is_tagging => {
                let tagged =
                    self.tagger.hand_off(cx, projected, listed, round.is_lasting, self.row_bytes);
                Ok(Some(Handoff::Tagged(tagged?)))
            }
            Some(rows) => self.add_columns(cx, gather(&projected.columns, rows)?),
            None => self.add_columns(cx, projected.columns),
        }
    }

    /// Gives all rows up once they are enough to leave each partition a long stretch of them.
    fn add_columns(&mut self, cx: &Context, columns: Vec<ArrayRef>) -> Result<Option<Handoff>> {
        self.columns.push(columns);
        let is_enough = self.keys.len() > cx.tuning.morsel_rows / 4 * 3
            || cx.memory.morsels(
                self.keys.len(),
                PartitionedRows::size_of(&self.keys, &self.columns.concat()),
                1,
            ) > 1
            || self.columns.len() >= MOST_PARTS;
        if is_enough { self.hand_off(cx) } else { Ok(None) }
    }

    /// Copies the waiting rows out of the input, since the caller may change that once a push
    /// returns.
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
