//! Unpacks keys into leaves.

use arrow::array::LargeBinaryArray;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use super::bit_field::BitField;
use super::layout::{Form, LeafLayout};
use super::leaf::Unpacked;
use super::sequence::{Keys, Strings};
use crate::column::Scalar;

impl Keys {
    pub(super) fn unpack(mut self) -> Vec<Unpacked> {
        let words = &self.words;
        let width = self.layout.width;
        let rows = self.len();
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
                Form::Long(place) => std::mem::replace(
                    &mut self.strings[*place],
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

    pub(super) fn slice_field(&self) -> BitField {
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
    length: &BitField,
    pieces: &[BitField],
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
