//! What a worker hands to the exchange. The worker partitions and measures it, so that this happens in
//! parallel.

use super::census::Census;
use super::rows::PartitionedRows;
use crate::column::Selection;
use crate::error::Result;
use crate::kernel::bins::Bins;
use crate::kernel::clustered::Span;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::top_counts::TaggedRows;

pub enum Handoff {
    Rows(PartitionedRows),
    Tagged(TaggedRows),
    Groups(PartitionedGroups),
    /// Groups too few to be worth partitioning yet, and their bytes.
    Unpartitioned(Groups, usize),
    /// The span of a morsel whose first key ascends.
    Span(Span),
    /// The groups strictly inside such a span, and their bytes.
    Whole(Groups, usize),
}

impl Handoff {
    pub fn of_groups(cx: &Context, groups: Groups) -> Result<Self> {
        // Sorting them out later takes a copy, for which scarce memory has no room.
        let may_wait = groups.len() < 1 << cx.tuning.partition_bits || !cx.memory.is_scarce();
        if may_wait && groups.len() < cx.tuning.local_groups / 8 {
            return Ok(Self::unpartitioned(groups));
        }
        PartitionedGroups::new(cx, groups, cx.plan.routing(&cx.tuning), cx.tuning.partition_bits)
            .map(Self::Groups)
    }

    pub fn unpartitioned(groups: Groups) -> Self {
        let size = groups.size();
        Self::Unpartitioned(groups, size)
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.size,
            Self::Tagged(rows) => rows.size,
            Self::Groups(groups) => groups.size,
            Self::Unpartitioned(_, size) | Self::Whole(_, size) => *size,
            Self::Span(_) => 0,
        }
    }
}

pub struct PartitionedGroups {
    /// Each part with the number of its partition. No part is empty.
    pub(super) parts: Vec<(usize, Groups)>,
    pub(super) size: usize,
    pub(super) hashes: Vec<u32>,
}

impl PartitionedGroups {
    pub(super) fn new(cx: &Context, groups: Groups, routing: Routing, bits: u32) -> Result<Self> {
        let bins = Bins::of_routes(&groups.keys.routes(routing), 0, bits);
        let hashes =
            Census::hashes(&groups.keys, Selection::Listed(&bins.order[..bins.bounds[1] as usize]));
        let parts: Vec<_> = groups.split(cx, &bins).collect::<Result<_>>()?;
        Ok(Self { size: parts.iter().map(|(_, part)| part.size()).sum(), parts, hashes })
    }
}
