//! Gives a combiner a part of each value.

use std::fmt;
use std::sync::Arc;

use super::adapter::lower;
use super::coded::Coded;
use super::function::{CombineFn, code_of};
use super::lowering::{Lowering, Shared};
use crate::aggregate::Aggregate;
use crate::coder::{CoderRef, CoderRegistry, IntoElement};
use crate::error::Result;

/// Combines what `field` takes from each value, and only that is encoded. A tuple of these is
/// Beam's `CombineFns.compose()`.
///
/// ```
/// use keyfold::combine::over;
/// use keyfold::prelude::*;
///
/// #[derive(Clone, Element)]
/// struct Sale {
///     units: i32,
///     price: f64,
/// }
///
/// let sales = [Sale { units: 3, price: 1.5 }, Sale { units: 4, price: 0.5 }];
/// let summary = (over(|sale: &Sale| sale.units, Sum), over(|sale: &Sale| sale.price, Max));
/// let sales = Pipeline::new().apply(Create::of(sales))?;
/// assert_eq!(sales.apply(Combine::globally(summary))?.collect()?, [(7, 1.5)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub fn over<In, E: IntoElement, F: Fn(&In) -> E, C>(field: F, combiner: C) -> Over<F, C> {
    Over { field: Arc::new(field), combiner }
}

/// See [`over`].
pub struct Over<F, C> {
    field: Arc<F>,
    combiner: C,
}

impl<F, C: Clone> Clone for Over<F, C> {
    fn clone(&self) -> Self {
        Self { field: self.field.clone(), combiner: self.combiner.clone() }
    }
}

impl<F, C: fmt::Debug> fmt::Debug for Over<F, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Over").field(&self.combiner).finish_non_exhaustive()
    }
}

impl<In, E, F, C> CombineFn<In> for Over<F, C>
where
    E: IntoElement,
    F: Fn(&In) -> E + Send + Sync + 'static,
    C: CombineFn<E::Element>,
{
    type Acc = C::Acc;
    type Out = C::Out;

    fn create(&self) -> C::Acc {
        self.combiner.create()
    }

    fn add(&self, acc: &mut C::Acc, input: In) -> Result<()> {
        self.combiner.add(acc, (self.field)(&input).into_element())
    }

    fn merge(&self, acc: &mut C::Acc, other: C::Acc) -> Result<()> {
        self.combiner.merge(acc, other)
    }

    fn extract(&self, acc: C::Acc) -> Result<C::Out> {
        self.combiner.extract(acc)
    }

    fn accumulator_coder(&self) -> Option<CoderRef<C::Acc>> {
        self.combiner.accumulator_coder()
    }

    fn output_coder(&self, _: &CoderRef<In>) -> Option<CoderRef<C::Out>> {
        self.combiner.output_coder(&CoderRegistry::new().get_coder().ok()?)
    }

    fn duplicate(&self, acc: &C::Acc) -> Option<C::Acc> {
        self.combiner.duplicate(acc)
    }

    fn heap_size(&self, acc: &C::Acc) -> usize {
        self.combiner.heap_size(acc)
    }

    fn __code(&self) -> Option<String> {
        Some(format!("{} over {}", self.combiner.__code()?, code_of::<F>()?))
    }

    fn __describe(&self) -> String {
        format!("{} over a field", self.combiner.__describe())
    }

    fn __lower(
        this: &Shared<Self>,
        input: &Coded<In>,
        output: &CoderRef<C::Out>,
        lowering: &mut Lowering<'_>,
    ) -> Result<Option<Arc<dyn Aggregate>>>
    where
        In: 'static,
        C::Out: 'static,
    {
        let (field, coder) = (this.get().field.clone(), lowering.registry.get_coder()?);
        let fields =
            input.map(coder, move |value| field(value).into_element(), &mut lowering.binder)?;
        lower(this.part(|this| &this.combiner), fields, output.clone(), lowering).map(Some)
    }
}
