//! Runs tasks on a run's threads in waves, between which the calling thread has control.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

#[cfg(feature = "projection")]
use super::projection;
use super::wave::{Wave, lock};
use crate::error::{Error, Result};
use crate::options::{Progress, RunOptions, Threads};

const MAX_THREADS: usize = 1024;
/// How often the caller is told of progress, and may cancel.
const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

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
        #[cfg(feature = "projection")]
        true if projection::is_on() => projection::share_out(parts, work),
        true => parts.into_par_iter().map(&work).collect(),
        false => parts.into_iter().map(work).collect(),
    }
}

/// How long a wave is expected to take.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Length {
    /// The wave takes not much longer than waking threads does, so the caller is one of the
    /// workers.
    Brief,
    Any,
}

/// The threads of one run, and its line to the caller.
pub(crate) struct Team {
    threads: Threads,
    /// Started on first use, since small inputs need no threads.
    own_pool: OnceLock<ThreadPool>,
    /// The process that the pools are in. A forked child has none of their threads.
    process: u32,
    progress: Option<Progress>,
    last_report: Mutex<Instant>,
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
            last_report: Mutex::new(Instant::now()),
            put_off: Mutex::new(None),
            rows_done: AtomicU64::new(0),
            most_at_once: AtomicUsize::new(1),
        })
    }

    /// Leaves out the threads past `most`, where the pool is the run's own.
    pub fn shrink(&mut self, most: usize) {
        if let Threads::Count(count) = &mut self.threads {
            *count = most.min(*count);
        }
    }

    pub fn size(&self) -> usize {
        match &self.threads {
            Threads::CallersPool => rayon::current_num_threads(),
            Threads::Count(count) => *count,
            Threads::Pool(pool) => pool.current_num_threads(),
        }
    }

    /// Whether the caller has waited long enough to be told how far the run is.
    pub fn is_progress_due(&self) -> bool {
        self.progress.is_some() && lock(&self.last_report).elapsed() >= PROGRESS_PERIOD
    }

    /// Tells the caller how far the run is, and lets it cancel.
    pub fn report_progress(&self) -> Result<()> {
        let Some(progress) = &self.progress else { return Ok(()) };
        *lock(&self.last_report) = Instant::now();
        if progress(self.rows_done.load(Relaxed)).is_continue() {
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

    /// The pool to run in, or `None` for the caller's own.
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

    /// Has each worker take tasks from the front of the queue, until it is empty or `work` says to
    /// break. The wave may end sooner. One worker runs on the calling thread.
    ///
    /// Of several failures the earliest task's is returned, as a single thread would find it.
    pub fn wave<W: Send, T: Send>(
        &self,
        workers: &mut [W],
        tasks: &Mutex<VecDeque<T>>,
        work: impl Fn(&mut W, T) -> Result<ControlFlow<()>> + Sync,
    ) -> Result<()> {
        self.wave_beside(workers, tasks, work, Length::Any, || ())
    }

    /// As `wave`. If there are several workers, the calling thread does `meanwhile` as they work.
    pub fn wave_beside<W: Send, T: Send>(
        &self,
        workers: &mut [W],
        tasks: &Mutex<VecDeque<T>>,
        work: impl Fn(&mut W, T) -> Result<ControlFlow<()>> + Sync,
        length: Length,
        meanwhile: impl FnOnce(),
    ) -> Result<()> {
        let is_alone = workers.len() > 1 && self.is_forked();
        let workers = if is_alone { &mut workers[..1] } else { workers };
        let in_team = workers.len() > 1;
        let is_outside = in_team && rayon::current_thread_index().is_none();
        let joins_in = is_outside && length == Length::Brief;
        // A caller that works too can report progress only between waves.
        let is_free = is_outside && !joins_in;
        let is_timed = self.progress.is_some() && !is_free;
        let wave = Wave::new(tasks, is_timed.then(|| Instant::now() + PROGRESS_PERIOD));
        let run = |worker: &mut W| {
            let _membership = Membership::new(in_team);
            while wave.step(|task| work(worker, task)) {}
        };
        self.most_at_once.fetch_max(workers.len(), Relaxed);
        #[cfg(feature = "projection")]
        if in_team && projection::is_on() {
            let (_membership, count) = (Membership::new(true), workers.len());
            let step = |worker: usize| wave.step(|task| work(&mut workers[worker], task));
            projection::wave(count, step, meanwhile);
            return wave.outcome().and_then(|()| self.report_progress());
        }
        if let [worker] = workers {
            run(worker);
        } else {
            let (running, ended) = channel::<()>();
            let (own, others) = workers.split_at_mut(joins_in.into());
            let of_others = || {
                let _running = running;
                others.par_iter_mut().with_max_len(1).for_each(run);
            };
            self.in_pool(of_others, || {
                meanwhile();
                // The calling thread is outside the pool, and so cannot share parts out to it.
                for worker in own {
                    while wave.step(|task| work(worker, task)) {}
                }
                while is_free
                    && self.progress.is_some()
                    && ended.recv_timeout(PROGRESS_PERIOD) == Err(RecvTimeoutError::Timeout)
                {
                    if let Err(cancelled) = self.report_progress() {
                        return wave.fail(usize::MAX, cancelled);
                    }
                }
            })?;
        }
        wave.outcome().and_then(|()| self.report_progress())
    }

    /// Does one task, which may [share its parts out](share_out) among `threads`.
    pub fn sharing<R: Send>(
        &self,
        threads: usize,
        work: impl FnOnce() -> Result<R> + Send,
    ) -> Result<R> {
        let mut results: Vec<_> = (0..threads).map(|_| None).collect();
        self.wave(&mut results, &Mutex::new([work].into()), |result, work| {
            *result = Some(work()?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(results.into_iter().flatten().next().expect("a wave does its first task"))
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
