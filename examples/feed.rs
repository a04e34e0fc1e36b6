//! Replays January's flights as a feed. A flight is reported when it leaves, and counts in the hour
//! that it was due to leave in, so one that is delayed comes late.

mod january;

use std::time::Duration;

use january::Outcome;
use keyfold::arrow::array::{AsArray, Int64Array, RecordBatch};
use keyfold::arrow::compute::{concat_batches, sort_to_indices, take_record_batch};
use keyfold::arrow::datatypes::{Int64Type, TimestampSecondType};
use keyfold::col;
use keyfold::prelude::*;

const HOUR: Duration = Duration::from_secs(3600);

fn in_order_of_leaving() -> Outcome<RecordBatch> {
    let (schema, batches) = january::read()?;
    let all = concat_batches(&schema, &batches)?;
    let hours = all["time_hour"].as_primitive::<TimestampSecondType>();
    let [minutes, delays] =
        ["minute", "dep_delay"].map(|name| all[name].as_primitive::<Int64Type>());
    let left = |row| hours.value(row) + 60 * (minutes.value(row) + delays.value(row));
    let times = Int64Array::from_iter_values((0..all.num_rows()).map(left));
    Ok(take_record_batch(&all, &sort_to_indices(&times, None, None)?)?)
}

/// Returns how many flights were dropped.
fn replay(mut show: impl FnMut(Answer)) -> Outcome<u64> {
    let flights = in_order_of_leaving()?;
    let mut stream = GroupBy::new(["origin"])
        .filter(!col("dep_delay").is_null())
        .window("time_hour", FixedWindows::of(HOUR))
        .with_panes(Panes::new().with_allowed_lateness(3 * HOUR))
        .aggregate("flights", Agg::count())
        .aggregate("delay", Agg::mean("dep_delay"))
        .sorted()
        .start(flights.schema())?;
    for start in (0..flights.num_rows()).step_by(50) {
        stream.push(&flights.slice(start, 50.min(flights.num_rows() - start)))?;
        show(stream.advance_with_delay(HOUR)?);
    }
    let dropped = stream.dropped_rows();
    show(stream.finish()?);
    Ok(dropped)
}

fn main() -> Outcome {
    let mut answers = Vec::new();
    let dropped = replay(|panes| answers.push(panes))?;
    answers
        .iter()
        .filter(|panes| panes.num_rows() > 0)
        .take(6)
        .for_each(|panes| println!("{panes:.1}"));
    println!(
        "… {} panes in all; {dropped} flights came too late",
        answers.iter().map(Answer::num_rows).sum::<usize>()
    );
    Ok(())
}

#[test]
fn each_flight_that_left_is_in_its_hours_last_pane_or_was_dropped() -> Outcome {
    let mut last = std::collections::BTreeMap::new();
    let dropped = replay(|panes| {
        for row in panes.to_rows().unwrap() {
            let Some(&Value::Int(flights)) = row.get("flights") else { panic!("{row:?}") };
            last.insert(
                format!("{:?}", (row.get("origin"), row.get("window_start"))),
                flights as u64,
            );
        }
    })?;
    assert!(dropped > 0);
    assert_eq!(last.values().sum::<u64>() + dropped, 26_483);
    Ok(())
}
