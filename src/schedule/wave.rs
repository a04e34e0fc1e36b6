//! Hands out a queue's tasks, until it is empty or there is a reason to stop.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::error::{Error, Result};

/// A panic under one of our locks reaches the caller anyway, so poison has nothing to add.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Wave<'a, T> {
    tasks: &'a Mutex<VecDeque<T>>,
    deadline: Option<Instant>,
    taken: AtomicUsize,
    is_over: AtomicBool,
    /// The failure of the earliest task, with that task's number.
    failure: Mutex<Option<(usize, Error)>>,
}

impl<'a, T> Wave<'a, T> {
    pub fn new(tasks: &'a Mutex<VecDeque<T>>, deadline: Option<Instant>) -> Self {
        let (taken, is_over, failure) = Default::default();
        Self { tasks, deadline, taken, is_over, failure }
    }

    /// Does the next task, and says whether there was one to do.
    pub fn step(&self, work: impl FnOnce(T) -> Result<ControlFlow<()>>) -> bool {
        let next =
            || lock(self.tasks).pop_front().map(|task| (self.taken.fetch_add(1, Relaxed), task));
        let Some((number, task)) = (!self.is_over.load(Relaxed)).then(next).flatten() else {
            // This worker now leaves, so tasks that others add wait for a wave that has them all.
            self.is_over.store(true, Relaxed);
            return false;
        };
        match work(task) {
            Err(error) => self.fail(number, error),
            Ok(next) if next.is_break() || self.deadline.is_some_and(|at| Instant::now() > at) => {
                self.is_over.store(true, Relaxed)
            }
            Ok(_) => {}
        }
        true
    }

    pub fn fail(&self, number: usize, error: Error) {
        self.is_over.store(true, Relaxed);
        let mut failure = lock(&self.failure);
        if failure.as_ref().is_none_or(|(earliest, _)| number < *earliest) {
            *failure = Some((number, error));
        }
    }

    pub fn outcome(&self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), |(_, error)| Err(error))
    }
}
