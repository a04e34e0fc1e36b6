//! One thread's first look at rows.
//!
//! A worker folds rows into a table of its own while that fits the cache. A full table is frozen:
//! it goes on absorbing the keys that it has, which are the hot ones, and other rows are sent to
//! partitions as they are. A table that few rows find is given up, and tried again later.

use std::mem::{replace, take};

use arrow::array::{ArrayRef, RecordBatch};

use super::context::Context;
use super::groups::{Groups, Table, prepare};
use super::keys::{ABSENT, Dictionaries, Keys, Leaf};
use super::lanes::Lanes;
use super::plan::Projected;
use super::sample::Sample;
use super::store::{Shipment, Staged};
use crate::column::{Selection, concat_columns, gather};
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
    /// Rows that went into the table while it was filling.
    filled_rows: usize,
    /// Rows that tried the frozen table since it was last judged, and how many of them it lacked.
    tried_rows: usize,
    missed_rows: usize,
    /// Rows for the partitions that are too few to be worth sorting out yet.
    cold: Vec<(Keys, Vec<ArrayRef>)>,
    cold_rows: usize,
    block: Keys,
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
            filled_rows: 0,
            tried_rows: 0,
            missed_rows: 0,
            cold: Vec::new(),
            cold_rows: 0,
            block: Keys::new(cx.planner.layout()),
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
            return self.send_cold(cx, keys, projected.columns);
        }
        let (cold_keys, cold_rows) = self.fold(cx, &projected, &leaves, round)?;
        if self.mode == Mode::Filling {
            self.filled_rows += rows;
        } else {
            (self.tried_rows, self.missed_rows) =
                (self.tried_rows + rows, self.missed_rows + cold_rows.len());
            self.send_cold(cx, cold_keys, gather(&projected.columns, cold_rows)?)?;
        }
        self.reconsider(cx)
    }

    /// Folds rows into the table, and returns the keys and rows that a frozen one lacks.
    fn fold(
        &mut self,
        cx: &Context,
        projected: &Projected,
        leaves: &[Leaf],
        round: Round,
    ) -> Result<(Keys, Vec<u32>)> {
        let (inputs, is_filling) = (prepare(cx, &projected.columns)?, self.mode == Mode::Filling);
        let (mut cold_keys, mut cold_rows) = (Keys::new(self.block.layout().clone()), Vec::new());
        let (mut numbers, mut found, mut missed) = (Vec::new(), Vec::new(), Vec::new());
        self.table.set.allow_direct(round.direct_bits);
        for start in (0..projected.rows).step_by(cx.tuning.block_rows) {
            let rows = cx.tuning.block_rows.min(projected.rows - start);
            cx.planner.pack_block(leaves, start, rows, &mut self.block);
            self.sample.offer(&self.block, round.sample_stride);
            numbers.resize(rows, 0);
            self.table.set.lookup(&cx.planner, &self.block, 0, is_filling, &mut numbers);
            let mut selection = Selection::Run { start, rows };
            if !is_filling {
                separate(&mut numbers, start as u32, &mut found, &mut missed);
                cx.planner.append(&mut cold_keys, &self.block, Selection::Listed(&missed));
                cold_rows.extend(missed.iter().map(|row| start as u32 + row));
                selection = Selection::Listed(&found);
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
        Ok((cold_keys, cold_rows))
    }

    fn reconsider(&mut self, cx: &Context) -> Result<()> {
        let groups = self.lanes.as_ref().map_or(self.table.len(), Lanes::len);
        // A direct index has no probes to slow down, so it may grow further.
        let is_full = groups >= cx.tuning.local_groups << (2 * u32::from(self.was_direct));
        let size = || self.table.size() + self.lanes.as_ref().map_or(0, Lanes::size);
        let is_too_big = cx.budget.is_some_and(|budget| size() > budget.local);
        let is_judged = self.tried_rows >= cx.tuning.morsel_rows / 2;
        let is_missed = is_judged && 2 * self.missed_rows > self.tried_rows;
        if is_judged {
            (self.tried_rows, self.missed_rows) = (0, 0);
        }
        let saw_no_repeats = is_full && 16 * self.filled_rows < 17 * self.table.len();
        if !(is_too_big || is_missed || saw_no_repeats) {
            self.mode = if is_full { Mode::Frozen } else { Mode::Filling };
            return Ok(());
        }
        // A table that paid while it filled has only gone stale, as with input in time order.
        let paid = self.filled_rows >= 2 * self.table.len();
        let groups = self.take_groups(cx)?;
        self.shipments.push(Shipment::of_groups(cx, groups)?);
        if !paid {
            self.mode = Mode::Bypassing(cx.tuning.bypass_morsels * cx.tuning.morsel_rows);
        }
        Ok(())
    }

    /// Empties the table.
    pub fn take_groups(&mut self, cx: &Context) -> Result<Groups> {
        let mut table = replace(&mut self.table, Table::new(Groups::empty(cx), 0));
        if let Some(lanes) = &mut self.lanes {
            replace(lanes, Lanes::new(cx)).collapse(&mut table)?;
        }
        (self.mode, self.filled_rows) = (Mode::Filling, 0);
        Ok(table.into_groups())
    }

    fn send_cold(&mut self, cx: &Context, keys: Keys, columns: Vec<ArrayRef>) -> Result<()> {
        self.cold_rows += keys.len();
        self.cold.push((keys, columns));
        let bytes =
            self.cold.iter().map(|(keys, columns)| Staged::size_of(keys, columns)).sum::<usize>();
        const MOST_PARTS: usize = 64;
        if self.cold_rows >= cx.tuning.morsel_rows / 2
            || bytes >= cx.morsel_bytes() / 2
            || self.cold.len() >= MOST_PARTS
        {
            self.ship_cold(cx)?;
        }
        Ok(())
    }

    pub fn has_cold_rows(&self) -> bool {
        self.cold_rows > 0
    }

    pub fn ship_cold(&mut self, cx: &Context) -> Result<()> {
        let (keys, columns): (Vec<_>, Vec<_>) = take(&mut self.cold).into_iter().unzip();
        let join = |mut all: Keys, keys: Keys| {
            cx.planner.append(&mut all, &keys, Selection::all(keys.len()));
            all
        };
        if let Some(keys) = keys.into_iter().reduce(join).filter(|_| take(&mut self.cold_rows) > 0)
        {
            self.shipments.push(Shipment::Rows(Staged::new(
                cx,
                &keys,
                &concat_columns(&columns)?,
            )?));
        }
        Ok(())
    }
}

/// Keeps the numbers that were found, and lists their rows from `start` and the others' from 0.
fn separate(numbers: &mut Vec<u32>, start: u32, found: &mut Vec<u32>, missed: &mut Vec<u32>) {
    found.resize(numbers.len(), 0);
    missed.resize(numbers.len(), 0);
    let (all, mut hits) = (numbers.as_mut_slice(), 0);
    for row in 0..all.len() {
        let number = all[row];
        (all[hits], found[hits], missed[row - hits]) = (number, start + row as u32, row as u32);
        hits += usize::from(number != ABSENT);
    }
    missed.truncate(numbers.len() - hits);
    found.truncate(hits);
    numbers.truncate(hits);
}
