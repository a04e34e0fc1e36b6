//! Where one value of a key lies in its words.

use crate::column::{ScalarColumn, Selection, compress_bits, expand_bits, vectorized};

/// Holds the values `base + n`, for each `n` that has no bits outside `mask`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BitField {
    pub base: u64,
    pub mask: u64,
    pub word: usize,
    pub shift: u32,
}

pub(super) fn low_bits(count: u32) -> u64 {
    u64::MAX.checked_shr(64 - count).unwrap_or(0)
}

impl BitField {
    pub fn bits(&self) -> u32 {
        self.mask.count_ones()
    }

    fn has_holes(&self) -> bool {
        self.mask.count_ones() + self.mask.leading_zeros() + self.mask.trailing_zeros() < 64
    }

    /// Adds a value to this field's word of each key, and says whether all fit. The values are
    /// used up.
    pub fn pack(&self, values: &mut [u64], words: &mut [u64]) -> bool {
        let Self { base, mask, .. } = *self;
        if mask == 0 {
            return stray_bits(values, base, mask) == 0;
        }
        if self.has_holes() {
            let fits = stray_bits(values, base, mask) == 0;
            // Such a mask belongs to text, whose base has no bits under it.
            compress_bits(values, mask);
            let gathered = Self { base: 0, mask: low_bits(self.bits()), ..*self };
            return fits && gathered.pack(values, words);
        }
        self.pack_numbers(values, words)
    }

    /// As `pack`, for a mask with no holes.
    pub fn pack_numbers<T: Copy + Into<u64>>(&self, values: &[T], words: &mut [u64]) -> bool {
        let (mut packer, mask) = (self.packer(), self.mask);
        vectorized(
            #[inline(always)]
            move || {
                words
                    .iter_mut()
                    .zip(values)
                    .for_each(|(word, &value)| packer.put(word, value.into()));
                packer.used & !mask == 0
            },
        )
    }

    /// As `pack`, straight from the rows of a column from `start` on. The mask must have no holes.
    pub fn pack_codes(&self, codes: &ScalarColumn, start: usize, words: &mut [u64]) -> bool {
        let mut packer = self.packer();
        let mask = self.mask;
        vectorized(
            #[inline(always)]
            move || {
                codes.zip(start, words, |word, code| packer.put(word, code));
                packer.used & !mask == 0
            },
        )
    }

    fn packer(&self) -> Packer {
        Packer {
            base: self.base,
            dropped: self.mask.trailing_zeros() % 64,
            shift: self.shift,
            used: 0,
        }
    }

    /// The value in each key.
    pub fn unpack(&self, words: &[u64], width: usize) -> Vec<u64> {
        let Self { base, mask, word, shift } = *self;
        if mask == 0 {
            return vec![base; words.len() / width];
        }
        let ones = low_bits(self.bits());
        let read = |base: u64, dropped: u32| {
            let value = move |word: u64| ((word >> shift & ones) << dropped).wrapping_add(base);
            // With a constant width, the loop is vectorized.
            let all = Selection::all(words.len() / width);
            match (width, word) {
                (1, _) => all.convert(words, value),
                (2, 0) => all.convert(words.as_chunks().0, |[word, _]| value(word)),
                (2, _) => all.convert(words.as_chunks().0, |[_, word]| value(word)),
                _ => words.chunks_exact(width).map(|key| value(key[word])).collect(),
            }
        };
        if !self.has_holes() {
            return read(base, mask.trailing_zeros() % 64);
        }
        let mut values = read(0, 0);
        expand_bits(&mut values, mask);
        values.iter_mut().for_each(|value| *value |= base);
        values
    }

    /// Sets each key's value to `base`.
    pub fn clear(&self, words: &mut [u64], width: usize) {
        let others = !(low_bits(self.bits()) << self.shift);
        words.chunks_exact_mut(width).for_each(|key| key[self.word] &= others);
    }
}

struct Packer {
    base: u64,
    dropped: u32,
    shift: u32,
    /// The bits that any value had above the base.
    used: u64,
}

impl Packer {
    #[inline(always)]
    fn put(&mut self, word: &mut u64, value: u64) {
        let offset = value.wrapping_sub(self.base);
        self.used |= offset;
        *word |= offset >> self.dropped << self.shift;
    }
}

fn stray_bits(values: &[u64], base: u64, mask: u64) -> u64 {
    vectorized(
        #[inline(always)]
        || values.iter().fold(0, |used, value| used | value.wrapping_sub(base)) & !mask,
    )
}
