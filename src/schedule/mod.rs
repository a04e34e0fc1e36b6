//! The one place that all parallel work passes through.

mod projection;
mod team;
mod wave;

pub use self::projection::{Projection, project};
pub(crate) use self::team::{Length, Team, share_out};
pub(crate) use self::wave::lock;
