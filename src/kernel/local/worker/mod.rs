//! One thread's first look at rows.
//!
//! A worker folds rows into a table of its own. A frozen table goes on absorbing the keys that it
//! has, which are the hot ones, and other rows are sent to partitions as they are. [`TableStats`]
//! decides when a table is frozen or given up.

mod fold;
mod lookup;
mod upkeep;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::ArrayRef;

use crate::error::Result;
use crate::kernel::clustered::Ascent;
use crate::kernel::context::Context;
use crate::kernel::exchange::Handoff;
use crate::kernel::groups::Groups;
use crate::kernel::keys::{Dictionaries, EntryGroups, Keys, Leaf};
use crate::kernel::local::cold::ColdRows;
use crate::kernel::local::hot_keys::Partials;
use crate::kernel::local::morsel::{Morsel, Round};
use crate::kernel::local::policy::{Mode, Retries, TableStats};
use crate::kernel::memory::Gauge;
use crate::kernel::plan::Projected;
use crate::kernel::rows::Rows;
use crate::kernel::sample::Sample;
use crate::kernel::strategy::{Event, Strategy};
use crate::kernel::table::Table;

pub struct Worker {
    table: Table,
    partials: Option<Partials>,
    mode: Mode,
    retries: Retries,
    stats: TableStats,
    gauge: Gauge,
    /// About the bytes of a row of the current morsel.
    row_bytes: usize,
    cold: ColdRows,
    block: Keys,
    entry_groups: EntryGroups,
    dictionaries: Dictionaries,
    pub sample: Sample,
    pub handoffs: Vec<Handoff>,
}

impl Worker {
    pub fn new(cx: &Context) -> Self {
        Self {
            table: Table::new(Groups::empty(cx), 0),
            partials: cx.plan.spread.as_ref().map(|_| Partials::new(cx)),
            mode: Mode::Filling,
            retries: Retries::default(),
            stats: TableStats::default(),
            gauge: Gauge::default(),
            row_bytes: 0,
            cold: ColdRows::new(cx),
            block: Keys::new(cx.encoder.layout()),
            entry_groups: EntryGroups::default(),
            dictionaries: Dictionaries::default(),
            sample: Sample::default(),
            handoffs: Vec::new(),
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
        self.row_bytes = morsel.bytes.div_ceil(morsel.rows);
        if let Some(ascent) = self.ascent(cx, columns, morsel)
            && let Some(inner) = ascent.inner_rows(cx)
        {
            self.take_in(cx, project(0..inner.start)?, round)?;
            let whole =
                ascent.fold(cx, project(inner.clone())?, &mut self.sample, round.sample_stride)?;
            let size = whole.size();
            self.handoffs.push(Handoff::Whole(whole, size));
            return self.take_in(cx, project(inner.end..morsel.rows)?, round);
        }
        let step = if cx.plan.program.computes { cx.tuning.computed_rows } else { morsel.rows };
        (0..morsel.rows).step_by(step).try_for_each(|start| {
            self.take_in(cx, project(start..morsel.rows.min(start + step))?, round)
        })
    }

    /// How a morsel's first key ascends, if all have so far.
    fn ascent(
        &mut self,
        cx: &Context,
        columns: &[ArrayRef],
        morsel: &Morsel<'_>,
    ) -> Option<Ascent> {
        cx.strategies.is_open(Strategy::AscendingKeys).then_some(())?;
        let ascent = Ascent::of(cx, columns, morsel.start..morsel.start + morsel.rows);
        match &ascent {
            Some(ascent) => self.handoffs.push(Handoff::Span(ascent.span)),
            None => cx.strategies.tell(Event::KeysFell),
        }
        ascent
    }

    fn take_in(&mut self, cx: &Context, mut projected: Projected, round: Round) -> Result<()> {
        self.cold.begin_morsel(cx, self.row_bytes);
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
        self.gauge.add(rows, cx.memory.weight(rows, rows * self.row_bytes));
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
        cx.strategies.note(Strategy::Bypass);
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

    /// Moves the block to the newest layout if the keys that it joins have moved, or each block
    /// would be packed twice.
    fn follow_layout(&mut self, cx: &Context) {
        if self.block.layout().has_numbers() {
            cx.strategies.note(Strategy::Numbers);
        }
        let joined = if self.mode == Mode::Bypassing {
            self.cold.keys()
        } else {
            Some(self.table.set.keys())
        };
        if joined.is_some_and(|joined| !self.block.shares_layout(joined)) {
            self.block = Keys::new(cx.encoder.layout());
        }
    }

    /// Drops or copies all that points into the caller's input.
    pub fn release_input(&mut self) -> Result<()> {
        self.dictionaries = Dictionaries::default();
        self.cold.copy_input()
    }

    pub fn has_cold_rows(&self) -> bool {
        !self.cold.is_empty()
    }

    pub fn size(&self) -> usize {
        self.table.size() + self.partials.as_ref().map_or(0, Partials::size)
    }

    pub fn groups(&self) -> usize {
        self.table.len()
    }
}
