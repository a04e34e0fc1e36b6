//! From the slices of one grid to those of a coarser one.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hashbrown::HashMap;

use super::grid::{Grid, Rule};
use crate::schedule::lock;

impl Grid {
    /// Whether windows of the other kind, or none, can ever be made of our slices.
    pub fn can_feed(&self, coarse: Option<&Self>) -> bool {
        match (&self.rule, coarse.map(|grid| &grid.rule)) {
            (Rule::Sliding(ours), theirs) if self.has_holes() => {
                matches!(theirs, Some(Rule::Sliding(theirs)) if theirs.size == ours.size
                    && theirs.period % ours.period == 0
                    && theirs.offset % ours.period == ours.offset)
            }
            (Rule::Sessions { gap }, Some(Rule::Sessions { gap: longer })) => longer % gap == 0,
            (Rule::Sessions { .. }, Some(_)) | (_, Some(Rule::Sessions { .. })) => false,
            _ => true,
        }
    }

    /// The first time of a slice, or of our range if that is later.
    pub fn slice_start(&self, slice: i64) -> i64 {
        let start = match &self.rule {
            Rule::Fixed(grid) | Rule::Sliding(grid) => match grid.cut() {
                None => grid.start(slice.into()),
                Some(cut) => grid.start((slice >> 1).into()) + i128::from((slice & 1) * cut),
            },
            &Rule::Sessions { gap } => i128::from(slice) * i128::from(gap),
            Rule::Calendar(calendar) => calendar.start(slice).into(),
        };
        start.clamp((*self.times.start()).into(), i64::MAX.into()) as i64
    }

    pub fn has_edge_at(&self, time: i64) -> bool {
        !self.times.contains(&time) || self.slice_start(self.slice(time)) == time
    }
}

/// Whether an hour lies within a day depends on the zone and the date, so only slices can tell.
pub(crate) struct Reslicer {
    fine: Grid,
    coarse: Grid,
    /// For each coarse slice that has been met, by its first fine slice: its last fine slice, and
    /// its own number.
    known: Mutex<BTreeMap<i64, (i64, i64)>>,
}

impl Reslicer {
    pub fn new(fine: &Grid, coarse: &Grid) -> Self {
        Self { fine: fine.clone(), coarse: coarse.clone(), known: Mutex::default() }
    }

    /// The coarse slice of each fine one, unless one of those is not made of whole fine ones.
    pub fn slices(&self, fine: &[i64]) -> Option<Vec<i64>> {
        let mut met = HashMap::new();
        fine.iter().map(|&slice| *met.entry(slice).or_insert_with(|| self.slice(slice))).collect()
    }

    fn slice(&self, slice: i64) -> Option<i64> {
        let (fine, coarse, mut known) = (&self.fine, &self.coarse, lock(&self.known));
        if let Some((_, &(last, found))) = known.range(..=slice).next_back()
            && slice <= last
        {
            return Some(found);
        }
        let time = Some(fine.slice_start(slice)).filter(|time| coarse.times.contains(time))?;
        let found = coarse.slice(time);
        let (start, end) = (coarse.slice_start(found), coarse.slice_start(found.checked_add(1)?));
        if !(fine.has_edge_at(start) && fine.has_edge_at(end)) {
            return None;
        }
        let within = |time: i64| fine.slice(time.clamp(*fine.times.start(), *fine.times.end()));
        known.insert(within(start), (within(end - 1), found));
        Some(found)
    }
}
