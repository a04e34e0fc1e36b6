//! From a typed combiner to the aggregate that the kernel runs.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::aggregate::{Accumulators, Aggregate, Failure, Input, Shift, Transfer, same_kind};
use super::custom::Custom;
use super::function::CombineFn;
use super::operand::{Binder, Operand};
use super::spec::{Function, Spec};
use crate::coder::CoderRef;
use crate::column::{Selection, conform, encode_in_parts};
use crate::error::{Error, Result};

trait Holder<F>: Send + Sync {
    fn get(&self) -> &F;
}

impl<F: Send + Sync> Holder<F> for Arc<F> {
    fn get(&self) -> &F {
        self
    }
}

impl<W, F> Holder<F> for (Shared<W>, fn(&W) -> &F) {
    fn get(&self) -> &F {
        (self.1)(self.0.get())
    }
}

/// A shared combiner, which may be a part of another, so that none has to be `Clone`.
pub struct Shared<F>(Arc<dyn Holder<F>>);

impl<F> Shared<F> {
    pub(crate) fn new(combiner: Arc<F>) -> Self
    where
        F: Send + Sync + 'static,
    {
        Self(Arc::new(combiner))
    }

    pub(crate) fn get(&self) -> &F {
        self.0.get()
    }

    pub(super) fn part<P: 'static>(&self, part: fn(&F) -> &P) -> Shared<P>
    where
        F: 'static,
    {
        Shared(Arc::new((Self(self.0.clone()), part)))
    }
}

impl<F> fmt::Debug for Shared<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<F>())
    }
}

/// An operand, and the coder whose values it holds in their plain type.
pub struct Coded<T> {
    pub(crate) operand: Operand,
    pub(crate) coder: CoderRef<T>,
}

impl<T: 'static> Coded<T> {
    /// The operand as the coder reads it.
    pub(super) fn decodable(&self) -> Operand {
        self.operand.clone().cast(self.coder.field().data_type().clone())
    }
}

impl<T> Clone for Coded<T> {
    fn clone(&self) -> Self {
        Self { operand: self.operand.clone(), coder: self.coder.clone() }
    }
}

impl<T: 'static> fmt::Debug for Coded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.coder.fmt(f)
    }
}

/// The combiner's columnar form if it has one that can read the input, or else its scalar methods.
pub(super) fn lower<In: 'static, F: CombineFn<In, Out: 'static>>(
    this: Shared<F>,
    input: Coded<In>,
    accumulator: Option<CoderRef<F::Acc>>,
    output: CoderRef<F::Out>,
    binder: &mut Binder<'_>,
) -> Result<Arc<dyn Aggregate>> {
    let spec = this.get().vectorized().map(|vectorized| vectorized.0);
    let Some(spec) = spec.filter(|spec| input.coder.is_native() || !spec.needs_native()) else {
        return Ok(Custom::bind(this, input, accumulator, output, binder));
    };
    let natural = this.get().output_coder(&input.coder).unwrap_or_else(|| output.clone());
    Ok(recoded(bind_typed(&spec, input.operand, binder)?, natural, output))
}

/// Gives a combiner whose accumulator is made of its results a coder for it, by `$coder`.
macro_rules! accumulator_coded_as {
    ($input:ty, |$output:ident| $coder:expr) => {
        fn __lower(
            this: $crate::combine::Shared<Self>,
            input: $crate::combine::Coded<$input>,
            $output: CoderRef<Self::Out>,
            binder: &mut $crate::combine::Binder<'_>,
        ) -> Result<Arc<dyn $crate::combine::Aggregate>> {
            let accumulator: CoderRef<Self::Acc> = Arc::new($coder);
            $crate::combine::lower::lower(this, input, Some(accumulator), $output, binder)
        }
    };
}
pub(super) use accumulator_coded_as;

pub(super) fn bind_typed(
    spec: &Spec,
    input: Operand,
    binder: &mut Binder<'_>,
) -> Result<Arc<dyn Aggregate>> {
    let operands = match spec.function {
        Function::Count => Vec::new(),
        Function::Covariance | Function::Corr => input.members(),
        Function::Latest => {
            let no_times = || {
                Error::argument(
                    "`Latest` needs event times, which these values lack; use `Combine::per_key`, or `Agg::latest`",
                )
            };
            let (index, field) = binder.time.ok_or_else(no_times)?;
            vec![input, binder.projection.column(index, field)?]
        }
        _ => vec![input],
    };
    Spec { typed: true, ..spec.clone() }.bind(operands, binder)
}

type Recode = Arc<dyn Fn(&ArrayRef) -> Result<Vec<ArrayRef>> + Send + Sync>;

/// An aggregate whose results are values of `natural`, made to give arrays of `wanted`.
pub(super) fn recoded<T: 'static>(
    inner: Arc<dyn Aggregate>,
    natural: CoderRef<T>,
    wanted: CoderRef<T>,
) -> Arc<dyn Aggregate> {
    let same = Arc::ptr_eq(&natural, &wanted) || (natural.is_native() && wanted.is_native());
    let recode = move |array: &ArrayRef| {
        if same {
            return Ok(vec![conform(array, wanted.field().data_type())?]);
        }
        let values = natural.decode_or_none(&conform(array, natural.field().data_type())?)?;
        encode_in_parts(&values, &|values| wanted.encode_or_null(values))
    };
    Arc::new(Recoded { inner, recode: Arc::new(recode) })
}

struct Recoded<T> {
    inner: T,
    recode: Recode,
}

impl Aggregate for Recoded<Arc<dyn Aggregate>> {
    fn prepare(&self, columns: &[ArrayRef]) -> Result<Input> {
        self.inner.prepare(columns)
    }

    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(Recoded { inner: self.inner.clone().accumulators(), recode: self.recode.clone() })
    }

    fn load(self: Arc<Self>, saved: &ArrayRef, shift: Shift) -> Result<Box<dyn Accumulators>> {
        Ok(Box::new(Recoded {
            inner: self.inner.clone().load(saved, shift)?,
            recode: self.recode.clone(),
        }))
    }

    fn can_copy(&self) -> bool {
        self.inner.can_copy()
    }
}

impl Accumulators for Recoded<Box<dyn Accumulators>> {
    fn reserve(&mut self, total: usize) {
        self.inner.reserve(total);
    }

    fn update(
        &mut self,
        total: usize,
        groups: &[u32],
        input: &Input,
        rows: Selection<'_>,
    ) -> Result<()> {
        self.inner.update(total, groups, input, rows)
    }

    fn absorb(
        &mut self,
        total: usize,
        to: &[u32],
        other: &mut dyn Accumulators,
        from: &[u32],
        transfer: Transfer,
    ) -> Result<()> {
        self.inner.absorb(total, to, same_kind::<Self>(other).inner.as_mut(), from, transfer)
    }

    fn finish(self: Box<Self>) -> Result<Vec<ArrayRef>, Failure> {
        let parts = self.inner.finish()?.iter().map(&*self.recode).collect::<Result<Vec<_>>>()?;
        Ok(parts.concat())
    }

    fn save(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        self.inner.save()
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn add_sizes(&self, sizes: &mut [usize]) {
        self.inner.add_sizes(sizes);
    }
}
