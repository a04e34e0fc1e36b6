//! Conditions, which pick rows and groups.

mod amount;
mod bind;
mod compare;
mod literal;
mod tree;

use std::fmt;
use std::ops::{BitAnd, BitOr, Not};

use arrow::array::{Array, ArrayRef, BooleanArray, Scalar};
use arrow::buffer::BooleanBuffer;

pub(crate) use self::bind::Test;
use self::bind::{Find, bind};
pub(crate) use self::literal::{Kind, Literal};
pub(crate) use self::tree::Node;
use self::tree::Operator;
use crate::coder::{CoderRegistry, IntoElement};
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

/// See [`col`].
#[derive(Clone, Debug)]
pub struct Col(String);

/// What a column is compared with: a [`Col`], a value of any type that has a default coder, or an
/// Arrow [`Scalar`].
#[derive(Clone, Debug)]
pub struct Term(Result<Side, String>);

#[derive(Clone, Debug)]
enum Side {
    Column(String),
    Value(Literal),
}

impl From<Col> for Term {
    fn from(column: Col) -> Self {
        Self(Ok(Side::Column(column.0)))
    }
}

impl<T: IntoElement> From<T> for Term {
    fn from(value: T) -> Self {
        let coder = CoderRegistry::new().get_coder::<T::Element>();
        Self::of(coder.and_then(|coder| coder.encode_checked(&[value.into_element()])))
    }
}

impl<A: Array + 'static> From<Scalar<A>> for Term {
    fn from(value: Scalar<A>) -> Self {
        Self::of(Ok(arrow::array::make_array(value.into_inner().into_data())))
    }
}

impl Term {
    fn of(value: Result<ArrayRef>) -> Self {
        let literal = value.and_then(|value| Literal::of(&value));
        Self(literal.map(Side::Value).map_err(|error| error.to_string()))
    }

    /// Values, or why they cannot be.
    pub(crate) fn literals(
        terms: impl IntoIterator<Item: Into<Self>>,
    ) -> Result<Vec<Literal>, String> {
        let literal = |term: Self| match term.0? {
            Side::Value(value) => Ok(value),
            Side::Column(name) => Err(format!("a list holds values, and not the column {name:?}")),
        };
        terms.into_iter().map(Into::into).map(literal).collect()
    }
}

macro_rules! comparisons {
    ($($name:ident $operator:ident $sign:literal),*) => {$(
        #[doc = concat!("Whether it is `", $sign, "` a value or another column.")]
        pub fn $name(self, other: impl Into<Term>) -> Condition {
            Condition::leaf(match other.into().0 {
                Ok(Side::Column(other)) => Node::Columns(self.0, Operator::$operator, other),
                Ok(Side::Value(value)) => Node::Value(self.0, Operator::$operator, value),
                Err(reason) => Node::Refused(reason),
            })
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
            Term::literals(values).map_or_else(Node::Refused, |values| Node::IsIn(self.0, values)),
        )
    }
}

/// Picks rows or groups. It is made from a [`col`], and joined with `&`, `|` and `!`.
///
/// As in SQL, a comparison with null is unknown, and unknown is not picked. Comparisons are exact
/// across types of number and units of time, and follow the order that answers are sorted in.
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
            (other, _) => (vec![other], condition.depth + 1),
        };
        let ((mut all, ours), (more, theirs)) = (parts(self), parts(other));
        all.extend(more);
        Self::nested(if is_all { Node::All(all) } else { Node::Any(all) }, ours.max(theirs))
    }

    pub(crate) fn to_node(&self) -> Node {
        self.node.clone()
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

    fn demands(&self) -> &[Node] {
        if let Node::All(parts) = &self.node { parts } else { std::slice::from_ref(&self.node) }
    }

    /// What it demands of rows that are `known` to have passed another condition.
    pub(crate) fn beyond(&self, known: Option<&Self>) -> Option<Self> {
        let known: Vec<_> =
            known.into_iter().flat_map(Self::demands).map(Node::to_string).collect();
        let more = self.demands().iter().filter(|demand| !known.contains(&demand.to_string()));
        more.cloned().map(Self::of_node).reduce(BitAnd::bitand)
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
