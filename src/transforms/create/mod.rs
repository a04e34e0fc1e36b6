//! [`Create`] and the transforms that it makes.

mod empty;
mod provider;
mod values;

use std::ops::Deref;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use self::empty::CoderOrSchema;
pub use self::provider::OfValueProvider;
use self::values::Held;
pub use self::values::{TimestampedValues, Values, WindowedValues};
pub use super::batches::FromBatches;
use super::given;
use crate::coder::{Coder, CoderRegistry, Element, IntoElement, Row};
use crate::error::{Error, Result};
use crate::pipeline::{Copier, ValueProvider};
use crate::window::{Timestamp, TimestampedValue, Window, WindowedValue};

/// Turns values in memory into a collection. A value that its coder refuses is an error when the
/// transform is applied.
///
/// ```
/// use keyfold::prelude::*;
///
/// let pipeline = Pipeline::new();
/// let clicks = pipeline.apply(Create::timestamped([TimestampedValue::of("home", 1_000)]))?;
/// assert_eq!(clicks.collect_windowed()?[0].timestamp(), Timestamp::from_millis(1_000));
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Create;

impl Create {
    /// These values, in the global window at [`Timestamp::MIN`]. A map gives its entries as pairs.
    ///
    /// Beam finds values of mixed types when it infers their coder. Here they do not compile:
    ///
    /// ```compile_fail,E0308
    /// keyfold::transforms::Create::of([true, "two"]);
    /// ```
    pub fn of<E: IntoElement>(values: impl IntoIterator<Item = E>) -> Values<E::Element> {
        let values = match E::__same() {
            Some(same) => same.cast(Vec::from_iter(values)),
            None => values.into_iter().map(E::into_element).collect(),
        };
        Values::new(Held::of(values), Arc::new(CoderRegistry::get_coder))
    }

    /// Like [`of`](Self::of), for values that you keep: in an `Arc`, or a `&'static` slice. Steps
    /// read them where they lie, so a value that its coder refuses is an error of the run.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use keyfold::prelude::*;
    ///
    /// let prices = Arc::new(vec![1.5, 2.5]);
    /// let all = Pipeline::new().apply(Create::shared(prices.clone()))?;
    /// assert_eq!(all.apply(Combine::globally(Sum))?.collect()?, [prices[0] + prices[1]]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn shared<T: Element>(
        values: impl Deref<Target: AsRef<[T]>> + Send + Sync + 'static,
    ) -> Values<T> {
        let values = Held::Shared(Arc::new(Behind(values)), Copier::new());
        Values::new(values, Arc::new(CoderRegistry::get_coder))
    }

    /// Like [`of`](Self::of), for a type that has no default coder.
    pub fn of_coded<T: 'static>(
        values: impl IntoIterator<Item = T>,
        coder: impl Coder<Value = T>,
    ) -> Values<T> {
        Values::new(Held::Own(values.into_iter().collect()), given(coder))
    }

    /// Like [`shared`](Self::shared), for any type that serde reads and writes, such as one of another
    /// crate. It needs the feature `serde`, and [`SerdeCoder`] says what the columns are.
    ///
    /// ```
    /// use std::ops::Range;
    /// use keyfold::prelude::*;
    ///
    /// let stays = Pipeline::new().apply(Create::of_serde([3..5, 10..14]))?;
    /// let nights = stays.apply(Map::of(|stay: Range<i32>| stay.end - stay.start))?;
    /// assert_eq!(nights.apply(Combine::globally(Sum))?.collect()?, [6]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    ///
    /// [`SerdeCoder`]: crate::coder::SerdeCoder
    #[cfg(feature = "serde")]
    pub fn of_serde<T>(values: impl IntoIterator<Item = T>) -> Values<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        let values = Arc::new(Vec::from_iter(values));
        let samples = values.clone();
        let coder =
            move |_: &CoderRegistry| Ok(Arc::new(crate::coder::SerdeCoder::of(&samples)?) as _);
        Values::new(Held::Shared(values, None), Arc::new(coder))
    }

    /// No values, with this coder; or no rows, with this schema.
    pub fn empty<T: 'static>(coder_or_schema: impl CoderOrSchema<T>) -> Values<T> {
        coder_or_schema.no_values()
    }

    /// No values, with the type's registered or default coder.
    pub fn empty_of_type<T: Element>() -> Values<T> {
        empty::of_type()
    }

    /// No rows, with this schema.
    pub fn empty_of_schema(schema: impl Into<SchemaRef>) -> Values<Row> {
        Self::empty_of_type().with_schema(schema)
    }

    /// The one value that a provider gives: at once if it is accessible, and otherwise in each run.
    pub fn of_provider<P: ValueProvider>(
        provider: P,
        coder: impl Coder<Value = P::Value>,
    ) -> OfValueProvider<P::Value> {
        OfValueProvider::new(provider, Arc::new(coder))
    }

    /// These values with their timestamps, in the global window. They too have one type:
    ///
    /// ```compile_fail,E0308
    /// use keyfold::prelude::*;
    ///
    /// Create::timestamped([TimestampedValue::of(true, 0), TimestampedValue::of("two", 0)]);
    /// ```
    pub fn timestamped<E: IntoElement>(
        values: impl IntoIterator<Item = TimestampedValue<E>>,
    ) -> TimestampedValues<E::Element> {
        let (values, times): (Vec<_>, _) =
            values.into_iter().map(|each| (each.value, each.timestamp.millis())).unzip();
        TimestampedValues::new(Self::of(values), times)
    }

    /// Like [`timestamped`](Self::timestamped), for a type that has no default coder.
    pub fn timestamped_coded<T: 'static>(
        values: impl IntoIterator<Item = TimestampedValue<T>>,
        coder: impl Coder<Value = T>,
    ) -> TimestampedValues<T> {
        let (values, times): (Vec<_>, _) =
            values.into_iter().map(|each| (each.value, each.timestamp.millis())).unzip();
        TimestampedValues::new(Self::of_coded(values, coder), times)
    }

    /// Like [`timestamped`](Self::timestamped), from two lists that pair up by position.
    ///
    /// # Errors
    /// If their lengths differ.
    pub fn timestamped_from<E: IntoElement>(
        values: impl IntoIterator<Item = E>,
        timestamps: impl IntoIterator<Item: Into<Timestamp>>,
    ) -> Result<TimestampedValues<E::Element>> {
        let values: Vec<_> = values.into_iter().collect();
        let times: Vec<_> = timestamps
            .into_iter()
            .take(values.len() + 1)
            .map(|time| time.into().millis())
            .collect();
        if times.len() != values.len() {
            let (count, given) =
                (values.len(), if times.len() > values.len() { "more" } else { "fewer" });
            return Err(Error::argument(format!(
                "{count} values need {count} timestamps, but {given} were given"
            )));
        }
        Ok(TimestampedValues::new(Self::of(values), times))
    }

    /// These values with their timestamps, windows and panes. A value counts once in each of its
    /// windows, of which it needs at least one, and a grouping keeps those apart without merging them.
    ///
    /// ```
    /// use keyfold::prelude::*;
    /// use keyfold::window::PaneInfo;
    ///
    /// let windows = [IntervalWindow::new(0, 10), IntervalWindow::new(5, 15)];
    /// let value = WindowedValue::of("home", 7, windows, PaneInfo::NO_FIRING);
    /// let clicks = Pipeline::new().apply(Create::windowed_values([value]))?;
    /// assert_eq!(clicks.apply(Combine::globally(Count).without_defaults())?.collect()?, [1, 1]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn windowed_values<E: IntoElement, W: Element + Into<Window>>(
        values: impl IntoIterator<Item = WindowedValue<E, W>>,
    ) -> WindowedValues<E::Element, W> {
        WindowedValues::new(values, Self::of)
    }

    /// Like [`windowed_values`](Self::windowed_values), for a type that has no default coder.
    pub fn windowed_values_coded<T: 'static, W: Element + Into<Window>>(
        values: impl IntoIterator<Item = WindowedValue<T, W>>,
        coder: impl Coder<Value = T>,
    ) -> WindowedValues<T, W> {
        WindowedValues::new(values, |values| Self::of_coded(values, coder))
    }

    /// The rows of record batches, with no copy. [`PCollection::to_batches`] is the way back.
    ///
    /// ```
    /// use keyfold::arrow::array::record_batch;
    /// use keyfold::prelude::*;
    ///
    /// let sales = record_batch!(("seller", Utf8, ["ann", "ann"]), ("units", Int32, [3, 4]))?;
    /// let pairs = Create::from_batches(sales.schema(), [sales]).with_type::<(String, i32)>();
    /// let totals = Pipeline::new().apply(pairs)?.apply(Combine::per_key(Sum))?;
    /// assert_eq!(totals.collect()?, [("ann".to_owned(), 7)]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    ///
    /// [`PCollection::to_batches`]: crate::pipeline::PCollection::to_batches
    pub fn from_batches(
        schema: SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> FromBatches<Row> {
        FromBatches::new(schema, batches.into_iter().collect())
    }
}

/// The slice that a pointer leads to.
struct Behind<P>(P);

impl<T, P: Deref<Target: AsRef<[T]>>> AsRef<[T]> for Behind<P> {
    fn as_ref(&self) -> &[T] {
        (*self.0).as_ref()
    }
}
