//! A source of elements and watermarks.

use crate::coder::{Element, IntoElement, View};
use crate::error::Result;
use crate::pipeline::{
    Bundle, Output, PCollection, PTransform, Pipeline, Stamps, Times, Windowing, named,
};
use crate::window::{Timestamp, TimestampedValue};

/// Elements and watermarks in a given order, as Beam's `TestStream` has them. At its end the
/// watermark goes to infinity. All the elements between two watermarks are one bundle.
///
/// ```
/// use std::time::Duration;
/// use keyfold::prelude::*;
/// use keyfold::testing::TestStream;
/// use keyfold::window::Timing;
///
/// let scores = TestStream::create()
///     .add_elements([TimestampedValue::of(("ann", 3), 1_000)])
///     .advance_watermark_to(60_000)
///     .add_elements([TimestampedValue::of(("ann", 4), 2_000)]);
/// let minute = Duration::from_secs(60);
/// let windows = WindowInto::of(FixedWindows::of(minute)).with_panes(Panes::new().with_allowed_lateness(minute));
/// let totals = Pipeline::new().apply(scores)?.apply(windows)?.apply(Combine::per_key(Sum))?;
///
/// let panes = totals.collect_windowed()?;
/// let seen = Vec::from_iter(panes.iter().map(|pane| (pane.value().1, pane.pane().timing())));
/// assert_eq!(seen, [(3, Timing::OnTime), (7, Timing::Late)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct TestStream<T> {
    /// Before each watermark and after the last, some elements with their times.
    arrivals: Vec<(Vec<T>, Vec<i64>)>,
    watermarks: Vec<i64>,
    name: Option<String>,
}

named!(TestStream<T>, "TestStream", name);

impl<T: Element> TestStream<T> {
    /// A stream with nothing in it yet.
    pub fn create() -> Self {
        Self { arrivals: vec![Default::default()], watermarks: Vec::new(), name: None }
    }

    /// Has these elements arrive next.
    #[must_use]
    pub fn add_elements<E: IntoElement<Element = T>>(
        mut self,
        elements: impl IntoIterator<Item = TimestampedValue<E>>,
    ) -> Self {
        let elements =
            elements.into_iter().map(|each| (each.value.into_element(), each.timestamp.millis()));
        self.arrivals[self.watermarks.len()].extend(elements);
        self
    }

    /// Moves the watermark to a [`Timestamp`], or to milliseconds since 1970, unless it is later already.
    #[must_use]
    pub fn advance_watermark_to(mut self, watermark: impl Into<Timestamp>) -> Self {
        self.watermarks.push(
            watermark.into().millis().max(self.watermarks.last().copied().unwrap_or(i64::MIN)),
        );
        self.arrivals.push(Default::default());
        self
    }
}

impl<T: Element> PTransform<Pipeline> for TestStream<T> {
    type Output = PCollection<T>;

    fn apply(&self, pipeline: Pipeline) -> Result<PCollection<T>> {
        let coder = pipeline.get_coder_registry().get_coder()?;
        let (mut bundles, mut before) = (Vec::new(), 0);
        for (arrival, (values, times)) in
            self.arrivals.iter().enumerate().filter(|(_, (values, _))| !values.is_empty())
        {
            let stamps =
                Stamps { times: Times::checked(times.clone(), before)?, arrival, ..Stamps::NONE };
            let parts =
                View::All(values).encode(&coder).map_err(|error| error.after_rows(before))?;
            bundles.extend(Bundle::of_parts(parts, &stamps));
            before += values.len();
        }
        let windowing =
            Windowing { watermarks: Some(self.watermarks[..].into()), ..Windowing::default() };
        let bundles = Output::from(bundles);
        Ok(pipeline.add_step(self, Vec::new(), coder, windowing, move |_| Ok(bundles.clone())))
    }
}
