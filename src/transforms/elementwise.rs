//! Transforms of one element at a time. What they give keeps its element's timestamp and windows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;

use super::{FindCoder, given, pair_coders};
use crate::coder::{Coder, CoderRegistry, Element, IntoElement, KvCoder};
use crate::column::{encode_in_parts, record_of};
use crate::error::Result;
use crate::pipeline::{Bundle, PCollection, PTransform, Times, Transform, named};
use crate::window::Timestamp;

type Emit<T, U> = Arc<dyn Fn(T, &mut Vec<U>) -> Result<()> + Send + Sync>;
type Look<T, U> = Arc<dyn Fn(&T) -> U + Send + Sync>;

/// Turns each element into one other.
///
/// ```
/// use keyfold::prelude::*;
///
/// let lines = Pipeline::new().apply(Create::of(["a bb", "ccc"]))?;
/// let lengths = lines
///     .apply(FlatMap::of(|line: String| line.split(' ').map(str::len).collect::<Vec<_>>()))?
///     .apply(Filter::by(|length: &usize| *length > 1))?
///     .apply(Map::of(|length: usize| length * 10))?;
/// assert_eq!(lengths.collect()?, [20, 30]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct Map<T, U> {
    flat: FlatMap<T, U>,
}

/// Turns each element into any number of others.
pub struct FlatMap<T, U> {
    emit: Emit<T, U>,
    coder: FindCoder<U>,
    name: Option<String>,
}

named!(Map<T, U>, "Map", flat.name);
named!(FlatMap<T, U>, "FlatMap", name);

impl<T, U: 'static> FlatMap<T, U> {
    fn new(
        coder: FindCoder<U>,
        emit: impl Fn(T, &mut Vec<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { emit: Arc::new(emit), coder, name: None }
    }

    /// Gives all that `function` does.
    pub fn of<I: IntoIterator<Item: IntoElement<Element = U>>>(
        function: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        Self::new(Arc::new(CoderRegistry::get_coder), move |value, out| {
            out.extend(function(value).into_iter().map(IntoElement::into_element));
            Ok(())
        })
    }

    /// Like [`of`](Self::of), with a coder for what comes out.
    pub fn of_coded<I: IntoIterator<Item = U>>(
        function: impl Fn(T) -> I + Send + Sync + 'static,
        coder: impl Coder<Value = U>,
    ) -> Self {
        Self::new(given(coder), move |value, out| {
            out.extend(function(value));
            Ok(())
        })
    }

    fn add_step(&self, transform: &impl Transform, input: &PCollection<T>) -> Result<PCollection<U>>
    where
        T: 'static,
    {
        let (from, to) =
            (input.get_coder().clone(), (self.coder)(input.get_pipeline().get_coder_registry())?);
        let emit = self.emit.clone();
        Ok(input.each_bundle(transform, to.clone(), move |bundle, before| {
            let (mut made, mut origins) = (Vec::with_capacity(bundle.len()), Vec::new());
            for (value, row) in from.decode_all(&bundle.values)?.into_iter().zip(0..) {
                emit(value, &mut made)?;
                origins.resize(made.len(), row);
            }
            let parts = encode_in_parts(&made, &|values| to.encode_checked(values));
            Ok(bundle.derive_all(parts.map_err(|error| error.after_rows(before))?, &origins))
        }))
    }
}

impl<T, U: 'static> Map<T, U> {
    /// Gives what `function` does.
    pub fn of<E: IntoElement<Element = U>>(
        function: impl Fn(T) -> E + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        Self { flat: FlatMap::of(move |value| [function(value)]) }
    }

    /// Like [`of`](Self::of), for a function whose error should end the run.
    pub fn try_of<E: IntoElement<Element = U>>(
        function: impl Fn(T) -> Result<E> + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        let emit = move |value, out: &mut Vec<U>| {
            function(value).map(|made| out.push(made.into_element()))
        };
        Self { flat: FlatMap::new(Arc::new(CoderRegistry::get_coder), emit) }
    }

    /// Like [`of`](Self::of), with a coder for what comes out.
    pub fn of_coded(
        function: impl Fn(T) -> U + Send + Sync + 'static,
        coder: impl Coder<Value = U>,
    ) -> Self {
        Self { flat: FlatMap::of_coded(move |value| [function(value)], coder) }
    }
}

impl<T: 'static, U: 'static> PTransform<PCollection<T>> for FlatMap<T, U> {
    type Output = PCollection<U>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<U>> {
        self.add_step(self, &input)
    }
}

impl<T: 'static, U: 'static> PTransform<PCollection<T>> for Map<T, U> {
    type Output = PCollection<U>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<U>> {
        self.flat.add_step(self, &input)
    }
}

/// What a function gives for each element of a bundle, which stays as it is.
fn looker<T: 'static, U: 'static>(
    input: &PCollection<T>,
    look: &Look<T, U>,
) -> impl Fn(&Bundle) -> Result<Vec<U>> + use<T, U> {
    let (coder, look) = (input.get_coder().clone(), look.clone());
    move |bundle| Ok(coder.decode_all(&bundle.values)?.iter().map(&*look).collect())
}

/// Keeps the elements that pass a test.
pub struct Filter<T> {
    test: Look<T, bool>,
    name: Option<String>,
}

named!(Filter<T>, "Filter", name);

impl<T> Filter<T> {
    /// Keeps those for which `test` is true.
    pub fn by(test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self { test: Arc::new(test), name: None }
    }
}

impl<T: 'static> PTransform<PCollection<T>> for Filter<T> {
    type Output = PCollection<T>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<T>> {
        let test = looker(&input, &self.test);
        Ok(input.each_bundle(self, input.get_coder().clone(), move |bundle, _| {
            let kept = test(bundle)?
                .into_iter()
                .zip(0..)
                .filter_map(|(passed, row)| passed.then_some(row));
            Ok(vec![bundle.take(kept.collect())?])
        }))
    }
}

/// Gives each element a timestamp. Its windows stay as they are until the next `WindowInto`.
pub struct WithTimestamps<T> {
    stamp: Look<T, i64>,
    name: Option<String>,
}

named!(WithTimestamps<T>, "WithTimestamps", name);

impl<T> WithTimestamps<T> {
    /// `stamp` gives a [`Timestamp`], or milliseconds since 1970.
    pub fn of<S: Into<Timestamp>>(stamp: impl Fn(&T) -> S + Send + Sync + 'static) -> Self {
        Self { stamp: Arc::new(move |value| stamp(value).into().millis()), name: None }
    }
}

impl<T: 'static> PTransform<PCollection<T>> for WithTimestamps<T> {
    type Output = PCollection<T>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<T>> {
        let stamp = looker(&input, &self.stamp);
        Ok(input.each_bundle(self, input.get_coder().clone(), move |bundle, before| {
            Ok(vec![Bundle { times: Times::checked(stamp(bundle)?, before)?, ..bundle.clone() }])
        }))
    }
}

/// Pairs each element with a key.
pub struct WithKeys<T, K> {
    key: Look<T, K>,
    coder: FindCoder<K>,
    name: Option<String>,
}

named!(WithKeys<T, K>, "WithKeys", name);

impl<T, K: 'static> WithKeys<T, K> {
    /// The key is what `key` gives.
    pub fn of<E: IntoElement<Element = K>>(key: impl Fn(&T) -> E + Send + Sync + 'static) -> Self
    where
        K: Element,
    {
        Self {
            key: Arc::new(move |value| key(value).into_element()),
            coder: Arc::new(CoderRegistry::get_coder),
            name: None,
        }
    }

    /// Like [`of`](Self::of), with a coder for the keys.
    pub fn of_coded(
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        coder: impl Coder<Value = K>,
    ) -> Self {
        Self { key: Arc::new(key), coder: given(coder), name: None }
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
        let (coder, key) = (
            Arc::new(KvCoder::of(key_coder, input.get_coder().clone())),
            looker(&input, &self.key),
        );
        Ok(input.each_bundle(self, coder.clone(), move |bundle, before| {
            let keys = coder
                .key_coder()
                .encode_checked(&key(bundle)?)
                .map_err(|error| error.after_rows(before))?;
            Ok(vec![bundle.with_values(pairs(&coder, keys, bundle.values.clone())?)])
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
                Ok(input.each_bundle(self, pair_coders(input.get_coder())?.$place, |bundle, _| {
                    Ok(vec![bundle.with_values(bundle.values.as_struct().column($place).clone())])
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
