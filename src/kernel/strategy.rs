//! The ways in which a run may work: which of them a question may use, and what rules each out.
//!
//! This is the only place that decides that. A stage asks whether a strategy is [open](Strategies::is_open),
//! [notes](Strategies::note) that it used it, and tells of [events](Event) that others cannot see. So no
//! stage steers another. Whether an open strategy pays on some rows is for its own module to judge.
//!
//! A memory limit rules nothing out until it is near, and `with_hot_keys` rules out nothing at all.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow::datatypes::DataType::{Date32, Timestamp};

use super::plan::Plan;
use crate::tuning::Tuning;

/// A tag has room for this many rows of a morsel, and for a run of this many.
pub(super) const MOST_TAGGED_ROWS: usize = 1 << 16;
pub(super) const MOST_TAGGED_RUN: u16 = u16::MAX >> 1;

macro_rules! strategies {
    ($($(#[$doc:meta])* $name:ident $words:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(super) enum Strategy {
            $($(#[$doc])* $name,)*
        }

        impl Strategy {
            /// Each strategy, with the words that a report has for it.
            pub const ALL: &[(Self, &str)] = &[$((Self::$name, $words),)*];
        }
    };
}

strategies! {
    /// `local/worker/lookup.rs`, like the next four.
    OneGroup "no keys to look up",
    DirectIndex "keys indexed directly",
    Repeats "repeated keys looked up once",
    Entries "dictionary entries looked up once",
    Blanks "blank keys looked up once",
    /// `keys/repeats.rs`
    DominantKey "a dominant key set apart",
    /// `keys/numbered.rs`
    Numbers "repeated strings numbered",
    /// `local/worker/fold.rs`
    ByAggregate "morsels folded an aggregate at a time",
    /// `local/policy.rs`, like the next two.
    FrozenTable "tables frozen on their hot keys",
    AppendedRuns "runs appended with no lookup",
    Bypass "tables bypassed",
    /// `local/hot_keys.rs`
    Partials "hot keys spread over partial accumulators",
    /// `local/cold.rs`
    ColdRows "cold keys partitioned by hash",
    /// `clustered/`
    AscendingKeys "ascending keys folded with no merge",
    /// `top_counts/`, like the next.
    Tags "cold rows tagged and not copied",
    Pruning "counts that cannot win dropped unread",
    /// `exchange/partitions/`, like the next.
    EarlyMerge "partitions merged on the way",
    Spill "partitions spilled",
    /// `exchange/open.rs`
    Chores "partitions sorted or merged between morsels",
    /// `exchange/merge.rs`, like the next.
    Split "partitions split on disk",
    HeavyKey "large keys merged alone",
    /// `finish/runs.rs`
    SortOnDisk "sorted runs merged from disk",
    /// `stream/blocks.rs`
    SlidingBlocks "sliding windows made of merged blocks",
}

/// What may happen in a run that rules strategies out for the rest of it.
#[derive(Clone, Copy)]
pub(super) enum Event {
    /// The first key cannot be trusted to ascend: it fell, was null or is computed, or morsels overlap.
    KeysFell,
    /// Groups came that no morsel made, or were copied, so that one key may be in two places.
    GroupsMingled,
    /// Keys repeated enough for partitions to be merged, and memory should go on following the groups.
    Merged,
    /// The limit is near, so all must be in a form that can be spilled and read back.
    MemoryTight,
}

impl Event {
    fn rules_out(self) -> &'static [Strategy] {
        use Strategy::*;
        match self {
            Self::KeysFell | Self::GroupsMingled => &[AscendingKeys],
            Self::Merged => &[Tags],
            Self::MemoryTight => &[AscendingKeys, Tags, Pruning],
        }
    }
}

impl Strategy {
    /// Whether a question may use it at all.
    fn suits(self, plan: &Plan, tuning: &Tuning) -> bool {
        match self {
            Self::AscendingKeys => {
                let key = plan.keys.first().map(|(_, field)| field.data_type());
                let is_counted = key
                    .is_some_and(|key| key.is_integer() || matches!(key, Date32 | Timestamp(..)));
                is_counted && plan.windows.is_none()
            }
            Self::Pruning => plan.pruning().is_some(),
            Self::Tags => {
                Self::Pruning.suits(plan, tuning)
                    && plan.grouping_fields().next().is_some()
                    && plan.windows.as_ref().is_none_or(|slicer| slicer.copies() == 1)
                    && tuning.morsel_rows <= MOST_TAGGED_ROWS
                    && tuning.block_rows <= MOST_TAGGED_RUN.into()
            }
            _ => true,
        }
    }

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// The strategies that are open to one run and that it has used, as sets of bits.
pub(super) struct Strategies {
    open: AtomicU32,
    used: AtomicU32,
}

impl Strategies {
    pub fn new(plan: &Plan, tuning: &Tuning) -> Self {
        let open = Strategy::ALL.iter().filter(|(each, _)| each.suits(plan, tuning));
        Self { open: open.map(|(each, _)| each.bit()).sum::<u32>().into(), used: 0.into() }
    }

    pub fn is_open(&self, strategy: Strategy) -> bool {
        self.open.load(Relaxed) & strategy.bit() != 0
    }

    pub fn tell(&self, event: Event) {
        self.open.fetch_and(!event.rules_out().iter().map(|each| each.bit()).sum::<u32>(), Relaxed);
    }

    /// Records that a strategy ran. It may be called for each block, as only the first call writes
    /// to what the threads share.
    #[inline]
    pub fn note(&self, strategy: Strategy) {
        if self.used.load(Relaxed) & strategy.bit() == 0 {
            self.used.fetch_or(strategy.bit(), Relaxed);
        }
    }

    /// Adds the strategies that `other` used, for a run that took over its groups.
    pub fn inherit(&self, other: &Self) {
        self.used.fetch_or(other.used.load(Relaxed), Relaxed);
    }

    /// The report's words for the strategies that ran.
    pub fn used(&self) -> Vec<&'static str> {
        let used =
            Strategy::ALL.iter().filter(|(each, _)| self.used.load(Relaxed) & each.bit() != 0);
        used.map(|(_, words)| *words).collect()
    }
}
