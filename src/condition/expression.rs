//! Conditions as users write them.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::ops::{BitAnd, BitOr, Not};

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;

use super::bind::{Find, Test, bind};
use super::operator::Operator;
use super::term::{Col, Term};
use super::tree::{Node, NumberVisitor};
use crate::column::{MAX_DEPTH, printable};
use crate::error::Result;

/// The rows for which a test is true.
pub(crate) fn passing(outcome: BooleanArray) -> BooleanBuffer {
    let (holds, known) = outcome.into_parts();
    known.iter().fold(holds, |holds, known| &holds & known.inner())
}

/// A column, to make a [`Condition`] of.
pub fn col(name: impl Into<String>) -> Col {
    Col(name.into())
}

macro_rules! comparisons {
    ($($name:ident $operator:ident $sign:literal),*) => {$(
        #[doc = concat!("Whether it is `", $sign, "` a value or another column.")]
        pub fn $name(self, other: impl Into<Term>) -> Condition {
            Condition::leaf(other.into().compared(self.0, Operator::$operator))
        }
    )*};
}

impl Col {
    comparisons!(eq Eq "==", ne Ne "!=", lt Lt "<", le Le "<=", gt Gt ">", ge Ge ">=");

    /// Whether this boolean column is true.
    pub fn is_true(self) -> Condition {
        Condition::leaf(Node::IsTrue(self.0))
    }

    /// Whether it is null.
    pub fn is_null(self) -> Condition {
        Condition::leaf(Node::IsNull(self.0))
    }

    /// Whether it equals one of these values.
    pub fn is_in(self, values: impl IntoIterator<Item: Into<Term>>) -> Condition {
        Condition::leaf(
            Term::literals(values)
                .map_or_else(Node::Refused, |values| Node::IsIn(self.0, values.into())),
        )
    }
}

/// Picks rows or groups. It is made from a [`col`], and joined with `&`, `|` and `!`.
///
/// As in SQL, a comparison with null is unknown, and unknown is not picked. A number means what it
/// prints as: it meets floats rounded to their type, and integers and decimals exactly. Columns
/// compare exactly across types of number and units of time, in the order that answers are sorted in.
///
/// ```
/// use keyfold::arrow::array::record_batch;
/// use keyfold::prelude::*;
/// use keyfold::col;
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
pub struct Condition {
    node: Node,
    depth: usize,
}

impl Condition {
    fn leaf(node: Node) -> Self {
        Self { node, depth: 0 }
    }

    /// It is walked recursively, so its depth is bounded to keep the stack safe.
    fn nested(node: Node, depth: usize) -> Self {
        if depth > MAX_DEPTH {
            return Self::leaf(Node::Refused(format!(
                "a condition is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        Self { node, depth }
    }

    fn join(self, other: Self, is_all: bool) -> Self {
        let parts = |condition: Self| match (condition.node, is_all) {
            (Node::All(parts), true) | (Node::Any(parts), false) => (parts, condition.depth),
            (other, _) => (VecDeque::from([other]), condition.depth + 1),
        };
        let ((mut all, ours), (mut more, theirs)) = (parts(self), parts(other));
        // The shorter side moves, so that a long chain is built in linear time from either end.
        if all.len() < more.len() {
            all.into_iter().rev().for_each(|part| more.push_front(part));
            all = more;
        } else {
            all.extend(more);
        }
        Self::nested(if is_all { Node::All(all) } else { Node::Any(all) }, ours.max(theirs))
    }

    /// Holds data from outside to the rules of conditions that are built.
    pub(crate) fn of_node(node: Node) -> Self {
        let (parts, is_all) = match node {
            Node::Not(inner) => return !Self::of_node(*inner),
            Node::All(parts) => (parts, true),
            Node::Any(parts) => (parts, false),
            leaf => return Self::leaf(leaf),
        };
        let joined =
            parts.into_iter().map(Self::of_node).reduce(|all, part| all.join(part, is_all));
        joined.unwrap_or_else(|| Self::leaf(Node::Refused("a condition joins no parts".to_owned())))
    }

    /// The conditions that it joins with `&`.
    pub(super) fn demands(&self) -> Vec<Self> {
        match &self.node {
            Node::All(parts) => parts.iter().cloned().map(Self::of_node).collect(),
            _ => vec![self.clone()],
        }
    }

    /// What it demands of rows that are `known` to have passed another condition. Two demands are
    /// one if they have one `meaning`.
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

    pub(crate) fn visit_numbers(&mut self, visit: NumberVisitor<'_>) -> Result<()> {
        self.node.visit_numbers(visit)
    }

    pub(crate) fn node(&self) -> &Node {
        &self.node
    }

    /// With an earlier one, if there is one.
    pub(crate) fn after(self, earlier: Option<Self>) -> Option<Self> {
        Some(earlier.into_iter().fold(self, |later, earlier| earlier & later))
    }

    /// The columns that it reads, each with whether it goes by their order.
    pub(crate) fn columns(&self) -> Vec<(&str, bool)> {
        let mut all = Vec::new();
        self.node.add_columns(&mut all);
        all
    }

    pub(crate) fn compared_columns(&self) -> impl Iterator<Item = &str> {
        self.columns().into_iter().filter_map(|(name, is_compared)| is_compared.then_some(name))
    }

    /// Its part of a question's fingerprint.
    pub(crate) fn describe(&self) -> String {
        self.node.to_string()
    }

    pub(crate) fn bind(&self, find: Find<'_>) -> Result<Test> {
        bind(&self.node, find)
    }
}

impl BitAnd for Condition {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.join(other, true)
    }
}

impl BitOr for Condition {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.join(other, false)
    }
}

impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self::nested(Node::Not(Box::new(self.node)), self.depth + 1)
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.describe()))
    }
}
