//! What a worker hands to the store. The worker partitions it, so that this happens in parallel.

use super::rows::PartitionedRows;
use crate::error::Result;
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;

pub enum Handoff {
    Rows(PartitionedRows),
    /// One part a partition, and their bytes in all.
    Groups(Vec<Groups>, usize),
    /// Too few to be worth parting yet.
    Unpartitioned(Groups),
}

impl Handoff {
    pub fn of_groups(cx: &Context, groups: Groups) -> Result<Self> {
        if groups.len() < cx.tuning.local_groups / 8 && cx.budget.is_none() {
            return Ok(Self::Unpartitioned(groups));
        }
        let parts = partition(cx, groups, cx.plan.routing(&cx.tuning), cx.tuning.partition_bits)?;
        let size = parts.iter().map(Groups::size).sum();
        Ok(Self::Groups(parts, size))
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.size,
            Self::Groups(_, size) => *size,
            Self::Unpartitioned(groups) => groups.size(),
        }
    }
}

pub(super) fn partition(
    cx: &Context,
    groups: Groups,
    routing: Routing,
    bits: u32,
) -> Result<Vec<Groups>> {
    let bins = Bins::of_routes(&groups.keys.routes(routing), 0, bits);
    groups.split(cx, &bins)
}
