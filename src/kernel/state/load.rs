//! State on its way into a kernel. All of it is checked before any is merged.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::ArrayRef;

use super::fitting::{Fitting, check_times};
use super::header::Header;
use super::place::Place;
use super::runs::Moves;
use super::stream::Stored;
use crate::aggregate::Shift;
use crate::error::{Error, Result};
use crate::kernel::context::Context;
use crate::kernel::exchange::Handoff;
use crate::kernel::groups::Groups;
use crate::kernel::plan::Plan;
use crate::kernel::slices::SliceMerge;

/// A batch takes as long to open as this many rows do to fold, however few groups it has.
const BATCH_ROWS: u64 = 1 << 12;

/// A state, with what makes it a plan's.
pub(crate) struct Incoming<'a> {
    pub place: Place<'a>,
    pub state: &'a Stored<'a>,
    pub fitting: Arc<Fitting>,
    pub moves: Moves,
}

impl Incoming<'_> {
    /// Reads one batch, and calls `load` with its columns, its count of rows, and the shift that
    /// places those in the input.
    pub(in crate::kernel) fn read<R>(
        &self,
        plan: &Plan,
        number: usize,
        load: impl FnOnce(&[ArrayRef], usize, Shift) -> Result<R>,
    ) -> Result<R> {
        let loaded = self.fitting.read(self.state, number).and_then(|(columns, rows)| {
            check_times(plan, &columns)?;
            load(&columns, rows, Shift(&self.moves)).map_err(Error::in_state)
        });
        loaded.map_err(|error| self.place.named_in(error))
    }
}

/// The threads that reading some states is worth, and that memory allows.
pub(in crate::kernel) fn reading_threads<'a>(
    cx: &Context,
    states: impl Iterator<Item = &'a Stored<'a>>,
) -> usize {
    let work =
        |state: &Stored<'_>| state.len() as u64 / 8 + BATCH_ROWS * state.batches().len() as u64;
    cx.threads_for(states.map(work).sum()).min(cx.memory.readers())
}

/// States that have been checked, and so can be merged without being refused halfway.
pub(crate) struct Checked<'a> {
    /// The groups that there was room to keep, and the batches that must be read again.
    kept: Vec<Handoff>,
    batches: Vec<(&'a Incoming<'a>, usize)>,
    threads: usize,
}

impl<'a> Checked<'a> {
    pub(in crate::kernel) fn new(cx: &Context, states: &'a [Incoming<'a>]) -> Result<Self> {
        states.iter().try_for_each(|each| check_order(&cx.plan, &each.state.header))?;
        let batches =
            states.iter().flat_map(|each| each.state.batches().map(move |number| (each, number)));
        let batches = Vec::from_iter(batches);
        let threads = reading_threads(cx, states.iter().map(|each| each.state));
        let held = AtomicUsize::new(0);
        let check = |&batch: &_| {
            let groups = read(cx, batch)?;
            let size = groups.size();
            let fits = held.fetch_add(size, Relaxed) + size <= cx.memory.held_input_bytes();
            fits.then(|| Handoff::of_groups(cx, groups)).transpose()
        };
        let (mut kept, mut again) = (Vec::new(), Vec::new());
        for (&batch, groups) in batches.iter().zip(cx.team.map(threads, &batches, check)?) {
            match groups {
                Some(groups) => kept.push(groups),
                None => again.push(batch),
            }
        }
        Ok(Self { kept, batches: again, threads })
    }

    /// Gives `take` the groups, some batches at a time.
    pub(in crate::kernel) fn for_each(
        self,
        cx: &Context,
        mut take: impl FnMut(Vec<Handoff>) -> Result<()>,
    ) -> Result<()> {
        take(self.kept)?;
        let load = |&batch: &_| read(cx, batch).and_then(|groups| Handoff::of_groups(cx, groups));
        self.batches
            .chunks(self.threads)
            .try_for_each(|some| take(cx.team.map(self.threads, some, load)?))
    }
}

fn read(cx: &Context, (state, number): (&Incoming<'_>, usize)) -> Result<Groups> {
    state.read(&cx.plan, number, |columns, rows, shift| Groups::load(cx, columns, rows, shift))
}

fn check_order(plan: &Plan, header: &Header) -> Result<()> {
    // Each piece would follow the one before, though their rows interleave.
    let is_shifted = header.is_old_piece && header.source == plan.source && header.rows > 0;
    let merges_slices = !matches!(plan.slice_merge(), SliceMerge::None);
    if is_shifted && merges_slices && plan.follows_input_order() {
        return Err(Error::state(format!(
            "it is a piece of an old format from this aggregator's own source, {}, so the order of \
             its rows would be lost; give the aggregator that merges such pieces another source",
            plan.source
        )));
    }
    Ok(())
}
