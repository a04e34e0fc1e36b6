//! Conditions and typed answers, as Rust writes them. Python's tests hold comparisons to exact ones.

use chrono::NaiveDate;
use keyfold::arrow::array::{Date32Array, RecordBatchIterator};
use keyfold::prelude::*;

use crate::support::*;

#[derive(Debug, Element, PartialEq)]
struct Day {
    rows: u8,
    k: NaiveDate,
}

#[test]
fn a_reader_is_filtered_and_its_answer_read_by_name() -> keyfold::Result<()> {
    let batch =
        table([("k", array(Date32Array::from(vec![Some(0), Some(1), Some(1), Some(2), None])))]);
    let reader =
        || RecordBatchIterator::new([Ok(batch.clone()), Ok(batch.clone())], batch.schema());
    let day = NaiveDate::from_epoch_days(1).unwrap();
    let answer =
        count_by_key().filter(col("k").ge(day)).filter(col("k").le(day)).run_reader(reader())?;
    assert_eq!(answer.rows::<Day>()?, [Day { rows: 4, k: day }]);
    assert_eq!(answer.rows::<Row>()?, answer.to_rows()?);
    refused!(count_by_key().run_reader(reader())?.rows::<Day>(), InvalidRow, "no `Option`");
    refused!(answer.rows::<(String, i64)>(), UnsupportedType, "\"k\"");
    Ok(())
}

#[test]
fn a_condition_that_cannot_be_made_is_refused_at_the_start() {
    let rows = [table([("k", ints([1]))])];
    let ask = |condition| run(&count_by_key().filter(condition), &rows);
    refused!(ask((0..100_000).fold(col("k").eq(1), |inner, _| !inner)), InvalidArgument, "nested");
    refused!(ask(col("k").eq(vec![1])), InvalidArgument, "cannot be compared");
    refused!(ask(col("k").is_in([col("k")])), InvalidArgument, "not the column");
    refused!(
        run(&GroupBy::all().aggregate("r", Agg::sum("k").skip_nulls(false)), &rows),
        InvalidArgument,
        "skip_nulls"
    );
}

#[test]
fn your_own_code_never_meets_a_rejected_row() {
    let rows = [table([("k", ints([4, 0, 2, 2, 1]))])];
    let inverses = keyfold::combine::over(|k: &i64| 4 / k, Sum);
    let question =
        GroupBy::all().filter(col("k").ne(0)).aggregate("r", Agg::custom(["k"], inverses));
    assert_eq!(ask(&question, &rows), "9");
}

#[test]
fn a_number_means_what_it_prints_as() -> keyfold::Result<()> {
    use keyfold::arrow::array::{Decimal128Array, Float32Array};
    let cents = Decimal128Array::from(vec![5, 6, 7]).with_precision_and_scale(15, 2)?;
    let rows = [table([
        ("discount", array(cents)),
        ("narrow", array(Float32Array::from(vec![0.7, 0.1, f32::INFINITY]))),
        ("wide", floats([0.7, 0.1, 0.0])),
    ])];
    let count = |test| ask(&GroupBy::all().filter(test).aggregate("n", Agg::count()), &rows);
    assert_eq!(count(col("discount").ge(0.05) & col("discount").le(0.07)), "3");
    assert_eq!(count(col("discount").is_in([0.05_f32, 0.07])), "2");
    assert_eq!(count(col("narrow").eq(0.7)), "1");
    assert_eq!(count(col("wide").eq(0.7_f32)), "1");
    assert_eq!(count(col("narrow").gt(1e300)), "1");
    let bins = GroupBy::all().aggregate("bins", Agg::histogram("discount", [0.05, 0.07]));
    assert_eq!(ask(&bins, &rows), "[0 2 1]");
    Ok(())
}

#[test]
fn a_chain_means_the_same_from_either_end() {
    let links = || (0..2000).map(|n| col("k").eq(3 * n));
    let chains =
        [links().reduce(|all, link| all | link), links().rev().reduce(|all, link| link | all)];
    assert_eq!(format!("{:?}", chains[0]), format!("{:?}", chains[1]));
}
