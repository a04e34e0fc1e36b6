//! Any string as a *head* of two words, so that one long string costs only its own row.
//!
//! | String | First word | Second word |
//! |---|---|---|
//! | up to 15 bytes | bytes 0 to 7 | bytes 8 to 14, and the length in the top byte |
//! | longer | a seeded digest of all its bytes | the top bit, and the length |
//! | null | 0 | the second bit from the top |
//!
//! Short strings are equal if their heads are. Long ones whose heads are equal almost surely are,
//! and a comparison then makes it certain.

use std::ops::Range;

use arrow::array::OffsetSizeTrait;
use arrow::buffer::Buffer;

use super::byte_column::{ByteColumn, Padded};
use super::hashing::SEEDS;
use super::long::{LEAST_LONG, digest};
use super::runs::{filled_rows, has_runs_longer_than, longer_than, run_length};
use super::selection::{RowList, Selection};
use super::simd::{masked, read_ahead, read_ahead_of, vectorized};

pub(crate) type Head = [u64; 2];

pub(crate) const MOST_INLINE: usize = LEAST_LONG - 1;
pub(crate) const NULL_HEAD: Head = [0, 1 << 62];
const LONG: u64 = 1 << 63;

#[inline(always)]
pub(crate) fn is_long(second: u64) -> bool {
    second & LONG != 0
}

/// The length of a head's string; 0 for a null.
#[inline(always)]
pub(crate) fn head_length(second: u64) -> usize {
    (if is_long(second) { second & !LONG } else { second >> 56 & 15 }) as usize
}

/// The head of a string of at most 15 bytes, from its two words with zeros past its end.
#[inline(always)]
pub(crate) fn inline_head(first: u64, second: u64, length: u64) -> Head {
    [first, second | length << 56]
}

/// For each length up to 15, the bits of 16 bytes that are the string's, and what is added to them.
/// The last entry is for all longer strings.
static BY_LENGTH: [[Head; 2]; 17] = {
    let mut table = [[[0, 0], [0, LONG]]; 17];
    let mut length = 0;
    while length <= MOST_INLINE {
        let kept = (1_u128 << (8 * length)) - 1;
        table[length] = [[kept as u64, (kept >> 64) as u64], [0, (length as u64) << 56]];
        length += 1;
    }
    table
};

/// The head of a short string that `bytes` begin with, and for a long one only the mark of that.
#[inline(always)]
fn head_from(bytes: [u8; 16], length: usize) -> Head {
    let [kept, added] = BY_LENGTH[length.min(MOST_INLINE + 1)];
    masked(bytes, kept, added)
}

#[inline(always)]
fn head_of(string: Padded<'_>) -> Head {
    #[cold]
    fn at_the_end(rest: &[u8]) -> [u8; 16] {
        std::array::from_fn(|place| rest.get(place).copied().unwrap_or(0))
    }
    match string.rest.first_chunk() {
        Some(&bytes) => head_from(bytes, string.len),
        None => head_from(at_the_end(string.rest), string.len),
    }
}

/// Where the heads of some rows lie: in two of each row's `width` words, from `word` on.
#[derive(Clone, Copy)]
pub(crate) struct HeadPlace {
    pub width: usize,
    pub word: usize,
}

impl HeadPlace {
    /// The place of heads that have no other words between them.
    pub const ALONE: Self = Self { width: 2, word: 0 };

    #[inline(always)]
    pub fn heads(self, words: &mut [u64]) -> impl Iterator<Item = &mut Head> {
        assert!(self.word < self.width && self.width - self.word >= 2);
        words
            .chunks_exact_mut(self.width)
            .map(move |row| row[self.word..].first_chunk_mut().expect("just checked"))
    }

    #[inline(always)]
    pub fn set(self, words: &mut [u64], row: usize, head: Head) {
        words[row * self.width + self.word..][..2].copy_from_slice(&head);
    }

    /// The rows whose strings are long.
    pub fn long_rows(self, words: &[u64]) -> Vec<u32> {
        assert!(self.word < self.width && self.width - self.word >= 2);
        let mut long = RowList::default();
        vectorized(
            #[inline(always)]
            || {
                for (part, words) in words.chunks(64 * self.width).enumerate() {
                    let tags = words.rchunks_exact(self.width).map(|row| row[self.word + 1]);
                    long.add(64 * part as u32, tags.fold(0, |bits, tag| bits << 1 | tag >> 63));
                }
            },
        );
        long.into_rows()
    }
}

/// The strings of some rows that were too long for their heads.
#[derive(Default)]
pub(crate) struct LongRows {
    pub rows: Vec<u32>,
    /// If any is long, an entry for each row: where in `bytes` its string starts, or 0 if it is
    /// short. A run of one string has one origin, which proves them equal without another look.
    pub origins: Vec<usize>,
    pub bytes: Buffer,
}

/// Reads the heads of strings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HeadReader {
    /// The bits of a digest that are kept. Tests keep few, so that long strings collide.
    pub digest_mask: u64,
}

impl HeadReader {
    /// The heads of some rows.
    pub fn read(self, column: &ByteColumn, rows: Selection<'_>) -> (Vec<Head>, LongRows) {
        let mut heads = vec![[0; 2]; rows.len()];
        let long = self.write(column, rows, heads.as_flattened_mut(), HeadPlace::ALONE);
        (heads, long)
    }

    /// Like `read`, into the words of as many rows.
    pub fn write(
        self,
        column: &ByteColumn,
        rows: Selection<'_>,
        out: &mut [u64],
        place: HeadPlace,
    ) -> LongRows {
        let has_runs = has_runs_longer_than(MOST_INLINE, column, rows);
        let filled = filled_rows(column, rows);
        let long = match (column, rows) {
            _ if let Some(filled) = filled => write_filled(column, rows, &filled, out, place),
            (ByteColumn::Short(ends, data), Selection::Run { start, rows }) if has_runs => {
                return self.write_runs(&ends[start..=start + rows], data, out, place);
            }
            (ByteColumn::Long(ends, data), Selection::Run { start, rows }) if has_runs => {
                return self.write_runs(&ends[start..=start + rows], data, out, place);
            }
            (ByteColumn::Short(ends, data), Selection::Run { start, rows }) => {
                write_adjacent(&ends[start..=start + rows], data, out, place)
            }
            (ByteColumn::Long(ends, data), Selection::Run { start, rows }) => {
                write_adjacent(&ends[start..=start + rows], data, out, place)
            }
            _ => {
                column.zip(
                    rows,
                    place.heads(out),
                    #[inline(always)]
                    |head, string| *head = head_of(string),
                );
                place.long_rows(out)
            }
        };
        if long.is_empty() {
            return LongRows::default();
        }
        let (bytes, spans) = column.spans(long.iter().map(move |&place| rows.row(place as usize)));
        let mut long = LongRows { rows: long, origins: vec![0; rows.len()], bytes };
        self.write_long(&mut long, &spans, has_runs, out, place);
        long
    }

    fn write_long(
        self,
        long: &mut LongRows,
        spans: &[Range<usize>],
        has_runs: bool,
        out: &mut [u64],
        place: HeadPlace,
    ) {
        let (bytes, origins) = (long.bytes.as_slice(), long.origins.as_mut_slice());
        let seeds = SEEDS.strings;
        let (mut head, mut last) = (NULL_HEAD, 0..0);
        let strings = long.rows.iter().zip(spans);
        let mut put = move |row: u32, head: Head, origin: usize| {
            place.set(out, row as usize, head);
            origins[row as usize] = origin;
        };
        if !has_runs {
            return vectorized(
                #[inline(always)]
                move || {
                    for (&row, span) in strings {
                        put(row, self.long_head(&bytes[span.clone()], &seeds), span.start);
                    }
                },
            );
        }
        for (&row, span) in strings {
            if bytes[span.clone()] != bytes[last.clone()] {
                (head, last) = (self.long_head(&bytes[span.clone()], &seeds), span.clone());
            }
            put(row, head, last.start);
        }
    }

    /// As `write`, a run of equal strings at a time, for the strings that `ends` bound.
    fn write_runs<O: OffsetSizeTrait + Into<i64>>(
        self,
        ends: &[O],
        data: &Buffer,
        out: &mut [u64],
        place: HeadPlace,
    ) -> LongRows {
        let rows = ends.len() - 1;
        let (mut long, mut origins) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        while origins.len() < rows {
            let start = origins.len();
            let string = Padded::between(data, ends[start], ends[start + 1]);
            let end = start + run_length(&ends[start..], data);
            let (head, origin) = if string.len > MOST_INLINE {
                long.extend(start as u32..end as u32);
                (self.long_head(string.bytes(), &SEEDS.strings), ends[start].as_usize())
            } else {
                (head_of(string), 0)
            };
            let run = &mut out[start * place.width..end * place.width];
            place.heads(run).for_each(|each| *each = head);
            origins.resize(end, origin);
        }
        LongRows { rows: long, origins, bytes: data.clone() }
    }

    #[inline(always)]
    fn long_head(self, string: &[u8], seeds: &[u64; 8]) -> Head {
        // Only what lies under a null has fewer bytes than it claims.
        if string.len() <= MOST_INLINE {
            return NULL_HEAD;
        }
        read_ahead(string, 0);
        [digest(string, seeds) & self.digest_mask, LONG | string.len() as u64]
    }
}

/// Writes the heads of rows that are all empty except at the `filled` places, and lists the long
/// ones.
fn write_filled(
    column: &ByteColumn,
    rows: Selection<'_>,
    filled: &[u32],
    out: &mut [u64],
    place: HeadPlace,
) -> Vec<u32> {
    match place.width {
        2 => out.fill(0),
        _ => place.heads(out).for_each(|head| *head = [0; 2]),
    }
    let listed = Vec::from_iter(filled.iter().map(|&at| rows.row(at as usize) as u32));
    let (mut long, mut count) = (vec![0; filled.len()], 0);
    column.zip(
        Selection::Listed(&listed),
        filled.iter(),
        #[inline(always)]
        |&at, string| {
            place.set(out, at as usize, head_of(string));
            long[count] = at;
            count += usize::from(string.len > MOST_INLINE);
        },
    );
    long.truncate(count);
    long
}

/// Writes the heads of the short strings that `ends` bound, and lists the others.
#[inline(never)]
fn write_adjacent<O: OffsetSizeTrait + Into<i64>>(
    ends: &[O],
    data: &[u8],
    out: &mut [u64],
    place: HeadPlace,
) -> Vec<u32> {
    let long = longer_than(MOST_INLINE, ends);
    if long.len() == ends.len() - 1 {
        return long;
    }
    let done = write_in_eights(ends, data, out, place);
    for (head, ends) in place.heads(&mut out[done * place.width..]).zip(ends[done..].windows(2)) {
        let string = Padded::between(data, ends[0], ends[1]);
        *head = head_of(string);
    }
    long
}

/// Writes heads eight at a time, and says how many. It leaves the last few of a buffer, which
/// cannot be read past their ends.
#[inline(never)]
fn write_in_eights<O: OffsetSizeTrait + Into<i64>>(
    ends: &[O],
    data: &[u8],
    out: &mut [u64],
    place: HeadPlace,
) -> usize {
    #[inline(always)]
    fn write<O: Copy + Into<i64>>(
        ends: &[O],
        data: &[u8],
        out: &mut [u64],
        place: HeadPlace,
    ) -> usize {
        let (mut from, mut done) = (ends[0].into() as usize, 0);
        for (ends, out) in
            ends[1..].as_chunks::<8>().0.iter().zip(out.chunks_exact_mut(8 * place.width))
        {
            read_ahead_of(data, from, 128);
            for (row, &to) in ends.iter().enumerate() {
                let Some(&bytes) = data.get(from..).and_then(<[u8]>::first_chunk) else {
                    return done;
                };
                let to = to.into() as usize;
                place.set(out, row, head_from(bytes, to - from));
                from = to;
            }
            done += 8;
        }
        done
    }
    // With a constant width, no store needs a check.
    match (place.width, place.word) {
        (2, 0) => write(ends, data, out, HeadPlace::ALONE),
        (3, 1) => write(ends, data, out, HeadPlace { width: 3, word: 1 }),
        (4, word) => write(ends, data, out, HeadPlace { width: 4, word: word.min(2) }),
        _ => write(ends, data, out, place),
    }
}
