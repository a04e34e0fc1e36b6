//! Aggregates that are computed from others, such as a ratio of two sums.
//!
//! State holds only the aggregates inside, once each, so a ratio of merged or coarser groups is right. One
//! that the answer does not show goes by its text, as `sum("price")`.

use std::collections::HashMap;
use std::ops::Neg;

use super::agg::{Agg, Formula};
use super::question::Question;
use crate::aggregate::catalog;
use crate::column::quoted;
use crate::expr::{Expr, Node, Sign, Term, col, operators};

impl Agg {
    /// The quotient, rounded down as by Python's `//`. See [`Expr`] for the arithmetic of aggregates.
    pub fn div_floor(self, divisor: impl Into<Self>) -> Self {
        self.arithmetic(Sign::DivideFloor, divisor.into())
    }

    /// The absolute value.
    pub fn abs(self) -> Self {
        let Formula { value, inside } = self.into_formula();
        Self::of_formula(value.abs(), inside)
    }

    fn of_operand(operand: Self) -> Self {
        operand
    }

    fn of_formula(value: Expr, inside: Vec<(String, Self)>) -> Self {
        let formula = Some(Box::new(Formula { value, inside }));
        Self { formula, ..Self::builtin(catalog::COUNT.spec(), Vec::new()) }
    }

    fn into_formula(mut self) -> Formula {
        match self.formula.take() {
            None => {
                let name = self.describe(&quoted);
                Formula { value: col(&name), inside: vec![(name, self)] }
            }
            Some(formula)
                if self.describe(&quoted) == Self::count().describe(&quoted)
                    && !self.spec.has_record =>
            {
                *formula
            }
            Some(formula) => Formula {
                value: Expr::refused(format!(
                    "{:?} takes no filter or option; give it to the aggregates inside",
                    formula.value
                )),
                inside: Vec::new(),
            },
        }
    }

    fn arithmetic(self, sign: Sign, right: Self) -> Self {
        let (Formula { value, mut inside }, right) = (self.into_formula(), right.into_formula());
        for part in right.inside {
            if inside.iter().all(|(name, _)| *name != part.0) {
                inside.push(part);
            }
        }
        Self::of_formula(value.arithmetic(sign, right.value), inside)
    }
}

/// A value, to compute with aggregates.
impl<T: Into<Term>> From<T> for Agg {
    fn from(value: T) -> Self {
        let value = value.into().into_expr();
        let refusal = || {
            Expr::refused(format!(
                "{value:?} is of rows; put it inside an aggregate, such as a sum"
            ))
        };
        Self::of_formula(
            value.columns().next().map_or_else(|| value.clone(), |_| refusal()),
            Vec::new(),
        )
    }
}

operators!(Agg, Agg);

impl Neg for Agg {
    type Output = Self;

    fn neg(self) -> Self {
        let Formula { value, inside } = self.into_formula();
        Self::of_formula(-value, inside)
    }
}

fn renamed(value: &Expr, from: &str, to: &str) -> Expr {
    value.replaced(&|node| (node.name() == Some(from)).then(|| Node::Column(to.to_owned())))
}

impl Question {
    /// Adds a column to its answer, and to its state whatever that lacks for it.
    pub fn add_aggregate(&mut self, name: String, aggregate: Agg) {
        if aggregate.formula.is_none() {
            return self.add_shown(name, aggregate);
        }
        let Formula { mut value, inside } = aggregate.into_formula();
        let shown = self.aggregates.iter().map(|(name, _)| (name.clone(), col(name)));
        let answer = self.answer.get_or_insert_with(|| shown.collect());
        for (text, part) in inside {
            match self.aggregates.iter().find(|(_, held)| held.describe(&quoted) == text) {
                Some((held, _)) => value = renamed(&value, &text, held),
                None => self.aggregates.push((text, part)),
            }
        }
        answer.push((name, value));
    }

    /// The same question, with the aggregates inside its formulas named and shared as if its columns had
    /// been added one by one.
    pub fn with_formulas_added_anew(mut self) -> Self {
        let Some(answer) = self.answer.take() else { return self };
        let held: HashMap<_, _> = std::mem::take(&mut self.aggregates).into_iter().collect();
        let by_text = |name: &str| held.get(name).map(|agg| (agg.describe(&quoted), agg.clone()));
        for (name, value) in answer {
            let plain = value.name().and_then(|name| held.get(name)).cloned();
            let formula = || {
                let inside = value.columns().filter_map(by_text).collect();
                let text = |node: &Node| Some(Node::Column(by_text(node.name()?)?.0));
                Agg::of_formula(value.replaced(&text), inside)
            };
            self.add_aggregate(name, plain.unwrap_or_else(formula));
        }
        self
    }

    fn add_shown(&mut self, name: String, aggregate: Agg) {
        if let Some(answer) = &mut self.answer {
            let text = aggregate.describe(&quoted);
            if answer.iter().all(|(shown, _)| *shown != text) {
                self.aggregates.retain(|(held, _)| *held != text);
                answer.iter_mut().for_each(|(_, value)| *value = renamed(value, &text, &name));
            }
            answer.push((name.clone(), col(&name)));
        }
        self.aggregates.push((name, aggregate));
    }
}
