//! An expression as text. It is part of a question's fingerprint, so it must never change.

use std::collections::BTreeSet;
use std::fmt;

use super::literal::{Kind, Literal};
use super::tree::Node;
use crate::column::quoted;

fn joined(parts: impl IntoIterator<Item: fmt::Display>, between: &str) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(between)
}

/// A node where a value is wanted, with brackets if it is a test.
struct Operand<'a>(&'a Node);

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Node::*;
        match self.0 {
            test @ (IsNull(_) | IsIn(..) | Value(..) | Columns(..) | Not(_)) => {
                write!(f, "({test})")
            }
            value => value.fmt(f),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) => f.write_str(&quoted(name)),
            // A literal's own text is the same for a duration, which may stand in the same place here.
            Self::Literal(time) if time.kind() == Kind::TimeOfDay => {
                write!(f, "{time} after midnight")
            }
            Self::Literal(value) => value.fmt(f),
            Self::Float(value) => write!(f, "float({value})"),
            Self::Arithmetic(signs, operands) => {
                let signs = std::iter::once("(".to_owned())
                    .chain(signs.iter().map(|sign| format!(" {} ", sign.symbol())));
                signs
                    .zip(operands)
                    .try_for_each(|(sign, each)| write!(f, "{sign}{}", Operand(each)))?;
                f.write_str(")")
            }
            Self::Negative(inner) => write!(f, "-({inner})"),
            Self::Abs(inner) => write!(f, "abs({inner})"),
            Self::When(parts) => write!(f, "when({})", joined(parts.iter(), ", ")),
            Self::FillNull(parts) => write!(f, "fill_null({})", joined(parts.iter(), ", ")),
            Self::Part(part, time) => write!(f, "{}({time})", part.name()),
            Self::IsTrue(inner) => Operand(inner).fmt(f),
            Self::IsNull(inner) => write!(f, "{} is null", Operand(inner)),
            Self::IsIn(inner, values) => {
                // Python's sets come in another order in each process.
                let values = BTreeSet::from_iter(values.iter().map(Literal::to_string));
                write!(f, "{} in [{}]", Operand(inner), joined(values, ", "))
            }
            Self::Value(left, operator, value) => {
                write!(f, "{} {} {value}", Operand(left), operator.symbol())
            }
            Self::Columns(left, operator, right) => {
                write!(f, "{} {} {}", Operand(left), operator.symbol(), Operand(right))
            }
            Self::Not(inner) => write!(f, "not ({inner})"),
            Self::All(parts) => write!(f, "({})", joined(parts, " and ")),
            Self::Any(parts) => write!(f, "({})", joined(parts, " or ")),
            Self::Refused(reason) => f.write_str(reason),
        }
    }
}
