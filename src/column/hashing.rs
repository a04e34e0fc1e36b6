//! What hash tables mix their keys with. Seeds are drawn once a process, so that no input can be
//! prepared to collide; nothing that is saved may depend on them.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

/// 2^64 over the golden ratio: multiplying by it moves every bit into the top ones.
pub(crate) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// The random seeds of this process. Each use has its own, or keys that one hash had put together
/// would crowd under the next.
pub(crate) struct Seeds {
    pub strings: [u64; 8],
    pub windows: [u64; 48],
    pub index: [u64; 4],
    pub routes: [u64; 3],
    pub sets: [u64; 4],
}

pub(crate) static SEEDS: LazyLock<Seeds> = LazyLock::new(|| {
    fn draw<const N: usize>() -> [u64; N] {
        let random = RandomState::new();
        std::array::from_fn(|place| random.hash_one(place) | 1)
    }
    Seeds { strings: draw(), windows: draw(), index: draw(), routes: draw(), sets: draw() }
});

/// Mixes two words by one multiplication, whose halves both count.
#[inline(always)]
pub(crate) fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}
