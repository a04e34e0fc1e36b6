//! One thread's first look at rows.
//!
//! A worker folds rows into a table of its own. A frozen table goes on absorbing the keys that it
//! has, which are the hot ones, and other rows are sent to partitions as they are. [`TableStats`]
//! decides when a table is frozen or given up.

use std::mem::replace;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use arrow::buffer::BooleanBuffer;

use super::ascent::Ascent;
use super::cold::ColdRows;
use super::hot_keys::Partials;
use super::morsel::{Morsel, Round};
use super::picks::{Picks, separate};
use super::policy::{Mode, Retries, TableAction, TableStats};
use super::sample::Sample;
use crate::aggregate::{Block, Run};
use crate::column::{RowList, Selection};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::{Dictionaries, Entries, EntryGroups, Keys, Leaf, Repeats, absent_rows};
use crate::kernel::partition::Handoff;
use crate::kernel::plan::Projected;
use crate::kernel::rows::Rows;
use crate::kernel::table::Table;

pub struct Worker {
    table: Table,
    partials: Option<Partials>,
    mode: Mode,
    retries: Retries,
    stats: TableStats,
    /// The rows and bytes that the table has had since its size was last taken.
    unmeasured: (usize, usize),
    /// Whether a morsel has shown that the first key does not ascend.
    has_fallen: bool,
    cold: ColdRows,
    block: Keys,
    entry_groups: EntryGroups,
    dictionaries: Dictionaries,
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
            retries: Retries::default(),
            stats: TableStats::default(),
            unmeasured: (0, 0),
            has_fallen: false,
            cold: ColdRows::new(cx),
            block: Keys::new(cx.encoder.layout()),
            entry_groups: EntryGroups::default(),
            dictionaries: Dictionaries::default(),
            sample: Sample::default(),
            handoffs: Vec::new(),
            was_direct: false,
        }
    }

    pub fn process(&mut self, cx: &Context, morsel: &Morsel<'_>, round: Round) -> Result<()> {
        cx.team.rows_done.fetch_add(morsel.rows as u64, Relaxed);
        let columns = match morsel.batches {
            [batch] => &batch.columns,
            small => &Rows::joined(small)?,
        };
        let project = |rows: Range<usize>| -> Result<_> {
            let (start, first_row) =
                (morsel.start + rows.start, morsel.first_row + rows.start as u64);
            let mut projected = cx.plan.project(columns, start, rows.len(), first_row)?;
            projected.is_in_place &= morsel.batches.len() == 1;
            Ok(projected)
        };
        self.unmeasured.1 += morsel.bytes;
        if round.may_ascend {
            let rows = morsel.start..morsel.start + morsel.rows;
            let ascent = if self.has_fallen { None } else { Ascent::of(cx, columns, rows) };
            self.has_fallen = ascent.is_none();
            self.handoffs.push(Handoff::Span(ascent.as_ref().map(|ascent| ascent.span)));
            if let Some(ascent) = ascent
                && let Some(inner) = ascent.inner_rows(cx)
            {
                self.take_in(cx, project(0..inner.start)?, round)?;
                let whole = ascent.fold(
                    cx,
                    project(inner.clone())?,
                    &mut self.sample,
                    round.sample_stride,
                )?;
                self.handoffs.push(whole);
                return self.take_in(cx, project(inner.end..morsel.rows)?, round);
            }
        }
        self.take_in(cx, project(0..morsel.rows)?, round)
    }

    fn take_in(&mut self, cx: &Context, mut projected: Projected, round: Round) -> Result<()> {
        self.cold.begin_morsel(round);
        if self.mode == Mode::Bypassing {
            projected.drop_unpicked()?;
        }
        let rows = projected.rows;
        if rows == 0 {
            return Ok(());
        }
        let leaves = cx.encoder.leaves(&projected.keys, &mut self.dictionaries)?;
        self.retries.pass(rows);
        if self.mode == Mode::Bypassing {
            return self.bypass(cx, projected, &leaves, round);
        }
        let cold_rows = self.fold(cx, &projected, &leaves, round)?;
        self.block.clear();
        if !cold_rows.is_empty() {
            self.handoffs.extend(self.cold.end_morsel(cx, projected, Some(cold_rows), round)?);
        }
        self.unmeasured.0 += rows;
        self.reconsider(cx, round)
    }

    /// Sends all rows to the partitions.
    fn bypass(
        &mut self,
        cx: &Context,
        projected: Projected,
        leaves: &[Leaf],
        round: Round,
    ) -> Result<()> {
        for start in (0..projected.rows).step_by(cx.tuning.block_rows) {
            let rows = cx.tuning.block_rows.min(projected.rows - start);
            cx.encoder.pack_block(leaves, start, rows, &mut self.block);
            self.sample.offer(&self.block, round.sample_stride);
            self.cold.add_block(cx, &self.block, start);
            self.follow_layout(cx);
        }
        self.block.clear();
        if self.retries.is_due() {
            self.mode = Mode::Filling;
        }
        self.handoffs.extend(self.cold.end_morsel(cx, projected, None, round)?);
        Ok(())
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
        let is_filling = self.mode != Mode::Frozen;
        let mut cold_rows = Vec::new();
        let mut ids = Vec::new();
        let mut found = RowList::default();
        let mut missed = RowList::default();
        self.table.set.allow_direct(round.direct_bits);
        for start in (0..projected.rows).step_by(cx.tuning.block_rows) {
            let rows = start..projected.rows.min(start + cx.tuning.block_rows);
            let picked = projected.picked.as_ref();
            if picked.is_some_and(|picked| picked.slice(start, rows.len()).count_set_bits() == 0) {
                continue;
            }
            let (mut picks, runs, is_packed) =
                self.look_up(cx, leaves, rows.clone(), picked, round, &mut ids);
            let (is_whole, has_spare) =
                (matches!(picks, Picks::All), matches!(picks, Picks::AllBut(_)));
            let mut selection = Selection::from(rows);
            match &mut picks {
                Picks::All => {}
                Picks::AllBut(rest) => {
                    rest.iter().for_each(|&row| ids[row as usize] = self.table.len() as u32)
                }
                Picks::Only(rows) => {
                    rows.iter_mut().for_each(|row| *row += start as u32);
                    selection = Selection::Listed(rows);
                }
            }
            if !is_filling {
                separate(&mut ids, selection, &mut found, &mut missed);
                if is_packed {
                    self.cold.add_keys(cx, &self.block, missed.rows());
                }
                cold_rows.extend(
                    missed.rows().iter().map(|&place| selection.row(place as usize) as u32),
                );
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
            let block = if has_spare {
                Block::with_spare(&ids, selection)
            } else if runs.is_empty() || !is_whole {
                Block::new(&ids, selection)
            } else {
                Block::of_runs(&ids, start, &runs)
            };
            accs.iter_mut()
                .zip(&inputs)
                .try_for_each(|(accs, input)| accs.update(total, &block, input))?;
            self.follow_layout(cx);
        }
        let accs =
            self.partials.as_mut().map_or(&mut self.table.accs, |partials| &mut partials.accs);
        accs.iter_mut().zip(&inputs).try_for_each(|(accs, input)| accs.settle(input))?;
        self.was_direct = self.table.set.is_direct();
        self.stats.missed_rows += cold_rows.len();
        Ok(cold_rows)
    }

    /// Finds the group of each of some rows that is `picked`. Returns which those are, their runs if
    /// aggregates can use them, and whether their keys are in the block.
    fn look_up(
        &mut self,
        cx: &Context,
        leaves: &[Leaf],
        rows: Range<usize>,
        picked: Option<&BooleanBuffer>,
        round: Round,
        ids: &mut Vec<u32>,
    ) -> (Picks, Vec<Run>, bool) {
        let is_filling = self.mode != Mode::Frozen;
        // With no keys there is one group, once it has been made, and `ids` has nothing else.
        if leaves.is_empty()
            && self.table.len() == 1
            && picked.is_none()
            && self.partials.is_none()
            && self.mode == Mode::Filling
        {
            ids.resize(rows.len(), 0);
            return (Picks::All, vec![Run { group: 0, rows: rows.len() as u32 }], false);
        }
        let entries = (self.mode != Mode::Appending)
            .then(|| Entries::of(leaves, rows.start, rows.len()))
            .flatten();
        if entries.is_none() {
            cx.encoder.pack_block(leaves, rows.start, rows.len(), &mut self.block);
        }
        let (block, may_spare) =
            (entries.is_none().then_some(&mut self.block), is_filling && self.partials.is_none());
        let picks =
            picked.map_or(Picks::All, |picked| Picks::of(picked, rows.clone(), block, may_spare));
        let only = if let Picks::Only(only) = &picks { Some(&only[..]) } else { None };
        ids.resize(only.map_or(rows.len(), <[u32]>::len), 0);
        let Some(entries) = entries else {
            self.sample.offer(&self.block, round.sample_stride);
            return (picks, self.look_up_block(cx, ids), true);
        };
        self.look_up_entries(cx, &only.into_iter().fold(entries, Entries::select), round, ids);
        self.stats.note(ids, ids.len(), is_filling);
        (picks, Vec::new(), false)
    }

    /// Has the next block packed as the keys that it joins now are, or each would be packed twice.
    fn follow_layout(&mut self, cx: &Context) {
        let joined = if self.mode == Mode::Bypassing {
            self.cold.keys()
        } else {
            Some(self.table.set.keys())
        };
        if joined.is_some_and(|joined| !self.block.shares_layout(joined)) {
            self.block = Keys::new(cx.encoder.layout());
        }
    }

    /// Finds the group of each key of the block, and returns their runs if aggregates can use them.
    fn look_up_block(&mut self, cx: &Context, ids: &mut Vec<u32>) -> Vec<Run> {
        let is_filling = self.mode != Mode::Frozen;
        let set = &mut self.table.set;
        let least_mean = match self.mode {
            Mode::Appending => 0,
            _ if set.is_quick() => cx.tuning.looped_run_rows,
            _ => cx.tuning.lookup_run_rows,
        };
        let Some(repeats) = Repeats::find(&self.block, least_mean, cx.tuning.looped_run_rows)
        else {
            set.lookup(&cx.encoder, &self.block, 0, is_filling, ids);
            self.stats.note(ids, ids.len(), is_filling);
            return Vec::new();
        };
        let mut groups = vec![0; repeats.distinct.len()];
        if self.mode == Mode::Appending {
            groups = set
                .append(&cx.encoder, &self.block, Selection::Listed(&repeats.distinct))
                .collect();
        } else {
            set.lookup(
                &cx.encoder,
                &self.block.select(&repeats.distinct),
                0,
                is_filling,
                &mut groups,
            );
        }
        repeats.expand(&groups, ids);
        self.stats.note(ids, groups.len(), is_filling);
        match is_filling && self.partials.is_none() {
            true => repeats.long_runs(&groups, cx.tuning.looped_run_rows),
            false => Vec::new(),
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
        self.cold.add_keys(cx, &self.block, &absent_rows(&found));
    }

    /// Taking the size visits every group, so it waits for enough input to pay for that or to matter.
    fn outgrows(&mut self, most_bytes: usize, groups: usize) -> bool {
        let (rows, bytes) = self.unmeasured;
        if 16 * rows < groups && 32 * bytes < most_bytes {
            return false;
        }
        self.unmeasured = (0, 0);
        self.table.size() + self.partials.as_ref().map_or(0, Partials::size) > most_bytes
    }

    fn reconsider(&mut self, cx: &Context, round: Round) -> Result<()> {
        let groups = self.partials.as_ref().map_or(self.table.len(), Partials::len);
        let is_too_big = cx.budget.is_some_and(|budget| self.outgrows(budget.local, groups));
        let tuning = if round.can_tag { cx.tuning.with_cheap_cold_rows() } else { cx.tuning };
        let action = match self.mode {
            _ if is_too_big => TableAction::GiveUp,
            Mode::Appending
                if groups < cx.tuning.most_appended_groups() && !self.retries.is_due() =>
            {
                TableAction::Keep
            }
            Mode::Appending => TableAction::GiveUp,
            _ => self.stats.judge(&tuning, self.table.len(), groups, self.was_direct),
        };
        if let Some(pruning) = cx.plan.pruning().filter(|_| round.can_tag)
            && action != TableAction::Keep
            && self.mode == Mode::Filling
        {
            self.cold.tagger.learn(pruning, &self.table.accs);
        }
        match action {
            TableAction::Keep => {}
            TableAction::Freeze => self.mode = Mode::Frozen,
            TableAction::GiveUp => {
                let next = self.next_mode(cx, round);
                let groups = self.take_groups(cx)?;
                self.handoffs.push(Handoff::of_groups(cx, groups)?);
                self.mode = next;
            }
        }
        Ok(())
    }

    /// What follows a table that is given up.
    fn next_mode(&mut self, cx: &Context, round: Round) -> Mode {
        if self.mode != Mode::Appending {
            self.retries.note(&cx.tuning, self.stats.has_paid(self.table.len()));
        }
        if self.retries.is_due() {
            Mode::Filling
        } else if self.stats.has_runs() && self.partials.is_none() && !self.cold.would_tag(round) {
            Mode::Appending
        } else {
            Mode::Bypassing
        }
    }

    /// Empties the table.
    fn take_groups(&mut self, cx: &Context) -> Result<Groups> {
        let mut table = replace(&mut self.table, Table::new(Groups::empty(cx), 0));
        if let Some(partials) = &mut self.partials {
            replace(partials, Partials::new(cx)).collapse(&mut table)?;
        }
        (self.mode, self.stats, self.entry_groups) =
            (Mode::Filling, TableStats::default(), EntryGroups::default());
        Ok(table.into_groups())
    }

    /// Lets go of all that is the caller's.
    pub fn release_input(&mut self) -> Result<()> {
        self.dictionaries = Dictionaries::default();
        self.cold.copy_input()
    }

    pub fn has_cold_rows(&self) -> bool {
        !self.cold.is_empty()
    }

    pub fn groups(&self) -> usize {
        self.table.len()
    }

    /// After a flush, goes on with a new sample, and with no table if the last did not pay.
    pub fn restart(&mut self) {
        self.sample = Sample::default();
        if !self.retries.is_due() {
            self.mode = Mode::Bypassing;
        }
    }

    /// Hands off all that it holds.
    pub fn flush(&mut self, cx: &Context) -> Result<()> {
        self.handoffs.extend(replace(&mut self.cold, ColdRows::new(cx)).hand_off(cx)?);
        let groups = self.take_groups(cx)?;
        self.handoffs.push(Handoff::unpartitioned(groups));
        Ok(())
    }
}
