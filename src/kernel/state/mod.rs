//! Saved state: its bytes, and its way out of a kernel and into one.

mod bytes;
mod header;
mod load;
mod save;
mod stream;
mod trailer;

pub(crate) use self::bytes::Bytes;
pub(super) use self::header::Header;
pub(crate) use self::load::Checked;
pub(crate) use self::save::Saving;
pub(crate) use self::stream::Stored;
pub(crate) use self::trailer::verify as verify_state;
