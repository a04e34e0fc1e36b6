//! Counts, sums and means.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

use super::numbers::Summable;
use crate::aggregate::{Spec, catalog};
use crate::coder::{CoderRef, Element, default_coder};
use crate::combine::function::{CombineFn, no_default};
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

    fn __builtin(&self) -> Option<Spec> {
        Some(catalog::COUNT.spec())
    }
}

/// The sum, in the values' own type. Of all but floats it is exact, and an error if the total does not
/// fit that type.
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

/// The arithmetic mean: an `f64` of numbers, and of durations a duration, rounded to their coder's unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean;

impl Mean {
    /// Divides the [exact](Sum::exact) sum.
    pub fn exact(self) -> Exact<Self> {
        Exact(self)
    }
}

/// See [`Sum::exact`], [`Mean::exact`] and [`WeightedMean::exact`](super::WeightedMean::exact).
#[derive(Clone, Copy, Debug)]
pub struct Exact<C>(pub(super) C);

fn sum<T: Summable>(total: Option<T::Total>, wrapping: bool) -> Result<T::Sum> {
    T::sum(total, wrapping).ok_or_else(|| {
        let field = default_coder::<T::Sum>().map(|coder| coder.field());
        let data_type = field.map_or(DataType::Null, |field| field.data_type().clone());
        Error::Overflow { aggregate: "sum".to_owned(), key: "()".to_owned(), data_type }
    })
}

/// The default coder of a result, with the scale or unit of the input, so that it is not rounded again.
pub(super) fn in_units_of<In: 'static, Out: Element>(
    input: &CoderRef<In>,
) -> Option<CoderRef<Out>> {
    let default = default_coder::<Out>()?;
    let widest = match input.field().data_type() {
        _ if !input.is_native() => return Some(default),
        &DataType::Decimal128(_, scale) => DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale),
        other => other.clone(),
    };
    Some(default.__fitted(&widest).unwrap_or(default))
}

macro_rules! totalling {
    ($($combiner:ty => $out:ident, $spec:expr, |$total:ident, $count:pat_param| $extract:expr;)*) => {$(
        impl<T: Summable> CombineFn<T> for $combiner {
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

            fn output_coder(&self, input: &CoderRef<T>) -> Option<CoderRef<Self::Out>> {
                in_units_of(input)
            }

            fn duplicate(&self, acc: &Self::Acc) -> Option<Self::Acc> {
                Some(*acc)
            }

            fn __builtin(&self) -> Option<Spec> {
                Some($spec)
            }
        }
    )*};
}

totalling! {
    Sum => Sum, catalog::SUM.spec(), |total, _| sum::<T>(total, false);
    WrappingSum => Sum, Spec { wrapping: true, ..catalog::SUM.spec() }, |total, _| sum::<T>(total, true);
    Mean => Mean, catalog::MEAN.spec(), |total, count| T::mean(total, count).ok_or_else(no_default::<Mean>);
}
