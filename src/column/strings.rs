//! Joins Rust strings into arrays.

#![expect(unsafe_code, reason = "short strings are copied inline, and `str`s need no second check")]

use arrow::array::{BinaryArray, StringArray};
use arrow::buffer::{Buffer, OffsetBuffer};

use super::simd::read_ahead;
use crate::error::{Error, Result};

/// The first strings, whose mean length sizes the buffer.
const SAMPLED: usize = 32;

/// A short string is copied as four overlapping words, with no call and no branch on its length.
/// A plain copy adds up to a fifth to a pipeline's sum by names.
#[inline(always)]
fn append(data: &mut Vec<u8>, value: &[u8]) {
    // Strings that were made in turn tend to lie in turn.
    read_ahead(value, 0);
    let Some(last @ ..=12) = value.len().checked_sub(4) else {
        return data.extend_from_slice(value);
    };
    data.reserve(value.len());
    let second = last.min(4);
    // SAFETY: the words end within `value` and cover it, and there is room for as many bytes.
    unsafe {
        let to = data.as_mut_ptr().add(data.len());
        for at in [0, second, last - second, last] {
            to.add(at).copy_from_nonoverlapping(value.as_ptr().add(at), 4);
        }
        data.set_len(data.len() + value.len());
    }
}

/// Makes `slot` a copy of `text`, in the room that it has.
#[inline(always)]
pub(crate) fn overwrite(slot: &mut String, text: &str) {
    slot.clear();
    // SAFETY: it gains a whole `str`, or nothing.
    append(unsafe { slot.as_mut_vec() }, text.as_bytes());
}

/// The offsets and bytes of some strings. It makes one pass, as they are seldom in the cache.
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
        append(&mut data, value);
        ends.push(end);
    }
    data.shrink_to_fit();
    Ok((OffsetBuffer::new(ends.into()), data.into()))
}

pub(crate) fn binary_array<'a>(values: impl Iterator<Item = &'a [u8]>) -> Result<BinaryArray> {
    let (ends, data) = joined(values)?;
    Ok(BinaryArray::try_new(ends, data, None)?)
}

/// Checking the text again would add a third to a pipeline's sum by names that are not all ASCII.
pub(crate) fn string_array<'a>(values: impl Iterator<Item = &'a str>) -> Result<StringArray> {
    let (ends, data) = joined(values.map(str::as_bytes))?;
    // SAFETY: the offsets rise to the buffer's length, and between any two lies a whole `str`.
    Ok(unsafe { StringArray::new_unchecked(ends, data, None) })
}
