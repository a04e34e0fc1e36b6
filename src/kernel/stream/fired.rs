//! A window that has fired and not expired, and so may take late rows.

use std::mem::take;

use super::checkpoint::{Stage, Staged};
use crate::aggregate::Transfer;
use crate::column::Selection;
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::groups::{Groups, taken};
use crate::kernel::table::Table;

/// Its keys have the window's number as their slice. If panes discard, it has no accumulators.
pub(super) struct Fired {
    /// Groups that have given one pane. Most windows get no late row, and so need no table.
    pub on_time: Vec<Groups>,
    table: Table,
    /// For each group of the table, the panes that it has given.
    panes: Vec<i64>,
}

/// What must be kept of groups that are about to fire.
pub(super) fn remnant(cx: &Context, groups: &mut Groups) -> Result<Groups> {
    match cx.plan.stream().1.discards {
        true => Ok(Groups { keys: groups.keys.clone(), accs: Vec::new(), may_repeat: false }),
        false => groups.copy(cx),
    }
}

impl Fired {
    pub fn new(cx: &Context) -> Self {
        let mut table = Table::new(Groups::empty(cx), 0);
        if cx.plan.stream().1.discards {
            table.accs.clear();
        }
        Self { on_time: Vec::new(), table, panes: Vec::new() }
    }

    /// Adds groups that have given so many panes more, and returns their ids.
    pub fn add(
        &mut self,
        cx: &Context,
        groups: Groups,
        panes: impl Fn(usize) -> i64,
    ) -> Result<Vec<u32>> {
        let ids = self.table.merge(cx, groups)?;
        self.panes.resize(self.table.len(), 0);
        for (group, &id) in ids.iter().enumerate() {
            self.panes[id as usize] = self.panes[id as usize].saturating_add(panes(group));
        }
        Ok(ids)
    }

    /// The panes that some late groups make, and their indices.
    pub fn refire(&mut self, cx: &Context, mut late: Groups) -> Result<(Groups, Vec<i64>)> {
        for groups in take(&mut self.on_time) {
            self.add(cx, groups, |_| 1)?;
        }
        let keys = late.keys.clone();
        let own = cx.plan.stream().1.discards.then(|| take(&mut late.accs));
        let ids = self.add(cx, late, |_| 1)?;
        let accs = own.map_or_else(|| taken(cx, &mut self.table.accs, &ids, Transfer::Copy), Ok)?;
        let indices = ids.iter().map(|&id| self.panes[id as usize] - 1).collect();
        Ok((Groups { keys, accs, may_repeat: false }, indices))
    }

    pub fn copy(&mut self, cx: &Context) -> Result<Vec<Staged>> {
        let staged = |groups, panes| Staged { stage: Stage::Fired, groups, panes, spans: None };
        let once = |groups: &mut Groups| Ok(staged(remnant(cx, groups)?, vec![1; groups.len()]));
        let mut all = self.on_time.iter_mut().map(once).collect::<Result<Vec<_>>>()?;
        let mut accs =
            taken(cx, &mut self.table.accs, &counting(self.panes.len()), Transfer::Copy)?;
        accs.truncate(self.table.accs.len());
        let keys = self.table.set.keys().take(Selection::all(self.panes.len()));
        all.push(staged(Groups { keys, accs, may_repeat: false }, self.panes.clone()));
        Ok(all)
    }
}
