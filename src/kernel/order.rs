//! The order and the limit of an answer, bound to its columns.

/// Ties go by key and then by window, so an order is total, and the same on any threads.
#[derive(Default)]
pub(crate) struct Order {
    /// Those that were asked for, and then the keys and the window's start.
    pub(super) terms: Vec<Term>,
    pub(super) limit: Option<usize>,
    /// Aggregates whose overflow is no error in a group that the limit drops. They stay in their
    /// saved form until the answer's rows are known.
    pub(super) deferred: Vec<usize>,
    /// The count that the limit wants the greatest of, if groups with few rows may be skipped.
    pub(super) leading_count: Option<usize>,
}

/// Nulls are last in both directions.
#[derive(Clone, Copy)]
pub(super) struct Term {
    /// Its place in the answer.
    pub column: usize,
    pub descends: bool,
}
