//! Folds a morsel into a worker's table.
//!
//! While all states fit the cache, each block goes through every aggregate as soon as it has its groups.
//! After that, the whole morsel's groups are found first and each aggregate takes all its blocks in turn,
//! so that its states are brought into the cache once a morsel and not once a block.

use std::ops::Range;

use super::Worker;
use crate::aggregate::{Accumulators, Block, Input, Pattern};
use crate::column::{Selection, rows_where};
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::keys::{ABSENT, Leaf, absent_rows};
use crate::kernel::local::morsel::Round;
use crate::kernel::local::picks::Picks;
use crate::kernel::local::policy::Mode;
use crate::kernel::plan::Projected;
use crate::kernel::strategy::Strategy;

/// A block whose groups have been found.
#[derive(Default)]
struct Found {
    ids: Vec<u32>,
    rows: Range<usize>,
    /// The rows that have ids, or `None` if all do.
    listed: Option<Vec<u32>>,
    pattern: Pattern,
    has_spare: bool,
    /// The groups that there were by then.
    total: usize,
}

impl Found {
    fn selection(&self) -> Selection<'_> {
        self.listed.as_deref().map_or(self.rows.clone().into(), Selection::Listed)
    }

    fn block(&self) -> Block<'_> {
        Block::new(&self.ids, self.selection())
            .with_pattern(&self.pattern)
            .with_spare(self.has_spare)
    }
}

impl Worker {
    /// Folds rows into the table. Returns the cold rows, whose keys a frozen table lacks.
    pub(super) fn fold(
        &mut self,
        cx: &Context,
        projected: &Projected,
        leaves: &[Leaf],
        round: Round,
    ) -> Result<Vec<u32>> {
        let inputs = cx.plan.prepare(&projected.columns)?;
        let (mut cold_rows, mut waiting, mut ids) = (Vec::new(), Vec::new(), Vec::new());
        self.table.set.allow_direct(round.direct_bits);
        for start in (0..projected.rows).step_by(cx.tuning.block_rows) {
            let rows = start..projected.rows.min(start + cx.tuning.block_rows);
            let picked = projected.picked.as_ref();
            if picked.is_some_and(|picked| picked.slice(start, rows.len()).count_set_bits() == 0) {
                continue;
            }
            let (picks, pattern, is_packed) =
                self.look_up(cx, leaves, rows.clone(), picked, round, &mut ids);
            let mut found = Found { ids: std::mem::take(&mut ids), rows, ..Found::default() };
            let mut spared = Vec::new();
            match picks {
                Picks::All => found.pattern = pattern,
                Picks::AllBut(rest) => (found.has_spare, spared) = (true, rest),
                Picks::Only(mut rows) => {
                    rows.iter_mut().for_each(|row| *row += start as u32);
                    found.listed = Some(rows);
                }
            }
            if self.mode == Mode::Frozen {
                spared = self.set_cold_rows_aside(cx, &mut found, is_packed, &mut cold_rows);
            }
            found.total = self.table.len();
            if let (Some(partials), Some(spread)) = (&mut self.partials, &cx.plan.spread) {
                cx.strategies.note(Strategy::Partials);
                spared.iter().for_each(|&row| found.ids[row as usize] = u32::MAX);
                partials.admit(cx, spread, &self.table, round.workers)?;
                partials.assign(&mut found.ids, &mut found.pattern);
                found.total = partials.len();
            }
            spared.iter().for_each(|&row| found.ids[row as usize] = found.total as u32);
            if matches!(found.pattern, Pattern::Dominated(_)) {
                cx.strategies.note(Strategy::DominantKey);
            }
            let is_cached = inputs.len() < 2
                || matches!(found.pattern, Pattern::Runs(_))
                || cx.memory.weight(found.total, 0) <= cx.tuning.interleaved_bytes;
            waiting.push(found);
            if is_cached {
                self.update(&waiting, &inputs)?;
                ids = waiting.drain(..).next_back().map(|found| found.ids).unwrap_or_default();
            }
            self.follow_layout(cx);
        }
        if waiting.len() > 1 {
            cx.strategies.note(Strategy::ByAggregate);
        }
        self.update(&waiting, &inputs)?;
        self.accs().iter_mut().zip(&inputs).try_for_each(|(accs, input)| accs.settle(input))?;
        if self.table.set.is_direct() {
            cx.strategies.note(Strategy::DirectIndex);
        }
        self.stats.missed_rows += cold_rows.len();
        Ok(cold_rows)
    }

    /// Takes the rows whose keys the table lacks out of a block. If they are few they stay, so that the
    /// others stay adjacent, and it returns their places for the spare group.
    fn set_cold_rows_aside(
        &mut self,
        cx: &Context,
        found: &mut Found,
        is_packed: bool,
        cold_rows: &mut Vec<u32>,
    ) -> Vec<u32> {
        let (missed, selection) = (absent_rows(&found.ids), found.selection());
        if missed.is_empty() {
            return missed;
        }
        if is_packed {
            self.cold.add_keys(cx, &self.block, &missed);
        }
        cold_rows.extend(missed.iter().map(|&place| selection.row(place as usize) as u32));
        if cx.plan.can_skip_in_place
            && found.listed.is_none()
            && missed.len() <= found.ids.len() / 3
        {
            found.has_spare = true;
            return missed;
        }
        let hits = rows_where(&found.ids, |&id| id != ABSENT);
        let (ids, rows) = (Selection::Listed(&hits).convert(&found.ids, |id| id), hits.iter());
        found.listed = Some(rows.map(|&place| selection.row(place as usize) as u32).collect());
        (found.ids, found.pattern) = (ids, Pattern::None);
        Vec::new()
    }

    fn accs(&mut self) -> &mut [Box<dyn Accumulators>] {
        self.partials.as_mut().map_or(&mut self.table.accs, |partials| &mut partials.accs)
    }

    fn update(&mut self, found: &[Found], inputs: &[Input]) -> Result<()> {
        let blocks = Vec::from_iter(found.iter().map(|found| (found.total, found.block())));
        self.accs().iter_mut().zip(inputs).try_for_each(|(accs, input)| {
            blocks.iter().try_for_each(|(total, block)| accs.update(*total, block, input))
        })
    }
}
