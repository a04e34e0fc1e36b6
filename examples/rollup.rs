//! Puts each day of January into a store as it arrives, with the mishaps of a real month: a job that is
//! retried, a metric that is added halfway, and an airline that must be erased. It then answers new
//! questions from the store alone. It needs the crate `tempfile`.

mod january;

use std::path::Path;

use january::Outcome;
use keyfold::Store;
use keyfold::arrow::array::{AsArray, BooleanArray, Date32Array, RecordBatch, Scalar};
use keyfold::arrow::compute::filter_record_batch;
use keyfold::arrow::datatypes::Int64Type;
use keyfold::prelude::*;

const ZONE: &str = "America/New_York";
/// The first day whose part has the count of planes.
const PLANES_FROM: i64 = 18;

fn rows_of(today: i64, month: &[RecordBatch]) -> Outcome<Vec<RecordBatch>> {
    let of_today = |batch: &RecordBatch| {
        let days = batch["day"].as_primitive::<Int64Type>();
        filter_record_batch(batch, &BooleanArray::from_unary(days, |day| day == today))
    };
    Ok(month.iter().map(of_today).collect::<Result<_, _>>()?)
}

/// A quantile or a distinct count cannot be worked out from daily answers, but can from daily state.
fn fill(folder: &Path, month: &[RecordBatch]) -> Outcome<Store> {
    let daily = GroupBy::new(["origin", "carrier"])
        .window("time_hour", CalendarWindows::days(1).with_time_zone(ZONE))
        .aggregate("p95", Agg::quantile("arr_delay", 0.95))
        .aggregate("miles", Agg::mean("distance"));
    let with_planes = daily.clone().aggregate("planes", Agg::count_distinct("tailnum"));
    // The 9th is delivered twice, which counts it once.
    for day in (1..=31).chain([9]) {
        let question = if day < PLANES_FROM { &daily } else { &with_planes };
        let store = Store::new(folder, question.clone());
        store.put(&format!("2013-01-{day:02}"), &rows_of(day, month)?)?;
    }
    let store = Store::open(folder);
    store.erase(col("carrier").eq("HA"))?;
    Ok(store)
}

fn weeks_at_jfk() -> GroupBy {
    GroupBy::all()
        .filter(col("origin").eq("JFK"))
        .window("time_hour", CalendarWindows::weeks(1).with_time_zone(ZONE))
        .aggregate("p99", Agg::quantile("arr_delay", 0.99))
        .aggregate("worst", Agg::max("arr_delay"))
        .aggregate("miles", Agg::sum("distance"))
        .sorted()
}

fn planes_by_airport() -> GroupBy {
    GroupBy::rollup(["origin"])
        .aggregate("planes", Agg::count_distinct("tailnum"))
        .aggregate("airlines", Agg::count_distinct("carrier"))
        .sorted()
}

/// The last 14 days. Dates are local to the saved windows.
fn of_the_last_fortnight(question: GroupBy) -> GroupBy {
    const NEW_YEARS_EVE: i32 = 15_705;
    let january = |day: i64| Scalar::new(Date32Array::from(vec![NEW_YEARS_EVE + day as i32]));
    question.between(january(PLANES_FROM), january(32))
}

fn main() -> Outcome {
    let folder = tempfile::tempdir()?;
    let store = fill(folder.path(), &january::read()?.1)?;
    println!("{:.1}", store.ask(&weeks_at_jfk())?);
    println!("{}", store.ask(&of_the_last_fortnight(planes_by_airport()))?);
    if let Err(refusal) = store.ask(&planes_by_airport()) {
        println!("Planes are not known for the whole month: {refusal}");
    }
    Ok(())
}

#[test]
fn the_store_answers_as_the_rows_do() -> Outcome {
    let ((schema, month), folder) = (january::read()?, tempfile::tempdir()?);
    let store = fill(folder.path(), &month)?;
    let of_rows = |question: GroupBy| {
        question.filter(col("carrier").ne("HA")).run(schema.clone(), &month)?.to_rows()
    };
    let weeks = store.ask(&weeks_at_jfk())?.to_rows()?;
    assert_eq!((weeks.len(), &weeks), (5, &of_rows(weeks_at_jfk())?));
    let planes = store.ask(&of_the_last_fortnight(planes_by_airport()))?.to_rows()?;
    assert_eq!(
        (planes.len(), &planes),
        (4, &of_rows(planes_by_airport().filter(col("day").ge(PLANES_FROM)))?)
    );
    assert!(
        store
            .ask(&planes_by_airport())
            .is_err_and(|refusal| refusal.to_string().contains("2013-01-17"))
    );
    Ok(())
}
