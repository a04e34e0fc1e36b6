//! The bytes of strings that are too long for their heads.

use crate::column::{ByteColumn, Padded, prefetch, same_long};

#[derive(Clone)]
enum Source {
    Own(Vec<u8>),
    /// A block's strings stay in the input, so only those that are kept are ever copied.
    Input(ByteColumn),
}

/// The long strings of one leaf of some keys. Their lengths are in the keys' heads.
#[derive(Clone)]
pub(super) struct LongStrings {
    source: Source,
    /// Where each key's string is: a byte of our own, or a row of the input. The entries of keys
    /// with short strings mean nothing, and may be missing at the end.
    pub origins: Vec<usize>,
}

/// The origin of a string that is yet to be copied.
const UNSET: usize = usize::MAX;

/// One key's long string among others.
#[derive(Clone, Copy)]
pub(super) struct LongKey {
    /// The key that has it, and the key that it is copied to or compared with.
    pub theirs: usize,
    pub ours: usize,
    pub length: usize,
}

impl Default for LongStrings {
    fn default() -> Self {
        Self { source: Source::Own(Vec::new()), origins: Vec::new() }
    }
}

impl LongStrings {
    pub fn borrowed(column: &ByteColumn, origins: Vec<usize>) -> Self {
        match origins.is_empty() {
            true => Self::default(),
            false => Self { source: Source::Input(column.clone()), origins },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    pub fn size(&self) -> usize {
        let own = if let Source::Own(bytes) = &self.source { bytes.capacity() } else { 0 };
        own + size_of::<usize>() * self.origins.capacity()
    }

    /// The strings of some keys of a block, which stay where they are.
    pub fn select(&self, keys: &[u32]) -> Self {
        let origin = |&key: &u32| self.origins.get(key as usize).copied().unwrap_or(UNSET);
        let origins = if self.is_empty() { Vec::new() } else { keys.iter().map(origin).collect() };
        Self { source: self.source.clone(), origins }
    }

    #[inline(always)]
    pub fn get(&self, key: usize, length: usize) -> Padded<'_> {
        match &self.source {
            Source::Own(bytes) => Padded { rest: &bytes[self.origins[key]..], len: length },
            Source::Input(column) => column.padded(self.origins[key]),
        }
    }

    /// Our own bytes and the origins, with entries for `total` keys.
    fn grown(&mut self, total: usize) -> (&mut Vec<u8>, &mut [usize]) {
        let Source::Own(bytes) = &mut self.source else {
            unreachable!("a block is never added to")
        };
        self.origins.resize(total, UNSET);
        (bytes, &mut self.origins)
    }

    /// Copies strings of `other`, once for each run of them. We then have `total` keys.
    pub fn extend(
        &mut self,
        total: usize,
        other: &Self,
        keys: impl Iterator<Item = LongKey> + Clone,
    ) {
        let (bytes, origins) = self.grown(total);
        let mut last = UNSET;
        let is_new = |key: &LongKey| {
            other.origins[key.theirs] != std::mem::replace(&mut last, other.origins[key.theirs])
        };
        bytes.reserve(
            keys.clone().filter(is_new).map(|key| key.length).sum::<usize>() + Padded::PADDING,
        );
        let mut last = UNSET;
        let mut copy = 0;
        for key in keys {
            if other.origins[key.theirs] != last {
                last = other.origins[key.theirs];
                copy = bytes.len();
                other.get(key.theirs, key.length).append_to(bytes);
            }
            origins[key.ours] = copy;
        }
    }

    /// Compares strings of `other` with ours, whose heads they share, and lists their keys that
    /// differ. A key that we have gained, of now `total`, takes the first string that it meets.
    pub fn confirm(
        &mut self,
        total: usize,
        other: &Self,
        keys: &[LongKey],
        differing: &mut Vec<usize>,
    ) {
        /// Keys ahead of the one that is compared, for whose bytes to ask; twice that, for where they are.
        const AHEAD: usize = 12;
        let (bytes, origins) = self.grown(total);
        let mut confirmed = (UNSET, 0);
        for (place, key) in keys.iter().enumerate() {
            if let Some([near, .., far]) = keys.get(place + AHEAD..place + 2 * AHEAD) {
                let start = origins[near.ours].min(bytes.len());
                prefetch(bytes, start);
                prefetch(bytes, start + near.length - 1);
                prefetch(origins, far.ours);
            }
            let pair = (other.origins[key.theirs], key.ours);
            if pair == confirmed {
                continue;
            }
            let string = other.get(key.theirs, key.length);
            if origins[key.ours] == UNSET {
                origins[key.ours] = bytes.len();
                string.append_to(bytes);
            } else if !same_long(string.bytes(), &bytes[origins[key.ours]..]) {
                differing.push(key.theirs);
                continue;
            }
            confirmed = pair;
        }
    }
}
