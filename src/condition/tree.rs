//! A condition as data.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::literal::Literal;
use crate::column::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Operator {
    #[serde(rename = "==")]
    Eq,
    #[serde(rename = "!=")]
    Ne,
    #[serde(rename = "<")]
    Lt,
    #[serde(rename = "<=")]
    Le,
    #[serde(rename = ">")]
    Gt,
    #[serde(rename = ">=")]
    Ge,
}

impl Operator {
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::Le => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Ge => order.is_ge(),
        }
    }

    pub fn needs_order(self) -> bool {
        !matches!(self, Self::Eq | Self::Ne)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Node {
    IsTrue(String),
    IsNull(String),
    IsIn(String, Vec<Literal>),
    Value(String, Operator, Literal),
    Columns(String, Operator, String),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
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
}

fn joined(parts: &[impl fmt::Display], between: &str) -> String {
    parts.iter().map(ToString::to_string).collect::<Vec<_>>().join(between)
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
                write!(f, "{} in [{}]", quoted(name), joined(&Vec::from_iter(values), ", "))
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
