//! The trait of a combiner.

use std::any::{TypeId, type_name};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::coded::Coded;
use super::lowering::{Lowering, Shared};
use crate::aggregate::{Aggregate, Spec};
use crate::coder::{CoderRef, short_type_name};
use crate::column::quoted;
use crate::error::{Error, Result};

/// Folds values of type `In` into one result.
///
/// Values are split between accumulators, and those are merged, in any way and any order. So
/// `merge` must be associative and commutative, with `create()` as its identity, and `add` must
/// equal merging an accumulator of that one value.
/// [`check_combine_fn`](crate::testing::check_combine_fn) tests that.
///
/// ```
/// use keyfold::prelude::*;
///
/// /// The grade point average of `(grade, credits)` pairs.
/// struct GradeAverage;
///
/// impl CombineFn<(f64, f64)> for GradeAverage {
///     type Acc = (f64, f64);
///     type Out = f64;
///
///     fn create(&self) -> (f64, f64) {
///         (0.0, 0.0)
///     }
///     fn add(&self, acc: &mut (f64, f64), (value, weight): (f64, f64)) -> keyfold::Result<()> {
///         self.merge(acc, (value * weight, weight))
///     }
///     fn merge(&self, acc: &mut (f64, f64), other: (f64, f64)) -> keyfold::Result<()> {
///         *acc = (acc.0 + other.0, acc.1 + other.1);
///         Ok(())
///     }
///     fn extract(&self, (sum, weight): (f64, f64)) -> keyfold::Result<f64> {
///         Ok(sum / weight)
///     }
///     fn accumulator_coder(&self) -> Option<CoderRef<(f64, f64)>> {
///         default_coder()
///     }
/// }
///
/// let marks = Pipeline::new().apply(Create::of([("ann", (1.0, 3.0)), ("ann", (5.0, 1.0))]))?;
/// let means = marks.apply(Combine::per_key(GradeAverage))?;
/// assert_eq!(means.collect()?, [("ann".to_owned(), 2.0)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine values of type `{In}`",
    note = "a closure of two values becomes a combiner by `reduce`, as in `reduce(|a: i64, b| a + b)`"
)]
pub trait CombineFn<In>: Send + Sync + 'static {
    /// The partial result.
    type Acc: Send + 'static;
    /// The result.
    type Out;

    /// An accumulator of no values.
    fn create(&self) -> Self::Acc;

    /// Takes in one value.
    fn add(&self, acc: &mut Self::Acc, input: In) -> Result<()>;

    /// Takes in another accumulator's values.
    fn merge(&self, acc: &mut Self::Acc, other: Self::Acc) -> Result<()>;

    /// The result of an accumulator that holds all of its group's values.
    fn extract(&self, acc: Self::Acc) -> Result<Self::Out>;

    /// Needed to save state, and to spill it past the memory limit. Where the accumulator is an
    /// [`Element`](crate::coder::Element), give [`default_coder()`](crate::coder::default_coder).
    fn accumulator_coder(&self) -> Option<CoderRef<Self::Acc>> {
        None
    }

    /// A name for what its accumulators mean, which saved state holds. States merge if their names
    /// are equal, so put in it every field that changes a result, as in `format!("over {}", self.0)`.
    /// [`Agg::custom`](crate::Agg::custom) says what a combiner without one is known by.
    fn state_name(&self) -> Option<String> {
        None
    }

    /// The coder of the results, if it is not their type's default.
    fn output_coder(&self, input: &CoderRef<In>) -> Option<CoderRef<Self::Out>> {
        let _ = input;
        None
    }

    /// A copy, either always or never. With it, or with an accumulator coder, sliding windows add
    /// each value once; with neither, once for each of its windows.
    fn duplicate(&self, acc: &Self::Acc) -> Option<Self::Acc> {
        let _ = acc;
        None
    }

    /// The bytes that an accumulator owns beyond its own size, for the memory limit.
    fn heap_size(&self, acc: &Self::Acc) -> usize {
        let _ = acc;
        0
    }

    /// A built-in's columnar form, which runs in place of the methods above.
    #[doc(hidden)]
    fn __builtin(&self) -> Option<Spec> {
        None
    }

    /// An accumulator that is made of results can be coded by their coder.
    #[doc(hidden)]
    fn __accumulator_coder(&self, output: &CoderRef<Self::Out>) -> Option<CoderRef<Self::Acc>> {
        let _ = output;
        self.accumulator_coder()
    }

    /// The aggregate, for a combiner that is made of others.
    #[doc(hidden)]
    fn __lower(
        this: &Shared<Self>,
        input: &Coded<In>,
        output: &CoderRef<Self::Out>,
        lowering: &mut Lowering<'_>,
    ) -> Result<Option<Arc<dyn Aggregate>>>
    where
        Self: Sized,
        In: 'static,
        Self::Out: 'static,
    {
        let _ = (this, input, output, lowering);
        Ok(None)
    }

    /// Text that no combiner which computes something else has, unless it has fields that cannot be seen.
    #[doc(hidden)]
    fn __code(&self) -> Option<String>
    where
        Self: Sized,
    {
        let builtin = || self.__builtin().map(|spec| spec.to_string());
        self.state_name().as_deref().map(quoted).or_else(builtin).or_else(code_of::<Self>)
    }

    /// The name that formats 1 and 2 know it by, so it must never change.
    #[doc(hidden)]
    fn __describe(&self) -> String {
        let name = || short_type_name::<Self>().to_owned();
        self.__builtin().map_or_else(name, |spec| spec.to_string())
    }
}

/// Tells a type from all others. Closures of one function share a name, so only a number that the
/// compiler gives tells those apart.
pub(crate) fn type_code<T: 'static>() -> String {
    if !type_name::<T>().contains("{{closure}}") {
        return type_name::<T>().to_owned();
    }
    let number = BuildHasherDefault::<DefaultHasher>::default().hash_one(TypeId::of::<T>());
    format!("{}#{number:016x}", short_type_name::<T>())
}

/// The [`type_code`] of a type with no fields or captures, all of whose values therefore do the same.
pub(super) fn code_of<T: 'static>() -> Option<String> {
    (size_of::<T>() == 0).then(type_code::<T>)
}

pub(super) fn code_of_value<T: 'static>(_: &T) -> Option<String> {
    code_of::<T>()
}

pub(super) fn no_default<F>() -> Error {
    let name = short_type_name::<F>();
    Error::argument(format!(
        "{name} has no result for no values; `globally` can go `without_defaults`"
    ))
}
