//! The values that a coder is given to encode, wherever they lie.

/// References to the values that are being encoded, which can be walked once a member.
pub trait Refs<'a, T: 'a>: ExactSizeIterator<Item = &'a T> + Clone {}

impl<'a, T: 'a, I: ExactSizeIterator<Item = &'a T> + Clone> Refs<'a, T> for I {}
