//! The built-ins by name, with their options, before they are bound to columns.

use std::fmt;
use std::sync::Arc;

use super::aggregate::Aggregate;
use super::builtin::{
    count, distinct, extreme, histogram, hyperloglog, moments, ordered, quantile, sum, top,
};
use super::fold::Feed;
use super::operand::{Binder, Operand};
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    Any,
    All,
    Variance,
    Stddev,
    Covariance,
    Corr,
    Quantile(f64),
    Quantiles(Vec<f64>),
    ApproxQuantile(f64),
    Top(usize),
    Bottom(usize),
    First,
    Last,
    ToList,
    MinBy,
    MaxBy,
    Latest,
    CountDistinct,
    ApproxCountDistinct,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spec {
    pub function: Function,
    pub exact: bool,
    pub wrapping: bool,
    pub population: bool,
    /// For the typed API, where a sum keeps its type and a list is never null.
    pub typed: bool,
}

impl Spec {
    pub fn of(function: Function) -> Self {
        Self { function, exact: false, wrapping: false, population: false, typed: false }
    }

    /// Whether the answer depends on the order of rows.
    pub fn follows_order(&self) -> bool {
        use Function::*;
        matches!(self.function, First | Last | ToList | MinBy | MaxBy | Latest)
    }

    /// Whether it needs the values themselves, and not only some encoding of them.
    pub(super) fn needs_native(&self) -> bool {
        use Function::*;
        !self.follows_order()
            && !matches!(self.function, Count | CountDistinct | ApproxCountDistinct)
    }

    fn check(&self, binder: &Binder<'_>) -> Result<()> {
        use Function::*;
        let options = [
            ("exact", self.exact, matches!(self.function, Sum | Mean)),
            ("wrapping", self.wrapping, matches!(self.function, Sum) && !self.exact),
            (
                "population",
                self.population,
                matches!(self.function, Variance | Stddev | Covariance),
            ),
            ("order_by", !binder.order.is_empty(), self.follows_order()),
        ];
        if let Some((option, ..)) = options.iter().find(|(_, set, applies)| *set && !applies) {
            return Err(Error::argument(format!("`{option}` does not apply to {self}")));
        }
        let shares = match &self.function {
            Quantile(share) | ApproxQuantile(share) => std::slice::from_ref(share),
            Quantiles(shares) => shares,
            _ => &[],
        };
        match shares.iter().find(|share| !(0.0..=1.0).contains(*share)) {
            Some(share) => Err(Error::argument(format!("a quantile is from 0 to 1, not {share}"))),
            None => Ok(()),
        }
    }

    /// `operands` are the function's arguments, in order.
    pub fn bind(
        &self,
        operands: Vec<Operand>,
        binder: &mut Binder<'_>,
    ) -> Result<Arc<dyn Aggregate>> {
        use Function::*;
        self.check(binder)?;
        let empty_is_null = match self.function {
            Count | CountDistinct | ApproxCountDistinct => false,
            Top(_) | Bottom(_) | ToList | Quantiles(_) => !self.typed,
            _ => true,
        };
        let feed = Feed {
            required: operands.len(),
            operands,
            filter: binder.filter.clone(),
            empty_is_null,
        };
        match &self.function {
            Count => Ok(feed.to(count::Count)),
            Sum | Mean => sum::bind(self, feed),
            Min | Max | Any | All => extreme::bind(self, feed),
            Variance | Stddev | Covariance | Corr => moments::bind(self, feed),
            Quantile(share) => quantile::bind(vec![*share], false, feed, binder.tuning),
            Quantiles(shares) => quantile::bind(shares.clone(), true, feed, binder.tuning),
            ApproxQuantile(share) => histogram::bind(*share, feed),
            Top(n) => top::bind(top::Keep::List(*n), true, feed),
            Bottom(n) => top::bind(top::Keep::List(*n), false, feed),
            First | Last | ToList | MinBy | MaxBy | Latest => ordered::bind(self, feed, binder),
            CountDistinct => distinct::bind(feed, binder.tuning.unsharded_values),
            ApproxCountDistinct => hyperloglog::bind(feed),
        }
    }
}

/// This text is part of a question's fingerprint, so it must never change.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Function::*;
        let flags = [
            (self.exact, "exact "),
            (self.wrapping, "wrapping "),
            (self.population, "population "),
        ];
        flags.iter().filter(|(set, _)| *set).try_for_each(|(_, flag)| f.write_str(flag))?;
        let name = match &self.function {
            Count => "count",
            Sum => "sum",
            Mean => "mean",
            Min => "min",
            Max => "max",
            Any => "any",
            All => "all",
            Variance => "variance",
            Stddev => "stddev",
            Covariance => "covariance",
            Corr => "corr",
            Quantile(share) => &format!("quantile[{share}]"),
            Quantiles(shares) => &format!("quantiles{shares:?}"),
            ApproxQuantile(share) => &format!("approx_quantile[{share}]"),
            Top(n) => &format!("top[{n}]"),
            Bottom(n) => &format!("bottom[{n}]"),
            First => "first",
            Last => "last",
            ToList => "to_list",
            MinBy => "min_by",
            MaxBy => "max_by",
            Latest => "latest",
            CountDistinct => "count_distinct",
            ApproxCountDistinct => "approx_count_distinct",
        };
        f.write_str(name)
    }
}
