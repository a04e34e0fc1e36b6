//! One morsel's cold rows, of which only the tags are sorted into partitions.

use arrow::array::ArrayRef;

use super::tag::Tag;
use crate::column::{Deal, Selection, concat_columns, gather_plain, slice_size};
use crate::error::Result;
use crate::kernel::bins::bins_of;
use crate::kernel::context::Context;
use crate::kernel::table::{Table, keys_and_columns};

pub struct TaggedRows {
    /// The key columns, and then the projected ones.
    columns: Vec<ArrayRef>,
    /// The tags, in order of their partitions.
    tags: Vec<Tag>,
    bounds: Vec<u32>,
    pub size: usize,
    /// How many rows the tags stand for, and about their bytes if they were copied after all.
    pub rows: usize,
    pub copied_size: usize,
    /// The first partition's hashes, until the exchange has taken them for its census.
    pub hashes: Vec<u32>,
    /// A count that the worker has seen enough groups reach.
    pub least_count: u64,
}

impl TaggedRows {
    /// Deals the `tags` to partitions by their `routes`, of which each has one.
    pub fn new(
        cx: &Context,
        columns: Vec<ArrayRef>,
        are_copies: bool,
        routes: &[u64],
        tags: &[Tag],
    ) -> Self {
        let bits = cx.tuning.partition_bits;
        let deal = Deal::new(bins_of(routes, 0, bits), bits);
        let (tags, bounds) = (deal.scatter(tags), deal.bounds);
        let copies = columns.iter().filter(|_| are_copies).map(|column| slice_size(column));
        Self {
            size: size_of_val(&tags[..]) + size_of_val(&bounds[..]) + copies.sum::<usize>(),
            rows: 0,
            hashes: tags[..bounds[1] as usize].iter().map(|tag| tag.bits).collect(),
            columns,
            tags,
            bounds,
            copied_size: 0,
            least_count: 0,
        }
    }

    /// How many items these count for when the exchange weighs a merge: twice the copied rows that
    /// would take as much room, since a merge needs room for both, and at most one a tag.
    pub fn items(&self) -> usize {
        (2 * self.size * self.rows).div_ceil(self.copied_size.max(1)).min(self.tags.len())
    }

    pub(super) fn tags_of(&self, partition: usize) -> &[Tag] {
        &self.tags[self.bounds[partition] as usize..self.bounds[partition + 1] as usize]
    }

    pub(super) fn gather(&self, tags: impl Iterator<Item = Tag>) -> Result<Vec<ArrayRef>> {
        let mut rows = Vec::with_capacity(tags.size_hint().0);
        tags.for_each(|tag| rows.extend(tag.rows()));
        gather_plain(&self.columns, rows)
    }

    /// Copies of all the tagged rows.
    pub fn copied(&self) -> Result<Vec<ArrayRef>> {
        self.gather(self.tags.iter().copied())
    }
}

/// Folds what [`TaggedRows::gather`] gave.
pub(super) fn add_gathered(cx: &Context, table: &mut Table, parts: &[Vec<ArrayRef>]) -> Result<()> {
    if parts.is_empty() {
        return Ok(());
    }
    let gathered = concat_columns(parts)?;
    let (keys, columns) = keys_and_columns(cx, &gathered, gathered[0].len())?;
    table.add_rows(cx, &keys, &cx.plan.prepare(columns)?, Selection::all(keys.len()))
}
