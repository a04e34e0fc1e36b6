//! Lets the transforms that take a keyed combiner take a plain one.

use std::sync::Arc;

use super::adapter::lower;
use super::coded::Coded;
use super::function::CombineFn;
use super::keyed::KeyedCombineFn;
use super::lowering::{Lowering, Shared};
use crate::aggregate::Aggregate;
use crate::coder::CoderRef;
use crate::error::Result;

/// A [`CombineFn`] as a [`KeyedCombineFn`] that ignores the key, which is what Beam's `getFn` gives.
#[derive(Clone, Copy, Debug)]
pub struct IgnoreKey<F>(pub(crate) F);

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
        this: &Shared<Self>,
        input: &Coded<In>,
        output: &CoderRef<Self::Out>,
        lowering: &mut Lowering<'_>,
    ) -> Result<Option<Arc<dyn Aggregate>>>
    where
        In: 'static,
        F::Out: 'static,
    {
        lower(this.part(|this| &this.0), input.clone(), output.clone(), lowering).map(Some)
    }
}
