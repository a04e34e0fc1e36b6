//! Saved state: its bytes, and its way out of a kernel and into one.

mod format;
mod load;
mod save;

pub(super) use self::format::Header;
pub(crate) use self::format::{StateWriter, read as read_state, verify as verify_state};
pub(super) use self::load::Checked;
pub(crate) use self::save::StateBatches;
