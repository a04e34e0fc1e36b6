//! Merges only the groups of a partition that could have some count, for a limit that wants no less.
//!
//! Rows and partial counts are added up by a *tag*: some bits of their keys' routes. A tag's total
//! is at least the count of any key that has it, so all under a small total are dropped unread.

use std::mem::take;

use super::merge::Partition;
use super::rows::{PartitionedRows, tags};
use crate::aggregate::Transfer;
use crate::column::{Selection, places_where};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::table::Table;

impl Partition {
    /// The groups whose aggregate `count` is at least `least`, and some others. It is `None`
    /// where the partition must be merged whole.
    pub fn merge_large(
        &mut self,
        cx: &Context,
        waiting: &[PartitionedRows],
        count: usize,
        least: u64,
    ) -> Result<Option<Groups>> {
        // Under a memory limit a partition may have to be split, or be read back first.
        if least < 2 || cx.budget.is_some() {
            return Ok(None);
        }
        let mut totals = vec![0_u32; 1 << u16::BITS];
        let mut add = |tag: u16, count: u64| {
            let total = &mut totals[usize::from(tag)];
            *total = total.saturating_add(count.try_into().unwrap_or(u32::MAX));
        };
        let group_tags: Vec<_> =
            self.groups.iter().map(|groups| tags(&groups.keys.routes(Routing::Whole))).collect();
        for (groups, tags) in self.groups.iter().zip(&group_tags) {
            let bounds =
                groups.accs[count].count_bounds().expect("the plan found it to be a count");
            tags.iter().zip(bounds).for_each(|(&tag, bound)| add(tag, bound));
        }
        for (all, rows) in self.own_rows(waiting) {
            all.tags[rows].iter().for_each(|&tag| add(tag, 1));
        }
        let least = least.try_into().unwrap_or(u32::MAX);
        let large =
            |tags: &[u16]| places_where(tags.iter().map(|&tag| totals[usize::from(tag)] >= least));

        let mut table = Table::new(Groups::empty(cx), 0);
        for (mut groups, tags) in take(&mut self.groups).into_iter().zip(&group_tags) {
            let kept = large(tags);
            if !kept.is_empty() {
                table.merge(cx, groups.take(cx, &kept, Transfer::Move)?)?;
            }
        }
        for (all, rows) in self.own_rows(waiting) {
            let mut kept = large(&all.tags[rows.clone()]);
            kept.iter_mut().for_each(|row| *row += rows.start as u32);
            table.add_rows(cx, &all.keys, &all.inputs, Selection::Listed(&kept))?;
        }
        Ok(Some(table.into_groups()))
    }
}
