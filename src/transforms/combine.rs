//! The combines that group: by key, globally, and into lists.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};

use super::grouped_values::GroupedValues;
use super::grouping::{Grouping, coded_keys};
use super::keys::pairs;
use super::output_coder::{Inferred, OutputCoder, combining};
use super::pair_coders;
use crate::batch::{HotKeys, Partials, spread};
use crate::coder::{Coder, CoderRef, KvCoder, ListCoder};
use crate::column::conform;
use crate::combine::{CombineFn, IgnoreKey, KeyedCombineFn, Shared, ToList, lower, lower_keyed};
use crate::error::{Error, Result};
use crate::kernel::Spread;
use crate::pipeline::{Bundle, PCollection, PTransform, Transform, named};
use crate::window::WindowFn;

/// Folds values with a [`CombineFn`].
///
/// A result lies in the window of its values, is stamped with that window's last instant, and outside a stream has
/// the pane [`ON_TIME_AND_ONLY_FIRING`](crate::window::PaneInfo::ON_TIME_AND_ONLY_FIRING). Keys are
/// equal if they are encoded alike, so their coder must be deterministic, which rules out floats
/// and maps.
///
/// ```
/// use keyfold::prelude::*;
///
/// let scores = Pipeline::new().apply(Create::of([("ann", 7), ("ann", 9), ("ann", 8)]))?;
/// let best = scores.apply(Combine::per_key(Top::of(2)))?;
/// assert_eq!(best.collect()?, [("ann".to_owned(), vec![9, 8])]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Combine;

impl Combine {
    /// One result for each key and window of pairs.
    pub fn per_key<F>(combiner: F) -> PerKey<IgnoreKey<F>> {
        Self::per_key_keyed(IgnoreKey(combiner))
    }

    /// Like [`per_key`](Self::per_key), with a [`KeyedCombineFn`].
    pub fn per_key_keyed<F>(combiner: F) -> PerKey<F> {
        PerKey { combiner: Arc::new(combiner), output: Inferred, name: None }
    }

    /// One result for each window. With no values at all it gives the combiner's default.
    pub fn globally<F>(combiner: F) -> Globally<F> {
        Globally {
            combiner: Arc::new(combiner),
            output: Inferred,
            name: None,
            has_default: true,
            spread: None,
        }
    }

    /// One result for each pair of a key and a list, as [`GroupByKey`] gives them.
    pub fn grouped_values<F>(combiner: F) -> GroupedValues<F> {
        GroupedValues { combiner: Arc::new(combiner), output: Inferred, name: None }
    }
}

/// See [`Combine::per_key`].
pub struct PerKey<F, C = Inferred> {
    combiner: Arc<F>,
    output: C,
    name: Option<String>,
}

named!(PerKey<F, C>, "Combine.PerKey", name);
combining!(PerKey);

impl<F, C> PerKey<F, C> {
    /// Combines each key in up to this many partial accumulators before they are merged: an integer,
    /// or a closure such as `|key: &String| 8`. See [`HotKeys`].
    pub fn with_hot_keys<Form, H: HotKeys<Form>>(
        self,
        hot_keys: H,
    ) -> PerKeyWithHotKeys<F, H::Rule, C> {
        PerKeyWithHotKeys { plain: self, hot_keys: Arc::new(hot_keys.__rule()) }
    }

    fn add_step<K: Send + 'static, V: 'static>(
        &self,
        transform: &impl Transform,
        input: &PCollection<(K, V)>,
        spread: impl FnOnce(CoderRef<K>) -> Option<Spread>,
    ) -> Result<PCollection<(K, F::Out)>>
    where
        F: KeyedCombineFn<K, V, Out: 'static>,
        C: OutputCoder<F::Out>,
    {
        let (pipeline, (keys, values)) = (input.get_pipeline(), pair_coders(input.get_coder())?);
        keys.verify_deterministic()?;
        let output = self
            .output
            .choose(self.combiner.output_coder(&values), pipeline.get_coder_registry())?;
        let coder = Arc::new(KvCoder::of(keys.clone(), output.clone()));
        let (combiner, key_coder) = (self.combiner.clone(), keys.clone());
        let grouping = Grouping {
            key: Some(keys.field()),
            values,
            name: transform.get_name(),
            lower: Box::new(move |values, lowering| {
                let (combiner, keys) =
                    (Shared::new(combiner.clone()), coded_keys(key_coder.clone()));
                lower_keyed(combiner, keys, values, output.clone(), lowering)
            }),
            spread: spread(keys.clone()),
            windowing: input.windowing.clone(),
            registry: pipeline.registry(),
        };
        grouping.check()?;
        let (from, windowing) = (input.get_coder().clone(), grouping.output_windowing());
        Ok(pipeline.add_step(transform, vec![input.step], coder.clone(), windowing, move |cx| {
            let pair = |(keys, results): (Option<_>, Bundle)| {
                let values = pairs(&coder, keys.expect("it has keys"), results.values)?;
                Ok(Bundle { values, ..results })
            };
            let results = grouping.run_pairs(cx, &cx.flow(&from), &keys)?;
            Ok(results.into_iter().map(pair).collect::<Result<Vec<_>>>()?.into())
        }))
    }
}

impl<K: Send + 'static, V: 'static, F, C> PTransform<PCollection<(K, V)>> for PerKey<F, C>
where
    F: KeyedCombineFn<K, V, Out: 'static>,
    C: OutputCoder<F::Out>,
{
    type Output = PCollection<(K, F::Out)>;

    fn apply(&self, input: PCollection<(K, V)>) -> Result<Self::Output> {
        self.add_step(self, &input, |_| None)
    }
}

/// See [`PerKey::with_hot_keys`].
pub struct PerKeyWithHotKeys<F, H, C = Inferred> {
    plain: PerKey<F, C>,
    hot_keys: Arc<H>,
}

named!(PerKeyWithHotKeys<F, H, C>, "Combine.PerKey", plain.name);

impl<F, H, C> PerKeyWithHotKeys<F, H, C> {
    /// The combiner.
    pub fn get_fn(&self) -> &F {
        self.plain.get_fn()
    }

    /// See [`PerKey::with_output_coder`].
    pub fn with_output_coder<Out>(
        self,
        coder: impl Coder<Value = Out>,
    ) -> PerKeyWithHotKeys<F, H, CoderRef<Out>> {
        PerKeyWithHotKeys { plain: self.plain.with_output_coder(coder), hot_keys: self.hot_keys }
    }
}

impl<K: Send + 'static, V: 'static, F, H: Partials<K>, C> PTransform<PCollection<(K, V)>>
    for PerKeyWithHotKeys<F, H, C>
where
    F: KeyedCombineFn<K, V, Out: 'static>,
    C: OutputCoder<F::Out>,
{
    type Output = PCollection<(K, F::Out)>;

    fn apply(&self, input: PCollection<(K, V)>) -> Result<Self::Output> {
        self.plain.add_step(self, &input, |keys| {
            spread(self.hot_keys.clone(), move |columns, _| {
                keys.decode_all(&conform(&columns[0], keys.field().data_type())?)
            })
        })
    }
}

/// All the values of each key and window, as a list in input order.
///
/// ```
/// use keyfold::prelude::*;
///
/// let scores = Pipeline::new().apply(Create::of([("ann", 7), ("ann", 9)]))?;
/// let lists = scores.apply(GroupByKey::create())?;
/// assert_eq!(lists.collect()?, [("ann".to_owned(), vec![7, 9])]);
/// let totals = lists.apply(Combine::grouped_values(Sum))?;
/// assert_eq!(totals.collect()?, [("ann".to_owned(), 16)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Default)]
pub struct GroupByKey {
    name: Option<String>,
}

named!(GroupByKey, "GroupByKey", name);

impl GroupByKey {
    /// The transform.
    pub fn create() -> Self {
        Self::default()
    }
}

impl<K: Send + 'static, V: Send + 'static> PTransform<PCollection<(K, V)>> for GroupByKey {
    type Output = PCollection<(K, Vec<V>)>;

    fn apply(&self, input: PCollection<(K, V)>) -> Result<Self::Output> {
        let lists = ListCoder::of(pair_coders(input.get_coder())?.1);
        Combine::per_key(ToList).with_output_coder(lists).add_step(self, &input, |_| None)
    }
}

/// See [`Combine::globally`].
pub struct Globally<F, C = Inferred> {
    combiner: Arc<F>,
    output: C,
    name: Option<String>,
    has_default: bool,
    spread: Option<Spread>,
}

named!(Globally<F, C>, "Combine.Globally", name);
combining!(Globally, has_default, spread);

impl<F, C> Globally<F, C> {
    /// Gives nothing for no values. Any input but one in the global window needs this.
    #[must_use]
    pub fn without_defaults(self) -> Self {
        Self { has_default: false, ..self }
    }

    /// Combines each window in up to this many partial accumulators before they are merged, as
    /// Beam's `withFanout` does. See [`HotKeys`].
    #[must_use]
    pub fn with_hot_keys<Form>(self, partials: impl HotKeys<Form, Rule: Partials<()>>) -> Self {
        let spread = spread(Arc::new(partials.__rule()), |_, rows| Ok(vec![(); rows]));
        Self { spread, ..self }
    }
}

/// The result for no values.
fn default_result<V, F: CombineFn<V, Out: 'static>>(
    combiner: &F,
    coder: &CoderRef<F::Out>,
) -> Result<ArrayRef> {
    match (combiner.__builtin(), coder.field()) {
        (Some(_), field) if field.is_nullable() => Ok(new_null_array(field.data_type(), 1)),
        _ => coder.encode_checked(&[combiner.extract(combiner.create())?]),
    }
}

impl<V: 'static, F: CombineFn<V, Out: 'static>, C: OutputCoder<F::Out>> PTransform<PCollection<V>>
    for Globally<F, C>
{
    type Output = PCollection<F::Out>;

    fn apply(&self, input: PCollection<V>) -> Result<Self::Output> {
        if self.has_default && input.windowing.window_fn != WindowFn::Global {
            return Err(Error::argument(
                "only the global window has a default result; use `without_defaults`",
            ));
        }
        let (pipeline, values) = (input.get_pipeline(), input.get_coder().clone());
        let coder = self
            .output
            .choose(self.combiner.output_coder(&values), pipeline.get_coder_registry())?;
        let (combiner, output) = (self.combiner.clone(), coder.clone());
        let grouping = Grouping {
            key: None,
            values: values.clone(),
            name: self.get_name(),
            lower: Box::new(move |values, lowering| {
                lower(Shared::new(combiner.clone()), values, output.clone(), lowering)
            }),
            spread: self.spread.clone(),
            windowing: input.windowing.clone(),
            registry: pipeline.registry(),
        };
        grouping.check()?;
        let default = self.has_default.then(|| (self.combiner.clone(), coder.clone()));
        let windowing = grouping.output_windowing();
        Ok(pipeline.add_step(self, vec![input.step], coder, windowing, move |cx| {
            let results = grouping.run(cx, &cx.flow(&values))?;
            let mut results: Vec<_> = results.into_iter().map(|(_, results)| results).collect();
            if let Some((combiner, coder)) = default.as_ref().filter(|_| results.is_empty()) {
                results.push(Bundle::new(default_result(&**combiner, coder)?));
            }
            Ok(results.into())
        }))
    }
}
