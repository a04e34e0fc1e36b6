//! Holds each model test to reaching the strategies that are its to try.

use crate::Answer;
use crate::kernel::strategy::Strategy::{self, *};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trial {
    Plain,
    Limits,
    TinyMemory,
    /// The model of streams, in `tests/api/feeds.rs`.
    Streams,
}

/// A new strategy does not compile until some test must reach it.
fn trial_of(strategy: Strategy) -> Trial {
    match strategy {
        OneGroup | DirectIndex | Repeats | Entries | FrozenTable | AppendedRuns | Bypass
        | Blanks | Partials | Numbers | ByAggregate | ColdRows | AscendingKeys | EarlyMerge
        | Chores | DominantKey => Trial::Plain,
        Tags | Pruning => Trial::Limits,
        Spill | Split | HeavyKey | SortOnDisk => Trial::TinyMemory,
        SlidingBlocks => Trial::Streams,
    }
}

/// The strategies that the report of each answer named.
#[derive(Default)]
pub struct Reached(Vec<String>);

impl Reached {
    pub fn note(&mut self, answer: &Answer) {
        self.0.push(answer.report().strategy().to_owned());
    }

    /// Each must have run in one case of a hundred at least.
    pub fn check(&self, trial: Trial) {
        for (strategy, words) in Strategy::ALL.iter().filter(|(each, _)| trial_of(*each) == trial) {
            let count = self.0.iter().filter(|text| text.contains(words)).count();
            assert!(
                100 * count >= self.0.len(),
                "{strategy:?} ran in {count} of {} cases",
                self.0.len()
            );
        }
    }
}
