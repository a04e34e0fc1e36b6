//! Answers that Apache Beam itself gave, through both APIs. `generate.py` describes the format, and
//! `BEAM_VECTORS` names another file of it.

mod streams;

use std::sync::Arc;
use std::time::Duration;

use keyfold::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray,
};
use keyfold::prelude::*;
use keyfold::window::{PaneInfo, WindowFn};
use serde_json::{Value as Json, json};

fn vectors() -> Vec<Json> {
    let ours = concat!(env!("CARGO_MANIFEST_DIR"), "/beam_vectors/vectors.jsonl");
    let text =
        std::fs::read_to_string(std::env::var_os("BEAM_VECTORS").unwrap_or(ours.into())).unwrap();
    let vectors: Vec<_> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!vectors.is_empty());
    vectors
}

fn window_fn(window: &Json) -> WindowFn {
    let span = |name: &str| Duration::from_millis(window[name].as_u64().unwrap());
    match window["type"].as_str().unwrap() {
        "global" => GlobalWindows.into(),
        "fixed" => FixedWindows::of(span("size")).with_offset(span("offset")).into(),
        "sliding" => SlidingWindows::of(span("size"))
            .every(span("period"))
            .with_offset(span("offset"))
            .into(),
        "sessions" => Sessions::with_gap_duration(span("gap")).into(),
        other => panic!("unknown window {other}"),
    }
}

fn input(vector: &Json) -> impl Iterator<Item = (Option<&str>, i64, i64)> {
    vector["input"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row[0].as_str(), row[1].as_i64().unwrap(), row[2].as_i64().unwrap()))
}

fn check(vector: &Json, mut found: Vec<Json>) {
    found.sort_by_key(|row| (row[0].as_str().map(str::to_owned), row[2].as_i64()));
    assert_eq!(Json::from(found), vector["expected"], "{}", vector["name"]);
}

fn typed<F: CombineFn<i64, Out: Element + Into<Json>>>(
    vector: &Json,
    combiner: F,
) -> keyfold::Result<Vec<Json>> {
    let stamped = input(vector).map(|(key, value, time)| TimestampedValue::of((key, value), time));
    let windowed = Pipeline::new()
        .apply(Create::timestamped(stamped))?
        .apply(WindowInto::of(window_fn(&vector["window"])))?;
    let results = match vector["hot_key_spread"].as_i64() {
        Some(spread) => windowed.apply(Combine::per_key(combiner).with_hot_keys(spread))?,
        None => windowed.apply(Combine::per_key(combiner))?,
    };
    let row = |result: WindowedValue<(Option<String>, F::Out)>| {
        assert_eq!(result.pane(), PaneInfo::ON_TIME_AND_ONLY_FIRING);
        let (window, time) = (result.windows()[0].interval(), result.timestamp().millis());
        let (key, value) = result.into_value();
        json!([
            key,
            value.into(),
            window.map(|w| w.start().millis()),
            window.map(|w| w.end().millis()),
            time
        ])
    };
    Ok(results.collect_windowed()?.into_iter().map(row).collect())
}

#[test]
fn the_typed_api_agrees_with_beam() {
    for vector in vectors() {
        let found = match vector["combiner"].as_str().unwrap() {
            "sum" => typed(&vector, Sum.wrapping()),
            "count" => typed(&vector, Count),
            "min" => typed(&vector, Min),
            "max" => typed(&vector, Max),
            "mean" => typed(&vector, Mean),
            "top3" => typed(&vector, Top::of(3)),
            "count_distinct" => typed(&vector, CountDistinct),
            other => panic!("unknown combiner {other}"),
        };
        check(&vector, found.unwrap());
    }
}

fn as_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::String(text) => json!(text),
        Value::Int(integer) => json!(*integer as i64),
        Value::Float(float) => json!(float),
        Value::Timestamp(time) => json!(time.millis()),
        Value::List(items) => items.iter().map(as_json).collect(),
        other => panic!("unexpected {other:?}"),
    }
}

#[test]
fn the_batch_api_agrees_with_beam() {
    for vector in vectors() {
        let aggregate = match vector["combiner"].as_str().unwrap() {
            "sum" => Agg::sum("value").wrapping(),
            "count" => Agg::count(),
            "min" => Agg::min("value"),
            "max" => Agg::max("value"),
            "mean" => Agg::mean("value"),
            "top3" => Agg::top("value", 3),
            "count_distinct" => Agg::count_distinct("value"),
            other => panic!("unknown combiner {other}"),
        };
        let columns: [(_, ArrayRef); 3] = [
            ("key", Arc::new(StringArray::from_iter(input(&vector).map(|row| row.0)))),
            ("value", Arc::new(Int64Array::from_iter_values(input(&vector).map(|row| row.1)))),
            (
                "time",
                Arc::new(TimestampMillisecondArray::from_iter_values(
                    input(&vector).map(|row| row.2),
                )),
            ),
        ];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let question = GroupBy::new(["key"])
            .window("time", window_fn(&vector["window"]))
            .aggregate("result", aggregate);
        let question =
            vector["hot_key_spread"].as_i64().into_iter().fold(question, GroupBy::with_hot_keys);
        let row = |row: &Row| {
            let [key, result, start, end] = ["key", "result", "window_start", "window_end"]
                .map(|name| row.get(name).map_or(Json::Null, as_json));
            let time = end.as_i64().map_or(Timestamp::END_OF_GLOBAL_WINDOW.millis(), |end| end - 1);
            json!([key, result, start, end, time])
        };
        check(
            &vector,
            question
                .run(batch.schema(), &[batch])
                .unwrap()
                .to_rows()
                .unwrap()
                .iter()
                .map(row)
                .collect(),
        );
    }
}
