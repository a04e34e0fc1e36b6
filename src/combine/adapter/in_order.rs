//! Gives a combiner's scalar methods their values in input order, by keeping them until the end.

use std::sync::Arc;

use super::custom::Custom;
use crate::aggregate::{Aggregate, Binder, Operand, Shift};
use crate::coder::{Coder, CoderRef, CoderRegistry, KvCoder, ListCoder};
use crate::combine::coded::Coded;
use crate::combine::function::CombineFn;
use crate::combine::lowering::Shared;
use crate::error::Result;

/// Drops values, which come with their positions, that can no longer count.
type Prune<F, In> = fn(&F, &mut Vec<(u64, In)>);

pub fn in_input_order<In: Send + 'static, F: CombineFn<In, Out: 'static>>(
    combiner: Shared<F>,
    prune: Prune<F, In>,
    input: Coded<In>,
    output: CoderRef<F::Out>,
    binder: &mut Binder,
) -> Result<Arc<dyn Aggregate>> {
    let positions = CoderRegistry::new().get_coder::<u64>()?;
    let fields = vec![positions.field().with_name("key"), input.coder.field().with_name("value")];
    let operand = Operand::record(vec![binder.position(), input.decodable(binder)?], fields.into());
    let coder: CoderRef<(u64, In)> = Arc::new(KvCoder::of(positions, input.coder));
    let accumulator = Arc::new(ListCoder::of(coder.clone()));
    let combiner = Shared::new(Arc::new(InOrder(combiner, prune)));
    let shift = |values: &mut Vec<(u64, In)>, shift: Shift| {
        values.iter_mut().for_each(|(position, _)| *position = shift.apply(*position));
    };
    Custom::bind(combiner, Coded::of(operand, coder), Some(accumulator), shift, output, binder)
}

struct InOrder<F, In>(Shared<F>, Prune<F, In>);

impl<In: Send + 'static, F: CombineFn<In>> CombineFn<(u64, In)> for InOrder<F, In> {
    type Acc = Vec<(u64, In)>;
    type Out = F::Out;

    fn create(&self) -> Self::Acc {
        Vec::new()
    }

    fn add(&self, values: &mut Self::Acc, input: (u64, In)) -> Result<()> {
        values.push(input);
        (self.1)(self.0.get(), values);
        Ok(())
    }

    fn merge(&self, values: &mut Self::Acc, other: Self::Acc) -> Result<()> {
        values.extend(other);
        (self.1)(self.0.get(), values);
        Ok(())
    }

    fn extract(&self, mut values: Self::Acc) -> Result<F::Out> {
        values.sort_by_key(|&(position, _)| position);
        let combiner = self.0.get();
        let mut acc = combiner.create();
        values.into_iter().try_for_each(|(_, value)| combiner.add(&mut acc, value))?;
        combiner.extract(acc)
    }

    fn heap_size(&self, values: &Self::Acc) -> usize {
        values.capacity() * size_of::<(u64, In)>()
    }
}
