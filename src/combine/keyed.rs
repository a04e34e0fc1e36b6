//! Combiners that are told the key.

use std::sync::Arc;

use super::coded::Coded;
use super::lowering::{Lowering, Shared};
use crate::aggregate::Aggregate;
use crate::coder::CoderRef;
use crate::error::Result;

/// A [`CombineFn`](super::CombineFn) that is given the key in each call, under the same laws.
///
/// ```
/// use keyfold::prelude::*;
///
/// /// Counts the values that are greater than their key.
/// struct Above;
///
/// impl KeyedCombineFn<i32, i32> for Above {
///     type Acc = i64;
///     type Out = i64;
///
///     fn create(&self, _: &i32) -> i64 {
///         0
///     }
///     fn add(&self, key: &i32, count: &mut i64, value: i32) -> keyfold::Result<()> {
///         self.merge(key, count, (value > *key).into())
///     }
///     fn merge(&self, _: &i32, count: &mut i64, other: i64) -> keyfold::Result<()> {
///         *count += other;
///         Ok(())
///     }
///     fn extract(&self, _: &i32, count: i64) -> keyfold::Result<i64> {
///         Ok(count)
///     }
/// }
///
/// let pairs = Pipeline::new().apply(Create::of([(5, 4), (5, 6), (5, 7)]))?;
/// assert_eq!(pairs.apply(Combine::per_key_keyed(Above))?.collect()?, [(5, 2)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` cannot combine values of type `{In}` by `{K}`")]
pub trait KeyedCombineFn<K, In>: Send + Sync + 'static {
    /// The partial result.
    type Acc: Send + 'static;
    /// The result.
    type Out;

    /// See [`CombineFn::create`](super::CombineFn::create).
    fn create(&self, key: &K) -> Self::Acc;

    /// See [`CombineFn::add`](super::CombineFn::add).
    fn add(&self, key: &K, acc: &mut Self::Acc, input: In) -> Result<()>;

    /// See [`CombineFn::merge`](super::CombineFn::merge).
    fn merge(&self, key: &K, acc: &mut Self::Acc, other: Self::Acc) -> Result<()>;

    /// See [`CombineFn::extract`](super::CombineFn::extract).
    fn extract(&self, key: &K, acc: Self::Acc) -> Result<Self::Out>;

    /// See [`CombineFn::accumulator_coder`](super::CombineFn::accumulator_coder). It also lets sliding windows add each value once.
    fn accumulator_coder(&self) -> Option<CoderRef<Self::Acc>> {
        None
    }

    /// See [`CombineFn::output_coder`](super::CombineFn::output_coder).
    fn output_coder(&self, input: &CoderRef<In>) -> Option<CoderRef<Self::Out>> {
        let _ = input;
        None
    }

    /// See [`CombineFn::heap_size`](super::CombineFn::heap_size).
    fn heap_size(&self, acc: &Self::Acc) -> usize {
        let _ = acc;
        0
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
}
