//! Folds each day of January once, and then answers new questions from the saved state alone.

mod january;

use std::path::{Path, PathBuf};

use january::Outcome;
use keyfold::arrow::array::{AsArray, BooleanArray, RecordBatch};
use keyfold::arrow::compute::filter_record_batch;
use keyfold::arrow::datatypes::{Int64Type, SchemaRef};
use keyfold::col;
use keyfold::prelude::*;

const ZONE: &str = "America/New_York";

/// A quantile or a distinct count cannot be worked out from daily answers, but can from daily state.
fn save_each_day(
    schema: &SchemaRef,
    batches: &[RecordBatch],
    folder: &Path,
) -> Outcome<Vec<PathBuf>> {
    let daily = GroupBy::new(["origin", "carrier"])
        .window("time_hour", CalendarWindows::days(1).with_time_zone(ZONE))
        .aggregate("p95", Agg::quantile("arr_delay", 0.95))
        .aggregate("miles", Agg::mean("distance"))
        .aggregate("planes", Agg::count_distinct("tailnum"));
    let save = |today: i64| {
        let (mut running, file) =
            (daily.start(schema.clone())?, folder.join(format!("{today}.keyfold")));
        for batch in batches {
            let is_today =
                BooleanArray::from_unary(batch["day"].as_primitive::<Int64Type>(), |day| {
                    day == today
                });
            running.push(&filter_record_batch(batch, &is_today)?)?;
        }
        running.save(&file)?;
        Ok(file)
    };
    (1..=31).map(save).collect()
}

/// None of these is the question that was saved.
fn later_questions() -> [GroupBy; 2] {
    let weeks_at_jfk = GroupBy::all()
        .filter(col("origin").eq("JFK"))
        .window("time_hour", CalendarWindows::weeks(1).with_time_zone(ZONE))
        .aggregate("p99", Agg::quantile("arr_delay", 0.99))
        .aggregate("miles", Agg::sum("distance"));
    let airports_and_total = GroupBy::rollup(["origin"])
        .aggregate("median", Agg::median("arr_delay"))
        .aggregate("planes", Agg::count_distinct("tailnum"));
    [weeks_at_jfk.sorted(), airports_and_total.sorted()]
}

fn main() -> Outcome {
    let ((schema, batches), folder) = (january::read()?, tempfile::tempdir()?);
    let mut month = Aggregator::load(save_each_day(&schema, &batches, folder.path())?)?;
    println!("Loaded {month}");
    for question in later_questions() {
        println!("{:.1}", month.ask(&question)?);
    }
    Ok(())
}

#[test]
fn the_state_answers_as_the_rows_do() -> Outcome {
    let ((schema, batches), folder) = (january::read()?, tempfile::tempdir()?);
    let mut month = Aggregator::load(save_each_day(&schema, &batches, folder.path())?)?;
    for (question, groups) in later_questions().into_iter().zip([5, 4]) {
        let answer = month.ask(&question)?.to_rows()?;
        assert_eq!(answer.len(), groups);
        assert_eq!(answer, question.run(schema.clone(), &batches)?.to_rows()?);
    }
    Ok(())
}
