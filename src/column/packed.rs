//! Nested values as byte strings that only need to be read back, and so need not sort.
//!
//! A value keeps Arrow's layout: a list of 32 structs is its length and then each member's 32 values,
//! copied whole. Arrow's row format writes and reads each item by itself, at many times the cost.

use std::ops::Range;
use std::slice::from_ref;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanBufferBuilder, LargeBinaryArray, NullBufferBuilder,
    make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::arrays::offsets;
use super::byte_column::ByteColumn;
use super::bytes::ByteCodec;
use super::types::{child_fields, is_binary, is_text};
use crate::error::Result;

/// A plain array, ready to have rows of it packed.
pub(crate) struct Packer {
    nulls: Option<NullBuffer>,
    values: Values,
    children: Vec<Self>,
}

enum Values {
    Bits(BooleanBuffer),
    Fixed(usize, Buffer),
    Strings(ByteColumn),
    Lists(OffsetBuffer<i32>),
    LargeLists(OffsetBuffer<i64>),
    /// Each row has this many values of each child: one for a struct.
    Children(usize),
}

fn children_a_row(data_type: &DataType) -> usize {
    if let DataType::FixedSizeList(_, size) = data_type { *size as usize } else { 1 }
}

impl Packer {
    pub fn new(array: &ArrayRef) -> Result<Self> {
        let data = array.to_data();
        let values = match array.data_type() {
            DataType::Boolean => Values::Bits(array.as_boolean().values().clone()),
            DataType::List(_) => Values::Lists(array.as_list().offsets().clone()),
            DataType::Map(..) => Values::Lists(array.as_map().offsets().clone()),
            DataType::LargeList(_) => Values::LargeLists(array.as_list().offsets().clone()),
            strings if is_text(strings) || is_binary(strings) => {
                Values::Strings(ByteCodec::new(strings)?.encode(from_ref(array))?)
            }
            other => match other.primitive_width() {
                Some(width) => Values::Fixed(width, data.buffers()[0].slice(data.offset() * width)),
                None => Values::Children(children_a_row(other)),
            },
        };
        let children = data.child_data().iter().map(|child| Self::new(&make_array(child.clone())));
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        Ok(Self { nulls, values, children: children.collect::<Result<_>>()? })
    }

    /// Appends some adjacent rows: whether any may be null, a byte for each if so, and their values.
    pub fn pack(&self, rows: Range<usize>, out: &mut Vec<u8>) {
        out.push(self.nulls.is_some().into());
        let is_valid = |row| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        if self.nulls.is_some() {
            out.extend(rows.clone().map(|row| u8::from(is_valid(row))));
        }
        let mut pack_lists = |items_of: &dyn Fn(usize) -> Range<usize>| {
            for items in rows.clone().map(|row| if is_valid(row) { items_of(row) } else { 0..0 }) {
                out.extend(items.len().to_ne_bytes());
                self.children[0].pack(items, out);
            }
        };
        match &self.values {
            Values::Lists(ends) => pack_lists(&|row| ends[row] as usize..ends[row + 1] as usize),
            Values::LargeLists(ends) => {
                pack_lists(&|row| ends[row] as usize..ends[row + 1] as usize)
            }
            Values::Bits(bits) => out.extend(rows.map(|row| u8::from(bits.value(row)))),
            Values::Fixed(width, bytes) => {
                out.extend_from_slice(&bytes[rows.start * width..rows.end * width])
            }
            Values::Strings(strings) => {
                for string in rows.map(|row| if is_valid(row) { strings.value(row) } else { &[] }) {
                    out.extend(string.len().to_ne_bytes());
                    out.extend_from_slice(string);
                }
            }
            Values::Children(each) => self
                .children
                .iter()
                .for_each(|child| child.pack(rows.start * each..rows.end * each, out)),
        }
    }
}

/// Builds an array from values that a [`Packer`] of its type packed.
pub(crate) struct Unpacker<'a> {
    data_type: &'a DataType,
    /// The bytes of a value, if all have the same width.
    width: Option<usize>,
    valid: NullBufferBuilder,
    bytes: Vec<u8>,
    /// The length of each string or list.
    lengths: Option<Vec<usize>>,
    children: Vec<Self>,
}

fn take<'a>(packed: &mut &'a [u8], bytes: usize) -> &'a [u8] {
    packed.split_off(..bytes).expect("it was packed from this type")
}

impl<'a> Unpacker<'a> {
    pub fn new(data_type: &'a DataType) -> Self {
        use DataType::*;
        let is_list = matches!(data_type, List(_) | LargeList(_) | Map(..));
        Self {
            data_type,
            width: if *data_type == Boolean { Some(1) } else { data_type.primitive_width() },
            valid: NullBufferBuilder::new(0),
            bytes: Vec::new(),
            lengths: (is_list || is_text(data_type) || is_binary(data_type)).then(Vec::new),
            children: child_fields(data_type)
                .iter()
                .map(|each| Self::new(each.data_type()))
                .collect(),
        }
    }

    pub fn push(&mut self, value: Option<&[u8]>) {
        match value {
            Some(mut packed) => self.unpack(1, &mut packed),
            None => self.push_nulls(1),
        }
    }

    fn push_nulls(&mut self, rows: usize) {
        self.valid.append_n_nulls(rows);
        self.bytes.resize(self.bytes.len() + rows * self.width.unwrap_or(0), 0);
        let each = children_a_row(self.data_type);
        match &mut self.lengths {
            Some(lengths) => lengths.resize(lengths.len() + rows, 0),
            None => self.children.iter_mut().for_each(|child| child.push_nulls(rows * each)),
        }
    }

    fn unpack(&mut self, rows: usize, packed: &mut &[u8]) {
        match take(packed, 1) {
            [0] => self.valid.append_n_non_nulls(rows),
            _ => take(packed, rows).iter().for_each(|&flag| self.valid.append(flag != 0)),
        }
        self.bytes.extend_from_slice(take(packed, rows * self.width.unwrap_or(0)));
        let Some(lengths) = &mut self.lengths else {
            let each = children_a_row(self.data_type);
            return self.children.iter_mut().for_each(|child| child.unpack(rows * each, packed));
        };
        for _ in 0..rows {
            let length: usize = bytemuck::pod_read_unaligned(take(packed, size_of::<usize>()));
            lengths.push(length);
            match self.children.first_mut() {
                Some(items) => items.unpack(length, packed),
                None => self.bytes.extend_from_slice(take(packed, length)),
            }
        }
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let (rows, nulls) = (self.valid.len(), self.valid.finish());
        let buffer = match (self.data_type, self.lengths) {
            (DataType::Null, _) => return Ok(arrow::array::new_null_array(self.data_type, rows)),
            (DataType::Boolean, _) => {
                let mut bits = BooleanBufferBuilder::new(rows);
                self.bytes.iter().for_each(|&byte| bits.append(byte != 0));
                Some(bits.finish().into_inner())
            }
            (DataType::LargeList(_), Some(lengths)) => {
                Some(OffsetBuffer::<i64>::from_lengths(lengths).into_inner().into_inner())
            }
            (DataType::List(_) | DataType::Map(..), Some(lengths)) => {
                Some(offsets(lengths.into_iter())?.into_inner().into_inner())
            }
            (strings, Some(lengths)) => {
                let ends = OffsetBuffer::from_lengths(lengths);
                let bytes = LargeBinaryArray::try_new(ends, self.bytes.into(), nulls)?;
                return Ok(ByteCodec::new(strings)?.decode(bytes)?.remove(0));
            }
            (_, None) => self.width.map(|_| Buffer::from_vec(self.bytes)),
        };
        let children = self.children.into_iter().map(|child| Ok(child.finish()?.into_data()));
        let data = ArrayData::builder(self.data_type.clone())
            .len(rows)
            .nulls(nulls)
            .buffers(Vec::from_iter(buffer))
            .child_data(children.collect::<Result<_>>()?);
        Ok(make_array(data.align_buffers(true).build()?))
    }
}
