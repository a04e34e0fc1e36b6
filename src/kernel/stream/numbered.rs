//! The ledger of fixed, calendar and sliding windows, which every key shares and which have numbers.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;

use super::checkpoint::{Stage, Staged};
use super::fired::{Fired, remnant};
use super::step::{Edge, Step};
use crate::aggregate::Transfer;
use crate::column::{Selection, places_where};
use crate::error::{Error, Result};
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::finish::{Slider, Wanted};
use crate::kernel::groups::Groups;
use crate::kernel::keys::Routing;
use crate::kernel::partition::{Handoff, Store};
use crate::kernel::slices::SliceMerge;
use crate::kernel::table::Table;
use crate::window::Periodic;

/// A set of accumulators with no groups takes about as much as this many groups do.
const GROUPS_A_PART: usize = 64;
/// A slice that has been added to fewer times has too few repeats to be worth merging.
const LEAST_MERGED_ROUNDS: usize = 4;

#[derive(Default)]
pub(super) struct Numbered {
    /// By slice, the groups that some window which is not yet due will need.
    open: BTreeMap<i64, Open>,
    fired: BTreeMap<i64, Fired>,
}

/// The groups of one slice, in which a key may be several times.
#[derive(Default)]
struct Open {
    parts: Vec<Groups>,
    /// The advances that have added to it since it was merged, and the groups that it then had.
    rounds: usize,
    merged: usize,
}

impl Open {
    fn add(&mut self, cx: &Context, parts: Vec<Groups>) -> Result<()> {
        self.parts.extend(parts);
        self.rounds += 1;
        let weight = || self.parts.iter().map(|part| part.len() + GROUPS_A_PART).sum::<usize>();
        if self.rounds.is_multiple_of(LEAST_MERGED_ROUNDS) && weight() > 2 * self.merged {
            let all = Table::merged(cx, take(&mut self.parts))?;
            (self.merged, self.parts) = (all.len(), vec![all]);
        }
        Ok(())
    }
}

/// Groups that share a number, with it.
type Lot = (i64, Groups);
/// Groups, each with a number of its own.
type Mixed = (Groups, Vec<i64>);

/// Groups whose numbers are `together`, with those numbers, and the others in lots.
fn sort_out(
    cx: &Context,
    groups: Groups,
    numbers: Vec<i64>,
    together: impl Fn(i64) -> bool,
) -> Result<(Option<Mixed>, Vec<Lot>)> {
    let mut lots = hashbrown::HashMap::new();
    let mut places = Vec::from_iter(numbers.iter().map(|&number| u32::from(!together(number))));
    for row in places_where(places.iter().map(|&place| place > 0)) {
        let next = lots.len() as u32 + 1;
        places[row as usize] = *lots.entry(numbers[row as usize]).or_insert(next);
    }
    if lots.is_empty() {
        return Ok((Some((groups, numbers)), Vec::new()));
    }
    let bins = Bins::new(&places, lots.len() + 1, |place| place as usize);
    let (mut most, mut rest) = (None, Vec::new());
    for part in groups.split(cx, &bins) {
        let (place, part) = part?;
        let own = &bins.order[bins.bounds[place] as usize..][..part.len()];
        match place {
            0 => most = Some((part, Selection::Listed(own).pick(&numbers).into_owned())),
            _ => rest.push((numbers[own[0] as usize], part)),
        }
    }
    Ok((most, rest))
}

/// Fires what needs no ledger, and returns the rest. A window that is due and stays is left as its
/// remnant.
fn fire_on_time(step: &Step<'_>, groups: Groups, windows: Vec<i64>) -> Result<Vec<Lot>> {
    let (cx, grid) = (&**step.cx, step.cx.plan.stream().0);
    let fire =
        |groups, windows: &[i64]| step.fire(groups, grid.bounds(windows), vec![0; windows.len()]);
    let (final_panes, mut lots) = sort_out(cx, groups, windows, |window| {
        (step.before.first_open..step.now.first_live).contains(&window)
    })?;
    final_panes.into_iter().try_for_each(|(groups, windows)| fire(groups, &windows))?;
    for (window, groups) in &mut lots {
        if let SliceMerge::Sliding(_) = cx.plan.slice_merge() {
            groups.keys = cx.encoder.with_slices(&groups.keys, vec![*window; groups.len()])?;
        }
        if (step.before.first_open..step.now.first_open).contains(window) {
            let (kept, windows) = (remnant(cx, groups)?, vec![*window; groups.len()]);
            fire(std::mem::replace(groups, kept), &windows)?;
        }
    }
    Ok(lots)
}

fn receive(cx: &Context, store: &mut Store, groups: Groups) {
    store.receive(cx, Handoff::unpartitioned(groups));
}

impl Numbered {
    pub fn advance(&mut self, step: &Step<'_>, recent: Option<Store>) -> Result<()> {
        let cx = &**step.cx;
        let lots = match cx.plan.slice_merge() {
            SliceMerge::Sliding(rule) => self.slide(step, rule, recent)?,
            _ => {
                let mut due = recent.unwrap_or_else(|| Store::new(cx, Routing::Whole));
                let open = self.open.extract_if(..step.now.first_open, |_, _| true);
                open.flat_map(|(_, open)| open.parts).for_each(|part| receive(cx, &mut due, part));
                let fire = |groups: Groups| {
                    let windows = groups.keys.slices();
                    fire_on_time(step, groups, windows)
                };
                step.merged(due, fire)?.into_iter().flatten().collect()
            }
        };
        let (open, due): (Vec<_>, Vec<_>) =
            lots.into_iter().partition(|(window, _)| *window >= step.now.first_open);
        self.keep_open(cx, open)?;
        for (window, groups) in due {
            let fired = self.fired.entry(window).or_insert_with(|| Fired::new(cx));
            if window >= step.before.first_open {
                fired.on_time.push(groups);
                continue;
            }
            let (panes, indices) = fired.refire(cx, groups)?;
            step.fire(panes, cx.plan.stream().0.bounds(&vec![window; indices.len()]), indices)?;
        }
        self.fired.extract_if(..step.now.first_live, |_, _| true).for_each(drop);
        Ok(())
    }

    fn keep_open(&mut self, cx: &Context, lots: Vec<Lot>) -> Result<()> {
        let mut by_slice = BTreeMap::<_, Vec<_>>::new();
        lots.into_iter()
            .for_each(|(slice, groups)| by_slice.entry(slice).or_default().push(groups));
        by_slice
            .into_iter()
            .try_for_each(|(slice, parts)| self.open.entry(slice).or_default().add(cx, parts))
    }

    /// A late pane is made of recent groups alone, and one that is on time of all that are open.
    fn slide(
        &mut self,
        step: &Step<'_>,
        rule: Periodic,
        recent: Option<Store>,
    ) -> Result<Vec<Lot>> {
        let (cx, before, now) = (&**step.cx, step.before, step.now);
        let [mut late, mut due] = [(); 2].map(|()| Store::new(cx, Routing::WithoutSliceBits(64)));
        let (late_windows, due_windows) =
            (before.first_live..before.first_open, before.first_open..now.first_open);
        let reaches = |slice: i64, wanted: &Range<i64>| {
            let windows = rule.windows_of(slice);
            *windows.start().max(&wanted.start) < wanted.end.min(windows.end() + 1)
        };
        let outlasts = |slice: i64, edge: Edge| *rule.windows_of(slice).end() >= edge.first_open;
        let sort = |groups: Groups| {
            let slices = groups.keys.slices();
            sort_out(cx, groups, slices, |slice| {
                !reaches(slice, &late_windows) && !outlasts(slice, now)
            })
        };
        let mut open = Vec::new();
        for (spent, lots) in recent.map_or(Ok(Vec::new()), |recent| step.merged(recent, sort))? {
            spent.into_iter().for_each(|(groups, _)| receive(cx, &mut due, groups));
            for (slice, mut groups) in lots {
                if !outlasts(slice, before) {
                    receive(cx, &mut late, groups);
                    continue;
                }
                if reaches(slice, &late_windows) {
                    receive(cx, &mut late, groups.copy(cx)?);
                }
                open.push((slice, groups));
            }
        }
        self.keep_open(cx, open)?;
        while let Some(first) = self.open.first_entry().filter(|first| !outlasts(*first.key(), now))
        {
            first.remove().parts.into_iter().for_each(|part| receive(cx, &mut due, part));
        }
        for (_, open) in
            self.open.iter_mut().take_while(|(slice, _)| reaches(**slice, &due_windows))
        {
            for part in &mut open.parts {
                receive(cx, &mut due, part.copy(cx)?);
            }
        }
        let mut lots = Vec::new();
        for (store, wanted) in [(late, late_windows), (due, due_windows)] {
            let fire = |groups| {
                let (mut slider, mut lots) = (
                    Slider::new(cx, rule, groups, Wanted::Between(wanted.start, wanted.end))?,
                    Vec::new(),
                );
                while !slider.is_done() {
                    let (groups, windows) = slider.step(cx)?;
                    lots.extend(fire_on_time(step, groups, windows)?);
                }
                Ok(lots)
            };
            lots.extend(step.merged(store, fire)?.into_iter().flatten());
        }
        Ok(lots)
    }

    pub fn copy(&mut self, cx: &Context) -> Result<Vec<Staged>> {
        let mut all = Vec::new();
        for open in self.open.values_mut() {
            let mut merged = Table::merged(cx, take(&mut open.parts))?;
            all.push(Staged::new(Stage::Open, merged.copy(cx)?));
            (open.merged, open.parts) = (merged.len(), vec![merged]);
        }
        for fired in self.fired.values_mut() {
            all.extend(fired.copy(cx)?);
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
        if staged.stage == Stage::Open {
            return self.keep_open(cx, sort_out(cx, staged.groups, numbers, |_| false)?.1);
        }
        let (mut groups, mut start) = (staged.groups, 0);
        for run in numbers.chunk_by(|a, b| a == b) {
            let own = Vec::from_iter(start as u32..(start + run.len()) as u32);
            let own = groups.take(cx, &own, Transfer::Move)?;
            let fired = self.fired.entry(run[0]).or_insert_with(|| Fired::new(cx));
            fired.add(cx, own, |group| staged.panes[start + group])?;
            start += run.len();
        }
        Ok(())
    }
}
