//! A row for each built-in: all that the rest of keyfold knows of it.

use super::builtin::moments::Measure;
use super::builtin::ordered::Keep;
use super::builtin::{
    approx_quantile, concat, count, distinct, extreme, histogram, hyperloglog, mode, moments,
    ordered, quantile, sum, top, top_by, weighted,
};
use super::spec::Modifier::{Discrete, Exact, KeepNulls, OrderBy, Population, Record, Wrapping};
use super::spec::{Function, Gives, NoRows, Spec, Takes, TypedInput};
use super::values::End;
use crate::column::Use::{Carry, Compute, Equate, Order};

/// The built-in of this name. A discrete quantile has the name of the plain one, and an option.
pub fn named(name: &str) -> Option<&'static Function> {
    #[rustfmt::skip]
    let all = [
        &COUNT, &SUM, &MEAN, &MIN, &MAX, &ANY, &ALL, &VARIANCE, &STDDEV, &COVARIANCE, &CORR,
        &QUANTILE, &QUANTILES, &APPROX_QUANTILE, &TOP, &BOTTOM, &FIRST, &LAST, &TO_LIST, &MIN_BY,
        &MAX_BY, &LATEST, &COUNT_DISTINCT, &APPROX_COUNT_DISTINCT, &WEIGHTED_MEAN, &MODE,
        &HISTOGRAM, &CONCAT, &TOP_BY, &BOTTOM_BY,
    ];
    all.into_iter().find(|function| function.name == name)
}

pub static COUNT: Function = Function {
    name: "count",
    uses: &[Carry],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::Zero,
    can_overflow: false,
    typed_input: TypedInput::Ignored,
    needs_native: false,
    bind: |_, arguments, _| Ok(arguments.reduced_by(count::Count)),
};

pub static SUM: Function = Function {
    name: "sum",
    uses: &[Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[Exact, Wrapping],
    no_rows: NoRows::Null,
    can_overflow: true,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, _| sum::bind(sum_options(spec, false), arguments),
};

pub static MEAN: Function = Function {
    name: "mean",
    uses: &[Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[Exact],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, _| sum::bind(sum_options(spec, true), arguments),
};

fn sum_options(spec: &Spec, is_mean: bool) -> sum::Options {
    sum::Options { is_mean, exact: spec.exact, wrapping: spec.wrapping, keeps_type: spec.typed }
}

pub static MIN: Function = Function {
    name: "min",
    uses: &[Order],
    takes: Takes::Nothing,
    gives: Gives::Value,
    modifiers: &[],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |_, arguments, _| extreme::bind(End::Least, arguments),
};

pub static MAX: Function = Function {
    name: "max",
    uses: &[Order],
    takes: Takes::Nothing,
    gives: Gives::Value,
    modifiers: &[],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |_, arguments, _| extreme::bind(End::Greatest, arguments),
};

pub static ANY: Function = Function {
    name: "any",
    uses: &[Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |_, arguments, _| extreme::bind_boolean("any", End::Greatest, arguments),
};

pub static ALL: Function = Function {
    name: "all",
    uses: &[Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |_, arguments, _| extreme::bind_boolean("all", End::Least, arguments),
};

pub static VARIANCE: Function = Function {
    name: "variance",
    uses: &[Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[Population],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, _| moments::bind(Measure::Variance, spec.population, arguments),
};

pub static STDDEV: Function = Function {
    name: "stddev",
    uses: &[Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[Population],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, _| moments::bind(Measure::Stddev, spec.population, arguments),
};

pub static COVARIANCE: Function = Function {
    name: "covariance",
    uses: &[Compute, Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[Population],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Pair,
    needs_native: true,
    bind: |spec, arguments, _| moments::bind(Measure::Covariance, spec.population, arguments),
};

pub static CORR: Function = Function {
    name: "corr",
    uses: &[Compute, Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Pair,
    needs_native: true,
    bind: |spec, arguments, _| moments::bind(Measure::Corr, spec.population, arguments),
};

pub static QUANTILE: Function = Function {
    name: "quantile",
    uses: &[Compute],
    takes: Takes::Share,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, binder| quantile::bind(spec.shares(), false, arguments, binder.tuning),
};

pub static QUANTILES: Function = Function {
    name: "quantiles",
    uses: &[Compute],
    takes: Takes::Shares,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::EmptyList,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, binder| quantile::bind(spec.shares(), true, arguments, binder.tuning),
};

pub static APPROX_QUANTILE: Function = Function {
    name: "approx_quantile",
    uses: &[Compute],
    takes: Takes::Share,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, _| approx_quantile::bind(spec.shares()[0], arguments),
};

pub static TOP: Function = Function {
    name: "top",
    uses: &[Order],
    takes: Takes::Count,
    gives: Gives::Values,
    modifiers: &[],
    no_rows: NoRows::EmptyList,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, _| top::bind(spec.count(), End::Greatest, arguments),
};

pub static BOTTOM: Function = Function {
    name: "bottom",
    uses: &[Order],
    takes: Takes::Count,
    gives: Gives::Values,
    modifiers: &[],
    no_rows: NoRows::EmptyList,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, _| top::bind(spec.count(), End::Least, arguments),
};

pub static FIRST: Function = Function {
    name: "first",
    uses: &[Carry],
    takes: Takes::Nothing,
    gives: Gives::Value,
    modifiers: &[OrderBy, KeepNulls, Record],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: false,
    bind: |_, arguments, binder| ordered::bind(Keep::First, arguments, binder),
};

pub static LAST: Function = Function {
    name: "last",
    uses: &[Carry],
    takes: Takes::Nothing,
    gives: Gives::Value,
    modifiers: &[OrderBy, KeepNulls, Record],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: false,
    bind: |_, arguments, binder| ordered::bind(Keep::Last, arguments, binder),
};

pub static TO_LIST: Function = Function {
    name: "to_list",
    uses: &[Carry],
    takes: Takes::Nothing,
    gives: Gives::Values,
    modifiers: &[OrderBy, Record],
    no_rows: NoRows::EmptyList,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: false,
    bind: |_, arguments, binder| ordered::bind(Keep::All, arguments, binder),
};

pub static MIN_BY: Function = Function {
    name: "min_by",
    uses: &[Carry, Order],
    takes: Takes::Nothing,
    gives: Gives::Value,
    modifiers: &[OrderBy, KeepNulls, Record],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Pair,
    needs_native: false,
    bind: |_, arguments, binder| ordered::bind(Keep::First, arguments, binder),
};

pub static MAX_BY: Function = Function {
    name: "max_by",
    uses: &[Carry, Order],
    takes: Takes::Nothing,
    gives: Gives::Value,
    modifiers: &[OrderBy, KeepNulls, Record],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Pair,
    needs_native: false,
    bind: |_, arguments, binder| ordered::bind(Keep::Greatest, arguments, binder),
};

pub static LATEST: Function = Function {
    name: "latest",
    uses: &[Carry, Order],
    takes: Takes::Nothing,
    gives: Gives::Value,
    modifiers: &[OrderBy, KeepNulls, Record],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::ValueAndEventTime,
    needs_native: false,
    bind: |_, arguments, binder| ordered::bind(Keep::Last, arguments, binder),
};

pub static COUNT_DISTINCT: Function = Function {
    name: "count_distinct",
    uses: &[Equate],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[Record],
    no_rows: NoRows::Zero,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: false,
    bind: |_, arguments, binder| distinct::bind(arguments, binder.tuning, &binder.allowance),
};

pub static APPROX_COUNT_DISTINCT: Function = Function {
    name: "approx_count_distinct",
    uses: &[Equate],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::Zero,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: false,
    bind: |_, arguments, binder| hyperloglog::bind(arguments, binder.sketches),
};

pub static WEIGHTED_MEAN: Function = Function {
    name: "weighted_mean",
    uses: &[Compute, Compute],
    takes: Takes::Nothing,
    gives: Gives::Computed,
    modifiers: &[Exact],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Pair,
    needs_native: true,
    bind: |spec, arguments, _| weighted::bind(spec.exact, arguments),
};

pub static MODE: Function = Function {
    name: "mode",
    uses: &[Order],
    takes: Takes::Nothing,
    gives: Gives::Value,
    modifiers: &[],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |_, arguments, _| mode::bind(arguments),
};

pub static HISTOGRAM: Function = Function {
    name: "histogram",
    uses: &[Order],
    takes: Takes::Edges,
    gives: Gives::Computed,
    modifiers: &[],
    no_rows: NoRows::Zero,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, _| histogram::bind(spec.edges()?, arguments),
};

pub static DISCRETE_QUANTILE: Function = Function {
    name: "quantile",
    uses: &[Order],
    takes: Takes::Share,
    gives: Gives::Value,
    modifiers: &[Discrete],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, binder| {
        quantile::bind_discrete(spec.shares(), false, arguments, binder.tuning)
    },
};

pub static DISCRETE_QUANTILES: Function = Function {
    name: "quantiles",
    uses: &[Order],
    takes: Takes::Shares,
    gives: Gives::Values,
    modifiers: &[Discrete],
    no_rows: NoRows::EmptyList,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, binder| {
        quantile::bind_discrete(spec.shares(), true, arguments, binder.tuning)
    },
};

pub static CONCAT: Function = Function {
    name: "concat",
    uses: &[Carry],
    takes: Takes::Separator,
    gives: Gives::Computed,
    modifiers: &[OrderBy],
    no_rows: NoRows::Null,
    can_overflow: false,
    typed_input: TypedInput::Value,
    needs_native: true,
    bind: |spec, arguments, binder| concat::bind(spec.separator(), arguments, binder),
};

pub static TOP_BY: Function = Function {
    name: "top_by",
    uses: &[Carry, Order],
    takes: Takes::Count,
    gives: Gives::Values,
    modifiers: &[OrderBy, Record],
    no_rows: NoRows::EmptyList,
    can_overflow: false,
    typed_input: TypedInput::Pair,
    needs_native: true,
    bind: |spec, arguments, binder| top_by::bind(spec.count(), End::Greatest, arguments, binder),
};

pub static BOTTOM_BY: Function = Function {
    name: "bottom_by",
    uses: &[Carry, Order],
    takes: Takes::Count,
    gives: Gives::Values,
    modifiers: &[OrderBy, Record],
    no_rows: NoRows::EmptyList,
    can_overflow: false,
    typed_input: TypedInput::Pair,
    needs_native: true,
    bind: |spec, arguments, binder| top_by::bind(spec.count(), End::Least, arguments, binder),
};
