//! Combiners from closures.

use std::fmt;
use std::sync::Arc;

use super::function::{CombineFn, code_of, no_default};
use crate::coder::{CoderRef, ListCoder, NullableCoder};
use crate::error::Result;

/// Values that [`from_values`] gathers before it combines them into one.
const GATHERED_VALUES: usize = 32;

/// Combines two values at a time with an associative and commutative function.
///
/// ```
/// use keyfold::prelude::*;
///
/// let factors = Pipeline::new().apply(Create::of([("a", 2_i64), ("a", 7)]))?;
/// let products = factors.apply(Combine::per_key(reduce(|a: i64, b| a * b)))?;
/// assert_eq!(products.collect()?, [("a".to_owned(), 14)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub fn reduce<T, F: Fn(T, T) -> T>(function: F) -> Reduce<F> {
    Reduce(function)
}

/// Combines with a function of many values, which is applied again to its own results.
///
/// ```
/// use keyfold::combine::from_values;
/// use keyfold::prelude::*;
///
/// let numbers = Pipeline::new().apply(Create::of(1..=100_i64))?;
/// let total = numbers.apply(Combine::globally(from_values(|all: Vec<i64>| all.iter().sum())))?;
/// assert_eq!(total.collect()?, [5050]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub fn from_values<T, F: Fn(Vec<T>) -> T>(function: F) -> FromValues<F> {
    FromValues(function)
}

/// Combines into a result that starts as `identity`, by `add` for values and `merge` for results.
///
/// ```
/// use keyfold::combine::fold;
/// use keyfold::prelude::*;
///
/// let letters = fold(0, |count, word: String| count + word.len(), |a, b| a + b);
/// let words = Pipeline::new().apply(Create::of(["key", "fold"]))?;
/// assert_eq!(words.apply(Combine::globally(letters))?.collect()?, [7]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub fn fold<In, T, A: Fn(T, In) -> T, M: Fn(T, T) -> T>(
    identity: T,
    add: A,
    merge: M,
) -> Fold<T, A, M> {
    Fold { identity, add, merge }
}

/// See [`reduce`].
#[derive(Clone, Copy)]
pub struct Reduce<F>(F);

/// See [`from_values`].
#[derive(Clone, Copy)]
pub struct FromValues<F>(F);

/// See [`fold`].
#[derive(Clone, Copy)]
pub struct Fold<T, A, M> {
    identity: T,
    add: A,
    merge: M,
}

macro_rules! debug_as_name {
    ($($name:ident<$($parameter:ident),*>),*) => {$(
        impl<$($parameter),*> fmt::Debug for $name<$($parameter),*> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )*};
}

debug_as_name!(Reduce<F>, FromValues<F>, Fold<T, A, M>);

impl<T: Send + 'static, F: Fn(T, T) -> T + Send + Sync + 'static> CombineFn<T> for Reduce<F> {
    type Acc = Option<T>;
    type Out = T;

    fn __accumulator_coder(&self, output: &CoderRef<Self::Out>) -> Option<CoderRef<Self::Acc>> {
        Some(Arc::new(NullableCoder::of(output.clone())))
    }

    fn create(&self) -> Option<T> {
        None
    }

    fn add(&self, acc: &mut Option<T>, input: T) -> Result<()> {
        *acc = Some(match acc.take() {
            Some(held) => (self.0)(held, input),
            None => input,
        });
        Ok(())
    }

    fn merge(&self, acc: &mut Option<T>, other: Option<T>) -> Result<()> {
        other.map_or(Ok(()), |other| self.add(acc, other))
    }

    fn extract(&self, acc: Option<T>) -> Result<T> {
        acc.ok_or_else(no_default::<Self>)
    }

    fn output_coder(&self, input: &CoderRef<T>) -> Option<CoderRef<T>> {
        Some(input.clone())
    }
}

impl<T: Send + 'static, F: Fn(Vec<T>) -> T + Send + Sync + 'static> CombineFn<T> for FromValues<F> {
    type Acc = Vec<T>;
    type Out = T;

    fn __accumulator_coder(&self, output: &CoderRef<Self::Out>) -> Option<CoderRef<Self::Acc>> {
        Some(Arc::new(ListCoder::of(output.clone())))
    }

    fn create(&self) -> Vec<T> {
        Vec::new()
    }

    fn add(&self, acc: &mut Vec<T>, input: T) -> Result<()> {
        acc.push(input);
        if acc.len() >= GATHERED_VALUES {
            *acc = vec![(self.0)(std::mem::take(acc))];
        }
        Ok(())
    }

    fn merge(&self, acc: &mut Vec<T>, other: Vec<T>) -> Result<()> {
        other.into_iter().try_for_each(|value| self.add(acc, value))
    }

    fn extract(&self, acc: Vec<T>) -> Result<T> {
        Ok((self.0)(acc))
    }

    fn output_coder(&self, input: &CoderRef<T>) -> Option<CoderRef<T>> {
        Some(input.clone())
    }

    fn heap_size(&self, acc: &Vec<T>) -> usize {
        acc.capacity() * size_of::<T>()
    }
}

impl<In: 'static, T, A, M> CombineFn<In> for Fold<T, A, M>
where
    T: Clone + Send + Sync + 'static,
    A: Fn(T, In) -> T + Send + Sync + 'static,
    M: Fn(T, T) -> T + Send + Sync + 'static,
{
    /// Empty stands for the identity, so that a result can be moved through the closures.
    type Acc = Option<T>;
    type Out = T;

    fn __accumulator_coder(&self, output: &CoderRef<Self::Out>) -> Option<CoderRef<Self::Acc>> {
        Some(Arc::new(NullableCoder::of(output.clone())))
    }

    fn create(&self) -> Option<T> {
        None
    }

    fn add(&self, acc: &mut Option<T>, input: In) -> Result<()> {
        *acc = Some((self.add)(self.extract(acc.take())?, input));
        Ok(())
    }

    fn merge(&self, acc: &mut Option<T>, other: Option<T>) -> Result<()> {
        *acc = Some((self.merge)(self.extract(acc.take())?, self.extract(other)?));
        Ok(())
    }

    fn extract(&self, acc: Option<T>) -> Result<T> {
        Ok(acc.unwrap_or_else(|| self.identity.clone()))
    }

    fn duplicate(&self, acc: &Option<T>) -> Option<Option<T>> {
        Some(acc.clone())
    }

    /// A `merge` has only one identity, so the closures say it all.
    fn __code(&self) -> Option<String> {
        Some(format!("fold({}, {})", code_of::<A>()?, code_of::<M>()?))
    }
}
