//! Encoded elements, as they are stored between steps.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};

use super::stamps::Stamps;
use crate::column::gather;
use crate::error::Result;

#[derive(Clone)]
pub(crate) struct Bundle {
    /// The elements, in the type of the collection's coder.
    pub values: ArrayRef,
    pub stamps: Stamps,
}

impl Bundle {
    /// Elements as `Create::of` makes them.
    pub fn new(values: ArrayRef) -> Self {
        Self { values, stamps: Stamps::NONE }
    }

    /// One bundle for each part. `stamps` covers all the parts together.
    pub fn of_parts(parts: Vec<ArrayRef>, stamps: &Stamps) -> Vec<Self> {
        let mut end = 0;
        let bundle = |values: ArrayRef| {
            end += values.len();
            Self { stamps: stamps.slice(end - values.len()..end), values }
        };
        parts.into_iter().map(bundle).collect()
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn with_values(&self, values: ArrayRef) -> Self {
        Self { values, stamps: self.stamps.clone() }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self { values: self.values.slice(rows.start, rows.len()), stamps: self.stamps.slice(rows) }
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let stamps = self.stamps.take(&rows);
        Ok(Self { values: gather(std::slice::from_ref(&self.values), rows)?.remove(0), stamps })
    }
}
