//! Takes over a `Vec` whose items are elements already. A conversion that changes nothing would
//! still add a third to a sum by integer keys (benchmark `typed`).

#![expect(
    unsafe_code,
    reason = "generic code cannot see that two tuples of equal members are equal"
)]

use std::marker::PhantomData;

/// A witness that two types are one.
#[derive(Debug)]
pub struct Same<A, B>(PhantomData<(*mut A, *mut B)>);

impl<T> Same<T, T> {
    /// The witness.
    pub const YES: Option<Self> = Some(Self(PhantomData));
}

impl<A, B> Same<A, B> {
    /// Only for two types that differ in nothing but their members.
    pub(super) fn of_members(have_witnesses: bool) -> Option<Self> {
        have_witnesses.then_some(Self(PhantomData))
    }

    pub(crate) fn cast(self, values: Vec<A>) -> Vec<B> {
        // SAFETY: a `Same<A, B>` exists only if `A` is `B`.
        unsafe { std::mem::transmute::<Vec<A>, Vec<B>>(values) }
    }
}
