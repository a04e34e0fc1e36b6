//! Finds the numbers of strings in a view, with no lock.
//!
//! Rows go through short passes: they are framed in windows, hashed, and compared with the one entry that
//! their hash most likely has. Where the entries outgrow the cache, two more passes ask for what the
//! comparison will read. The few rows that are left are searched for.

use std::hint::select_unpredictable;

use arrow::array::OffsetSizeTrait;

use super::table::{HEADER, Index};
use super::windows::{HASHER, Hasher, MOST_LANES, WIDEST, Window};
use crate::column::byte_column::ByteColumn;
use crate::column::lanes::{LANE, LaneWork, Lanes, Stretches, with_lanes};
use crate::column::selection::Selection;
use crate::column::simd::{prefetch, read_ahead_of};

/// Rows that go through the passes together. What they ask for stays in the nearest cache.
const PART: usize = 64;
/// The window's width is chosen from a sample of this many strings, of which one may be longer. If
/// most are longer than the widest window, all rows are searched for.
const SAMPLE: usize = 32;

/// A row whose string is not in the view.
pub struct Unknown<'a> {
    pub place: usize,
    pub hash: u32,
    pub string: &'a [u8],
}

pub struct Lookup<'a, 'b> {
    pub index: Index<'b>,
    pub hash_mask: u32,
    /// Whether the entries that rows need are mostly in the cache.
    pub is_cached: bool,
    pub column: &'a ByteColumn,
    pub rows: Selection<'b>,
    pub numbers: &'b mut [u32],
}

impl<'a> Lookup<'a, '_> {
    /// Writes the number of each row's string, and returns the rows that it could not.
    pub fn finish(mut self) -> Vec<Unknown<'a>> {
        let sample = (0..self.rows.len()).step_by(self.rows.len() / SAMPLE + 1);
        let lengths = sample.map(|place| self.column.padded(self.rows.row(place)).len);
        let mut lengths = Vec::from_iter(lengths);
        lengths.sort_unstable();
        let second_longest =
            lengths.get(lengths.len().saturating_sub(2)).map_or(0, |&length| length);
        let missed = match (second_longest + second_longest / 8).div_ceil(LANE) {
            _ if lengths.get(lengths.len() / 4) > Some(&WIDEST) => {
                (0..self.rows.len() as u32).collect()
            }
            ..=1 => with_lanes(Through::<1>(&mut self)),
            2 => with_lanes(Through::<2>(&mut self)),
            3 => with_lanes(Through::<3>(&mut self)),
            _ => with_lanes(Through::<MOST_LANES>(&mut self)),
        };
        with_lanes(Search(self, missed))
    }
}

struct Search<'a, 'b>(Lookup<'a, 'b>, Vec<u32>);

impl<'a> LaneWork for Search<'a, '_> {
    type Output = Vec<Unknown<'a>>;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Vec<Unknown<'a>> {
        let Self(Lookup { index, hash_mask, column, rows, numbers, .. }, missed) = self;
        let (hasher, mut unknown) = (&*HASHER, Vec::new());
        let mut part = Vec::with_capacity(PART);
        for places in missed.chunks(PART) {
            for place in places.iter().map(|&place| place as usize) {
                let padded = column.padded(rows.row(place));
                let string = padded.bytes();
                let hash = hasher.hash(lanes, padded.rest, string.len()) & hash_mask;
                index.prefetch_slot(hash);
                part.push(Unknown { place, hash, string });
            }
            for row in &part {
                let start = index.better_guess(row.hash);
                let lines = (0..HEADER + row.string.len().min(2 * WIDEST)).step_by(64);
                lines.for_each(|line| prefetch(index.entries, start + line));
            }
            for row in part.drain(..) {
                match index.search(row.hash, row.string) {
                    Ok(number) => numbers[row.place] = number,
                    Err(_) => unknown.push(row),
                }
            }
        }
        unknown
    }
}

/// Gives the places of the rows that windows of `N` lanes do not settle.
struct Through<'l, 'a, 'b, const N: usize>(&'l mut Lookup<'a, 'b>);

impl<const N: usize> LaneWork for Through<'_, '_, '_, N> {
    type Output = Vec<u32>;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Vec<u32> {
        let Lookup { index, hash_mask, is_cached, column, rows, ref mut numbers } = *self.0;
        let (hasher, mut part, mut missed) = (&*HASHER, Part::<N>::new(), Vec::new());
        for (numbers, first) in numbers.chunks_mut(PART).zip((0..).step_by(PART)) {
            part.frame(column, rows.part(first..first + numbers.len()));
            let mut leads = part.hashes(lanes, hasher, numbers.len());
            let leads = &mut leads[..numbers.len()];
            leads.iter_mut().for_each(|hash| *hash &= hash_mask);
            let mut wrong = if is_cached {
                part.confirm(lanes, hasher, index, leads, |hash| index.first_guess(hash), numbers)
            } else {
                leads.iter().for_each(|&hash| index.prefetch_slot(hash));
                for lead in leads.iter_mut() {
                    let start = index.better_guess(*lead);
                    for line in 0..=N.div_ceil(2) {
                        prefetch(index.entries, start + (64 * line).min(HEADER + N * LANE - 1));
                    }
                    *lead = start as u32;
                }
                part.confirm(lanes, hasher, index, leads, |start| start as usize, numbers)
            };
            while wrong != 0 {
                missed.push(first as u32 + wrong.trailing_zeros());
                wrong &= wrong - 1;
            }
        }
        missed
    }
}

/// The length of a string that its window does not hold. No entry has it.
const UNFIT: u32 = u32::MAX - 1;

/// Some rows' strings, each in its window.
struct Part<'a, const N: usize> {
    windows: [&'a Window<N>; PART],
    lengths: [u32; PART],
}

impl<'a, const N: usize> Part<'a, N> {
    #[inline(always)]
    fn new() -> Self {
        Self { windows: [&[[0; LANE]; N]; PART], lengths: [UNFIT; PART] }
    }

    #[inline(always)]
    fn frame(&mut self, column: &'a ByteColumn, rows: Selection<'_>) {
        let is_done = match (column, rows) {
            (ByteColumn::Short(ends, data), Selection::Run { start, rows: PART }) => {
                self.frame_adjacent(&ends[start..], data)
            }
            (ByteColumn::Long(ends, data), Selection::Run { start, rows: PART }) => {
                self.frame_adjacent(&ends[start..], data)
            }
            _ => false,
        };
        if !is_done {
            column.zip(
                rows,
                self.windows.iter_mut().zip(&mut self.lengths),
                #[inline(always)]
                |(window, length), string| match Stretches::new(string.rest) {
                    Some(windows) => (*window, *length) = (windows.at(0), Self::fitted(string.len)),
                    None => *length = UNFIT,
                },
            );
        }
    }

    #[inline(always)]
    fn fitted(length: usize) -> u32 {
        select_unpredictable(length <= N * LANE, length as u32, UNFIT)
    }

    /// Frames adjacent strings, and says whether it could. It cannot near the end of a buffer.
    #[inline(always)]
    fn frame_adjacent<O: OffsetSizeTrait>(&mut self, ends: &[O], data: &'a [u8]) -> bool {
        let ends: &[O; PART + 1] = ends.first_chunk().expect("the part is of its rows");
        let end = |place: usize| ends[place].as_usize();
        let Some(windows) = Stretches::new(data).filter(|windows| end(PART) <= windows.last())
        else {
            return false;
        };
        read_ahead_of(ends, 0, PART);
        for place in 0..PART {
            self.windows[place] = windows.at(end(place));
        }
        for place in 0..PART {
            self.lengths[place] = Self::fitted((ends[place + 1] - ends[place]).as_usize());
        }
        true
    }

    /// The hashes of the first `count` strings. The entries after those mean nothing.
    #[inline(always)]
    fn hashes(&self, lanes: impl Lanes, hasher: &Hasher, count: usize) -> [u32; PART] {
        let mut hashes = [[0; 4]; PART / 4];
        let fours = self.windows.as_chunks::<4>().0.iter().zip(self.lengths.as_chunks::<4>().0);
        for ((windows, lengths), out) in fours.zip(&mut hashes).take(count.div_ceil(4)) {
            let mut sums = [[0; 4]; 4];
            for place in 0..4 {
                // A line holds two of the narrowest windows.
                if N > 1 || place % 2 == 0 {
                    read_ahead_of(windows[place], 0, N);
                }
                sums[place] = hasher.sums(lanes, windows[place], lengths[place] as u8);
            }
            *out = lanes.hashes(sums);
        }
        bytemuck::cast(hashes)
    }

    /// Writes the number of the entry that each lead (a likely match, found by hash) points to, and sets a
    /// bit where the entry holds another string.
    #[inline(always)]
    fn confirm(
        &self,
        lanes: impl Lanes,
        hasher: &Hasher,
        index: Index<'_>,
        leads: &[u32],
        start: impl Fn(u32) -> usize,
        numbers: &mut [u32],
    ) -> u64 {
        let entries = index.entries::<N>();
        let mut wrong = 0;
        for place in 0..numbers.len().min(leads.len()).min(PART) {
            let (length, start) = (self.lengths[place], start(leads[place]));
            if let Some((its_length, number, window)) = entries(start)
                && its_length == length
                && lanes.agree(window, self.windows[place], hasher.mask(length as u8))
            {
                numbers[place] = number;
            } else {
                std::hint::cold_path();
                wrong |= 1 << place;
            }
        }
        wrong
    }
}
