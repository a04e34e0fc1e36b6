//! Tuples of combiners, which share their input. Each member runs in its own best form.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Field, FieldRef, Fields};

use super::aggregate::{
    Accumulators, Aggregate, Failure, Input, Shift, Transfer, prepared, same_kind,
};
use super::function::CombineFn;
use super::lower::{Coded, Shared, recoded};
use super::operand::Binder;
use crate::coder::__derive::{Members, RecordCoder};
use crate::coder::{CoderRef, Element, KvCoder};
use crate::column::{Selection, align, record_of};
use crate::error::Result;

/// The members of a tuple, and the fields of their results.
struct Several<T>(Vec<T>, Fields);

impl Aggregate for Several<Arc<dyn Aggregate>> {
    fn prepare(&self, columns: &[ArrayRef]) -> Result<Input> {
        Ok(Box::new(
            self.0.iter().map(|member| member.prepare(columns)).collect::<Result<Vec<_>>>()?,
        ))
    }

    fn accumulators(self: Arc<Self>) -> Box<dyn Accumulators> {
        Box::new(Several(
            self.0.iter().cloned().map(Aggregate::accumulators).collect(),
            self.1.clone(),
        ))
    }

    fn load(self: Arc<Self>, saved: &ArrayRef, shift: Shift) -> Result<Box<dyn Accumulators>> {
        let members = self.0.iter().cloned().zip(saved.as_struct().columns());
        let members = members.map(|(member, saved)| member.load(saved, shift));
        Ok(Box::new(Several(members.collect::<Result<_>>()?, self.1.clone())))
    }

    fn can_copy(&self) -> bool {
        self.0.iter().all(|member| member.can_copy())
    }
}

impl Accumulators for Several<Box<dyn Accumulators>> {
    fn reserve(&mut self, total: usize) {
        self.0.iter_mut().for_each(|member| member.reserve(total));
    }

    fn update(
        &mut self,
        total: usize,
        groups: &[u32],
        input: &Input,
        rows: Selection<'_>,
    ) -> Result<()> {
        let mut members = self.0.iter_mut().zip(prepared::<Vec<Input>>(input));
        members.try_for_each(|(member, input)| member.update(total, groups, input, rows))
    }

    fn absorb(
        &mut self,
        total: usize,
        to: &[u32],
        other: &mut dyn Accumulators,
        from: &[u32],
        transfer: Transfer,
    ) -> Result<()> {
        let mut members = self.0.iter_mut().zip(&mut same_kind::<Self>(other).0);
        members.try_for_each(|(member, other)| {
            member.absorb(total, to, other.as_mut(), from, transfer)
        })
    }

    fn finish(self: Box<Self>) -> Result<Vec<ArrayRef>, Failure> {
        let members = self.0.into_iter().map(Accumulators::finish).collect::<Result<_, _>>()?;
        let records = align(members).into_iter().map(|columns| record_of(&self.1, columns));
        Ok(records.collect::<Result<_>>()?)
    }

    fn save(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        let record = |columns: Vec<ArrayRef>| {
            let field = |(result, column): (&FieldRef, &ArrayRef)| {
                Field::new(result.name(), column.data_type().clone(), true)
            };
            record_of(&self.1.iter().zip(&columns).map(field).collect(), columns)
        };
        let members = self.0.into_iter().map(Accumulators::save).collect::<Result<_>>()?;
        align(members).into_iter().map(record).collect()
    }

    fn size(&self) -> usize {
        self.0.iter().map(|member| member.size()).sum()
    }

    fn add_sizes(&self, sizes: &mut [usize]) {
        self.0.iter().for_each(|member| member.add_sizes(sizes));
    }
}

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

            fn __describe(&self) -> String {
                format!("({})", [$(self.$index.__describe()),*].join(", "))
            }

            fn __lower(
                this: Shared<Self>,
                input: Coded<In>,
                output: CoderRef<Self::Out>,
                binder: &mut Binder<'_>,
            ) -> Result<Arc<dyn Aggregate>>
            where
                In: 'static,
            {
                let coders = ($(match this.get().$index.output_coder(&input.coder) {
                    Some(coder) => coder,
                    None => binder.registry.get_coder()?,
                },)*);
                let members = vec![$(
                    $member::__lower(this.part(|all| &all.$index), input.clone(), coders.$index.clone(), binder)?
                ),*];
                let results = ($(coders.$index.field(),)*);
                let natural: CoderRef<Self::Out> = tuple_coder!($($name coders.$index),*);
                let fields = vec![$(results.$index.with_name($name)),*].into();
                Ok(recoded(Arc::new(Several(members, fields)), natural, output))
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
