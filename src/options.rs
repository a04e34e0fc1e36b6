//! How a run uses the machine, and the runtime values that a pipeline reads.
//!
//! Threads and memory change no answer, beyond the last bits of float arithmetic that is not `exact`.

use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::ThreadPool;

use crate::tuning::Tuning;

pub(crate) type Progress = Arc<dyn Fn(u64) -> ControlFlow<()> + Send + Sync>;

/// A runtime value, with its type's name for error messages.
pub(crate) type RuntimeValue = (Arc<dyn Any + Send + Sync>, &'static str);

#[derive(Clone, Debug, Default)]
pub(crate) enum Threads {
    #[default]
    CallersPool,
    Count(usize),
    Pool(Arc<ThreadPool>),
}

/// Threads, memory, progress and runtime values for a [`GroupBy`](crate::GroupBy) or a
/// [`Pipeline`](crate::pipeline::Pipeline).
///
/// By default a run uses the caller's rayon pool and a share of the memory that the process has left,
/// past which it spills to disk. Small inputs stay on the calling thread whatever is set here.
///
/// ```
/// use keyfold::prelude::*;
///
/// let options = RunOptions::new().with_threads(2).with_memory_limit(256 << 20);
/// let question = GroupBy::new(["city"]).aggregate("rows", Agg::count()).with_options(options);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions {
    pub(crate) threads: Threads,
    pub(crate) memory_limit: Option<usize>,
    /// Whether these options are for a kernel that takes the groups of another, and shares the
    /// limit with it meanwhile.
    pub(crate) is_second_kernel: bool,
    pub(crate) spill_dir: Option<PathBuf>,
    pub(crate) progress: Option<Progress>,
    pub(crate) values: BTreeMap<String, RuntimeValue>,
    pub(crate) tuning: Tuning,
}

impl RunOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs on this many threads of the run's own, from 1 to 1,024.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = Threads::Count(threads);
        self
    }

    /// Runs in this pool, which saves starting threads for each run.
    pub fn with_thread_pool(mut self, pool: Arc<ThreadPool>) -> Self {
        self.threads = Threads::Pool(pool);
        self
    }

    /// Keeps working state under this many bytes, in place of the run's share of what is left. The
    /// input that the caller holds does not count, nor does the answer unless it is read as a stream.
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Spills into this folder in place of the system's temporary one, or if that is in memory, of the
    /// first of `/var/tmp`, `~/.cache` and `~` that is on a disk.
    pub fn with_spill_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.spill_dir = Some(dir.into());
        self
    }

    /// Calls `progress` on the calling thread, several times a second, with the rows done so far.
    /// Returning `Break` ends the run with [`Error::Cancelled`](crate::Error::Cancelled).
    ///
    /// In a pipeline only groupings count rows, each from zero.
    pub fn with_progress(
        mut self,
        progress: impl Fn(u64) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.progress = Some(Arc::new(progress));
        self
    }

    /// Supplies the [`RuntimeValueProvider`](crate::pipeline::RuntimeValueProvider) of this name.
    pub fn with_value<T: Send + Sync + 'static>(
        mut self,
        name: impl Into<String>,
        value: T,
    ) -> Self {
        self.values.insert(name.into(), (Arc::new(value), type_name::<T>()));
        self
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("threads", &self.threads)
            .field("memory_limit", &self.memory_limit)
            .field("spill_dir", &self.spill_dir)
            .field("values", &self.values.keys())
            .finish_non_exhaustive()
    }
}
