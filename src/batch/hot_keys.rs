//! The forms of `with_hot_keys`.

use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::error::Result;
use crate::kernel::Spread;

/// How many partial accumulators a key is spread over: an integer for all keys, or a closure such as
/// `|key: &K| 8`. One or less means none, and the answer is the same whatever it says. Each
/// thread has partials of its own too, so a combiner's `merge` is called with or without it.
///
/// The closure is called an unspecified number of times a key, from any thread. `Form` is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer, or a closure from a borrowed key to one",
    note = "a closure that reads its key names the type, as in `|key: &String| key.len()`"
)]
pub trait HotKeys<Form> {
    #[doc(hidden)]
    type Rule;

    #[doc(hidden)]
    fn __rule(self) -> Self::Rule;
}

/// The partials that a key of type `K` asks for.
#[diagnostic::on_unimplemented(message = "the closure of `with_hot_keys` must take a `&{K}`")]
pub trait Partials<K>: Send + Sync + 'static {
    fn for_all(&self) -> Option<i64> {
        None
    }

    fn for_key(&self, key: &K) -> i64;
}

/// An integer, as a number of partials.
pub trait Count {
    fn count(self) -> i64;
}

macro_rules! counts {
    ($($integer:ty),*) => {$(
        impl Count for $integer {
            fn count(self) -> i64 {
                i64::try_from(self).unwrap_or(i64::MAX)
            }
        }
    )*};
}

counts!(i32, i64, isize, u32, u64, usize);

#[derive(Debug)]
pub struct ForAll(i64);

impl<N: Count> HotKeys<ForAll> for N {
    type Rule = ForAll;

    fn __rule(self) -> ForAll {
        ForAll(self.count())
    }
}

impl<K> Partials<K> for ForAll {
    fn for_all(&self) -> Option<i64> {
        Some(self.0)
    }

    fn for_key(&self, _: &K) -> i64 {
        self.0
    }
}

impl<K, N: Count, F: Fn(&K) -> N> HotKeys<fn(&K)> for F {
    type Rule = Self;

    fn __rule(self) -> Self {
        self
    }
}

impl<K, N: Count, F: Fn(&K) -> N + Send + Sync + 'static> Partials<K> for F {
    fn for_key(&self, key: &K) -> i64 {
        self(key).count()
    }
}

/// A closure such as `|_| 8`. Rust infers one type for its argument, and never a borrow of any
/// lifetime, so it is given `()` in place of the key.
#[derive(Debug)]
pub struct IgnoringKeys<F>(F);

impl<N: Count, F: Fn(()) -> N> HotKeys<fn(())> for F {
    type Rule = IgnoringKeys<F>;

    fn __rule(self) -> IgnoringKeys<F> {
        IgnoringKeys(self)
    }
}

impl<K, N: Count, F: Fn(()) -> N + Send + Sync + 'static> Partials<K> for IgnoringKeys<F> {
    fn for_key(&self, _: &K) -> i64 {
        (self.0)(()).count()
    }
}

/// The kernel's form, or `None` if no key is spread. `decode` gives keys from key columns.
pub(crate) fn spread<K>(
    hot_keys: Arc<impl Partials<K>>,
    decode: impl Fn(&[ArrayRef], usize) -> Result<Vec<K>> + Send + Sync + 'static,
) -> Option<Spread> {
    Some(match hot_keys.for_all() {
        Some(..=1) => return None,
        Some(partials) => Arc::new(move |_, rows| Ok(vec![partials; rows])),
        None => Arc::new(move |columns, rows| {
            Ok(decode(columns, rows)?.iter().map(|key| hot_keys.for_key(key)).collect())
        }),
    })
}
