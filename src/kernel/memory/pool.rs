//! The memory that all the runs of one process share.
//!
//! The *pool* is what the system has left, and what the runs hold. A run may count on half of what the
//! others leave of it, divided among the large runs that are at work. All of it is in atomics, which a
//! fork cannot leave locked.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use super::system;

/// Asking the system takes some tens of microseconds, so its answer serves for this many milliseconds.
const FRESH_MILLIS: u64 = 25;
/// A run that holds less than one part in this many of the pool does not lower the others' shares.
const SMALL_SHARE: usize = 256;
/// The least default limit. An allocator that reserves its address space ahead makes it seem that none is left.
const LEAST_BYTES: usize = 1 << 25;

static POOL: AtomicUsize = AtomicUsize::new(0);
static FRESH_UNTIL: AtomicU64 = AtomicU64::new(0);
static HELD: AtomicUsize = AtomicUsize::new(0);
static LARGE_RUNS: AtomicUsize = AtomicUsize::new(0);

fn pool() -> usize {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let now = START.elapsed().as_millis() as u64;
    if now >= FRESH_UNTIL.load(Relaxed) || POOL.load(Relaxed) == 0 {
        POOL.store(system::available().saturating_add(HELD.load(Relaxed)), Relaxed);
        FRESH_UNTIL.store(now + FRESH_MILLIS, Relaxed);
    }
    POOL.load(Relaxed)
}

/// One run's part of the pool, which it gives back when it is dropped.
#[derive(Default)]
pub(super) struct Claim {
    bytes: AtomicUsize,
    is_counted: AtomicBool,
}

impl Claim {
    /// The limit of a run that was given none.
    pub fn share(&self) -> usize {
        let of_others = HELD.load(Relaxed).saturating_sub(self.bytes.load(Relaxed));
        let other_runs =
            LARGE_RUNS.load(Relaxed).saturating_sub(self.is_counted.load(Relaxed).into());
        (pool().saturating_sub(of_others) / 2 / (other_runs + 1)).max(LEAST_BYTES)
    }

    /// Records the bytes that a working run holds. One that `has_spilled` counts as large, as it
    /// may soon read that back.
    pub fn hold(&self, bytes: usize, has_spilled: bool) {
        HELD.fetch_add(bytes.wrapping_sub(self.bytes.swap(bytes, Relaxed)), Relaxed);
        if (has_spilled || bytes > POOL.load(Relaxed) / SMALL_SHARE)
            && !self.is_counted.swap(true, Relaxed)
        {
            LARGE_RUNS.fetch_add(1, Relaxed);
        }
    }

    /// Records that the run waits for its caller, and so takes no more than it holds.
    pub fn rest(&self) {
        if self.is_counted.swap(false, Relaxed) {
            LARGE_RUNS.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.rest();
        HELD.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
