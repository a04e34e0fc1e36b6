//! The least and the greatest values.

use std::sync::Arc;

use super::ordered::Ordered;
use crate::aggregate::{Parameter, Spec, catalog};
use crate::coder::{CoderRef, ListCoder, NullableCoder};
use crate::combine::function::{CombineFn, no_default};
use crate::error::Result;

/// The least value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Min;

/// The greatest value. NaN is greater than any other float.
#[derive(Clone, Copy, Debug, Default)]
pub struct Max;

/// Whether any value is true.
#[derive(Clone, Copy, Debug, Default)]
pub struct Any;

/// Whether all values are true.
#[derive(Clone, Copy, Debug, Default)]
pub struct All;

macro_rules! extreme {
    ($([$($generics:tt)*] $combiner:ident = $function:ident: $value:ty, $greatest:literal;)*) => {$(
        impl<$($generics)*> CombineFn<$value> for $combiner {
            type Acc = Option<$value>;
            type Out = $value;

            fn __accumulator_coder(&self, output: &CoderRef<Self::Out>) -> Option<CoderRef<Self::Acc>> {
                Some(Arc::new(NullableCoder::of(output.clone())))
            }

            fn create(&self) -> Self::Acc {
                None
            }

            fn add(&self, held: &mut Self::Acc, input: $value) -> Result<()> {
                let wins = |held: &$value| input.compare(held).is_gt() == $greatest;
                if !input.is_null() && held.as_ref().is_none_or(wins) {
                    *held = Some(input);
                }
                Ok(())
            }

            fn merge(&self, held: &mut Self::Acc, other: Self::Acc) -> Result<()> {
                other.map_or(Ok(()), |other| self.add(held, other))
            }

            fn extract(&self, held: Self::Acc) -> Result<$value> {
                held.or_else(|| Ordered::of_nothing($greatest)).ok_or_else(no_default::<Self>)
            }

            fn output_coder(&self, input: &CoderRef<$value>) -> Option<CoderRef<$value>> {
                Some(input.clone())
            }

            fn __builtin(&self) -> Option<Spec> {
                <$value>::IN_COLUMN_ORDER.then(|| catalog::$function.spec())
            }
        }
    )*};
}

extreme! {
    [T: Ordered] Min = MIN: T, false;
    [T: Ordered] Max = MAX: T, true;
    [] Any = ANY: bool, true;
    [] Any = ANY: Option<bool>, true;
    [] All = ALL: bool, false;
    [] All = ALL: Option<bool>, false;
}

macro_rules! best {
    ($($(#[$doc:meta])* $combiner:ident = $function:ident: |$a:ident, $b:ident| $order:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $combiner(pub(super) usize);

        impl $combiner {
            /// Keeps up to `n` values.
            pub fn of(n: usize) -> Self {
                Self(n)
            }

            fn trim<T: Ordered>(&self, values: &mut Vec<T>) {
                values.sort_by(|$a, $b| $order);
                values.truncate(self.0);
            }
        }

        impl<T: Ordered> CombineFn<T> for $combiner {
            type Acc = Vec<T>;
            type Out = Vec<T>;

            fn __accumulator_coder(&self, output: &CoderRef<Self::Out>) -> Option<CoderRef<Self::Acc>> {
                Some(output.clone())
            }

            fn create(&self) -> Vec<T> {
                Vec::new()
            }

            fn add(&self, values: &mut Vec<T>, input: T) -> Result<()> {
                values.extend((!input.is_null()).then_some(input));
                if values.len() / 2 > self.0 {
                    self.trim(values);
                }
                Ok(())
            }

            fn merge(&self, values: &mut Vec<T>, other: Vec<T>) -> Result<()> {
                other.into_iter().try_for_each(|value| self.add(values, value))
            }

            fn extract(&self, mut values: Vec<T>) -> Result<Vec<T>> {
                self.trim(&mut values);
                Ok(values)
            }

            fn output_coder(&self, input: &CoderRef<T>) -> Option<CoderRef<Vec<T>>> {
                Some(Arc::new(ListCoder::of(input.clone())))
            }

            fn heap_size(&self, values: &Vec<T>) -> usize {
                values.capacity() * size_of::<T>()
            }

            fn __code(&self) -> Option<String> {
                Some(CombineFn::<T>::__describe(self))
            }

            fn __describe(&self) -> String {
                catalog::$function.with(Parameter::Count(self.0)).to_string()
            }

            fn __builtin(&self) -> Option<Spec> {
                let spec = catalog::$function.with(Parameter::Count(self.0));
                T::IN_COLUMN_ORDER.then_some(spec)
            }
        }
    )*};
}

best! {
    /// The greatest values, greatest first, repeats included.
    Top = TOP: |a, b| b.compare(a);
    /// The least values, least first, repeats included.
    Bottom = BOTTOM: |a, b| a.compare(b);
}
