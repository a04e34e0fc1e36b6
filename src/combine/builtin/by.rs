//! The least and the greatest values in an order of the user's.

use std::cmp::Ordering;
use std::convert::identity;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::compare::{Bottom, Max, Min, Top};
use crate::aggregate::Aggregate;
use crate::coder::{CoderRef, ListCoder};
use crate::combine::adapter::in_input_order;
use crate::combine::coded::Coded;
use crate::combine::function::{CombineFn, code_of_value, no_default};
use crate::combine::lowering::{Lowering, Shared};
use crate::error::Result;

type Compare<T> = Arc<dyn Fn(&T, &T) -> Ordering + Send + Sync>;

/// [`Min`], [`Max`], [`Top`] or [`Bottom`] by a key or a comparison. Of equal values the earlier in
/// the input come first, and `None` is a value like any other.
///
/// ```
/// use keyfold::prelude::*;
///
/// let words = Pipeline::new().apply(Create::of(["to", "fold", "a", "keys"]))?;
/// let longest = words.apply(Combine::globally(Top::of(2).by_key(String::len)))?;
/// assert_eq!(longest.collect()?, [["fold", "keys"]]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct By<C, T> {
    count: usize,
    /// The better value is the lesser.
    compare: Compare<T>,
    /// Text that tells the comparison from others, unless it has captures.
    code: Option<String>,
    combiner: PhantomData<C>,
}

impl<C, T> By<C, T> {
    /// Keeps the best items, once there are enough to pay for sorting them.
    fn prune<I>(&self, items: &mut Vec<I>, compare: impl Fn(&I, &I) -> Ordering) {
        if items.len() / 2 >= self.count {
            items.sort_by(compare);
            items.truncate(self.count);
        }
    }

    fn prune_positioned(&self, items: &mut Vec<(u64, T)>) {
        self.prune(items, |a, b| (self.compare)(&a.1, &b.1).then(a.0.cmp(&b.0)));
    }
}

impl<C, T> Clone for By<C, T> {
    fn clone(&self) -> Self {
        Self { compare: self.compare.clone(), code: self.code.clone(), ..*self }
    }
}

impl<C, T> fmt::Debug for By<C, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("By").field("count", &self.count).finish_non_exhaustive()
    }
}

macro_rules! by {
    ($($combiner:ident: $count:expr, $direct:expr => $out:ty, $result:expr, $coder:expr;)*) => {$(
        impl $combiner {
            /// Orders values by a key of each. See [`By`].
            pub fn by_key<T, K: Ord>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> By<Self, T> {
                self.by(move |a, b| key(a).cmp(&key(b)))
            }

            /// Orders values by a comparison, which must be a total order. See [`By`].
            pub fn by<T>(self, compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> By<Self, T> {
                let count: fn(Self) -> usize = $count;
                let code = code_of_value(&compare);
                let compare = Arc::new(move |a: &T, b: &T| $direct(compare(a, b)));
                By { count: count(self), compare, code, combiner: PhantomData }
            }
        }

        impl<T: Send + 'static> CombineFn<T> for By<$combiner, T> {
            type Acc = Vec<T>;
            type Out = $out;

            fn create(&self) -> Vec<T> {
                Vec::new()
            }

            fn add(&self, values: &mut Vec<T>, input: T) -> Result<()> {
                values.push(input);
                self.prune(values, &*self.compare);
                Ok(())
            }

            fn merge(&self, values: &mut Vec<T>, other: Vec<T>) -> Result<()> {
                other.into_iter().try_for_each(|value| self.add(values, value))
            }

            fn extract(&self, mut values: Vec<T>) -> Result<$out> {
                values.sort_by(&*self.compare);
                values.truncate(self.count);
                let result: fn(Vec<T>) -> Option<$out> = $result;
                result(values).ok_or_else(no_default::<$combiner>)
            }

            fn output_coder(&self, input: &CoderRef<T>) -> Option<CoderRef<$out>> {
                Some(Arc::new($coder(input.clone())))
            }

            fn __code(&self) -> Option<String> {
                Some(format!("{} {}", self.__describe(), self.code.as_ref()?))
            }

            fn __describe(&self) -> String {
                format!("{}[{}] by comparison", stringify!($combiner), self.count)
            }

            fn __lower(
                this: &Shared<Self>,
                input: &Coded<T>,
                output: &CoderRef<$out>,
                lowering: &mut Lowering<'_>,
            ) -> Result<Option<Arc<dyn Aggregate>>> {
                let (this, binder) = (this.part(|all| all), &mut lowering.binder);
                in_input_order(this, Self::prune_positioned, input.clone(), output.clone(), binder).map(Some)
            }
        }
    )*};
}

by! {
    Min: |_| 1, identity => T, |mut best| best.pop(), identity;
    Max: |_| 1, Ordering::reverse => T, |mut best| best.pop(), identity;
    Bottom: |bottom| bottom.0, identity => Vec<T>, Some, ListCoder::of;
    Top: |top| top.0, Ordering::reverse => Vec<T>, Some, ListCoder::of;
}
