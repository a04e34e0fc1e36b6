//! The last stage: merged groups to the answer, a step a file.
//!
//! [`output`] takes each partition through the steps: slices to windows ([`sliding`] or
//! [`sessions`]), [`select`] and [`results`]. [`answering`] then puts it in order, by [`ranges`] or
//! if it is large by [`runs`] on disk, and ends it at the [`limit`].

mod answering;
mod limit;
mod output;
mod panes;
mod ranges;
mod results;
mod runs;
mod select;
mod sessions;
mod sliding;
mod sort;
mod timeline;

pub(crate) use self::answering::Answering;
pub(super) use self::output::{Goal, Output};
pub(super) use self::panes::pane_batches;
pub(super) use self::results::Labels;
pub(super) use self::sessions::{sessions, spans};
pub(super) use self::sliding::{Slider, Wanted};
