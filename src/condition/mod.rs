//! Conditions, which pick rows and groups.

mod across;
mod amount;
mod bind;
mod compare;
mod expression;
mod literal;
mod lookup;
mod operator;
mod term;
mod together;
mod tree;

pub(crate) use self::across::product;
pub(crate) use self::bind::Test;
pub(crate) use self::expression::passing;
pub use self::expression::{Condition, col};
pub(crate) use self::literal::{Kind, Literal};
pub(crate) use self::operator::Operator;
pub use self::term::{Col, Term};
pub(crate) use self::together::Tests;
pub(crate) use self::tree::{Node, NumberVisitor, visit_each};
