//! x
pub mod coder;
mod column;
mod error;
mod options;
mod report;
mod threads;
mod tuning;
pub mod window;
pub use arrow;
pub use error::{Error, Result};
