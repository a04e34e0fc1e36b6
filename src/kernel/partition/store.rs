//! The partitions: where rows and groups that no worker keeps wait to be merged.
//!
//! What waits is merged once that would halve it, so memory follows groups and not rows. Under a
//! memory limit, what does not shrink is spilled.

use std::mem::take;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::census::Census;
use super::handoff::{Handoff, PartitionedGroups};
use super::merge::Partition;
use super::rows::PartitionedRows;
use super::tagged::TaggedRows;
use super::whole::WholeGroups;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::spill::Stay;
use crate::kernel::table::Table;

pub struct Store {
    pub routing: Routing,
    /// Groups that are not sorted into partitions yet.
    unpartitioned: Vec<Groups>,
    /// None until there is enough to need them.
    pub partitions: Vec<Partition>,
    pub waiting: Vec<PartitionedRows>,
    pub tagged: Vec<TaggedRows>,
    /// Until the input turns out not to ascend. They count as neither items nor bytes.
    pub whole: Option<WholeGroups>,
    /// Once keys have repeated enough for that, no more rows are tagged, so that memory follows groups.
    pub has_merged: bool,
    /// The rows and groups in memory, and their bytes.
    items: usize,
    bytes: usize,
    /// The bytes at which to look again at whether merging would pay.
    next_look: usize,
    /// About how many groups a partition has.
    pub expected: usize,
    /// Of the keys in memory.
    census: Census,
    /// Of those that were spilled.
    spilled: Census,
}

impl Store {
    pub fn new(cx: &Context, routing: Routing) -> Self {
        let next_look = cx.tuning.backlog_bytes;
        Self {
            routing,
            unpartitioned: Vec::new(),
            partitions: Vec::new(),
            waiting: Vec::new(),
            tagged: Vec::new(),
            whole: WholeGroups::new(cx),
            has_merged: false,
            items: 0,
            bytes: 0,
            next_look,
            expected: 0,
            census: Census::default(),
            spilled: Census::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unpartitioned.is_empty() && self.partitions.is_empty() && !self.has_whole_groups()
    }

    pub fn has_whole_groups(&self) -> bool {
        self.whole.as_ref().is_some_and(|whole| !whole.groups.is_empty())
    }

    /// Those in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes groups of any keys.
    pub fn receive(&mut self, cx: &Context, handoff: Handoff) {
        self.give_up_whole_groups(cx);
        self.receive_from_worker(cx, handoff);
    }

    /// Has those merged like any others.
    fn give_up_whole_groups(&mut self, cx: &Context) {
        for groups in self.whole.take().into_iter().flat_map(|whole| whole.groups) {
            self.receive_from_worker(cx, Handoff::unpartitioned(groups));
        }
    }

    /// While there are [whole](Self::whole) groups, a worker must hand off each morsel's span.
    pub fn receive_from_worker(&mut self, cx: &Context, handoff: Handoff) {
        let size = handoff.size();
        match handoff {
            Handoff::Span(span) => {
                if !self.whole.as_mut().zip(span).is_some_and(|(whole, span)| whole.admit(span)) {
                    self.give_up_whole_groups(cx);
                }
            }
            Handoff::Whole(groups, _) if let Some(whole) = &mut self.whole => {
                return whole.groups.push(groups);
            }
            Handoff::Unpartitioned(groups, _) if groups.len() == 0 => return,
            Handoff::Unpartitioned(groups, _) | Handoff::Whole(groups, _) => {
                self.items += groups.len();
                self.unpartitioned.push(groups);
            }
            Handoff::Rows(mut rows) => {
                self.open_partitions(cx.tuning.partition_bits);
                self.items += rows.keys.len();
                self.census.add(&take(&mut rows.hashes));
                self.waiting.push(rows);
            }
            Handoff::Tagged(mut rows) => {
                self.open_partitions(cx.tuning.partition_bits);
                self.items += rows.items;
                self.census.add(&take(&mut rows.hashes));
                self.tagged.push(rows);
            }
            Handoff::Groups(groups) => {
                self.open_partitions(cx.tuning.partition_bits);
                self.items += groups.parts.iter().map(|(_, part)| part.len()).sum::<usize>();
                self.deal(groups);
            }
        }
        self.bytes += size;
    }

    fn open_partitions(&mut self, bits: u32) {
        if self.partitions.is_empty() {
            self.partitions =
                (0..1 << bits).map(|number| Partition::new(Some(number), bits)).collect();
        }
    }

    fn deal(&mut self, groups: PartitionedGroups) {
        self.census.add(&groups.hashes);
        groups.parts.into_iter().for_each(|(place, part)| self.partitions[place].add(part));
    }

    /// Sorts the unpartitioned groups into the partitions, of which `2^bits` are opened if there are none.
    fn sort_out(&mut self, cx: &Context, threads: usize, bits: u32) -> Result<()> {
        self.open_partitions(bits);
        let (routing, bits) = (self.routing, self.partitions.len().ilog2());
        if bits == 0 {
            self.unpartitioned.drain(..).for_each(|groups| self.partitions[0].add(groups));
            return Ok(());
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
        let part = |(_, lot)| PartitionedGroups::new(cx, Table::merged(cx, lot)?, routing, bits);
        cx.team.map(threads, lots, part)?.into_iter().for_each(|groups| self.deal(groups));
        Ok(())
    }

    /// The bytes that may arrive before [`compact`](Self::compact) has work to do.
    pub fn bytes_until_compact(&self, cx: &Context) -> usize {
        self.next_look
            .min(cx.budget.map_or(usize::MAX, |budget| budget.store))
            .saturating_sub(self.bytes)
    }

    /// Merges or spills what waits, if it is time to.
    pub fn compact(&mut self, cx: &Context, threads: usize) -> Result<()> {
        if self.bytes_until_compact(cx) > 0 {
            return Ok(());
        }
        self.sort_out(cx, threads, cx.tuning.partition_bits)?;
        self.expected = self.census.count();
        let groups = self.expected * self.partitions.len();
        let item_bytes = match self.waiting.last() {
            Some(rows) => rows.size / rows.keys.len(),
            None => self.bytes / self.items.max(1),
        };
        if self.items >= 2 * groups {
            self.merge(cx, threads)?;
        }
        if cx.budget.is_some_and(|budget| self.bytes > budget.store / 3 * 2) {
            self.spill(cx, threads)?;
        }
        // The next look is when, if no key were new, merging would just have begun to pay.
        let wanted = (2 * groups + groups / 16).saturating_sub(self.items) * item_bytes;
        // Each look stops all threads, so there must be enough between two for all to share.
        let least = (self.bytes / 5).max(cx.tuning.backlog_bytes / 2).min(self.bytes);
        let growth = wanted.clamp(least, self.bytes);
        self.next_look = (self.bytes + growth).max(cx.tuning.backlog_bytes);
        Ok(())
    }

    /// Makes ordinary rows of the tagged ones, for any use but an answer.
    pub fn untag(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let rows = cx.team.map(threads, take(&mut self.tagged), |rows| rows.untagged(cx))?;
        self.waiting.extend(rows);
        Ok(())
    }

    /// Tagged rows stay as they are, and no longer count.
    fn merge(&mut self, cx: &Context, threads: usize) -> Result<()> {
        self.has_merged = true;
        let waiting = take(&mut self.waiting);
        let expected = self.expected;
        let made = AtomicUsize::new(0);
        let merge = |partition: &mut Partition| {
            let groups = partition.merge_memory(cx, &waiting, expected)?;
            let measures = (groups.len(), groups.size());
            partition.add(groups);
            // The estimate may have been too low, or a group may be far larger than its rows.
            let bytes = made.fetch_add(measures.1, Relaxed) + measures.1;
            if cx.budget.is_some_and(|budget| bytes > budget.store) {
                return partition.spill(cx, &[], Stay::Long).map(|()| (0, 0));
            }
            Ok(measures)
        };
        let measures = cx.team.map(threads, &mut self.partitions, merge)?;
        (self.items, self.bytes) =
            measures.into_iter().fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
        free(cx, threads, waiting)
    }

    fn spill(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let waiting = take(&mut self.waiting);
        cx.team.map(threads, &mut self.partitions, |partition| {
            partition.spill(cx, &waiting, Stay::Long)
        })?;
        (self.items, self.bytes) = (0, 0);
        self.spilled.join(&take(&mut self.census));
        free(cx, threads, waiting)
    }

    /// Gives each partition several threads' shares of a limit, if those spare it being split on
    /// disk. Returns the threads that can then merge at once.
    pub fn widen_shares(&mut self, cx: &Context, threads: usize) -> usize {
        let Some(budget) = cx.budget else { return threads };
        self.spilled.join(&self.census);
        let groups = self.spilled.count();
        let shares = budget.shares_for(groups, cx.encoder.key_bytes());
        self.partitions.iter_mut().for_each(|partition| partition.shares = shares);
        self.expected = self.expected.max(groups);
        threads.min(budget.threads / shares)
    }

    /// Puts everything into partitions, as few as keep `threads` busy and tables in the cache.
    pub fn close(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let bits = if self.items > 4 * cx.tuning.local_groups {
            cx.tuning.partition_bits
        } else if threads == 1 || self.bytes <= cx.tuning.serial_bytes {
            0
        } else {
            (8 * threads).next_power_of_two().ilog2().min(cx.tuning.partition_bits)
        };
        self.sort_out(cx, threads, bits)?;
        for groups in self.whole.take().into_iter().flat_map(|whole| whole.groups) {
            let mut partition = Partition::new(None, 0);
            partition.add(groups);
            self.partitions.push(partition);
        }
        Ok(())
    }

    /// A copy that shares nothing that changes. Ours is merged first, so repeated copies stay cheap.
    pub fn fork(&mut self, cx: &Context, threads: usize) -> Result<Self> {
        self.give_up_whole_groups(cx);
        let is_small = self.bytes <= cx.tuning.serial_bytes
            || threads == 1 && self.items <= 4 * cx.tuning.local_groups && cx.budget.is_none();
        if self.partitions.is_empty() && is_small {
            let all = Table::merged(cx, take(&mut self.unpartitioned))?;
            (self.items, self.bytes) = (0, 0);
            self.receive(cx, Handoff::unpartitioned(all));
        } else {
            self.sort_out(cx, threads, cx.tuning.partition_bits)?;
            self.untag(cx, threads)?;
            match cx.budget {
                Some(budget) if self.bytes > budget.store / 2 => self.spill(cx, threads)?,
                _ => self.merge(cx, threads)?,
            }
        }
        Ok(Self {
            unpartitioned: self
                .unpartitioned
                .iter_mut()
                .map(|groups| groups.copy(cx))
                .collect::<Result<_>>()?,
            partitions: cx
                .team
                .map(threads, &mut self.partitions, |partition| partition.copy(cx))?,
            waiting: Vec::new(),
            tagged: Vec::new(),
            whole: None,
            census: self.census.clone(),
            spilled: self.spilled.clone(),
            ..*self
        })
    }
}

/// Giving pages back takes long enough to be worth sharing.
pub fn free(cx: &Context, threads: usize, waiting: Vec<PartitionedRows>) -> Result<()> {
    cx.team.map(threads, waiting, |_| Ok(())).map(drop)
}
