//! Finds the groups of a block's rows, in the cheapest way that their keys allow.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use super::Worker;
use crate::aggregate::{Pattern, Run};
use crate::column::Selection;
use crate::kernel::context::Context;
use crate::kernel::keys::{ABSENT, Entries, Leaf, Repeats, Unblanked, absent_rows};
use crate::kernel::local::morsel::Round;
use crate::kernel::local::picks::Picks;
use crate::kernel::local::policy::Mode;
use crate::kernel::strategy::Strategy;

impl Worker {
    /// Finds the group of each of some `rows` that is `picked`. Returns which rows those are, how
    /// their groups repeat, and whether `self.block` now has a key for each.
    pub(super) fn look_up(
        &mut self,
        cx: &Context,
        leaves: &[Leaf],
        rows: Range<usize>,
        picked: Option<&BooleanBuffer>,
        round: Round,
        ids: &mut Vec<u32>,
    ) -> (Picks, Pattern, bool) {
        let is_filling = self.mode != Mode::Frozen;
        // With no keys there is one group, once it has been made, and every row belongs to it.
        if leaves.is_empty()
            && self.table.len() == 1
            && picked.is_none()
            && self.mode == Mode::Filling
        {
            cx.strategies.note(Strategy::OneGroup);
            ids.resize(rows.len(), 0);
            return (
                Picks::All,
                Pattern::Runs(vec![Run { group: 0, rows: rows.len() as u32 }]),
                false,
            );
        }
        if picked.is_none()
            && self.mode != Mode::Appending
            && let Some(keys) = Unblanked::of(leaves, rows.clone())
            && let Some(pattern) = self.look_up_unblanked(cx, keys, round, ids)
        {
            return (Picks::All, pattern, false);
        }
        let entries = (self.mode != Mode::Appending)
            .then(|| Entries::of(leaves, rows.start, rows.len()))
            .flatten();
        if entries.is_none() {
            cx.encoder.pack_block(leaves, rows.start, rows.len(), &mut self.block);
        }
        let block = entries.is_none().then_some(&mut self.block);
        let picks =
            picked.map_or(Picks::All, |picked| Picks::of(picked, rows.clone(), block, is_filling));
        let only = if let Picks::Only(only) = &picks { Some(&only[..]) } else { None };
        ids.resize(only.map_or(rows.len(), <[u32]>::len), 0);
        let Some(entries) = entries else {
            self.sample.offer(&self.block, round.sample_stride);
            return (picks, self.look_up_block(cx, ids), true);
        };
        self.look_up_entries(cx, &only.into_iter().fold(entries, Entries::select), round, ids);
        self.stats.note(ids, ids.len(), is_filling);
        (picks, Pattern::None, false)
    }

    /// Finds the group of each key of the block, and returns how those repeat.
    fn look_up_block(&mut self, cx: &Context, ids: &mut Vec<u32>) -> Pattern {
        let is_filling = self.mode != Mode::Frozen;
        let set = &mut self.table.set;
        let least_mean = match self.mode {
            Mode::Appending => 0,
            _ if set.is_quick() => 2 * cx.tuning.looped_run_rows,
            _ => cx.tuning.lookup_run_rows,
        };
        let Some(repeats) = Repeats::find(&self.block, least_mean, cx.tuning.looped_run_rows)
        else {
            set.lookup(&cx.encoder, &self.block, 0, is_filling, ids);
            self.stats.note(ids, ids.len(), is_filling);
            return Pattern::None;
        };
        cx.strategies.note(Strategy::Repeats);
        let mut groups = vec![0; repeats.distinct.len()];
        if self.mode == Mode::Appending {
            cx.strategies.note(Strategy::AppendedRuns);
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
        // A frozen table may lack the group of a run.
        let long_mean = if is_filling { cx.tuning.looped_run_rows } else { usize::MAX };
        repeats.into_pattern(&groups, long_mean)
    }

    /// Keys that the table lacks become cold. If it lacks the blank key, this changes nothing and gives `None`.
    fn look_up_unblanked(
        &mut self,
        cx: &Context,
        keys: Unblanked,
        round: Round,
        ids: &mut Vec<u32>,
    ) -> Option<Pattern> {
        let is_filling = self.mode == Mode::Filling;
        let mut groups = vec![0; keys.repeats.distinct.len()];
        cx.encoder.pack_block(&keys.leaves, 0, groups.len(), &mut self.block);
        self.table.set.lookup(&cx.encoder, &self.block, 0, is_filling, &mut groups);
        (groups[0] != ABSENT).then_some(())?;
        cx.strategies.note(Strategy::Blanks);
        keys.repeats.expand(&groups, ids);
        let mut sampled = self.sample.choose(ids.len(), round.sample_stride);
        sampled.iter_mut().for_each(|row| *row = keys.place_of(*row));
        self.sample.keep(&self.block, Selection::Listed(&sampled), round.sample_stride);
        self.cold.add_keys(cx, &self.block, &absent_rows(&groups));
        self.stats.note(ids, groups.len(), is_filling);
        Some(keys.repeats.into_pattern(&groups, usize::MAX))
    }

    /// Looks up only the entries whose groups are not known. Keys that the table lacks too become cold.
    fn look_up_entries(&mut self, cx: &Context, entries: &Entries, round: Round, ids: &mut [u32]) {
        cx.strategies.note(Strategy::Entries);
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
}
