//! Windows that close as a watermark passes them.
//!
//! A stream's rows are folded as any others are, and stay in the kernel's store as *recent* groups
//! until an advance finds one of their windows due. They then move to a ledger, of [`numbered`]
//! windows or of [`sessions`], which gives the panes and frees what has expired.

mod alarms;
mod checkpoint;
mod fired;
mod ledger;
mod live;
mod numbered;
mod sessions;
mod step;

pub(crate) use self::ledger::Marks;
pub(super) use self::ledger::Stream;
