//! Aggregates over columns and expressions.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;

use super::custom::Custom;
use crate::aggregate::{Aggregate, Binder, Gives, Operand, Parameter, Spec, catalog};
use crate::column::{Use, find_in, quoted};
use crate::combine::Lowering;
use crate::error::{Error, Result};
use crate::expr::{Compiler, Condition, Expr, NumberVisitor, Operator, Term, Value, visit_each};
use crate::kernel::Traits;

/// One column of an answer. `docs/aggregates.md` has the types and rules of each.
///
/// Built-ins skip nulls and give null for a group that has nothing else, but counts give 0 and
/// [`to_list`](Self::to_list) keeps them. Everything is checked when the question is started.
///
/// An [`Expr`] goes wherever a column's name does. Aggregates have its arithmetic too, with each other
/// and with numbers.
///
/// ```
/// use keyfold::prelude::*;
///
/// let question = GroupBy::new(["tailnum"])
///     .aggregate("late", Agg::count().filter("is_late"))
///     .aggregate("miles", Agg::sum("distance").exact())
///     .aggregate("speed", 60 * Agg::sum("distance") / Agg::sum(col("air_time") + 10))
///     .aggregate("stops", Agg::to_list("dest").order_by("time_hour"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Agg {
    /// The built-in. For a user's combiner, only the options here count.
    pub(super) spec: Spec,
    pub(super) custom: Option<Custom>,
    pub(super) columns: Vec<Expr>,
    /// The columns that make a struct with the first.
    pub(super) members: Vec<Expr>,
    pub(super) filter: Option<Condition>,
    pub(super) order: Vec<(Expr, bool)>,
    /// Arithmetic on other aggregates, which stands in place of all the fields above until a
    /// question takes it apart.
    pub(super) formula: Option<Box<Formula>>,
}

/// Arithmetic on aggregates.
#[derive(Clone)]
pub(super) struct Formula {
    /// The arithmetic, whose column names are the names of the aggregates `inside`.
    pub value: Expr,
    pub inside: Vec<(String, Agg)>,
}

macro_rules! constructors {
    ($($(#[$doc:meta])* $name:ident($($column:ident),* $(; $parameter:ident: $kind:ty)?) => $spec:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name($($column: impl Into<Expr>),* $(, $parameter: $kind)?) -> Self {
            Self::builtin($spec, vec![$($column.into()),*])
        }
    )*};
}

impl Agg {
    pub(super) fn builtin(spec: Spec, columns: Vec<Expr>) -> Self {
        Self {
            spec,
            custom: None,
            columns,
            members: Vec::new(),
            formula: None,
            filter: None,
            order: Vec::new(),
        }
    }

    constructors! {
        /// The number of rows.
        count() => catalog::COUNT.spec();
        /// The number of values that are not null.
        count_of(column) => catalog::COUNT.spec();
        /// The sum. Of integers and decimals it is exact, and an error only if the true total does
        /// not fit Int64, UInt64 or the widest decimal.
        sum(column) => catalog::SUM.spec();
        /// The arithmetic mean. Of booleans it is the share that is true.
        mean(column) => catalog::MEAN.spec();
        /// The mean of the rows that have a value and a weight. It is null if the weights add up to 0.
        /// Of integers and decimals it is the float nearest to the true one.
        weighted_mean(column, weight) => catalog::WEIGHTED_MEAN.spec();
        /// The least value.
        min(column) => catalog::MIN.spec();
        /// The greatest value. NaN is greater than any other float.
        max(column) => catalog::MAX.spec();
        /// Whether any value is true.
        any(column) => catalog::ANY.spec();
        /// Whether all values are true.
        all(column) => catalog::ALL.spec();
        /// The sample variance.
        variance(column) => catalog::VARIANCE.spec();
        /// The sample standard deviation.
        stddev(column) => catalog::STDDEV.spec();
        /// The sample covariance, over the rows that have both values.
        covariance(x, y) => catalog::COVARIANCE.spec();
        /// Pearson's correlation, over the rows that have both values. It is null if either does not
        /// vary.
        corr(x, y) => catalog::CORR.spec();
        /// The exact median.
        median(column) => catalog::QUANTILE.with(Parameter::Share(0.5));
        /// The exact quantile at `q`, from 0 to 1, interpolated linearly.
        quantile(column; q: f64) => catalog::QUANTILE.with(Parameter::Share(q));
        /// A list of exact quantiles, from one copy of the values.
        quantiles(column; qs: impl IntoIterator<Item = f64>) => catalog::QUANTILES.with(Parameter::Shares(qs.into_iter().collect()));
        /// A quantile from a small sketch, within 0.8% of the values that the exact one lies between.
        approx_quantile(column; q: f64) => catalog::APPROX_QUANTILE.with(Parameter::Share(q));
        /// A list of the `n` greatest values, greatest first.
        top(column; n: usize) => catalog::TOP.with(Parameter::Count(n));
        /// A list of the `n` least values, least first.
        bottom(column; n: usize) => catalog::BOTTOM.with(Parameter::Count(n));
        /// A list of the values in the `n` rows where `by` is greatest. Ties are in input order.
        top_by(column, by; n: usize) => catalog::TOP_BY.with(Parameter::Count(n));
        /// A list of the values in the `n` rows where `by` is least. Ties are in input order.
        bottom_by(column, by; n: usize) => catalog::BOTTOM_BY.with(Parameter::Count(n));
        /// The commonest value; of several, the least.
        mode(column) => catalog::MODE.spec();
        /// A list of counts: below the first edge, from each edge up to the next, and from the last on.
        histogram(column; edges: impl IntoIterator<Item: Into<Term>>) => catalog::HISTOGRAM.with(Term::literals(edges).map_or_else(Parameter::Refused, Parameter::Edges));
        /// The texts, joined.
        concat(column; separator: impl Into<String>) => catalog::CONCAT.with(Parameter::Separator(separator.into()));
        /// The first value.
        first(column) => catalog::FIRST.spec();
        /// The last value.
        last(column) => catalog::LAST.spec();
        /// A list of all values, nulls included.
        to_list(column) => catalog::TO_LIST.spec();
        /// The value in the row where `by` is least; of several, the first.
        min_by(column, by) => catalog::MIN_BY.spec();
        /// The value in the row where `by` is greatest; of several, the first.
        max_by(column, by) => catalog::MAX_BY.spec();
        /// The value in the row with the greatest event time; of several, the last.
        latest(column, time) => catalog::LATEST.spec();
        /// The exact number of distinct values.
        count_distinct(column) => catalog::COUNT_DISTINCT.spec();
        /// The number of distinct values from a sketch of at most 16 KiB: exact up to 512, and then
        /// with a standard error of 0.81%.
        approx_count_distinct(column) => catalog::APPROX_COUNT_DISTINCT.spec();
    }

    /// The mean of a condition: the share of rows where it holds, among those where it is not unknown.
    pub fn mean_of(condition: Condition) -> Self {
        Self::mean(condition)
    }

    /// Takes only the rows where this boolean column is true, as well as any earlier filter.
    pub fn filter(self, column: impl Into<Expr>) -> Self {
        self.filter_by(column.into().is_true())
    }

    /// Takes only the rows where a condition holds, as well as any earlier filter.
    pub fn filter_by(self, condition: Condition) -> Self {
        Self { filter: condition.after(self.filter), ..self }
    }

    /// Takes a struct of its column and these others, which is never null. It is for the aggregates
    /// that pick rows, `to_list` and `count_distinct`.
    pub fn and_columns(mut self, others: impl IntoIterator<Item: Into<Expr>>) -> Self {
        self.members.extend(others.into_iter().map(Into::into));
        self.spec.has_record = true;
        self
    }

    /// Given `false`, lets `first`, `last`, `latest`, `min_by` or `max_by` pick a row whose value is null.
    pub fn skip_nulls(mut self, skips: bool) -> Self {
        self.spec.keeps_nulls = !skips;
        self
    }

    /// Given `false`, makes an exact quantile the least value with at least that share of the values
    /// at or below it. It keeps its type, which may be any that has an order.
    pub fn interpolate(mut self, interpolates: bool) -> Self {
        let kin = match interpolates {
            true => [&catalog::QUANTILE, &catalog::QUANTILES],
            false => [&catalog::DISCRETE_QUANTILE, &catalog::DISCRETE_QUANTILES],
        };
        let function = kin.into_iter().find(|function| self.spec.is(function));
        self.spec.function = function.unwrap_or(self.spec.function);
        self.spec.discrete = !interpolates;
        self
    }

    /// Orders rows by this column, nulls last, ahead of input order. Call it again for ties. It is
    /// for `to_list`, `concat` and the aggregates that pick rows.
    pub fn order_by(mut self, column: impl Into<Expr>) -> Self {
        self.order.push((column.into(), false));
        self
    }

    /// Like [`order_by`](Self::order_by), with the greatest first. Nulls are still last.
    pub fn order_by_descending(mut self, column: impl Into<Expr>) -> Self {
        self.order.push((column.into(), true));
        self
    }

    /// Makes a sum of floats the true sum, rounded once, whose bits no order of rows can change. A
    /// mean divides that sum, and a weighted mean that of the true products.
    pub fn exact(mut self) -> Self {
        self.spec.exact = true;
        self
    }

    /// Lets a sum of integers wrap at 64 bits, as Java's `long` does.
    pub fn wrapping(mut self) -> Self {
        self.spec.wrapping = true;
        self
    }

    /// Makes a variance, deviation or covariance that of a whole population.
    pub fn population(mut self) -> Self {
        self.spec.population = true;
        self
    }

    pub(super) fn is_nullable(&self) -> bool {
        self.custom.is_some() || self.spec.is_nullable()
    }

    /// The expressions that the aggregate reads: its columns, members and order.
    pub(super) fn operands(&self) -> impl Iterator<Item = &Expr> {
        self.order.iter().map(|(term, _)| term).chain(&self.columns).chain(&self.members)
    }

    /// The aggregate's operands and its filter.
    pub(super) fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let order = self.order.iter_mut().map(|(term, _)| term);
        let filter = self.filter.iter_mut().map(|filter| &mut filter.0);
        filter.chain(order).chain(&mut self.columns).chain(&mut self.members)
    }

    pub(super) fn visit_numbers(&mut self, visit: NumberVisitor<'_>) -> Result<()> {
        if let (Parameter::Edges(edges), [column]) = (&mut self.spec.parameter, &self.columns[..])
            && let Some(name) = column.name()
        {
            visit_each(name, Operator::Ge, edges, visit)?;
        }
        self.expressions_mut().try_for_each(|each| each.visit_numbers(visit))
    }

    /// The columns that it reads.
    pub(super) fn columns(&self) -> impl Iterator<Item = &str> {
        self.filter
            .iter()
            .flat_map(Condition::columns)
            .chain(self.operands().flat_map(Expr::columns))
    }

    /// The columns whose order it follows, or would if the answer `is_sorted_by` it.
    pub(super) fn compared_columns(&self, is_sorted_by: bool) -> impl Iterator<Item = &str> {
        let function = self.spec.function;
        let shows_values = is_sorted_by && function.gives != Gives::Computed;
        let columns = self.columns.iter().enumerate().flat_map(move |(place, column)| {
            column.compared_columns(
                function.uses.get(place) == Some(&Use::Order) || place == 0 && shows_values,
            )
        });
        columns
            .chain(
                self.members.iter().flat_map(move |member| member.compared_columns(shows_values)),
            )
            .chain(self.order.iter().flat_map(|(term, _)| term.compared_columns(true)))
            .chain(self.filter.iter().flat_map(Condition::compared_columns))
    }

    pub(super) fn is_custom(&self) -> bool {
        self.custom.is_some()
    }

    pub(super) fn traits(&self) -> Traits {
        let is_builtin = self.custom.is_none();
        Traits {
            can_overflow: !is_builtin || self.spec.function.can_overflow,
            counts_every_row: is_builtin
                && self.spec.is(&catalog::COUNT)
                && self.columns().next().is_none(),
        }
    }

    pub(super) fn bind(
        &self,
        compiler: &mut Compiler<'_>,
        lowering: &mut Lowering<'_>,
    ) -> Result<Arc<dyn Aggregate>> {
        let picks = self.filter.as_ref().map(|filter| compiler.picks(filter)).transpose()?;
        let binder = &mut lowering.binder;
        let operand = |binder: &mut Binder, compiler: &Compiler<'_>, value: &Value| {
            Ok(binder.column(value.slot, &compiler.field(value))?.meaning(value.logical.clone()))
        };
        binder.filter = picks.as_ref().map(|picks| operand(binder, compiler, picks)).transpose()?;
        binder.order.clear();
        for (term, descends) in &self.order {
            let term = compiler.result(term, picks.as_ref())?;
            let term = operand(binder, compiler, &term)?;
            binder.order.push((term, *descends));
        }
        let adds = [&catalog::SUM, &catalog::MEAN].iter().any(|function| self.spec.is(function));
        if let ([column], true) = (&self.columns[..], adds && !self.is_custom())
            && let Some(addends) = compiler.addends(column, picks.as_ref())?
        {
            let addends = binder.addends(addends.slot, &compiler.field(&addends));
            return self.spec.bind(vec![addends], binder);
        }
        let values = self
            .columns
            .iter()
            .chain(&self.members)
            .map(|each| compiler.result(each, picks.as_ref()));
        let values = values.collect::<Result<Vec<_>>>()?;
        let Some(custom) = &self.custom else {
            let operands = values.iter().map(|value| operand(binder, compiler, value));
            let operands = self.with_record(operands.collect::<Result<_>>()?)?;
            return self.spec.bind(operands, binder);
        };
        let fields = Vec::from_iter(values.iter().map(|value| compiler.field(value)));
        let columns = Vec::from_iter(values.iter().map(|value| value.slot).zip(&fields));
        let Spec { exact, wrapping, population, discrete, keeps_nulls, has_record, .. } = self.spec;
        if [exact, wrapping, population, discrete, keeps_nulls, has_record, !self.order.is_empty()]
            .contains(&true)
        {
            return Err(Error::argument(format!(
                "{} is a custom aggregate, which takes no option but `filter`",
                custom.identity.type_name
            )));
        }
        (custom.lower)(&columns, lowering)
    }

    /// Joins the members, which come last, with the first operand.
    fn with_record(&self, mut operands: Vec<Operand>) -> Result<Vec<Operand>> {
        let Some(first) = operands.first().filter(|_| self.spec.has_record).cloned() else {
            return Ok(operands);
        };
        let members = [vec![first], operands.split_off(self.columns.len())].concat();
        let fields: Vec<_> =
            members.iter().map(|member| member.logical.field(&member.name)).collect();
        let schema = Schema::new(fields);
        members
            .iter()
            .try_for_each(|member| find_in("list of columns", &schema, &member.name).map(drop))?;
        operands[0] = Operand::record(members, schema.fields);
        Ok(operands)
    }

    /// The aggregate as text. That is part of a question's fingerprint, so it must never change.
    pub(super) fn describe(&self, column: &dyn Fn(&str) -> String) -> String {
        if let Some(formula) = &self.formula {
            return formula.value.describe();
        }
        let function = self
            .custom
            .as_ref()
            .map_or_else(|| self.spec.to_string(), |custom| custom.identity.to_string());
        function + &self.describe_rows(column)
    }

    /// The text of what it reads: its columns, its filter and its order.
    pub(super) fn describe_rows(&self, column: &dyn Fn(&str) -> String) -> String {
        let column = |operand: &Expr| operand.name().map_or_else(|| operand.describe(), column);
        let mut columns: Vec<_> = self.columns.iter().map(column).collect();
        if let Some(first) = columns.first_mut().filter(|_| self.spec.has_record) {
            let members: String =
                self.members.iter().map(|name| format!(", {}", column(name))).collect();
            *first = format!("[{first}{members}]");
        }
        let mut text = format!("({})", columns.join(", "));
        text.extend(self.filter.iter().map(|filter| format!(" where {}", filter.describe())));
        let direction = |descends: &bool| if *descends { "descending" } else { "ascending" };
        text.extend(
            self.order
                .iter()
                .map(|(name, descends)| format!(" by {} {}", column(name), direction(descends))),
        );
        text
    }
}

impl fmt::Debug for Agg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&quoted))
    }
}
