//! The built-ins whose scalar methods feed the columnar form, so that their logic exists once.

use super::arithmetic::{Exact, Mean, Sum};
use super::partial::Partial;
use super::values::{Number, default_coder};
use crate::aggregate::{Function, Parameter, Spec, catalog};
use crate::coder::{CoderRef, Element};
use crate::combine::function::{CombineFn, Vectorized};
use crate::error::Result;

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
                Ok(acc.extract(&$spec)?.unwrap_or_else(|| $of_nothing))
            }

            fn output_coder(&self, _: &CoderRef<$input>) -> Option<CoderRef<$out>> {
                default_coder()
            }

            fn vectorized(&self) -> Option<Vectorized> {
                let $this = self;
                Some(Vectorized($spec))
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

through_columns! {
    [T: Number] Variance: T => Option<f64>, |_| catalog::VARIANCE.spec(), None;
    [T: Number] Stddev: T => Option<f64>, |_| catalog::STDDEV.spec(), None;
    [T: Number] Population<Variance>: T => T::Float, |_| of_population(&catalog::VARIANCE), T::float(None);
    [T: Number] Population<Stddev>: T => T::Float, |_| of_population(&catalog::STDDEV), T::float(None);
    [X: Number, Y: Number] Covariance: (X, Y) => Option<f64>, |_| catalog::COVARIANCE.spec(), None;
    [X: Number, Y: Number] Population<Covariance>: (X, Y) => Option<f64>,
        |_| of_population(&catalog::COVARIANCE), None;
    [X: Number, Y: Number] Corr: (X, Y) => Option<f64>, |_| catalog::CORR.spec(), None;
    [T: Number] Exact<Sum>: T => T::Sum, |_| exact(&catalog::SUM), T::sum(None, true).expect("zero fits");
    [T: Number] Exact<Mean>: T => T::Float, |_| exact(&catalog::MEAN), T::float(None);
    [T: Number] Median: T => T::Float, |_| catalog::QUANTILE.with(Parameter::Share(0.5)), T::float(None);
    [T: Number] Quantile: T => T::Float, |this| catalog::QUANTILE.with(Parameter::Share(this.0)), T::float(None);
    [T: Number] Quantiles: T => Vec<f64>, |this| catalog::QUANTILES.with(Parameter::Shares(this.0.clone())), Vec::new();
    [T: Number] ApproxQuantile: T => T::Float, |this| catalog::APPROX_QUANTILE.with(Parameter::Share(this.0)), T::float(None);
    [T: Element] CountDistinct: T => i64, |_| catalog::COUNT_DISTINCT.spec(), 0;
    [T: Element] ApproxCountDistinct: T => i64, |_| catalog::APPROX_COUNT_DISTINCT.spec(), 0;
}
