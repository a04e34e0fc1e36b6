//! Scripts of rows and watermarks, with the panes that the runner code of Beam's Java SDK gave.
//!
//! A script's values are distinct bits, so a pane's sum names its rows.

use std::sync::Arc;
use std::time::Duration;

use keyfold::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray,
};
use keyfold::prelude::*;
use keyfold::testing::TestStream;
use keyfold::window::{Timing, WindowFn};
use serde_json::{Value as Json, from_value, json};

type Event = (Option<String>, i64, i64);
/// Its key, start, end, index, timing and sum.
type Pane = (Option<String>, i64, i64, i64, String, i64);

fn scripts() -> Vec<Json> {
    let all: Vec<Json> = include_str!("streams.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(all.len(), 150);
    all
}

fn ms(count: &Json) -> Duration {
    Duration::from_millis(count.as_u64().unwrap())
}

fn rules(script: &Json) -> (WindowFn, Panes) {
    let length = |name: &str| ms(&script["window"][name]);
    let windows = match script["window"]["type"].as_str().unwrap() {
        "fixed" => FixedWindows::of(length("size")).with_offset(length("offset")).into(),
        "sliding" => SlidingWindows::of(length("size"))
            .every(length("period"))
            .with_offset(length("offset"))
            .into(),
        _ => Sessions::with_gap_duration(length("gap")).into(),
    };
    let panes = Panes::new().with_allowed_lateness(ms(&script["lateness"]));
    (windows, if script["mode"] == "discarding" { panes.discarding() } else { panes })
}

fn batch(events: &[Event]) -> RecordBatch {
    let columns: [(_, ArrayRef, _); 3] = [
        (
            "key",
            Arc::new(StringArray::from_iter(events.iter().map(|event| event.0.as_ref()))),
            true,
        ),
        ("value", Arc::new(Int64Array::from_iter_values(events.iter().map(|event| event.1))), true),
        (
            "time",
            Arc::new(TimestampMillisecondArray::from_iter_values(
                events.iter().map(|event| event.2),
            )),
            true,
        ),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn plain(answer: keyfold::Result<Answer>) -> Json {
    let cell = |(_, value): (&str, &Value)| match value {
        Value::Int(number) => json!(*number as i64),
        Value::Timestamp(time) => json!(time.millis()),
        Value::String(text) => json!(text),
        _ => Json::Null,
    };
    answer
        .unwrap()
        .to_rows()
        .unwrap()
        .iter()
        .map(|row| Json::from_iter(row.iter().map(cell)))
        .collect()
}

#[test]
fn an_aggregator_gives_beams_panes_whether_or_not_it_is_restored() -> keyfold::Result<()> {
    for (script, restores) in scripts().iter().flat_map(|script| [(script, false), (script, true)])
    {
        let ((windows, panes), name) = (rules(script), &script["name"]);
        let question =
            GroupBy::new(["key"]).window("time", windows).with_panes(panes.keep_dropped());
        let start = || {
            question.clone().aggregate("sum", Agg::sum("value")).sorted().start(batch(&[]).schema())
        };
        let (mut stream, mut missed) = (start()?, 0);
        let (last, steps) = script["steps"].as_array().unwrap().split_last().unwrap();
        for step in steps {
            if let Some(rows) = step.get("push") {
                stream.push(&batch(&from_value::<Vec<Event>>(rows.clone()).unwrap()))?;
                let dropped = step["dropped"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|row| rows[row.as_u64().unwrap() as usize].clone());
                assert_eq!(plain(stream.take_dropped()), Json::from_iter(dropped), "{name}");
                missed += step["missed_windows"].as_u64().unwrap();
                assert_eq!(stream.missed_windows(), missed, "{name}");
            } else {
                let panes = match step["advance"].as_i64() {
                    Some(watermark) => stream.advance(watermark),
                    None => stream.advance_with_delay(ms(&step["delay"])),
                };
                assert_eq!(plain(panes), step["panes"], "{name}");
                assert_eq!(stream.watermark(), step["watermark"].as_i64(), "{name}");
            }
            if restores {
                let state = stream.state()?;
                assert!(step["holds_state"] != false || state.to_batches()?.is_empty(), "{name}");
                stream = start()?;
                stream.merge(&state)?;
            }
        }
        assert_eq!(plain(stream.finish()), last["panes"], "{name}");
    }
    Ok(())
}

#[test]
fn a_pipeline_gives_them_too() -> keyfold::Result<()> {
    for script in scripts() {
        let (mut stream, mut expected) = (TestStream::create(), Vec::<Pane>::new());
        for step in script["steps"].as_array().unwrap() {
            let events: Vec<Event> = from_value(step["push"].clone()).unwrap_or_default();
            stream = stream.add_elements(
                events
                    .into_iter()
                    .map(|(key, value, time)| TimestampedValue::of((key, value), time)),
            );
            stream = step["watermark"]
                .as_i64()
                .into_iter()
                .fold(stream, TestStream::advance_watermark_to);
            expected.extend(from_value::<Vec<Pane>>(step["panes"].clone()).unwrap_or_default());
        }
        let (windows, panes) = rules(&script);
        let windowed =
            Pipeline::new().apply(stream)?.apply(WindowInto::of(windows).with_panes(panes))?;
        let pane = |each: WindowedValue<(Option<String>, i64)>| {
            let (window, info) = (each.windows()[0].interval().unwrap(), each.pane());
            let timing = if info.timing() == Timing::Late { "late" } else { "on_time" };
            let (key, sum) = each.into_value();
            (
                key,
                window.start().millis(),
                window.end().millis(),
                info.index(),
                timing.to_owned(),
                sum,
            )
        };
        let mut found = Vec::from_iter(
            windowed.apply(Combine::per_key(Sum))?.collect_windowed()?.into_iter().map(pane),
        );
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{}", script["name"]);
    }
    Ok(())
}
