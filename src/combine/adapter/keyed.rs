//! Runs a [`KeyedCombineFn`] as a plain combiner over pairs of key and value.

use std::marker::PhantomData;
use std::sync::Arc;

use super::lower::lower;
use crate::aggregate::{Aggregate, Operand};
use crate::coder::{Coder, CoderRef, KvCoder, NullableCoder, short_type_name};
use crate::combine::coded::Coded;
use crate::combine::function::CombineFn;
use crate::combine::keyed::KeyedCombineFn;
use crate::combine::lowering::{Lowering, Shared};
use crate::error::{Error, Result};

pub fn lower_keyed<K: Send + 'static, In: 'static, F: KeyedCombineFn<K, In, Out: 'static>>(
    keyed: Shared<F>,
    key: Coded<K>,
    input: Coded<In>,
    output: CoderRef<F::Out>,
    lowering: &mut Lowering<'_>,
) -> Result<Arc<dyn Aggregate>> {
    if let Some(own) = F::__lower(&keyed, &input, &output, lowering)? {
        return Ok(own);
    }
    let binder = &mut lowering.binder;
    let coder = KvCoder::of(key.coder.clone(), input.coder.clone());
    let fields = vec![key.coder.field().with_name("key"), input.coder.field().with_name("value")];
    let operand =
        Operand::record(vec![key.decodable(binder)?, input.decodable(binder)?], fields.into());
    let pairs = Shared::new(Arc::new(OverPairs { keyed, key: key.coder, input: PhantomData }));
    lower(pairs, Coded::of(operand, Arc::new(coder)), output, lowering)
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
