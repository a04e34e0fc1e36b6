//! The order that ordered dictionaries declare, gathered from all that a column has had.

use std::slice::from_ref;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow_select::interleave::interleave;
use hashbrown::HashMap;

use super::arrays::gather;
use super::byte_column::ByteColumn;
use super::bytes::ByteCodec;
use super::plain::{Floats, canonical};
use crate::error::Result;

pub(super) const UNKNOWN: u32 = u32::MAX;

/// Distinct values of a plain type, least first.
pub(crate) struct Categories {
    pub(super) values: ArrayRef,
    codec: ByteCodec,
    ranks: HashMap<Vec<u8>, u32>,
}

/// What another list of categories adds to those that are known.
pub(super) enum Joined {
    Nothing,
    More(Categories),
    /// The two disagree, or leave it open which of two values is less.
    Conflict,
}

impl Categories {
    /// Nulls and repeats are left out. It keeps no part of `values`.
    pub(super) fn new(values: &ArrayRef) -> Result<Self> {
        let codec = ByteCodec::new(values.data_type())?;
        let values = canonical(values, Floats::OneNanOneZero)?;
        let (bytes, nulls) = (codec.encode(from_ref(&values))?, values.logical_nulls());
        let mut ranks = HashMap::new();
        let mut kept = Vec::new();
        for row in (0..values.len()).filter(|&row| nulls.as_ref().is_none_or(|n| n.is_valid(row))) {
            ranks.entry(bytes.value(row).to_vec()).or_insert_with(|| {
                kept.push(row as u32);
                kept.len() as u32 - 1
            });
        }
        Ok(Self { values: gather(&[values], kept)?.remove(0), codec, ranks })
    }

    fn bytes(&self, values: &ArrayRef) -> Result<ByteColumn> {
        self.codec.encode(&[canonical(values, Floats::OneNanOneZero)?])
    }

    /// A value that is not a category, which only old state can hold, comes after all that are.
    pub(super) fn ranks_of(&self, values: &ArrayRef) -> Result<UInt32Array> {
        let bytes = self.bytes(values)?;
        let rank = |row| self.ranks.get(bytes.value(row)).copied().unwrap_or(UNKNOWN);
        Ok(UInt32Array::new((0..values.len()).map(rank).collect(), values.logical_nulls()))
    }

    pub(super) fn has_all(&self, values: &ArrayRef) -> Result<bool> {
        Ok(!self.ranks_of(values)?.iter().any(|rank| rank == Some(UNKNOWN)))
    }

    /// Whether the values would be in this order if none were declared.
    pub(super) fn is_natural(&self) -> Result<bool> {
        let bytes = self.bytes(&self.values)?;
        Ok((0..self.values.len()).map(|row| bytes.value(row)).is_sorted())
    }

    pub(super) fn join(&self, other: &Self) -> Result<Joined> {
        let ranks = self.ranks_of(&other.values)?;
        let ranks = ranks.values();
        if !ranks.iter().filter(|&&rank| rank != UNKNOWN).is_sorted() {
            return Ok(Joined::Conflict);
        }
        if !ranks.contains(&UNKNOWN) {
            return Ok(Joined::Nothing);
        }
        // Each is an array, 0 for ours, and a row of it.
        let mut picks = Vec::new();
        let (mut next, mut is_open) = (0, false);
        let ours = self.values.len();
        for (row, &rank) in ranks.iter().chain(&[ours as u32]).enumerate() {
            if rank == UNKNOWN {
                picks.push((1, row));
                continue;
            }
            let rank = rank as usize;
            is_open |= rank > next && matches!(picks.last(), Some((1, _)));
            picks.extend((next..ours.min(rank + 1)).map(|row| (0, row)));
            next = rank + 1;
        }
        if is_open {
            if !(self.is_natural()? && other.is_natural()?) {
                return Ok(Joined::Conflict);
            }
            let bytes = [self.bytes(&self.values)?, self.bytes(&other.values)?];
            picks.sort_by_key(|&(array, row)| bytes[array].value(row));
        }
        Self::new(&interleave(&[&self.values, &other.values], &picks)?).map(Joined::More)
    }
}
