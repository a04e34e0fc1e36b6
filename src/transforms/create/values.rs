//! Collections of values that are known when the pipeline is built.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use crate::coder::{Coder, CoderRef, CoderRegistry, Element, Row, RowCoder};
use crate::column::encode_in_parts;
use crate::error::{Error, Result};
use crate::pipeline::{
    Bundle, PCollection, PTransform, Panes, Pipeline, Times, Transform, Windowing, Windows, named,
};
use crate::transforms::{FindCoder, given};
use crate::window::{PaneInfo, Timestamp, Window, WindowedValue};

/// Values that are encoded together. A struct's are walked once a member, so they should stay in
/// the cache (benchmark `create/encode`).
const BUNDLE_ROWS: usize = 1 << 13;

/// See [`Create::of`](super::Create::of).
pub struct Values<T> {
    values: Vec<T>,
    coder: FindCoder<T>,
    name: Option<String>,
}

/// See [`Create::timestamped`](super::Create::timestamped).
pub struct TimestampedValues<T> {
    plain: Values<T>,
    times: Vec<i64>,
}

/// See [`Create::windowed_values`](super::Create::windowed_values).
pub struct WindowedValues<T, W> {
    stamped: TimestampedValues<T>,
    panes: Vec<PaneInfo>,
    /// Every value's windows, and for each of those the value's place.
    windows: Vec<W>,
    owners: Vec<usize>,
    window_coder: FindCoder<W>,
}

named!(Values<T>, "Create.Values", name);
named!(TimestampedValues<T>, "Create.TimestampedValues", plain.name);
named!(WindowedValues<T, W>, "Create.WindowedValues", stamped.plain.name);

macro_rules! coder_choices {
    ($transform:ident<T $(, $window:ident)?>, $($coder:ident).+) => {
        impl<T: 'static $(, $window)?> $transform<T $(, $window)?> {
            /// Uses this coder, whatever the registry has.
            #[must_use]
            pub fn with_coder(mut self, coder: impl Coder<Value = T>) -> Self {
                self.$($coder).+ = given(coder);
                self
            }
        }

        impl$(<$window>)? $transform<Row $(, $window)?> {
            /// Gives the rows their schema, against which they are checked.
            #[must_use]
            pub fn with_schema(mut self, schema: impl Into<SchemaRef>) -> Self {
                let schema = schema.into();
                self.$($coder).+ = Arc::new(move |_| Ok(Arc::new(RowCoder::of(schema.clone())?)));
                self
            }
        }
    };
}

coder_choices!(Values<T>, coder);
coder_choices!(TimestampedValues<T>, plain.coder);
coder_choices!(WindowedValues<T, W>, stamped.plain.coder);

impl<T: 'static> Values<T> {
    pub(super) fn new(values: Vec<T>, coder: FindCoder<T>) -> Self {
        Self { values, coder, name: None }
    }

    /// Encodes the values and adds their step. `dress` is given each bundle and its first row's place.
    fn add_step(
        &self,
        transform: &impl Transform,
        pipeline: &Pipeline,
        dress: impl Fn(Bundle, usize) -> Result<Bundle>,
    ) -> Result<PCollection<T>> {
        let coder: CoderRef<T> = (self.coder)(pipeline.get_coder_registry())?;
        let (mut bundles, mut done) = (Vec::new(), 0);
        for values in self.values.chunks(BUNDLE_ROWS) {
            let arrays = encode_in_parts(values, &|values| coder.encode_checked(values));
            for array in arrays.map_err(|error| error.after_rows(done))? {
                let rows = array.len();
                bundles.push(dress(Bundle::new(array), done)?);
                done += rows;
            }
        }
        Ok(pipeline.add_step(transform, Vec::new(), coder, Windowing::default(), move |_| {
            Ok(bundles.clone())
        }))
    }
}

impl<T: 'static> PTransform<Pipeline> for Values<T> {
    type Output = PCollection<T>;

    fn apply(&self, pipeline: Pipeline) -> Result<PCollection<T>> {
        self.add_step(self, &pipeline, |bundle, _| Ok(bundle))
    }
}

impl<T> TimestampedValues<T> {
    pub(super) fn new(plain: Values<T>, times: Vec<i64>) -> Self {
        Self { plain, times }
    }

    fn stamp(&self, bundle: Bundle, first: usize) -> Result<Bundle> {
        Ok(Bundle {
            times: Times::checked(self.times[first..][..bundle.len()].to_vec(), first)?,
            ..bundle
        })
    }
}

impl<T: 'static> PTransform<Pipeline> for TimestampedValues<T> {
    type Output = PCollection<T>;

    fn apply(&self, pipeline: Pipeline) -> Result<PCollection<T>> {
        self.plain.add_step(self, &pipeline, |bundle, first| self.stamp(bundle, first))
    }
}

impl<T, W: Element> WindowedValues<T, W> {
    pub(super) fn new<E>(
        all: impl IntoIterator<Item = WindowedValue<E, W>>,
        create: impl FnOnce(Vec<E>) -> Values<T>,
    ) -> Self {
        let (mut values, mut times, mut panes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut windows, mut owners) = (Vec::new(), Vec::new());
        for each in all {
            windows.extend(each.windows);
            owners.resize(windows.len(), values.len());
            values.push(each.value);
            times.push(each.timestamp.millis());
            panes.push(each.pane);
        }
        let stamped = TimestampedValues::new(create(values), times);
        Self { stamped, panes, windows, owners, window_coder: Arc::new(CoderRegistry::get_coder) }
    }

    /// Takes the windows through this coder, whatever the registry has.
    #[must_use]
    pub fn with_window_coder(self, coder: impl Coder<Value = W>) -> Self {
        Self { window_coder: given(coder), ..self }
    }
}

impl<T: 'static, W: Into<Window> + 'static> PTransform<Pipeline> for WindowedValues<T, W> {
    type Output = PCollection<T>;

    fn apply(&self, pipeline: Pipeline) -> Result<PCollection<T>> {
        let coder = (self.window_coder)(pipeline.get_coder_registry())?;
        let windows =
            coder.decode_all(&coder.encode_checked(&self.windows)?)?.into_iter().map(Into::into);
        let bounds = windows
            .zip(&self.owners)
            .map(|(window, &row)| checked_bounds(window, row))
            .collect::<Result<Vec<_>>>()?;
        self.stamped.plain.add_step(self, &pipeline, |bundle, first| {
            let panes = Panes::Each(self.panes[first..][..bundle.len()].into());
            let [from, to] = [first, first + bundle.len()]
                .map(|row| self.owners.partition_point(|&owner| owner < row));
            let rows = self.owners[from..to].iter().map(|owner| (owner - first) as u32).collect();
            let (starts, ends): (Vec<_>, Vec<_>) = bounds[from..to].iter().copied().unzip();
            let windows = Windows::Known(Times::Each(starts.into()), Times::Each(ends.into()));
            Ok(Bundle {
                windows,
                ..Bundle { panes, ..self.stamped.stamp(bundle, first)? }.take(rows)?
            })
        })
    }
}

/// A window's last instant stamps its results, so it must be a timestamp.
fn checked_bounds(window: Window, row: usize) -> Result<(i64, i64)> {
    let (start, end) = Windows::bounds(window);
    let is_valid = start < end
        && start > i64::MIN
        && (Timestamp::MIN..=Timestamp::MAX).contains(&window.max_timestamp());
    if is_valid || window == Window::Global {
        return Ok((start, end));
    }
    let reason = format!("[{start}, {end}) is empty, or ends outside the range of timestamps");
    Err(Error::InvalidRow { row: row as u64, field: "window".to_owned(), reason })
}
