//! State that another program wrote by `docs/state-format.md`: its checksum holds, whatever it says.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use keyfold::arrow::array::{ArrayRef, RecordBatch};
use keyfold::arrow::datatypes::{Field, Schema};
use keyfold::arrow::ipc::writer::StreamWriter;
use keyfold::prelude::*;

use crate::sealing::{sealed, unsealed};
use crate::support::*;

fn row() -> RecordBatch {
    table([("k", texts(["a"])), ("t", times([3]))])
}

fn start() -> Aggregator {
    count_by_key().window("t", Sessions::with_gap_duration(ms(10))).start(row().schema()).unwrap()
}

/// Some state's first batch, changed and written anew, with the trailer of format 1.
pub fn rewritten(
    state: &State,
    change: impl FnOnce(&mut Vec<ArrayRef>, &mut HashMap<String, String>),
) -> State {
    let saved = state.to_batches().unwrap().remove(0);
    let (mut columns, mut metadata) =
        (saved.columns().to_vec(), saved.schema().metadata().clone().into());
    change(&mut columns, &mut metadata);
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)).with_metadata(metadata));
    let mut stream = StreamWriter::try_new(Vec::new(), &schema).unwrap();
    stream.write(&RecordBatch::try_new(schema, columns).unwrap()).unwrap();
    State::from_bytes(sealed(&stream.into_inner().unwrap(), 1)).unwrap()
}

/// For aggregates that both formats save alike. `question` may change its text.
pub fn in_first_format(state: &State, question: impl FnOnce(String) -> String) -> State {
    rewritten(state, |_, metadata| {
        metadata.retain(|key, _| !["keyfold.data", "keyfold.input"].contains(&key.as_str()));
        metadata.insert("keyfold.version".to_owned(), "1".to_owned());
        let text = metadata.get_mut("keyfold.question").unwrap();
        *text = question(text.clone());
    })
}

/// For aggregates that both formats save alike. `change` is given its question's record.
pub fn in_second_format(state: &State, change: impl FnOnce(&mut serde_json::Value)) -> State {
    rewritten(state, |_, metadata| {
        let mut record = serde_json::from_str(&metadata["keyfold.data"]).unwrap();
        change(&mut record);
        metadata.insert("keyfold.data".to_owned(), record.to_string());
        metadata.insert("keyfold.version".to_owned(), "2".to_owned());
    })
}

/// The state of one row, with changed columns, claiming to stand for `rows`.
fn written(rows: u64, change: impl FnOnce(&mut Vec<ArrayRef>)) -> State {
    static NEXT_RUN: AtomicU64 = AtomicU64::new(0);
    let mut running = start();
    running.push(&row()).unwrap();
    rewritten(&running.state().unwrap(), |columns, metadata| {
        change(columns);
        metadata.insert("keyfold.rows".to_owned(), rows.to_string());
        let runs = format!("[[[], [[{}, 0, 0, {rows}]]]]", NEXT_RUN.fetch_add(1, Relaxed));
        metadata.insert("keyfold.runs".to_owned(), runs);
    })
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

#[test]
fn a_run_of_a_source_past_the_last_is_refused() {
    let of_source = |source: u32| {
        rewritten(&written(1, |_| {}), |_, metadata| {
            metadata.insert("keyfold.runs".to_owned(), format!("[[[], [[1, {source}, 0, 1]]]]"));
        })
    };
    assert!(start().merge(&of_source((1 << 24) - 1)).is_ok());
    refused!(start().merge(&of_source(1 << 24)), InvalidState, "no source has");
}

#[test]
fn a_buffer_that_claims_too_much_is_refused_unread() -> keyfold::Result<()> {
    const LZ4_MAGIC: [u8; 4] = [4, 0x22, 0x4d, 0x18];
    let batch = table([("v", ints((0..60_000).map(|n| n * 7919 % 60_013)))]);
    let question = GroupBy::all().aggregate("median", Agg::median("v"));
    let mut running = question.start(batch.schema())?;
    running.push(&batch)?;
    let state = running.state()?;
    let claiming = |claim: i64| {
        let mut bytes = unsealed(state.as_bytes()).0.to_vec();
        let honest = [&480_000_i64.to_le_bytes()[..], &LZ4_MAGIC].concat();
        let place = bytes.windows(honest.len()).position(|bytes| bytes == honest).unwrap();
        bytes[place..place + 8].copy_from_slice(&claim.to_le_bytes());
        State::from_bytes(sealed(&bytes, 3)).unwrap()
    };
    question.load([claiming(480_000)])?;
    for claim in [1 << 40, i64::MAX, -2] {
        refused!(question.load([claiming(claim)]), InvalidState, "claims more bytes");
    }
    let limited = question.with_options(RunOptions::new().with_memory_limit(1 << 20));
    refused!(limited.load([claiming(20 << 20)]), MemoryLimit);
    Ok(())
}
