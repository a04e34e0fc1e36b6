//! A limit on the greatest counts, under which nearly all cold rows cannot matter.
//!
//! A worker's [`tagger`] leaves those in their columns, and sends only a [`tag`] for each. When the
//! counts that win are known, [`prune`] reads the few rows that could still be of a winner.

mod prune;
mod tag;
mod tagged;
mod tagger;

pub(super) use self::prune::merge_contenders;
pub(super) use self::tag::Tag;
pub(super) use self::tagged::TaggedRows;
pub(super) use self::tagger::Tagger;
