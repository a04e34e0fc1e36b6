//! The built-ins as the kernel runs them, whichever API asked. `docs/aggregates.md` has their rules.

pub(super) mod approx_quantile;
pub(super) mod concat;
pub(super) mod count;
pub(super) mod distinct;
pub(super) mod exact;
pub(super) mod extreme;
pub(super) mod histogram;
pub(super) mod hyperloglog;
mod intervals;
pub(super) mod mode;
pub(super) mod moments;
pub(super) mod ordered;
pub(super) mod quantile;
mod ranking;
pub(super) mod sum;
mod terms;
pub(super) mod top;
pub(super) mod top_by;
pub(super) mod total;
pub(super) mod weighted;
