//! The answer to a question, whole or as a stream.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchReader, StringArray};
use arrow::datatypes::{DataType, Field, Float64Type, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::util::pretty::pretty_format_batches;
use arrow_select::concat::concat_batches;

use crate::coder::{CoderRegistry, Element, Reading, Row, RowCoder, rows_of};
use crate::column::{batch, conform, formatter, printable};
use crate::error::Result;
use crate::kernel::Answering;
use crate::report::Report;

/// A printed table stops after this many rows, and a cell after this many characters.
const SHOWN_ROWS: usize = 50;
const SHOWN_CHARS: usize = 100;

/// One row a group, as record batches. It prints as a table of its first 50 rows; `{:.2}` rounds its
/// floats, and `{:#}` shows every row.
///
/// ```
/// use keyfold::arrow::array::record_batch;
/// use keyfold::prelude::*;
///
/// let sales = record_batch!(("shop", Utf8, ["b", "a", "b"]), ("units", Int32, [1, 2, 3]))?;
/// let by_shop = GroupBy::new(["shop"]).aggregate("units", Agg::sum("units")).sorted();
/// let answer = by_shop.run(sales.schema(), &[sales])?;
///
/// println!("{answer}\n{}", answer.report());
/// assert_eq!(answer.to_batch()?.num_columns(), 2);
/// assert_eq!(answer.rows::<(String, i64)>()?, [("a".to_owned(), 2), ("b".to_owned(), 4)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Answer {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    report: Report,
    dropped: Option<Box<Self>>,
}

impl Answer {
    pub(super) fn new(schema: SchemaRef, batches: Vec<RecordBatch>, report: Report) -> Self {
        Self { schema, batches, report, dropped: None }
    }

    /// The schema of every batch. It is whole even if there are none.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The batches, none of which is empty.
    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    /// Takes the batches out.
    pub fn into_batches(self) -> Vec<RecordBatch> {
        self.batches
    }

    /// The number of groups.
    pub fn num_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// A copy in one batch, which fails if a column would overflow its offsets.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        Ok(concat_batches(&self.schema, &self.batches)?)
    }

    /// A copy as dynamic rows, which is handy for small answers.
    pub fn to_rows(&self) -> Result<Vec<Row>> {
        let rows = self
            .batches
            .iter()
            .map(|batch| rows_of(self.schema.fields(), batch.columns(), batch.num_rows()));
        Ok(rows.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Its rows as any type: a derived struct takes columns by name, and a tuple or a single value
    /// by position. An `f64` takes the float that is nearest to an integer or a decimal.
    ///
    /// # Errors
    /// If a column is missing, or holds a value that the type cannot, such as a null.
    pub fn rows<T: Element>(&self) -> Result<Vec<T>> {
        let registry = CoderRegistry::new();
        RowCoder::of(self.schema()).into_iter().for_each(|rows| registry.register_coder(rows));
        let coder = registry.get_coder()?;
        let coder = Reading::new(&self.schema, &coder)?.fitted(&self.schema, coder);
        let (reading, mut rows) =
            (Reading::new(&self.schema, &coder)?, Vec::with_capacity(self.num_rows()));
        for batch in &self.batches {
            coder.decode_checked(&reading.values(batch, rows.len())?, &mut rows)?;
        }
        Ok(rows)
    }

    /// Its rows as any type that serde reads: a struct takes columns by name, and a tuple by position.
    /// It needs the feature `serde`.
    ///
    /// Times are given as ISO 8601 text, which chrono's types read, and durations as `Duration` reads
    /// them. A decimal is given as its exact text, or to a float as the nearest one.
    ///
    /// # Errors
    /// [`Error::InvalidRow`](crate::Error::InvalidRow) if a column is missing, or holds a value that
    /// the type cannot, such as a null.
    #[cfg(feature = "serde")]
    pub fn deserialize<T: serde::de::DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mut rows = Vec::with_capacity(self.num_rows());
        self.batches
            .iter()
            .try_for_each(|batch| crate::coder::deserialize_rows(batch, &mut rows))?;
        Ok(rows)
    }

    /// In the last answer of a stream that [keeps dropped rows](crate::window::Panes::keep_dropped),
    /// those that had not been [taken](crate::Aggregator::take_dropped).
    pub fn dropped(&self) -> Option<&Self> {
        self.dropped.as_deref()
    }

    /// What the run did.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Puts the `earlier` batches before the answer's own.
    #[cfg(feature = "async")]
    pub(super) fn after(mut self, earlier: Vec<RecordBatch>) -> Self {
        self.batches.splice(..0, earlier);
        self
    }
}

/// The first rows, as a table that is safe to print.
pub(crate) fn table_text(
    schema: &Schema,
    batches: &[RecordBatch],
    rows: usize,
    precision: Option<usize>,
) -> Result<String> {
    let fields = schema
        .fields()
        .iter()
        .map(|field| Field::new(printable(field.name()), DataType::Utf8, false));
    let columns = cells(schema, batches, 0..rows, precision)?.into_iter();
    let columns = columns.map(|cells| Arc::new(StringArray::from(cells)) as ArrayRef);
    let cells = batch(Arc::new(Schema::new(Vec::from_iter(fields))), columns.collect(), rows)?;
    Ok(pretty_format_batches(&[cells])?.to_string())
}

/// Some rows as text, a column at a time.
pub fn shown_cells(answer: &Answer, rows: Range<usize>) -> Result<Vec<Vec<String>>> {
    cells(&answer.schema, &answer.batches, rows, None)
}

fn cells(
    schema: &Schema,
    batches: &[RecordBatch],
    rows: Range<usize>,
    precision: Option<usize>,
) -> Result<Vec<Vec<String>>> {
    let (mut columns, mut before) = (vec![Vec::new(); schema.fields().len()], 0);
    for batch in batches {
        let [from, to] =
            [rows.start, rows.end].map(|row| row.saturating_sub(before).min(batch.num_rows()));
        before += batch.num_rows();
        for (cells, column) in columns.iter_mut().zip(batch.columns()).filter(|_| from < to) {
            cells.extend(cells_of(&column.slice(from, to - from), precision)?);
        }
    }
    Ok(columns)
}

fn cells_of(column: &ArrayRef, precision: Option<usize>) -> Result<Vec<String>> {
    if let Some(precision) = precision.filter(|_| column.data_type().is_floating()) {
        let cell = |value: Option<f64>| {
            value.map_or("null".to_owned(), |value| format!("{value:.precision$}"))
        };
        return Ok(conform(column, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(cell)
            .collect());
    }
    let formatter = formatter(column)?;
    let cell = |row| match formatter.value(row).to_string() {
        text if text.chars().nth(SHOWN_CHARS).is_none() => printable(&text),
        text => printable(&text.chars().take(SHOWN_CHARS).chain(['…']).collect::<String>()),
    };
    Ok((0..column.len()).map(cell).collect())
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.num_rows();
        let shown = if f.alternate() { rows } else { rows.min(SHOWN_ROWS) };
        match table_text(&self.schema, &self.batches, shown, f.precision()) {
            Ok(table) => f.write_str(&table)?,
            Err(error) => return write!(f, "{rows} rows that cannot be shown: {error}"),
        }
        if shown < rows {
            write!(f, "\n{shown} of {rows} rows")?;
        }
        Ok(())
    }
}

/// An answer's batches, made as they are read: a [`RecordBatchReader`]. An error ends the stream, and
/// `?` makes it keyfold's own [`Error`](crate::Error) again.
pub struct AnswerStream {
    /// Panes that were made before, and come first.
    earlier: std::vec::IntoIter<RecordBatch>,
    rest: Answering,
    dropped: Option<Box<Answer>>,
}

impl AnswerStream {
    pub(super) fn new(rest: Answering) -> Self {
        Self { earlier: Vec::new().into_iter(), rest, dropped: None }
    }

    /// Adds what a stream still owed when it ended: undelivered panes, and dropped rows.
    pub(super) fn ending_stream(self, panes: Vec<RecordBatch>, dropped: Option<Answer>) -> Self {
        Self { earlier: panes.into_iter(), dropped: dropped.map(Box::new), ..self }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.rest.schema().clone()
    }

    /// What the run has done so far.
    pub fn report(&self) -> Report {
        self.rest.report()
    }

    /// As [`Answer::dropped`].
    pub fn dropped(&self) -> Option<&Answer> {
        self.dropped.as_deref()
    }

    /// Reads the batches that are left.
    pub fn into_answer(mut self) -> Result<Answer> {
        let batches = self.earlier.by_ref().chain(self.rest.collect_all()?).collect();
        Ok(Answer { schema: self.schema(), batches, report: self.report(), dropped: self.dropped })
    }
}

impl Iterator for AnswerStream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.earlier.next().map(Ok).or_else(|| Some(self.rest.next()?.map_err(Into::into)))
    }
}

impl RecordBatchReader for AnswerStream {
    fn schema(&self) -> SchemaRef {
        self.schema()
    }
}

impl fmt::Debug for AnswerStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnswerStream").field("schema", self.rest.schema()).finish_non_exhaustive()
    }
}
