//! Runs tasks on a run's threads in short waves, so that the calling thread keeps control.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::options::{Progress, RunOptions, Threads};

const MAX_THREADS: usize = 1024;
/// How long workers go on before the caller may report progress or cancel.
const WAVE: Duration = Duration::from_millis(100);

thread_local! {
    /// Whether this thread is one of several in a wave.
    static IN_TEAM: Cell<bool> = const { Cell::new(false) };
}

/// Marks this thread as in a team or not, until it is dropped.
struct Membership(bool);

impl Membership {
    fn new(in_team: bool) -> Self {
        Self(IN_TEAM.replace(in_team))
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        IN_TEAM.set(self.0);
    }
}

/// Maps the parts of one heavy task, with the help of idle threads if the run has any.
pub(crate) fn share_out<T: Send, R: Send>(parts: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    match IN_TEAM.get() {
        true => parts.into_par_iter().map(&work).collect(),
        false => parts.into_iter().map(work).collect(),
    }
}

/// A panic under one of our locks reaches the caller anyway, so poison has nothing to add.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The threads of one run, and its line to the caller.
pub(crate) struct Team {
    threads: Threads,
    /// Started on first use, since small inputs need no threads.
    own_pool: OnceLock<ThreadPool>,
    /// The process that the pools are in. A forked child has none of their threads.
    process: u32,
    progress: Option<Progress>,
    /// While cancelling is put off, whether it has been asked for.
    put_off: Mutex<Option<bool>>,
    pub rows_done: AtomicU64,
    pub most_at_once: AtomicUsize,
}

impl Team {
    pub fn new(options: &RunOptions) -> Result<Self> {
        if let Threads::Count(count) = options.threads
            && !(1..=MAX_THREADS).contains(&count)
        {
            return Err(Error::argument(format!(
                "a run takes 1 to {MAX_THREADS} threads, not {count}"
            )));
        }
        Ok(Self {
            threads: options.threads.clone(),
            own_pool: OnceLock::new(),
            process: std::process::id(),
            progress: options.progress.clone(),
            put_off: Mutex::new(None),
            rows_done: AtomicU64::new(0),
            most_at_once: AtomicUsize::new(1),
        })
    }

    pub fn size(&self) -> usize {
        match &self.threads {
            Threads::CallersPool => rayon::current_num_threads(),
            Threads::Count(count) => *count,
            Threads::Pool(pool) => pool.current_num_threads(),
        }
    }

    /// Tells the caller how far the run is, and lets it cancel.
    pub fn report_progress(&self) -> Result<()> {
        let progress = self.progress.as_ref();
        if progress.is_none_or(|progress| progress(self.rows_done.load(Relaxed)).is_continue()) {
            return Ok(());
        }
        lock(&self.put_off).as_mut().map(|is_asked| *is_asked = true).ok_or(Error::Cancelled)
    }

    /// Lets work go on until [`allow_cancelling`](Self::allow_cancelling), whatever the caller says.
    pub fn put_off_cancelling(&self) {
        *lock(&self.put_off) = Some(false);
    }

    pub fn allow_cancelling(&self) -> Result<()> {
        if lock(&self.put_off).take() == Some(true) { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn is_forked(&self) -> bool {
        self.process != std::process::id()
    }

    /// `None` for the caller's own.
    fn pool(&self) -> Result<Option<&ThreadPool>> {
        Ok(match (&self.threads, self.own_pool.get()) {
            (Threads::CallersPool, _) => None,
            (Threads::Pool(pool), _) => Some(pool),
            (Threads::Count(_), Some(pool)) => Some(pool),
            (&Threads::Count(count), None) => {
                let pool = ThreadPoolBuilder::new().num_threads(count).build();
                let pool = pool
                    .map_err(|e| Error::argument(format!("cannot start {count} threads: {e}")))?;
                Some(self.own_pool.get_or_init(|| pool))
            }
        })
    }

    /// Runs `work` in the pool, and `meanwhile` on this thread.
    fn in_pool(&self, work: impl FnOnce() + Send, meanwhile: impl FnOnce()) -> Result<()> {
        match self.pool()? {
            Some(pool) => pool.in_place_scope(|scope| {
                scope.spawn(|_| work());
                meanwhile();
            }),
            None => rayon::in_place_scope(|scope| {
                scope.spawn(|_| work());
                meanwhile();
            }),
        }
        Ok(())
    }

    /// Has each worker take tasks from the front of the queue until it is empty, the wave's time is
    /// up, or `work` says to break. One worker runs on the calling thread.
    ///
    /// Of several failures the earliest task's is returned, as a single thread would find it.
    pub fn wave<W: Send, T: Send>(
        &self,
        workers: &mut [W],
        tasks: &Mutex<VecDeque<T>>,
        work: impl Fn(&mut W, T) -> Result<ControlFlow<()>> + Sync,
    ) -> Result<()> {
        self.wave_beside(workers, tasks, work, || ())
    }

    /// As `wave`. If there are several workers, the calling thread does `meanwhile` as they work.
    pub fn wave_beside<W: Send, T: Send>(
        &self,
        workers: &mut [W],
        tasks: &Mutex<VecDeque<T>>,
        work: impl Fn(&mut W, T) -> Result<ControlFlow<()>> + Sync,
        meanwhile: impl FnOnce(),
    ) -> Result<()> {
        let started = Instant::now();
        let stop = AtomicBool::new(false);
        let taken = AtomicUsize::new(0);
        let is_alone = workers.len() > 1 && self.is_forked();
        let workers = if is_alone { &mut workers[..1] } else { workers };
        let in_team = workers.len() > 1;
        let next = || lock(tasks).pop_front().map(|task| (taken.fetch_add(1, Relaxed), task));
        let run = |worker: &mut W| {
            let _membership = Membership::new(in_team);
            while !stop.load(Relaxed)
                && let Some((number, task)) = next()
            {
                let outcome = work(worker, task);
                if !matches!(outcome, Ok(ControlFlow::Continue(()))) || started.elapsed() > WAVE {
                    stop.store(true, Relaxed);
                    return outcome.err().map(|error| (number, error));
                }
            }
            None
        };
        self.most_at_once.fetch_max(workers.len(), Relaxed);
        let mut failure = None;
        if let [worker] = workers {
            failure = run(worker);
        } else {
            let failures = workers.par_iter_mut().with_max_len(1).filter_map(run);
            self.in_pool(|| failure = failures.min_by_key(|(number, _)| *number), meanwhile)?;
        }
        failure.map_or_else(|| self.report_progress(), |(_, error)| Err(error))
    }

    /// Runs every task on up to `threads` threads, and returns the results in order.
    pub fn map<T: Send, R: Send>(
        &self,
        threads: usize,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let tasks: VecDeque<_> = tasks.into_iter().enumerate().collect();
        let mut results: Vec<Vec<_>> = (0..threads.min(tasks.len())).map(|_| Vec::new()).collect();
        let tasks = Mutex::new(tasks);
        while !lock(&tasks).is_empty() {
            self.wave(&mut results, &tasks, |results, (number, task)| {
                results.push((number, work(task)?));
                Ok(ControlFlow::Continue(()))
            })?;
        }
        let mut results: Vec<_> = results.into_iter().flatten().collect();
        results.sort_unstable_by_key(|(number, _)| *number);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

impl Drop for Team {
    /// Ending a pool takes locks that its threads may have held at the fork.
    fn drop(&mut self) {
        if self.is_forked() {
            std::mem::forget((self.own_pool.take(), self.threads.clone()));
        }
    }
}
