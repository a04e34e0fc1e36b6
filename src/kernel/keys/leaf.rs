//! *Leaves*: the flat columns, of codes or of byte strings, that keys are packed from.

use std::sync::{Arc, Mutex};

use arrow::array::{Array, LargeBinaryArray, OffsetSizeTrait};
use arrow::buffer::{Buffer, NullBuffer};

use super::bit_field::low_bits;
use super::sequence::Keys;
use crate::column::{ByteColumn, ScalarColumn, read_strided, reading_ahead, vectorized};

pub struct Leaf {
    pub(super) rows: usize,
    pub(super) nulls: Option<NullBuffer>,
    pub(super) values: Values,
}

pub(super) enum Values {
    Codes(ScalarColumn),
    Bytes(ByteColumn),
    /// The rows of a dictionary array, whose entries are packed once.
    Entries(Arc<Dictionary>, ScalarColumn),
}

pub(super) struct Dictionary {
    pub entries: Leaf,
    /// The entries' bits, a word at a time, in the layout that was last asked for.
    pub packed: Mutex<Option<Keys>>,
}

/// A leaf that was unpacked from keys.
pub(super) enum Unpacked {
    Codes(Vec<u64>, Option<NullBuffer>),
    Bytes(LargeBinaryArray),
}

impl From<Unpacked> for Leaf {
    fn from(unpacked: Unpacked) -> Self {
        match unpacked {
            Unpacked::Codes(codes, nulls) => Self {
                rows: codes.len(),
                nulls,
                values: Values::Codes(ScalarColumn::of_codes(codes)),
            },
            Unpacked::Bytes(strings) => {
                let rows = strings.len();
                let (offsets, data, nulls) = strings.into_parts();
                Self { rows, nulls, values: Values::Bytes(ByteColumn::Long(offsets, data)) }
            }
        }
    }
}

/// Eight bytes of a string from `start` on, padded with zeros.
#[inline(always)]
pub(super) fn piece(bytes: &[u8], start: usize) -> u64 {
    let left = bytes.len().saturating_sub(start);
    match (bytes.get(start..).and_then(<[u8]>::first_chunk), bytes.last_chunk()) {
        (Some(whole), _) => u64::from_le_bytes(*whole),
        _ if left == 0 => 0,
        (_, Some(last)) => u64::from_le_bytes(*last) >> (64 - 8 * left),
        _ => bytes[start..].iter().rev().fold(0, |piece, &byte| piece << 8 | u64::from(byte)),
    }
}

/// Keeps the first `n` bytes of a piece, at index `n`.
const FIRST_BYTES: [u64; 9] = {
    let mut masks = [u64::MAX; 9];
    let mut n = 0;
    while n < 8 {
        masks[n] = (1 << (8 * n)) - 1;
        n += 1;
    }
    masks
};

impl Leaf {
    /// Reads each row's code, its length if it is a string, or its index if it is an entry.
    pub(super) fn read_lead(&self, start: usize, out: &mut [u64]) {
        #[inline(always)]
        fn lengths<O: Copy + Into<i64>>(offsets: &[O], out: &mut [u64]) {
            for ((out, &from), &to) in out.iter_mut().zip(offsets).zip(&offsets[1..]) {
                *out = (to.into() - from.into()) as u64;
            }
        }
        vectorized(
            #[inline(always)]
            || match &self.values {
                Values::Codes(codes) | Values::Entries(_, codes) => {
                    codes.zip(start, out, |out, code| *out = code)
                }
                Values::Bytes(ByteColumn::Short(offsets, _)) => lengths(&offsets[start..], out),
                Values::Bytes(ByteColumn::Long(offsets, _)) => lengths(&offsets[start..], out),
                Values::Bytes(ByteColumn::Fixed(fixed)) => out.fill(fixed.value_length() as u64),
                Values::Bytes(ByteColumn::Views(array)) => {
                    out.iter_mut()
                        .zip(&array.views()[start..])
                        .for_each(|(out, &view)| *out = (view as u32).into());
                }
            },
        );
    }

    /// Whether `rows` strings from `start` on are known to be `length` bytes long.
    pub(super) fn has_length(&self, start: usize, rows: usize, length: u64) -> bool {
        #[inline(always)]
        fn steps_by<O: OffsetSizeTrait>(offsets: &[O], length: u64) -> bool {
            let length = O::usize_as(length as usize);
            let mut strays = 0;
            for rows in reading_ahead(offsets, offsets.len() - 1) {
                for (&from, &to) in offsets[rows.clone()].iter().zip(&offsets[rows.start + 1..]) {
                    strays |= u32::from(to - from != length);
                }
            }
            strays == 0
        }
        vectorized(
            #[inline(always)]
            || match &self.values {
                Values::Bytes(ByteColumn::Short(ends, _)) => {
                    steps_by(&ends[start..=start + rows], length)
                }
                Values::Bytes(ByteColumn::Long(ends, _)) => {
                    steps_by(&ends[start..=start + rows], length)
                }
                _ => false,
            },
        )
    }

    /// Reads the piece of each string that starts at byte `at`. `length` is that of all, if known.
    pub(super) fn read_pieces(
        &self,
        at: usize,
        length: Option<usize>,
        start: usize,
        out: &mut [u64],
    ) {
        // Both read on into the next string and mask it off, which takes no branch on the length.
        fn strided(data: &[u8], length: usize, at: usize, out: &mut [u64]) {
            let mask = low_bits(8 * length.saturating_sub(at).min(8) as u32);
            let done = read_strided(data.get(at..).unwrap_or_default(), length, mask, out);
            for (row, out) in out.iter_mut().enumerate().skip(done) {
                *out = piece(data, row * length + at) & mask;
            }
        }
        fn between<O: Copy + Into<i64>>(
            offsets: &[O],
            data: &Buffer,
            at: usize,
            length: Option<usize>,
            out: &mut [u64],
        ) {
            if let Some(length) = length {
                return strided(&data[offsets[0].into() as usize..], length, at, out);
            }
            for ((out, &from), &to) in out.iter_mut().zip(offsets).zip(&offsets[1..]) {
                let from = from.into() + at as i64;
                *out = piece(data, from as usize)
                    & FIRST_BYTES[(to.into() - from).clamp(0, 8) as usize];
            }
        }
        const MOST_INLINE: usize = 12;
        let Values::Bytes(column) = &self.values else { unreachable!("only strings have pieces") };
        match column {
            ByteColumn::Short(offsets, data) => between(&offsets[start..], data, at, length, out),
            ByteColumn::Long(offsets, data) => between(&offsets[start..], data, at, length, out),
            ByteColumn::Fixed(fixed) => {
                let length = fixed.value_length() as usize;
                strided(&fixed.value_data()[start * length..], length, at, out);
            }
            ByteColumn::Views(array) => {
                for ((out, &view), row) in out.iter_mut().zip(&array.views()[start..]).zip(start..)
                {
                    *out = match view as u32 as usize {
                        length @ ..=MOST_INLINE => {
                            let inline = (view >> 32).unbounded_shr(8 * at as u32) as u64;
                            inline & FIRST_BYTES[length.saturating_sub(at).min(8)]
                        }
                        _ if array.is_null(row) => 0,
                        _ => piece(array.value(row), at),
                    };
                }
            }
        }
    }

    /// The null rows among `rows` from `start` on, counted from there.
    pub(super) fn null_rows(&self, start: usize, rows: usize) -> Vec<usize> {
        let Some(nulls) = &self.nulls else { return Vec::new() };
        (!&nulls.inner().slice(start, rows)).set_indices().collect()
    }
}
