//! Merges only the groups of a partition that could win, for a limit on the greatest counts.
//!
//! Rows and partial counts are added up by a *tag*: some bits of their keys' routes. A tag's total
//! is at least the count of any key that has it, so all under too small a total are dropped unread.
//!
//! Where keys hardly repeat, a count of 1 may still win. But a row that is alone with its tag is a
//! whole group, and of those only the first few by key are needed.

use std::mem::take;

use super::merge::Partition;
use super::rows::{PartitionedRows, tags};
use crate::aggregate::Transfer;
use crate::column::{Ranks, Selection, keep_least, places_where};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::{Keys, Routing};
use crate::kernel::order::{Pruning, Term};
use crate::kernel::table::Table;

/// Counts by tag, which stop at 255.
struct Totals(Vec<u8>);

impl Totals {
    /// For counts that come to `sum`, with so many totals that few reach `least` by chance, and
    /// otherwise few enough for the cache.
    fn new(sum: u64, least: u64) -> Self {
        let divisor = if least < 16 { 1 } else { least.min(u8::MAX.into()) };
        Self(vec![0; (4 * sum / divisor).next_power_of_two() as usize])
    }

    fn add(&mut self, tag: u32, count: u64) {
        let place = tag as usize & (self.0.len() - 1);
        self.0[place] = self.0[place].saturating_add(count.try_into().unwrap_or(u8::MAX));
    }

    fn may_reach(&self, tag: u32, count: u64) -> bool {
        self.0[tag as usize & (self.0.len() - 1)] >= count.try_into().unwrap_or(u8::MAX)
    }
}

impl Partition {
    /// The groups that could win, given that no count under `least` can, and some others. It is
    /// `None` where the partition must be merged whole.
    pub fn merge_contenders(
        &mut self,
        cx: &Context,
        waiting: &[PartitionedRows],
        pruning: &Pruning,
        least: u64,
    ) -> Result<Option<Groups>> {
        let rows: usize = self.own_rows(waiting).map(|(_, rows)| rows.len()).sum();
        let can_drop_singles = pruning.tie_break.is_some()
            && rows / 4 > pruning.limit
            && self.own_rows(waiting).map(|(all, rows)| all.bytes_of(&rows)).sum::<usize>()
                <= cx.batch_bytes();
        // Under a memory limit a partition may have to be split, or be read back first.
        if least < 2 && !can_drop_singles || cx.budget.is_some() {
            return Ok(None);
        }
        let tags_of = |groups: &Groups| tags(&groups.keys.routes(Routing::Whole));
        let group_tags: Vec<_> = self.groups.iter().map(tags_of).collect();
        let bounds: Vec<_> = self
            .groups
            .iter()
            .filter_map(|groups| groups.accs[pruning.count].count_bounds())
            .collect();
        let sum: u64 =
            bounds.iter().flatten().map(|&bound| bound.min(least).min(u8::MAX.into())).sum();
        let mut totals = Totals::new(sum + rows as u64, least);
        for (tags, bounds) in group_tags.iter().zip(bounds) {
            tags.iter().zip(bounds).for_each(|(&tag, bound)| totals.add(tag, bound));
        }
        for (all, rows) in self.own_rows(waiting) {
            all.tags[rows].iter().for_each(|&tag| totals.add(tag, 1));
        }

        let mut table = Table::new(Groups::empty(cx), 0);
        for (mut groups, tags) in take(&mut self.groups).into_iter().zip(&group_tags) {
            let kept = places_where(tags.iter().map(|&tag| totals.may_reach(tag, least)));
            if !kept.is_empty() {
                table.merge(cx, groups.take(cx, &kept, Transfer::Move)?)?;
            }
        }
        let is_single = |tag: u32| !totals.may_reach(tag, 2);
        let mut first_singles = Vec::new();
        if let Some(term) = pruning.tie_break.filter(|_| least < 2) {
            first_singles = self.first_by_key(cx, waiting, term, pruning.limit, is_single)?;
        }
        first_singles.resize(rows, false);
        let mut done = 0;
        for (all, rows) in self.own_rows(waiting) {
            let own = all.tags[rows.clone()].iter().zip(&first_singles[done..]);
            let mut kept = places_where(
                own.map(|(&tag, &is_first)| totals.may_reach(tag, least.max(2)) | is_first),
            );
            kept.iter_mut().for_each(|row| *row += rows.start as u32);
            table.add_rows(cx, &all.keys, &all.inputs, Selection::Listed(&kept))?;
            done += rows.len();
        }
        Ok(Some(table.into_groups()))
    }

    /// For each of our rows, whether fewer than `limit` single rows come before it by one key column.
    fn first_by_key(
        &self,
        cx: &Context,
        waiting: &[PartitionedRows],
        term: Term,
        limit: usize,
        is_single: impl Fn(u32) -> bool,
    ) -> Result<Vec<bool>> {
        let mut keys = Keys::new(cx.encoder.layout());
        let mut tags = Vec::new();
        keys.reserve(self.own_rows(waiting).map(|(_, rows)| rows.len()).sum());
        for (all, rows) in self.own_rows(waiting) {
            tags.extend_from_slice(&all.tags[rows.clone()]);
            cx.encoder.append(&mut keys, &all.keys, rows.into());
        }
        let ranks = Ranks::of(&cx.encoder.column(&keys, term.column)?, term.descends)?.ranks;
        let mut best = Vec::new();
        let mut last = u64::MAX;
        for (&rank, &tag) in ranks.iter().zip(&tags) {
            if rank < last && is_single(tag) {
                best.push(rank);
                if best.len() == 2 * limit {
                    last = keep_least(&mut best, limit).unwrap_or(last);
                }
            }
        }
        let last = keep_least(&mut best, limit).unwrap_or(last);
        Ok(ranks.iter().map(|&rank| rank <= last).collect())
    }
}
