//! Tuples of combiners, which share their input. Each member runs in its own best form.

use std::sync::Arc;

use super::adapter::{Several, lower, recoded};
use super::coded::Coded;
use super::function::CombineFn;
use super::lowering::{Lowering, Shared};
use crate::aggregate::Aggregate;
use crate::coder::__derive::{Members, RecordCoder};
use crate::coder::{CoderRef, Element, KvCoder};
use crate::error::Result;

/// The coder that a tuple has by default, but of these members' coders.
macro_rules! tuple_coder {
    ($_first:literal $key:expr, $_second:literal $value:expr) => {
        Arc::new(KvCoder::of($key, $value))
    };
    ($($name:literal $coder:expr),*) => {
        Arc::new(RecordCoder::new(Members::default()$(.with($name, $coder))*))
    };
}

macro_rules! tuple {
    ($($index:tt $name:literal $member:ident),*) => {
        impl<In: Clone, $($member: CombineFn<In, Out: Element>),*> CombineFn<In> for ($($member,)*) {
            type Acc = ($($member::Acc,)*);
            type Out = ($($member::Out,)*);

            fn create(&self) -> Self::Acc {
                ($(self.$index.create(),)*)
            }

            fn add(&self, acc: &mut Self::Acc, input: In) -> Result<()> {
                $(self.$index.add(&mut acc.$index, input.clone())?;)*
                Ok(())
            }

            fn merge(&self, acc: &mut Self::Acc, other: Self::Acc) -> Result<()> {
                $(self.$index.merge(&mut acc.$index, other.$index)?;)*
                Ok(())
            }

            fn extract(&self, acc: Self::Acc) -> Result<Self::Out> {
                Ok(($(self.$index.extract(acc.$index)?,)*))
            }

            fn accumulator_coder(&self) -> Option<CoderRef<Self::Acc>> {
                Some(tuple_coder!($($name self.$index.accumulator_coder()?),*))
            }

            fn output_coder(&self, input: &CoderRef<In>) -> Option<CoderRef<Self::Out>> {
                Some(tuple_coder!($($name self.$index.output_coder(input)?),*))
            }

            fn duplicate(&self, acc: &Self::Acc) -> Option<Self::Acc> {
                Some(($(self.$index.duplicate(&acc.$index)?,)*))
            }

            fn heap_size(&self, acc: &Self::Acc) -> usize {
                0 $(+ self.$index.heap_size(&acc.$index))*
            }

            fn __code(&self) -> Option<String> {
                Some(format!("({})", [$(self.$index.__code()?),*].join(", ")))
            }

            fn __describe(&self) -> String {
                format!("({})", [$(self.$index.__describe()),*].join(", "))
            }

            fn __lower(
                this: &Shared<Self>,
                input: &Coded<In>,
                output: &CoderRef<Self::Out>,
                lowering: &mut Lowering<'_>,
            ) -> Result<Option<Arc<dyn Aggregate>>>
            where
                In: 'static,
            {
                let coders = ($(match this.get().$index.output_coder(&input.coder) {
                    Some(coder) => coder,
                    None => lowering.registry.get_coder()?,
                },)*);
                let members = vec![$(
                    lower(this.part(|all| &all.$index), input.clone(), coders.$index.clone(), lowering)?
                ),*];
                let results = ($(coders.$index.field(),)*);
                let natural: CoderRef<Self::Out> = tuple_coder!($($name coders.$index),*);
                let fields = vec![$(results.$index.with_name($name)),*].into();
                Ok(Some(recoded(Arc::new(Several(members, fields)), natural, output.clone())))
            }
        }
    };
}

tuple!(0 "key" A, 1 "value" B);
tuple!(0 "0" A, 1 "1" B, 2 "2" C);
tuple!(0 "0" A, 1 "1" B, 2 "2" C, 3 "3" D);
tuple!(0 "0" A, 1 "1" B, 2 "2" C, 3 "3" D, 4 "4" E);
tuple!(0 "0" A, 1 "1" B, 2 "2" C, 3 "3" D, 4 "4" E, 5 "5" F);
tuple!(0 "0" A, 1 "1" B, 2 "2" C, 3 "3" D, 4 "4" E, 5 "5" F, 6 "6" G);
tuple!(0 "0" A, 1 "1" B, 2 "2" C, 3 "3" D, 4 "4" E, 5 "5" F, 6 "6" G, 7 "7" H);
