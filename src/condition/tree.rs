//! A condition as data.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::literal::{Kind, Literal};
use super::operator::Operator;
use crate::column::quoted;
use crate::error::Result;

/// Is given a column's name, and a number that the column is compared with. It may change the comparison.
pub(crate) type NumberVisitor<'a> =
    &'a mut dyn FnMut(&str, &mut Operator, &mut Literal) -> Result<()>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Node {
    IsTrue(String),
    IsNull(String),
    IsIn(String, Arc<[Literal]>),
    Value(String, Operator, Literal),
    Columns(String, Operator, String),
    Not(Box<Self>),
    All(VecDeque<Self>),
    Any(VecDeque<Self>),
    /// Why it could not be made, which is told when the question starts.
    Refused(String),
}

impl Node {
    /// Adds each column that it reads, with whether it goes by their order.
    pub fn add_columns<'a>(&'a self, all: &mut Vec<(&'a str, bool)>) {
        match self {
            Self::IsTrue(name) | Self::IsNull(name) | Self::IsIn(name, _) => {
                all.push((name, false))
            }
            Self::Value(name, operator, _) => all.push((name, operator.needs_order())),
            Self::Columns(left, operator, right) => {
                all.extend([left, right].map(|name| (name.as_str(), operator.needs_order())));
            }
            Self::Not(inner) => inner.add_columns(all),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().for_each(|part| part.add_columns(all))
            }
            Self::Refused(_) => {}
        }
    }

    pub fn visit_numbers(&mut self, visit: NumberVisitor<'_>) -> Result<()> {
        match self {
            Self::Value(name, operator, value) if value.kind() == Kind::Number => {
                visit(name, operator, value)
            }
            Self::IsIn(name, values) => {
                visit_each(name, Operator::Eq, Arc::make_mut(values), visit)
            }
            Self::Not(inner) => inner.visit_numbers(visit),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter_mut().try_for_each(|part| part.visit_numbers(visit))
            }
            _ => Ok(()),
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

fn joined(parts: impl IntoIterator<Item: fmt::Display>, between: &str) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(between)
}

/// This text is part of a question's fingerprint, so it must never change.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = |operator: &Operator| ["==", "!=", "<", "<=", ">", ">="][*operator as usize];
        match self {
            Self::IsTrue(name) => f.write_str(&quoted(name)),
            Self::IsNull(name) => write!(f, "{} is null", quoted(name)),
            Self::IsIn(name, values) => {
                // Python's sets come in another order in each process.
                let values: std::collections::BTreeSet<_> =
                    values.iter().map(Literal::to_string).collect();
                write!(f, "{} in [{}]", quoted(name), joined(values, ", "))
            }
            Self::Value(name, operator, value) => {
                write!(f, "{} {} {value}", quoted(name), sign(operator))
            }
            Self::Columns(left, operator, right) => {
                write!(f, "{} {} {}", quoted(left), sign(operator), quoted(right))
            }
            Self::Not(inner) => write!(f, "not ({inner})"),
            Self::All(parts) => write!(f, "({})", joined(parts, " and ")),
            Self::Any(parts) => write!(f, "({})", joined(parts, " or ")),
            Self::Refused(reason) => f.write_str(reason),
        }
    }
}
