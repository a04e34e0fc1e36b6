//! The ledger of fixed, calendar and sliding windows, which every key shares and which have numbers.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::blocks::Blocks;
use super::checkpoint::{Stage, Staged};
use super::history::History;
use super::lot::Lot;
use super::shelf::Shelf;
use super::step::{Edge, Step};
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::exchange::{Exchange, Handoff};
use crate::kernel::finish::{Slider, Wanted};
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::slices::SliceMerge;
use crate::window::Periodic;

pub(super) struct Numbered {
    /// By slice, the groups that some window which is not yet due will need.
    open: Blocks,
    /// By window, the groups that have fired and not expired, and so may take late rows.
    fired: Shelf,
}

/// What an advance does with a group, by its window.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fate {
    Waits,
    FiresAndStays,
    FiresAndExpires,
    FiresLate,
}

/// Fires what needs no ledger, and returns what the ledger must take, with its windows as slices.
fn fire_on_time(step: &Step<'_>, groups: Groups, windows: Vec<i64>) -> Result<Vec<(Fate, Lot)>> {
    let (cx, (grid, firing)) = (&**step.cx, step.cx.plan.stream());
    let fate_of = |window| match window {
        _ if window >= step.now.first_open => Fate::Waits,
        _ if window < step.before.first_open => Fate::FiresLate,
        _ if window < step.now.first_live => Fate::FiresAndExpires,
        _ => Fate::FiresAndStays,
    };
    let mut kept = Vec::new();
    for (fate, mut lot, windows) in Lot::from(groups).sort_out(cx, windows, fate_of)? {
        let fire = |groups| {
            let mut history = vec![History::default(); windows.len()];
            step.fire(groups, grid.bounds(&windows), &mut history).map(|()| history)
        };
        if fate == Fate::FiresAndExpires {
            fire(lot.groups)?;
            continue;
        }
        if let SliceMerge::Sliding(_) = cx.plan.slice_merge() {
            lot.groups.keys = cx.encoder.with_slices(&lot.groups.keys, windows.clone())?;
        }
        if fate == Fate::FiresAndStays {
            let remnant = match firing.discards {
                true => {
                    Groups { keys: lot.groups.keys.clone(), accs: Vec::new(), may_repeat: false }
                }
                false => lot.groups.copy(cx)?,
            };
            let history = fire(std::mem::replace(&mut lot.groups, remnant))?;
            if history.iter().any(|history| *history != History::GIVEN_ONCE) {
                lot.history = history;
            }
        }
        kept.extend(Shelf::presort(cx, lot, windows)?.into_iter().map(|lot| (fate, lot)));
    }
    Ok(kept)
}

fn receive(cx: &Context, exchange: &mut Exchange, lots: impl IntoIterator<Item = Lot>) {
    lots.into_iter().for_each(|lot| exchange.receive(cx, Handoff::unpartitioned(lot.groups)));
}

impl Numbered {
    pub fn new() -> Self {
        Self { open: Blocks::default(), fired: Shelf::new(History::GIVEN_ONCE) }
    }

    pub fn size(&self) -> usize {
        self.open.size() + self.fired.size()
    }

    pub fn has_blocks(&self) -> bool {
        self.open.has_levels()
    }

    pub fn advance(&mut self, step: &Step<'_>, recent: Option<Exchange>) -> Result<()> {
        let cx = &**step.cx;
        let lots = match cx.plan.slice_merge() {
            SliceMerge::Sliding(rule) => self.slide(step, rule, recent)?,
            _ => {
                let mut due = recent.unwrap_or_else(|| Exchange::new(cx, Routing::Whole));
                receive(cx, &mut due, self.open.slices.take_before(cx, step.now.first_open)?);
                let fire = |groups: Groups| {
                    let windows = groups.keys.slices();
                    fire_on_time(step, groups, windows)
                };
                step.merged(due, fire)?.into_iter().flatten().collect()
            }
        };
        let (mut open, mut fired) = (Vec::new(), Vec::new());
        for (fate, lot) in lots {
            match fate {
                Fate::Waits => open.push(lot),
                Fate::FiresLate => self.fired.refire(cx, lot, |groups, history| {
                    let bounds = cx.plan.stream().0.bounds(&groups.keys.slices());
                    step.fire(groups, bounds, history)
                })?,
                _ => fired.push(lot),
            }
        }
        self.open.add(cx, open)?;
        self.fired.take_before(cx, step.now.first_live)?;
        self.fired.add(cx, fired)
    }

    /// A late pane is made of recent groups alone, and one that is on time of all that are open.
    fn slide(
        &mut self,
        step: &Step<'_>,
        rule: Periodic,
        recent: Option<Exchange>,
    ) -> Result<Vec<(Fate, Lot)>> {
        let (cx, before, now) = (&**step.cx, step.before, step.now);
        let [mut late, mut due] =
            [(); 2].map(|()| Exchange::new(cx, Routing::WithoutSliceBits(64)));
        let (late_windows, due_windows) =
            (before.first_live..before.first_open, before.first_open..now.first_open);
        let (late_slices, first_open) = (rule.slices_of_all(&late_windows), |edge: Edge| {
            rule.slices_of_all(&(edge.first_open..i64::MAX)).start
        });
        let (was_open, is_open) = (first_open(before), first_open(now));
        let sort = |groups: Groups| {
            let slices = groups.keys.slices();
            let class = |slice| (late_slices.contains(&slice), slice >= was_open, slice >= is_open);
            let (mut late, mut due, mut open) = (Vec::new(), Vec::new(), Vec::new());
            for (class, mut lot, slices) in Lot::from(groups).sort_out(cx, slices, class)? {
                if let (true, true, _) = class {
                    late.push(lot.groups.copy(cx)?.into());
                }
                match class {
                    (_, false, _) => late.push(lot),
                    (_, _, false) => due.push(lot),
                    _ => open.extend(Shelf::presort(cx, lot, slices)?),
                }
            }
            Ok([late, due, open])
        };
        let mut open = Vec::new();
        for [to_late, to_due, to_open] in
            recent.map_or(Ok(Vec::new()), |recent| step.merged(recent, sort))?
        {
            receive(cx, &mut late, to_late);
            receive(cx, &mut due, to_due);
            open.extend(to_open);
        }
        self.open.add(cx, open)?;
        let (mut lots, _) = make_windows(step, rule, late, late_windows)?;
        if due_windows.is_empty() {
            return Ok(lots);
        }
        let first = due_windows.start..due_windows.start + 1;
        let shared = is_open..rule.slices_of_all(&first).end.max(is_open);
        let later = shared.end..rule.slices_of_all(&due_windows).end;
        receive(cx, &mut due, self.open.slices.take_before(cx, is_open)?);
        receive(cx, &mut due, self.open.copy(cx, shared)?);
        receive(cx, &mut due, self.open.slices.copy(cx, later)?);
        let merged_bytes = due.bytes();
        let (on_time, (panes, pane_bytes)) = make_windows(step, rule, due, due_windows.clone())?;
        lots.extend(on_time);
        let gain = cx.tuning.least_block_gain;
        let windows = due_windows.end.abs_diff(due_windows.start) as usize;
        if self.open.has_levels() && self.open.slices.len() < gain / 2 * (panes / windows) {
            self.open.fit(0);
        } else if panes > 0 && merged_bytes >= gain * pane_bytes {
            self.open.fit(rule.slices_of(0).end() + 1);
        }
        Ok(lots)
    }

    pub fn copy(&mut self, cx: &Context) -> Result<Vec<Staged>> {
        let shelves = [(Stage::Open, &mut self.open.slices), (Stage::Fired, &mut self.fired)];
        let mut all = Vec::new();
        for (stage, shelf) in shelves {
            let staged = |Lot { groups, history }| Staged { stage, groups, history, spans: None };
            all.extend(shelf.copy_all(cx)?.into_iter().map(staged));
        }
        Ok(all)
    }

    /// Takes back what [`copy`](Self::copy) gave, with the watermark at `edge`.
    pub fn restore(&mut self, cx: &Context, edge: Edge, staged: Staged) -> Result<()> {
        let (grid, numbers) = (cx.plan.stream().0, staged.groups.keys.slices());
        let is_possible = |&number: &i64| match staged.stage {
            Stage::Fired => (edge.first_live..edge.first_open).contains(&number),
            _ => *grid.windows_of(number).end() >= edge.first_open,
        };
        if !numbers.iter().all(is_possible) {
            return Err(Error::state("a window's stage does not go with its watermark"));
        }
        let Staged { stage, groups, history, .. } = staged;
        match stage {
            Stage::Fired => self.fired.add(cx, vec![Lot { groups, history }]),
            _ => self.open.add(cx, vec![groups.into()]),
        }
    }
}

/// The lots that the ledger must take, and the count and the bytes of the windows' groups.
type Made = (Vec<(Fate, Lot)>, (usize, usize));

fn make_windows(
    step: &Step<'_>,
    rule: Periodic,
    slices: Exchange,
    wanted: Range<i64>,
) -> Result<Made> {
    let (cx, [count, bytes]) = (&**step.cx, [0; 2].map(AtomicUsize::new));
    let fire = |groups| {
        let mut slider = Slider::new(cx, rule, groups, Wanted::Between(wanted.start, wanted.end))?;
        let mut lots = Vec::new();
        while !slider.is_done() {
            let (groups, windows) = slider.step(cx)?;
            count.fetch_add(groups.len(), Relaxed);
            bytes.fetch_add(groups.size(), Relaxed);
            lots.extend(fire_on_time(step, groups, windows)?);
        }
        Ok(lots)
    };
    let lots = step.merged(slices, fire)?.into_iter().flatten().collect();
    Ok((lots, (count.into_inner(), bytes.into_inner())))
}
