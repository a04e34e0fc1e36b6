//! The last stage: merged groups to the answer, a step a file.
//!
//! [`output`] takes each partition through the steps: slices to windows ([`sliding`] or
//! [`sessions`]), [`results`], and [`order`].

mod answering;
mod order;
mod output;
mod results;
mod sessions;
mod sliding;
mod timeline;

pub(crate) use self::answering::Answering;
pub(super) use self::output::{Goal, Output};
pub(super) use self::results::Batches;
