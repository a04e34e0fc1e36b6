//! Saved state: its bytes, and its way out of a kernel and into one.

mod bytes;
mod cover;
mod erase;
mod fitting;
mod header;
mod load;
mod place;
mod runs;
mod save;
mod stream;
mod trailer;

pub(crate) use self::cover::MOST_PARTITIONS;
pub(crate) use self::fitting::{Fitting, Refit};
pub(super) use self::fitting::{as_field, check_times};
pub(crate) use self::header::Header;
pub(super) use self::header::VERSION;
pub(super) use self::load::reading_threads;
pub(crate) use self::load::{Checked, Incoming};
pub use self::place::Place;
pub(crate) use self::runs::Runs;
pub(super) use self::save::BATCH_BYTES;
pub(crate) use self::save::Saving;
pub(crate) use self::stream::Stored;
