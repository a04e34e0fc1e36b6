//! The functions, methods and signs that users write expressions with.

use std::ops::Neg;

use super::condition::Condition;
use super::expression::Expr;
use super::operator::{Operator, Sign};
use super::parts::Part;
use super::term::Term;
use super::tree::Node;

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
