//! The bytes of strings that are too long for their heads.

use arrow::buffer::Buffer;

use crate::column::{LongRows, Padded, prefetch, same_long};

#[derive(Clone)]
enum Source {
    Own(Vec<u8>),
    /// A block's strings stay in the input, so only those that are kept are ever copied.
    Input(Buffer),
}

/// The long strings of one leaf of some keys. Their lengths are in the keys' heads.
#[derive(Clone)]
pub(super) struct LongStrings {
    source: Source,
    /// Where each key's string starts. The entries of keys with short strings mean nothing, and may
    /// be missing at the end.
    pub origins: Vec<usize>,
    /// The keys that have one, if they are a block as it was read.
    pub listed: Option<Vec<u32>>,
}

/// The origin of a string that is yet to be copied.
const UNSET: usize = usize::MAX;
/// Strings of more bytes than this are asked for `AHEAD` keys before they are needed.
const CACHED_BYTES: usize = 1 << 17;
const AHEAD: usize = 12;

/// A long string from another sequence of keys, and the key here that it is copied to or compared
/// with.
#[derive(Clone, Copy)]
pub(super) struct Incoming {
    pub origin: usize,
    pub length: usize,
    pub key: usize,
}

impl Default for LongStrings {
    fn default() -> Self {
        Self { source: Source::Own(Vec::new()), origins: Vec::new(), listed: None }
    }
}

impl From<LongRows> for LongStrings {
    fn from(LongRows { rows, origins, bytes }: LongRows) -> Self {
        Self { source: Source::Input(bytes), origins, listed: Some(rows) }
    }
}

impl LongStrings {
    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    /// Keeps its own room, and lets go of the input.
    pub fn clear(&mut self) {
        self.origins.clear();
        match &mut self.source {
            Source::Own(bytes) => bytes.clear(),
            Source::Input(_) => *self = Self::default(),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.source {
            Source::Own(bytes) => bytes,
            Source::Input(bytes) => bytes,
        }
    }

    pub fn size(&self) -> usize {
        let own = if let Source::Own(bytes) = &self.source { bytes.capacity() } else { 0 };
        own + size_of::<usize>() * self.origins.capacity()
    }

    /// The strings of some keys, with all bytes as they lie.
    pub fn select(&self, keys: &[u32]) -> Self {
        if self.is_empty() {
            return Self::default();
        }
        let last = self.origins.len() - 1;
        let origins = keys.iter().map(|&key| self.origins[last.min(key as usize)]).collect();
        Self { source: self.source.clone(), origins, listed: None }
    }

    #[inline(always)]
    pub fn get(&self, key: usize, length: usize) -> Padded<'_> {
        Padded { rest: &self.bytes()[self.origins[key]..], len: length }
    }

    /// Our own bytes and the origins, with entries for `total` keys.
    fn grown(&mut self, total: usize) -> (&mut Vec<u8>, &mut [usize]) {
        let Source::Own(bytes) = &mut self.source else {
            unreachable!("a block is never added to")
        };
        self.origins.resize(total, UNSET);
        (bytes, &mut self.origins)
    }

    /// Copies strings from the bytes `theirs`, once for each run of them. There are then `total`
    /// keys.
    pub fn extend(&mut self, total: usize, theirs: &[u8], strings: &[Incoming]) {
        let (bytes, origins) = self.grown(total);
        let runs = strings
            .windows(2)
            .map(|pair| if pair[0].origin == pair[1].origin { 0 } else { pair[1].length });
        bytes.reserve(strings[0].length + runs.sum::<usize>() + Padded::PADDING);
        let mut copier = Copier::new(theirs);
        for (place, string) in strings.iter().enumerate() {
            if let Some(ahead) = strings.get(place + AHEAD) {
                prefetch(theirs, ahead.origin);
            }
            origins[string.key] = copier.copy(string, bytes);
        }
    }

    /// Compares incoming strings with the held ones whose heads they share, and returns the places
    /// of those that differ. A new key, of now `total`, takes the first string that it meets.
    pub fn confirm(&mut self, total: usize, theirs: &[u8], strings: &[Incoming]) -> Vec<usize> {
        let (bytes, origins) = self.grown(total);
        let is_large = bytes.len() > CACHED_BYTES;
        let mut copier = Copier::new(theirs);
        let mut differing = Vec::new();
        let mut confirmed = (UNSET, 0);

        for (place, string) in strings.iter().enumerate() {
            if is_large && let Some([near, .., far]) = strings.get(place + AHEAD..place + 2 * AHEAD)
            {
                let start = origins[near.key].min(bytes.len());
                prefetch(bytes, start);
                prefetch(bytes, start + near.length - 1);
                prefetch(theirs, far.origin);
                prefetch(theirs, far.origin + far.length - 1);
                prefetch(origins, far.key);
            }
            let ours = origins[string.key];
            if ours == UNSET {
                origins[string.key] = copier.copy(string, bytes);
            } else if (string.origin, ours) == confirmed
                || same_long(&theirs[string.origin..][..string.length], &bytes[ours..])
            {
                confirmed = (string.origin, ours);
            } else {
                differing.push(place);
            }
        }
        differing
    }
}

/// Lets a run of one string share a copy.
struct Copier<'a> {
    theirs: &'a [u8],
    last: usize,
    copy: usize,
}

impl<'a> Copier<'a> {
    fn new(theirs: &'a [u8]) -> Self {
        Self { theirs, last: UNSET, copy: 0 }
    }

    /// Copies a string unless it is the last one again, and gives where in `bytes` it starts.
    #[inline(always)]
    fn copy(&mut self, string: &Incoming, bytes: &mut Vec<u8>) -> usize {
        if string.origin != self.last {
            self.last = string.origin;
            self.copy = bytes.len();
            Padded { rest: &self.theirs[string.origin..], len: string.length }.append_to(bytes);
        }
        self.copy
    }
}
