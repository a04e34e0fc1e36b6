//! Joins Rust strings into arrays.

#![expect(unsafe_code, reason = "text that is made of `str`s needs no second check")]

use arrow::array::{BinaryArray, StringArray};
use arrow::buffer::{Buffer, OffsetBuffer};

use crate::error::{Error, Result};

/// The first strings, whose mean length sizes the buffer.
const SAMPLED: usize = 32;

/// In one pass, as the strings are seldom in the cache.
#[inline(always)]
fn joined<'a>(values: impl Iterator<Item = &'a [u8]>) -> Result<(OffsetBuffer<i32>, Buffer)> {
    let rows = values.size_hint().0;
    let (mut ends, mut data) = (Vec::with_capacity(rows + 1), Vec::<u8>::new());
    ends.push(0);
    for value in values {
        let end = i32::try_from(data.len() + value.len()).map_err(|_| {
            Error::too_large("one array cannot hold more than 2^31 bytes of text or items of lists")
        })?;
        if ends.len() == SAMPLED {
            data.reserve((data.len() / SAMPLED + 2).saturating_mul(rows).min(1 << 24));
        }
        data.extend_from_slice(value);
        ends.push(end);
    }
    data.shrink_to_fit();
    Ok((OffsetBuffer::new(ends.into()), data.into()))
}

pub(crate) fn binary_array<'a>(values: impl Iterator<Item = &'a [u8]>) -> Result<BinaryArray> {
    let (ends, data) = joined(values)?;
    Ok(BinaryArray::try_new(ends, data, None)?)
}

/// Checking the text again would add a twentieth to a sum by short strings (benchmark `typed`).
pub(crate) fn string_array<'a>(values: impl Iterator<Item = &'a str>) -> Result<StringArray> {
    let (ends, data) = joined(values.map(str::as_bytes))?;
    // SAFETY: the offsets rise to the buffer's length, and between any two lies a whole `str`.
    Ok(unsafe { StringArray::new_unchecked(ends, data, None) })
}
