//! Keys in the form that tables compare.

use std::ops::Range;
use std::sync::Arc;

use super::layout::Layout;
use crate::column::{Selection, prefetch};

/// Byte strings, end to end.
#[derive(Clone)]
pub(super) struct Strings {
    pub(super) offsets: Vec<i64>,
    pub(super) data: Vec<u8>,
}

impl Strings {
    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> &[u8] {
        &self.data[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    #[inline(always)]
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.data.extend_from_slice(bytes);
        self.offsets.push(self.data.len() as i64);
    }

    /// Asks for these strings, where they exist, so that their cache misses overlap.
    pub(super) fn prefetch(&self, rows: &[u32]) {
        let last = self.offsets.len() - 1;
        for &row in rows {
            let start = self.offsets[last.min(row as usize)] as usize;
            prefetch(&self.data, start);
            prefetch(&self.data, start + 64);
        }
    }

    /// Appends the adjacent strings that `offsets` bound in `data`.
    pub(super) fn extend<O: Copy + Into<i64>>(&mut self, offsets: &[O], data: &[u8]) {
        let first = offsets[0].into();
        let last = offsets[offsets.len() - 1].into();
        let shift = self.data.len() as i64 - first;
        self.offsets.extend(offsets[1..].iter().map(|&end| end.into() + shift));
        self.data.extend_from_slice(&data[first as usize..last as usize]);
    }
}

/// A sequence of keys.
#[derive(Clone)]
pub struct Keys {
    pub(super) layout: Arc<Layout>,
    /// `layout.width` words a key.
    pub(super) words: Vec<u64>,
    /// One for each leaf that is too long to pack.
    pub(super) strings: Vec<Strings>,
    /// Kept only by general layouts, for which hashing is costly.
    pub(super) hashes: Vec<u64>,
}

impl Keys {
    pub fn new(layout: Arc<Layout>) -> Self {
        let strings = vec![Strings { offsets: vec![0], data: Vec::new() }; layout.long_leaves];
        Self { layout, words: Vec::new(), strings, hashes: Vec::new() }
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.layout.width
    }

    pub fn shares_layout(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.layout, &other.layout)
    }

    pub fn reserve(&mut self, total: usize) {
        self.words.reserve_exact(total.saturating_sub(self.len()) * self.layout.width);
    }

    pub(super) fn clear(&mut self) {
        self.words.clear();
        self.hashes.clear();
        for strings in &mut self.strings {
            strings.offsets.truncate(1);
            strings.data.clear();
        }
    }

    /// Appends keys of the same layout.
    pub fn extend(&mut self, other: &Self, rows: Selection<'_>) {
        debug_assert!(self.shares_layout(other));
        extend_rows(&mut self.words, &other.words, other.layout.width, rows);
        if self.layout.is_general() {
            extend_rows(&mut self.hashes, &other.hashes, 1, rows);
        }
        for (ours, theirs) in self.strings.iter_mut().zip(&other.strings) {
            match rows {
                Selection::Run { start, rows } => {
                    ours.extend(&theirs.offsets[start..=start + rows], &theirs.data)
                }
                Selection::Listed(rows) => {
                    ours.data.reserve(rows.iter().map(|&row| theirs.get(row as usize).len()).sum());
                    rows.iter().for_each(|&row| ours.push(theirs.get(row as usize)));
                }
            }
        }
    }

    pub fn take(&self, rows: Selection<'_>) -> Self {
        let mut taken = Self::new(self.layout.clone());
        taken.extend(self, rows);
        taken
    }

    #[inline(always)]
    pub(super) fn equal(&self, row: usize, other: &Self, other_row: usize) -> bool {
        let words = |keys: &'_ Self, row: usize| -> Range<usize> {
            row * keys.layout.width..(row + 1) * keys.layout.width
        };
        let mut same = self.layout.bits == 0
            || self.words[words(self, row)] == other.words[words(other, other_row)];
        for (ours, theirs) in self.strings.iter().zip(&other.strings) {
            same &= same_bytes(ours.get(row), theirs.get(other_row));
        }
        same
    }

    /// The bytes in use.
    pub fn size(&self) -> usize {
        let strings = self
            .strings
            .iter()
            .map(|strings| 8 * strings.offsets.capacity() + strings.data.capacity());
        8 * (self.words.capacity() + self.hashes.capacity()) + strings.sum::<usize>()
    }

    /// The bytes of each key, at least as many as it takes in an answer.
    pub fn sizes(&self) -> Vec<usize> {
        let long = |row| self.strings.iter().map(|strings| strings.get(row).len()).sum::<usize>();
        (0..self.len()).map(|row| 8 * self.layout.width + long(row)).collect()
    }
}

/// Strings of middling length are compared in three windows that overlap, as `memcmp` would branch
/// on the length.
#[inline(always)]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    const WINDOW: usize = 32;
    if a.len() != b.len() || !(WINDOW..=3 * WINDOW).contains(&a.len()) {
        return a == b;
    }
    let same = |at: usize| a[at..].first_chunk::<WINDOW>() == b[at..].first_chunk();
    let last = a.len() - WINDOW;
    same(0) & same(last / 2) & same(last)
}

fn extend_rows(ours: &mut Vec<u64>, theirs: &[u64], width: usize, rows: Selection<'_>) {
    fn gather<const WIDTH: usize>(ours: &mut Vec<u64>, theirs: &[u64], rows: &[u32]) {
        let theirs = theirs.as_chunks::<WIDTH>().0;
        ours.extend(rows.iter().flat_map(|&row| theirs[row as usize]));
    }
    match (rows, width) {
        (Selection::Run { start, rows }, _) => {
            ours.extend_from_slice(&theirs[start * width..][..rows * width])
        }
        (Selection::Listed(rows), 1) => ours.extend(rows.iter().map(|&row| theirs[row as usize])),
        (Selection::Listed(rows), 2) => gather::<2>(ours, theirs, rows),
        (Selection::Listed(rows), _) => {
            ours.reserve(rows.len() * width);
            rows.iter().for_each(|&row| ours.extend(&theirs[row as usize * width..][..width]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::same_bytes;

    /// Only keys whose hashes collide ever differ here, so random questions do not show this.
    #[test]
    fn strings_that_differ_in_any_byte_are_told_apart() {
        for length in 0..130 {
            let bytes = vec![7; length];
            assert!(
                same_bytes(&bytes, &bytes.clone()) && !same_bytes(&bytes, &vec![7; length + 1])
            );
            for place in 0..length {
                let mut other = bytes.clone();
                other[place] = 8;
                assert!(!same_bytes(&bytes, &other), "byte {place} of {length}");
            }
        }
    }
}
