//! An expression's tree, with the bounds that keep it safe to walk.

use std::collections::VecDeque;
use std::fmt;

use super::literal::Kind;
use super::operator::Sign;
use super::tree::{Node, NumberVisitor};
use crate::column::{MAX_DEPTH, printable};
use crate::error::Result;

/// An expression that is added to itself again and again doubles each time, and is refused past this.
const MOST_PARTS: usize = 1 << 20;

/// A value that is computed for each row. It goes wherever the name of a column does, and a name is one.
///
/// It is made from a [`col`](crate::col) and values with `+`, `-`, `*`, `/`, `%` and the methods here. Integers and
/// decimals are exact, and a value that does not fit is an error that names its row. `/` gives floats.
/// Dividing by zero gives null, as any null operand does. `docs/expressions.md` has all the types.
///
/// ```
/// use keyfold::arrow::array::record_batch;
/// use keyfold::prelude::*;
///
/// let sales = record_batch!(("price", Int32, [40, 10, 20]), ("units", Int32, [1, 40, 3]))?;
/// let revenue = col("price") * col("units");
/// let question = GroupBy::all()
///     .key("bulk", col("units").gt(30))
///     .aggregate("revenue", Agg::sum(revenue.clone()))
///     .aggregate("unit_price", Agg::sum(revenue) / Agg::sum("units"))
///     .sorted();
/// let answer = question.run(sales.schema(), &[sales])?;
/// assert_eq!(answer.rows::<(bool, i64, f64)>()?, [(false, 100, 25.0), (true, 400, 10.0)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Expr {
    node: Node,
    /// The tree is walked recursively, so its depth is bounded to keep the stack safe.
    depth: usize,
    parts: usize,
}

impl<T: Into<String>> From<T> for Expr {
    fn from(column: T) -> Self {
        Self::leaf(Node::Column(column.into()))
    }
}

impl Expr {
    pub(super) fn leaf(node: Node) -> Self {
        Self { node, depth: 0, parts: 1 }
    }

    pub(crate) fn refused(reason: impl Into<String>) -> Self {
        Self::leaf(Node::Refused(reason.into()))
    }

    fn bounded(node: Node, depth: usize, parts: usize) -> Self {
        if depth > MAX_DEPTH {
            Self::refused(format!(
                "an expression is nested more than {MAX_DEPTH} levels deep, at {:.80}",
                node.to_string()
            ))
        } else if parts > MOST_PARTS {
            Self::refused(format!("an expression has more than {MOST_PARTS} parts"))
        } else {
            Self { node, depth, parts }
        }
    }

    pub(super) fn over<const N: usize>(
        operands: [Self; N],
        make: impl FnOnce([Node; N]) -> Node,
    ) -> Self {
        let depth = operands.iter().map(|each| each.depth).max().unwrap_or(0);
        let parts = operands.iter().map(|each| each.parts).sum::<usize>();
        let node = make(operands.map(|each| each.node));
        let depth = depth + levels(&node);
        Self::bounded(node, depth, parts + 1)
    }

    pub(crate) fn arithmetic(self, sign: Sign, right: Self) -> Self {
        let Self { node, depth, parts } = self;
        match node {
            Node::Arithmetic(mut signs, mut operands)
                if signs[0].is_additive() && sign.is_additive() =>
            {
                signs.push(sign);
                operands.push(right.node);
                Self::bounded(
                    Node::Arithmetic(signs, operands),
                    depth.max(right.depth + 1),
                    parts + right.parts,
                )
            }
            node => Self::over([Self { node, depth, parts }, right], |both| {
                Node::Arithmetic(vec![sign], both.into())
            }),
        }
    }

    /// Two conditions, all or any of which must hold.
    pub(super) fn join(self, other: Self, is_all: bool) -> Self {
        let count = self.parts + other.parts;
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
        Self::bounded(if is_all { Node::All(all) } else { Node::Any(all) }, ours.max(theirs), count)
    }

    /// Holds data from outside to the rules of expressions that are built.
    pub(crate) fn of_node(mut node: Node) -> Self {
        let joined = |parts: VecDeque<Node>, is_all| {
            let all =
                parts.into_iter().map(Self::of_node).reduce(|all, part| all.join(part, is_all));
            all.unwrap_or_else(|| Self::refused("a condition joins no parts"))
        };
        match node {
            Node::All(parts) => return joined(parts, true),
            Node::Any(parts) => return joined(parts, false),
            Node::Arithmetic(signs, operands)
                if signs.is_empty() || signs.len() + 1 != operands.len() =>
            {
                return Self::refused("arithmetic has a sign between each two operands");
            }
            Node::Float(number) if number.kind() != Kind::Number => {
                return Self::refused("a float is a number");
            }
            _ => {}
        }
        let (mut depth, mut parts) = (0, 1);
        for operand in node.operands_mut() {
            let checked = Self::of_node(std::mem::replace(operand, Node::Refused(String::new())));
            (depth, parts, *operand) =
                (depth.max(checked.depth), parts + checked.parts, checked.node);
        }
        depth += levels(&node);
        Self::bounded(node, depth, parts)
    }

    pub(crate) fn node(&self) -> &Node {
        &self.node
    }

    /// The column that it is, unless it is computed.
    pub(crate) fn name(&self) -> Option<&str> {
        self.node.name()
    }

    /// The columns that the expression reads, each with whether its order matters. `is_ordered`
    /// says whether the order of the expression's own values does.
    fn columns_where(&self, is_ordered: bool) -> Vec<(&str, bool)> {
        let mut all = Vec::new();
        self.node.add_columns(is_ordered, &mut all);
        all
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns_where(false).into_iter().map(|(name, _)| name)
    }

    /// The columns whose order it goes by, or passes on if its values `are_ordered`.
    pub(crate) fn compared_columns(&self, are_ordered: bool) -> impl Iterator<Item = &str> {
        self.columns_where(are_ordered)
            .into_iter()
            .filter_map(|(name, matters)| matters.then_some(name))
    }

    /// See [`Node::replace`].
    pub(crate) fn replaced(&self, with: &dyn Fn(&Node) -> Option<Node>) -> Self {
        let mut node = self.node.clone();
        node.replace(with);
        Self::of_node(node)
    }

    pub(crate) fn visit_numbers(&mut self, visit: NumberVisitor<'_>) -> Result<()> {
        self.node.visit_numbers(visit)
    }

    /// The expression's name in errors.
    pub(crate) fn label(&self) -> String {
        self.name().map_or_else(|| self.describe(), str::to_owned)
    }

    /// The expression's part of a question's fingerprint.
    pub(crate) fn describe(&self) -> String {
        self.node.to_string()
    }
}

/// The levels that a node adds to its operands'. A test of plain columns has none.
fn levels(node: &Node) -> usize {
    use Node::*;
    let is_test = matches!(node, IsTrue(_) | IsNull(_) | IsIn(..) | Value(..) | Columns(..));
    usize::from(node.operands().iter().any(|operand| !is_test || operand.name().is_none()))
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.describe()))
    }
}
