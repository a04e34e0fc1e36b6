//! Makes pairs, and takes them apart.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::slots::SlotPool;
use super::{FindCoder, given, pair_coders};
use crate::coder::{Coder, CoderRef, CoderRegistry, Element, IntoElement, KvCoder, View};
use crate::column::record_of;
use crate::error::Result;
use crate::pipeline::{Block, PCollection, PTransform, named};

/// Gives the keys of a block.
type EncodeKeys<T, K> = Box<dyn Fn(View<'_, T>, &CoderRef<K>) -> Result<ArrayRef> + Send + Sync>;

/// Pairs each element with a key.
pub struct WithKeys<T, K> {
    for_run: Arc<dyn Fn() -> EncodeKeys<T, K> + Send + Sync>,
    coder: FindCoder<K>,
    name: Option<String>,
}

named!(WithKeys<T, K>, "WithKeys", name);

impl<T, K: 'static> WithKeys<T, K> {
    fn new(key: impl Fn(&T) -> K + Send + Sync + 'static, coder: FindCoder<K>) -> Self {
        let key = Arc::new(key);
        let for_run = move || -> EncodeKeys<T, K> {
            let key = key.clone();
            Box::new(move |values, coder| coder.encode_checked(&values.map(&*key)))
        };
        Self { for_run: Arc::new(for_run), coder, name: None }
    }

    /// The key is what `key` gives.
    pub fn of<E: IntoElement<Element = K>>(key: impl Fn(&T) -> E + Send + Sync + 'static) -> Self
    where
        K: Element,
    {
        Self::new(move |value| key(value).into_element(), Arc::new(CoderRegistry::get_coder))
    }

    /// Like [`of`](Self::of), with a coder for the keys.
    pub fn of_coded(
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        coder: impl Coder<Value = K>,
    ) -> Self {
        Self::new(key, given(coder))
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
        let key = Arc::new(key);
        let for_run = move || -> EncodeKeys<T, K> {
            let (key, pool) = (key.clone(), SlotPool::default());
            Box::new(move |values, coder| {
                pool.lend(|slots| {
                    let mut filled = 0;
                    values.for_each(|value| {
                        match slots.get_mut(filled) {
                            Some(slot) => key(value).clone_into(slot),
                            None => slots.push(key(value).to_owned()),
                        }
                        filled += 1;
                    });
                    coder.encode_checked(&slots[..filled])
                })
            })
        };
        Self { for_run: Arc::new(for_run), coder: Arc::new(CoderRegistry::get_coder), name: None }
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
        let for_run = self.for_run.clone();
        Ok(input.fused(self, coder.clone(), input.windowing.clone(), move |flow, cx| {
            let (encode_keys, halves, coder) = (for_run(), coder.clone(), coder.clone());
            let keyed = flow.then(cx.name, coder.value_coder().clone(), move |mut block, sink| {
                let values = block.elements.view(halves.value_coder())?;
                block.keys = Some(encode_keys(values, halves.key_coder())?);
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
