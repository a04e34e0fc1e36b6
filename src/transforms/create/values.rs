//! Collections of values that are known when the pipeline is built.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use crate::coder::{Coder, CoderRef, CoderRegistry, Element, Row, RowCoder, SharedSlice, View};
use crate::error::{Error, Result};
use crate::pipeline::{
    Block, Bundle, Copier, Elements, Flow, Output, PCollection, PTransform, PaneInfos, Pipeline,
    Stamps, StepContext, Times, Transform, WindowForm, Windowing, Windows, named,
};
use crate::transforms::{FindCoder, given};
use crate::window::{PaneInfo, Timestamp, Window, WindowedValue};

/// Values that are encoded together. A struct's are walked once a member, so they should stay in
/// the cache (benchmark `create/encode`).
const BUNDLE_ROWS: usize = 1 << 13;

/// Create's input. The thread that drops it frees it: with glibc two threads take twice as long, and
/// freeing in the background only slows the caller's next work.
pub(super) enum Held<T> {
    /// Encoded when the transform is applied.
    Own(Vec<T>),
    /// Encoded when the transform is applied, unless their coder is faithful. They have been
    /// checked, so it will then take them all whenever it is asked.
    Checked(SharedSlice<T>, Option<Copier<T>>),
    /// Encoded by the run that needs them.
    Shared(SharedSlice<T>, Option<Copier<T>>),
}

impl<T: Element> Held<T> {
    pub fn of(values: Vec<T>) -> Self {
        let fits = |value: &T| value.__size() <= i32::MAX as usize;
        match T::__plain(0) {
            Some(plain) if values.iter().all(fits) => {
                Self::Checked(plain.share(values), Copier::new())
            }
            _ => Self::Own(values),
        }
    }
}

/// See [`Create::of`](super::Create::of).
pub struct Values<T> {
    values: Held<T>,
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
    pub(super) fn new(values: Held<T>, coder: FindCoder<T>) -> Self {
        Self { values, coder, name: None }
    }

    /// Adds their step, whose runs lend the values to the next steps if they can.
    fn add_step(
        &self,
        transform: &impl Transform,
        pipeline: &Pipeline,
        times: Option<&[i64]>,
    ) -> Result<PCollection<T>> {
        let coder = (self.coder)(pipeline.get_coder_registry())?;
        let (values, copier) = match &self.values {
            Held::Shared(values, copier) => (values.clone(), *copier),
            Held::Checked(values, copier) if coder.__is_faithful() => (values.clone(), *copier),
            _ => {
                let bundles = Output::from(self.encode(&coder, times)?);
                let work = move |_: &mut StepContext<'_>| Ok(bundles.clone());
                return Ok(pipeline.add_step(
                    transform,
                    Vec::new(),
                    coder,
                    Windowing::default(),
                    work,
                ));
            }
        };
        let stamps = stamps_of(times, 0..(*values).as_ref().len())?;
        Ok(pipeline.add_step(
            transform,
            Vec::new(),
            coder.clone(),
            Windowing::default(),
            move |cx| {
                let (values, stamps, coder) = (values.clone(), stamps.clone(), coder.clone());
                let count = (*values).as_ref().len();
                let lent = Flow::source(cx.name, coder.clone(), count, move |rows, sink| {
                    let elements = Elements::lent(&(*values).as_ref()[rows.clone()], copier);
                    sink(Block::new(elements, stamps.slice(rows)));
                });
                if coder.__is_faithful() {
                    return Ok(lent.into());
                }
                Ok(lent
                    .then(cx.name, coder.clone(), move |block, sink| {
                        Ok(block.pass_on(&coder, sink)?)
                    })
                    .into())
            },
        ))
    }

    fn encode(&self, coder: &CoderRef<T>, times: Option<&[i64]>) -> Result<Vec<Bundle>> {
        let values = match &self.values {
            Held::Own(values) => values,
            Held::Checked(values, _) | Held::Shared(values, _) => (**values).as_ref(),
        };
        let mut bundles = Vec::new();
        for (values, first) in values.chunks(BUNDLE_ROWS).zip((0..).step_by(BUNDLE_ROWS)) {
            let parts = View::All(values).encode(coder).map_err(|error| error.after_rows(first))?;
            bundles
                .extend(Bundle::of_parts(parts, &stamps_of(times, first..first + values.len())?));
        }
        Ok(bundles)
    }
}

fn stamps_of(times: Option<&[i64]>, rows: Range<usize>) -> Result<Stamps> {
    let Some(times) = times else { return Ok(Stamps::NONE) };
    Ok(Stamps { times: Times::checked(times[rows.clone()].to_vec(), rows.start)?, ..Stamps::NONE })
}

impl<T: 'static> PTransform<Pipeline> for Values<T> {
    type Output = PCollection<T>;

    fn apply(&self, pipeline: Pipeline) -> Result<PCollection<T>> {
        self.add_step(self, &pipeline, None)
    }
}

impl<T> TimestampedValues<T> {
    pub(super) fn new(plain: Values<T>, times: Vec<i64>) -> Self {
        Self { plain, times }
    }
}

impl<T: 'static> PTransform<Pipeline> for TimestampedValues<T> {
    type Output = PCollection<T>;

    fn apply(&self, pipeline: Pipeline) -> Result<PCollection<T>> {
        self.plain.add_step(self, &pipeline, Some(&self.times))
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
        let is_homeless = |row: &usize| self.owners.binary_search(row).is_err();
        if let Some(row) = (0..self.panes.len()).find(is_homeless) {
            let reason = "a value must be in at least one window".to_owned();
            return Err(Error::InvalidRow { row: row as u64, field: "window".to_owned(), reason });
        }
        let TimestampedValues { plain, times } = &self.stamped;
        let coder = (plain.coder)(pipeline.get_coder_registry())?;
        let (mut bundles, mut first) = (plain.encode(&coder, Some(times))?, 0);
        for bundle in &mut bundles {
            let end = first + bundle.len();
            let [from, to] =
                [first, end].map(|row| self.owners.partition_point(|&owner| owner < row));
            let rows = self.owners[from..to].iter().map(|owner| (owner - first) as u32).collect();
            let (starts, ends): (Vec<_>, Vec<_>) = bounds[from..to].iter().copied().unzip();
            bundle.stamps.panes = PaneInfos::Each(self.panes[first..end].into());
            *bundle = bundle.take(rows)?;
            bundle.stamps.windows =
                Windows::Known(Times::Each(starts.into()), Times::Each(ends.into()));
            first = end;
        }
        let windowing = Windowing { form: WindowForm::Known, ..Windowing::default() };
        let bundles = Output::from(bundles);
        Ok(pipeline.add_step(self, Vec::new(), coder, windowing, move |_| Ok(bundles.clone())))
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
