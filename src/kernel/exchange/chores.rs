//! The exchange's own work, in pieces that any thread can do with no lock held.
//!
//! Workers take them between their morsels, so they wait for a merge only if it falls far behind.

use std::ops::AddAssign;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::handoff::PartitionedGroups;
use super::merge::Partition;
use super::rows::PartitionedRows;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::memory::Stay;
use crate::kernel::table::Table;

pub(super) enum Chore {
    /// Joins some sets of groups, and parts them among `2^bits` partitions.
    SortOut { lot: Vec<Groups>, routing: Routing, bits: u32 },
    /// Merges a partition, whose place an empty one holds meanwhile.
    Merge { place: usize, partition: Partition, merge: Arc<Merge> },
}

pub(super) enum Done {
    Sorted(PartitionedGroups),
    /// A merged partition, with the groups and the bytes that it now has in memory.
    Merged {
        place: usize,
        partition: Partition,
        amount: Amount,
    },
}

/// Rows and groups that merging would go through, and their bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub items: usize,
    pub bytes: usize,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Self) {
        *self = Self { items: self.items + more.items, bytes: self.bytes + more.bytes };
    }
}

/// What the chores of one merge share.
pub(super) struct Merge {
    pub waiting: Vec<PartitionedRows>,
    /// About how many groups a partition has.
    pub expected: usize,
    /// The bytes of the partitions that are merged so far.
    pub made: AtomicUsize,
}

impl Chore {
    pub fn run(self, cx: &Context) -> Result<Done> {
        match self {
            Self::SortOut { lot, routing, bits } => {
                PartitionedGroups::new(cx, Table::merged(cx, lot)?, routing, bits).map(Done::Sorted)
            }
            Self::Merge { place, mut partition, merge } => {
                let groups = partition.merge_memory(cx, &merge.waiting, merge.expected)?;
                let mut amount = Amount { items: groups.len(), bytes: groups.size() };
                partition.add(groups);
                // The estimate may have been too low, or a group may be far larger than its rows.
                let bytes = merge.made.fetch_add(amount.bytes, Relaxed) + amount.bytes;
                if cx.memory.can_spill() && bytes > cx.memory.exchange_bytes() {
                    partition.spill(cx, &[], Stay::Long)?;
                    amount = Amount::default();
                }
                Ok(Done::Merged { place, partition, amount })
            }
        }
    }
}

/// The chores of one step: sorting out, or one merge.
#[derive(Default)]
pub(super) struct Chores {
    pub left: Vec<Chore>,
    /// The chores that are left, plus those that some thread is doing.
    pub undone: usize,
    pub merging: Option<Merging>,
}

impl Chores {
    pub fn of(left: Vec<Chore>, merging: Option<Merging>) -> Self {
        Self { undone: left.len(), left, merging }
    }
}

/// A merge in progress, with the counts that are added to the exchange's when it ends.
pub(super) struct Merging {
    pub merge: Arc<Merge>,
    pub taken: Amount,
    /// What the merge's rows might have come to take beyond their bytes.
    pub taken_claims: usize,
    pub made: Amount,
}
