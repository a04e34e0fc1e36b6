//! *Leaves*: the flat columns, of codes or of byte strings, that keys are packed from.

use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::{Array, LargeBinaryArray, OffsetSizeTrait};
use arrow::buffer::NullBuffer;

use super::bit_field::low_bits;
use super::layout::Layout;
use super::numbered::Numbers;
use crate::column::{
    ByteColumn, Head, HeadReader, LongRows, NULL_HEAD, Padded, ScalarColumn, Selection,
    places_where, read_strided, reading_ahead, set_rows, vectorized,
};

pub struct Leaf {
    pub(super) rows: usize,
    pub(super) nulls: Option<NullBuffer>,
    pub(super) values: Values,
}

pub(super) enum Values {
    Codes(ScalarColumn),
    Bytes(ByteColumn),
    Numbers(Numbers),
    /// The rows of a dictionary array, whose entries are packed once.
    Entries(Arc<Dictionary>, ScalarColumn),
}

pub(super) struct Dictionary {
    pub entries: Leaf,
    /// The entries' bits in the layout that was last asked for.
    pub packed: Mutex<Option<(Arc<Layout>, EntryWords)>>,
    heads: OnceLock<(Vec<Head>, LongRows)>,
}

/// The words of a key that a dictionary fills: each word's place, and its bits for every entry.
type EntryWords = Vec<(usize, Vec<u64>)>;

impl Dictionary {
    pub fn new(entries: Leaf) -> Self {
        Self { entries, packed: Mutex::new(None), heads: OnceLock::new() }
    }

    /// The head of each entry, and then that of a null.
    pub fn heads(&self, reader: HeadReader) -> &(Vec<Head>, LongRows) {
        self.heads.get_or_init(|| {
            let (mut heads, long) =
                reader.read(self.entries.strings(), Selection::all(self.entries.rows));
            heads.push(NULL_HEAD);
            (heads, long)
        })
    }
}

/// A leaf that was unpacked from keys.
pub(super) enum Unpacked {
    Codes(Vec<u64>, Option<NullBuffer>),
    Bytes(LargeBinaryArray),
    Numbers(Numbers, Option<NullBuffer>),
}

impl From<Unpacked> for Leaf {
    fn from(unpacked: Unpacked) -> Self {
        match unpacked {
            Unpacked::Codes(codes, nulls) => Self {
                rows: codes.len(),
                nulls,
                values: Values::Codes(ScalarColumn::of_codes(codes)),
            },
            Unpacked::Numbers(numbers, nulls) => {
                Self { rows: numbers.numbers.len(), nulls, values: Values::Numbers(numbers) }
            }
            Unpacked::Bytes(strings) => Self {
                rows: strings.len(),
                nulls: strings.nulls().cloned(),
                values: Values::Bytes(strings.into()),
            },
        }
    }
}

impl Leaf {
    /// The strings of the rows, or of the entries.
    pub(super) fn strings(&self) -> &ByteColumn {
        match &self.values {
            Values::Bytes(strings) => strings,
            Values::Numbers(numbers) => numbers.strings(),
            Values::Entries(dictionary, _) => dictionary.entries.strings(),
            Values::Codes(_) => unreachable!("a layout has the forms of its leaves"),
        }
    }

    /// Reads each row's entry. The index after the last entry stands for the `nulls`.
    pub(super) fn read_indices(&self, start: usize, nulls: &[usize], out: &mut [u64]) {
        self.read_lead(start, out);
        if let Values::Entries(dictionary, _) = &self.values {
            nulls.iter().for_each(|&row| out[row] = dictionary.entries.rows as u64);
        }
    }

    /// Reads each row's code, its length if it is a string, or its index if it is an entry.
    pub(super) fn read_lead(&self, start: usize, out: &mut [u64]) {
        #[inline(always)]
        fn lengths<O: Copy + Into<i64>>(offsets: &[O], out: &mut [u64]) {
            for rows in reading_ahead(offsets, out.len()) {
                let pairs = offsets[rows.clone()].iter().zip(&offsets[rows.start + 1..]);
                for (out, (&from, &to)) in out[rows].iter_mut().zip(pairs) {
                    *out = (to.into() - from.into()) as u64;
                }
            }
        }
        vectorized(
            #[inline(always)]
            || match &self.values {
                Values::Codes(codes) | Values::Entries(_, codes) => {
                    codes.zip(start, out, |out, code| *out = code)
                }
                Values::Bytes(_) | Values::Numbers(_) => match self.strings() {
                    ByteColumn::Short(offsets, _) => lengths(&offsets[start..], out),
                    ByteColumn::Long(offsets, _) => lengths(&offsets[start..], out),
                    ByteColumn::Fixed(fixed) => out.fill(fixed.value_length() as u64),
                    ByteColumn::Views(array) => (out.iter_mut().zip(&array.views()[start..]))
                        .for_each(|(out, &view)| *out = (view as u32).into()),
                },
            },
        );
    }

    /// Which of the `rows` strings from `start` on are not `length` bytes long. `None` for a form
    /// without offsets.
    pub(super) fn uneven_rows(&self, start: usize, rows: usize, length: u64) -> Option<Vec<u32>> {
        #[inline(always)]
        fn uneven<O: OffsetSizeTrait>(offsets: &[O], length: u64) -> Vec<u32> {
            let length = O::usize_as(length as usize);
            let mut uneven = Vec::new();
            for rows in reading_ahead(offsets, offsets.len() - 1) {
                let pairs = offsets[rows.clone()].iter().zip(&offsets[rows.start + 1..]);
                let tests = pairs.map(|(&from, &to)| to - from != length);
                if tests.clone().fold(0, |any, is_uneven| any | u32::from(is_uneven)) != 0 {
                    uneven
                        .extend(places_where(tests).iter().map(|place| rows.start as u32 + place));
                }
            }
            uneven
        }
        vectorized(
            #[inline(always)]
            || match self.strings() {
                ByteColumn::Short(ends, _) => Some(uneven(&ends[start..=start + rows], length)),
                ByteColumn::Long(ends, _) => Some(uneven(&ends[start..=start + rows], length)),
                ByteColumn::Views(_) | ByteColumn::Fixed(_) => None,
            },
        )
    }

    /// Reads the eight bytes from byte `at` on of each string. `length` is the strings' common
    /// length, if it is known.
    pub(super) fn read_pieces(
        &self,
        at: usize,
        length: Option<usize>,
        start: usize,
        out: &mut [u64],
    ) {
        let column = self.strings();
        let is_adjacent = !matches!(column, ByteColumn::Views(_)) && !out.is_empty();
        let done = match length.filter(|_| is_adjacent) {
            Some(length) => {
                let mask = low_bits(8 * length.saturating_sub(at).min(8) as u32);
                read_strided(column.padded(start).skip(at).rest, length, mask, out)
            }
            None => column.read_words(at, start, out),
        };
        let rows = Selection::Run { start: start + done, rows: out.len() - done };
        column.zip(
            rows,
            out[done..].iter_mut(),
            #[inline(always)]
            |out, string: Padded<'_>| *out = string.skip(at).first_word(),
        );
    }

    /// The null rows among `rows` from `start` on, counted from there.
    pub(super) fn null_rows(&self, start: usize, rows: usize) -> Vec<usize> {
        let Some(nulls) = &self.nulls else { return Vec::new() };
        set_rows(&!&nulls.inner().slice(start, rows), 0..rows)
            .into_iter()
            .map(|row| row as usize)
            .collect()
    }
}
