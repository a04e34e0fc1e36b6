//! State that another program wrote by `docs/state-format.md`: its checksum holds, whatever it says.

use std::sync::Arc;

use keyfold::arrow::array::{ArrayRef, RecordBatch};
use keyfold::arrow::datatypes::{Field, Schema};
use keyfold::arrow::ipc::writer::StreamWriter;
use keyfold::prelude::*;

use crate::support::*;

fn row() -> RecordBatch {
    table([("k", texts(["a"])), ("t", times([3]))])
}

fn start() -> Aggregator {
    count_by_key().window("t", Sessions::with_gap_duration(ms(10))).start(row().schema()).unwrap()
}

/// The state of one row, with changed columns, claiming to stand for `rows`.
fn written(rows: u64, change: impl FnOnce(&mut Vec<ArrayRef>)) -> State {
    let mut running = start();
    running.push(&row()).unwrap();
    let saved = running.state().unwrap().to_batches().unwrap().remove(0);
    let (mut columns, mut metadata) = (saved.columns().to_vec(), saved.schema().metadata().clone());
    change(&mut columns);
    metadata.insert("keyfold.rows".to_owned(), rows.to_string());
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)).with_metadata(metadata));
    let mut stream = StreamWriter::try_new(Vec::new(), &schema).unwrap();
    stream.write(&RecordBatch::try_new(schema, columns).unwrap()).unwrap();
    let mut bytes = stream.into_inner().unwrap();
    bytes.extend(1_u32.to_le_bytes());
    bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes());
    bytes.extend(b"KEYFOLD\n");
    State::from_bytes(bytes).unwrap()
}

#[test]
fn only_what_keeps_to_the_format_is_merged() -> keyfold::Result<()> {
    let mut running = start();
    running.merge(&written(1, |_| {}))?;
    let mut merge = |change: fn(&mut Vec<ArrayRef>)| running.merge(&written(1, change));
    refused!(merge(|columns| columns.truncate(1)), InvalidState, "number of columns");
    refused!(merge(|columns| columns[0] = ints([1])), InvalidState, "Int64");
    refused!(merge(|columns| columns[1] = ints([i64::MAX])), InvalidState, "range of time");
    refused!(merge(|columns| columns[4] = ints([i64::MAX])), InvalidState, "range of time");
    assert_eq!(shown(&running.finish()?), "a 3 13 1");
    Ok(())
}

#[test]
fn a_source_takes_no_more_rows_than_its_limit() -> keyfold::Result<()> {
    let mut running = start();
    running.merge(&written((1 << 40) - 1, |_| {}))?;
    refused!(running.merge(&written(2, |_| {})), TooLarge, "2^40");
    running.push(&row())?;
    refused!(running.push(&row()), TooLarge, "2^40");
    assert_eq!(shown(&running.finish()?), "a 3 13 2");
    Ok(())
}
