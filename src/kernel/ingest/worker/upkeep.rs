//! Freezes a worker's table, gives it up or empties it, as its [`TableStats`] and a limit ask.

use std::mem::replace;

use super::Worker;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::ingest::cold::ColdRows;
use crate::kernel::ingest::hot_keys::Partials;
use crate::kernel::ingest::morsel::Round;
use crate::kernel::ingest::policy::{Mode, TableAction, TableStats};
use crate::kernel::ingest::sample::Sample;
use crate::kernel::keys::EntryGroups;
use crate::kernel::partition::Handoff;
use crate::kernel::table::Table;

impl Worker {
    pub(super) fn reconsider(&mut self, cx: &Context, round: Round) -> Result<()> {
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

    /// Taking the size visits every group, so it waits for enough input to pay for that or to matter.
    fn outgrows(&mut self, most_bytes: usize, groups: usize) -> bool {
        let (rows, bytes) = self.unmeasured;
        if 16 * rows < groups && 32 * bytes < most_bytes {
            return false;
        }
        self.unmeasured = (0, 0);
        self.table.size() + self.partials.as_ref().map_or(0, Partials::size) > most_bytes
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
