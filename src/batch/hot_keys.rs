//! The two forms of `with_hot_keys`.

use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::error::Result;
use crate::kernel::Spread;

/// How many partial accumulators a key is spread over: an integer for all keys, or a closure such as
/// `|key: &K| 8`. One or less means none, and the answer is the same whatever it says. Each
/// thread has partials of its own too, so a combiner's `merge` is called with or without it.
///
/// The closure is called an unspecified number of times a key, from any thread.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer or a closure from `&{K}` to one",
    note = "write the closure's argument type, as in `|key: &String| 8`"
)]
pub trait HotKeys<K>: Lanes<K> + Send + Sync + 'static {}

/// The partials that a key asks for. It is not exported, which seals [`HotKeys`], but its name shows
/// in that trait's declaration and so stays.
pub trait Lanes<K> {
    fn for_all(&self) -> Option<i64>;
    fn for_key(&self, key: &K) -> i64;
}

macro_rules! for_all_keys {
    ($($integer:ty),*) => {$(
        impl<K> HotKeys<K> for $integer {}

        impl<K> Lanes<K> for $integer {
            fn for_all(&self) -> Option<i64> {
                Some(i64::try_from(*self).unwrap_or(i64::MAX))
            }

            fn for_key(&self, _: &K) -> i64 {
                Lanes::<K>::for_all(self).unwrap_or_default()
            }
        }
    )*};
}

for_all_keys!(i32, i64, isize, u32, u64, usize);

impl<K, N: HotKeys<()>, F: Fn(&K) -> N + Send + Sync + 'static> HotKeys<K> for F {}

impl<K, N: HotKeys<()>, F: Fn(&K) -> N> Lanes<K> for F {
    fn for_all(&self) -> Option<i64> {
        None
    }

    fn for_key(&self, key: &K) -> i64 {
        self(key).for_key(&())
    }
}

/// The kernel's form, or `None` if no key is spread. `decode` gives keys from key columns.
pub(crate) fn spread<K>(
    hot_keys: Arc<impl HotKeys<K>>,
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
