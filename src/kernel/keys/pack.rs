//! Packs leaves into keys.

use std::cell::Cell;
use std::mem::{swap, take};
use std::sync::Arc;

use super::bit_field::BitField;
use super::layout::{Form, Layout, LeafLayout, PackedString};
use super::leaf::{Dictionary, Leaf, Values};
use super::numbered::NumberedStrings;
use super::sequence::Keys;
use crate::column::{
    LongRows, NULL_HEAD, RowList, Selection, bits_where, vectorized, zip_unrolled,
};
use crate::schedule::lock;

/// With more blanks than one in this many rows, the stretches between them are too short to read apart.
const ROWS_A_BLANK: usize = 64;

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
        let mut fields = Fields::new(self, start, rows);
        if !self.leaves.iter().zip(leaves).all(|(layout, leaf)| fields.add(layout, leaf)) {
            return false;
        }
        fields.write(&mut keys.words);
        for (layout, leaf) in self.leaves.iter().zip(leaves).filter(|_| rows > 0) {
            if let Form::Head(head) = layout.form {
                self.write_heads(head, leaf, start, rows, keys);
            }
        }
        true
    }

    fn write_heads(&self, head: usize, leaf: &Leaf, start: usize, rows: usize, keys: &mut Keys) {
        let place = self.head_place(head);
        let words = &mut keys.words;
        let nulls = leaf.null_rows(start, rows);
        let mut long = LongRows::default();
        if let Values::Entries(dictionary, _) = &leaf.values {
            let (heads, entries) = dictionary.heads(self.head_reader);
            let mut indices = vec![0; rows];
            leaf.read_indices(start, &nulls, &mut indices);
            place
                .heads(words)
                .zip(&indices)
                .for_each(|(head, &index)| *head = heads[index as usize]);
            if let Some(last) = entries.origins.len().checked_sub(1) {
                let origins = indices
                    .iter()
                    .map(|&index| entries.origins[last.min(index as usize)])
                    .collect();
                long = LongRows {
                    rows: place.long_rows(words),
                    origins,
                    bytes: entries.bytes.clone(),
                };
            }
        } else {
            long = self.head_reader.write(
                leaf.strings(),
                Selection::Run { start, rows },
                words,
                place,
            );
            nulls.iter().for_each(|&row| place.set(words, row, NULL_HEAD));
            if !nulls.is_empty() && !long.rows.is_empty() {
                long.rows = place.long_rows(words);
            }
        }
        keys.strings[head] = long.into();
    }
}

/// The bit fields of some rows, while they are being packed.
struct Fields<'a> {
    layout: &'a Arc<Layout>,
    start: usize,
    rows: usize,
    /// The first word of all keys, then the second of all and so on, which vectorizes.
    words: Vec<u64>,
    /// Scratch: one field's values, and the rows that have none.
    values: Vec<u64>,
    blanks: Vec<usize>,
}

thread_local! {
    /// The buffers of the last block's fields, which spare the next block allocating and zeroing its own.
    static SCRATCH: Cell<[Vec<u64>; 2]> = const { Cell::new([Vec::new(), Vec::new()]) };
}

/// Scratch buffers of more words than this are not kept.
const MOST_SCRATCH: usize = 1 << 14;

impl Drop for Fields<'_> {
    fn drop(&mut self) {
        if self.words.capacity().max(self.values.capacity()) <= MOST_SCRATCH {
            SCRATCH.set([take(&mut self.words), take(&mut self.values)]);
        }
    }
}

impl<'a> Fields<'a> {
    fn new(layout: &'a Arc<Layout>, start: usize, rows: usize) -> Self {
        let [mut words, values] = SCRATCH.take();
        words.clear();
        // Even a field with no bits names a word.
        let has_fields = layout.leaves.len() > layout.heads;
        words.resize(rows * layout.head_word(0).max(has_fields.into()), 0);
        Self { layout, start, rows, words, values, blanks: Vec::new() }
    }

    /// Packs one leaf, and says whether it fits the layout.
    fn add(&mut self, layout: &LeafLayout, leaf: &Leaf) -> bool {
        match (&layout.form, &leaf.values) {
            (Form::Head(_), _) => return true,
            (Form::Code(field), Values::Codes(codes)) if leaf.nulls.is_none() => {
                return field.pack_codes(
                    codes,
                    self.start,
                    &mut self.words[field.word * self.rows..][..self.rows],
                );
            }
            _ => {}
        }
        self.blanks = leaf.null_rows(self.start, self.rows);
        let BitField { mask, word, shift, .. } = layout.null;
        if mask == 0 && !self.blanks.is_empty() {
            return false;
        }
        self.blanks.iter().for_each(|row| self.words[word * self.rows + row] |= 1 << shift);
        if let (Form::Numbered(field, strings), Values::Bytes(_) | Values::Numbers(_)) =
            (&layout.form, &leaf.values)
        {
            return self.add_numbers(field, strings, leaf);
        }
        self.values.resize(self.rows, 0);
        match (&layout.form, &leaf.values) {
            (_, Values::Entries(dictionary, _)) => {
                leaf.read_indices(self.start, &self.blanks, &mut self.values);
                self.add_entries(layout, dictionary)
            }
            (Form::Packed(packed), _) => self.add_strings(packed, leaf),
            (Form::Code(field), _) => {
                leaf.read_lead(self.start, &mut self.values);
                self.put(field)
            }
            (Form::Head(_) | Form::Numbered(..), _) => true,
        }
    }

    fn add_numbers(
        &mut self,
        field: &BitField,
        strings: &Arc<NumberedStrings>,
        leaf: &Leaf,
    ) -> bool {
        let numbers = match &leaf.values {
            Values::Numbers(known) if Arc::ptr_eq(&known.of, strings) => {
                Some(known.numbers[self.start..][..self.rows].to_vec())
            }
            _ => strings
                .numbering
                .numbers(leaf.strings(), Selection::Run { start: self.start, rows: self.rows }),
        };
        numbers.is_some_and(|mut numbers| {
            self.blanks.iter().for_each(|&row| numbers[row] = 0);
            field.pack_numbers(&numbers, &mut self.words[field.word * self.rows..])
        })
    }

    /// Moves the values into a field.
    fn put(&mut self, field: &BitField) -> bool {
        self.blanks.iter().for_each(|&row| self.values[row] = field.base);
        field.pack(&mut self.values, &mut self.words[field.word * self.rows..])
    }

    fn add_strings(&mut self, packed: &PackedString, leaf: &Leaf) -> bool {
        let PackedString { length, pieces, longest, .. } = packed;
        let is_even = length.mask == 0 && ROWS_A_BLANK * self.blanks.len() <= self.rows;
        let uneven =
            is_even.then(|| leaf.uneven_rows(self.start, self.rows, length.base)).flatten();
        let lengths_fit = match &uneven {
            Some(uneven) => self.set_outliers_aside(packed, leaf, uneven),
            None => {
                leaf.read_lead(self.start, &mut self.values);
                let too_long = greater_than(&self.values, *longest);
                self.set_outliers_aside(packed, leaf, &too_long) && self.put(length)
            }
        };
        // Between the uneven ones, strings lie a fixed step apart.
        let is_strided = uneven.is_some() || is_even && self.blanks.is_empty();
        let step = is_strided.then_some(length.base as usize);
        let ends = uneven.iter().flatten().map(|&row| row as usize).chain([self.rows]);
        lengths_fit
            && pieces.iter().enumerate().all(|(place, field)| {
                let mut first = 0;
                for end in ends.clone() {
                    leaf.read_pieces(
                        8 * place,
                        step,
                        self.start + first,
                        &mut self.values[first..end],
                    );
                    first = end + 1;
                }
                self.put(field)
            })
    }

    /// Marks these rows' outliers in their keys, and says whether each row is null or a known
    /// outlier.
    fn set_outliers_aside(&mut self, packed: &PackedString, leaf: &Leaf, rows: &[u32]) -> bool {
        for row in rows.iter().map(|&row| row as usize) {
            if leaf.nulls.as_ref().is_some_and(|nulls| nulls.is_null(self.start + row)) {
                continue;
            }
            let string = leaf.strings().value(self.start + row);
            let Some(place) = packed.outliers.iter().position(|outlier| outlier.bytes == string)
            else {
                return false;
            };
            self.words[packed.outlier.word * self.rows + row] |=
                (place as u64 + 1) << packed.outlier.shift;
            self.blanks.push(row);
        }
        true
    }

    /// The values are indices. The one after the last entry adds no bits.
    fn add_entries(&mut self, layout: &LeafLayout, dictionary: &Dictionary) -> bool {
        let mut cached = lock(&dictionary.packed);
        let count = dictionary.entries.rows;
        cached.take_if(|(known, _)| !Arc::ptr_eq(known, self.layout));
        if cached.is_none() {
            let mut entries = Self::new(self.layout, 0, count);
            if !entries.add(layout, &dictionary.entries) {
                return false;
            }
            // Most words have no bits of this leaf.
            let words = entries
                .words
                .chunks(count.max(1))
                .enumerate()
                .filter(|(_, word)| word.iter().any(|&bits| bits != 0));
            *cached = Some((
                self.layout.clone(),
                words.map(|(place, word)| (place, [word, &[0]].concat())).collect(),
            ));
        }
        for (place, packed) in cached.iter().flat_map(|(_, words)| words) {
            let (words, packed) = (&mut self.words[place * self.rows..][..self.rows], &packed[..]);
            zip_unrolled(&self.values, words, |word, &index| *word |= packed[index as usize]);
        }
        true
    }

    /// Lays the words out one key after another.
    fn write(mut self, keys: &mut Vec<u64>) {
        let width = self.layout.width;
        if width == 1 {
            self.words.resize(self.rows, 0);
            return swap(keys, &mut self.words);
        }
        keys.resize(self.rows * width, 0);
        if width == 2 && self.layout.heads == 0 {
            let pairs = self.words.iter().zip(&self.words[self.rows..]);
            keys.as_chunks_mut().0.iter_mut().zip(pairs).for_each(|(key, (&a, &b))| *key = [a, b]);
            return;
        }
        for place in 0..self.layout.head_word(0) {
            let words = &self.words[place * self.rows..];
            keys.chunks_exact_mut(width).zip(words).for_each(|(key, &word)| key[place] = word);
        }
    }
}

/// The places of the lengths above `most`, of which there are seldom any.
fn greater_than(lengths: &[u64], most: u64) -> Vec<u32> {
    let is_greater = |&length: &u64| length as i64 > most as i64;
    let mut places = RowList::default();
    vectorized(
        #[inline(always)]
        || {
            for (part, lengths) in lengths.chunks(64).enumerate() {
                if lengths.iter().fold(0, |any, length| any | u64::from(is_greater(length))) != 0 {
                    places.add(64 * part as u32, bits_where(lengths, is_greater));
                }
            }
        },
    );
    places.into_rows()
}
