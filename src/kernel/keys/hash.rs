//! The hash that routes keys to partitions.
//!
//! It is a sum of one term a leaf, computed from the leaf's value and not from its packed bits, so
//! a key keeps its partition when the layout changes. Its seeds are drawn once a process.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::LazyLock;

use super::layout::{Form, LeafLayout, MOST_PIECES};
use super::leaf::piece;
use super::sequence::Keys;

/// 2^64 over the golden ratio: multiplying by it moves every bit into the top ones.
pub(super) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
/// Keys whose words are worked on together, so that their values stay in L1.
const BLOCK: usize = 1024;

pub(super) struct Seeds {
    pub pieces: [u64; MOST_PIECES],
    length: u64,
    leaf: u64,
    long: foldhash::fast::RandomState,
}

pub(super) static SEEDS: LazyLock<Seeds> = LazyLock::new(|| {
    let random = RandomState::new();
    let seed = |number: usize| random.hash_one(number) | 1;
    let length = seed(MOST_PIECES);
    let leaf = seed(MOST_PIECES + 1);
    Seeds { pieces: std::array::from_fn(seed), length, leaf, long: Default::default() }
});

#[inline(always)]
pub(super) fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

impl Seeds {
    /// A string that could be packed has the digest of its pieces, to which zeros add nothing.
    #[inline(always)]
    fn digest(&self, bytes: &[u8]) -> u64 {
        if bytes.len() > 8 * MOST_PIECES {
            let mut hasher = self.long.build_hasher();
            hasher.write(bytes);
            return hasher.finish();
        }
        let add = |sum: u64, place: usize| {
            sum.wrapping_add(fold(piece(bytes, 8 * place), self.pieces[place]))
        };
        (0..MOST_PIECES).fold((bytes.len() as u64).wrapping_mul(self.length), add)
    }

    /// The term of a leaf whose value has this digest.
    #[inline(always)]
    fn term(&self, leaf: usize) -> impl Fn(u64) -> u64 {
        let seed = fold(self.leaf, SPREAD.wrapping_mul(leaf as u64 + 1));
        move |digest| fold(digest ^ seed, SPREAD)
    }
}

/// Which part of a key decides its partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routing {
    Whole,
    /// A windowed key but for the low bits of its slice. All 64 keep a key's slices together.
    WithoutSliceBits(u32),
}

impl Keys {
    pub(super) fn compute_hashes(&self) -> Vec<u64> {
        let seeds = &*SEEDS;
        let width = self.layout.width;
        let mut hashes = vec![0_u64; self.len()];
        for (block, (hashes, words)) in
            hashes.chunks_mut(BLOCK).zip(self.words.chunks(BLOCK * width)).enumerate()
        {
            for (number, leaf) in self.layout.leaves.iter().enumerate() {
                let term = seeds.term(number);
                let mut digests = self.digests(leaf, block * BLOCK, words);
                if leaf.null.mask != 0 {
                    let flagged = digests.iter_mut().zip(leaf.null.unpack(words, width));
                    flagged.for_each(|(digest, null)| {
                        *digest = if null == 1 { seeds.length } else { *digest }
                    });
                }
                hashes
                    .iter_mut()
                    .zip(digests)
                    .for_each(|(hash, digest)| *hash = hash.wrapping_add(term(digest)));
            }
        }
        hashes
    }

    /// A leaf's values in 64 bits each, for the keys from `start` on that `words` belong to.
    fn digests(&self, leaf: &LeafLayout, start: usize, words: &[u64]) -> Vec<u64> {
        let seeds = &*SEEDS;
        let width = self.layout.width;
        match &leaf.form {
            Form::Code(field) => field.unpack(words, width),
            Form::Short { length, pieces } => {
                let mut sums = length.unpack(words, width);
                sums.iter_mut().for_each(|sum| *sum = sum.wrapping_mul(seeds.length));
                for (field, &seed) in pieces.iter().zip(&seeds.pieces) {
                    let terms = sums.iter_mut().zip(field.unpack(words, width));
                    terms.for_each(|(sum, piece)| *sum = sum.wrapping_add(fold(piece, seed)));
                }
                sums
            }
            Form::Long(number) => {
                let strings = &self.strings[*number];
                (start..start + words.len() / width)
                    .map(|row| seeds.digest(strings.get(row)))
                    .collect()
            }
        }
    }

    /// One number a key, whose top bits are its partition and whose next bits split that further.
    pub fn routes(&self, routing: Routing) -> Vec<u64> {
        let mut hashes =
            if self.layout.is_general() { self.hashes.clone() } else { self.compute_hashes() };
        if let Routing::WithoutSliceBits(bits) = routing {
            let term = SEEDS.term(self.layout.leaves.len() - 1);
            for (hash, slice) in
                hashes.iter_mut().zip(self.slice_field().unpack(&self.words, self.layout.width))
            {
                *hash =
                    hash.wrapping_sub(term(slice)).wrapping_add(term(slice.unbounded_shr(bits)));
            }
        }
        hashes.iter_mut().for_each(|hash| *hash = hash.wrapping_mul(SPREAD));
        hashes
    }
}
