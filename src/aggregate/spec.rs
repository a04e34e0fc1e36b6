//! What the [catalog](super::catalog) says of a built-in, and one use of it, with its options.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::accumulators::Aggregate;
use super::input::{Binder, Operand};
use super::reducer::Arguments;
use crate::column::{InnerNulls, LogicalType, Use, cast_exactly, quoted};
use crate::error::{Error, Result};
use crate::expr::Literal;

/// A row of the catalog. It has no `Default`, so that a new built-in must answer every question.
pub(crate) struct Function {
    /// Part of a saved question, so it must never change.
    pub name: &'static str,
    /// What the built-in does with each of its columns.
    pub uses: &'static [Use],
    pub takes: Takes,
    pub gives: Gives,
    pub(super) modifiers: &'static [Modifier],
    pub(super) no_rows: NoRows,
    /// Whether a group's result can be an error, which a limit must not raise for groups it drops.
    pub can_overflow: bool,
    pub typed_input: TypedInput,
    /// Whether the built-in needs the values themselves, or can work on any coder's encoding of
    /// them.
    pub needs_native: bool,
    pub(super) bind: fn(&Spec, Arguments, &mut Binder) -> Result<Arc<dyn Aggregate>>,
}

/// The kind of [`Parameter`] that a built-in takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Takes {
    Nothing,
    Count,
    Share,
    Shares,
    Separator,
    Edges,
}

/// What a result is made of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gives {
    /// One of the first column's values.
    Value,
    /// A list of the first column's values.
    Values,
    Computed,
}

/// An option that only some built-ins take.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Modifier {
    Exact,
    Wrapping,
    Population,
    OrderBy,
    Discrete,
    KeepNulls,
    /// Several columns in place of the first.
    Record,
}

/// The result of a group all of whose rows were skipped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NoRows {
    Zero,
    Null,
    /// An empty list in the typed API, and otherwise null.
    EmptyList,
}

/// How the typed API's one input becomes the arguments.
#[derive(Clone, Copy)]
pub(crate) enum TypedInput {
    Ignored,
    Value,
    Pair,
    ValueAndEventTime,
}

/// What a built-in is told beside its columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Parameter {
    #[default]
    None,
    Count(usize),
    Share(f64),
    Shares(Vec<f64>),
    Separator(String),
    Edges(Vec<Literal>),
    /// Why the aggregate is invalid. The error is raised when the question starts.
    Refused(String),
}

impl Parameter {
    pub fn is_for(&self, function: &Function) -> bool {
        function.takes
            == match self {
                Self::None => Takes::Nothing,
                Self::Count(_) => Takes::Count,
                Self::Share(_) => Takes::Share,
                Self::Shares(_) => Takes::Shares,
                Self::Separator(_) => Takes::Separator,
                Self::Edges(_) | Self::Refused(_) => Takes::Edges,
            }
    }
}

/// A built-in with its options, before it is bound to columns. It is `pub` only because a hidden method of
/// `CombineFn` names it.
#[derive(Clone)]
pub struct Spec {
    pub(crate) function: &'static Function,
    pub(crate) parameter: Parameter,
    pub exact: bool,
    pub wrapping: bool,
    pub population: bool,
    pub discrete: bool,
    pub keeps_nulls: bool,
    pub has_record: bool,
    /// Whether it runs in the typed API, where a sum keeps its type and a list is never null.
    pub typed: bool,
}

impl Function {
    pub fn spec(&'static self) -> Spec {
        self.with(Parameter::None)
    }

    pub fn with(&'static self, parameter: Parameter) -> Spec {
        Spec {
            function: self,
            parameter,
            exact: false,
            wrapping: false,
            population: false,
            discrete: false,
            keeps_nulls: false,
            has_record: false,
            typed: false,
        }
    }
}

impl Spec {
    pub(crate) fn is(&self, function: &Function) -> bool {
        self.function.name == function.name
    }

    pub fn follows_order_of_rows(&self) -> bool {
        self.function.modifiers.contains(&Modifier::OrderBy)
    }

    pub fn takes_exact(&self) -> bool {
        self.function.modifiers.contains(&Modifier::Exact) && !self.wrapping
    }

    pub fn is_nullable(&self) -> bool {
        match self.function.no_rows {
            NoRows::Zero => false,
            NoRows::Null => true,
            NoRows::EmptyList => !self.typed,
        }
    }

    pub(super) fn count(&self) -> usize {
        if let Parameter::Count(count) = self.parameter { count } else { 0 }
    }

    pub(super) fn separator(&self) -> &str {
        if let Parameter::Separator(text) = &self.parameter { text } else { "" }
    }

    pub(super) fn edges(&self) -> Result<&[Literal]> {
        match &self.parameter {
            Parameter::Edges(edges) => Ok(edges),
            Parameter::Refused(reason) => Err(Error::argument(reason)),
            _ => Ok(&[]),
        }
    }

    pub(super) fn shares(&self) -> &[f64] {
        match &self.parameter {
            Parameter::Share(share) => std::slice::from_ref(share),
            Parameter::Shares(shares) => shares,
            _ => &[],
        }
    }

    fn check(&self, binder: &Binder) -> Result<()> {
        let takes = |modifier| self.function.modifiers.contains(&modifier);
        let options = [
            ("exact", self.exact, takes(Modifier::Exact)),
            ("wrapping", self.wrapping, takes(Modifier::Wrapping) && !self.exact),
            ("population", self.population, takes(Modifier::Population)),
            ("interpolate", self.discrete, takes(Modifier::Discrete)),
            ("skip_nulls", self.keeps_nulls, takes(Modifier::KeepNulls)),
            ("and_columns", self.has_record, takes(Modifier::Record)),
            ("order_by", !binder.order.is_empty(), takes(Modifier::OrderBy)),
        ];
        if let Some((option, ..)) = options.iter().find(|(_, set, applies)| *set && !applies) {
            return Err(Error::argument(format!("`{option}` does not apply to {self}")));
        }
        match self.shares().iter().find(|share| !(0.0..=1.0).contains(*share)) {
            Some(share) => Err(Error::argument(format!("a quantile is from 0 to 1, not {share}"))),
            None => Ok(()),
        }
    }

    fn result_type(&self, values: &LogicalType) -> Option<LogicalType> {
        match self.function.gives {
            Gives::Value => Some(values.clone()),
            Gives::Values => {
                let list = DataType::List(Arc::new(values.field("item")));
                Some(LogicalType::nested(list, vec![values.clone()]))
            }
            Gives::Computed => None,
        }
    }

    /// `operands` are the function's arguments, in order.
    pub(crate) fn bind(
        &self,
        operands: Vec<Operand>,
        binder: &mut Binder,
    ) -> Result<Arc<dyn Aggregate>> {
        self.check(binder)?;
        let filter = binder.filter.clone();
        let fit = |mut operand: Operand, wanted: Use, typed_nulls: InnerNulls| {
            operand.logical.check(&operand.name, wanted)?;
            if wanted != Use::Order {
                return Ok(operand);
            }
            if self.typed {
                operand.logical.inner_nulls = typed_nulls;
            }
            Ok(operand.without_months(filter.clone()))
        };
        let operands = operands.into_iter().zip(self.function.uses);
        let operands = operands
            .map(|(operand, &wanted)| fit(operand, wanted, InnerNulls::Least))
            .collect::<Result<Vec<_>>>()?;
        for (operand, _) in &mut binder.order {
            *operand = fit(operand.clone(), Use::Order, InnerNulls::Last)?;
        }
        let mut arguments = Arguments {
            required: usize::from(self.keeps_nulls)..operands.len(),
            empty_is_null: self.is_nullable(),
            result_type: operands.first().and_then(|first| self.result_type(&first.logical)),
            then: None,
            operands,
            filter,
        };
        if let (Gives::Values, Some(list)) = (self.function.gives, arguments.result_type.clone()) {
            // The cast puts the values' extension type on the list's item field.
            arguments.then = Some(Box::new(move |lists| cast_exactly("", lists, &list.storage)));
        }
        (self.function.bind)(self, arguments, binder)
    }
}

/// This text is part of a question's fingerprint, so it must never change.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = [
            (self.exact, "exact "),
            (self.wrapping, "wrapping "),
            (self.population, "population "),
            (self.discrete, "discrete "),
            (self.keeps_nulls, "null-keeping "),
        ];
        flags.iter().filter(|(set, _)| *set).try_for_each(|(_, flag)| f.write_str(flag))?;
        f.write_str(self.function.name)?;
        match &self.parameter {
            Parameter::None | Parameter::Refused(_) => Ok(()),
            Parameter::Count(count) => write!(f, "[{count}]"),
            Parameter::Share(share) => write!(f, "[{share}]"),
            Parameter::Shares(shares) => write!(f, "{shares:?}"),
            Parameter::Separator(text) => write!(f, "[{}]", quoted(text)),
            Parameter::Edges(edges) => {
                let edges: Vec<_> = edges.iter().map(Literal::to_string).collect();
                write!(f, "[{}]", edges.join(", "))
            }
        }
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
