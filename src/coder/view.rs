//! Borrowed values, which a step reads where they lie.

use arrow::array::ArrayRef;

use super::CoderRef;
use crate::column::{encode_in_parts, read_ahead};
use crate::error::Result;

pub(crate) enum View<'a, T> {
    All(&'a [T]),
    Chosen(&'a [&'a T]),
}

#[inline(always)]
fn reading_ahead<T>(value: &T) -> &T {
    read_ahead(std::slice::from_ref(value), 0);
    value
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T> View<'a, T> {
    pub fn len(self) -> usize {
        match self {
            Self::All(values) => values.len(),
            Self::Chosen(values) => values.len(),
        }
    }

    #[inline]
    pub fn map<U>(self, function: impl FnMut(&'a T) -> U) -> Vec<U> {
        match self {
            Self::All(values) => values.iter().map(reading_ahead).map(function).collect(),
            Self::Chosen(values) => values.iter().copied().map(function).collect(),
        }
    }

    #[inline]
    pub fn for_each(self, function: impl FnMut(&'a T)) {
        self.map(function);
    }

    /// Encodes a part of each value, in as few arrays as their size allows.
    pub fn encode_member<M: 'static>(
        self,
        coder: &CoderRef<M>,
        member: impl Fn(&T) -> &M,
    ) -> Result<Vec<ArrayRef>> {
        match self {
            Self::All(all) => encode_in_parts(all, &|values| {
                coder.encode_parts(values.iter().map(reading_ahead).map(&member))
            }),
            Self::Chosen(all) => encode_in_parts(all, &|values| {
                coder.encode_parts(values.iter().copied().map(&member))
            }),
        }
    }

    /// Encodes the values in as few arrays as their size allows.
    pub fn encode(self, coder: &CoderRef<T>) -> Result<Vec<ArrayRef>>
    where
        T: 'static,
    {
        match self {
            Self::All(all) => encode_in_parts(all, &|values| coder.encode_checked(values)),
            Self::Chosen(_) => self.encode_member(coder, |value| value),
        }
    }
}
