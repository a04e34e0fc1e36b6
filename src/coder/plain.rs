//! Plain data: values that threads can share, and that are copied without their coder.

#![expect(unsafe_code, reason = "`Element` is released without `Sync`, which a witness stands for")]

use std::marker::PhantomData;
use std::sync::Arc;

/// Values that any thread can borrow.
pub(crate) type SharedSlice<T> = Arc<dyn AsRef<[T]> + Send + Sync>;

/// A witness that `T` is `Sync`, which an element has only if it is plain.
#[derive(Debug)]
pub struct Plain<T>(PhantomData<fn(T) -> T>);

impl<T> Plain<T> {
    /// Only for a type that holds nothing but its members and what is `Sync`.
    pub(super) fn of_members(have_witnesses: bool) -> Option<Self> {
        have_witnesses.then_some(Self(PhantomData))
    }

    /// Shares values with no copy, which would take as long as folding them (benchmark `typed`).
    pub(crate) fn share(self, values: Vec<T>) -> SharedSlice<T>
    where
        T: Send + 'static,
    {
        Arc::new(Witnessed(values))
    }
}

struct Witnessed<T>(Vec<T>);

// SAFETY: only `Plain::share` makes one, and a `Plain<T>` exists only if `T` is `Sync`.
unsafe impl<T> Sync for Witnessed<T> {}

impl<T> AsRef<[T]> for Witnessed<T> {
    fn as_ref(&self) -> &[T] {
        &self.0
    }
}

/// `IfSync::<T>::PLAIN` is this constant if `T` is known to be `Sync`, and else [`NotSync`]'s.
#[derive(Debug)]
pub struct IfSync<T>(PhantomData<T>);

impl<T: Sync> IfSync<T> {
    /// The witness.
    pub const PLAIN: Option<Plain<T>> = Some(Plain(PhantomData));
}

/// See [`IfSync`].
pub trait NotSync<T> {
    /// No witness.
    const PLAIN: Option<Plain<T>> = None;
}

impl<T> NotSync<T> for IfSync<T> {}
