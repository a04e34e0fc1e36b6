//! Ordered categories, extension types and intervals, and what state of format 1 means for them.

use std::sync::Arc;

use fastrand::Rng;
use keyfold::arrow::array::{
    ArrayRef, DictionaryArray, Int8Array, IntervalDayTimeArray, IntervalYearMonthArray, RecordBatch,
};
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::{DataType, Field, IntervalDayTime, Schema};
use keyfold::prelude::*;

use crate::state::fixture_path;
use crate::support::*;

const SIZES: [&str; 3] = ["small", "medium", "large"];

/// A batch with the keys `k` and the ordered categories `v`.
fn ordered(categories: ArrayRef, places: Vec<i8>, keys: ArrayRef) -> RecordBatch {
    let values = array(DictionaryArray::new(Int8Array::from(places), categories));
    let field = Field::new("v", values.data_type().clone(), true).with_dict_is_ordered(true);
    let schema = Schema::new(vec![Field::new("k", DataType::Int64, true), field]);
    RecordBatch::try_new(Arc::new(schema), vec![keys, values]).unwrap()
}

#[test]
fn categories_may_come_a_few_at_a_time() -> keyfold::Result<()> {
    for mut rng in (0..10).map(Rng::with_seed) {
        let mut order: Vec<i64> = (0..12).collect();
        rng.shuffle(&mut order);
        let mut listed = vec![0, 11];
        let mut greatest = [0; 3000];
        let mut batch = |_| {
            listed.push(rng.usize(..12));
            listed.sort_unstable();
            listed.dedup();
            let places: Vec<_> = (0..3000).map(|_| rng.usize(..listed.len() - 1)).collect();
            greatest.iter_mut().zip(&places).for_each(|(rank, &at)| *rank = listed[at].max(*rank));
            let categories = ints(listed.iter().map(|&rank| order[rank]));
            ordered(categories, places.into_iter().map(|at| at as i8).collect(), ints(0..3000))
        };
        let batches: Vec<_> = (0..4).map(&mut batch).collect();
        let wanted =
            greatest.iter().enumerate().map(|(key, &rank)| format!("{key} {}", order[rank]));
        let wanted = wanted.collect::<Vec<_>>().join("; ");

        let limited = RunOptions::new().with_memory_limit(1 << 20);
        let question = GroupBy::new(["k"]).aggregate("max", Agg::max("v")).with_options(limited);
        let mut running = question.clone().sorted().start(batches[0].schema())?;
        batches.iter().try_for_each(|batch| running.push(batch))?;
        assert_eq!(shown(&running.finish()?), wanted);
        assert_eq!(shown(&merged(&question, &batches)?), wanted);
        assert_eq!(ask(&question, &batches), wanted);
    }
    Ok(())
}

#[test]
fn an_order_that_batches_leave_open_is_refused_unless_it_is_the_values_own() {
    let batch = |names: [&str; 2]| ordered(texts(names), vec![0], ints([0]));
    let least = GroupBy::all().aggregate("min", Agg::min("v"));
    assert_eq!(ask(&least, &[batch(["b", "c"]), batch(["a", "c"])]), "a");
    refused!(
        run(&least, &[batch(["small", "large"]), batch(["medium", "large"])]),
        SchemaMismatch,
        "\"v\""
    );
}

#[test]
fn format_1_holds_the_categories_that_were_best_as_text() -> keyfold::Result<()> {
    let medium = ordered(texts(SIZES), vec![1], ints([0]));
    let question =
        GroupBy::all().aggregate("max", Agg::max("v")).aggregate("top", Agg::top("v", 3));
    let mut running = question.start(medium.schema())?;
    running.merge_file(fixture_path(1, "categories"))?;
    assert_eq!(shown(&running.snapshot()?), "small [small medium]");
    running.push(&medium)?;
    assert_eq!(shown(&running.finish()?), "medium [medium medium small]");
    Ok(())
}

#[test]
fn a_value_of_format_1_takes_its_place_once_it_is_a_category() -> keyfold::Result<()> {
    let question =
        GroupBy::all().aggregate("max", Agg::max("v")).aggregate("top", Agg::top("v", 3));
    let medium = ordered(texts(["medium", "large"]), vec![0], ints([0]));
    let mut running = question.start(medium.schema())?;
    running.push(&medium)?;
    running.merge_file(fixture_path(1, "categories"))?;
    running.push(&ordered(texts(SIZES), vec![2], ints([0])))?;
    assert_eq!(shown(&running.finish()?), "large [large medium medium]");
    Ok(())
}

#[test]
fn format_1_takes_its_readers_extension_type() -> keyfold::Result<()> {
    let months = Field::new("v", DataType::Int64, true).with_metadata([
        ("ARROW:extension:name", "pandas.period"),
        ("ARROW:extension:metadata", r#"{"freq": "M"}"#),
    ]);
    let question = GroupBy::new(["v"]).aggregate("min", Agg::min("v")).sorted();
    let mut running = question.start(Arc::new(Schema::new(vec![months])))?;
    running.merge_file(fixture_path(1, "extension"))?;
    let answer = running.finish()?;
    assert_eq!(shown(&answer), "734 734; 736 736");
    assert_eq!(answer.schema().field(1).extension_type_name(), Some("pandas.period"));
    Ok(())
}

#[test]
fn format_1_gives_its_decimals_back() -> keyfold::Result<()> {
    let question = GroupBy::all()
        .aggregate("median", Agg::median("v"))
        .aggregate("variance", Agg::variance("v"))
        .aggregate("about", Agg::approx_quantile("v", 1.0));
    let zero = table([("v", cast(&ints([0]), &DataType::Decimal128(9, 2))?)]);
    let mut running = question.start(zero.schema())?;
    running.push(&zero)?;
    running.merge_file(fixture_path(1, "decimals"))?;
    let row = running.finish()?.to_rows()?.remove(0);
    let [median, variance, about] =
        ["median", "variance", "about"].map(|name| row.get(name).unwrap().as_f64().unwrap());
    assert_eq!((median, about), (0.15, 502.0));
    assert!((variance - 63_227.109_166_666_67).abs() < 1e-8, "{variance}");
    Ok(())
}

#[cfg(feature = "time-zones")]
#[test]
fn a_saved_day_keeps_its_date_and_takes_todays_bounds() -> keyfold::Result<()> {
    let days = CalendarWindows::days(1).with_time_zone("America/Vancouver").assume_utc();
    let question = GroupBy::all().window("t", days).aggregate("rows", Agg::count());
    let mut running = question.start(table([("t", times([0]))]).schema())?;
    running.merge_file(fixture_path(1, "zone"))?;
    assert!(
        running.finish()?.to_string().contains("| 2026-12-14T07:00:00 | 2026-12-15T07:00:00 | 1 ")
    );
    Ok(())
}

#[test]
fn intervals_of_every_unit() {
    let day_times = array(IntervalDayTimeArray::from(
        [(1, 0), (0, 90_000_000), (1, 0)]
            .map(|(days, millis)| IntervalDayTime::new(days, millis))
            .to_vec(),
    ));
    assert_eq!(of(Agg::sum("v"), day_times.clone()), "{0 2 90000000000000}");
    assert_eq!(of(Agg::max("v"), day_times.clone()), "{0 0 90000000000000}");
    assert_eq!(of(Agg::mean("v"), day_times.clone()), "{0 0 87600000000000}");
    assert_eq!(
        ask(&count_by_key(), &[table([("k", day_times)])]),
        "{0 1 0} 2; {0 0 90000000000000} 1"
    );

    let months = |months| table([("v", array(IntervalYearMonthArray::from(vec![months, 1])))]);
    let sum = GroupBy::all().aggregate("sum", Agg::sum("v"));
    assert_eq!(shown(&merged(&sum, &[months(2), months(3)]).unwrap()), "{7 0 0}");
    refused!(run(&sum, &[months(i32::MAX)]), Overflow);
}

#[test]
fn a_later_batch_may_differ_in_form_and_width_if_no_value_changes() -> keyfold::Result<()> {
    let batch = |keys, values| table([("k", keys), ("v", values)]);
    let first = batch(texts(["a"]), ints([1]));
    let mut running = GroupBy::new(["k"]).aggregate("sum", Agg::sum("v")).start(first.schema())?;
    let views = cast(&texts(["a", "a"]), &DataType::Utf8View)?;
    running.push_all(&[first.clone(), batch(views.clone(), floats([Some(2.0), None]))])?;
    refused!(
        running.push_all(&[first, batch(views, floats([4.0, 0.5]))]),
        InvalidRow,
        "row 5",
        "\"v\"",
        "0.5",
        "wider"
    );
    assert_eq!(shown(&running.finish()?), "a 3");
    Ok(())
}
