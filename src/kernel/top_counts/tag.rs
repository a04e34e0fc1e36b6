//! What stands for rows or a group while a limit decides whether to read them.

use std::ops::Range;

use crate::kernel::strategy::MOST_TAGGED_RUN;

/// A run of rows with one key, or a group.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub struct Tag {
    /// Bits of the key's route that do not decide its partition.
    pub bits: u32,
    first_row: u16,
    /// The most that it adds to a count, and in the top bit whether it may win a tie at 1.
    weight: u16,
}

impl Tag {
    pub const MOST_WEIGHT: u16 = MOST_TAGGED_RUN;

    #[inline(always)]
    pub fn new(route: u64, first_row: u32, weight: u64) -> Self {
        let weight = weight.min(Self::MOST_WEIGHT.into()) as u16;
        Self { bits: Self::bits_of(route), first_row: first_row as u16, weight }
    }

    #[inline(always)]
    pub fn winning_ties(self) -> Self {
        Self { weight: self.weight | !Self::MOST_WEIGHT, ..self }
    }

    #[inline(always)]
    pub fn bits_of(route: u64) -> u32 {
        (route >> 24) as u32
    }

    #[inline(always)]
    pub fn weight(self) -> u16 {
        self.weight & Self::MOST_WEIGHT
    }

    #[inline(always)]
    pub fn may_win_tie(self) -> bool {
        self.weight > Self::MOST_WEIGHT
    }

    pub(super) fn rows(self) -> Range<u32> {
        u32::from(self.first_row)..u32::from(self.first_row) + u32::from(self.weight())
    }
}
