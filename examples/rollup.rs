//! Rolls January up from weekly state files, without reading any flight twice.

mod january;

use std::path::Path;

use january::Outcome;
use keyfold::arrow::array::{AsArray, BooleanArray, RecordBatch};
use keyfold::arrow::compute::filter_record_batch;
use keyfold::arrow::datatypes::{Int64Type, SchemaRef};
use keyfold::prelude::*;

/// A median or a distinct count cannot be worked out from weekly answers, but can from weekly state.
fn question() -> GroupBy {
    GroupBy::new(["carrier"])
        .aggregate("flights", Agg::count())
        .aggregate("median_delay", Agg::median("arr_delay"))
        .aggregate("planes", Agg::count_distinct("tailnum"))
        .sorted()
}

fn week_by_week(schema: &SchemaRef, batches: &[RecordBatch], folder: &Path) -> Outcome<Answer> {
    let file = |week| folder.join(format!("week-{week}.keyfold"));
    for week in 0..5 {
        let mut running = question().start(schema.clone())?;
        for batch in batches {
            let is_this_week =
                BooleanArray::from_unary(batch["day"].as_primitive::<Int64Type>(), |day| {
                    (day - 1) / 7 == week
                });
            running.push(&filter_record_batch(batch, &is_this_week)?)?;
        }
        running.save(file(week))?;
    }
    let mut month = question().start(schema.clone())?;
    (0..5).try_for_each(|week| month.merge_file(file(week)))?;
    Ok(month.finish()?)
}

fn main() -> Outcome {
    let (schema, batches) = january::read()?;
    println!("{}", week_by_week(&schema, &batches, tempfile::tempdir()?.path())?);
    Ok(())
}

#[test]
fn the_roll_up_equals_one_pass() -> Outcome {
    let (schema, batches) = january::read()?;
    let rolled_up = week_by_week(&schema, &batches, tempfile::tempdir()?.path())?;
    assert_eq!(rolled_up.num_rows(), 16);
    assert_eq!(rolled_up.to_rows()?, question().run(schema, &batches)?.to_rows()?);
    Ok(())
}
