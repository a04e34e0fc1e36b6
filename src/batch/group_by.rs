//! A question, and how it is bound to a schema.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::agg::{Agg, typed_name};
use super::aggregator::Aggregator;
use super::answer::Answer;
use super::hot_keys::{HotKeys, spread};
use crate::coder::{CoderRegistry, Row, rows_of};
use crate::column::{plain_type, quoted};
use crate::combine::{Binder, Function, POSITION_ROW_BITS, Projection, Spec};
use crate::error::{Error, Result};
use crate::kernel::{Kernel, Plan, Spread, Windows};
use crate::options::RunOptions;
use crate::window::{Clock, Grid, Rule, WindowFn};

/// A question about record batches: what to group by, and what to compute for each group.
///
/// The answer has the keys, then `window_start` and `window_end` if there are windows, then the
/// aggregates. Null keys are one group, as are the two zeros and all NaNs. No rows give no groups.
///
/// ```
/// use std::time::Duration;
/// use keyfold::prelude::*;
///
/// let day = Duration::from_secs(86_400);
/// let weekly_delay = GroupBy::new(["carrier"])
///     .window("time_hour", SlidingWindows::of(7 * day).every(day))
///     .aggregate("delay", Agg::mean("arr_delay"))
///     .sorted();
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct GroupBy {
    keys: Vec<String>,
    aggregates: Vec<(String, Agg)>,
    window: Option<(String, WindowFn)>,
    skips_null_timestamps: bool,
    sorted: bool,
    source: u32,
    options: RunOptions,
    pub(crate) spread: Option<Spread>,
    /// Set by pipelines, which have Beam's clock, a registry, and a column of event times.
    pub(crate) pipeline: Option<(Arc<CoderRegistry>, Option<&'static str>)>,
}

impl GroupBy {
    /// Groups by these columns.
    pub fn new(keys: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { keys: keys.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Groups by no column, so all rows, or all of a window, are one group.
    pub fn all() -> Self {
        Self::default()
    }

    /// Adds a column of this name to the answer.
    pub fn aggregate(mut self, name: impl Into<String>, aggregate: Agg) -> Self {
        self.aggregates.push((name.into(), aggregate));
        self
    }

    /// Also groups by the windows of a timestamp or date column. Their bounds have its type.
    pub fn window(self, time: impl Into<String>, windows: impl Into<WindowFn>) -> Self {
        Self { window: Some((time.into(), windows.into())), ..self }
    }

    /// Drops rows whose timestamp is null, which are otherwise an error.
    pub fn skip_null_timestamps(self) -> Self {
        Self { skips_null_timestamps: true, ..self }
    }

    /// Sorts the answer by key and window, ascending, with nulls last.
    pub fn sorted(self) -> Self {
        Self { sorted: true, ..self }
    }

    /// Spreads each key over up to this many partial accumulators: an integer, or a closure such as
    /// `|key: &Row| 8`. Hot keys are shared among threads unasked, so this is rarely needed.
    pub fn with_hot_keys(self, hot_keys: impl HotKeys<Row>) -> Self {
        let names = self.keys.clone();
        let spread = spread(Arc::new(hot_keys), move |columns, rows| {
            let field = |(name, column): (_, &arrow::array::ArrayRef)| {
                Arc::new(Field::new(name, column.data_type().clone(), true))
            };
            rows_of(&names.iter().zip(columns).map(field).collect::<Vec<_>>(), columns, rows)
        });
        Self { spread, ..self }
    }

    /// Sets threads, a memory limit or a progress callback.
    pub fn with_options(self, options: RunOptions) -> Self {
        Self { options, ..self }
    }

    /// Numbers this input among others whose states will be merged with it, from 0 to 2^24 - 1.
    /// Input order is by source and then by row. State from an aggregator's own source counts as
    /// following the rows that it has so far.
    pub fn with_source(self, source: u32) -> Self {
        Self { source, ..self }
    }

    /// Answers the question for these batches.
    ///
    /// # Errors
    /// Those of [`start`](Self::start), [`Aggregator::push`] and [`Aggregator::finish`].
    pub fn run(&self, schema: SchemaRef, batches: &[RecordBatch]) -> Result<Answer> {
        let mut running = self.start(schema)?;
        running.push_all(batches)?;
        running.finish()
    }

    /// Checks the question against a schema, and returns an aggregator to push batches into.
    ///
    /// # Errors
    /// If a column is unknown or of a type that cannot serve, if two columns of the answer share a
    /// name, or if a parameter is out of range.
    pub fn start(&self, schema: SchemaRef) -> Result<Aggregator> {
        let kernel = Kernel::new(self.plan(&schema)?, &self.options)?;
        Ok(Aggregator::new(self.clone(), schema, kernel))
    }

    fn grid(&self, schema: &Schema) -> Result<Option<(usize, Grid)>> {
        let Some((name, window_fn)) = &self.window else { return Ok(None) };
        let (column, field) = find(schema, name)?;
        let clock = match self.pipeline {
            Some(_) => Clock::of_pipeline(window_fn),
            None => Clock::of_column(name, &plain_type(field.data_type()))?,
        };
        Ok(Grid::new(window_fn, &clock)?.map(|grid| (column, grid)))
    }

    fn plan(&self, schema: &Schema) -> Result<Plan> {
        if u64::from(self.source) > u64::MAX >> POSITION_ROW_BITS {
            return Err(Error::argument(format!(
                "a source is numbered below 2^24, not {}",
                self.source
            )));
        }
        let key = |name: &String| {
            find(schema, name).and_then(|(index, field)| Ok((index, Plan::key_field(field)?)))
        };
        let keys = self.keys.iter().map(key).collect::<Result<_>>()?;
        let (mut projection, (registry, time)) =
            (Projection::default(), self.pipeline.clone().unwrap_or_default());
        let time = time.map(|name| find(schema, name)).transpose()?;
        let mut binder = Binder {
            projection: &mut projection,
            registry: &registry,
            tuning: self.options.tuning,
            filter: None,
            order: Vec::new(),
            time,
        };
        let mut aggregates = Vec::new();
        for (name, aggregate) in &self.aggregates {
            let bound = aggregate.bind(schema, &mut binder)?;
            aggregates.push((
                Plan::result_field(name, &bound)?.with_nullable(!aggregate.is_count()),
                bound,
            ));
        }
        let mut windows = None;
        if let Some((column, grid)) = self.grid(schema)? {
            let field = schema.field(column);
            if let Rule::Sessions { .. } = grid.rule {
                (binder.filter, binder.order) = (None, Vec::new());
                let times = binder.projection.column(column, field)?.cast(DataType::Int64);
                for (name, function) in
                    [("window_first", Function::Min), ("window_last", Function::Max)]
                {
                    let bound = Spec::of(function).bind(vec![times.clone()], &mut binder)?;
                    aggregates.push((Field::new(name, DataType::Int64, true), bound));
                }
            }
            windows = Some(Windows {
                column,
                name: field.name().clone(),
                data_type: plain_type(field.data_type()),
                copies_rows: matches!(grid.rule, Rule::Sliding(_))
                    && aggregates.iter().any(|(_, bound)| !bound.can_copy()),
                grid,
                skips_nulls: self.skips_null_timestamps,
            });
        }
        let (spread, sorted, source) = (self.spread.clone(), self.sorted, self.source);
        Ok(Plan { keys, windows, sources: projection.sources, aggregates, spread, sorted, source })
    }

    /// All that decides what state means. This text is its fingerprint, so it must never change.
    pub(super) fn describe(&self, schema: &Schema) -> Result<String> {
        let column = |name: &str| typed_name(schema, name);
        let mut text = format!(
            "by ({})",
            self.keys.iter().map(|name| column(name)).collect::<Vec<_>>().join(", ")
        );
        if let Some((time, grid)) = self.grid(schema)? {
            text += &format!(" in {grid} of {}", column(schema.field(time).name()));
        }
        text.extend(
            self.aggregates
                .iter()
                .map(|(name, agg)| format!("; {} = {}", quoted(name), agg.describe(&column))),
        );
        Ok(text)
    }
}

impl fmt::Debug for GroupBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupBy")
            .field("keys", &self.keys)
            .field("window", &self.window)
            .field("aggregates", &self.aggregates)
            .finish_non_exhaustive()
    }
}

/// The one column of this name.
pub(crate) fn find<'a>(schema: &'a Schema, name: &str) -> Result<(usize, &'a Field)> {
    let mut named = schema.fields().iter().enumerate().filter(|(_, field)| field.name() == name);
    match (named.next(), named.next()) {
        (Some((index, field)), None) => Ok((index, field)),
        (Some(_), Some(_)) => Err(Error::DuplicateColumn { name: name.to_owned(), place: "input" }),
        _ => {
            let available = schema.fields().iter().map(|field| field.name().clone()).collect();
            Err(Error::UnknownColumn { name: name.to_owned(), available })
        }
    }
}

/// Refuses a batch whose columns' names or types are not the schema's.
pub(crate) fn check_schema(schema: &SchemaRef, batch: &RecordBatch) -> Result<()> {
    let (wanted, found) = (schema.fields(), batch.schema_ref().fields());
    for (place, (wanted, found)) in wanted.iter().zip(found).enumerate() {
        let (name, data_type) = (wanted.name(), wanted.data_type());
        if found.name() != name {
            return Err(Error::mismatch(format!(
                "column {place} is {:?}, not {name:?}",
                found.name()
            )));
        }
        if found.data_type() != data_type {
            return Err(Error::mismatch(format!(
                "column {name:?} has type {}, not {data_type}",
                found.data_type()
            )));
        }
    }
    match (wanted.get(found.len()), found.get(wanted.len())) {
        (Some(missing), _) => {
            Err(Error::mismatch(format!("the batch lacks column {:?}", missing.name())))
        }
        (_, Some(extra)) => {
            Err(Error::mismatch(format!("the batch has an extra column {:?}", extra.name())))
        }
        _ => Ok(()),
    }
}
