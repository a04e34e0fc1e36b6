//! Groups on their way through a ledger of numbered windows.

use hashbrown::HashMap;

use super::history::History;
use crate::aggregate::Transfer;
use crate::column::Selection;
use crate::error::Result;
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;

/// Groups, each with the number of its slice or window. Once they have fired, panes that discard
/// leave them no accumulators.
pub(super) struct Lot {
    pub groups: Groups,
    /// Each group's history. It is empty if all have the history that is usual where the lot is
    /// kept.
    pub history: Vec<History>,
}

impl From<Groups> for Lot {
    fn from(groups: Groups) -> Self {
        Self { groups, history: Vec::new() }
    }
}

impl Lot {
    pub fn size(&self) -> usize {
        self.groups.size() + size_of_val(&self.history[..])
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn numbers(&self) -> Vec<i64> {
        self.groups.keys.slices()
    }

    pub fn take(&mut self, cx: &Context, some: &[u32], transfer: Transfer) -> Result<Self> {
        let history = match self.history.is_empty() {
            true => Vec::new(),
            false => Selection::Listed(some).pick(&self.history).into_owned(),
        };
        Ok(Self { groups: self.groups.take(cx, some, transfer)?, history })
    }

    /// Splits the lot by the class of each group's number. Each new lot comes with its groups'
    /// numbers.
    pub fn sort_out<C: Copy + Eq + std::hash::Hash>(
        mut self,
        cx: &Context,
        numbers: Vec<i64>,
        class_of: impl Fn(i64) -> C,
    ) -> Result<Vec<(C, Self, Vec<i64>)>> {
        let (mut classes, mut bin_of) = (Vec::new(), HashMap::new());
        let mut places = Vec::with_capacity(numbers.len());
        for run in numbers.chunk_by(|a, b| a == b) {
            let bin = *bin_of.entry(class_of(run[0])).or_insert_with_key(|&class| {
                classes.push(class);
                classes.len() as u32 - 1
            });
            places.resize(places.len() + run.len(), bin);
        }
        if let [class] = classes[..] {
            return Ok(vec![(class, self, numbers)]);
        }
        let bins = Bins::new(&places, classes.len(), |place| place as usize);
        let part = |(class, bin)| {
            let own = &bins.order[bin];
            let numbers = Selection::Listed(own).pick(&numbers).into_owned();
            Ok((class, self.take(cx, own, Transfer::Move)?, numbers))
        };
        classes.into_iter().zip(bins.ranges()).map(part).collect()
    }
}

/// The numbers in order, each with how many groups have it.
pub(super) fn census(lots: &[Vec<i64>]) -> Vec<(i64, usize)> {
    let mut counts = HashMap::new();
    for run in lots.iter().flat_map(|numbers| numbers.chunk_by(|a, b| a == b)) {
        *counts.entry(run[0]).or_default() += run.len();
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable();
    counts
}
