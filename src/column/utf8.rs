//! Finds text that is not UTF-8, which Arrow's C interface passes on without a look.

use arrow::array::{
    Array, ArrayRef, AsArray, GenericStringArray, OffsetSizeTrait, StringViewArray,
};
use arrow::datatypes::DataType;
use simdutf8::basic::from_utf8;

use super::bytes::ByteCodec;
use super::nested::map_children;
use super::plain::plain;
use super::types::{contains, is_text};
use crate::error::Result;

/// The first row that holds such text, at any depth. Bytes under a null do not count.
pub(crate) fn first_invalid_text(array: &ArrayRef) -> Result<Option<usize>> {
    if are_all_bytes_valid(array)? {
        return Ok(None);
    }
    let array = plain(array)?;
    if is_text(array.data_type()) {
        let strings = ByteCodec::new(array.data_type())?.encode(std::slice::from_ref(&array))?;
        let is_invalid =
            |&row: &usize| array.is_valid(row) && from_utf8(strings.value(row)).is_err();
        return Ok((0..array.len()).find(is_invalid));
    }
    for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
        if !all_children(&array.slice(row, 1), |child| Ok(first_invalid_text(child)?.is_none()))? {
            return Ok(Some(row));
        }
    }
    Ok(None)
}

/// A quick look, which may also count bytes that no row has.
fn are_all_bytes_valid(array: &ArrayRef) -> Result<bool> {
    Ok(match array.data_type() {
        other if !contains(other, &is_text) => true,
        DataType::Utf8 => are_valid(array.as_string::<i32>()),
        DataType::LargeUtf8 => are_valid(array.as_string::<i64>()),
        DataType::Utf8View => are_valid_views(plain(array)?.as_string_view()),
        _ => match array.as_any_dictionary_opt().map(|dictionary| dictionary.values()) {
            Some(entries) if entries.len() <= array.len() => are_all_bytes_valid(entries)?,
            Some(_) => are_all_bytes_valid(&plain(array)?)?,
            None => match plain(array)? {
                text if is_text(text.data_type()) => are_all_bytes_valid(&text)?,
                nested => all_children(&nested, are_all_bytes_valid)?,
            },
        },
    })
}

fn all_children(array: &ArrayRef, test: impl Fn(&ArrayRef) -> Result<bool>) -> Result<bool> {
    let all_pass = std::cell::Cell::new(true);
    map_children(array, &|_, child| {
        all_pass.set(all_pass.get() && test(child)?);
        Ok(child.clone())
    })?;
    Ok(all_pass.get())
}

fn are_valid<O: OffsetSizeTrait>(strings: &GenericStringArray<O>) -> bool {
    let (ends, start) = (strings.value_offsets(), strings.value_offsets()[0].as_usize());
    let bytes = &strings.value_data()[start..ends[strings.len()].as_usize()];
    bytes.is_ascii()
        || from_utf8(bytes)
            .is_ok_and(|text| ends.iter().all(|end| text.is_char_boundary(end.as_usize() - start)))
}

fn are_valid_views(strings: &StringViewArray) -> bool {
    /// The top bit of each of the twelve bytes that a view holds itself.
    const NOT_ASCII: u128 = 0x8080_8080_8080_8080_8080_8080 << 32;
    let bytes = strings.clone().to_binary_view();
    strings.views().iter().enumerate().all(|(row, &view)| {
        view as u32 <= 12 && view & NOT_ASCII == 0 || {
            let value = bytes.value(row);
            value.is_ascii() || from_utf8(value).is_ok()
        }
    })
}
