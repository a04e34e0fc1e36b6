//! Compiles comparisons, and the logic that joins them.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::{and_kleene, is_null, not, or_kleene};
use arrow::datatypes::DataType;

use super::{Compiler, Value, value_of};
use crate::column::Use;
use crate::error::Result;
use crate::expr::judge::{self, Column, Test};
use crate::expr::literal::Literal;
use crate::expr::operator::Operator;
use crate::expr::program::{Matters, Slot, passing};
use crate::expr::tree::Node;

fn boolean(slot: usize) -> Value {
    value_of(slot, DataType::Boolean, &"condition".into())
}

fn use_of(operator: Operator) -> Use {
    if operator.needs_order() { Use::Order } else { Use::Equate }
}

/// Text that tells a comparison with a literal from the other steps on its column.
pub(super) fn comparison(operator: Operator, value: &Literal) -> String {
    format!("{} {value:?}", operator.symbol())
}

impl Compiler<'_> {
    /// Whether a condition is true, and never unknown. A row that one part rejects is then false
    /// whatever faults the others have.
    pub(super) fn passes(&mut self, node: &Node) -> Result<Value> {
        if matches!(node, Node::All(_) | Node::Any(_)) {
            return self.joined(node, Self::passes);
        }
        let truth = self.truth(node)?.slot;
        let work =
            |one: &[&Slot], _| Ok(Slot::of(BooleanArray::from(passing(one[0].array.as_boolean()))));
        Ok(boolean(self.step("passes", &[truth], work)))
    }

    /// True, false or unknown.
    pub(super) fn truth(&mut self, node: &Node) -> Result<Value> {
        Ok(boolean(match node {
            Node::All(_) | Node::Any(_) => return self.joined(node, Self::truth),
            Node::Not(inner) => {
                let inner = self.truth(inner)?.slot;
                self.step("not", &[inner], |one, _| Ok(Slot::of(not(one[0].array.as_boolean())?)))
            }
            Node::IsNull(inner) => {
                let inner = self.value(inner, &DataType::Null)?;
                let inner = self.repeated(&inner).slot;
                self.step("is null", &[inner], |one, _| Ok(Slot::of(is_null(&one[0].array)?)))
            }
            _ if let Some((does, slot, test)) = self.against_literals(node)? => {
                self.test(does, &[slot], test)
            }
            Node::Columns(left, operator, right) => {
                let (ours, left) = self.tested(left, use_of(*operator))?;
                let (theirs, right) = self.tested(right, use_of(*operator))?;
                self.test(
                    operator.symbol().into(),
                    &[ours, theirs],
                    judge::with_column(left, *operator, right)?,
                )
            }
            other => {
                let inner = if let Node::IsTrue(inner) = other { inner } else { other };
                let (slot, column) = self.tested(inner, Use::Carry)?;
                self.test("is true".into(), &[slot], judge::is_true(column)?)
            }
        }))
    }

    /// If a condition compares one value with literals: what it does, that value's slot, and its test.
    pub(super) fn against_literals(
        &mut self,
        node: &Node,
    ) -> Result<Option<(String, usize, Test)>> {
        Ok(match node {
            Node::IsIn(inner, values) => {
                let ((slot, column), list) = (self.tested(inner, Use::Equate)?, self.list(values));
                Some((format!("in {list}"), slot, judge::is_in(column, values)?))
            }
            Node::Value(inner, operator, value) => {
                let (slot, column) = self.tested(inner, use_of(*operator))?;
                let test = judge::with_value(column, *operator, value)?;
                Some((comparison(*operator, value), slot, test))
            }
            _ => None,
        })
    }

    fn joined(
        &mut self,
        node: &Node,
        part: fn(&mut Self, &Node) -> Result<Value>,
    ) -> Result<Value> {
        let parts = node.operands();
        let mut so_far = part(self, parts[0])?.slot;
        for next in &parts[1..] {
            let next = part(self, next)?.slot;
            so_far = self.join(node, so_far, next);
        }
        Ok(boolean(so_far))
    }

    /// Joins two slots in the way that `node` joins its parts.
    pub(super) fn join(&mut self, node: &Node, left: usize, right: usize) -> usize {
        let (does, join, unless): (_, fn(&_, &_) -> _, fn(_) -> _) = match node {
            Node::All(_) => ("and", and_kleene, Matters::UnlessFalse),
            _ => ("or", or_kleene, Matters::UnlessTrue),
        };
        let work = move |both: &[&Slot], _| {
            Ok(Slot::of(join(both[0].array.as_boolean(), both[1].array.as_boolean())?))
        };
        let joined = self.step(does, &[left, right], work);
        self.excuse(joined, &[Some(unless(1)), Some(unless(0))]);
        joined
    }

    pub(super) fn tested(&mut self, node: &Node, wanted: Use) -> Result<(usize, Column)> {
        let value = self.value(node, &DataType::Null)?;
        let Value { slot, name, logical, .. } = self.column(&value);
        // A value that is not among ordered categories has no place in their order.
        self.program.may_fail |= wanted == Use::Order && logical.has_categories();
        Ok((slot, Column::new(name.to_string(), logical, wanted)?))
    }

    fn test(&mut self, does: String, operands: &[usize], test: Test) -> usize {
        let work = move |all: &[&Slot], _| {
            test(&Vec::from_iter(all.iter().map(|each| &each.array))).map(Slot::of)
        };
        self.step(does, operands, work)
    }

    /// The number of a list of values.
    fn list(&mut self, values: &Arc<[Literal]>) -> usize {
        self.lists.iter().position(|known| known == values).unwrap_or_else(|| {
            self.lists.push(values.clone());
            self.lists.len() - 1
        })
    }
}
