//! How far windows are moved from where they would begin.

use std::time::Duration;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::value::NANOS;

/// What `with_offset` takes: a [`Duration`] for later, or chrono's [`TimeDelta`], which is negative
/// for earlier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offset {
    /// Floored, so that the nanoseconds count forwards.
    secs: i64,
    nanos: u32,
}

impl Offset {
    fn of_nanos(nanos: i128) -> Self {
        let secs = nanos.div_euclid(NANOS).try_into().unwrap_or(i64::MAX);
        Self { secs, nanos: nanos.rem_euclid(NANOS) as u32 }
    }

    pub(super) fn nanos(self) -> i128 {
        i128::from(self.secs) * NANOS + i128::from(self.nanos)
    }

    pub(super) fn length(self) -> Duration {
        Duration::from_nanos_u128(self.nanos().unsigned_abs())
    }
}

impl From<Duration> for Offset {
    fn from(later: Duration) -> Self {
        Self::of_nanos(later.as_nanos() as i128)
    }
}

impl From<TimeDelta> for Offset {
    fn from(moved: TimeDelta) -> Self {
        Self::of_nanos(i128::from(moved.num_seconds()) * NANOS + i128::from(moved.subsec_nanos()))
    }
}
