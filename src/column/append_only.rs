//! A list that one thread adds to while others read what it had before.

#![expect(unsafe_code, reason = "readers share an allocation with its writer")]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::Arc;

type Room<T> = Arc<[MaybeUninit<UnsafeCell<T>>]>;

/// The items that an [`AppendOnly`] had at some time. It keeps them alive.
#[derive(Clone, Default)]
pub(crate) struct Prefix<T> {
    room: Room<T>,
    len: usize,
}

// SAFETY: a prefix only reads its items, and nothing writes to those again.
unsafe impl<T: Send + Sync> Send for Prefix<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send + Sync> Sync for Prefix<T> {}

impl<T> Deref for Prefix<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items were written before the prefix got that length, and stay as they are.
        unsafe { std::slice::from_raw_parts(self.room.as_ptr().cast(), self.len) }
    }
}

/// A list that one thread appends to while others read its prefixes. In safe code, readers would
/// need a lock, a copy, or atomic loads of a word at a time.
#[derive(Default)]
pub(crate) struct AppendOnly<T>(Prefix<T>);

impl<T: Copy> AppendOnly<T> {
    pub fn prefix(&self) -> Prefix<T> {
        self.0.clone()
    }

    pub fn capacity(&self) -> usize {
        self.0.room.len()
    }

    /// Moves to an allocation for `capacity` items. Prefixes keep the old one.
    fn grow(&mut self, capacity: usize) {
        let room = Arc::new_uninit_slice(capacity);
        let old = std::mem::replace(&mut self.0, Prefix { room, len: 0 });
        self.extend(&old);
    }

    #[inline(always)]
    pub fn extend(&mut self, items: &[T]) {
        let end = self.0.len + items.len();
        if end > self.capacity() {
            self.grow(end.max(2 * self.capacity()));
        }
        let room = &self.0.room[self.0.len..end];
        // SAFETY: no prefix reaches into `room`, as none is longer than ours, and only this list writes
        // to the allocation. Its cells allow writing through a shared reference.
        unsafe {
            UnsafeCell::raw_get(room.as_ptr().cast::<UnsafeCell<T>>())
                .copy_from_nonoverlapping(items.as_ptr(), items.len());
        }
        self.0.len = end;
    }
}

impl<T> Deref for AppendOnly<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_stays_as_it_was_while_the_list_grows() {
        let mut list = AppendOnly::default();
        std::thread::scope(|scope| {
            for count in 0..40 {
                let prefix = list.prefix();
                scope.spawn(move || assert!(prefix.iter().copied().eq(0..3 * count)));
                list.extend(&[3 * count, 3 * count + 1, 3 * count + 2]);
            }
        });
        assert_eq!(list.len(), 120);
    }
}
