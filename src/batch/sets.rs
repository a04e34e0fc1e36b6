//! The sets of keys that a rollup groups by.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const MOST_SETS: usize = 4096;
/// The Int64 column `grouping` has a bit for each key, and is not negative.
const MOST_KEYS: usize = 63;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sets {
    Rollup,
    Cube,
    Listed(Vec<Vec<String>>),
}

/// Whether the set that has this number keeps the key at `place` among `keys`.
pub(super) fn keeps(number: i64, place: usize, keys: usize) -> bool {
    number >> (keys - 1 - place) & 1 == 0
}

impl Sets {
    /// Whether one of the sets has no keys.
    pub fn has_total(&self) -> bool {
        if let Self::Listed(sets) = self { sets.iter().any(Vec::is_empty) } else { true }
    }

    /// Each set's `grouping`, in order: a bit for each key that it leaves out, the first key's highest.
    pub fn numbers(&self, keys: &[String]) -> Result<Vec<i64>> {
        if keys.len() > MOST_KEYS {
            return Err(Error::too_large(format!(
                "a rollup takes at most {MOST_KEYS} keys, not {}",
                keys.len()
            )));
        }
        let count = match self {
            Self::Rollup => keys.len() as u64 + 1,
            Self::Cube => 1 << keys.len(),
            Self::Listed(sets) => sets.len() as u64,
        };
        if count > MOST_SETS as u64 {
            return Err(Error::too_large(format!(
                "a rollup takes at most {MOST_SETS} sets of keys, not {count}"
            )));
        }
        let number = |set: &Vec<String>| match set.iter().find(|key| !keys.contains(key)) {
            Some(key) => Err(Error::argument(format!("{key:?} is in a set, but is not a key"))),
            None => Ok(keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key)))),
        };
        let numbers: BTreeSet<_> = match self {
            Self::Rollup => (0..count).map(|left_out| ((1_u64 << left_out) - 1) as i64).collect(),
            Self::Cube => (0..count as i64).collect(),
            Self::Listed(sets) => sets.iter().map(number).collect::<Result<_>>()?,
        };
        match numbers.len() as u64 {
            0 => Err(Error::argument(
                "grouping sets need a set; for the grand total give an empty one",
            )),
            distinct if distinct < count => Err(Error::argument(
                "a grouping set is given twice, which would repeat its rows; give it once",
            )),
            _ => Ok(Vec::from_iter(numbers)),
        }
    }
}
