//! Freezes a worker's table, gives it up or empties it, as its [`TableStats`] and its size ask.

use std::mem::replace;

use super::Worker;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::exchange::Handoff;
use crate::kernel::groups::Groups;
use crate::kernel::keys::EntryGroups;
use crate::kernel::local::cold::ColdRows;
use crate::kernel::local::hot_keys::Partials;
use crate::kernel::local::policy::{Mode, TableAction, TableStats};
use crate::kernel::memory::Gauge;
use crate::kernel::sample::Sample;
use crate::kernel::strategy::Strategy;
use crate::kernel::table::Table;

impl Worker {
    pub(super) fn reconsider(&mut self, cx: &Context) -> Result<()> {
        let groups = self.partials.as_ref().map_or(self.table.len(), Partials::len);
        let (most, can_tag) = (cx.memory.table_bytes(), cx.strategies.is_open(Strategy::Tags));
        let is_too_big = self.gauge.is_due(most, groups) && {
            let size = self.size();
            self.gauge.set(size) > most
        };
        let tuning = if can_tag { cx.tuning.with_cheap_cold_rows() } else { cx.tuning };
        let action = match self.mode {
            _ if is_too_big => TableAction::GiveUp,
            Mode::Appending
                if groups < cx.tuning.most_appended_groups() && !self.retries.is_due() =>
            {
                TableAction::Keep
            }
            Mode::Appending => TableAction::GiveUp,
            _ => self.stats.judge(&tuning, self.table.len(), groups, self.table.set.is_direct()),
        };
        if let Some(pruning) = cx.plan.pruning().filter(|_| can_tag)
            && action != TableAction::Keep
            && self.mode == Mode::Filling
        {
            self.collapse_partials(cx)?;
            self.cold.tagger.learn(pruning, &self.table.accs);
        }
        match action {
            TableAction::Keep => {}
            TableAction::Freeze => {
                cx.strategies.note(Strategy::FrozenTable);
                self.mode = Mode::Frozen;
            }
            TableAction::GiveUp => {
                let next = self.next_mode(cx, is_too_big);
                let groups = self.take_groups(cx)?;
                self.handoffs.push(Handoff::of_groups(cx, groups)?);
                self.mode = next;
            }
        }
        Ok(())
    }

    /// The mode that follows a table that is given up.
    fn next_mode(&mut self, cx: &Context, was_too_big: bool) -> Mode {
        if self.mode != Mode::Appending {
            // A hot key's rows take few lookups, but may be what filled the table. Appending would
            // cut its state into a piece a block, and one thread would have to merge them all.
            let may_have_hot_key = was_too_big && self.stats.has_runs();
            self.retries
                .note(&cx.tuning, may_have_hot_key || self.stats.has_paid(self.table.len()));
        }
        if self.retries.is_due() {
            Mode::Filling
        } else if self.stats.has_runs() && !self.cold.would_tag(cx) {
            Mode::Appending
        } else {
            Mode::Bypassing
        }
    }

    fn collapse_partials(&mut self, cx: &Context) -> Result<()> {
        match &mut self.partials {
            Some(partials) => replace(partials, Partials::new(cx)).collapse(&mut self.table),
            None => Ok(()),
        }
    }

    /// Empties the table.
    fn take_groups(&mut self, cx: &Context) -> Result<Groups> {
        self.collapse_partials(cx)?;
        let table = replace(&mut self.table, Table::new(Groups::empty(cx), 0));
        (self.mode, self.stats, self.entry_groups) =
            (Mode::Filling, TableStats::default(), EntryGroups::default());
        self.gauge = Gauge::default();
        Ok(table.into_groups())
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
