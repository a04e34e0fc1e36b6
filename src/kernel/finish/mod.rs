//! The last stage: merged groups to the answer, a step a file.
//!
//! [`output`] takes each partition through the steps: slices to windows ([`sliding`] or
//! [`sessions`]), [`select`], [`results`] and [`sort`]. [`answering`] then merges what was sorted,
//! and ends it at the [`limit`].

mod answering;
mod limit;
mod output;
mod results;
mod select;
mod sessions;
mod sliding;
mod sort;
mod timeline;

pub(crate) use self::answering::Answering;
pub(super) use self::output::{Goal, Output};
pub(super) use self::results::Batches;
