//! Keys that are computed, and how another question is put in terms of them.
//!
//! State has only its keys' values. If it was saved by `day = date(at)`, then a question may group by `day`,
//! by `date(at)`, or by `month(day)`. It is first [spelled out](Question::spelled_out) in the input's
//! columns, so that all three have one form, and each part of it is then [found among the keys](Question::over_keys).

use super::intake::Intake;
use super::question::Question;
use crate::column::{LogicalType, quoted};
use crate::error::Result;
use crate::expr::{Compiler, Condition, Expr, Literal, Node, col};

impl Question {
    /// The expression that the key of this name is computed from.
    pub fn key(&self, name: &str) -> Expr {
        self.computed_keys.get(name).cloned().unwrap_or_else(|| col(name))
    }

    /// An expression of the input's columns as one of the keys, or else a column that the keys do not tell.
    pub fn over_keys(&self, expression: &Expr) -> Result<Expr, String> {
        let keys = Vec::from_iter(self.keys.iter().map(|name| (name, self.key(name))));
        let key_for =
            |node: &Node| keys.iter().find(|(_, key)| key.node() == node).map(|(name, _)| *name);
        let rest = expression.replaced(&|node| key_for(node).map(|_| Node::Literal(Literal::Null)));
        match rest.columns().next() {
            Some(column) if let Some(key) = self.computed_keys.get(column) => Err(format!(
                "the column {0}, of which it has only {key:?}; write that for the key {0}",
                quoted(column)
            )),
            Some(column) => Err(format!("{}, which is not among its keys", quoted(column))),
            None => Ok(expression.replaced(&|node| key_for(node).cloned().map(Node::Column))),
        }
    }

    /// An expression with what a computed key is made of in place of its name, unless a column has that name too.
    pub fn in_columns(&self, expression: &Expr) -> Expr {
        expression.replaced(&|node| {
            let (name, key) = self.computed_keys.get_key_value(node.name()?)?;
            self.columns().all(|column| column != name).then(|| key.node().clone())
        })
    }

    /// This question, with each key that `saved` computes replaced by its expression.
    pub fn spelled_out(&self, saved: &Self) -> Self {
        let mut spelled = self.clone();
        for name in &self.keys {
            let own = self.computed_keys.get(name).map(|key| saved.in_columns(key));
            spelled.computed_keys.extend(
                own.or_else(|| saved.keys.contains(name).then(|| saved.key(name)))
                    .map(|key| (name.clone(), key)),
            );
        }
        spelled.filter = self.filter.as_ref().map(|filter| Condition(saved.in_columns(&filter.0)));
        for (_, aggregate) in &mut spelled.aggregates {
            aggregate.expressions_mut().for_each(|each| *each = saved.in_columns(each));
        }
        spelled
    }

    /// An intake that reads the keys of this question's groups as if they were rows.
    pub fn intake_of_keys(&self, rows: &Intake) -> Result<Intake> {
        let typed = |name: &String| Ok((name.clone(), rows.type_of(&self.key(name))?));
        Ok(rows.with_columns(self.keys.iter().map(typed).collect::<Result<_>>()?))
    }
}

impl Intake {
    pub fn compiler(&self) -> Compiler<'_> {
        Compiler::new("input", &self.schema, self.types())
    }

    pub fn type_of(&self, expression: &Expr) -> Result<LogicalType> {
        self.compiler().only(expression).map(|bound| bound.logical)
    }
}
