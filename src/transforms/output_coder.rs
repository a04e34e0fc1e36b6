//! How a combine finds the coder of its results.

use crate::coder::{CoderRef, CoderRegistry, Element};
use crate::error::Result;

/// Stands for an output coder that was not given: the combiner's, or else the type's default.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Inferred;

/// [`Inferred`], or the coder that `with_output_coder` was given.
#[diagnostic::on_unimplemented(
    message = "the combiner's result, `{Out}`, needs a coder; use `with_output_coder`"
)]
pub trait OutputCoder<Out>: sealed::Choice<Out> {}

impl<Out: Element> OutputCoder<Out> for Inferred {}
impl<Out> OutputCoder<Out> for CoderRef<Out> {}

mod sealed {
    use super::{CoderRef, CoderRegistry, Result};

    pub trait Choice<Out> {
        fn choose(
            &self,
            combiners: Option<CoderRef<Out>>,
            registry: &CoderRegistry,
        ) -> Result<CoderRef<Out>>;
    }
}

impl<Out: Element> sealed::Choice<Out> for Inferred {
    fn choose(
        &self,
        combiners: Option<CoderRef<Out>>,
        registry: &CoderRegistry,
    ) -> Result<CoderRef<Out>> {
        combiners.map_or_else(|| registry.get_coder(), Ok)
    }
}

impl<Out> sealed::Choice<Out> for CoderRef<Out> {
    fn choose(&self, _: Option<Self>, _: &CoderRegistry) -> Result<Self> {
        Ok(self.clone())
    }
}

/// Gives a combine `get_fn` and `with_output_coder`.
macro_rules! combining {
    ($transform:ident $(, $other:ident)*) => {
        impl<F, C> $transform<F, C> {
            /// The combiner.
            pub fn get_fn(&self) -> &F {
                &self.combiner
            }

            /// Encodes the results with this coder, which a type without a default needs.
            pub fn with_output_coder<Out>(self, coder: impl Coder<Value = Out>) -> $transform<F, CoderRef<Out>> {
                $transform { combiner: self.combiner, output: Arc::new(coder), name: self.name $(, $other: self.$other)* }
            }
        }
    };
}
pub(super) use combining;
