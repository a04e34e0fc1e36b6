//! Expressions as users write them.

use std::fmt;
use std::ops::Neg;

use super::condition::Condition;
use super::literal::Kind;
use super::operator::{Operator, Sign};
use super::parts::Part;
use super::term::Term;
use super::tree::{Node, NumberVisitor};
use crate::column::{MAX_DEPTH, printable};
use crate::error::Result;

/// An expression that is added to itself again and again doubles each time, and is refused past this.
const MOST_PARTS: usize = 1 << 20;

/// A column, to compute with or to make a [`Condition`] of.
pub fn col(name: impl Into<String>) -> Expr {
    Expr::from(name.into())
}

/// `then` where a condition holds, and `otherwise` where it is false or unknown. Text is a value here,
/// so give a column as a [`col`].
pub fn when(condition: Condition, then: impl Into<Term>, otherwise: impl Into<Term>) -> Expr {
    let parts = [condition.into(), then.into().into_expr(), otherwise.into().into_expr()];
    Expr::over(parts, |parts| Node::When(parts.into()))
}

/// A value that is computed for each row. It goes wherever the name of a column does, and a name is one.
///
/// It is made from a [`col`] and values with `+`, `-`, `*`, `/`, `%` and the methods here. Integers and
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
    pub(super) node: Node,
    /// The tree is walked recursively, so its depth is bounded to keep the stack safe.
    pub(super) depth: usize,
    pub(super) parts: usize,
}

impl<T: Into<String>> From<T> for Expr {
    fn from(column: T) -> Self {
        Self::leaf(Node::Column(column.into()))
    }
}

macro_rules! comparisons {
    ($($name:ident $operator:ident $sign:literal),*) => {$(
        #[doc = concat!("Whether it is `", $sign, "` a value or another expression.")]
        pub fn $name(self, other: impl Into<Term>) -> Condition {
            other.into().compared(self, Operator::$operator)
        }
    )*};
}

macro_rules! parts_of_times {
    ($($(#[$doc:meta])* $name:ident $part:ident)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Self {
            Self::over([self], |[time]| Node::Part(Part::$part, time.into()))
        }
    )*};
}

impl Expr {
    comparisons!(eq Eq "==", ne Ne "!=", lt Lt "<", le Le "<=", gt Gt ">", ge Ge ">=");

    /// Whether this boolean is true.
    pub fn is_true(self) -> Condition {
        Condition::over([self], |[value]| Node::IsTrue(value.into()))
    }

    /// Whether it is null.
    pub fn is_null(self) -> Condition {
        Condition::over([self], |[value]| Node::IsNull(value.into()))
    }

    /// Whether it equals one of these values.
    pub fn is_in(self, values: impl IntoIterator<Item: Into<Term>>) -> Condition {
        let listed = Term::literals(values);
        Condition::over([self], |[value]| {
            listed.map_or_else(Node::Refused, |listed| Node::IsIn(value.into(), listed.into()))
        })
    }

    /// The quotient, rounded down as by Python's `//`. `%` gives what that leaves.
    pub fn div_floor(self, divisor: impl Into<Term>) -> Self {
        self.arithmetic(Sign::DivideFloor, divisor.into().into_expr())
    }

    /// The absolute value.
    pub fn abs(self) -> Self {
        Self::over([self], |[value]| Node::Abs(value.into()))
    }

    /// Itself, or where it is null, a value or another expression.
    pub fn fill_null(self, value: impl Into<Term>) -> Self {
        Self::over([self, value.into().into_expr()], |both| Node::FillNull(both.into()))
    }

    parts_of_times! {
        /// The year of a date or a timestamp. Like the other parts, it is read in the column's own zone.
        year Year
        /// The month, from 1 to 12.
        month Month
        /// The day of the month, from 1.
        day Day
        /// The day of the week, from 1 for Monday to 7.
        weekday Weekday
        /// The hour, from 0 to 23.
        hour Hour
        /// The minute of the hour.
        minute Minute
        /// The date.
        date Date
    }

    fn of_operand(operand: Term) -> Self {
        operand.into_expr()
    }

    pub(super) fn leaf(node: Node) -> Self {
        Self { node, depth: 0, parts: 1 }
    }

    pub(crate) fn refused(reason: impl Into<String>) -> Self {
        Self::leaf(Node::Refused(reason.into()))
    }

    pub(super) fn bounded(node: Node, depth: usize, parts: usize) -> Self {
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

    /// Holds data from outside to the rules of expressions that are built.
    pub(crate) fn of_node(mut node: Node) -> Self {
        let joined = |parts: std::collections::VecDeque<Node>, join: fn(_, _) -> _| {
            let all = parts.into_iter().map(Condition::of_node).reduce(join);
            all.map_or_else(|| Self::refused("a condition joins no parts"), |all| all.0)
        };
        match node {
            Node::All(parts) => return joined(parts, |all, part| all & part),
            Node::Any(parts) => return joined(parts, |any, part| any | part),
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

    /// The columns that it reads, each with whether their order matters if that of its own values does.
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

    /// Its part of a question's fingerprint.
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

impl Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        Self::over([self], |[value]| Node::Negative(value.into()))
    }
}

/// Gives `+`, `-`, `*`, `/` and `%` to a type that has `arithmetic`. What is on its right must convert into
/// `$right`, which its `of_operand` takes, and what is on its left may be a plain number.
macro_rules! operators {
    ($kind:ty, $right:ty) => {
        operators!($kind, $right, Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder);
    };
    ($kind:ty, $right:ty, $($trait:ident $method:ident $sign:ident),*) => {$(
        impl<T: Into<$right>> std::ops::$trait<T> for $kind {
            type Output = Self;

            fn $method(self, right: T) -> Self {
                self.arithmetic(Sign::$sign, Self::of_operand(right.into()))
            }
        }

        operators!(@left $kind, $trait $method $sign, i64, f64);
    )*};
    (@left $kind:ty, $trait:ident $method:ident $sign:ident, $($left:ty),*) => {$(
        impl std::ops::$trait<$kind> for $left {
            type Output = $kind;

            fn $method(self, right: $kind) -> $kind {
                <$kind>::of_operand(self.into()).arithmetic(Sign::$sign, right)
            }
        }
    )*};
}

pub(crate) use operators;

operators!(Expr, Term);

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.describe()))
    }
}
