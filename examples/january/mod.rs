//! The flights that left New York in January 2013. `data/README.md` has the credit.

use std::error::Error;
use std::fs::File;
use std::sync::Arc;

use keyfold::arrow::array::RecordBatch;
use keyfold::arrow::csv::ReaderBuilder;
use keyfold::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const COLUMNS: &str = "year month day dep_time sched_dep_time dep_delay arr_time sched_arr_time \
                       arr_delay carrier flight tailnum origin dest air_time distance hour minute time_hour";

pub fn read() -> Outcome<(SchemaRef, Vec<RecordBatch>)> {
    let field = |name| {
        let data_type = match name {
            "carrier" | "tailnum" | "origin" | "dest" => DataType::Utf8,
            "time_hour" => DataType::Timestamp(TimeUnit::Second, Some("+00:00".into())),
            _ => DataType::Int64,
        };
        Field::new(name, data_type, true)
    };
    let schema = Arc::new(Schema::new(COLUMNS.split(' ').map(field).collect::<Vec<_>>()));
    let file = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/data/flights-2013-01.csv"))?;
    let reader = ReaderBuilder::new(schema.clone())
        .with_header(true)
        .with_null_regex(regex::Regex::new("^NA$")?);
    Ok((schema, reader.with_batch_size(8192).build(file)?.collect::<Result<_, _>>()?))
}
