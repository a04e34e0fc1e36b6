//! How a question is put.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Field, SchemaRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::agg::Agg;
use super::aggregator::Aggregator;
use super::answer::Answer;
use super::hot_keys::{HotKeys, Partials, spread};
use super::question::Question;
use super::record::QuestionRecord;
use super::sets::Sets;
use crate::aggregate::Sketches;
use crate::coder::{CoderRegistry, Element, Row, rows_of};
use crate::combine::CombineFn;
use crate::error::{Error, Result};
use crate::expr::{Condition, Expr, Term};
use crate::options::RunOptions;
use crate::window::{Panes, WindowFn};

/// A question about record batches: what to group by, and what to compute for each group.
///
/// The answer has the keys, then `window_start` and `window_end` if there are windows, then the
/// aggregates. Null keys are one group, as are the two zeros and all NaNs. No rows give no groups,
/// except that with no keys and no windows there is always one row, as there is for a rollup's total.
///
/// It is plain data, which serde reads and writes without its options, source and hot keys.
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
    pub(super) question: Question,
}

impl GroupBy {
    /// Groups by these columns.
    pub fn new(keys: impl IntoIterator<Item: Into<String>>) -> Self {
        let keys = keys.into_iter().map(Into::into).collect();
        Self { question: Question { keys, ..Question::default() } }
    }

    /// Groups by no column, so all rows, or all of a window, are one group.
    pub fn all() -> Self {
        Self::default()
    }

    /// Groups by all of these keys, then by all but the last, and so on down to none, as SQL's
    /// `ROLLUP` does and in one pass. See [`grouping_sets`](Self::grouping_sets) for the answer.
    ///
    /// ```
    /// use keyfold::arrow::array::record_batch;
    /// use keyfold::prelude::*;
    ///
    /// let flights = record_batch!(("origin", Utf8, ["EWR", "JFK", "JFK"]))?;
    /// let question = GroupBy::rollup(["origin"]).aggregate("flights", Agg::count()).sorted();
    /// let rows = question.run(flights.schema(), &[flights])?.rows::<(Option<String>, i64, i64)>()?;
    /// assert_eq!(rows[1..], [(Some("JFK".to_owned()), 0, 2), (None, 1, 3)]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn rollup(keys: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::new(keys).in_sets(Sets::Rollup)
    }

    /// Groups by every subset of these keys. See [`grouping_sets`](Self::grouping_sets).
    pub fn cube(keys: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::new(keys).in_sets(Sets::Cube)
    }

    /// Groups by each of up to 4,096 sets of keys, in one pass.
    ///
    /// The answer has every key, in order of first mention, and null where a row's set leaves it
    /// out. The Int64 column `grouping` follows, with a bit set for each key that is left out, the
    /// first key's highest.
    pub fn grouping_sets(sets: impl IntoIterator<Item: IntoIterator<Item: Into<String>>>) -> Self {
        let sets: Vec<Vec<_>> =
            sets.into_iter().map(|set| set.into_iter().map(Into::into).collect()).collect();
        let mut met = HashSet::new();
        Self::new(sets.iter().flatten().filter(|key| met.insert(*key))).in_sets(Sets::Listed(sets))
    }

    /// Also groups by an expression, which the answer shows under this name. If it has a key of that name
    /// already, as a rollup has from the start, this says what the key is made of.
    pub fn key(mut self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        let (name, value, Question { keys, computed_keys, .. }) =
            (name.into(), value.into(), &mut self.question);
        if !keys.contains(&name) {
            keys.push(name.clone());
        }
        match value.name() == Some(&name) {
            true => computed_keys.remove(&name),
            false => computed_keys.insert(name, value),
        };
        self
    }

    fn in_sets(self, sets: Sets) -> Self {
        Self { question: Question { sets: Some(sets), ..self.question } }
    }

    /// The names of its keys.
    pub fn keys(&self) -> &[String] {
        &self.question.keys
    }

    /// The input's columns that it reads, each once, for a reader's projection. A stream that keeps its
    /// dropped rows takes any others too.
    pub fn columns(&self) -> Vec<&str> {
        let mut met = HashSet::new();
        self.question.columns().filter(|name| met.insert(*name)).collect()
    }

    /// The aggregates that its state holds, with their names. One that is only inside a formula goes by its text.
    pub fn aggregates(&self) -> &[(String, Agg)] {
        &self.question.aggregates
    }

    /// Its column of times, and that column's windows.
    pub fn windows(&self) -> Option<(&str, &WindowFn)> {
        self.question.window.as_ref().map(|(time, windows)| (time.as_str(), windows))
    }

    /// Gives the [custom](Agg::custom) aggregate of this name its combiner, which a question that
    /// was read from data lacks. That is your word that it computes what the saved one did.
    ///
    /// # Errors
    /// If it has no such aggregate, or the two have different state names, or no names and different types.
    pub fn with_combiner<In: Element, F: CombineFn<In, Out: Element>>(
        mut self,
        name: &str,
        combiner: F,
    ) -> Result<Self> {
        let mut named = self.question.aggregates.iter_mut().filter(|(known, _)| known == name);
        let custom = named.find_map(|(_, agg)| agg.custom.as_mut());
        let custom = custom
            .ok_or_else(|| Error::argument(format!("no custom aggregate is named {name:?}")))?;
        custom.supply(combiner).map_err(|error| Error::argument(format!("{name:?}: {error}")))?;
        Ok(self)
    }

    /// Adds a column of this name to the answer.
    pub fn aggregate(mut self, name: impl Into<String>, aggregate: Agg) -> Self {
        self.question.add_aggregate(name.into(), aggregate);
        self
    }

    /// Also groups by the windows of a timestamp or date column. Their bounds have its type.
    pub fn window(self, time: impl Into<String>, windows: impl Into<WindowFn>) -> Self {
        Self { question: Question { window: Some((time.into(), windows.into())), ..self.question } }
    }

    /// Makes it a stream's question, whose windows an [`advance`](Aggregator::advance) closes. The
    /// answer has `pane_index` and `pane_timing` after the window's bounds.
    pub fn with_panes(self, panes: Panes) -> Self {
        Self { question: Question { panes: Some(panes), ..self.question } }
    }

    /// Takes only the rows where a condition holds, as SQL's `WHERE` does. Another call narrows
    /// them further. A row that is rejected makes no group, and its timestamp may be null.
    pub fn filter(mut self, condition: Condition) -> Self {
        self.question.filter = condition.after(self.question.filter);
        self
    }

    /// Has [`ask`](Aggregator::ask) take only the saved windows from `start` up to `end`. A null leaves that
    /// end open, and a date or a time without a zone is local to the windows. An end that cuts a
    /// window is an error.
    pub fn between(self, start: impl Into<Term>, end: impl Into<Term>) -> Self {
        let between = Some(Term::literals([start.into(), end.into()]));
        Self { question: Question { between, ..self.question } }
    }

    /// Keeps only the groups where a condition on the answer's columns holds, before any order and
    /// limit. Another call narrows them further. It shapes answers and never state.
    pub fn having(mut self, condition: Condition) -> Self {
        self.question.having = condition.after(self.question.having);
        self
    }

    /// Drops rows whose timestamp is null, which are otherwise an error.
    pub fn skip_null_timestamps(self) -> Self {
        Self { question: Question { skips_null_timestamps: true, ..self.question } }
    }

    /// Sorts the answer by key and window, ascending, with nulls last.
    pub fn sorted(self) -> Self {
        Self { question: Question { sorted: true, ..self.question } }
    }

    /// Sorts the answer by one of its columns, ascending. Call it again for ties; those that are
    /// left go by key and window. Nulls are last, and NaN is the greatest number.
    pub fn order_by(mut self, column: impl Into<String>) -> Self {
        self.question.order.push((column.into(), false));
        self
    }

    /// Like [`order_by`](Self::order_by), with the greatest first. Nulls are still last.
    pub fn order_by_descending(mut self, column: impl Into<String>) -> Self {
        self.question.order.push((column.into(), true));
        self
    }

    /// Keeps only the first groups of the order, or if none is given, by key. It shapes answers and
    /// never state. An overflow is then an error only in a group that is kept, or in a column that
    /// the order reads.
    ///
    /// ```
    /// use keyfold::arrow::array::record_batch;
    /// use keyfold::prelude::*;
    ///
    /// let words = record_batch!(("word", Utf8, ["to", "be", "or", "not", "to", "be"]))?;
    /// let commonest = GroupBy::new(["word"])
    ///     .aggregate("n", Agg::count())
    ///     .order_by_descending("n")
    ///     .limit(1)
    ///     .run(words.schema(), &[words])?;
    /// assert_eq!(commonest.to_rows()?, [Row::new().with("word", "be").with("n", 2)]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn limit(self, groups: usize) -> Self {
        Self { question: Question { limit: Some(groups), ..self.question } }
    }

    /// Spreads each key over up to this many partial accumulators: an integer, or a closure such as
    /// `|key: &Row| 8`. Hot keys are shared among threads unasked, so this is rarely needed.
    pub fn with_hot_keys<Form>(self, hot_keys: impl HotKeys<Form, Rule: Partials<Row>>) -> Self {
        let rule = Arc::new(hot_keys.__rule());
        let of_keys = move |names: Vec<String>| {
            spread(rule.clone(), move |columns, rows| {
                let field = |(name, column): (_, &arrow::array::ArrayRef)| {
                    Arc::new(Field::new(name, column.data_type().clone(), true))
                };
                rows_of(&names.iter().zip(columns).map(field).collect::<Vec<_>>(), columns, rows)
            })
        };
        Self { question: Question { spread: Some(Arc::new(of_keys)), ..self.question } }
    }

    /// Sets threads, a memory limit or a progress callback.
    pub fn with_options(self, options: RunOptions) -> Self {
        Self { question: Question { options, ..self.question } }
    }

    /// Numbers this input among others whose states will be merged with it, from 0 to 2^24 - 1.
    /// Input order is by source and then by row. State from an aggregator's own source counts as
    /// following the rows that it has so far.
    pub fn with_source(self, source: u32) -> Self {
        Self { question: Question { source, ..self.question } }
    }

    /// Answers the question for these batches.
    ///
    /// # Errors
    /// Any error of [`start`](Self::start), [`Aggregator::push`] or [`Aggregator::finish`].
    pub fn run(&self, schema: SchemaRef, batches: &[RecordBatch]) -> Result<Answer> {
        let mut running = Aggregator::new(self.question.clone(), &schema, Sketches::ByValue)?;
        running.push_only(batches)?;
        running.finish()
    }

    /// Answers the question for a stream, such as a file's reader, which is never held whole.
    ///
    /// # Errors
    /// Any error of [`run`](Self::run), or of the reader.
    pub fn run_reader(&self, reader: impl RecordBatchReader) -> Result<Answer> {
        let mut running =
            Aggregator::new(self.question.clone(), &reader.schema(), Sketches::ByValue)?;
        running.push_stream(reader)?;
        running.finish()
    }

    /// Checks the question against a schema, and returns an aggregator to push batches into.
    ///
    /// # Errors
    /// If a column is unknown or of a type that cannot serve, if two columns of the answer share a
    /// name, or if a parameter is out of range.
    pub fn start(&self, schema: SchemaRef) -> Result<Aggregator> {
        Aggregator::new(self.question.clone(), &schema, Sketches::Both)
    }

    /// Like [`start`](Self::start), for a schema that was only inferred from the first rows. Each column
    /// widens to the narrowest type that holds all later batches and states exactly, and has no type
    /// until it has had a value.
    ///
    /// ```
    /// use keyfold::arrow::array::record_batch;
    /// use keyfold::prelude::*;
    ///
    /// let first = record_batch!(("price", Int32, [10]))?;
    /// let mut running = GroupBy::all().aggregate("total", Agg::sum("price")).start_inferred(first.schema())?;
    /// running.push(&first)?;
    /// running.push(&record_batch!(("price", Float64, [9.5]))?)?;
    /// assert_eq!(running.finish()?.rows::<f64>()?, [19.5]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn start_inferred(&self, schema: SchemaRef) -> Result<Aggregator> {
        Aggregator::inferring(&self.question, &schema, Sketches::Both)
    }

    pub(crate) fn with_registry(self, registry: Arc<CoderRegistry>) -> Self {
        Self { question: Question { registry, ..self.question } }
    }
}

impl fmt::Debug for GroupBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.question.fmt(f)
    }
}

impl Serialize for GroupBy {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        QuestionRecord::of(&self.question).serialize(out)
    }
}

impl<'a> Deserialize<'a> for GroupBy {
    fn deserialize<D: Deserializer<'a>>(data: D) -> Result<Self, D::Error> {
        let question = QuestionRecord::deserialize(data)?.read();
        question.map(|question| Self { question }).map_err(serde::de::Error::custom)
    }
}
