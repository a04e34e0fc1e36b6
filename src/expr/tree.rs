//! An expression as data.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::literal::{Kind, Literal};
use super::operator::{Operator, Sign};
use super::parts::Part;
use crate::error::Result;

/// A callback for each comparison of a named column with a number, which it may change.
pub(crate) type NumberVisitor<'a> =
    &'a mut dyn FnMut(&str, &mut Operator, &mut Literal) -> Result<()>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub(crate) enum Node {
    /// Serde has it as its name alone.
    Column(String),
    Literal(Literal),
    /// A number that was given as a float, which makes floats of the integers that it meets.
    Float(Literal),
    /// Operands from left to right, with a sign between each two. A long sum is one level deep.
    Arithmetic(Vec<Sign>, Vec<Self>),
    Negative(Box<Self>),
    Abs(Box<Self>),
    When(Box<[Self; 3]>),
    FillNull(Box<[Self; 2]>),
    Part(Part, Box<Self>),
    IsTrue(Box<Self>),
    IsNull(Box<Self>),
    IsIn(Box<Self>, Arc<[Literal]>),
    Value(Box<Self>, Operator, Literal),
    Columns(Box<Self>, Operator, Box<Self>),
    Not(Box<Self>),
    All(VecDeque<Self>),
    Any(VecDeque<Self>),
    /// Why the expression is invalid. The error is raised when the question starts.
    Refused(String),
}

/// The operands of a node, whether it is borrowed to be read or to be changed.
macro_rules! operands {
    ($node:expr, $iter:ident, $as_ref:ident) => {
        match $node {
            Node::Column(_) | Node::Literal(_) | Node::Float(_) | Node::Refused(_) => Vec::new(),
            Node::Negative(one)
            | Node::Abs(one)
            | Node::Part(_, one)
            | Node::IsTrue(one)
            | Node::IsNull(one)
            | Node::IsIn(one, _)
            | Node::Value(one, ..)
            | Node::Not(one) => vec![one.$as_ref()],
            Node::Columns(left, _, right) => vec![left.$as_ref(), right.$as_ref()],
            Node::Arithmetic(_, all) => all.$iter().collect(),
            Node::When(all) => all.$iter().collect(),
            Node::FillNull(all) => all.$iter().collect(),
            Node::All(all) | Node::Any(all) => all.$iter().collect(),
        }
    };
}

impl Node {
    pub fn operands(&self) -> Vec<&Self> {
        operands!(self, iter, as_ref)
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Self> {
        operands!(self, iter_mut, as_mut)
    }

    pub fn name(&self) -> Option<&str> {
        if let Self::Column(name) = self { Some(name) } else { None }
    }

    /// Adds each column that it reads, with whether its order matters. `is_ordered` says whether
    /// that of the node's own values does.
    pub fn add_columns<'a>(&'a self, is_ordered: bool, all: &mut Vec<(&'a str, bool)>) {
        let is_ordered = match self {
            Self::Column(name) => return all.push((name, is_ordered)),
            Self::Value(_, operator, _) | Self::Columns(_, operator, _) => operator.needs_order(),
            Self::When(_) | Self::FillNull(_) => is_ordered,
            _ => false,
        };
        self.operands().into_iter().for_each(|operand| operand.add_columns(is_ordered, all));
    }

    /// Puts whatever `with` gives in place of the largest parts that it gives something for.
    pub fn replace(&mut self, with: &dyn Fn(&Self) -> Option<Self>) {
        match with(self) {
            Some(other) => *self = other,
            None => self.operands_mut().into_iter().for_each(|operand| operand.replace(with)),
        }
    }

    pub fn visit_numbers(&mut self, visit: NumberVisitor<'_>) -> Result<()> {
        match self {
            Self::Value(column, operator, value)
                if let Some(name) = column.name().filter(|_| value.kind() == Kind::Number) =>
            {
                visit(name, operator, value)
            }
            Self::IsIn(column, values) if let Some(name) = column.name() => {
                visit_each(name, Operator::Eq, Arc::make_mut(values), visit)
            }
            _ => self.operands_mut().into_iter().try_for_each(|part| part.visit_numbers(visit)),
        }
    }
}

/// Visits the numbers of a list, all of which meet a column under one operator.
pub(crate) fn visit_each(
    column: &str,
    operator: Operator,
    values: &mut [Literal],
    visit: NumberVisitor<'_>,
) -> Result<()> {
    let mut numbers = values.iter_mut().filter(|value| value.kind() == Kind::Number);
    numbers.try_for_each(|number| visit(column, &mut { operator }, number))
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Column(name) => name.serialize(out),
            other => Self::serialize(other, out),
        }
    }
}

impl<'a> Deserialize<'a> for Node {
    fn deserialize<D: Deserializer<'a>>(data: D) -> Result<Self, D::Error> {
        data.deserialize_any(NameOrTree)
    }
}

struct NameOrTree;

impl<'a> Visitor<'a> for NameOrTree {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a column's name or an expression")
    }

    fn visit_str<E>(self, name: &str) -> Result<Node, E> {
        Ok(Node::Column(name.to_owned()))
    }

    fn visit_map<A: MapAccess<'a>>(self, tree: A) -> Result<Node, A::Error> {
        Node::deserialize(MapAccessDeserializer::new(tree))
    }
}
