//! Conditions: the expressions that pick rows and groups.

use std::collections::HashSet;
use std::fmt;
use std::ops::{BitAnd, BitOr, Not};

use super::expression::Expr;
use super::tree::Node;
use crate::error::Result;

/// Picks rows or groups. It is made by comparing an [`Expr`], and joined with `&`, `|` and `!`.
///
/// As in SQL, a comparison with null is unknown, and unknown is not picked. A number means what it
/// prints as: it meets floats rounded to their type, and integers and decimals exactly. Columns
/// compare exactly across types of number and units of time, in the order that answers are sorted in.
///
/// ```
/// use keyfold::arrow::array::record_batch;
/// use keyfold::prelude::*;
///
/// let flights = record_batch!(("dest", Utf8, ["LAX", "LAX", "ORD"]), ("delay", Int32, [40, 2, 9]))?;
/// let question = GroupBy::new(["dest"])
///     .filter(col("dest").is_in(["LAX", "SFO"]) & !col("delay").is_null())
///     .aggregate("late", Agg::count().filter_by(col("delay").gt(15)))
///     .having(col("late").ge(1));
/// let answer = question.run(flights.schema(), &[flights])?;
/// assert_eq!(answer.rows::<(String, i64)>()?, [("LAX".to_owned(), 1)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Condition(pub(crate) Expr);

impl From<Condition> for Expr {
    fn from(condition: Condition) -> Self {
        condition.0
    }
}

impl Condition {
    pub(super) fn over<const N: usize>(
        operands: [Expr; N],
        make: impl FnOnce([Node; N]) -> Node,
    ) -> Self {
        Self(Expr::over(operands, make))
    }

    pub(crate) fn of_node(node: Node) -> Self {
        Self(Expr::of_node(node))
    }

    /// The conditions that it joins with `&`.
    fn demands(&self) -> Vec<Self> {
        match self.node() {
            Node::All(parts) => parts.iter().cloned().map(Self::of_node).collect(),
            _ => vec![self.clone()],
        }
    }

    /// What this condition demands of rows that are `known` to have passed another. Two demands are
    /// the same if they have one `meaning`.
    pub(crate) fn beyond(
        &self,
        known: Option<&Self>,
        meaning: impl Fn(&Self) -> Result<String>,
    ) -> Result<Option<Self>> {
        let known = known.into_iter().flat_map(Self::demands).map(|demand| meaning(&demand));
        let (known, mut more) = (known.collect::<Result<HashSet<_>>>()?, None);
        for demand in self.demands() {
            if !known.contains(&meaning(&demand)?) {
                more = demand.after(more);
            }
        }
        Ok(more)
    }

    pub(crate) fn node(&self) -> &Node {
        self.0.node()
    }

    /// This condition and an earlier one, if there is one.
    pub(crate) fn after(self, earlier: Option<Self>) -> Option<Self> {
        Some(earlier.into_iter().fold(self, |later, earlier| earlier & later))
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.columns()
    }

    /// The columns whose order it goes by.
    pub(crate) fn compared_columns(&self) -> impl Iterator<Item = &str> {
        self.0.compared_columns(false)
    }

    pub(crate) fn describe(&self) -> String {
        self.0.describe()
    }
}

impl BitAnd for Condition {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0.join(other.0, true))
    }
}

impl BitOr for Condition {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0.join(other.0, false))
    }
}

impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self::over([self.0], |[inner]| Node::Not(inner.into()))
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
