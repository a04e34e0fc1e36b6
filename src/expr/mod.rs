//! Expressions: values and conditions that are computed from columns.
//!
//! A user builds an [`Expr`], which is a [`Node`] tree. A [`Compiler`] checks all of a question's trees
//! against a schema and makes one [`Program`] of them, which workers run on a few thousand rows at a time.

mod across;
mod amount;
mod choose;
mod compare;
mod compiler;
mod condition;
mod exact;
mod expression;
mod floats;
mod judge;
mod language;
mod literal;
mod lookup;
mod operator;
mod parts;
mod program;
mod pushdown;
mod term;
mod text;
mod tree;
mod types;

pub(crate) use self::across::product;
pub(crate) use self::compiler::{Compiler, Value};
pub use self::condition::Condition;
pub use self::expression::Expr;
pub(crate) use self::language::operators;
pub use self::language::{col, when};
pub(crate) use self::literal::{Kind, Literal};
pub(crate) use self::operator::{Operator, Sign};
pub(crate) use self::program::{Bound, Evaluation, Program};
pub(crate) use self::pushdown::pushdown;
pub use self::term::Term;
pub(crate) use self::tree::{Node, NumberVisitor, visit_each};
