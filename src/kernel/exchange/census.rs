//! Counts the distinct keys of the first partition, which all the others resemble.
//!
//! Workers hash those keys as they hand them over, so the exchange only has to sift the hashes.

use hashbrown::HashSet;

use crate::column::Selection;
use crate::kernel::keys::{Keys, Routing};
use crate::kernel::top_counts::Tag;

/// The most hashes that are kept. With half as many, the count is still within about 2%.
const MOST_HASHES: usize = 1 << 12;

#[derive(Clone, Default)]
pub struct Census {
    /// The sampled hashes: those with `zeros` chosen bits unset, which is one in `2^zeros`.
    hashes: HashSet<u32>,
    zeros: u32,
}

impl Census {
    pub fn hashes(keys: &Keys, rows: Selection<'_>) -> Vec<u32> {
        keys.take(rows).routes(Routing::Whole).into_iter().map(Tag::bits_of).collect()
    }

    pub fn add(&mut self, hashes: &[u32]) {
        let is_kept = |hash: u32, zeros: u32| hash.trailing_zeros() >= zeros;
        for &hash in hashes {
            if is_kept(hash, self.zeros)
                && self.hashes.insert(hash)
                && self.hashes.len() > MOST_HASHES
            {
                self.zeros += 1;
                self.hashes.retain(|&hash| is_kept(hash, self.zeros));
            }
        }
    }

    pub fn join(&mut self, other: &Self) {
        let mut all = Vec::from_iter(self.hashes.drain());
        all.extend(&other.hashes);
        self.zeros = self.zeros.max(other.zeros);
        self.add(&all);
    }

    pub fn count(&self) -> usize {
        self.hashes.len() << self.zeros
    }
}
