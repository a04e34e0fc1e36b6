//! From a key to its group id.

mod flat;
mod hashed;
mod set;

pub use self::flat::ABSENT;
pub use self::set::KeySet;
