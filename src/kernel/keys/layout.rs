//! Where each leaf lies in a key's words.
//!
//! First come the words of bit fields, and then two words for each string that is neither packed
//! nor numbered. The key (gate `"B17"`, month 3, city `"Oslo"`) could be:
//!
//! ```text
//! word 0   the 11 bits in which gates differ, then the month less 1 in 4 bits
//! word 1   "Oslo"
//! word 2   its length, 4
//! ```

use std::fmt;
use std::sync::Arc;

use super::bit_field::BitField;
use super::numbered::NumberedStrings;
use crate::column::{Head, HeadPlace, HeadReader};

/// Strings of more than this many pieces of eight bytes are not packed.
pub(super) const MOST_PIECES: usize = 4;

#[derive(Debug)]
pub(super) enum Form {
    Code(BitField),
    Packed(PackedString),
    /// A string as its number.
    Numbered(BitField, Arc<NumberedStrings>),
    /// A string as its [head](Head), with its place among the key's heads.
    Head(usize),
}

/// Strings that differ in few bits.
#[derive(Debug)]
pub(super) struct PackedString {
    pub length: BitField,
    pub pieces: Vec<BitField>,
    /// The most bytes that the fields hold.
    pub longest: u64,
    /// A few rare strings that are longer, and which of them a key has, counting from 1.
    pub outliers: Vec<Outlier>,
    pub outlier: BitField,
}

impl PackedString {
    /// The bits of the string's length and pieces together.
    pub fn bits(&self) -> u32 {
        self.length.bits() + self.pieces.iter().map(BitField::bits).sum::<u32>()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Outlier {
    pub bytes: Vec<u8>,
    pub head: Head,
}

#[derive(Debug)]
pub(super) struct LeafLayout {
    /// 1 for a null, whose other fields are then 0. A head needs none.
    pub null: BitField,
    pub form: Form,
}

#[derive(Debug)]
pub struct Layout {
    pub(super) leaves: Vec<LeafLayout>,
    /// Words a key, at least one, and the bits of them that are used.
    pub(super) width: usize,
    pub(super) bits: u32,
    pub(super) heads: usize,
    pub(super) head_reader: HeadReader,
}

impl Layout {
    pub fn has_numbers(&self) -> bool {
        self.leaves.iter().any(|leaf| matches!(leaf.form, Form::Numbered(..)))
    }

    pub(super) fn head_place(&self, head: usize) -> HeadPlace {
        HeadPlace { width: self.width, word: self.head_word(head) }
    }

    /// The first word of a head.
    pub(super) fn head_word(&self, head: usize) -> usize {
        self.width - 2 * (self.heads - head)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.heads {
            0 => write!(f, "keys packed into {} bits", self.bits),
            _ => write!(f, "keys of {} words, with long strings hashed whole", self.width),
        }
    }
}
