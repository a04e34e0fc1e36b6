//! What a run did, for people who tune their jobs.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// Counted on first use, so that a run whose report nobody reads does not pay for it.
pub(crate) type LazyHotKeys = Arc<LazyLock<Vec<HotKey>, Box<dyn FnOnce() -> Vec<HotKey> + Send>>>;

/// Rows, groups, time by phase, the strategy and the hottest keys of one run. It prints as text.
#[derive(Clone)]
pub struct Report {
    pub(crate) rows: u64,
    pub(crate) groups: u64,
    pub(crate) threads: usize,
    pub(crate) spilled_bytes: u64,
    pub(crate) phases: [(&'static str, Duration); 3],
    pub(crate) strategy: String,
    pub(crate) hot_keys: LazyHotKeys,
}

impl Report {
    /// The rows that were pushed. Rows behind merged state are not counted.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The rows of the answer.
    pub fn groups(&self) -> u64 {
        self.groups
    }

    /// The most threads that worked at once.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The bytes written to spill files.
    pub fn spilled_bytes(&self) -> u64 {
        self.spilled_bytes
    }

    /// Each phase's name and wall-clock time.
    pub fn phases(&self) -> &[(&'static str, Duration)] {
        &self.phases
    }

    /// How keys were looked up and rows were routed, in words for people, which may change.
    pub fn strategy(&self) -> &str {
        &self.strategy
    }

    /// Up to five keys with the most rows, hottest first. Shares are exact up to 32,768 rows of
    /// short keys, and estimated from a sample beyond that.
    pub fn hot_keys(&self) -> &[HotKey] {
        &self.hot_keys
    }
}

/// A key that holds many of the rows.
#[derive(Clone, Debug, PartialEq)]
pub struct HotKey {
    pub(crate) key: String,
    pub(crate) share: f64,
}

impl HotKey {
    /// The key, as text.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Its share of the rows, from 0 to 1.
    pub fn share(&self) -> f64 {
        self.share
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phases = self.phases.map(|(name, time)| format!("{name} {time:.1?}"));
        let hot =
            self.hot_keys().iter().map(|hot| format!("{} {:.1}%", hot.key, hot.share * 100.0));
        writeln!(f, "rows:         {}", self.rows)?;
        writeln!(f, "groups:       {}", self.groups)?;
        writeln!(f, "threads:      {}", self.threads)?;
        writeln!(f, "time:         {}", phases.join(", "))?;
        writeln!(f, "strategy:     {}", self.strategy)?;
        if self.spilled_bytes > 0 {
            writeln!(f, "spilled:      {} bytes", self.spilled_bytes)?;
        }
        write!(f, "hottest keys: {}", hot.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report")
            .field("rows", &self.rows)
            .field("groups", &self.groups)
            .field("phases", &self.phases)
            .field("strategy", &self.strategy)
            .finish_non_exhaustive()
    }
}
