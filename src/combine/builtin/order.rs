//! The combiners that follow an order of values.

use std::any::type_name;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::discriminant;
use std::sync::Arc;

use super::concat::Concat;
use super::ordered::Ordered;
use crate::aggregate::{Aggregate, Spec, catalog};
use crate::coder::{CoderRef, CoderRegistry, Element, ListCoder};
use crate::combine::adapter::{in_input_order, lower};
use crate::combine::coded::Coded;
use crate::combine::function::{CombineFn, code_of_value, no_default};
use crate::combine::lowering::{Lowering, Shared};
use crate::error::{Error, Result};

/// The first value in input order that is not `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct First;

/// The last value in input order that is not `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Last;

/// The value with the greatest timestamp that is not `None`; of several, the last.
///
/// A combiner's `add` is not told the timestamp, so this one's is an error. To use it beside a combiner
/// of your own, put both in a tuple.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latest;

/// Whether a value is the `None` of some `Option`. These combiners take any type, so no trait can say.
fn is_none<T>(value: &T) -> bool {
    let outer_type = |name: &'static str| name.split('<').next();
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    outer_type(type_name::<T>()) == outer_type(type_name::<Option<()>>())
        && hasher.hash_one(discriminant(value)) == hasher.hash_one(discriminant(&None::<()>))
}

macro_rules! pick {
    ($($combiner:ident = $function:ident: |$held:pat_param, $later:pat_param| $gives_way:expr;)*) => {$(
        impl<T: Send + 'static> CombineFn<T> for $combiner {
            type Acc = Option<T>;
            type Out = T;

            fn create(&self) -> Option<T> {
                None
            }

            fn add(&self, held: &mut Option<T>, input: T) -> Result<()> {
                let gives_way: fn(&Option<T>, &T) -> Result<bool> = |$held, $later| $gives_way;
                if gives_way(held, &input)? {
                    *held = Some(input);
                }
                Ok(())
            }

            fn merge(&self, held: &mut Option<T>, other: Option<T>) -> Result<()> {
                other.map_or(Ok(()), |other| self.add(held, other))
            }

            fn extract(&self, held: Option<T>) -> Result<T> {
                held.ok_or_else(no_default::<Self>)
            }

            fn output_coder(&self, input: &CoderRef<T>) -> Option<CoderRef<T>> {
                Some(input.clone())
            }

            fn __builtin(&self) -> Option<Spec> {
                Some(catalog::$function.spec())
            }
        }
    )*};
}

pick! {
    First = FIRST: |held, _| Ok(held.as_ref().is_none_or(is_none));
    Last = LAST: |held, later| Ok(held.is_none() || !is_none(later));
    Latest = LATEST: |_, _| Err(Error::argument(
        "`Latest` needs event times, which `add` is not given; put it in a tuple beside your \
         combiner, or use `MaxBy::of` with a time that the values hold",
    ));
}

/// All values in input order, `None` included.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToList;

impl<T: Send + 'static> CombineFn<T> for ToList {
    type Acc = Vec<T>;
    type Out = Vec<T>;

    fn create(&self) -> Vec<T> {
        Vec::new()
    }

    fn add(&self, values: &mut Vec<T>, input: T) -> Result<()> {
        values.push(input);
        Ok(())
    }

    fn merge(&self, values: &mut Vec<T>, other: Vec<T>) -> Result<()> {
        values.extend(other);
        Ok(())
    }

    fn extract(&self, values: Vec<T>) -> Result<Vec<T>> {
        Ok(values)
    }

    fn output_coder(&self, input: &CoderRef<T>) -> Option<CoderRef<Vec<T>>> {
        Some(Arc::new(ListCoder::of(input.clone())))
    }

    fn __builtin(&self) -> Option<Spec> {
        Some(catalog::TO_LIST.spec())
    }
}

/// [`First`], [`Last`], [`ToList`] or [`Concat`] over values in the order of their ranks. `None` ranks last, and
/// values of equal rank stay in input order.
///
/// ```
/// use keyfold::prelude::*;
///
/// let stops = Pipeline::new().apply(Create::of([(9, "SFO"), (7, "ORD")]))?;
/// let last = stops.apply(Combine::globally(MaxBy::of(|stop: &(i32, String)| stop.0)))?;
/// assert_eq!(last.collect()?, [(9, "SFO".to_owned())]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct OrderBy<C, T, R> {
    combiner: C,
    rank: Arc<dyn Fn(&T) -> R + Send + Sync>,
    /// Text that tells `rank` from other functions, unless it has captures.
    code: Option<String>,
    descending: bool,
}

impl<C, T, R> OrderBy<C, T, R> {
    /// Puts the greatest rank first.
    #[must_use]
    pub fn descending(self) -> Self {
        Self { descending: true, ..self }
    }
}

macro_rules! order_by {
    ($($combiner:ty),*) => {$(
        impl $combiner {
            /// Follows the values' ranks, and input order only among equals.
            pub fn order_by<T, R>(self, rank: impl Fn(&T) -> R + Send + Sync + 'static) -> OrderBy<Self, T, R> {
                OrderBy { combiner: self, code: code_of_value(&rank), rank: Arc::new(rank), descending: false }
            }
        }
    )*};
}

order_by!(First, Last, ToList, Concat);

/// The value of the least rank.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MinBy;

impl MinBy {
    /// Ranks each value by this function.
    pub fn of<T, R>(rank: impl Fn(&T) -> R + Send + Sync + 'static) -> OrderBy<First, T, R> {
        First.order_by(rank)
    }
}

/// The value of the greatest rank.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MaxBy;

impl MaxBy {
    /// Ranks each value by this function.
    pub fn of<T, R>(rank: impl Fn(&T) -> R + Send + Sync + 'static) -> OrderBy<First, T, R> {
        First.order_by(rank).descending()
    }
}

impl<C: Clone, T, R> Clone for OrderBy<C, T, R> {
    fn clone(&self) -> Self {
        Self {
            combiner: self.combiner.clone(),
            rank: self.rank.clone(),
            code: self.code.clone(),
            ..*self
        }
    }
}

impl<C: fmt::Debug, T, R> fmt::Debug for OrderBy<C, T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OrderBy").field(&self.combiner).finish_non_exhaustive()
    }
}

impl<C: CombineFn<T>, T: Send + 'static, R: Ordered + Element> CombineFn<T> for OrderBy<C, T, R> {
    type Acc = Vec<(R, T)>;
    type Out = C::Out;

    fn create(&self) -> Self::Acc {
        Vec::new()
    }

    fn add(&self, ranked: &mut Self::Acc, input: T) -> Result<()> {
        ranked.push(((self.rank)(&input), input));
        Ok(())
    }

    fn merge(&self, ranked: &mut Self::Acc, other: Self::Acc) -> Result<()> {
        ranked.extend(other);
        Ok(())
    }

    fn extract(&self, mut ranked: Self::Acc) -> Result<C::Out> {
        let directed = |order: Ordering| if self.descending { order.reverse() } else { order };
        ranked.sort_by(|(a, _), (b, _)| a.is_null().cmp(&b.is_null()).then(directed(a.compare(b))));
        let mut acc = self.combiner.create();
        ranked.into_iter().try_for_each(|(_, value)| self.combiner.add(&mut acc, value))?;
        self.combiner.extract(acc)
    }

    fn output_coder(&self, input: &CoderRef<T>) -> Option<CoderRef<C::Out>> {
        self.combiner.output_coder(input)
    }

    fn __code(&self) -> Option<String> {
        Some(format!("{} {}", self.__describe(), self.code.as_ref()?))
    }

    fn __describe(&self) -> String {
        let direction = if self.descending { "descending" } else { "ascending" };
        format!("{} by rank {direction}", self.combiner.__describe())
    }

    fn __lower(
        this: &Shared<Self>,
        input: &Coded<T>,
        output: &CoderRef<Self::Out>,
        lowering: &mut Lowering<'_>,
    ) -> Result<Option<Arc<dyn Aggregate>>>
    where
        C::Out: 'static,
    {
        if !R::IN_COLUMN_ORDER {
            let binder = &mut lowering.binder;
            let filter = binder.filter.clone();
            let inner = this.get().combiner.__builtin();
            if !inner.is_some_and(|inner| inner.is(&catalog::TO_LIST)) {
                let values = input.operand(binder)?;
                binder.require(values);
            }
            let aggregate = in_input_order(
                this.part(|all| all),
                |_, _| (),
                input.clone(),
                output.clone(),
                binder,
            );
            binder.filter = filter;
            return aggregate.map(Some);
        }
        let (rank, ranks) = (this.get().rank.clone(), CoderRegistry::new().get_coder::<R>()?);
        let ranks = input.map(ranks, move |value| rank(value), &mut lowering.binder)?;
        let operand = ranks.operand(&mut lowering.binder)?;
        lowering.binder.order.insert(0, (operand, this.get().descending));
        let aggregate =
            lower(this.part(|this| &this.combiner), input.clone(), output.clone(), lowering);
        lowering.binder.order.remove(0);
        aggregate.map(Some)
    }
}
