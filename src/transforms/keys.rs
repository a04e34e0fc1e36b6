//! Makes pairs, and takes them apart.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::slots::{NewPool, fill, no_pool, pool};
use super::{FindCoder, given, pair_coders};
use crate::coder::{Coder, CoderRegistry, Element, IntoElement, KvCoder, View};
use crate::column::record_of;
use crate::error::Result;
use crate::pipeline::{Block, PCollection, PTransform, named};

/// Fills a slot with each value's key.
type KeysOf<T, K> = Arc<dyn Fn(View<'_, T>, &mut Vec<K>) + Send + Sync>;

/// Pairs each element with a key.
pub struct WithKeys<T, K> {
    keys_of: KeysOf<T, K>,
    new_pool: NewPool<K>,
    coder: FindCoder<K>,
    name: Option<String>,
}

named!(WithKeys<T, K>, "WithKeys", name);

impl<T, K: 'static> WithKeys<T, K> {
    fn new(
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        new_pool: NewPool<K>,
        coder: FindCoder<K>,
    ) -> Self {
        let keys_of = move |values: View<'_, T>, slots: &mut Vec<K>| {
            let mut filled = 0;
            values.for_each(|value| fill(slots, &mut filled, key(value)));
        };
        Self { keys_of: Arc::new(keys_of), new_pool, coder, name: None }
    }

    /// The key is what `key` gives.
    pub fn of<E: IntoElement<Element = K>>(key: impl Fn(&T) -> E + Send + Sync + 'static) -> Self
    where
        K: Element,
    {
        Self::new(move |value| key(value).into_element(), pool, Arc::new(CoderRegistry::get_coder))
    }

    /// Like [`of`](Self::of), with a coder for the keys.
    pub fn of_coded(
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        coder: impl Coder<Value = K>,
    ) -> Self {
        Self::new(key, no_pool, given(coder))
    }

    /// The key is a part of the element, such as a field or a piece of a string, and nothing is
    /// allocated for it.
    ///
    /// ```
    /// use keyfold::prelude::*;
    ///
    /// let names = Pipeline::new().apply(Create::of([" ann", "ann "]))?;
    /// let keyed = names.apply(WithKeys::of_ref(|name: &String| name.trim()))?;
    /// assert_eq!(keyed.apply(Combine::per_key(Count))?.collect()?, [("ann".to_owned(), 2)]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn of_ref<Q: ToOwned<Owned = K> + ?Sized>(
        key: impl Fn(&T) -> &Q + Send + Sync + 'static,
    ) -> Self
    where
        K: Element,
    {
        let keys_of = move |values: View<'_, T>, slots: &mut Vec<K>| {
            let mut filled = 0;
            values.for_each(|value| {
                match slots.get_mut(filled) {
                    Some(slot) => key(value).clone_into(slot),
                    None => slots.push(key(value).to_owned()),
                }
                filled += 1;
            });
        };
        let coder = Arc::new(CoderRegistry::get_coder);
        Self { keys_of: Arc::new(keys_of), new_pool: pool, coder, name: None }
    }
}

/// Keys and values as pairs of `coder`.
pub(super) fn pairs<K: 'static, V: 'static>(
    coder: &KvCoder<K, V>,
    keys: ArrayRef,
    values: ArrayRef,
) -> Result<ArrayRef> {
    let field = coder.field();
    let DataType::Struct(fields) = field.data_type() else { unreachable!("a pair is a struct") };
    record_of(fields, vec![keys, values])
}

impl<T: 'static, K: 'static> PTransform<PCollection<T>> for WithKeys<T, K> {
    type Output = PCollection<(K, T)>;

    fn apply(&self, input: PCollection<T>) -> Result<Self::Output> {
        let key_coder = (self.coder)(input.get_pipeline().get_coder_registry())?;
        let coder = Arc::new(KvCoder::of(key_coder, input.get_coder().clone()));
        let (keys_of, new_pool) = (self.keys_of.clone(), self.new_pool);
        Ok(input.fused(self, coder.clone(), input.windowing.clone(), move |flow, cx| {
            let (keys_of, pool) = (keys_of.clone(), new_pool());
            let (halves, coder) = (coder.clone(), coder.clone());
            let keyed = flow.then(cx.name, coder.value_coder().clone(), move |mut block, sink| {
                let (values, mut slots) =
                    (block.elements.view(halves.value_coder())?, pool.borrow());
                keys_of(values, &mut slots);
                block.keys = Some(halves.key_coder().encode_checked(&slots[..values.len()])?);
                pool.give_back(slots);
                sink(block);
                Ok(())
            });
            let mut paired = keyed.clone().then(cx.name, coder.clone(), move |block, sink| {
                let (keys, mut done) = (block.keys.as_ref().expect("they were just added"), 0);
                for bundle in block.bundles(coder.value_coder())? {
                    let pairs =
                        pairs(&coder, keys.slice(done, bundle.len()), bundle.values.clone())?;
                    sink(Block::of_bundle(bundle.with_values(pairs)));
                    done += bundle.len();
                }
                Ok(())
            });
            paired.unpaired = Some(Arc::new(keyed));
            paired
        }))
    }
}

macro_rules! halves {
    ($($(#[$doc:meta])* $transform:ident, $kind:literal: $half:ident, $place:tt;)*) => {$(
        $(#[$doc])*
        #[derive(Default)]
        pub struct $transform {
            name: Option<String>,
        }

        named!($transform, $kind, name);

        impl $transform {
            /// The transform.
            pub fn create() -> Self {
                Self::default()
            }
        }

        impl<K: 'static, V: 'static> PTransform<PCollection<(K, V)>> for $transform {
            type Output = PCollection<$half>;

            fn apply(&self, input: PCollection<(K, V)>) -> Result<Self::Output> {
                Ok(input.each_block(self, pair_coders(input.get_coder())?.$place, |block, sink| {
                    let halves = block.elements.member($place, |pair| pair.$place, |pair| &pair.$place);
                    sink(Block::new(halves, block.stamps));
                    Ok(())
                }))
            }
        }
    )*};
}

halves! {
    /// The key of each pair.
    Keys, "Keys": K, 0;
    /// The value of each pair.
    Values, "Values": V, 1;
}
