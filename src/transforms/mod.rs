//! The transforms. `docs/beam.md` sets each beside its Java form.

mod batches;
mod combine;
pub mod create;
mod filter;
mod flat_map;
mod flatten;
mod grouped_values;
mod grouping;
mod keys;
mod map;
mod output_coder;
mod slots;
mod window_into;
mod with_timestamps;

use std::sync::Arc;

pub use self::batches::MapBatches;
pub use self::combine::{Combine, Globally, GroupByKey, PerKey, PerKeyWithHotKeys};
pub use self::create::Create;
pub use self::filter::Filter;
pub use self::flat_map::{Emitter, FlatMap};
pub use self::flatten::Flatten;
pub use self::grouped_values::GroupedValues;
pub use self::keys::{Keys, Values, WithKeys};
pub use self::map::Map;
pub use self::output_coder::{Inferred, OutputCoder};
pub use self::window_into::WindowInto;
pub use self::with_timestamps::WithTimestamps;
use crate::coder::{Coder, CoderRef, CoderRegistry, KvCoder};
use crate::error::{Error, Result};

/// Gives a transform its coder once the pipeline's registry is known.
type FindCoder<T> = Arc<dyn Fn(&CoderRegistry) -> Result<CoderRef<T>> + Send + Sync>;

fn given<T: 'static>(coder: impl Coder<Value = T>) -> FindCoder<T> {
    let coder: CoderRef<T> = Arc::new(coder);
    Arc::new(move |_| Ok(coder.clone()))
}

/// The coders of the keys and of the values of pairs.
fn pair_coders<K: 'static, V: 'static>(
    coder: &CoderRef<(K, V)>,
) -> Result<(CoderRef<K>, CoderRef<V>)> {
    let pair = coder.__as_kv().and_then(|pair| pair.downcast_ref::<KvCoder<K, V>>());
    let not_a_pair = || {
        Error::argument(format!(
            "the input's coder must be a KvCoder, not {}; make the pairs with `Map::of` or `WithKeys`, or code them with `KvCoder::of`",
            coder.name()
        ))
    };
    pair.map(|pair| (pair.key_coder().clone(), pair.value_coder().clone())).ok_or_else(not_a_pair)
}
