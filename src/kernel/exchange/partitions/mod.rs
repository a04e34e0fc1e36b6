//! The partitions: where rows and groups that no worker keeps wait to be merged.
//!
//! What waits is merged once that would halve it, so memory follows groups and not rows. That is done
//! in [chores](super::chores), while rows go on arriving. When memory runs short they stop, and what does
//! not shrink is spilled.

mod upkeep;

use std::mem::take;

use super::census::Census;
use super::chores::{Amount, Chores};
use super::handoff::{Handoff, PartitionedGroups};
use super::merge::Partition;
use super::rows::PartitionedRows;
use crate::error::Result;
use crate::kernel::clustered::WholeGroups;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::memory::Stay;
use crate::kernel::strategy::{Event, Strategy};
use crate::kernel::table::{Table, keys_and_columns};
use crate::kernel::top_counts::TaggedRows;

pub struct Exchange {
    pub routing: Routing,
    /// Groups that are not sorted into partitions yet.
    unpartitioned: Vec<Groups>,
    unsorted: Amount,
    /// Empty until there is enough state to need partitions.
    pub partitions: Vec<Partition>,
    pub waiting: Vec<PartitionedRows>,
    pub tagged: Vec<TaggedRows>,
    /// Groups that need no merging. They stay apart while the input ascends.
    whole: WholeGroups,
    /// The rows and groups that merging would go through, and their bytes.
    items: usize,
    bytes: usize,
    /// The bytes beyond `bytes` that waiting rows, and tagged rows, may come to take once they are
    /// unpacked.
    of_waiting: usize,
    of_tagged: usize,
    /// The bytes at which to look again at whether merging would pay.
    next_look: usize,
    /// The bytes that may wait with no look.
    backlog: usize,
    /// About how many groups a partition has.
    pub expected: usize,
    /// Estimates the distinct keys in memory.
    census: Census,
    /// Estimates the distinct keys that were spilled.
    spilled: Census,
    /// About the bytes of a row or group that arrives, as of the last look.
    item_bytes: usize,
    chores: Chores,
}

impl Exchange {
    pub fn new(cx: &Context, routing: Routing) -> Self {
        let next_look = cx.tuning.backlog_bytes;
        Self {
            routing,
            unpartitioned: Vec::new(),
            unsorted: Amount::default(),
            partitions: Vec::new(),
            waiting: Vec::new(),
            tagged: Vec::new(),
            whole: WholeGroups::default(),
            of_waiting: 0,
            of_tagged: 0,
            items: 0,
            bytes: 0,
            next_look,
            backlog: next_look,
            expected: 0,
            census: Census::default(),
            spilled: Census::default(),
            item_bytes: 0,
            chores: Chores::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unpartitioned.is_empty() && self.partitions.is_empty() && self.whole.groups.is_empty()
    }

    /// The bytes that wait to be merged.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The most that all it has in memory takes, in whichever form it must be put.
    pub fn claim(&self) -> usize {
        self.bytes + self.of_waiting + self.of_tagged + self.whole.bytes
    }

    /// Takes groups of any keys.
    pub fn receive(&mut self, cx: &Context, handoff: Handoff) {
        cx.strategies.tell(Event::GroupsMingled);
        self.receive_from_worker(cx, handoff);
    }

    /// Hands whole groups over to be merged like any others, once they are no longer sure to be
    /// whole.
    fn review_whole_groups(&mut self, cx: &Context) {
        if !cx.strategies.is_open(Strategy::AscendingKeys) {
            for groups in take(&mut self.whole).groups {
                self.receive_from_worker(cx, Handoff::unpartitioned(groups));
            }
        }
    }

    /// Takes a worker's handoff. While keys may ascend, a worker must hand off each morsel's span.
    pub fn receive_from_worker(&mut self, cx: &Context, handoff: Handoff) {
        let size = handoff.size();
        match handoff {
            Handoff::Span(span) if self.whole.admit(span) => {}
            Handoff::Span(_) => cx.strategies.tell(Event::KeysFell),
            Handoff::Whole(groups, _) => {
                self.whole.bytes += size;
                return self.whole.groups.push(groups);
            }
            Handoff::Unpartitioned(groups, _) if groups.len() == 0 => return,
            Handoff::Unpartitioned(groups, _) => {
                self.items += groups.len();
                self.unsorted += Amount { items: groups.len(), bytes: size };
                self.unpartitioned.push(groups);
            }
            Handoff::Rows(mut rows) => {
                self.open_partitions(cx.tuning.partition_bits);
                self.items += rows.keys.len();
                self.census.add(&take(&mut rows.hashes));
                cx.strategies.note(Strategy::ColdRows);
                self.of_waiting += rows.inputs_size;
                self.waiting.push(rows);
            }
            Handoff::Tagged(mut rows) => {
                self.open_partitions(cx.tuning.partition_bits);
                self.items += rows.items();
                self.census.add(&take(&mut rows.hashes));
                cx.strategies.note(Strategy::Tags);
                self.of_tagged += rows.copied_size;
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
        self.begin_sorting_out(cx, threads, bits);
        self.finish_chores(cx, threads)
    }

    /// Lets more bytes wait beside a large input that is all in memory, since each merge on the way
    /// takes in all groups again.
    pub fn expect(&mut self, cx: &Context, input_bytes: usize) {
        self.backlog = self.backlog.max((input_bytes / 2).min(cx.tuning.most_backlog_bytes));
        self.next_look = self.next_look.max(self.backlog);
    }

    /// The bytes that are left in the exchange's budget.
    pub fn room(&self, cx: &Context) -> usize {
        cx.memory.exchange_bytes().saturating_sub(self.claim())
    }

    /// Compacts it only if it is full.
    pub fn relieve(&mut self, cx: &Context, threads: usize) -> Result<()> {
        self.finish_chores(cx, threads)?;
        cx.memory.hold(self.claim());
        if self.room(cx) == 0 { self.compact(cx, threads) } else { Ok(()) }
    }

    /// Whether a table could outgrow its share in merging some of it.
    fn is_tight(&self, cx: &Context) -> bool {
        let tagged: usize = self.tagged.iter().map(|rows| rows.rows).sum();
        cx.memory.is_tight(self.items + tagged, self.claim())
            || self.partitions.iter().any(Partition::has_spilled)
    }

    /// Puts all that it has in a form that can be spilled.
    fn tighten(&mut self, cx: &Context, threads: usize) -> Result<()> {
        cx.strategies.tell(Event::MemoryTight);
        self.review_whole_groups(cx);
        self.untag(cx, threads)
    }

    /// Limits each partition's table to `shares` threads' shares of memory, unless memory is ample.
    fn limit_tables(&mut self, cx: &Context, shares: usize) {
        let most = self.is_tight(cx).then(|| shares * cx.memory.partition_bytes());
        self.partitions.iter_mut().for_each(|partition| partition.most_bytes = most);
    }

    /// Merges or spills what waits, if it is time to.
    pub fn compact(&mut self, cx: &Context, threads: usize) -> Result<()> {
        self.finish_chores(cx, threads)?;
        self.review_whole_groups(cx);
        cx.memory.hold(self.claim());
        let is_full = self.room(cx) == 0;
        if !is_full && self.bytes < self.next_look {
            return Ok(());
        }
        if is_full || cx.memory.must_spill(self.claim()) {
            self.tighten(cx, threads)?;
        }
        self.sort_out(cx, threads, cx.tuning.partition_bits)?;
        if self.would_halve() || is_full && !cx.memory.can_spill() {
            cx.strategies.note(Strategy::EarlyMerge);
            self.merge(cx, threads)?;
        }
        if cx.memory.must_spill(self.claim()) {
            self.spill(cx, threads)?;
        }
        cx.memory.hold(self.claim());
        if is_full {
            cx.memory.check_fit(self.claim())?;
        }
        self.plan_next_look(cx);
        Ok(())
    }

    /// Makes ordinary rows of the tagged ones, for any use but an answer.
    pub fn untag(&mut self, cx: &Context, threads: usize) -> Result<()> {
        let untagged = |rows: TaggedRows| {
            let copied = rows.copied()?;
            let (keys, columns) = keys_and_columns(cx, &copied, copied[0].len())?;
            PartitionedRows::new(cx, &keys, columns).map(Handoff::Rows)
        };
        self.of_tagged = 0;
        let rows = cx.team.map(threads, take(&mut self.tagged), untagged)?;
        rows.into_iter().for_each(|rows| self.receive_from_worker(cx, rows));
        Ok(())
    }

    /// Tagged rows are copied and merged in rounds of about as many rows as there are groups, so that
    /// they and their copies take no more memory than untagged rows would.
    fn merge(&mut self, cx: &Context, threads: usize) -> Result<()> {
        cx.strategies.tell(Event::Merged);
        let most_rows =
            (self.expected * self.partitions.len()).max(threads * cx.tuning.morsel_rows);
        let mut tagged = take(&mut self.tagged);
        loop {
            let mut rows = 0;
            while let Some(more) = tagged.pop_if(|_| rows < most_rows) {
                rows += more.rows;
                self.tagged.push(more);
            }
            self.untag(cx, threads)?;
            self.begin_merge(cx);
            self.finish_chores(cx, threads)?;
            if tagged.is_empty() {
                return Ok(());
            }
        }
    }

    fn spill(&mut self, cx: &Context, threads: usize) -> Result<()> {
        cx.strategies.note(Strategy::Spill);
        self.tighten(cx, threads)?;
        self.sort_out(cx, threads, cx.tuning.partition_bits)?;
        self.limit_tables(cx, 1);
        let waiting = take(&mut self.waiting);
        cx.team.map(threads, &mut self.partitions, |partition| {
            partition.spill(cx, &waiting, Stay::Long)
        })?;
        (self.items, self.bytes, self.of_waiting) = (0, 0, 0);
        self.spilled.join(&take(&mut self.census));
        free(cx, threads, waiting)
    }

    /// Gives each partition several threads' shares of memory, if that spares it being split on
    /// disk. Returns how many threads can then merge at once.
    fn widen_shares(&mut self, cx: &Context, threads: usize) -> usize {
        self.spilled.join(&self.census);
        let groups = self.spilled.count();
        let shares = cx.memory.shares_for(groups, cx.encoder.key_bytes());
        self.limit_tables(cx, shares);
        self.expected = self.expected.max(groups);
        threads.min(cx.most_threads() / shares)
    }

    /// Puts everything into partitions, as few as keep `threads` busy and tables in the cache. If
    /// memory is tight, it returns how many threads may merge at once.
    pub fn close(&mut self, cx: &Context, threads: usize) -> Result<Option<usize>> {
        self.review_whole_groups(cx);
        let is_tight = self.is_tight(cx);
        if is_tight {
            self.tighten(cx, threads)?;
        }
        let bits = if self.items > 4 * cx.tuning.local_groups {
            cx.tuning.partition_bits
        } else if threads == 1 || self.bytes <= cx.tuning.serial_bytes {
            0
        } else {
            (8 * threads).next_power_of_two().ilog2().min(cx.tuning.partition_bits)
        };
        self.sort_out(cx, threads, bits)?;
        for groups in take(&mut self.whole.groups) {
            cx.strategies.note(Strategy::AscendingKeys);
            let mut partition = Partition::new(None, 0);
            partition.add(groups);
            self.partitions.push(partition);
        }
        self.limit_tables(cx, 1);
        Ok(is_tight.then(|| self.widen_shares(cx, threads)))
    }

    /// A copy that shares nothing that changes. This exchange is merged first, so repeated copies
    /// stay cheap.
    pub fn fork(&mut self, cx: &Context, threads: usize) -> Result<Self> {
        cx.strategies.tell(Event::GroupsMingled);
        self.review_whole_groups(cx);
        let is_small = self.bytes <= cx.tuning.serial_bytes
            || threads == 1 && self.items <= 4 * cx.tuning.local_groups && !self.is_tight(cx);
        if self.partitions.is_empty() && is_small {
            let all = Table::merged(cx, take(&mut self.unpartitioned))?;
            (self.items, self.bytes, self.unsorted) = Default::default();
            self.receive(cx, Handoff::unpartitioned(all));
        } else {
            self.sort_out(cx, threads, cx.tuning.partition_bits)?;
            self.untag(cx, threads)?;
            // The copy takes as much again.
            match cx.memory.must_spill(self.claim() / 3 * 4) {
                true => self.spill(cx, threads)?,
                false => self.merge(cx, threads)?,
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
            whole: WholeGroups::default(),
            census: self.census.clone(),
            spilled: self.spilled.clone(),
            chores: Chores::default(),
            ..*self
        })
    }
}

/// Giving pages back takes long enough to be worth sharing.
pub fn free(cx: &Context, threads: usize, waiting: Vec<PartitionedRows>) -> Result<()> {
    cx.team.map(threads, waiting, |_| Ok(())).map(drop)
}
