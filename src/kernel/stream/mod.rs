//! Windows that close as a watermark passes them.
//!
//! A stream's rows are folded as any others are, and stay in the kernel's exchange as *recent* groups
//! until an advance finds one of their windows due. They then move to a ledger, of [`numbered`]
//! windows or of [`sessions`], which gives the panes and frees what has expired.

mod alarms;
mod blocks;
mod checkpoint;
mod frontier;
mod history;
mod ledger;
mod live;
mod lot;
mod marks;
mod numbered;
mod sessions;
mod shelf;
mod step;

pub(super) use self::frontier::Times;
pub(super) use self::ledger::Stream;
pub(crate) use self::marks::{Marks, Target};
