//! Packs leaves into keys.

use std::sync::Arc;

use super::bit_field::BitField;
use super::layout::{Form, Layout, LeafLayout};
use super::leaf::{Dictionary, Leaf, Values};
use super::sequence::{Keys, Strings};
use crate::column::ByteColumn;
use crate::schedule::lock;

impl Layout {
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
        let mut values = Vec::new();
        let fits =
            self.leaves.iter().zip(leaves).all(|(plan, leaf)| match (&plan.form, &leaf.values) {
                (Form::Code(field), Values::Codes(codes)) if leaf.nulls.is_none() => {
                    field.pack_codes(codes, start, &mut keys.words[field.word * rows..][..rows])
                }
                _ => {
                    values.resize(rows, 0);
                    plan.pack(leaf, start, &mut values, keys)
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
    fn pack(&self, leaf: &Leaf, start: usize, values: &mut [u64], keys: &mut Keys) -> bool {
        let rows = values.len();
        let nulls = leaf.null_rows(start, values.len());
        if !nulls.is_empty() && self.null.mask == 0 {
            return false;
        }
        nulls
            .iter()
            .for_each(|row| keys.words[self.null.word * rows + row] |= 1 << self.null.shift);
        let mut put = |field: &BitField, values: &mut [u64]| {
            nulls.iter().for_each(|&row| values[row] = field.base);
            field.pack(values, &mut keys.words[field.word * rows..])
        };
        match (&self.form, &leaf.values) {
            (Form::Long(place), _) => {
                copy_strings(leaf, start, values, !nulls.is_empty(), &mut keys.strings[*place]);
                true
            }
            (_, Values::Entries(dictionary, _)) => {
                leaf.read_lead(start, values);
                nulls.iter().for_each(|&row| values[row] = dictionary.entries.rows as u64);
                self.pack_entries(dictionary, values, keys)
            }
            (Form::Code(field), _) => {
                leaf.read_lead(start, values);
                put(field, values)
            }
            (Form::Short { length, pieces }, _) => {
                let common = (length.mask == 0 && nulls.is_empty()).then_some(length.base as usize);
                let mut put_lengths = || {
                    leaf.read_lead(start, values);
                    // A field may have room for lengths that the pieces have not.
                    nulls.iter().for_each(|&row| values[row] = 0);
                    let too_long =
                        length.mask != 0 && values.iter().any(|&n| n > 8 * pieces.len() as u64);
                    !too_long && put(length, values)
                };
                (common.is_some() && leaf.has_length(start, rows, length.base) || put_lengths())
                    && pieces.iter().enumerate().all(|(place, field)| {
                        leaf.read_pieces(8 * place, common, start, values);
                        put(field, values)
                    })
            }
        }
    }

    /// Adds the bits of each row's entry. The index after the last entry adds none.
    fn pack_entries(&self, dictionary: &Dictionary, indices: &[u64], keys: &mut Keys) -> bool {
        let mut cached = lock(&dictionary.packed);
        let width = keys.layout.width;
        let count = dictionary.entries.rows;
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
