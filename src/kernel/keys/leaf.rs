//! Key columns as *leaves*, flat columns of codes or of byte strings, and the way back.

use std::sync::{Arc, Mutex};

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, LargeBinaryArray, OffsetSizeTrait, StructArray,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{DataType, Fields};

use super::Keys;
use super::field::low_bits;
use crate::column::{
    ByteCodec, ByteColumn, Floats, Scalar, ScalarColumn, canonical, plain, read_strided,
    reading_ahead, vectorized,
};
use crate::error::Result;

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

/// The dictionary that each key column had last, since batches tend to share one.
#[derive(Default)]
pub struct Dictionaries(Vec<Option<Seen>>);

struct Seen {
    source: ArrayData,
    /// The rows that have used it.
    rows: usize,
    dictionary: Option<Arc<Dictionary>>,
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
                let (rows, (offsets, data, nulls)) = (strings.len(), strings.into_parts());
                Self { rows, nulls, values: Values::Bytes(ByteColumn::Long(offsets, data)) }
            }
        }
    }
}

/// How one key column, of a plain type, maps to leaves.
pub(super) enum Shape {
    Codes(Scalar, DataType),
    Bytes(ByteCodec),
    /// A leaf for the struct's own nulls, then its fields' leaves.
    Struct(Fields, Vec<Shape>),
}

impl Shape {
    pub fn new(data_type: &DataType) -> Result<Self> {
        Ok(match (data_type, Scalar::of(data_type)) {
            (_, Some(scalar)) => Self::Codes(scalar, data_type.clone()),
            (DataType::Struct(fields), _) => {
                let members = fields.iter().map(|field| Self::new(field.data_type()));
                Self::Struct(fields.clone(), members.collect::<Result<_>>()?)
            }
            _ => Self::Bytes(ByteCodec::new(data_type)?),
        })
    }

    /// Appends, for each leaf, whether it holds byte strings.
    pub fn kinds(&self, out: &mut Vec<bool>) {
        out.push(matches!(self, Self::Bytes(_)));
        if let Self::Struct(_, members) = self {
            members.iter().for_each(|member| member.kinds(out));
        }
    }

    /// Appends the column's leaves.
    pub fn flatten(
        &self,
        array: &ArrayRef,
        parent_nulls: Option<&NullBuffer>,
        dictionaries: &mut Dictionaries,
        out: &mut Vec<Leaf>,
    ) -> Result<()> {
        let nulls = NullBuffer::union(parent_nulls, array.logical_nulls().as_ref());
        let (rows, nulls) = (array.len(), nulls.filter(|nulls| nulls.null_count() > 0));
        let Self::Struct(_, members) = self else {
            let values = match self.entries(array, dictionaries, out.len())? {
                Some(entries) => entries,
                None => self.values(array)?,
            };
            out.push(Leaf { rows, nulls, values });
            return Ok(());
        };
        let zeros = ScalarColumn::new(Scalar::Unsigned(1), &arrow::array::NullArray::new(rows));
        out.push(Leaf { rows, nulls: nulls.clone(), values: Values::Codes(zeros) });
        let array = if array.as_struct_opt().is_some() { array.clone() } else { plain(array)? };
        let mut members = members.iter().zip(array.as_struct().columns());
        members.try_for_each(|(member, column)| {
            member.flatten(column, nulls.as_ref(), dictionaries, out)
        })
    }

    fn values(&self, array: &ArrayRef) -> Result<Values> {
        let array = canonical(&plain(array)?, Floats::OneNanOneZero)?;
        Ok(match self {
            Self::Bytes(codec) => Values::Bytes(codec.encode(&[array])?),
            Self::Codes(scalar, _) => Values::Codes(ScalarColumn::new(*scalar, &array)),
            Self::Struct(..) => unreachable!("a struct is flattened into its fields"),
        })
    }

    /// `None` unless the array is a dictionary whose entries are worth packing.
    fn entries(
        &self,
        array: &ArrayRef,
        known: &mut Dictionaries,
        leaf: usize,
    ) -> Result<Option<Values>> {
        let Some(array) = array.as_any_dictionary_opt() else { return Ok(None) };
        known.0.resize_with(known.0.len().max(leaf + 1), Default::default);
        let (seen, source) = (&mut known.0[leaf], array.values().to_data());
        seen.take_if(|seen| !seen.source.ptr_eq(&source));
        let Seen { source, rows, dictionary } =
            seen.get_or_insert(Seen { source, rows: 0, dictionary: None });
        *rows += array.len();
        if dictionary.is_none() && source.len() <= 2 * *rows {
            let entries =
                Leaf { rows: source.len(), nulls: None, values: self.values(array.values())? };
            *dictionary = Some(Arc::new(Dictionary { entries, packed: Mutex::new(None) }));
        }
        let width = array.keys().data_type().primitive_width().expect("indices are integers");
        let indices = ScalarColumn::new(Scalar::Unsigned(width), array.keys());
        Ok(dictionary.clone().map(|dictionary| Values::Entries(dictionary, indices)))
    }

    /// The column, from the next of its leaves on.
    pub fn rebuild(&self, leaves: &mut impl Iterator<Item = Unpacked>) -> Result<ArrayRef> {
        Ok(match (self, leaves.next().expect("a layout has the leaves of its shapes")) {
            (Self::Codes(scalar, data_type), Unpacked::Codes(codes, nulls)) => {
                scalar.decode(data_type, codes, nulls)?
            }
            (Self::Bytes(codec), Unpacked::Bytes(strings)) => codec.decode(strings)?.remove(0),
            (Self::Struct(fields, members), Unpacked::Codes(zeros, nulls)) => {
                let columns =
                    members.iter().map(|member| member.rebuild(leaves)).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    nulls,
                    zeros.len(),
                )?)
            }
            _ => unreachable!("a layout has the leaves of its shapes"),
        })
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
    let (mut masks, mut n) = ([u64::MAX; 9], 0);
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
            let (length, mut strays) = (O::usize_as(length as usize), 0);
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
