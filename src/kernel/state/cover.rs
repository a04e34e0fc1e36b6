//! Which of a run's groups some state holds: all of them, or those in some parts of one or more cuts.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) const MOST_PARTITIONS: usize = 1 << 16;
/// In place of an aggregator's number: the cut is by the keys' hash, which is the same for all.
pub(super) const BY_HASH: u64 = 0;
/// In place of an aggregator's number: the cut is into pieces, by the aggregator that read the run.
pub(super) const BY_ITS_READER: u64 = 1;

type CutRecord = (u64, u32, u32, Vec<(u32, u32)>);

/// Some parts of one cut of state into partitions or pieces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "CutRecord", try_from = "CutRecord")]
pub(super) struct Cut {
    pub by: u64,
    /// A hash of the keys' names and types, which decide the partition that a key goes to.
    pub keys: u32,
    /// How many parts there are. Only the last pieces know, and the others have 0.
    pub count: u32,
    /// Half-open ranges in ascending order, no two of which touch.
    pub parts: Vec<(u32, u32)>,
}

impl From<Cut> for CutRecord {
    fn from(cut: Cut) -> Self {
        (cut.by, cut.keys, cut.count, cut.parts)
    }
}

impl TryFrom<CutRecord> for Cut {
    type Error = &'static str;

    fn try_from((by, keys, count, parts): CutRecord) -> Result<Self, Self::Error> {
        let ascends =
            parts.iter().flat_map(|&(start, end)| [start, end]).is_sorted_by(|a, b| a < b);
        let fits = |&(_, end): &(u32, u32)| {
            by != BY_HASH || end <= count && count as usize <= MOST_PARTITIONS
        };
        let is_sound = ascends && parts.last().is_some_and(fits);
        is_sound.then_some(Self { by, keys, count, parts }).ok_or("a cut has impossible parts")
    }
}

impl Cut {
    fn is_of_cut(&self, other: &Self) -> bool {
        (self.by, self.keys) == (other.by, other.keys)
            && (self.by != BY_HASH || self.count == other.count)
    }

    /// The places of our ranges that overlap this one, or would if it were `reach` longer at each end.
    fn near(&self, (start, end): (u32, u32), reach: u32) -> Range<usize> {
        let first = self.parts.partition_point(|part| part.1.saturating_add(reach) <= start);
        first..self.parts.partition_point(|part| part.0 < end.saturating_add(reach))
    }

    fn excludes(&self, other: &Self) -> bool {
        if self.is_of_cut(other) {
            return other.parts.iter().all(|&part| self.near(part, 0).is_empty());
        }
        // A key's partitions of 4 and of 6 leave one remainder when they are divided by 2.
        let divisor = || num_integer::gcd(self.count, other.count);
        let remainders = |cut: &Self, divisor| {
            BTreeSet::from_iter(
                cut.parts.iter().flat_map(|&(start, end)| start..end).map(|part| part % divisor),
            )
        };
        (self.by, other.by, self.keys) == (BY_HASH, BY_HASH, other.keys)
            && remainders(self, divisor()).is_disjoint(&remainders(other, divisor()))
    }

    fn add(&mut self, other: &Self) {
        self.count = self.count.max(other.count);
        for &part in &other.parts {
            let near = self.near(part, 1);
            let joined = self.parts[near.clone()]
                .iter()
                .fold(part, |all, one| (all.0.min(one.0), all.1.max(one.1)));
            self.parts.splice(near, [joined]);
        }
    }

    fn is_whole(&self) -> bool {
        self.parts == [(0, self.count)]
    }
}

/// The groups that lie in the parts of all of these cuts. With no cuts, it is the whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Cover(Vec<Cut>);

impl Cover {
    pub fn within(&self, cut: Cut) -> Self {
        Self(self.0.iter().cloned().chain([cut]).filter(|cut| !cut.is_whole()).collect())
    }

    /// The [keys](Cut::keys) of its last cut, unless it is the whole run.
    pub fn keys(&self) -> Option<u32> {
        self.0.last().map(|cut| cut.keys)
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        !self.0.iter().any(|ours| other.0.iter().any(|theirs| ours.excludes(theirs)))
    }

    /// The one cut in whose parts alone the two differ.
    fn difference(&self, other: &Self) -> Option<usize> {
        let pairs = || self.0.iter().zip(&other.0);
        let mut differing = pairs().enumerate().filter(|(_, (a, b))| a.parts != b.parts);
        let are_alike = self.0.len() == other.0.len() && pairs().all(|(a, b)| a.is_of_cut(b));
        differing.next().filter(|_| are_alike && differing.next().is_none()).map(|(place, _)| place)
    }

    /// Joins others that it does not overlap, so that all the parts of a cut come to no cut.
    pub fn join(mut self, others: &mut Vec<Self>) {
        while let Some((other, cut)) = others
            .iter()
            .enumerate()
            .find_map(|(place, other)| Some((place, other.difference(&self)?)))
        {
            let mut joined = others.swap_remove(other);
            joined.0[cut].add(&self.0[cut]);
            joined.0.retain(|cut| !cut.is_whole());
            self = joined;
        }
        others.push(self);
    }
}
