//! Packs leaves into keys, and unpacks them.

use std::fmt;
use std::sync::Arc;

use arrow::array::LargeBinaryArray;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use super::field::Field;
use super::leaf::{Dictionary, Leaf, Unpacked, Values};
use super::{Keys, Strings};
use crate::column::{ByteColumn, Scalar};
use crate::threads::lock;

/// Wider keys are compared by the general table.
pub(super) const MOST_WORDS: usize = 4;

#[derive(Debug)]
pub(super) enum Form {
    Code(Field),
    Short {
        length: Field,
        pieces: Vec<Field>,
    },
    /// Kept whole, in the keys' strings of this number.
    Long(usize),
}

#[derive(Debug)]
pub(super) struct LeafLayout {
    /// 1 for a null, whose other fields are then 0.
    pub null: Field,
    pub form: Form,
}

#[derive(Debug)]
pub struct Layout {
    pub(super) leaves: Vec<LeafLayout>,
    /// Words a key, at least one.
    pub(super) width: usize,
    pub(super) bits: u32,
    pub(super) long_leaves: usize,
}

impl Layout {
    pub fn is_general(&self) -> bool {
        self.long_leaves > 0 || self.width > MOST_WORDS
    }

    /// Makes `keys` the `rows` of the leaves from `start` on, or says that they do not fit.
    pub(super) fn pack(
        self: &Arc<Self>,
        leaves: &[Leaf],
        start: usize,
        rows: usize,
        keys: &mut Keys,
    ) -> bool {
        if !Arc::ptr_eq(self, &keys.layout) {
            *keys = Keys::new(self.clone());
        }
        keys.clear();
        keys.words.resize(rows * self.width, 0);
        let mut numbers = Vec::new();
        let fits =
            self.leaves.iter().zip(leaves).all(|(plan, leaf)| match (&plan.form, &leaf.values) {
                (Form::Code(field), Values::Codes(codes)) if leaf.nulls.is_none() => {
                    field.pack_codes(codes, start, &mut keys.words[field.word * rows..][..rows])
                }
                _ => {
                    numbers.resize(rows, 0);
                    plan.pack(leaf, start, &mut numbers, keys)
                }
            });
        interleave(&mut keys.words, self.width);
        if fits && self.is_general() {
            keys.hashes = keys.compute_hashes();
        }
        fits
    }
}

/// Turns the first word of all keys, then the second of all and so on, into one key after another.
fn interleave(words: &mut Vec<u64>, width: usize) {
    let rows = words.len() / width;
    if width == 1 || rows == 0 {
        return;
    }
    let mut keys = vec![0; words.len()];
    if width == 2 {
        let pairs = words.iter().zip(&words[rows..]);
        keys.as_chunks_mut().0.iter_mut().zip(pairs).for_each(|(key, (&a, &b))| *key = [a, b]);
    } else {
        for (place, words) in words.chunks_exact(rows).enumerate() {
            keys.chunks_exact_mut(width).zip(words).for_each(|(key, &word)| key[place] = word);
        }
    }
    *words = keys;
}

impl LeafLayout {
    /// Adds the leaf's bits to words that are not [interleaved](interleave) yet.
    fn pack(&self, leaf: &Leaf, start: usize, numbers: &mut [u64], keys: &mut Keys) -> bool {
        let (rows, nulls) = (numbers.len(), leaf.null_rows(start, numbers.len()));
        if !nulls.is_empty() && self.null.mask == 0 {
            return false;
        }
        nulls
            .iter()
            .for_each(|row| keys.words[self.null.word * rows + row] |= 1 << self.null.shift);
        let mut put = |field: &Field, numbers: &mut [u64]| {
            nulls.iter().for_each(|&row| numbers[row] = field.base);
            field.pack(numbers, &mut keys.words[field.word * rows..])
        };
        match (&self.form, &leaf.values) {
            (Form::Long(number), _) => {
                copy_strings(leaf, start, numbers, !nulls.is_empty(), &mut keys.strings[*number]);
                true
            }
            (_, Values::Entries(dictionary, _)) => {
                leaf.read_lead(start, numbers);
                nulls.iter().for_each(|&row| numbers[row] = dictionary.entries.rows as u64);
                self.pack_entries(dictionary, numbers, keys)
            }
            (Form::Code(field), _) => {
                leaf.read_lead(start, numbers);
                put(field, numbers)
            }
            (Form::Short { length, pieces }, _) => {
                let common = (length.mask == 0 && nulls.is_empty()).then_some(length.base as usize);
                let mut put_lengths = || {
                    leaf.read_lead(start, numbers);
                    // A field may have room for lengths that the pieces have not.
                    nulls.iter().for_each(|&row| numbers[row] = 0);
                    let too_long =
                        length.mask != 0 && numbers.iter().any(|&n| n > 8 * pieces.len() as u64);
                    !too_long && put(length, numbers)
                };
                (common.is_some() && leaf.has_length(start, rows, length.base) || put_lengths())
                    && pieces.iter().enumerate().all(|(place, field)| {
                        leaf.read_pieces(8 * place, common, start, numbers);
                        put(field, numbers)
                    })
            }
        }
    }

    /// Adds the bits of each row's entry. The index after the last entry adds none.
    fn pack_entries(&self, dictionary: &Dictionary, indices: &[u64], keys: &mut Keys) -> bool {
        let (mut cached, width, count) =
            (lock(&dictionary.packed), keys.layout.width, dictionary.entries.rows);
        if !cached.as_ref().is_some_and(|packed| packed.shares_layout(keys)) {
            let mut packed = Keys::new(keys.layout.clone());
            packed.words.resize(count * width, 0);
            if !self.pack(&dictionary.entries, 0, &mut vec![0; count], &mut packed) {
                return false;
            }
            let with_none =
                |place: usize| packed.words[place * count..][..count].iter().chain(&[0]);
            packed.words = (0..width).flat_map(with_none).copied().collect();
            *cached = Some(packed);
        }
        let packed = &cached.as_ref().expect("just packed").words;
        for (place, packed) in packed.chunks_exact(count + 1).enumerate() {
            let words = keys.words[place * indices.len()..].iter_mut();
            words.zip(indices).for_each(|(word, &entry)| *word |= packed[entry as usize]);
        }
        true
    }
}

fn copy_strings(
    leaf: &Leaf,
    start: usize,
    scratch: &mut [u64],
    has_nulls: bool,
    out: &mut Strings,
) {
    let rows = start..start + scratch.len();
    let is_valid = |row| leaf.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    match &leaf.values {
        Values::Bytes(ByteColumn::Short(offsets, data)) if !has_nulls => {
            out.extend(&offsets[start..=rows.end], data)
        }
        Values::Bytes(ByteColumn::Long(offsets, data)) if !has_nulls => {
            out.extend(&offsets[start..=rows.end], data)
        }
        Values::Bytes(column) => {
            rows.for_each(|row| out.push(if is_valid(row) { column.value(row) } else { &[] }))
        }
        Values::Entries(dictionary, _) => {
            let Values::Bytes(entries) = &dictionary.entries.values else {
                unreachable!("only strings are long")
            };
            leaf.read_lead(start, scratch);
            let entry = |(row, &entry): (_, &u64)| {
                if is_valid(row) { entries.value(entry as usize) } else { &[] }
            };
            // Finding all before copying any lets their cache misses overlap.
            rows.zip(&*scratch)
                .map(entry)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|bytes| out.push(bytes));
        }
        Values::Codes(_) => unreachable!("only strings are long"),
    }
}

impl Keys {
    pub(super) fn unpack(mut self) -> Vec<Unpacked> {
        let (words, width, rows) = (&self.words, self.layout.width, self.len());
        let unpack = |leaf: &LeafLayout| {
            let nulls = (leaf.null.mask != 0).then(|| {
                let flags = leaf.null.unpack(words, width);
                NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| flags[row] == 0))
            });
            let Strings { offsets, data } = match &leaf.form {
                Form::Code(field) => return Unpacked::Codes(field.unpack(words, width), nulls),
                Form::Short { length, pieces } => {
                    unpack_short(length, pieces, words, width, nulls.as_ref())
                }
                Form::Long(number) => std::mem::replace(
                    &mut self.strings[*number],
                    Strings { offsets: Vec::new(), data: Vec::new() },
                ),
            };
            Unpacked::Bytes(LargeBinaryArray::new(
                OffsetBuffer::new(offsets.into()),
                data.into(),
                nulls,
            ))
        };
        self.layout.leaves.iter().map(unpack).collect()
    }

    pub(super) fn slice_field(&self) -> Field {
        match self.layout.leaves.last().map(|leaf| &leaf.form) {
            Some(Form::Code(field)) => *field,
            _ => unreachable!("a windowed key ends with its slice"),
        }
    }

    /// The last leaf of windowed keys.
    pub fn slices(&self) -> Vec<i64> {
        let codes = self.slice_field().unpack(&self.words, self.layout.width);
        codes.into_iter().map(|code| Scalar::Signed(8).bits(code) as i64).collect()
    }

    /// Windowed keys, all moved to one slice.
    pub fn without_slices(mut self) -> Self {
        self.slice_field().clear(&mut self.words, self.layout.width);
        if self.layout.is_general() {
            self.hashes = self.compute_hashes();
        }
        self
    }
}

fn unpack_short(
    length: &Field,
    pieces: &[Field],
    words: &[u64],
    width: usize,
    nulls: Option<&NullBuffer>,
) -> Strings {
    let mut lengths = length.unpack(words, width);
    for (length, valid) in lengths.iter_mut().zip(nulls.into_iter().flatten()) {
        *length *= u64::from(valid);
    }
    let mut end = 0;
    let mut offsets = Vec::with_capacity(lengths.len() + 1);
    offsets.push(0);
    offsets.extend(lengths.iter().map(|&length| {
        end += length as i64;
        end
    }));
    // Whole pieces are written, and the next string overwrites what ran over.
    let mut data = vec![0; end as usize + 8 * pieces.len()];
    let pieces: Vec<_> = pieces.iter().map(|field| field.unpack(words, width)).collect();
    for (row, &start) in offsets[..lengths.len()].iter().enumerate() {
        for (out, pieces) in data[start as usize..].as_chunks_mut::<8>().0.iter_mut().zip(&pieces) {
            *out = pieces[row].to_le_bytes();
        }
    }
    data.truncate(end as usize);
    Strings { offsets, data }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_general() {
            true => write!(f, "keys hashed whole"),
            false => write!(f, "keys packed into {} bits", self.bits),
        }
    }
}
