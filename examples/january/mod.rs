//! The flights that left New York in January 2013. `data/README.md` has the credit.

use std::error::Error;
use std::sync::Arc;

use keyfold::arrow::array::{RecordBatch, StringArray};
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The file has no quotes, so it is split by hand, and the examples need no crate but keyfold. For other
/// files, use `arrow-csv`.
pub fn read() -> Outcome<(SchemaRef, Vec<RecordBatch>)> {
    let text = include_str!("../../data/flights-2013-01.csv");
    let lines: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
    let (names, rows) = lines.split_first().ok_or("the file is empty")?;
    let schema = Arc::new(Schema::new(Vec::from_iter(names.iter().copied().map(field))));
    let batch = |rows: &[Vec<&str>]| {
        let columns = schema.fields().iter().enumerate().map(|(place, field)| {
            let cells = rows.iter().map(|row| row.get(place).copied().filter(|&cell| cell != "NA"));
            cast(&cells.collect::<StringArray>(), field.data_type())
        });
        RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
    };
    Ok((schema.clone(), rows.chunks(8192).map(batch).collect::<Result<_, _>>()?))
}

fn field(name: &str) -> Field {
    let data_type = match name {
        "carrier" | "tailnum" | "origin" | "dest" => DataType::Utf8,
        "time_hour" => DataType::Timestamp(TimeUnit::Second, Some("+00:00".into())),
        _ => DataType::Int64,
    };
    Field::new(name, data_type, true)
}
