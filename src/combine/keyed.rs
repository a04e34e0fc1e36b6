//! Combiners that are told the key.

use std::marker::PhantomData;
use std::sync::Arc;

use super::aggregate::Aggregate;
use super::function::CombineFn;
use super::lower::{Coded, Shared};
use super::operand::{Binder, Operand};
use crate::coder::{Coder, CoderRef, KvCoder, NullableCoder, short_type_name};
use crate::error::{Error, Result};

/// A [`CombineFn`] that is given the key in each call, under the same laws.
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

    /// See [`CombineFn::create`].
    fn create(&self, key: &K) -> Self::Acc;

    /// See [`CombineFn::add`].
    fn add(&self, key: &K, acc: &mut Self::Acc, input: In) -> Result<()>;

    /// See [`CombineFn::merge`].
    fn merge(&self, key: &K, acc: &mut Self::Acc, other: Self::Acc) -> Result<()>;

    /// See [`CombineFn::extract`].
    fn extract(&self, key: &K, acc: Self::Acc) -> Result<Self::Out>;

    /// See [`CombineFn::accumulator_coder`]. It also lets sliding windows add each value once.
    fn accumulator_coder(&self) -> Option<CoderRef<Self::Acc>> {
        None
    }

    /// See [`CombineFn::output_coder`].
    fn output_coder(&self, input: &CoderRef<In>) -> Option<CoderRef<Self::Out>> {
        let _ = input;
        None
    }

    /// See [`CombineFn::heap_size`].
    fn heap_size(&self, acc: &Self::Acc) -> usize {
        let _ = acc;
        0
    }

    #[doc(hidden)]
    fn __lower(
        this: Shared<Self>,
        key: impl FnOnce(&mut Binder<'_>) -> Result<Coded<K>>,
        input: Coded<In>,
        output: CoderRef<Self::Out>,
        binder: &mut Binder<'_>,
    ) -> Result<Arc<dyn Aggregate>>
    where
        Self: Sized,
        K: Send + 'static,
        In: 'static,
        Self::Out: 'static,
    {
        let key = key(binder)?;
        let coder = KvCoder::of(key.coder.clone(), input.coder.clone());
        let fields =
            vec![key.coder.field().with_name("key"), input.coder.field().with_name("value")];
        let operand = Operand::record(vec![key.decodable(), input.decodable()], fields.into());
        let pairs =
            Shared::new(Arc::new(OverPairs { keyed: this, key: key.coder, input: PhantomData }));
        OverPairs::__lower(pairs, Coded { operand, coder: Arc::new(coder) }, output, binder)
    }
}

/// A keyed combiner as a plain one over pairs, whose accumulator remembers the key.
struct OverPairs<F, K, In> {
    keyed: Shared<F>,
    key: CoderRef<K>,
    input: PhantomData<fn(In)>,
}

impl<K: Send + 'static, In: 'static, F: KeyedCombineFn<K, In>> CombineFn<(K, In)>
    for OverPairs<F, K, In>
{
    type Acc = Option<(K, F::Acc)>;
    type Out = F::Out;

    fn create(&self) -> Self::Acc {
        None
    }

    fn add(&self, acc: &mut Self::Acc, (key, input): (K, In)) -> Result<()> {
        let keyed = self.keyed.get();
        let (key, acc) = acc.get_or_insert_with(|| {
            let acc = keyed.create(&key);
            (key, acc)
        });
        keyed.add(key, acc, input)
    }

    fn merge(&self, acc: &mut Self::Acc, other: Self::Acc) -> Result<()> {
        match (acc, other) {
            (Some((key, acc)), Some((_, other))) => return self.keyed.get().merge(key, acc, other),
            (acc @ None, other) => *acc = other,
            (Some(_), None) => {}
        }
        Ok(())
    }

    fn extract(&self, acc: Self::Acc) -> Result<F::Out> {
        let no_key = || {
            Error::argument(format!("{} needs a value to learn its key", short_type_name::<F>()))
        };
        let (key, acc) = acc.ok_or_else(no_key)?;
        self.keyed.get().extract(&key, acc)
    }

    fn accumulator_coder(&self) -> Option<CoderRef<Self::Acc>> {
        let pair = KvCoder::of(self.key.clone(), self.keyed.get().accumulator_coder()?);
        Some(Arc::new(NullableCoder::of(pair)))
    }

    fn heap_size(&self, acc: &Self::Acc) -> usize {
        acc.as_ref().map_or(0, |(_, acc)| self.keyed.get().heap_size(acc))
    }
}

/// A [`CombineFn`] as a [`KeyedCombineFn`] that ignores the key.
#[derive(Clone, Copy, Debug)]
pub struct IgnoreKey<F>(pub(crate) F);

impl<F> IgnoreKey<F> {
    /// The combiner inside.
    pub fn inner(&self) -> &F {
        &self.0
    }
}

impl<K, In, F: CombineFn<In>> KeyedCombineFn<K, In> for IgnoreKey<F> {
    type Acc = F::Acc;
    type Out = F::Out;

    fn create(&self, _: &K) -> F::Acc {
        self.0.create()
    }

    fn add(&self, _: &K, acc: &mut F::Acc, input: In) -> Result<()> {
        self.0.add(acc, input)
    }

    fn merge(&self, _: &K, acc: &mut F::Acc, other: F::Acc) -> Result<()> {
        self.0.merge(acc, other)
    }

    fn extract(&self, _: &K, acc: F::Acc) -> Result<F::Out> {
        self.0.extract(acc)
    }

    fn accumulator_coder(&self) -> Option<CoderRef<F::Acc>> {
        self.0.accumulator_coder()
    }

    fn output_coder(&self, input: &CoderRef<In>) -> Option<CoderRef<F::Out>> {
        self.0.output_coder(input)
    }

    fn heap_size(&self, acc: &F::Acc) -> usize {
        self.0.heap_size(acc)
    }

    fn __lower(
        this: Shared<Self>,
        _: impl FnOnce(&mut Binder<'_>) -> Result<Coded<K>>,
        input: Coded<In>,
        output: CoderRef<F::Out>,
        binder: &mut Binder<'_>,
    ) -> Result<Arc<dyn Aggregate>>
    where
        In: 'static,
        F::Out: 'static,
    {
        F::__lower(this.part(Self::inner), input, output, binder)
    }
}
