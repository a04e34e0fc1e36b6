//! When the exchange's chores are due, and its books as they begin and end.

use std::mem::{replace, take};
use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Exchange, free};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::exchange::chores::{Amount, Chore, Chores, Done, Merge, Merging};
use crate::kernel::exchange::merge::Partition;
use crate::kernel::exchange::rows::PartitionedRows;
use crate::kernel::groups::Groups;
use crate::kernel::strategy::{Event, Strategy};

impl Exchange {
    /// Counts the groups, and says whether merging would halve what waits.
    pub(super) fn would_halve(&mut self) -> bool {
        self.expected = self.census.count();
        self.item_bytes = match self.waiting.last() {
            Some(rows) => rows.size / rows.keys.len(),
            None => self.bytes / self.items.max(1),
        };
        self.items >= 2 * self.expected * self.partitions.len()
    }

    /// The next look is when, if no key were new, merging would just have begun to pay.
    pub(super) fn plan_next_look(&mut self, cx: &Context) {
        let groups = self.expected * self.partitions.len();
        let wanted = (2 * groups + groups / 16).saturating_sub(self.items) * self.item_bytes;
        let least = (self.bytes / 5).max(cx.tuning.backlog_bytes / 2).min(self.bytes);
        self.next_look = (self.bytes + wanted.clamp(least, self.bytes)).max(self.backlog);
    }

    /// Begins the chores that are due. It breaks if they fall far behind, memory is short or tags must be
    /// given up, which only [`compact`](Self::compact) sees to.
    pub fn look(&mut self, cx: &Context, threads: usize) -> ControlFlow<()> {
        self.review_whole_groups(cx);
        if self.chores.undone > 0 && self.bytes / 2 >= self.next_look {
            // A thread that has a chore may be kept off its core, and rows must not pile up meanwhile.
            return ControlFlow::Break(());
        }
        if self.bytes < self.next_look || self.chores.undone > 0 {
            return ControlFlow::Continue(());
        }
        cx.memory.hold(self.claim());
        if cx.memory.must_spill(self.claim()) || self.is_tight(cx) {
            return ControlFlow::Break(());
        }
        // A few groups may stay unsorted, or those that keep arriving would put a merge off for good.
        let unsorted = self.unsorted;
        if 4 * unsorted.items > self.items || 4 * unsorted.bytes > self.bytes {
            self.begin_sorting_out(cx, threads, cx.tuning.partition_bits);
        } else if !self.would_halve() {
            self.plan_next_look(cx);
        } else if self.tagged.is_empty() {
            cx.strategies.note(Strategy::EarlyMerge);
            cx.strategies.tell(Event::Merged);
            self.begin_merge(cx);
        } else {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    pub(super) fn begin_sorting_out(&mut self, cx: &Context, threads: usize, bits: u32) {
        self.open_partitions(bits);
        self.unsorted = Amount::default();
        let (routing, bits) = (self.routing, self.partitions.len().ilog2());
        if bits == 0 {
            self.unpartitioned.drain(..).for_each(|groups| self.partitions[0].add(groups));
            return;
        }
        // Parting a few groups would multiply what each set of accumulators costs, so they are joined.
        let mut lots: Vec<(usize, Vec<Groups>)> = Vec::new();
        let enough = (self.items / threads).min(cx.tuning.block_rows << 3);
        for groups in self.unpartitioned.drain(..) {
            match lots.last_mut().filter(|(count, _)| count + groups.len() <= enough) {
                Some((count, lot)) => {
                    *count += groups.len();
                    lot.push(groups);
                }
                None => lots.push((groups.len(), vec![groups])),
            }
        }
        let chores = lots.into_iter().map(|(_, lot)| Chore::SortOut { lot, routing, bits });
        self.chores = Chores::of(chores.collect(), None);
    }

    pub(super) fn begin_merge(&mut self, cx: &Context) {
        self.limit_tables(cx, 1);
        let merge = Arc::new(Merge {
            waiting: take(&mut self.waiting),
            expected: self.expected,
            made: 0.into(),
        });
        let chores = self.partitions.iter_mut().enumerate().map(|(place, partition)| {
            let partition = replace(partition, Partition::new(None, 0));
            Chore::Merge { place, partition, merge: merge.clone() }
        });
        let (chores, unsorted) = (chores.collect(), self.unsorted);
        let taken =
            Amount { items: self.items - unsorted.items, bytes: self.bytes - unsorted.bytes };
        let merging =
            Merging { merge, taken, taken_claims: self.of_waiting, made: Amount::default() };
        self.chores = Chores::of(chores, Some(merging));
    }

    pub(in crate::kernel::exchange) fn next_chore(&mut self) -> Option<Chore> {
        self.chores.left.pop()
    }

    /// Takes in what a chore made. After a merge's last, it gives back the rows that were merged.
    pub(in crate::kernel::exchange) fn end_chore(
        &mut self,
        cx: &Context,
        done: Done,
    ) -> Option<Vec<PartitionedRows>> {
        self.chores.undone -= 1;
        match done {
            Done::Sorted(groups) => self.deal(groups),
            Done::Merged { place, mut partition, amount } => {
                partition.groups.append(&mut self.partitions[place].groups);
                self.partitions[place] = partition;
                self.chores.merging.as_mut()?.made += amount;
            }
        }
        let Chores { undone, merging, .. } = &mut self.chores;
        let Merging { merge, taken, taken_claims, made } = merging.take_if(|_| *undone == 0)?;
        self.items = self.items - taken.items + made.items;
        self.bytes = self.bytes - taken.bytes + made.bytes;
        self.of_waiting -= taken_claims;
        self.plan_next_look(cx);
        Arc::into_inner(merge).map(|merge| merge.waiting)
    }

    /// Does the chores that are left, on all threads.
    pub(super) fn finish_chores(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let done = cx.team.map(threads, take(&mut self.chores.left), |chore| chore.run(cx))?;
        let merged_rows = done.into_iter().filter_map(|done| self.end_chore(cx, done)).last();
        merged_rows.map_or(Ok(()), |rows| free(cx, threads, rows))
    }
}
