//! The columns, the order and the limit of an answer.

use crate::column::{Collation, LogicalType};
use crate::expr::Bound;

/// A column of the answer that comes of the aggregates.
pub(crate) enum Output {
    Aggregate(usize),
    /// An expression whose columns are the aggregates' results.
    Formula(Box<Bound>),
}

/// Ties go by key and then by window, so an order is total, and the same on any threads.
pub(crate) struct Order {
    /// The terms that were asked for, and then the keys and the window's start.
    pub(super) terms: Vec<Term>,
    pub(super) collation: Collation,
    pub(super) limit: Option<usize>,
    /// A stream's limit is on each window, whose start is then the first term.
    pub(super) window_limit: Option<usize>,
    /// Aggregates whose overflow is no error in a group that the limit drops. They stay in their
    /// saved form until the answer's rows are known.
    pub(super) deferred: Vec<usize>,
    pub(super) pruning: Option<Pruning>,
}

/// A limit on the greatest counts, under which groups with few rows need not be merged.
pub(super) struct Pruning {
    pub limit: usize,
    /// The aggregate that is the first term.
    pub count: usize,
    /// Whether that aggregate's bounds are the counts themselves.
    pub has_exact_bounds: bool,
    /// The second term, if it is a key, and groups of one row all have the same count.
    pub tie_break: Option<Term>,
}

/// What an order must know of an aggregate.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    pub can_overflow: bool,
    pub counts_every_row: bool,
}

/// Nulls are last in both directions.
#[derive(Clone, Copy)]
pub(super) struct Term {
    /// The term's column in the answer.
    pub column: usize,
    pub descends: bool,
    /// Whether its values sort as they are stored. If not, only a full sort can compare them.
    pub sorts_as_stored: bool,
}

impl Term {
    pub fn new(column: usize, descends: bool, logical: &LogicalType) -> Self {
        Self { column, descends, sorts_as_stored: logical.sorts_as_stored() }
    }
}
