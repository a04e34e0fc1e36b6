//! Checks of record batches, which print the rows that differ.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;

use super::pairing::{Parts, checked_tolerance, unpaired};
use super::subject::{LISTED, Subject, failed};
use crate::batch::{Answer, table_text};
use crate::coder::{Value, rows_of};
use crate::column::{batch, check_convertible, find_in, plain_field, read_as};
use crate::error::Result;

/// Record batches, in one of the forms that [`assert_that`](super::assert_that) takes. It is not
/// exported, so that nothing else can implement it.
pub trait Batches {
    fn batches(&self) -> &[RecordBatch];
}

impl Batches for RecordBatch {
    fn batches(&self) -> &[RecordBatch] {
        std::slice::from_ref(self)
    }
}

impl Batches for Answer {
    fn batches(&self) -> &[RecordBatch] {
        self.batches()
    }
}

impl Batches for [RecordBatch] {
    fn batches(&self) -> &[RecordBatch] {
        self
    }
}

impl<const N: usize> Batches for [RecordBatch; N] {
    fn batches(&self) -> &[RecordBatch] {
        self
    }
}

impl Batches for Vec<RecordBatch> {
    fn batches(&self) -> &[RecordBatch] {
        self
    }
}

impl<B: Batches + ?Sized> Subject for B {
    type Assertion<'a>
        = BatchAssertion<'a>
    where
        B: 'a;

    fn assertion(&self) -> BatchAssertion<'_> {
        BatchAssertion { found: self.batches(), tolerance: 0.0 }
    }
}

/// What [`assert_that`](super::assert_that) gives for an [`Answer`], a batch, or several.
///
/// Columns are matched by name and read as the expected ones' types, so a count may be expected as
/// Int32. NaN equals NaN.
///
/// ```
/// use keyfold::arrow::array::record_batch;
/// use keyfold::prelude::*;
/// use keyfold::testing::assert_that;
///
/// let sales = record_batch!(("city", Utf8, ["Oslo", "Rome", "Oslo"]), ("price", Float64, [0.1, 1.0, 0.2]))?;
/// let answer = GroupBy::new(["city"]).aggregate("total", Agg::sum("price")).run(sales.schema(), &[sales])?;
/// let expected = record_batch!(("city", Utf8, ["Rome", "Oslo"]), ("total", Float64, [1.0, 0.3]))?;
/// assert_that(&answer).within(1e-12).contains_in_any_order(&expected)?;
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "nothing is checked until a method such as `contains_in_any_order` is called"]
pub struct BatchAssertion<'a> {
    found: &'a [RecordBatch],
    tolerance: f64,
}

impl BatchAssertion<'_> {
    /// Lets floats differ as [`Assertion::within`](super::Assertion::within) does.
    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Checks for exactly the rows of an answer, a batch or several, each as often as it is given.
    ///
    /// # Errors
    /// [`Error::Assertion`](crate::Error::Assertion), with tables of the rows that are missing and extra.
    pub fn contains_in_any_order(self, expected: &(impl Batches + ?Sized)) -> Result<()> {
        self.compare(expected.batches(), unpaired)
    }

    /// As [`contains_in_any_order`](Self::contains_in_any_order), with each row in its place.
    pub fn contains_in_order(self, expected: &(impl Batches + ?Sized)) -> Result<()> {
        self.compare(expected.batches(), |expected, found, tolerance| {
            let differs = |&row: &usize| {
                expected.get(row).zip(found.get(row)).is_none_or(|(a, b)| !a.is_near(b, tolerance))
            };
            [expected, found].map(|rows| (0..rows.len()).filter(differs).collect())
        })
    }

    /// Checks that there are no rows.
    pub fn is_empty(self) -> Result<()> {
        self.compare(&[], unpaired)
    }

    fn compare(
        self,
        expected: &[RecordBatch],
        unpaired: impl Fn(&[Parts], &[Parts], f64) -> [Vec<usize>; 2],
    ) -> Result<()> {
        let tolerance = checked_tolerance(self.tolerance)?;
        let Some(first) = expected.first().or(self.found.first()) else { return Ok(()) };
        let fields =
            first.schema_ref().fields().iter().map(|field| plain_field(field).with_nullable(true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let (expected, found) = (Table::new(expected, &schema)?, Table::new(self.found, &schema)?);
        let [missing, extra] = unpaired(&expected.rows, &found.rows, tolerance);
        if missing.is_empty() && extra.is_empty() {
            return Ok(());
        }
        let (missing, extra) = (expected.listed(&missing)?, found.listed(&extra)?);
        Err(failed(format!("the batches differ\nmissing {missing}\nextra {extra}")))
    }
}

/// Batches in one schema, and their rows.
struct Table {
    batches: Vec<RecordBatch>,
    /// Each row's batch, and its place in that.
    places: Vec<(usize, usize)>,
    rows: Vec<Parts>,
}

impl Table {
    fn new(given: &[RecordBatch], schema: &SchemaRef) -> Result<Self> {
        let mut table = Self { batches: Vec::new(), places: Vec::new(), rows: Vec::new() };
        for (number, each) in given.iter().enumerate() {
            let columns = columns_as(each, schema)
                .map_err(|error| failed(format!("the columns differ: {error}")))?;
            let rows = rows_of(schema.fields(), &columns, each.num_rows())?;
            table.places.extend((0..rows.len()).map(|row| (number, row)));
            table.rows.extend(rows.into_iter().map(|row| Parts::of(&Value::Row(row))));
            table.batches.push(batch(schema.clone(), columns, each.num_rows())?);
        }
        Ok(table)
    }

    /// A count of these rows, and a table of the first few.
    fn listed(&self, rows: &[usize]) -> Result<String> {
        let first = &rows[..rows.len().min(LISTED)];
        if first.is_empty() {
            return Ok("(0)".to_owned());
        }
        let places = Vec::from_iter(first.iter().map(|&row| self.places[row]));
        let shown = interleave_record_batch(&Vec::from_iter(&self.batches), &places)?;
        Ok(format!(
            "({}), from rows {first:?}:\n{}",
            rows.len(),
            table_text(&shown.schema(), &[shown], first.len(), None)?
        ))
    }
}

fn columns_as(given: &RecordBatch, schema: &Schema) -> Result<Vec<ArrayRef>> {
    for field in given.schema_ref().fields() {
        find_in("expected batch", schema, field.name())?;
    }
    let columns = schema.fields().iter().map(|wanted| {
        let column = given.column(find_in("batch", given.schema_ref(), wanted.name())?.0);
        check_convertible(wanted.name(), column.data_type(), wanted.data_type())?;
        read_as(wanted.name(), column, wanted.data_type())
    });
    columns.collect()
}
