//! Short ways to write tables and to read answers.

use std::sync::Arc;
use std::time::Duration;

use keyfold::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMillisecondArray,
};
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::{DataType, Int64Type};
use keyfold::prelude::*;

/// A zone whose clocks change, if named zones are built in.
pub const LOCAL_ZONE: &str =
    if cfg!(feature = "time-zones") { "America/New_York" } else { "-05:00" };

pub fn ints(values: impl IntoIterator<Item: Into<Option<i64>>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Int64Array>())
}

pub fn floats(values: impl IntoIterator<Item: Into<Option<f64>>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Float64Array>())
}

pub fn texts(values: impl IntoIterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub fn times(values: impl IntoIterator<Item: Into<Option<i64>>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<TimestampMillisecondArray>())
}

pub fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .unwrap()
}

pub fn run(question: &GroupBy, batches: &[RecordBatch]) -> keyfold::Result<Answer> {
    question.clone().sorted().run(batches[0].schema(), batches)
}

/// One column of an answer, whose times are their ticks.
pub fn integers(answer: &Answer, name: &str) -> Vec<i64> {
    let column = cast(&answer.to_batch().unwrap()[name], &DataType::Int64).unwrap();
    column.as_primitive::<Int64Type>().values().to_vec()
}

pub fn as_type(column: &ArrayRef, data_type: &DataType) -> ArrayRef {
    cast(column, data_type).unwrap()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}"),
        Value::Decimal(digits, scale) => format!("{digits}e-{scale}"),
        Value::String(value) => value.clone(),
        Value::Timestamp(time) => time.millis().to_string(),
        Value::List(items) => format!("[{}]", items.iter().map(text).collect::<Vec<_>>().join(" ")),
        Value::Row(row) => format!(
            "{{{}}}",
            row.iter().map(|(_, value)| text(value)).collect::<Vec<_>>().join(" ")
        ),
        other => format!("{other:?}"),
    }
}

/// Cells apart by spaces, and rows by semicolons.
pub fn shown(answer: &Answer) -> String {
    let line = |row: &Row| row.iter().map(|(_, value)| text(value)).collect::<Vec<_>>().join(" ");
    answer.to_rows().unwrap().iter().map(line).collect::<Vec<_>>().join("; ")
}

#[track_caller]
pub fn ask(question: &GroupBy, batches: &[RecordBatch]) -> String {
    shown(&run(question, batches).unwrap())
}

/// One aggregate over all of a column named `v`.
#[track_caller]
pub fn of(aggregate: Agg, values: ArrayRef) -> String {
    ask(&GroupBy::all().aggregate("result", aggregate), &[table([("v", values)])])
}

pub fn count_by_key() -> GroupBy {
    GroupBy::new(["k"]).aggregate("rows", Agg::count())
}

pub fn state_of(question: &GroupBy, batch: &RecordBatch) -> State {
    let mut running = question.start_inferred(batch.schema()).unwrap();
    running.push(batch).unwrap();
    running.state().unwrap()
}

/// The answer from one saved state a batch.
pub fn merged(question: &GroupBy, batches: &[RecordBatch]) -> keyfold::Result<Answer> {
    let start = || question.clone().sorted().start(batches[0].schema());
    let mut all = start()?;
    for batch in batches {
        let mut part = start()?;
        part.push(batch)?;
        all.merge(&part.state()?)?;
    }
    all.finish()
}

/// Asserts that a result is an error of this variant, whose message has these words.
macro_rules! refused {
    ($result:expr, $variant:ident $(, $words:expr)*) => {{
        let error = $result.map(drop).expect_err("it should be refused");
        assert!(matches!(error.cause(), keyfold::Error::$variant { .. }), "{error:?}");
        $(assert!(error.to_string().contains($words), "{error}");)*
    }};
}
pub(crate) use refused;
