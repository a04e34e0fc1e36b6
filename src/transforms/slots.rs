//! Elements that are written over from block to block, so that their strings are allocated once.

use std::sync::Mutex;

use crate::schedule::lock;

/// The slots of one step in one run, a set for each thread that is at work.
pub(super) struct SlotPool<T>(Mutex<Vec<Vec<T>>>);

impl<T> Default for SlotPool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> SlotPool<T> {
    pub fn lend<R>(&self, work: impl FnOnce(&mut Vec<T>) -> R) -> R {
        let mut slots = lock(&self.0).pop().unwrap_or_default();
        let result = work(&mut slots);
        lock(&self.0).push(slots);
        result
    }
}
