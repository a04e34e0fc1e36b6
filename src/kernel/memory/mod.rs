//! Shares out a run's memory limit. Other modules ask how many bytes they may use for something,
//! and say what they hold.
//!
//! Every run has a limit: the one that it was given, or else its share of the process's [`pool`], which
//! follows what the [`system`] has left. Each answer here is the lesser of a share of that and what would
//! be best anyway, so a limit that is far off changes nothing.

mod budget;
mod folder;
mod gauge;
mod pool;
mod spill;
mod system;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) use self::budget::SPLIT_BITS;
use self::budget::{Budget, Needs};
pub(super) use self::gauge::Gauge;
use self::pool::Claim;
pub(super) use self::spill::{Chunk, Page, Spill, Stay};
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::tuning::Tuning;

/// A morsel has at most `MORSEL_BYTES` for every `MORSEL_COLUMNS` columns that are read.
const MORSEL_BYTES: usize = 1 << 24;
const MORSEL_COLUMNS: usize = 32;
/// Under this limit, even input that only waits or pages that are only kept for reuse would count.
const SCARCE_BYTES: usize = 1 << 30;
/// About the bytes that reading one batch of saved state takes at its peak.
const READING_BYTES: usize = 1 << 24;

/// The limit of a run that starts now, if it is given this one or none.
pub(crate) fn limit_for(given: Option<usize>) -> usize {
    given.unwrap_or_else(|| Claim::default().share())
}

/// Whether a run with the `given` limit, or the default one, must be sparing from its start.
pub fn is_scarce(given: Option<usize>) -> bool {
    limit_for(given) < SCARCE_BYTES
}

/// What becomes of state that outgrows its share.
#[derive(Clone, Copy, PartialEq)]
enum Overflow {
    Spills,
    /// A combiner cannot be saved, so the run fails.
    Fails,
    /// A stream refuses more rows.
    IsRefused,
}

pub(super) struct Memory {
    given: Option<usize>,
    /// The limit, as of the last [`hold`](Self::hold).
    limit: AtomicUsize,
    /// 2 if another kernel has half of the limit meanwhile, and otherwise 1.
    kernels: usize,
    needs: Needs,
    /// The columns that the aggregates read, in multiples of [`MORSEL_COLUMNS`].
    width: usize,
    /// The threads that the limit can feed.
    pub threads: usize,
    overflow: Overflow,
    claim: Claim,
    /// The run's share of the pool when it started.
    first_share: usize,
    pub spill: Spill,
}

impl Memory {
    pub fn new(plan: &Plan, options: &RunOptions, threads: usize) -> Result<Self> {
        if options.memory_limit == Some(0) {
            return Err(Error::argument("the memory limit must be more than zero"));
        }
        let overflow = match plan.check_savable() {
            _ if plan.firing.is_some() => Overflow::IsRefused,
            Ok(()) => Overflow::Spills,
            Err(error) if options.memory_limit.is_some() => return Err(error),
            Err(_) => Overflow::Fails,
        };
        let (claim, needs) = (Claim::default(), Needs::of(plan));
        let (first_share, kernels) = (claim.share(), 1 + usize::from(options.is_second_kernel));
        let given = options.memory_limit.map(|limit| limit.max(options.tuning.least_memory));
        let limit = given.unwrap_or(first_share);
        let threads = needs.threads_fed(limit / kernels, threads, &options.tuning);
        let spill = Spill::new(options, threads)?;
        Ok(Self {
            given,
            limit: limit.into(),
            kernels,
            needs,
            width: plan.sources.len().div_ceil(MORSEL_COLUMNS).max(1),
            threads,
            overflow,
            claim,
            first_share,
            spill,
        })
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    fn budget(&self) -> Budget {
        Budget::new(self.limit() / self.kernels, self.threads, self.needs)
    }

    pub fn is_scarce(&self) -> bool {
        self.limit() < SCARCE_BYTES
    }

    /// Thresholds under which what does not follow the groups stays small beside the limit.
    pub fn fit(&self, tuning: Tuning) -> Tuning {
        self.budget().fit(tuning)
    }

    /// Records the bytes that a working run holds, and updates its limit to what other runs leave.
    pub fn hold(&self, bytes: usize) {
        // A stream holds more than its exchange, and says so when it is given rows.
        if self.overflow != Overflow::IsRefused {
            self.hold_all(bytes);
        }
    }

    fn hold_all(&self, bytes: usize) {
        self.claim.hold(bytes, self.spill.bytes.load(Relaxed) > 0);
        self.limit.store(self.given.unwrap_or_else(|| self.claim.share()), Relaxed);
    }

    /// Records that the run waits for its caller.
    pub fn rest(&self) {
        self.claim.rest();
    }

    /// The *weight* of some rows: the most that folding them can add to a table, given the `bytes`
    /// that they take.
    pub fn weight(&self, rows: usize, bytes: usize) -> usize {
        self.needs.weight(rows, bytes)
    }

    /// How many morsels some rows make, if each row is copied into `copies` windows.
    pub fn morsels(&self, rows: usize, bytes: usize, copies: usize) -> usize {
        let by_weight = (self.weight(rows, bytes) * copies).div_ceil(self.budget().morsel.max(1));
        by_weight.max((bytes * copies).div_ceil(MORSEL_BYTES * self.width))
    }

    /// The most for one worker's own table.
    pub fn table_bytes(&self) -> usize {
        self.budget().local
    }

    /// The most for numbered strings, which cannot be spilled.
    pub fn numbered_bytes(&self) -> usize {
        self.limit() / self.kernels / 32
    }

    /// The most of input or of output that waits, so that all threads have enough to do.
    pub fn waiting_bytes(&self) -> usize {
        self.held_input_bytes().min(MORSEL_BYTES * (self.threads / 2).max(4))
    }

    /// The most of input that may be held, though it need not wait.
    pub fn held_input_bytes(&self) -> usize {
        self.budget().waiting
    }

    /// The most in a batch of the answer or of state.
    pub fn batch_bytes(&self) -> usize {
        self.budget().batch
    }

    /// The most for all that waits in the exchange.
    pub fn exchange_bytes(&self) -> usize {
        match self.overflow {
            Overflow::Spills => self.budget().exchange,
            Overflow::Fails => self.budget().alone,
            Overflow::IsRefused => usize::MAX,
        }
    }

    pub fn can_spill(&self) -> bool {
        self.overflow == Overflow::Spills
    }

    /// Whether an exchange that still holds `bytes` after merging is to be spilled.
    pub fn must_spill(&self, bytes: usize) -> bool {
        self.can_spill() && bytes > self.exchange_bytes() / 3 * 2
    }

    /// Fails if an exchange that was full, and cannot be spilled, still has hardly any room.
    pub fn check_fit(&self, bytes: usize) -> Result<()> {
        if self.overflow == Overflow::Fails && bytes > self.exchange_bytes() / 8 * 7 {
            let way_out = "give the combiner an `accumulator_coder`, so that they can be spilled";
            return Err(self.outgrown("the groups outgrow", way_out));
        }
        Ok(())
    }

    /// Whether merging `items` rows and groups, of `bytes` in all, could come near the limit. If
    /// not, no table need be measured.
    pub fn is_tight(&self, items: usize, bytes: usize) -> bool {
        self.can_spill() && self.weight(items, bytes) > self.exchange_bytes()
    }

    /// The most for a partition's table, while every thread merges one.
    pub fn partition_bytes(&self) -> usize {
        self.budget().partition
    }

    /// How many threads' [shares](Self::partition_bytes) a partition of `groups` should have.
    pub fn shares_for(&self, groups: usize, key_bytes: usize) -> usize {
        self.budget().shares_for(groups, key_bytes)
    }

    /// The most for a partition that is merged with no other beside it. Any other kernel has handed its
    /// groups over by then.
    pub fn alone_bytes(&self) -> usize {
        self.budget().alone * self.kernels
    }

    /// The most of an answer that is sorted in memory, which takes three copies.
    pub fn sorted_bytes(&self) -> usize {
        if self.overflow == Overflow::IsRefused { usize::MAX } else { self.limit() / 4 }
    }

    /// How many batches of saved state may be read at once.
    pub fn readers(&self) -> usize {
        (self.limit() / self.kernels / READING_BYTES).max(1)
    }

    fn outgrown(&self, what: &str, way_out: &str) -> Error {
        let whose = match self.given {
            Some(_) => "; raise the limit, or",
            None => {
                ", which is this run's share of the memory that is left; set a higher limit, or"
            }
        };
        let limit = self.limit();
        Error::memory(format!("{what} the memory limit of {limit} bytes{whose} {way_out}"))
    }

    pub fn key_is_too_large(&self, key: &str) -> Error {
        self.outgrown(
            &format!("the state of key {key} alone outgrows"),
            "use an approximate aggregate",
        )
    }

    /// The most that a stream holds, which leaves it room to advance and to be saved.
    pub fn stream_bytes(&self) -> usize {
        self.budget().exchange
    }

    /// Refuses rows of some weight if they could take a stream that has `held` bytes past its
    /// limit.
    pub fn admit_to_stream(&self, held: usize, weight: usize) -> Result<()> {
        self.hold_all(held);
        if held > self.stream_bytes() {
            let way_out =
                "advance it so that windows expire, or give it shorter windows or less lateness";
            return Err(
                self.outgrown("this stream's open windows have filled their third of", way_out)
            );
        }
        match held + weight > self.limit().max(self.claim.share()) {
            true => {
                Err(self.outgrown("these rows could take this stream past", "push fewer at a time"))
            }
            false => Ok(()),
        }
    }

    /// Refuses to go on collecting an answer of `bytes`, once the process runs short. A limit that
    /// was given is on working state, and does not count an answer that its caller wants whole.
    pub fn admit_to_answer(&self, bytes: usize) -> Result<()> {
        // Beside the answer, the run still needs room for the partitions that it merges.
        let needed = self.limit().min(self.first_share) / 2;
        // A stream's panes are all in memory already, and must not be lost.
        if self.overflow == Overflow::IsRefused
            || bytes <= self.first_share / 2
            || system::available() >= needed
        {
            return Ok(());
        }
        let reason = format!(
            "the answer has reached {bytes} bytes, and the process has no memory for more; read it as a \
             stream, by `finish_stream` or in Python with a `memory_limit`, or ask for fewer groups"
        );
        Err(Error::memory(reason))
    }
}
