//! The partitions: where rows and groups that no worker keeps wait to be merged.
//!
//! What waits is merged once that would halve it, so memory follows groups and not rows. Under a
//! memory limit, what does not shrink is spilled.

use std::mem::take;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::ArrayRef;

use super::context::Context;
use super::groups::{Bins, Groups, prepare};
use super::keys::{KeySet, Keys, Routing};
use super::partition::Partition;
use crate::column::{Selection, gather, slice_size};
use crate::combine::Input;
use crate::error::Result;

/// Rows in order of their partitions.
pub(super) struct Staged {
    pub keys: Keys,
    pub columns: Vec<ArrayRef>,
    pub inputs: Vec<Input>,
    pub size: usize,
    bounds: Vec<u32>,
}

impl Staged {
    pub fn new(cx: &Context, keys: &Keys, columns: &[ArrayRef]) -> Result<Self> {
        let routes = keys.routes(cx.plan.routing(&cx.tuning));
        let Bins { order, bounds } = Bins::of_routes(&routes, 0, cx.tuning.partition_bits);
        let (keys, columns) = (keys.take(Selection::Listed(&order)), gather(columns, order)?);
        let size = Self::size_of(&keys, &columns) + size_of_val(bounds.as_slice());
        Ok(Self { inputs: prepare(cx, &columns)?, size, keys, columns, bounds })
    }

    pub fn size_of(keys: &Keys, columns: &[ArrayRef]) -> usize {
        keys.size() + columns.iter().map(|column| slice_size(column)).sum::<usize>()
    }

    pub fn rows_of(&self, partition: usize) -> Range<usize> {
        self.bounds[partition] as usize..self.bounds[partition + 1] as usize
    }
}

/// What a worker hands over.
pub(super) enum Shipment {
    Rows(Staged),
    /// One part a partition, and their bytes in all.
    Groups(Vec<Groups>, usize),
    /// Too few to be worth parting yet.
    Loose(Groups),
}

impl Shipment {
    pub fn of_groups(cx: &Context, groups: Groups) -> Result<Self> {
        if groups.len() < cx.tuning.local_groups / 8 && cx.budget.is_none() {
            return Ok(Self::Loose(groups));
        }
        let parts = partition(cx, groups, cx.plan.routing(&cx.tuning), cx.tuning.partition_bits)?;
        let size = parts.iter().map(Groups::size).sum();
        Ok(Self::Groups(parts, size))
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Rows(staged) => staged.size,
            Self::Groups(_, size) => *size,
            Self::Loose(groups) => groups.size(),
        }
    }
}

fn partition(cx: &Context, groups: Groups, routing: Routing, bits: u32) -> Result<Vec<Groups>> {
    let bins = Bins::of_routes(&groups.keys.routes(routing), 0, bits);
    groups.split(cx, &bins)
}

pub(super) struct Store {
    pub routing: Routing,
    /// Groups that are not sorted into partitions yet.
    loose: Vec<Groups>,
    /// None until there is enough to need them.
    pub partitions: Vec<Partition>,
    pub staged: Vec<Staged>,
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
            loose: Vec::new(),
            partitions: Vec::new(),
            staged: Vec::new(),
            items: 0,
            bytes: 0,
            next_look,
            expected: 0,
        }
    }

    pub fn add_groups(&mut self, groups: Groups) {
        if groups.len() > 0 {
            (self.items, self.bytes) = (self.items + groups.len(), self.bytes + groups.size());
            self.loose.push(groups);
        }
    }

    pub fn receive(&mut self, cx: &Context, shipment: Shipment) {
        let size = shipment.size();
        match shipment {
            Shipment::Loose(groups) => return self.add_groups(groups),
            Shipment::Rows(staged) => {
                self.open_partitions(cx.tuning.partition_bits);
                self.items += staged.keys.len();
                self.staged.push(staged);
            }
            Shipment::Groups(parts, _) => {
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

    /// Sorts the loose groups into the partitions, of which `2^bits` are opened if there are none.
    fn sort_out(&mut self, cx: &Context, threads: usize, bits: u32) -> Result<()> {
        self.open_partitions(bits);
        let (loose, routing) = (take(&mut self.loose), self.routing);
        match self.partitions.len().ilog2() {
            0 => loose.into_iter().for_each(|groups| self.partitions[0].add(groups)),
            bits => {
                let split =
                    cx.team.map(threads, loose, |groups| partition(cx, groups, routing, bits))?;
                split.into_iter().for_each(|parts| self.deal(parts));
            }
        }
        Ok(())
    }

    /// The bytes that may arrive before [`tidy`](Self::tidy) has work to do.
    pub fn allowance(&self, cx: &Context) -> usize {
        self.next_look
            .min(cx.budget.map_or(usize::MAX, |budget| budget.store))
            .saturating_sub(self.bytes)
    }

    /// Merges or spills what waits, if it is time to.
    pub fn tidy(&mut self, cx: &Context, threads: usize) -> Result<()> {
        if self.allowance(cx) > 0 {
            return Ok(());
        }
        self.sort_out(cx, threads, cx.tuning.partition_bits)?;
        self.expected = self.scout(cx);
        let groups = self.expected * self.partitions.len();
        let item_bytes = match self.staged.last() {
            Some(staged) => staged.size / staged.keys.len(),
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
    fn scout(&self, cx: &Context) -> usize {
        let mut set = KeySet::new(Keys::new(cx.planner.layout()), self.expected);
        let staged = self.staged.iter().map(|staged| (&staged.keys, staged.rows_of(0)));
        for (keys, rows) in self.partitions[0]
            .groups
            .iter()
            .map(|groups| (&groups.keys, 0..groups.len()))
            .chain(staged)
        {
            set.lookup(&cx.planner, keys, rows.start, true, &mut vec![0; rows.len()]);
        }
        set.keys().len()
    }

    fn merge(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let (staged, expected) = (take(&mut self.staged), self.expected);
        let made = AtomicUsize::new(0);
        let merge = |partition: &mut Partition| {
            let groups = partition.merge_memory(cx, &staged, expected)?.into_groups();
            let measures = (groups.len(), groups.size());
            partition.add(groups);
            // The scout may have been misled, or a group may be far larger than its rows.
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
        let staged = take(&mut self.staged);
        cx.team.map(threads, &mut self.partitions, |partition| partition.spill(cx, &staged))?;
        (self.items, self.bytes) = (0, 0);
        Ok(())
    }

    /// Puts everything into partitions, as few as keep `threads` busy and tables in the cache.
    pub fn close(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let bits = match () {
            () if self.items > 4 * cx.tuning.local_groups => cx.tuning.partition_bits,
            () if threads == 1 || self.bytes <= cx.tuning.serial_bytes => 0,
            () => (8 * threads).next_power_of_two().ilog2().min(cx.tuning.partition_bits),
        };
        self.sort_out(cx, threads, bits)
    }

    /// A copy that shares nothing that changes. Ours is merged first, so repeated copies stay cheap.
    pub fn fork(&mut self, cx: &Context, threads: usize) -> Result<Self> {
        if self.partitions.is_empty() && self.items <= 4 * cx.tuning.local_groups {
            let mut all = Partition::new(None, 0);
            take(&mut self.loose).into_iter().for_each(|groups| all.add(groups));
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
            loose: self.loose.iter_mut().map(|groups| groups.copy(cx)).collect::<Result<_>>()?,
            partitions: cx
                .team
                .map(threads, &mut self.partitions, |partition| partition.copy(cx))?,
            staged: Vec::new(),
            ..*self
        })
    }
}
