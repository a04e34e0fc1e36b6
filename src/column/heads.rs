//! Any string as a *head* of two words, so that one long string costs only its own row.
//!
//! | String | First word | Second word |
//! |---|---|---|
//! | up to 15 bytes | bytes 0 to 7 | bytes 8 to 14, and the length in the top byte |
//! | longer | a seeded digest of all its bytes | the top bit, and the length |
//! | null | 0 | the second bit from the top |
//!
//! Short strings are equal if their heads are. Long ones whose heads are equal almost surely are,
//! and [`same_long`] then makes it certain.

use super::byte_column::{ByteColumn, Padded};
use super::hashing::{SEEDS, fold};
use super::selection::{Selection, places_where};
use super::simd::prefetch;

pub(crate) type Head = [u64; 2];

pub(crate) const MOST_INLINE: usize = 15;
pub(crate) const NULL_HEAD: Head = [0, 1 << 62];
const LONG: u64 = 1 << 63;
/// A long string is read in steps of three windows of 16 bytes. The last step's windows overlap as
/// far as they must, so all lengths up to 48 take the same instructions and no branch.
const STEP: usize = 48;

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

/// For each length up to 15, the bytes that are the string's, and what is added to the second word.
/// The last entry is for all longer strings.
static BY_LENGTH: [[u64; 4]; 17] = {
    let mut table = [[0, 0, LONG, 0]; 17];
    let mut length = 0;
    while length <= MOST_INLINE {
        let kept = (1_u128 << (8 * length)) - 1;
        table[length] = [kept as u64, (kept >> 64) as u64, (length as u64) << 56, 0];
        length += 1;
    }
    table
};

#[inline(always)]
fn windows(bytes: &[u8]) -> [u128; 3] {
    let window = |at: usize| u128::from_le_bytes(*bytes[at..].first_chunk().expect("16 bytes"));
    let last = bytes.len() - 16;
    [window(0), window(last / 2), window(last)]
}

#[inline(always)]
fn digest(bytes: &[u8], seeds: &[u64; 6]) -> u64 {
    let mut lanes = [seeds[3], seeds[4], seeds[5]];
    let mut absorb = |step: &[u8]| {
        for ((lane, seed), window) in lanes.iter_mut().zip(seeds).zip(windows(step)) {
            *lane = fold(window as u64 ^ seed, (window >> 64) as u64 ^ *lane);
        }
    };
    let last = bytes.len().saturating_sub(STEP);
    let mut at = 0;
    while at < last {
        absorb(&bytes[at..at + STEP]);
        at += STEP;
    }
    absorb(&bytes[last..]);
    lanes[0] ^ lanes[1] ^ lanes[2]
}

/// Whether two strings of one length, over 15 bytes, are equal.
#[inline(always)]
pub(crate) fn same_long(a: &[u8], b: &[u8]) -> bool {
    let b = &b[..a.len()];
    let difference = |a: &[u8], b: &[u8]| {
        windows(a).into_iter().zip(windows(b)).fold(0, |all, (a, b)| all | (a ^ b))
    };
    let last = a.len().saturating_sub(STEP);
    let mut differences = difference(&a[last..], &b[last..]);
    let mut at = 0;
    while at < last {
        differences |= difference(&a[at..at + STEP], &b[at..at + STEP]);
        at += STEP;
    }
    differences == 0
}

/// Reads the heads of strings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HeadReader {
    /// The bits of a digest that are kept. Tests keep few, so that long strings collide.
    pub digest_mask: u64,
}

impl HeadReader {
    /// Writes each selected row's head at the start of its `stride` words of `out`.
    ///
    /// `origins` is left empty if no string is long. Otherwise it has an entry a row, which for a
    /// long string is a row of the column that has it. In a run of one long string that is the
    /// run's first row, so equal origins prove equal strings without a look at their bytes.
    pub fn read(
        self,
        column: &ByteColumn,
        rows: Selection<'_>,
        out: &mut [u64],
        stride: usize,
        origins: &mut Vec<usize>,
    ) {
        let mut all = 0;
        column.zip(
            rows,
            out.chunks_mut(stride),
            #[inline(always)]
            |out, string| {
                let bytes = u128::from_le_bytes(string.load());
                let [first, second, tag, _] = BY_LENGTH[string.len.min(MOST_INLINE + 1)];
                out[..2]
                    .copy_from_slice(&[bytes as u64 & first, (bytes >> 64) as u64 & second | tag]);
                all |= tag;
                read_ahead(string);
            },
        );
        origins.clear();
        if is_long(all) {
            origins.resize(rows.len(), 0);
            self.read_long(column, rows, out, stride, origins);
        }
    }

    fn read_long(
        self,
        column: &ByteColumn,
        rows: Selection<'_>,
        out: &mut [u64],
        stride: usize,
        origins: &mut [usize],
    ) {
        let places = places_where(out.chunks(stride).take(rows.len()).map(|head| is_long(head[1])));
        let string = |place: u32| column.value(rows.row(place as usize));
        // Looking for runs where there are none would be a branch that often goes wrong.
        let sample = places.windows(2).step_by(places.len() / 8 + 1);
        let has_runs = 2 * sample.clone().filter(|pair| string(pair[0]) == string(pair[1])).count()
            > sample.len();
        let seeds = SEEDS.strings;
        let mut last: (&[u8], Head, usize) = (&[], NULL_HEAD, 0);
        for &place in &places {
            let bytes = string(place);
            let place = place as usize;
            if bytes.len() <= MOST_INLINE {
                // Only what lies under a null has fewer bytes than it claims.
                last = (&[], NULL_HEAD, 0);
            } else if !(has_runs && bytes.len() == last.0.len() && same_long(bytes, last.0)) {
                let head = [digest(bytes, &seeds) & self.digest_mask, LONG | bytes.len() as u64];
                last = (bytes, head, rows.row(place));
            }
            out[place * stride..][..2].copy_from_slice(&last.1);
            origins[place] = last.2;
        }
    }
}

/// The processor's own guess at what is read next stops at the end of each page.
#[inline(always)]
fn read_ahead(string: Padded<'_>) {
    prefetch(string.rest, 2048);
}

#[cfg(test)]
mod tests {
    use super::{SEEDS, digest, same_long};

    /// Only strings whose digests collide are ever found to differ, and few random ones do.
    #[test]
    fn long_strings_that_differ_in_any_byte_are_told_apart() {
        for length in 16..200 {
            let bytes = vec![7; length];
            assert!(same_long(&bytes, &bytes.clone()));
            for place in 0..length {
                let mut other = bytes.clone();
                other[place] = 8;
                assert!(!same_long(&bytes, &other), "byte {place} of {length}");
                assert_ne!(digest(&bytes, &SEEDS.strings), digest(&other, &SEEDS.strings));
            }
        }
    }
}
