//! Windows that span several slices: sliding windows and sessions.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::context::Context;
use super::groups::{Bins, Groups, counting};
use super::keys::{KeySet, Keys};
use crate::combine::Transfer;
use crate::error::Result;
use crate::window::Periodic;

/// Merges of slices into windows that are listed before they are carried out.
const MOST_MERGES: usize = 1 << 19;

/// Each key's groups in time order, and every group's slice.
fn by_key_and_slice(cx: &Context, keys: &Keys) -> (Bins, Vec<i64>) {
    let mut set = KeySet::new(Keys::new(keys.layout().clone()), 0);
    let numbers = set.number_all(&cx.planner, &keys.clone().without_slices(), cx.tuning.block_rows);
    let (mut bins, slices) =
        (Bins::new(&numbers, set.keys().len(), |number| number as usize), keys.slices());
    let mut run = Vec::new();
    for bounds in bins.bounds.windows(2).filter(|bounds| bounds[1] - bounds[0] > 1) {
        let groups = &mut bins.order[bounds[0] as usize..bounds[1] as usize];
        run.clear();
        run.extend(groups.iter().map(|&group| (slices[group as usize], group)));
        run.sort_by_key(|&(slice, _)| slice);
        groups.iter_mut().zip(&run).for_each(|(group, &(_, sorted))| *group = sorted);
    }
    (bins, slices)
}

/// Puts sliding windows together from slices, a batch at a time, since they may be many more.
pub(super) struct Slider {
    rule: Periodic,
    groups: Groups,
    bins: Bins,
    slices: Vec<i64>,
    sizes: Vec<usize>,
    /// The key that is next, its first slice that has windows to come, and the first such window.
    key: usize,
    place: usize,
    window: i64,
}

impl Slider {
    pub fn new(cx: &Context, rule: Periodic, groups: Groups) -> Self {
        let (bins, slices) = by_key_and_slice(cx, &groups.keys);
        Self {
            rule,
            sizes: groups.sizes(),
            groups,
            bins,
            slices,
            key: 0,
            place: 0,
            window: i64::MIN,
        }
    }

    pub fn is_done(&self) -> bool {
        self.place == self.slices.len()
    }

    /// The next windows' groups and numbers.
    pub fn step(&mut self, cx: &Context) -> Result<(Groups, Vec<i64>)> {
        let (mut windows, mut keys, mut to, mut from, mut bytes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), 0);
        let most_bytes = cx.batch_bytes();
        while !self.is_done()
            && windows.len() < cx.tuning.output_rows
            && from.len() < MOST_MERGES
            && bytes < most_bytes
        {
            let groups = &self.bins.order[self.place..self.bins.bounds[self.key + 1] as usize];
            let Some(&first) = groups.first() else {
                (self.key, self.window) = (self.key + 1, i64::MIN);
                continue;
            };
            let around = self.rule.windows_of(self.slices[first as usize]);
            self.window = self.window.max(*around.start());
            if self.window > *around.end() {
                self.place += 1;
                continue;
            }
            let last = *self.rule.slices_of(self.window).end();
            for &group in groups.iter().take_while(|&&group| self.slices[group as usize] <= last) {
                from.push(group);
                bytes += self.sizes[group as usize];
            }
            to.resize(from.len(), windows.len() as u32);
            keys.push(first);
            windows.push(self.window);
            self.window += 1;
        }
        Ok((self.groups.regroup(cx, &keys, &to, &from, Transfer::Copy)?, windows))
    }
}

/// The first or the last time of each group, from one of the last two accumulators.
fn times(cx: &Context, groups: &mut Groups, from_end: usize) -> Result<Vec<i64>> {
    let (place, all) = (groups.accs.len() - from_end, counting(groups.len()));
    let mut copy = cx.plan.aggregates[place].1.clone().accumulators();
    copy.absorb(all.len(), &all, groups.accs[place].as_mut(), &all, Transfer::Copy)?;
    Ok(copy.save()?[0].as_primitive::<Int64Type>().values().to_vec())
}

/// Merges slices into sessions. If only stretches of `2^stretch_bits` slices are sure to be all
/// here, the sessions that touch an end of theirs may go on elsewhere, and come second.
pub(super) fn sessions(
    cx: &Context,
    mut groups: Groups,
    gap: i64,
    stretch_bits: Option<u32>,
) -> Result<[Groups; 2]> {
    #[derive(Default)]
    struct Merges {
        keys: Vec<u32>,
        to: Vec<u32>,
        from: Vec<u32>,
    }
    let (bins, slices) = by_key_and_slice(cx, &groups.keys);
    let (first, last) = (times(cx, &mut groups, 2)?, times(cx, &mut groups, 1)?);
    let is_edge = |slice: i64| stretch_bits.is_some_and(|bits| slice.trailing_zeros() >= bits);
    let mut merges = [Merges::default(), Merges::default()];
    for key in bins.ranges() {
        let mut rest = &bins.order[key];
        while let Some(&opener) = rest.first() {
            let mut end = last[opener as usize].saturating_add(gap);
            let joins = |&&group: &&u32| {
                let joins = first[group as usize] < end;
                end = end.max(if joins { last[group as usize].saturating_add(gap) } else { end });
                joins
            };
            let session;
            (session, rest) = rest.split_at(1 + rest[1..].iter().take_while(joins).count());
            let closer = session[session.len() - 1];
            let is_open = is_edge(slices[opener as usize])
                || is_edge(slices[closer as usize].wrapping_add(1));
            let Merges { keys, to, from } = &mut merges[usize::from(is_open)];
            from.extend_from_slice(session);
            to.resize(from.len(), keys.len() as u32);
            keys.push(opener);
        }
    }
    let [closed, open] = merges
        .map(|merges| groups.regroup(cx, &merges.keys, &merges.to, &merges.from, Transfer::Move));
    Ok([closed?, open?])
}
