//! What the checks of collections and of batches share.

use crate::error::Error;

/// A failure lists this many of the values that are missing, and of those that are extra.
pub(super) const LISTED: usize = 20;

/// What [`assert_that`] takes: a collection, an answer, a record batch or several. It is not exported,
/// so that nothing else can implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a collection, an answer or record batches"
)]
pub trait Subject {
    type Assertion<'a>
    where
        Self: 'a;

    fn assertion(&self) -> Self::Assertion<'_>;
}

/// Starts a check: an [`Assertion`](super::Assertion) of a collection, which runs the steps that it
/// needs, or a [`BatchAssertion`](super::BatchAssertion) of an answer, a record batch or several.
pub fn assert_that<S: Subject + ?Sized>(subject: &S) -> S::Assertion<'_> {
    subject.assertion()
}

pub(super) fn failed(reason: String) -> Error {
    Error::Assertion { reason }
}
