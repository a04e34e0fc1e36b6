//! Saved state: its bytes, and its way out of a kernel and into one.

mod bytes;
mod header;
mod load;
mod place;
mod save;
mod stream;
mod trailer;

pub(crate) use self::header::Header;
pub(crate) use self::load::Checked;
pub(super) use self::load::{check_times, conformed};
pub use self::place::Place;
pub(super) use self::save::BATCH_BYTES;
pub(crate) use self::save::Saving;
pub(crate) use self::stream::Stored;
