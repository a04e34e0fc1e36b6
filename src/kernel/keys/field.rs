//! Where one number of a key lies in its words.

use crate::column::{compress_bits, expand_bits, vectorized};

/// Holds the numbers `base + n`, for each `n` that has no bits outside `mask`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Field {
    pub base: u64,
    pub mask: u64,
    pub word: usize,
    pub shift: u32,
}

pub(super) fn low_bits(count: u32) -> u64 {
    u64::MAX.checked_shr(64 - count).unwrap_or(0)
}

impl Field {
    pub fn bits(&self) -> u32 {
        self.mask.count_ones()
    }

    fn has_holes(&self) -> bool {
        self.mask.count_ones() + self.mask.leading_zeros() + self.mask.trailing_zeros() < 64
    }

    /// Adds a number to each key, and says whether all fit. The numbers are used up.
    pub fn pack(&self, numbers: &mut [u64], words: &mut [u64], width: usize) -> bool {
        let Self { base, mask, word, shift } = *self;
        let has_holes = self.has_holes();
        // A mask with holes belongs to text, whose base has no bits under it.
        let stray = has_holes.then(|| stray_bits(numbers, base, mask));
        if mask == 0 {
            return stray_bits(numbers, base, mask) == 0;
        }
        if has_holes {
            compress_bits(numbers, mask);
        }
        let (base, dropped) = if has_holes { (0, 0) } else { (base, mask.trailing_zeros()) };
        let used = vectorized(
            #[inline(always)]
            || {
                let mut used = 0;
                let mut put = |(word, number): (&mut u64, &u64)| {
                    let offset = number.wrapping_sub(base);
                    used |= offset;
                    *word |= offset >> dropped << shift;
                };
                match width {
                    1 => words.iter_mut().zip(&*numbers).for_each(put),
                    _ => words
                        .chunks_exact_mut(width)
                        .zip(&*numbers)
                        .for_each(|(key, n)| put((&mut key[word], n))),
                }
                used
            },
        );
        stray.unwrap_or(used & !mask) == 0
    }

    /// The number in each key.
    pub fn unpack(&self, words: &[u64], width: usize) -> Vec<u64> {
        let Self { base, mask, word, shift } = *self;
        let ones = low_bits(self.bits());
        let read = |base: u64, dropped: u32| -> Vec<u64> {
            let number = move |word: u64| ((word >> shift & ones) << dropped).wrapping_add(base);
            match width {
                1 => words.iter().copied().map(number).collect(),
                _ => words.chunks_exact(width).map(|key| number(key[word])).collect(),
            }
        };
        if !self.has_holes() {
            return read(base, mask.trailing_zeros() % 64);
        }
        let mut numbers = read(0, 0);
        expand_bits(&mut numbers, mask);
        numbers.iter_mut().for_each(|number| *number |= base);
        numbers
    }

    /// Sets each key's number to `base`.
    pub fn clear(&self, words: &mut [u64], width: usize) {
        let others = !(low_bits(self.bits()) << self.shift);
        words.chunks_exact_mut(width).for_each(|key| key[self.word] &= others);
    }
}

fn stray_bits(numbers: &[u64], base: u64, mask: u64) -> u64 {
    vectorized(
        #[inline(always)]
        || numbers.iter().fold(0, |used, number| used | number.wrapping_sub(base)) & !mask,
    )
}
