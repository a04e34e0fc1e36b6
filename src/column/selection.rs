//! The rows of a column that a block covers.

use std::borrow::Cow;
use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use super::simd::{read_ahead_of, vectorized};

#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    Run { start: usize, rows: usize },
    Listed(&'a [u32]),
}

impl From<Range<usize>> for Selection<'_> {
    fn from(rows: Range<usize>) -> Self {
        Self::Run { start: rows.start, rows: rows.len() }
    }
}

impl Selection<'_> {
    pub fn all(rows: usize) -> Self {
        Self::Run { start: 0, rows }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Run { rows, .. } => rows,
            Self::Listed(rows) => rows.len(),
        }
    }

    /// The rows at these places of the selection.
    pub fn part(self, places: Range<usize>) -> Self {
        match self {
            Self::Run { start, .. } => {
                Self::Run { start: start + places.start, rows: places.len() }
            }
            Self::Listed(rows) => Self::Listed(&rows[places]),
        }
    }

    /// The row at a place in the selection.
    #[inline(always)]
    pub fn row(self, place: usize) -> usize {
        match self {
            Self::Run { start, .. } => start + place,
            Self::Listed(rows) => rows[place] as usize,
        }
    }

    /// The result of `read` for each selected row number.
    #[inline]
    pub fn map<T>(self, mut read: impl FnMut(usize) -> T) -> Vec<T> {
        match self {
            Self::Run { start, rows } => (start..start + rows).map(read).collect(),
            Self::Listed(rows) => rows.iter().map(|&row| read(row as usize)).collect(),
        }
    }

    /// The selected values, without a copy if they are adjacent.
    pub fn pick<T: Copy>(self, values: &[T]) -> Cow<'_, [T]> {
        match self {
            Self::Run { start, rows } => Cow::Borrowed(&values[start..start + rows]),
            Self::Listed(_) => Cow::Owned(self.map(|row| values[row])),
        }
    }

    /// The selected values, each converted.
    #[inline]
    #[expect(
        unsafe_code,
        reason = "zeroing the results first adds a twentieth to simple questions"
    )]
    pub fn convert<N: Copy, T>(self, values: &[N], to: impl Fn(N) -> T) -> Vec<T> {
        let mut converted = Vec::with_capacity(self.len());
        let out = &mut converted.spare_capacity_mut()[..self.len()];
        match self {
            Self::Run { start, .. } => vectorized(
                #[inline(always)]
                || zip_ahead(out, &values[start..], |out, value| _ = out.write(to(value))),
            ),
            Self::Listed(rows) => {
                for (rows, out) in rows.chunks(64).zip(out.chunks_mut(64)) {
                    read_ahead_of(values, rows[0] as usize, 64);
                    zip_unrolled(rows, out, |out, &row| _ = out.write(to(values[row as usize])));
                }
            }
        }
        // SAFETY: either loop has written all of `out`, or has panicked for want of a value.
        unsafe { converted.set_len(self.len()) };
        converted
    }
}

/// The places up to `count` in short ranges. Later `values` are prefetched before each range.
#[inline(always)]
pub(crate) fn reading_ahead<V>(values: &[V], count: usize) -> impl Iterator<Item = Range<usize>> {
    const STEP: usize = 128;
    (0..count).step_by(STEP).map(move |start| {
        read_ahead_of(values, start, STEP);
        start..count.min(start + STEP)
    })
}

/// Calls `visit` on each of `out` with the value at its place.
#[inline(always)]
pub(crate) fn zip_ahead<T, V: Copy>(out: &mut [T], values: &[V], mut visit: impl FnMut(&mut T, V)) {
    for rows in reading_ahead(values, out.len()) {
        for (out, &value) in out[rows.clone()].iter_mut().zip(&values[rows]) {
            visit(out, value);
        }
    }
}

/// A bit for each of up to 64 items, set where it passes the test.
#[inline(always)]
pub(crate) fn bits_where<T>(items: &[T], test: impl Fn(&T) -> bool) -> u64 {
    bits_of(items.iter().map(test))
}

#[inline(always)]
pub(crate) fn bits_of(tests: impl Iterator<Item = bool>) -> u64 {
    let mut flags = [0_u8; 64];
    flags.iter_mut().zip(tests).for_each(|(flag, holds)| *flag = holds.into());
    // The multiplication moves each byte's low bit into the top byte.
    let byte =
        |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, flags| bits << 8 | byte(flags))
}

/// As `bits_of`, for tests of several words each, which do not vectorize well.
#[inline(always)]
pub(crate) fn bits_in_turn(tests: impl DoubleEndedIterator<Item = bool>) -> u64 {
    // A `fold` is not always inlined, and would then lose the wide instructions.
    let mut bits = 0;
    for holds in tests.rev() {
        bits = 2 * bits + u64::from(holds);
    }
    bits
}

/// The places at which a test holds, listed with no branch that depends on it.
#[inline(always)]
pub(crate) fn places_where(mut tests: impl ExactSizeIterator<Item = bool>) -> Vec<u32> {
    let mut places = RowList::default();
    vectorized(
        #[inline(always)]
        || {
            for first in (0..tests.len() as u32).step_by(64) {
                places.add(first, bits_of(tests.by_ref()));
            }
        },
    );
    places.into_rows()
}

/// As [`places_where`], for a test of adjacent items, which is vectorized.
#[inline(always)]
pub(crate) fn rows_where<T>(items: &[T], test: impl Fn(&T) -> bool + Copy) -> Vec<u32> {
    let mut places = RowList::default();
    vectorized(
        #[inline(always)]
        || {
            let (parts, rest) = items.as_chunks::<64>();
            for (part, first) in parts.iter().zip((0..).step_by(64)) {
                places.add(first, bits_where(part, test));
            }
            places.add(64 * parts.len() as u32, bits_where(rest, test));
        },
    );
    places.into_rows()
}

/// The places of each byte's set bits.
static SET_BITS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut at = 0;
    while at < 256 * 8 {
        let byte = at / 8;
        let bit = at % 8;
        table[byte][(byte as u32 & ((1 << bit) - 1)).count_ones() as usize] = bit as u8;
        at += 1;
    }
    table
};

/// Row numbers, listed from bits with no branch that depends on them.
#[derive(Default)]
pub(crate) struct RowList {
    room: Vec<u32>,
    len: usize,
}

impl RowList {
    pub fn rows(&self) -> &[u32] {
        &self.room[..self.len]
    }

    pub fn into_rows(mut self) -> Vec<u32> {
        self.room.truncate(self.len);
        self.room
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Adds `first + n` for each bit `n` that is set.
    #[inline(always)]
    pub fn add(&mut self, first: u32, bits: u64) {
        if bits == 0 {
            return;
        }
        if self.room.len() < self.len + 128 {
            self.room.resize(4 * self.len + 256, 0);
        }
        let room = &mut self.room[self.len..][..128];
        for (byte, bit) in bits.to_le_bytes().into_iter().zip((0..).step_by(8)) {
            let before = (bits & ((1 << bit) - 1)).count_ones() as usize;
            let rows = SET_BITS[usize::from(byte)].map(|place| first + bit + u32::from(place));
            room[before..before + 8].copy_from_slice(&rows);
        }
        self.len += bits.count_ones() as usize;
    }
}

/// The rows of a range whose bits are set, counted from its start.
pub(crate) fn set_rows(bits: &BooleanBuffer, rows: Range<usize>) -> Vec<u32> {
    let mut listed = RowList::default();
    let words = bits.inner().bit_chunks(bits.offset() + rows.start, rows.len());
    vectorized(
        #[inline(always)]
        || {
            // `for_each` is too large to be sure of inlining, and would then lose the wide instructions.
            for (bits, first) in words.iter().zip((0..).step_by(64)) {
                listed.add(first, bits);
            }
            listed.add(64 * words.chunk_len() as u32, words.remainder_bits());
        },
    );
    listed.into_rows()
}

/// Fills `out` from the first of `items`, eight to a turn of the loop, which for a body of two or
/// three instructions nearly halves the time.
#[inline(always)]
pub(crate) fn map_unrolled<T, U>(items: &[T], out: &mut [U], map: impl Fn(&T) -> U) {
    zip_unrolled(
        items,
        out,
        #[inline(always)]
        |out, item| *out = map(item),
    );
}

#[inline(always)]
pub(crate) fn zip_unrolled<T, U>(items: &[T], out: &mut [U], visit: impl Fn(&mut U, &T)) {
    let (rounds, rest) = items[..out.len()].as_chunks::<8>();
    let (out, last) = out.as_chunks_mut::<8>();
    for (items, out) in rounds.iter().zip(out) {
        for place in 0..8 {
            visit(&mut out[place], &items[place]);
        }
    }
    rest.iter().zip(last).for_each(|(item, out)| visit(out, item));
}
