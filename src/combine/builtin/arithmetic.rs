//! Counts, sums and means.

use arrow::datatypes::DataType;

use super::values::{Number, default_coder};
use crate::aggregate::{Spec, catalog};
use crate::coder::CoderRef;
use crate::combine::function::{CombineFn, Vectorized};
use crate::error::{Error, Result};

/// The number of values, `None` included, as an `i64`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count;

impl<T> CombineFn<T> for Count {
    type Acc = i64;
    type Out = i64;

    fn create(&self) -> i64 {
        0
    }

    fn add(&self, count: &mut i64, _: T) -> Result<()> {
        *count += 1;
        Ok(())
    }

    fn merge(&self, count: &mut i64, other: i64) -> Result<()> {
        *count += other;
        Ok(())
    }

    fn extract(&self, count: i64) -> Result<i64> {
        Ok(count)
    }

    fn output_coder(&self, _: &CoderRef<T>) -> Option<CoderRef<i64>> {
        default_coder()
    }

    fn duplicate(&self, count: &i64) -> Option<i64> {
        Some(*count)
    }

    fn vectorized(&self) -> Option<Vectorized> {
        Some(Vectorized(catalog::COUNT.spec()))
    }
}

/// The sum, in the values' own type. It is an error if an integer total does not fit that.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum;

impl Sum {
    /// Rounds the true sum of floats once, so that no order of values can change it.
    pub fn exact(self) -> Exact<Self> {
        Exact(self)
    }

    /// Lets an integer total wrap, as Java's does.
    pub fn wrapping(self) -> WrappingSum {
        WrappingSum(())
    }
}

/// See [`Sum::wrapping`].
#[derive(Clone, Copy, Debug)]
pub struct WrappingSum(());

/// The arithmetic mean.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean;

impl Mean {
    /// Divides the [exact](Sum::exact) sum.
    pub fn exact(self) -> Exact<Self> {
        Exact(self)
    }
}

/// See [`Sum::exact`] and [`Mean::exact`].
#[derive(Clone, Copy, Debug)]
pub struct Exact<C>(C);

fn sum<T: Number>(total: Option<T::Total>, wrapping: bool) -> Result<T::Sum> {
    T::sum(total, wrapping).ok_or_else(|| {
        let field = default_coder::<T::Sum>().map(|coder| coder.field());
        let data_type = field.map_or(DataType::Null, |field| field.data_type().clone());
        Error::Overflow { aggregate: "sum".to_owned(), key: "()".to_owned(), data_type }
    })
}

macro_rules! totalling {
    ($($combiner:ty => $out:ident, $spec:expr, |$total:ident, $count:pat_param| $extract:expr;)*) => {$(
        impl<T: Number> CombineFn<T> for $combiner {
            /// The total, if there was a value, and their count.
            type Acc = (Option<T::Total>, u64);
            type Out = T::$out;

            fn create(&self) -> Self::Acc {
                (None, 0)
            }

            fn add(&self, acc: &mut Self::Acc, input: T) -> Result<()> {
                CombineFn::<T>::merge(self, acc, (input.term(), input.term().is_some().into()))
            }

            fn merge(&self, acc: &mut Self::Acc, other: Self::Acc) -> Result<()> {
                *acc = (acc.0.into_iter().chain(other.0).reduce(|a, b| a + b), acc.1 + other.1);
                Ok(())
            }

            fn extract(&self, ($total, $count): Self::Acc) -> Result<Self::Out> {
                $extract
            }

            fn output_coder(&self, _: &CoderRef<T>) -> Option<CoderRef<Self::Out>> {
                default_coder()
            }

            fn duplicate(&self, acc: &Self::Acc) -> Option<Self::Acc> {
                Some(*acc)
            }

            fn vectorized(&self) -> Option<Vectorized> {
                Some(Vectorized($spec))
            }
        }
    )*};
}

totalling! {
    Sum => Sum, catalog::SUM.spec(), |total, _| sum::<T>(total, false);
    WrappingSum => Sum, Spec { wrapping: true, ..catalog::SUM.spec() }, |total, _| sum::<T>(total, true);
    Mean => Float, catalog::MEAN.spec(),
        |total, count| Ok(T::float(total.map(|total| T::total_as_f64(total) / count as f64)));
}
