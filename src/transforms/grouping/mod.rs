//! Runs a typed combine in the kernel, and turns its answer back into elements.

mod feed;
mod replay;

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};

use self::feed::{FIRST_PROJECTION, Feed, KEY, TIMESTAMP, VALUE, WINDOW_END, WINDOW_START};
use crate::aggregate::{Aggregate, Binder};
use crate::coder::{CoderRef, CoderRegistry};
use crate::column::{LogicalType, check_supported, conform, plain_type};
use crate::combine::{Coded, Lowering};
use crate::error::{Error, Result};
use crate::kernel::{Kernel, Plan, Rows, Slicer, Spread, Take};
use crate::options::RunOptions;
use crate::pipeline::{
    Block, Bundle, Fault, Flow, Growth, Ledger, PaneInfos, Stamps, StepContext, Times, WindowForm,
    Windowing, Windows,
};
use crate::window::{Clock, Firing, PaneInfo, Timestamp, WindowFn};

/// A source is cut into at least this many tasks where their size is free to choose.
const LEAST_TASKS: usize = 64;

/// Binds the combiner to its values.
type Lower<V> =
    Box<dyn Fn(Coded<V>, &mut Lowering<'_>) -> Result<Arc<dyn Aggregate>> + Send + Sync>;

/// The keys, for a combiner that reads them.
pub(super) fn coded_keys<K: 'static>(coder: CoderRef<K>) -> Coded<K> {
    Coded::in_column(KEY, "key", coder)
}

pub(super) struct Grouping<V> {
    pub key: Option<Field>,
    pub values: CoderRef<V>,
    pub name: String,
    pub lower: Lower<V>,
    pub spread: Option<Spread>,
    pub windowing: Windowing,
    pub registry: Arc<CoderRegistry>,
}

impl<V: 'static> Grouping<V> {
    /// The windowing of the results.
    pub fn output_windowing(&self) -> Windowing {
        let old = self.windowing.clone();
        Windowing {
            is_merged: matches!(old.window_fn, WindowFn::Sessions(_)),
            form: if old.form == WindowForm::Global { old.form } else { WindowForm::Known },
            ..old
        }
    }

    /// The watermarks that close this grouping's windows. The global window closes only at the end.
    fn watermarks(&self) -> Option<&[i64]> {
        self.windowing.watermarks.as_deref().filter(|_| self.windowing.form != WindowForm::Global)
    }

    fn start(&self, form: WindowForm, options: &RunOptions) -> Result<(Kernel, Feed<V>)> {
        let integers = |name| Field::new(name, DataType::Int64, false);
        let mut keys = Vec::from_iter(self.key.clone().map(|key| (KEY, key.with_name("key"))));
        if form == WindowForm::Known {
            keys.extend([(WINDOW_START, integers("start")), (WINDOW_END, integers("end"))]);
        }
        let mut plan = Plan { spread: self.spread.clone(), ..Plan::default() };
        for (column, field) in &keys {
            check_supported(field.name(), field.data_type())?;
            plan.add_key(*column, field, &LogicalType::stored_as(plain_type(field.data_type())))?;
        }
        let (timestamp, projections) = (integers("timestamp"), Rc::default());
        let mut lowering = Lowering {
            binder: Binder {
                tuning: options.tuning,
                allowance: plan.allowance.clone(),
                ..Binder::default()
            },
            registry: &self.registry,
            time: Some((TIMESTAMP, &timestamp)),
        };
        let values = Coded::in_column(VALUE, "value", self.values.clone())
            .with_projections((FIRST_PROJECTION, Rc::clone(&projections)));
        // No name of a step can clash with a column's once it is in brackets.
        let name = format!("[{}]", self.name);
        plan.add_aggregate(&name, (self.lower)(values, &mut lowering)?, true)?;
        if let (WindowForm::Assigned, Some(grid)) = (form, self.windowing.grid()?) {
            let time = Field::new("time", DataType::Timestamp(TimeUnit::Millisecond, None), false);
            let slicer = Slicer::new(WINDOW_START, &time, grid, false, plan.can_copy());
            plan.add_windows(slicer, &time, &mut lowering.binder)?;
            if self.watermarks().is_some() {
                plan.add_panes(Firing::new(
                    &self.windowing.panes,
                    &Clock::of_pipeline(&self.windowing.window_fn),
                )?)?;
            }
        }
        let sources = lowering.binder.sources;
        plan.sources.clone_from(&sources);
        let feed =
            Feed { values: self.values.clone(), form, sources, projections: projections.take() };
        Ok((Kernel::new(plan, options)?, feed))
    }

    /// Plans the grouping once, so that its errors come when it is applied.
    pub fn check(&self) -> Result<()> {
        let form = self.watermarks().map_or(WindowForm::Global, |_| self.windowing.form);
        if form == WindowForm::Known {
            return Err(Error::argument(
                "a stream's windows are grouped once; apply `WindowInto` again before this step",
            ));
        }
        self.start(form, &RunOptions::new()).map(drop)
    }

    /// Combines values, which may have their keys beside them.
    pub fn run(&self, cx: &mut StepContext<'_>, values: &Flow<V>) -> Result<Vec<Results>> {
        self.fold(cx, values, Feed::of_values)
    }

    /// As [`run`](Self::run), for pairs.
    pub fn run_pairs<K: 'static>(
        &self,
        cx: &mut StepContext<'_>,
        pairs: &Flow<(K, V)>,
        keys: &CoderRef<K>,
    ) -> Result<Vec<Results>> {
        match pairs.unpaired.as_ref().and_then(|values| values.downcast_ref()) {
            Some(values) => self.run(cx, values),
            None => self.fold(cx, pairs, |feed, block| feed.of_pairs(block, keys)),
        }
    }

    fn fold<T: 'static>(
        &self,
        cx: &mut StepContext<'_>,
        flow: &Flow<T>,
        rows_of: impl Fn(&Feed<V>, &Block<'_, T>) -> Result<Vec<Rows>> + Sync,
    ) -> Result<Vec<Results>> {
        if let Some(watermarks) = self.watermarks() {
            return self.replay(cx, flow, watermarks, rows_of);
        }
        let (mut kernel, feed) = self.start(self.windowing.form, cx.options)?;
        let (ledger, tuning, share) =
            (Ledger::default(), cx.options.tuning, flow.rows / LEAST_TASKS);
        let size = match flow.growth {
            Growth::Stored => share.min(tuning.morsel_rows).max(tuning.fused_rows),
            Growth::None => tuning.fused_rows,
            Growth::Any => share.clamp(1, tuning.fused_rows),
        };
        let make = |number, fold: &mut dyn FnMut(Rows) -> Result<()>| {
            flow.drain(&flow.task(number, size, &ledger), cx.name, |block| {
                let rows = rows_of(&feed, &block)?;
                rows.into_iter().try_for_each(&mut *fold).map_err(Fault::Elsewhere)
            });
        };
        let pulled = kernel.pull(flow.rows.div_ceil(size), flow.rows as u64, make);
        ledger.close().and(pulled)?;
        let mut answer = kernel.answer(Take::All)?.begin()?;
        let results = answer.collect_all()?.iter().map(|batch| self.results(batch, None)).collect();
        cx.report = Some(answer.report());
        results
    }

    /// `fired_by` is the number of a stream's advance.
    fn results(&self, answer: &RecordBatch, fired_by: Option<usize>) -> Result<Results> {
        let last = answer.num_columns() - 1;
        let keys = self.key.as_ref().map(|key| conform(answer.column(0), key.data_type()));
        let bound = |column: usize| -> Result<_> {
            let bounds = conform(answer.column(column), &DataType::Int64)?;
            Ok(bounds.as_primitive::<Int64Type>().values().clone())
        };
        let all = self.windowing.watermarks.as_deref().unwrap_or_default();
        let mut stamps = Stamps {
            times: Times::Same(Timestamp::END_OF_GLOBAL_WINDOW.millis()),
            windows: Windows::GLOBAL,
            panes: PaneInfos::Same(PaneInfo::ON_TIME_AND_ONLY_FIRING),
            arrival: fired_by.unwrap_or(all.len()),
        };
        if self.windowing.form != WindowForm::Global {
            let (first, last_end) = (usize::from(self.key.is_some()), self.windowing.last_end());
            let (starts, ends) = (bound(first)?, bound(first + 1)?);
            if let Some(advance) = fired_by {
                stamps.panes = self.pane_infos(
                    &answer.columns()[first + 2..],
                    &ends,
                    all.get(advance).copied(),
                );
            }
            let ends: ScalarBuffer<_> = ends.iter().map(|&end| end.min(last_end)).collect();
            stamps.times = Times::Each(ends.iter().map(|end| end - 1).collect());
            stamps.windows = Windows::Known(Times::Each(starts), Times::Each(ends));
        }
        Ok((keys.transpose()?, Bundle { values: answer.column(last).clone(), stamps }))
    }
}

/// Some groups' keys, if they have any, and the combiner's results.
type Results = (Option<ArrayRef>, Bundle);
