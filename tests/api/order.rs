//! The order and the limit of an answer.

use keyfold::arrow::array::{RecordBatch, StringArray};
use keyfold::prelude::*;

use crate::support::*;

fn letters() -> RecordBatch {
    let keys = "c a b - b - a c b -".split(' ').map(|key| (key != "-").then_some(key));
    table([("k", array(keys.collect::<StringArray>()))])
}

#[test]
fn ties_go_by_key_and_nulls_come_last() {
    let commonest = count_by_key().order_by_descending("rows");
    assert_eq!(ask(&commonest.clone().limit(3), &[letters()]), "b 3; null 3; a 2");
    assert_eq!(ask(&commonest.order_by_descending("k"), &[letters()]), "b 3; null 3; c 2; a 2");
    assert_eq!(ask(&count_by_key().limit(2), &[letters()]), "a 2; b 3");
    assert_eq!(ask(&count_by_key().limit(usize::MAX), &[letters()]), "a 2; b 3; c 2; null 3");
}

#[test]
fn nan_is_the_greatest_number_and_the_zeros_tie() {
    let values = floats([Some(0.0), None, Some(-f64::NAN), Some(f64::INFINITY), Some(-0.0)]);
    let rows = [table([("k", ints(1..=5)), ("v", values)])];
    let question = GroupBy::new(["k"]).aggregate("v", Agg::first("v"));
    assert_eq!(ask(&question.clone().order_by("v"), &rows), "1 0.0; 5 -0.0; 4 inf; 3 NaN; 2 null");
    assert_eq!(ask(&question.order_by_descending("v").limit(3), &rows), "3 NaN; 4 inf; 1 0.0");
}

#[test]
fn a_null_does_not_tie_with_the_last_number() {
    let rows = [table([("k", ints(1..=3)), ("v", ints([None, Some(i64::MAX), None]))])];
    let question = GroupBy::new(["k"]).aggregate("v", Agg::max("v")).order_by("v").limit(1);
    assert_eq!(ask(&question, &rows), format!("2 {}", i64::MAX));
}

#[test]
fn a_limit_of_zero_gives_the_schema_alone() -> keyfold::Result<()> {
    let answer = run(&count_by_key().limit(0), &[letters()])?;
    assert_eq!((answer.batches().len(), answer.schema().fields().len()), (0, 2));
    Ok(())
}

#[test]
fn they_shape_answers_and_never_state() -> keyfold::Result<()> {
    let mut top = count_by_key().order_by_descending("rows").limit(1).start(letters().schema())?;
    top.push(&letters())?;
    assert_eq!(shown(&top.snapshot()?), "b 3");
    let mut whole = count_by_key().sorted().start(letters().schema())?;
    whole.merge(&top.state()?)?;
    assert_eq!(shown(&whole.finish()?), "a 2; b 3; c 2; null 3");
    Ok(())
}

#[test]
fn an_overflow_is_an_error_only_in_the_answer_or_in_its_order() {
    // Enough groups for partitions, in each of which some that overflow are among the best.
    let keys = || (0..400_000).map(|row| row / 2);
    let values = keys().map(|key| if key == 0 { 1 } else { i64::MAX });
    let rows = [table([("k", ints(keys())), ("v", ints(values))])];
    let question = count_by_key().aggregate("total", Agg::sum("v"));
    assert_eq!(ask(&question.clone().limit(1), &rows), "0 2 2");
    assert_eq!(ask(&question.clone().order_by_descending("rows").limit(1), &rows), "0 2 2");
    refused!(run(&question.clone().limit(2), &rows), Overflow, "total", "1");
    refused!(run(&question.order_by("k").order_by("total").limit(1), &rows), Overflow, "total");
}

#[test]
fn an_aggregate_breaks_ties_between_counts_of_many_groups() {
    let keys = || (0..300_000).map(|row: i64| row * 0x1234_5677 % 1_000_000_007);
    let rows = [table([("k", ints(keys())), ("v", ints((0..300_000).map(|row| row ^ 123_456)))])];
    let question =
        GroupBy::new(["k"]).aggregate("least", Agg::min("v")).aggregate("rows", Agg::count());
    let first = question.order_by_descending("rows").order_by("least").limit(1);
    assert_eq!(ask(&first, &rows), format!("{} 0 1", keys().nth(123_456).unwrap()));
}

#[test]
fn an_order_reads_columns_of_the_answer() {
    let question = count_by_key().order_by("n");
    refused!(run(&question, &[letters()]), UnknownColumn, "the answer has \"k\", \"rows\"");
}
