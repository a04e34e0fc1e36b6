//! Hashes and compares strings through a *window* of `N` lanes, with no branch on their lengths.
//!
//! A window begins where its string does, and what it has past the string's end is masked off. A hash
//! is the same through any window that holds the string.

use std::sync::LazyLock;

use crate::column::hashing::SEEDS;
use crate::column::lanes::{LANE, Lane, Lanes, Stretches, Sums, mix};
use crate::column::long::digest;

pub const MOST_LANES: usize = 4;
pub const WIDEST: usize = MOST_LANES * LANE;

pub type Window<const N: usize> = [Lane; N];

/// A window for any length that a byte can hold starts within this many bytes, and so needs no check.
const TABLE: usize = 256 + WIDEST;

/// Each length has a mask and seeds of its own, which start at the same place of their tables.
pub struct Hasher {
    masks: [u8; TABLE],
    seeds: [u8; TABLE],
}

pub static HASHER: LazyLock<Hasher> = LazyLock::new(|| Hasher {
    masks: std::array::from_fn(|place| if place < 255 { u8::MAX } else { 0 }),
    seeds: *bytemuck::cast_slice(&SEEDS.windows).as_array().expect("there are as many"),
});

#[inline(always)]
fn for_length<const N: usize>(table: &[u8; TABLE], length: u8) -> &Window<N> {
    Stretches::new(table).expect("it is longer than any window").at(usize::from(!length))
}

impl Hasher {
    /// The mask that keeps the first `length` bytes of a window.
    #[inline(always)]
    pub fn mask<const N: usize>(&self, length: u8) -> &Window<N> {
        for_length(&self.masks, length)
    }

    /// What the hash of the string that a window holds is [made of](Lanes::hashes).
    #[inline(always)]
    pub fn sums<const N: usize>(&self, lanes: impl Lanes, window: &Window<N>, length: u8) -> Sums {
        lanes.sums(window, for_length(&self.seeds, length), self.mask(length))
    }

    /// The hash of the first `length` of `bytes`, however many that is.
    #[inline(always)]
    pub fn hash(&self, lanes: impl Lanes, bytes: &[u8], length: usize) -> u32 {
        let sums = match Stretches::<MOST_LANES>::new(bytes) {
            _ if length > WIDEST => [digest(&bytes[..length], &SEEDS.strings), length as u64, 0, 0],
            Some(windows) => self.sums(lanes, windows.at(0), length as u8),
            None => {
                let mut window = [[0; LANE]; MOST_LANES];
                window.as_flattened_mut()[..bytes.len()].copy_from_slice(bytes);
                self.sums(lanes, &window, length as u8)
            }
        };
        mix(sums.into_iter().fold(0, u64::wrapping_add))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::column::lanes::{LaneWork, Portable, with_lanes};

    struct Trial;

    impl LaneWork for Trial {
        type Output = ();

        fn run(self, lanes: impl Lanes) {
            let bytes: [u8; 200] = std::array::from_fn(|place| place as u8);
            let window = |bytes| *Stretches::<2>::new(bytes).unwrap().at(0);
            let whole = window(&bytes);
            for length in 0..bytes.len() {
                let hash = HASHER.hash(Portable, &bytes[..length], length);
                let held = length.min(2 * LANE) as u8;
                let mut four = [[0; 4]; 4];
                four[length % 4] = HASHER.sums(lanes, &whole, held);
                assert_eq!(lanes.hashes(four)[length % 4] == hash, length <= 2 * LANE);
                for place in 0..bytes.len() {
                    let mut other = bytes;
                    other[place] ^= 1;
                    assert_eq!(hash == HASHER.hash(lanes, &other, length), place >= length);
                    let other = Stretches::new(&other).unwrap().at(0);
                    assert_eq!(lanes.agree(&whole, other, HASHER.mask(held)), place >= held.into());
                }
            }
        }
    }

    #[test]
    fn a_string_has_one_hash_through_every_window_and_all_its_bytes_count() {
        Trial.run(Portable);
        with_lanes(Trial);
    }
}
