//! A table that a partition's pieces are merged into, and that knows when it is full.

use std::mem::replace;
use std::ops::Range;

use crate::aggregate::Input;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::Keys;
use crate::kernel::table::Table;

/// Called with a full table and the weight that is about to be added. It may take the table's
/// groups.
type WhenFull<'a> = &'a mut dyn FnMut(&mut Table, usize) -> Result<()>;

pub(super) struct Merger<'a> {
    cx: &'a Context,
    table: Table,
    /// The groups that the table makes room for when it begins.
    expected: usize,
    /// An upper bound on the table's size. The exact size takes a pass over its groups.
    bound: usize,
    /// The bytes at which it is full, if it could come to that.
    most: Option<usize>,
    when_full: WhenFull<'a>,
}

impl<'a> Merger<'a> {
    pub fn new(
        cx: &'a Context,
        expected: usize,
        most: Option<usize>,
        when_full: WhenFull<'a>,
    ) -> Self {
        let expected = expected.min(most.map_or(usize::MAX, |most| most / cx.memory.weight(1, 64)));
        Self { cx, table: Table::new(Groups::empty(cx), 0), expected, bound: 0, most, when_full }
    }

    fn make_room(&mut self, weight: impl FnOnce() -> usize) -> Result<()> {
        let Some(most) = self.most else { return Ok(()) };
        let weight = weight();
        if self.bound + weight > most && self.table.len() > 0 {
            // A table that is nearly full counts as full, or it would be measured for each piece.
            self.bound = self.table.size();
            if self.bound + weight.max(most / 8) > most {
                (self.when_full)(&mut self.table, weight)?;
                self.bound = self.table.size();
            }
        }
        self.bound += 2 * weight;
        Ok(())
    }

    /// Begins the table with groups that are distinct, if it has none yet.
    fn begin(&mut self, first: Groups) {
        self.table = Table::new(first, replace(&mut self.expected, 0));
    }

    pub fn add_groups(&mut self, groups: Groups) -> Result<()> {
        self.make_room(|| groups.size())?;
        match self.table.len() {
            0 if !groups.may_repeat => {
                self.begin(groups);
                return Ok(());
            }
            0 => self.begin(Groups::empty(self.cx)),
            _ => {}
        }
        self.table.merge(self.cx, groups).map(drop)
    }

    /// Folds a range of rows, which take about `bytes`.
    pub fn add_rows(
        &mut self,
        keys: &Keys,
        inputs: &[Input],
        rows: Range<usize>,
        bytes: usize,
    ) -> Result<()> {
        let weight = self.cx.memory.weight(rows.len(), bytes);
        let steps = self.most.map_or(1, |most| 1 + 4 * weight / most.max(1));
        let step = rows.len().div_ceil(steps).max(1);
        for start in rows.clone().step_by(step) {
            self.make_room(|| weight / steps)?;
            if self.table.len() == 0 {
                self.begin(Groups::empty(self.cx));
            }
            self.table.add_rows(
                self.cx,
                keys,
                inputs,
                (start..rows.end.min(start + step)).into(),
            )?;
        }
        Ok(())
    }

    pub fn finish(self) -> Table {
        self.table
    }
}

/// Empties a table.
pub(super) fn take_groups(cx: &Context, table: &mut Table) -> Groups {
    replace(table, Table::new(Groups::empty(cx), 0)).into_groups()
}
