//! One thread's first look at rows.
//!
//! A worker folds rows into a table of its own. A frozen table goes on absorbing the keys that it
//! has, which are the hot ones, and other rows are sent to partitions as they are. [`Usage`]
//! decides when a table is frozen or given up.

use std::mem::{replace, take};

use arrow::array::{ArrayRef, RecordBatch};

use super::context::Context;
use super::groups::{Groups, Table, prepare};
use super::keys::{ABSENT, Dictionaries, Entries, Keys, Leaf, Memo, absent_rows};
use super::lanes::Lanes;
use super::plan::Projected;
use super::sample::Sample;
use super::store::{Shipment, Staged};
use super::usage::{Usage, Verdict};
use crate::column::{
    RowList, Selection, bits_where, concat_columns, gather, map_unrolled, vectorized,
};
use crate::error::Result;

/// Rows of one batch that are worked on together.
pub(super) struct Morsel<'a> {
    pub batch: &'a RecordBatch,
    pub start: usize,
    pub rows: usize,
    /// The first row's number in the input.
    pub number: u64,
}

/// What the morsels of one push have in common.
#[derive(Clone, Copy)]
pub(super) struct Round {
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

pub(super) struct Worker {
    table: Table,
    lanes: Option<Lanes>,
    mode: Mode,
    usage: Usage,
    /// Rows for the partitions that are too few to be worth sorting out yet.
    cold_keys: Keys,
    cold_columns: Vec<Vec<ArrayRef>>,
    block: Keys,
    memo: Memo,
    pub dictionaries: Dictionaries,
    pub sample: Sample,
    pub shipments: Vec<Shipment>,
    pub was_direct: bool,
}

impl Worker {
    pub fn new(cx: &Context) -> Self {
        Self {
            table: Table::new(Groups::empty(cx), 0),
            lanes: cx.plan.spread.as_ref().map(|_| Lanes::new(cx)),
            mode: Mode::Filling,
            usage: Usage::default(),
            cold_keys: Keys::new(cx.planner.layout()),
            cold_columns: Vec::new(),
            block: Keys::new(cx.planner.layout()),
            memo: Memo::default(),
            dictionaries: Dictionaries::default(),
            sample: Sample::default(),
            shipments: Vec::new(),
            was_direct: false,
        }
    }

    pub fn process(&mut self, cx: &Context, morsel: &Morsel<'_>, round: Round) -> Result<()> {
        let projected = cx.plan.project(morsel.batch, morsel.start, morsel.rows, morsel.number)?;
        let (rows, leaves) =
            (projected.rows, cx.planner.leaves(&projected.keys, &mut self.dictionaries)?);
        if let Mode::Bypassing(left) = self.mode {
            let keys = cx.planner.pack(&leaves, rows);
            self.sample.offer(&keys, round.sample_stride);
            self.mode = left.checked_sub(rows).map_or(Mode::Filling, Mode::Bypassing);
            match self.has_cold_rows() {
                true => cx.planner.append(&mut self.cold_keys, &keys, Selection::all(rows)),
                false => self.cold_keys = keys,
            }
            return self.send_cold(cx, projected.columns);
        }
        let cold_rows = self.fold(cx, &projected, &leaves, round)?;
        if !cold_rows.is_empty() {
            self.send_cold(cx, gather(&projected.columns, cold_rows)?)?;
        }
        self.reconsider(cx)
    }

    /// Folds rows into the table, and returns those that a frozen one lacks, whose keys are then cold.
    fn fold(
        &mut self,
        cx: &Context,
        projected: &Projected,
        leaves: &[Leaf],
        round: Round,
    ) -> Result<Vec<u32>> {
        let (inputs, is_filling) = (prepare(cx, &projected.columns)?, self.mode == Mode::Filling);
        let mut cold_rows = Vec::new();
        let (mut numbers, mut found, mut missed) =
            (Vec::new(), RowList::default(), RowList::default());
        self.table.set.allow_direct(round.direct_bits);
        for start in (0..projected.rows).step_by(cx.tuning.block_rows) {
            let rows = cx.tuning.block_rows.min(projected.rows - start);
            numbers.resize(rows, 0);
            let is_costly = self.block.layout().is_general();
            let entries = is_costly.then(|| Entries::of(leaves, start, rows)).flatten();
            if let Some(entries) = &entries {
                self.number_entries(cx, entries, round, &mut numbers);
            } else {
                cx.planner.pack_block(leaves, start, rows, &mut self.block);
                self.sample.offer(&self.block, round.sample_stride);
                self.table.set.lookup(&cx.planner, &self.block, 0, is_filling, &mut numbers);
            }
            self.usage.note(&numbers, is_filling);
            let mut selection = Selection::Run { start, rows };
            if !is_filling {
                separate(&mut numbers, start as u32, &mut found, &mut missed);
                if entries.is_none() {
                    let missed = Selection::Listed(missed.rows());
                    cx.planner.append(&mut self.cold_keys, &self.block, missed);
                }
                cold_rows.extend(missed.rows().iter().map(|row| start as u32 + row));
                selection = Selection::Listed(found.rows());
            }
            let (total, accs) = match (&mut self.lanes, &cx.plan.spread) {
                (Some(lanes), Some(spread)) => {
                    lanes.admit(cx, spread, &self.table, round.workers)?;
                    lanes.assign(&mut numbers);
                    (lanes.len(), &mut lanes.accs)
                }
                _ => (self.table.len(), &mut self.table.accs),
            };
            accs.iter_mut()
                .zip(&inputs)
                .try_for_each(|(accs, input)| accs.update(total, &numbers, input, selection))?;
            if !self.block.shares_layout(self.table.set.keys()) {
                self.block = Keys::new(cx.planner.layout());
            }
        }
        self.was_direct = self.table.set.is_direct();
        self.usage.missed_rows += cold_rows.len();
        Ok(cold_rows)
    }

    /// Looks up only the entries that the memo lacks. Keys that the table lacks too become cold.
    fn number_entries(
        &mut self,
        cx: &Context,
        entries: &Entries,
        round: Round,
        numbers: &mut [u32],
    ) {
        let keys_of = |rows: &[u32]| cx.planner.pack(&entries.leaves_of(rows), rows.len());
        let sampled = keys_of(&self.sample.choose(numbers.len(), round.sample_stride));
        self.sample.keep(&sampled, Selection::all(sampled.len()), round.sample_stride);
        let unknown = self.memo.recall(entries, numbers);
        let mut found = vec![0; unknown.len()];
        cx.planner.pack_block(&entries.leaves_of(&unknown), 0, unknown.len(), &mut self.block);
        self.table.set.lookup(&cx.planner, &self.block, 0, self.mode == Mode::Filling, &mut found);
        self.memo.learn(entries, &unknown, &found, numbers);
        let missed = absent_rows(&found);
        cx.planner.append(&mut self.cold_keys, &self.block, Selection::Listed(&missed));
    }

    fn reconsider(&mut self, cx: &Context) -> Result<()> {
        let groups = self.lanes.as_ref().map_or(self.table.len(), Lanes::len);
        let size = || self.table.size() + self.lanes.as_ref().map_or(0, Lanes::size);
        let is_too_big = cx.budget.is_some_and(|budget| size() > budget.local);
        match self.usage.judge(&cx.tuning, self.table.len(), groups, self.was_direct) {
            Verdict::Keep if !is_too_big => {}
            Verdict::Freeze if !is_too_big => self.mode = Mode::Frozen,
            _ => {
                let (paid, groups) = (self.usage.has_paid(self.table.len()), self.take_groups(cx)?);
                self.shipments.push(Shipment::of_groups(cx, groups)?);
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
        if let Some(lanes) = &mut self.lanes {
            replace(lanes, Lanes::new(cx)).collapse(&mut table)?;
        }
        (self.mode, self.usage, self.memo) = (Mode::Filling, Usage::default(), Memo::default());
        Ok(table.into_groups())
    }

    /// Takes the columns of the rows whose keys were last added to the cold ones.
    fn send_cold(&mut self, cx: &Context, columns: Vec<ArrayRef>) -> Result<()> {
        const MOST_PARTS: usize = 64;
        self.cold_columns.push(columns);
        let bytes = Staged::size_of(&self.cold_keys, &self.cold_columns.concat());
        if self.cold_keys.len() >= cx.tuning.morsel_rows / 4 * 3
            || bytes >= cx.morsel_bytes()
            || self.cold_columns.len() >= MOST_PARTS
        {
            self.ship_cold(cx)?;
        }
        Ok(())
    }

    pub fn has_cold_rows(&self) -> bool {
        self.cold_keys.len() > 0
    }

    pub fn ship_cold(&mut self, cx: &Context) -> Result<()> {
        let keys = replace(&mut self.cold_keys, Keys::new(cx.planner.layout()));
        let columns = take(&mut self.cold_columns);
        if keys.len() > 0 {
            let staged = Staged::new(cx, &keys, &concat_columns(&columns)?)?;
            self.shipments.push(Shipment::Rows(staged));
        }
        Ok(())
    }
}

/// Keeps the numbers that were found, and lists their rows from `start` and the others' from 0.
fn separate(numbers: &mut Vec<u32>, start: u32, found: &mut RowList, missed: &mut RowList) {
    found.clear();
    missed.clear();
    vectorized(
        #[inline(always)]
        || {
            for (part, numbers) in numbers.chunks(64).enumerate() {
                let absent = bits_where(numbers, |&number| number == ABSENT);
                missed.add(64 * part as u32, absent);
                found.add(start + 64 * part as u32, absent ^ u64::MAX >> (64 - numbers.len()));
            }
        },
    );
    let mut kept = vec![0; found.rows().len()];
    map_unrolled(found.rows(), &mut kept, |row| numbers[(row - start) as usize]);
    *numbers = kept;
}
