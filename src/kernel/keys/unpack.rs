//! Unpacks keys into leaves.

use arrow::array::LargeBinaryArray;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use super::bit_field::BitField;
use super::layout::{Form, LeafLayout, Outlier, PackedString};
use super::leaf::Unpacked;
use super::numbered::Numbers;
use super::sequence::Keys;
use crate::column::{NULL_HEAD, Padded, Scalar, head_length, is_long};

impl Keys {
    /// The leaves from the `first` on, each unpacked when it is asked for.
    pub(super) fn unpack(&self, first: usize) -> impl Iterator<Item = Unpacked> {
        let words = &self.words;
        let width = self.layout.width;
        let unpack = move |leaf: &LeafLayout| {
            let nulls = (leaf.null.mask != 0).then(|| {
                let flags = leaf.null.unpack(words, width);
                NullBuffer::new(BooleanBuffer::collect_bool(flags.len(), |row| flags[row] == 0))
            });
            match &leaf.form {
                Form::Code(field) => Unpacked::Codes(field.unpack(words, width), nulls),
                Form::Packed(packed) => Unpacked::Bytes(packed.unpack(words, width, nulls)),
                Form::Numbered(field, strings) => {
                    let numbers =
                        field.unpack(words, width).into_iter().map(|number| number as u32);
                    Unpacked::Numbers(Numbers::new(strings.clone(), numbers.collect()), nulls)
                }
                Form::Head(head) => Unpacked::Bytes(self.unpack_heads(*head)),
            }
        };
        self.layout.leaves[first..].iter().map(unpack)
    }

    fn unpack_heads(&self, head: usize) -> LargeBinaryArray {
        let offsets = OffsetBuffer::<i64>::from_lengths(self.tags(head).map(head_length));
        let mut bytes = Vec::with_capacity(offsets.last() as usize + Padded::PADDING);
        let word = self.layout.head_word(head);
        let mut has_nulls = false;
        for (key, words) in self.words.chunks_exact(self.layout.width).enumerate() {
            let tag = words[word + 1];
            has_nulls |= tag == NULL_HEAD[1];
            if is_long(tag) {
                self.strings[head].get(key, head_length(tag)).append_to(&mut bytes);
            } else {
                let end = bytes.len() + head_length(tag);
                bytes.extend_from_slice([words[word], tag].map(u64::to_le_bytes).as_flattened());
                bytes.truncate(end);
            }
        }
        let nulls = has_nulls.then(|| self.tags(head).map(|tag| tag != NULL_HEAD[1]).collect());
        LargeBinaryArray::new(offsets, bytes.into(), nulls)
    }

    fn slice_field(&self) -> BitField {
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
        self
    }
}

impl PackedString {
    /// The keys that have an outlier, each with its own.
    pub fn outliers_in(&self, words: &[u64], width: usize) -> Vec<(usize, &Outlier)> {
        if self.outliers.is_empty() {
            return Vec::new();
        }
        let numbers = self.outlier.unpack(words, width).into_iter().enumerate();
        numbers
            .filter_map(|(row, number)| {
                Some((row, &self.outliers[number.checked_sub(1)? as usize]))
            })
            .collect()
    }

    pub fn unpack(
        &self,
        words: &[u64],
        width: usize,
        nulls: Option<NullBuffer>,
    ) -> LargeBinaryArray {
        let mut lengths = self.length.unpack(words, width);
        // The fields of a null hold their bases, and that of the length may lie below zero.
        lengths.iter_mut().for_each(|length| *length = self.longest.min(*length));
        for (length, is_valid) in lengths.iter_mut().zip(nulls.iter().flatten()) {
            *length *= u64::from(is_valid);
        }
        let outliers = self.outliers_in(words, width);
        outliers.iter().for_each(|&(row, outlier)| lengths[row] = outlier.bytes.len() as u64);
        let offsets =
            OffsetBuffer::<i64>::from_lengths(lengths.iter().map(|&length| length as usize));
        let end = offsets.last() as usize;
        // Whole pieces are written, and the next string overwrites what ran over.
        let mut bytes = vec![0; end + 8 * self.pieces.len()];
        let pieces: Vec<_> = self.pieces.iter().map(|field| field.unpack(words, width)).collect();
        for (row, &start) in offsets[..lengths.len()].iter().enumerate() {
            for (out, pieces) in
                bytes[start as usize..].as_chunks_mut::<8>().0.iter_mut().zip(&pieces)
            {
                *out = pieces[row].to_le_bytes();
            }
        }
        for (row, outlier) in outliers {
            bytes[offsets[row] as usize..offsets[row + 1] as usize].copy_from_slice(&outlier.bytes);
        }
        bytes.truncate(end);
        LargeBinaryArray::new(offsets, bytes.into(), nulls)
    }
}
