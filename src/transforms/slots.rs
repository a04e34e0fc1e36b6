//! Elements that are written over from block to block.
//!
//! A string that is borrowed then needs no allocation. One that is owned frees one other, which
//! allocators serve far faster than thousands at a time (benchmark `typed`). Writing strings straight
//! into columns saves only 5 to 10 ns a row in a loop of its own, and needs a second encoder a type.

use std::sync::Mutex;

use crate::schedule::lock;

/// The slots of one step in one run, a set for each thread that is at work.
pub(super) trait Pool<T>: Send + Sync {
    fn borrow(&self) -> Vec<T>;
    fn give_back(&self, slots: Vec<T>);
}

pub(super) type NewPool<T> = fn() -> Box<dyn Pool<T>>;

pub(super) fn pool<T: Send + 'static>() -> Box<dyn Pool<T>> {
    Box::new(Mutex::new(Vec::new()))
}

/// A pool that keeps nothing, for values that cannot change threads.
pub(super) fn no_pool<T>() -> Box<dyn Pool<T>> {
    Box::new(())
}

impl<T: Send> Pool<T> for Mutex<Vec<Vec<T>>> {
    fn borrow(&self) -> Vec<T> {
        lock(self).pop().unwrap_or_default()
    }

    fn give_back(&self, slots: Vec<T>) {
        lock(self).push(slots);
    }
}

impl<T> Pool<T> for () {
    fn borrow(&self) -> Vec<T> {
        Vec::new()
    }

    fn give_back(&self, _: Vec<T>) {}
}

/// Fills the slot that follows those that are filled.
#[inline(always)]
pub(super) fn fill<T>(slots: &mut Vec<T>, filled: &mut usize, value: T) {
    match slots.get_mut(*filled) {
        Some(slot) => *slot = value,
        None => slots.push(value),
    }
    *filled += 1;
}
