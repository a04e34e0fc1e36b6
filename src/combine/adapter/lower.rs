//! From a typed combiner to the aggregate that the kernel runs.

use std::sync::Arc;

use super::custom::Custom;
use super::recoded::recoded;
use crate::aggregate::{Aggregate, Spec, TypedInput};
use crate::coder::CoderRef;
use crate::combine::coded::Coded;
use crate::combine::function::CombineFn;
use crate::combine::lowering::{Lowering, Shared};
use crate::error::{Error, Result};

/// The first of these that the combiner has: a lowering of its own, a columnar form that can read
/// the input, and its scalar methods.
pub fn lower<In: 'static, F: CombineFn<In, Out: 'static>>(
    combiner: Shared<F>,
    input: Coded<In>,
    output: CoderRef<F::Out>,
    lowering: &mut Lowering<'_>,
) -> Result<Arc<dyn Aggregate>> {
    if let Some(own) = F::__lower(&combiner, &input, &output, lowering)? {
        return Ok(own);
    }
    let spec = combiner.get().__builtin();
    let Some(spec) = spec.filter(|spec| input.coder.is_native() || !spec.function.needs_native)
    else {
        let accumulator = combiner.get().__accumulator_coder(&output);
        return Custom::bind(combiner, input, accumulator, |_, _| (), output, &mut lowering.binder);
    };
    let natural = combiner.get().output_coder(&input.coder).unwrap_or_else(|| output.clone());
    Ok(recoded(bind_builtin(&spec, &input, lowering)?, natural, output))
}

/// Binds a built-in to the typed API's one input.
pub fn bind_builtin<In: 'static>(
    spec: &Spec,
    input: &Coded<In>,
    lowering: &mut Lowering<'_>,
) -> Result<Arc<dyn Aggregate>> {
    let operands = match spec.function.typed_input {
        TypedInput::Ignored => Vec::new(),
        TypedInput::Value => vec![input.operand(&mut lowering.binder)?],
        TypedInput::Pair => input.operand(&mut lowering.binder)?.members(),
        TypedInput::ValueAndEventTime => {
            let (index, field) = lowering.time.ok_or_else(|| {
                Error::argument(
                    "`Latest` needs event times, which these values lack; use `Combine::per_key`, \
                     or `Agg::latest`",
                )
            })?;
            vec![input.operand(&mut lowering.binder)?, lowering.binder.column(index, field)?]
        }
    };
    Spec { typed: true, ..spec.clone() }.bind(operands, &mut lowering.binder)
}
