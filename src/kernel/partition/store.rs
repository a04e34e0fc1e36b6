//! The partitions: where rows and groups that no worker keeps wait to be merged.
//!
//! What waits is merged once that would halve it, so memory follows groups and not rows. Under a
//! memory limit, what does not shrink is spilled.

use std::mem::take;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::handoff::{Handoff, partition};
use super::merge::Partition;
use super::rows::PartitionedRows;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::{KeySet, Keys, Routing};

pub struct Store {
    pub routing: Routing,
    /// Groups that are not sorted into partitions yet.
    unpartitioned: Vec<Groups>,
    /// None until there is enough to need them.
    pub partitions: Vec<Partition>,
    pub waiting: Vec<PartitionedRows>,
    /// The rows and groups in memory, and their bytes.
    items: usize,
    bytes: usize,
    /// The bytes at which to look again at whether merging would pay.
    next_look: usize,
    /// About how many groups a partition has.
    pub expected: usize,
}

impl Store {
    pub fn new(cx: &Context, routing: Routing) -> Self {
        let next_look = cx.tuning.backlog_bytes;
        Self {
            routing,
            unpartitioned: Vec::new(),
            partitions: Vec::new(),
            waiting: Vec::new(),
            items: 0,
            bytes: 0,
            next_look,
            expected: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unpartitioned.is_empty() && self.partitions.is_empty()
    }

    pub fn add_groups(&mut self, groups: Groups) {
        if groups.len() > 0 {
            (self.items, self.bytes) = (self.items + groups.len(), self.bytes + groups.size());
            self.unpartitioned.push(groups);
        }
    }

    pub fn receive(&mut self, cx: &Context, handoff: Handoff) {
        let size = handoff.size();
        match handoff {
            Handoff::Unpartitioned(groups) => return self.add_groups(groups),
            Handoff::Rows(rows) => {
                self.open_partitions(cx.tuning.partition_bits);
                self.items += rows.keys.len();
                self.waiting.push(rows);
            }
            Handoff::Groups(parts, _) => {
                self.open_partitions(cx.tuning.partition_bits);
                self.items += parts.iter().map(Groups::len).sum::<usize>();
                self.deal(parts);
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

    fn deal(&mut self, parts: Vec<Groups>) {
        self.partitions.iter_mut().zip(parts).for_each(|(partition, part)| partition.add(part));
    }

    /// Sorts the unpartitioned groups into the partitions, of which `2^bits` are opened if there are none.
    fn sort_out(&mut self, cx: &Context, threads: usize, bits: u32) -> Result<()> {
        self.open_partitions(bits);
        let unpartitioned = take(&mut self.unpartitioned);
        let routing = self.routing;
        match self.partitions.len().ilog2() {
            0 => unpartitioned.into_iter().for_each(|groups| self.partitions[0].add(groups)),
            bits => {
                let split = cx
                    .team
                    .map(threads, unpartitioned, |groups| partition(cx, groups, routing, bits))?;
                split.into_iter().for_each(|parts| self.deal(parts));
            }
        }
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
        self.expected = self.estimate_groups(cx);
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
        let growth = wanted.clamp(self.bytes / 5, self.bytes);
        self.next_look = (self.bytes + growth).max(cx.tuning.backlog_bytes);
        Ok(())
    }

    /// Counts the keys of one partition, which all the others resemble.
    fn estimate_groups(&self, cx: &Context) -> usize {
        let mut set = KeySet::new(Keys::new(cx.encoder.layout()), self.expected);
        let waiting = self.waiting.iter().map(|rows| (&rows.keys, rows.rows_of(0)));
        for (keys, rows) in self.partitions[0]
            .groups
            .iter()
            .map(|groups| (&groups.keys, 0..groups.len()))
            .chain(waiting)
        {
            set.lookup(&cx.encoder, keys, rows.start, true, &mut vec![0; rows.len()]);
        }
        set.keys().len()
    }

    fn merge(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let waiting = take(&mut self.waiting);
        let expected = self.expected;
        let made = AtomicUsize::new(0);
        let merge = |partition: &mut Partition| {
            let groups = partition.merge_memory(cx, &waiting, expected)?.into_groups();
            let measures = (groups.len(), groups.size());
            partition.add(groups);
            // The estimate may have been too low, or a group may be far larger than its rows.
            let bytes = made.fetch_add(measures.1, Relaxed) + measures.1;
            if cx.budget.is_some_and(|budget| bytes > budget.store) {
                return partition.spill(cx, &[]).map(|()| (0, 0));
            }
            Ok(measures)
        };
        let measures = cx.team.map(threads, &mut self.partitions, merge)?;
        (self.items, self.bytes) =
            measures.into_iter().fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
        Ok(())
    }

    fn spill(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let waiting = take(&mut self.waiting);
        cx.team.map(threads, &mut self.partitions, |partition| partition.spill(cx, &waiting))?;
        (self.items, self.bytes) = (0, 0);
        Ok(())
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
        self.sort_out(cx, threads, bits)
    }

    /// A copy that shares nothing that changes. Ours is merged first, so repeated copies stay cheap.
    pub fn fork(&mut self, cx: &Context, threads: usize) -> Result<Self> {
        if self.partitions.is_empty() && self.items <= 4 * cx.tuning.local_groups {
            let mut all = Partition::new(None, 0);
            take(&mut self.unpartitioned).into_iter().for_each(|groups| all.add(groups));
            (self.items, self.bytes) = (0, 0);
            self.add_groups(all.merge_memory(cx, &[], 0)?.into_groups());
        } else {
            self.sort_out(cx, threads, cx.tuning.partition_bits)?;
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
            ..*self
        })
    }
}
