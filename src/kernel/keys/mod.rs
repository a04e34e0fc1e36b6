//! Keys in the form that tables compare: a few words each.
//!
//! Key columns are flattened into [leaves](leaf). A [`Layout`](layout::Layout) says which bits of
//! each leaf vary and where in the words they go. The [`KeyEncoder`] draws one up from the keys seen
//! so far, and a wider one when a key does not fit. [`Keys`] remember their layout, and are repacked
//! when they are next used.

mod bit_field;
mod blanks;
mod dictionary;
mod encoder;
mod hash;
mod index;
mod layout;
mod leaf;
mod long_strings;
mod numbered;
mod pack;
mod planning;
mod repeats;
mod sequence;
mod shape;
mod unpack;

pub(super) use self::blanks::Unblanked;
pub(super) use self::dictionary::{Entries, EntryGroups, absent_rows};
pub(super) use self::encoder::KeyEncoder;
pub(super) use self::hash::Routing;
pub(super) use self::index::{ABSENT, KeySet};
pub(super) use self::leaf::Leaf;
pub(super) use self::repeats::Repeats;
pub(super) use self::sequence::Keys;
pub(super) use self::shape::Dictionaries;
