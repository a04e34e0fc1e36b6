//! The values that a coder is given to encode, wherever they lie.

use crate::error::{Error, Result};

/// References to the values that are being encoded, which can be walked once a member.
pub trait Refs<'a, T: 'a>: ExactSizeIterator<Item = &'a T> + Clone {}

impl<'a, T: 'a, I: ExactSizeIterator<Item = &'a T> + Clone> Refs<'a, T> for I {}

/// Fails with the row of the first value that `convert` gives a reason against.
pub(super) fn convert_all<'a, T: 'a, U>(
    values: impl Refs<'a, T>,
    convert: impl Fn(&T) -> Result<U, String>,
) -> Result<Vec<U>> {
    let mut all = Vec::with_capacity(values.len());
    for value in values {
        let row = all.len() as u64;
        let refuse = |reason| Error::InvalidRow { row, field: "value".to_owned(), reason };
        all.push(convert(value).map_err(refuse)?);
    }
    Ok(all)
}
