//! The built-ins whose scalar methods feed the columnar form, so that their logic exists once.

use std::sync::Arc;

use super::{Mean, Number, Sum, default_coder};
use crate::coder::{CoderRef, CoderRegistry, Element};
use crate::column::{Selection, conform, plain};
use crate::combine::aggregate::{Accumulators, Aggregate, Transfer};
use crate::combine::function::{CombineFn, Vectorized};
use crate::combine::lower::bind_typed;
use crate::combine::operand::{Binder, Projection};
use crate::combine::spec::{Function, Spec};
use crate::error::Result;

/// Values that wait to be folded together.
const PENDING_VALUES: usize = 1024;

/// One group of a built-in's columnar accumulators.
pub struct Partial<In> {
    pending: Vec<In>,
    folded: Option<Box<dyn Accumulators>>,
}

impl<In> std::fmt::Debug for Partial<In> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Partial").finish_non_exhaustive()
    }
}

impl<In: Element> Partial<In> {
    fn add(
        &mut self,
        spec: impl FnOnce() -> Spec,
        values: impl IntoIterator<Item = In>,
    ) -> Result<()> {
        self.pending.extend(values);
        if self.pending.len() >= PENDING_VALUES {
            self.fold(&spec())?;
        }
        Ok(())
    }

    fn fold(&mut self, spec: &Spec) -> Result<&mut Box<dyn Accumulators>> {
        let (registry, mut projection) = (CoderRegistry::new(), Projection::default());
        let coder = registry.get_coder::<In>()?;
        let operand = projection.column(0, &coder.field())?;
        let mut binder = Binder {
            projection: &mut projection,
            registry: &registry,
            tuning: Default::default(),
            filter: None,
            order: Vec::new(),
            time: None,
        };
        let aggregate: Arc<dyn Aggregate> = bind_typed(spec, operand, &mut binder)?;
        let values = plain(&coder.encode_checked(&std::mem::take(&mut self.pending))?)?;
        let (rows, input) = (values.len(), aggregate.prepare(&[values])?);
        let folded = self.folded.get_or_insert_with(|| aggregate.accumulators());
        if rows > 0 {
            folded.update(1, &vec![0; rows], &input, Selection::all(rows))?;
        }
        Ok(folded)
    }

    fn merge(&mut self, spec: impl FnOnce() -> Spec, other: Self) -> Result<()> {
        match (&mut self.folded, other.folded) {
            (Some(ours), Some(mut theirs)) => {
                ours.absorb(1, &[0], theirs.as_mut(), &[0], Transfer::Move)?
            }
            (ours @ None, theirs) => *ours = theirs,
            (Some(_), None) => {}
        }
        self.add(spec, other.pending)
    }

    /// `None` if there were no values.
    fn extract<Out: Element>(mut self, spec: &Spec) -> Result<Option<Out>> {
        self.fold(spec)?;
        let results = self.folded.expect("just folded").finish();
        let results =
            results.map_err(|failure| failure.named(&spec.to_string(), |_| "()".to_owned()))?;
        let coder = CoderRegistry::new().get_coder::<Out>()?;
        Ok(coder.decode_all(&conform(&results[0], coder.field().data_type())?)?.pop())
    }
}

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

/// See [`Sum::exact`] and [`Mean::exact`].
#[derive(Clone, Copy, Debug)]
pub struct Exact<C>(pub(super) C);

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
                Partial { pending: Vec::new(), folded: None }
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

fn of_population(function: Function) -> Spec {
    Spec { population: true, ..Spec::of(function) }
}

fn exact(function: Function) -> Spec {
    Spec { exact: true, ..Spec::of(function) }
}

through_columns! {
    [T: Number] Variance: T => Option<f64>, |_| Spec::of(Function::Variance), None;
    [T: Number] Stddev: T => Option<f64>, |_| Spec::of(Function::Stddev), None;
    [T: Number] Population<Variance>: T => T::Float, |_| of_population(Function::Variance), T::float(None);
    [T: Number] Population<Stddev>: T => T::Float, |_| of_population(Function::Stddev), T::float(None);
    [X: Number, Y: Number] Covariance: (X, Y) => Option<f64>, |_| Spec::of(Function::Covariance), None;
    [X: Number, Y: Number] Population<Covariance>: (X, Y) => Option<f64>,
        |_| of_population(Function::Covariance), None;
    [X: Number, Y: Number] Corr: (X, Y) => Option<f64>, |_| Spec::of(Function::Corr), None;
    [T: Number] Exact<Sum>: T => T::Sum, |_| exact(Function::Sum), T::sum(None, true).expect("zero fits");
    [T: Number] Exact<Mean>: T => T::Float, |_| exact(Function::Mean), T::float(None);
    [T: Number] Median: T => T::Float, |_| Spec::of(Function::Quantile(0.5)), T::float(None);
    [T: Number] Quantile: T => T::Float, |this| Spec::of(Function::Quantile(this.0)), T::float(None);
    [T: Number] Quantiles: T => Vec<f64>, |this| Spec::of(Function::Quantiles(this.0.clone())), Vec::new();
    [T: Number] ApproxQuantile: T => T::Float, |this| Spec::of(Function::ApproxQuantile(this.0)), T::float(None);
    [T: Element] CountDistinct: T => i64, |_| Spec::of(Function::CountDistinct), 0;
    [T: Element] ApproxCountDistinct: T => i64, |_| Spec::of(Function::ApproxCountDistinct), 0;
}
