//! One thread's first look at rows.
//!
//! A worker folds rows into a table of its own. A frozen table goes on absorbing the keys that it
//! has, which are the hot ones, and other rows are sent to partitions as they are. [`TableStats`]
//! decides when a table is frozen or given up.

use std::mem::{replace, take};

use arrow::array::ArrayRef;

use super::hot_keys::Partials;
use super::policy::{TableAction, TableStats};
use super::sample::Sample;
use crate::aggregate::{Block, Run};
use crate::column::{
    RowList, Selection, bits_where, concat_columns, gather, map_unrolled, vectorized,
};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::{
    ABSENT, Dictionaries, Entries, EntryGroups, Keys, Leaf, Runs, absent_rows,
};
use crate::kernel::partition::{Handoff, PartitionedRows};
use crate::kernel::plan::Projected;
use crate::kernel::rows::Rows;
use crate::kernel::table::Table;

/// Rows that are worked on together: some of one batch, or all of several small ones.
pub struct Morsel<'a> {
    pub batches: &'a [Rows],
    pub start: usize,
    pub rows: usize,
    /// Its place in the whole input.
    pub first_row: u64,
}

/// What the morsels of one push have in common.
#[derive(Clone, Copy)]
pub struct Round {
    pub workers: usize,
    pub direct_bits: u32,
    pub sample_stride: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Filling,
    Frozen,
    /// For this many more rows.
    Bypassing(usize),
}

pub struct Worker {
    table: Table,
    partials: Option<Partials>,
    mode: Mode,
    stats: TableStats,
    /// Rows for the partitions that are too few to be worth sorting out yet.
    cold_keys: Keys,
    cold_columns: Vec<Vec<ArrayRef>>,
    block: Keys,
    entry_groups: EntryGroups,
    pub dictionaries: Dictionaries,
    pub sample: Sample,
    pub handoffs: Vec<Handoff>,
    pub was_direct: bool,
}

impl Worker {
    pub fn new(cx: &Context) -> Self {
        Self {
            table: Table::new(Groups::empty(cx), 0),
            partials: cx.plan.spread.as_ref().map(|_| Partials::new(cx)),
            mode: Mode::Filling,
            stats: TableStats::default(),
            cold_keys: Keys::new(cx.encoder.layout()),
            cold_columns: Vec::new(),
            block: Keys::new(cx.encoder.layout()),
            entry_groups: EntryGroups::default(),
            dictionaries: Dictionaries::default(),
            sample: Sample::default(),
            handoffs: Vec::new(),
            was_direct: false,
        }
    }

    pub fn process(&mut self, cx: &Context, morsel: &Morsel<'_>, round: Round) -> Result<()> {
        let columns = match morsel.batches {
            [batch] => &batch.columns,
            small => &Rows::joined(small)?,
        };
        let projected = cx.plan.project(columns, morsel.start, morsel.rows, morsel.first_row)?;
        let rows = projected.rows;
        let leaves = cx.encoder.leaves(&projected.keys, &mut self.dictionaries)?;
        if let Mode::Bypassing(left) = self.mode {
            self.mode = left.checked_sub(rows).map_or(Mode::Filling, Mode::Bypassing);
            return self.bypass(cx, projected, &leaves, round);
        }
        let cold_rows = self.fold(cx, &projected, &leaves, round)?;
        self.block.clear();
        if !cold_rows.is_empty() {
            self.send_cold(cx, gather(&projected.columns, cold_rows)?)?;
        }
        self.reconsider(cx)
    }

    /// Sends all rows to the partitions.
    fn bypass(
        &mut self,
        cx: &Context,
        projected: Projected,
        leaves: &[Leaf],
        round: Round,
    ) -> Result<()> {
        let mut keys = Keys::new(cx.encoder.layout());
        cx.encoder.pack_block(leaves, 0, projected.rows, &mut keys);
        self.sample.offer(&keys, round.sample_stride);
        if !self.has_cold_rows() && is_worth_partitioning(cx, keys.len()) {
            self.handoffs.push(Handoff::Rows(PartitionedRows::new(cx, &keys, &projected.columns)?));
            return Ok(());
        }
        cx.encoder.append(&mut self.cold_keys, &keys, Selection::all(keys.len()));
        self.send_cold(cx, projected.columns)
    }

    /// Folds rows into the table, and returns those that a frozen one lacks, whose keys are then cold.
    fn fold(
        &mut self,
        cx: &Context,
        projected: &Projected,
        leaves: &[Leaf],
        round: Round,
    ) -> Result<Vec<u32>> {
        let inputs = cx.plan.prepare(&projected.columns)?;
        let is_filling = self.mode == Mode::Filling;
        let mut cold_rows = Vec::new();
        let mut ids = Vec::new();
        let mut found = RowList::default();
        let mut missed = RowList::default();
        self.table.set.allow_direct(round.direct_bits);
        for start in (0..projected.rows).step_by(cx.tuning.block_rows) {
            let rows = cx.tuning.block_rows.min(projected.rows - start);
            ids.resize(rows, 0);
            let entries = Entries::of(leaves, start, rows);
            let mut runs = Vec::new();
            if let Some(entries) = &entries {
                self.look_up_entries(cx, entries, round, &mut ids);
            } else {
                cx.encoder.pack_block(leaves, start, rows, &mut self.block);
                self.sample.offer(&self.block, round.sample_stride);
                runs = self.look_up_block(cx, &mut ids);
            }
            self.stats.note(&ids, is_filling);
            let mut selection = Selection::Run { start, rows };
            if !is_filling {
                separate(&mut ids, start as u32, &mut found, &mut missed);
                if entries.is_none() {
                    let missed = Selection::Listed(missed.rows());
                    cx.encoder.append(&mut self.cold_keys, &self.block, missed);
                }
                cold_rows.extend(missed.rows().iter().map(|row| start as u32 + row));
                selection = Selection::Listed(found.rows());
            }
            let (total, accs) = match (&mut self.partials, &cx.plan.spread) {
                (Some(partials), Some(spread)) => {
                    partials.admit(cx, spread, &self.table, round.workers)?;
                    partials.assign(&mut ids);
                    (partials.len(), &mut partials.accs)
                }
                _ => (self.table.len(), &mut self.table.accs),
            };
            let block = if runs.is_empty() {
                Block::new(&ids, selection)
            } else {
                Block::of_runs(&ids, start, &runs)
            };
            accs.iter_mut()
                .zip(&inputs)
                .try_for_each(|(accs, input)| accs.update(total, &block, input))?;
            if !self.block.shares_layout(self.table.set.keys()) {
                self.block = Keys::new(cx.encoder.layout());
            }
        }
        self.was_direct = self.table.set.is_direct();
        self.stats.missed_rows += cold_rows.len();
        Ok(cold_rows)
    }

    /// Finds the group of each key of the block, and returns their runs if aggregates can use them.
    fn look_up_block(&mut self, cx: &Context, ids: &mut Vec<u32>) -> Vec<Run> {
        let is_filling = self.mode == Mode::Filling;
        let set = &mut self.table.set;
        // A direct lookup costs no more than comparing a key with the one before.
        let least_mean =
            if set.is_direct() { cx.tuning.looped_run_rows } else { cx.tuning.lookup_run_rows };
        let Some(runs) = Runs::find(&self.block, least_mean) else {
            set.lookup(&cx.encoder, &self.block, 0, is_filling, ids);
            return Vec::new();
        };
        let mut groups = vec![0; runs.starts.len()];
        set.lookup(&cx.encoder, &self.block.select(&runs.starts), 0, is_filling, &mut groups);
        runs.expand(&groups, ids);
        let are_long = ids.len() >= cx.tuning.looped_run_rows * groups.len();
        if are_long && is_filling && self.partials.is_none() {
            runs.with_groups(&groups)
        } else {
            Vec::new()
        }
    }

    /// Looks up only the entries whose groups are not known. Keys that the table lacks too become cold.
    fn look_up_entries(&mut self, cx: &Context, entries: &Entries, round: Round, ids: &mut [u32]) {
        let keys_of = |rows: &[u32]| cx.encoder.pack(&entries.leaves_of(rows), rows.len());
        let sampled = keys_of(&self.sample.choose(ids.len(), round.sample_stride));
        self.sample.keep(&sampled, Selection::all(sampled.len()), round.sample_stride);
        let unknown = self.entry_groups.recall(entries, ids);
        if unknown.is_empty() {
            return;
        }
        let mut found = vec![0; unknown.len()];
        cx.encoder.pack_block(&entries.leaves_of(&unknown), 0, unknown.len(), &mut self.block);
        self.table.set.lookup(&cx.encoder, &self.block, 0, self.mode == Mode::Filling, &mut found);
        self.entry_groups.learn(entries, &unknown, &found, ids);
        let missed = absent_rows(&found);
        cx.encoder.append(&mut self.cold_keys, &self.block, Selection::Listed(&missed));
    }

    fn reconsider(&mut self, cx: &Context) -> Result<()> {
        let groups = self.partials.as_ref().map_or(self.table.len(), Partials::len);
        let size = || self.table.size() + self.partials.as_ref().map_or(0, Partials::size);
        let is_too_big = cx.budget.is_some_and(|budget| size() > budget.local);
        match self.stats.judge(&cx.tuning, self.table.len(), groups, self.was_direct) {
            TableAction::Keep if !is_too_big => {}
            TableAction::Freeze if !is_too_big => self.mode = Mode::Frozen,
            _ => {
                let paid = self.stats.has_paid(self.table.len());
                let groups = self.take_groups(cx)?;
                self.handoffs.push(Handoff::of_groups(cx, groups)?);
                if !paid {
                    self.mode = Mode::Bypassing(cx.tuning.bypass_morsels * cx.tuning.morsel_rows);
                }
            }
        }
        Ok(())
    }

    /// Empties the table.
    pub fn take_groups(&mut self, cx: &Context) -> Result<Groups> {
        let mut table = replace(&mut self.table, Table::new(Groups::empty(cx), 0));
        if let Some(partials) = &mut self.partials {
            replace(partials, Partials::new(cx)).collapse(&mut table)?;
        }
        (self.mode, self.stats, self.entry_groups) =
            (Mode::Filling, TableStats::default(), EntryGroups::default());
        Ok(table.into_groups())
    }

    /// Takes the columns of the rows whose keys were last added to the cold ones.
    fn send_cold(&mut self, cx: &Context, columns: Vec<ArrayRef>) -> Result<()> {
        const MOST_PARTS: usize = 64;
        self.cold_columns.push(columns);
        let bytes = PartitionedRows::size_of(&self.cold_keys, &self.cold_columns.concat());
        if is_worth_partitioning(cx, self.cold_keys.len())
            || bytes >= cx.morsel_bytes()
            || self.cold_columns.len() >= MOST_PARTS
        {
            self.hand_off_cold(cx)?;
        }
        Ok(())
    }

    pub fn has_cold_rows(&self) -> bool {
        self.cold_keys.len() > 0
    }

    pub fn hand_off_cold(&mut self, cx: &Context) -> Result<()> {
        let keys = replace(&mut self.cold_keys, Keys::new(cx.encoder.layout()));
        let columns = take(&mut self.cold_columns);
        if keys.len() > 0 {
            let waiting = PartitionedRows::new(cx, &keys, &concat_columns(&columns)?)?;
            self.handoffs.push(Handoff::Rows(waiting));
        }
        Ok(())
    }
}

/// Fewer rows would leave each partition too short a stretch of them.
fn is_worth_partitioning(cx: &Context, rows: usize) -> bool {
    rows > cx.tuning.morsel_rows / 4 * 3
}

/// Keeps the ids that were found, and lists their rows from `start` and the others' from 0.
fn separate(ids: &mut Vec<u32>, start: u32, found: &mut RowList, missed: &mut RowList) {
    found.clear();
    missed.clear();
    vectorized(
        #[inline(always)]
        || {
            for (part, ids) in ids.chunks(64).enumerate() {
                let absent = bits_where(ids, |&id| id == ABSENT);
                missed.add(64 * part as u32, absent);
                found.add(start + 64 * part as u32, absent ^ u64::MAX >> (64 - ids.len()));
            }
        },
    );
    let mut kept = vec![0; found.rows().len()];
    map_unrolled(found.rows(), &mut kept, |row| ids[(row - start) as usize]);
    *ids = kept;
}
