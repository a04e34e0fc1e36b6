//! The transforms. `docs/beam.md` sets each beside its Java form.

mod batches;
mod combine;
pub mod create;
mod elementwise;
mod flatten;
mod grouped_values;
mod grouping;
mod output_coder;
mod window_into;

use std::sync::Arc;

pub use self::batches::MapBatches;
pub use self::combine::{Combine, Globally, GroupByKey, PerKey, PerKeyWithHotKeys};
pub use self::create::Create;
pub use self::elementwise::{Filter, FlatMap, Keys, Map, Values, WithKeys, WithTimestamps};
pub use self::flatten::Flatten;
pub use self::grouped_values::GroupedValues;
pub use self::output_coder::{Inferred, OutputCoder};
pub use self::window_into::WindowInto;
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
    let pair = coder.as_kv().and_then(|pair| pair.downcast_ref::<KvCoder<K, V>>());
    let pair = pair.filter(|pair| pair.field().data_type() == coder.field().data_type());
    let not_a_pair =
        || Error::argument(format!("the input's coder must be a KvCoder, not {}", coder.name()));
    pair.map(|pair| (pair.key_coder().clone(), pair.value_coder().clone())).ok_or_else(not_a_pair)
}
