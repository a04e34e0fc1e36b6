//! The built-ins whose scalar methods feed the columnar form, so that their logic exists once.

use arrow::array::new_null_array;

use super::arithmetic::{Exact, Mean, Sum, in_units_of};
use super::numbers::{Number, Summable};
use super::partial::Partial;
use crate::aggregate::{Function, Parameter, Spec, catalog};
use crate::coder::{CoderRef, Element, default_coder};
use crate::combine::function::{CombineFn, no_default};
use crate::error::Result;
use crate::expr::Term;

/// The sample variance; `None` for fewer than two values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variance;

/// The sample standard deviation; `None` for fewer than two values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stddev;

/// The sample covariance of pairs; `None` for fewer than two.
#[derive(Clone, Copy, Debug, Default)]
pub struct Covariance;

/// Pearson's correlation of pairs; `None` if either side does not vary.
#[derive(Clone, Copy, Debug, Default)]
pub struct Corr;

/// [`Variance`], [`Stddev`] or [`Covariance`] of a whole population.
#[derive(Clone, Copy, Debug)]
pub struct Population<C>(C);

macro_rules! population {
    ($($combiner:ty),*) => {$(
        impl $combiner {
            /// Divides by the count, and not by one less.
            pub fn population(self) -> Population<Self> {
                Population(self)
            }
        }
    )*};
}

population!(Variance, Stddev, Covariance);

/// The exact median.
#[derive(Clone, Copy, Debug, Default)]
pub struct Median;

/// An exact quantile, interpolated linearly between the two nearest values.
#[derive(Clone, Copy, Debug)]
pub struct Quantile(f64);

impl Quantile {
    /// The quantile at `q`, from 0 to 1.
    pub fn of(q: f64) -> Self {
        Self(q)
    }
}

/// Several [`Quantile`]s from one copy of the values.
#[derive(Clone, Debug)]
pub struct Quantiles(Vec<f64>);

impl Quantiles {
    /// The quantile at each of `qs`, in that order.
    pub fn of(qs: impl IntoIterator<Item = f64>) -> Self {
        Self(qs.into_iter().collect())
    }
}

/// A quantile from a small sketch, within 0.8% of the values that the exact one lies between.
#[derive(Clone, Copy, Debug)]
pub struct ApproxQuantile(f64);

impl ApproxQuantile {
    /// The quantile at `q`, from 0 to 1.
    pub fn of(q: f64) -> Self {
        Self(q)
    }
}

/// The number of distinct values other than `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CountDistinct;

/// [`CountDistinct`] from a sketch of at most 16 KiB, with a standard error of 0.81%.
#[derive(Clone, Copy, Debug, Default)]
pub struct ApproxCountDistinct;

/// The mean of `(value, weight)` pairs; `None` if the weights add up to 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct WeightedMean;

impl WeightedMean {
    /// Divides the true sum of the products of floats, so that no order of values can change it.
    pub fn exact(self) -> Exact<Self> {
        Exact(self)
    }
}

/// The commonest value other than `None`; of several, the least by its columns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode;

/// Counts of numbers or times: below the first edge, from each edge up to the next, and from the last on.
#[derive(Clone, Debug)]
pub struct Histogram(Parameter);

impl Histogram {
    /// The edges must rise.
    pub fn of(edges: impl IntoIterator<Item: Into<Term>>) -> Self {
        Self(Term::literals(edges).map_or_else(Parameter::Refused, Parameter::Edges))
    }

    fn zeros(&self) -> Option<Vec<i64>> {
        if let Parameter::Edges(edges) = &self.0 { Some(vec![0; edges.len() + 1]) } else { None }
    }
}

/// The type's `None`, if it is an `Option`.
fn none_of<T: Element>() -> Option<T> {
    let coder = default_coder::<T>().filter(|coder| coder.field().is_nullable())?;
    coder.decode_all(&new_null_array(coder.field().data_type(), 1)).ok()?.pop()
}

macro_rules! through_columns {
    ($([$($generics:tt)*] $combiner:ty: $input:ty => $out:ty, |$this:pat_param| $spec:expr, $of_nothing:expr;)*) => {$(
        impl<$($generics)*> CombineFn<$input> for $combiner {
            type Acc = Partial<$input>;
            type Out = $out;

            fn create(&self) -> Self::Acc {
                Partial::new()
            }

            fn add(&self, acc: &mut Self::Acc, input: $input) -> Result<()> {
                acc.add(|| { let $this = self; $spec }, [input])
            }

            fn merge(&self, acc: &mut Self::Acc, other: Self::Acc) -> Result<()> {
                acc.merge(|| { let $this = self; $spec }, other)
            }

            fn extract(&self, acc: Self::Acc) -> Result<$out> {
                let $this = self;
                acc.extract(&$spec)?.or_else(|| $of_nothing).ok_or_else(no_default::<Self>)
            }

            fn output_coder(&self, input: &CoderRef<$input>) -> Option<CoderRef<$out>> {
                in_units_of(input)
            }

            fn __builtin(&self) -> Option<Spec> {
                let $this = self;
                Some($spec)
            }
        }
    )*};
}

fn of_population(function: &'static Function) -> Spec {
    Spec { population: true, ..function.spec() }
}

fn exact(function: &'static Function) -> Spec {
    Spec { exact: true, ..function.spec() }
}

// The last column is the result for no values, if there is one.
through_columns! {
    [T: Number] Variance: T => Option<f64>, |_| catalog::VARIANCE.spec(), Some(None);
    [T: Number] Stddev: T => Option<f64>, |_| catalog::STDDEV.spec(), Some(None);
    [T: Number] Population<Variance>: T => T::Mean, |_| of_population(&catalog::VARIANCE), T::mean(None, 0);
    [T: Number] Population<Stddev>: T => T::Mean, |_| of_population(&catalog::STDDEV), T::mean(None, 0);
    [X: Number, Y: Number] Covariance: (X, Y) => Option<f64>, |_| catalog::COVARIANCE.spec(), Some(None);
    [X: Number, Y: Number] Population<Covariance>: (X, Y) => Option<f64>,
        |_| of_population(&catalog::COVARIANCE), Some(None);
    [X: Number, Y: Number] Corr: (X, Y) => Option<f64>, |_| catalog::CORR.spec(), Some(None);
    [X: Number, Y: Number] WeightedMean: (X, Y) => Option<f64>, |_| catalog::WEIGHTED_MEAN.spec(), Some(None);
    [X: Number, Y: Number] Exact<WeightedMean>: (X, Y) => Option<f64>, |_| exact(&catalog::WEIGHTED_MEAN), Some(None);
    [T: Summable] Exact<Sum>: T => T::Sum, |_| exact(&catalog::SUM), T::sum(None, true);
    [T: Summable] Exact<Mean>: T => T::Mean, |_| exact(&catalog::MEAN), T::mean(None, 0);
    [T: Summable] Median: T => T::Mean, |_| catalog::QUANTILE.with(Parameter::Share(0.5)), T::mean(None, 0);
    [T: Summable] Quantile: T => T::Mean, |this| catalog::QUANTILE.with(Parameter::Share(this.0)), T::mean(None, 0);
    [T: Number] Quantiles: T => Vec<f64>, |this| catalog::QUANTILES.with(Parameter::Shares(this.0.clone())), Some(Vec::new());
    [T: Number] ApproxQuantile: T => T::Mean, |this| catalog::APPROX_QUANTILE.with(Parameter::Share(this.0)), T::mean(None, 0);
    [T: Element] CountDistinct: T => i64, |_| catalog::COUNT_DISTINCT.spec(), Some(0);
    [T: Element] ApproxCountDistinct: T => i64, |_| catalog::APPROX_COUNT_DISTINCT.spec(), Some(0);
    [T: Element] Mode: T => T, |_| catalog::MODE.spec(), none_of();
    [T: Element] Histogram: T => Vec<i64>, |this| catalog::HISTOGRAM.with(this.0.clone()), this.zeros();
}
