//! Where each leaf's bits lie in a key's words.

use std::fmt;

use super::bit_field::BitField;

/// Strings of more than this many pieces of eight bytes are not packed.
pub(super) const MOST_PIECES: usize = 4;

/// Wider keys are compared by the general table.
pub(super) const MOST_WORDS: usize = 4;

#[derive(Debug)]
pub(super) enum Form {
    Code(BitField),
    Short {
        length: BitField,
        pieces: Vec<BitField>,
    },
    /// Kept whole, in the keys' strings at this place.
    Long(usize),
}

#[derive(Debug)]
pub(super) struct LeafLayout {
    /// 1 for a null, whose other fields are then 0.
    pub null: BitField,
    pub form: Form,
}

#[derive(Debug)]
pub struct Layout {
    pub(super) leaves: Vec<LeafLayout>,
    /// Words a key, at least one.
    pub(super) width: usize,
    pub(super) bits: u32,
    pub(super) long_leaves: usize,
}

impl Layout {
    pub fn is_general(&self) -> bool {
        self.long_leaves > 0 || self.width > MOST_WORDS
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_general() {
            true => write!(f, "keys hashed whole"),
            false => write!(f, "keys packed into {} bits", self.bits),
        }
    }
}
