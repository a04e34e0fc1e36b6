//! The one place that all parallel work passes through.

#[cfg(feature = "projection")]
mod projection;
mod team;
mod wave;

#[cfg(feature = "projection")]
pub use self::projection::{Projection, project};
pub(crate) use self::team::{Length, Team, share_out};
pub(crate) use self::wave::lock;
