//! Hashing and comparing strings of over 15 bytes.
//!
//! They are read in steps of four windows of 16 bytes. The last step's windows overlap as far as
//! they must, so all lengths up to 64 take the same instructions and no branch.

use super::hashing::fold;
use super::simd::{same_windows, windows};

const STEP: usize = 64;

#[inline(always)]
pub(super) fn digest(bytes: &[u8], seeds: &[u64; 8]) -> u64 {
    let absorb = |lanes: [u64; 4], step: &[u8]| {
        let windows = windows(step);
        let lane = |place: usize| {
            let [first, second] = windows[place];
            fold(first ^ seeds[place], second ^ lanes[place])
        };
        [lane(0), lane(1), lane(2), lane(3)]
    };
    let mut lanes = [seeds[4], seeds[5], seeds[6], seeds[7]];
    let mut rest = bytes;
    while rest.len() > STEP {
        lanes = absorb(lanes, &rest[..STEP]);
        rest = &rest[STEP.min(rest.len() - 16)..];
    }
    let lanes = absorb(lanes, rest);
    lanes[0] ^ lanes[1] ^ lanes[2] ^ lanes[3]
}

/// The fewest bytes that [`same_long`] can compare.
pub(super) const LEAST_LONG: usize = 16;

/// Whether `b` begins with `a`.
#[inline(always)]
pub(crate) fn same_long(a: &[u8], b: &[u8]) -> bool {
    let b = &b[..a.len()];
    if a.len() <= STEP { same_windows(a, b) } else { a == b }
}

#[cfg(test)]
mod tests {
    use super::{digest, same_long};
    use crate::column::SEEDS;

    /// Only strings whose digests collide are ever found to differ, and few random ones do.
    #[test]
    fn long_strings_that_differ_in_any_byte_are_told_apart() {
        for length in 16..200 {
            let bytes = vec![7; length];
            assert!(same_long(&bytes, &bytes.clone()));
            for place in 0..length {
                let mut other = bytes.clone();
                other[place] = 8;
                assert!(!same_long(&bytes, &other), "byte {place} of {length}");
                assert_ne!(digest(&bytes, &SEEDS.strings), digest(&other, &SEEDS.strings));
            }
        }
    }
}
