//! Finds values among a list of them.

use std::slice::from_ref;

use arrow::array::{Array, ArrayRef};
use hashbrown::HashMap;

use super::compare::comparable;
use crate::column::{ByteCodec, Scalar};
use crate::error::Result;

/// Up to this many values are each compared with, and more are looked up.
pub(super) const COMPARED_VALUES: usize = 4;
/// The place of a value that is not in the list.
pub(super) const ABSENT: u32 = u32::MAX;

/// Each value of a list with a place that it has there.
pub(super) enum Lookup {
    Codes(Scalar, HashMap<u64, u32>),
    Strings(ByteCodec, HashMap<Vec<u8>, u32>),
}

impl Lookup {
    /// The values are plain, [`comparable`] and not null.
    pub fn new(listed: &ArrayRef) -> Result<Self> {
        if let Some(scalar) = Scalar::of(listed.data_type()) {
            return Ok(Self::Codes(scalar, scalar.encode(listed).into_iter().zip(0..).collect()));
        }
        let codec = ByteCodec::new(listed.data_type())?;
        let bytes = codec.encode(from_ref(listed))?;
        let places = (0..listed.len()).map(|row| (bytes.value(row).to_vec(), row as u32)).collect();
        Ok(Self::Strings(codec, places))
    }

    /// The place of each plain value, which under a null is any.
    pub fn places(&self, values: &ArrayRef) -> Result<Vec<u32>> {
        let (values, place) =
            (comparable(values)?, |found: Option<&u32>| *found.unwrap_or(&ABSENT));
        Ok(match self {
            Self::Codes(scalar, places) => {
                scalar.encode(&values).iter().map(|code| place(places.get(code))).collect()
            }
            Self::Strings(codec, places) => {
                let bytes = codec.encode(from_ref(&values))?;
                (0..values.len()).map(|row| place(places.get(bytes.value(row)))).collect()
            }
        })
    }
}
