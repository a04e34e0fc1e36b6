//! Runs a property over seeds and, when it fails, looks for a smaller case that fails too.
//!
//! A case passes each size that it draws through [`at_most`]. The search lowers that cap, and under each
//! cap tries the failing seed and its neighbours. The tests of the API include this file too.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const SEEDS_A_CAP: u64 = 20;

thread_local! {
    static CAP: Cell<usize> = const { Cell::new(usize::MAX) };
    static IS_SHOWN: Cell<bool> = const { Cell::new(false) };
}

pub fn at_most(size: usize) -> usize {
    size.min(CAP.get())
}

/// Prints a part of the smallest failing case, and nothing of any other.
pub fn show(text: impl FnOnce() -> String) {
    if IS_SHOWN.get() {
        println!("{}", text());
    }
}

pub fn check_seeds(seeds: impl IntoIterator<Item = u64>, mut property: impl FnMut(u64)) {
    let mut run = |cap: usize, seed: u64| {
        CAP.set(cap);
        catch_unwind(AssertUnwindSafe(|| property(seed)))
    };
    let failure = seeds.into_iter().find_map(|seed| Some((seed, run(usize::MAX, seed).err()?)));
    let Some((first, panic)) = failure else { return };
    let caps = (0..10).map(|bits| 1 << bits);
    let mut smaller =
        caps.flat_map(|cap| (first..first + SEEDS_A_CAP).map(move |seed| (cap, seed)));
    match smaller.find(|&(cap, seed)| run(cap, seed).is_err()) {
        Some((cap, seed)) => {
            println!(
                "Seed {first} fails. The smallest failure found is seed {seed} at size {cap}:"
            );
            IS_SHOWN.set(true);
            resume_unwind(run(cap, seed).err().unwrap_or(panic))
        }
        None => resume_unwind(panic),
    }
}

#[test]
fn a_failure_is_repeated_at_the_least_size_that_has_it() {
    let property = |_| assert!(at_most(400) < 5, "size {}", at_most(400));
    let panic = catch_unwind(|| check_seeds(0..3, property)).unwrap_err();
    assert_eq!(panic.downcast_ref::<String>().unwrap(), "size 8");
}
