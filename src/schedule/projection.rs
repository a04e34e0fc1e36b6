//! Projects a run onto more cores than the machine has, for benchmarks.
//!
//! Every worker's tasks run on the calling thread, each going to the worker that has had the least
//! time so far. A wave then counts as long as its busiest worker. Memory bandwidth, contention and
//! the cost of waking threads are left out.

use std::cell::RefCell;
use std::time::{Duration, Instant};

/// What some work would take if each of its workers had a core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Projection {
    /// The time of all workers together.
    pub work: Duration,
    /// The time from start to end.
    pub span: Duration,
    /// The part of it that the calling thread works, alone or beside the others.
    pub caller: Duration,
    /// How often all workers waited for each other.
    pub barriers: u64,
}

#[derive(Default)]
struct Ledger {
    /// The time that waves took here, that they would take, and that was the caller's own.
    taken: Duration,
    projected: Duration,
    beside: Duration,
    barriers: u64,
    /// The forks of the running task, while there is one that others could help.
    forks: Option<Vec<Fork>>,
}

/// Parts that a task shared out: when, and how long each took.
struct Fork {
    at: Instant,
    parts: Vec<Duration>,
}

thread_local! {
    static LEDGER: RefCell<Option<Ledger>> = const { RefCell::new(None) };
}

fn with_ledger<R>(change: impl FnOnce(&mut Ledger) -> R) -> Option<R> {
    LEDGER.with_borrow_mut(|ledger| ledger.as_mut().map(change))
}

fn timed<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let started = Instant::now();
    (work(), started.elapsed())
}

/// Does `work` with all of its runs' threads played by this one.
pub fn project<R>(work: impl FnOnce() -> R) -> (R, Projection) {
    LEDGER.set(Some(Ledger::default()));
    let (result, work) = timed(work);
    let Ledger { taken, projected, beside, barriers, .. } = LEDGER.take().unwrap_or_default();
    let alone = work.saturating_sub(taken);
    (result, Projection { work, span: alone + projected, caller: alone + beside, barriers })
}

pub(super) fn is_on() -> bool {
    with_ledger(|_| ()).is_some()
}

pub(super) fn share_out<T, R>(parts: Vec<T>, work: impl Fn(T) -> R) -> Vec<R> {
    let (at, forks) = (Instant::now(), with_ledger(|ledger| ledger.forks.take()).flatten());
    let (results, parts) = parts.into_iter().map(|part| timed(|| work(part))).unzip();
    if let Some(mut forks) = forks {
        forks.push(Fork { at, parts });
        with_ledger(|ledger| ledger.forks = Some(forks));
    }
    results
}

fn least(clocks: &[Duration]) -> usize {
    (0..clocks.len()).min_by_key(|&worker| clocks[worker]).unwrap_or(0)
}

/// `step` has a worker do one task, and says whether there was one. `meanwhile` counts as the first worker's time.
pub(super) fn wave(workers: usize, mut step: impl FnMut(usize) -> bool, meanwhile: impl FnOnce()) {
    let started = Instant::now();
    let mut clocks = vec![Duration::ZERO; workers];
    let beside = timed(meanwhile).1;
    clocks[0] = beside;
    let mut last_tasks: Vec<_> = (0..workers).map(|_| (started, Vec::new())).collect();
    loop {
        let worker = least(&clocks);
        with_ledger(|ledger| ledger.forks = Some(Vec::new()));
        let (had_task, took) = timed(|| step(worker));
        let forks = with_ledger(|ledger| ledger.forks.take()).flatten().unwrap_or_default();
        if !had_task {
            break;
        }
        clocks[worker] += took;
        last_tasks[worker] = (Instant::now(), forks);
    }
    help(&mut clocks, last_tasks);
    with_ledger(|ledger| {
        ledger.taken += started.elapsed();
        ledger.projected += clocks.into_iter().max().unwrap_or_default();
        ledger.beside += beside;
        ledger.barriers += 1;
    });
}

/// Lets workers that have run out of tasks take parts of the others' last tasks, each of which is
/// given with when it ended.
fn help(clocks: &mut [Duration], last_tasks: Vec<(Instant, Vec<Fork>)>) {
    let mut last_tasks: Vec<_> = last_tasks.into_iter().enumerate().collect();
    last_tasks.retain(|(_, (_, forks))| !forks.is_empty());
    last_tasks.sort_by_key(|&(worker, _)| std::cmp::Reverse(clocks[worker]));
    let ends = clocks.to_vec();
    for (worker, (ended, forks)) in last_tasks {
        let helped = clocks[worker] - ends[worker];
        let mut done = forks[0].at;
        clocks[worker] = ends[worker].saturating_sub(ended - done) + helped;
        for Fork { at, parts } in forks {
            clocks[worker] += at.saturating_duration_since(done);
            let (forked, mut joined) = (clocks[worker], clocks[worker]);
            for &part in &parts {
                let helper = least(clocks);
                clocks[helper] = clocks[helper].max(forked) + part;
                joined = joined.max(clocks[helper]);
            }
            (clocks[worker], done) = (joined, at + parts.iter().sum());
        }
        clocks[worker] += ended.saturating_duration_since(done);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_idle_workers_help_with_what_a_task_shares_out() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        // A task of 100 ms works alone for 10 before and after eight parts of 10.
        let span = |others: [u64; 3]| {
            let mut clocks =
                [[100].as_slice(), &others].concat().into_iter().map(ms).collect::<Vec<_>>();
            let fork = Fork { at: start + ms(10), parts: vec![ms(10); 8] };
            help(&mut clocks, vec![(start + ms(100), vec![fork])]);
            clocks[0]
        };
        assert_eq!([[0, 0, 0], [0, 95, 95], [95, 95, 95]].map(span), [40, 60, 100].map(ms));
    }
}
