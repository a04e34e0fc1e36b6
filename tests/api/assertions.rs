//! `assert_that` passes what it should, and says what differs.

use keyfold::arrow::array::record_batch;
use keyfold::prelude::*;
use keyfold::testing::assert_that;

use crate::support::*;

#[test]
fn floats_may_differ_within_a_tolerance_and_nothing_else_may() -> keyfold::Result<()> {
    let found = [("a", vec![0.1 + 0.2, 1e20]), ("b", vec![f64::NAN, f64::INFINITY])];
    let all = Pipeline::new().apply(Create::of(found.clone()))?;
    let check = |key, floats: &[f64], tolerance| {
        assert_that(&all)
            .within(tolerance)
            .contains_in_any_order([found[1].clone(), (key, floats.to_vec())])
    };
    check("a", &[0.3, 1e20 + 1e6], 1e-12)?;
    refused!(check("a", &[0.3, 1e20], 0.0), Assertion, "missing (1)", "0.30000000000000004");
    refused!(check("a", &[0.3001, 1e20], 1e-6), Assertion, "0.3001");
    refused!(check("a", &[0.3, f64::INFINITY], 0.5), Assertion);
    refused!(check("c", &[0.3, 1e20], 1e-6), Assertion);
    refused!(check("a", &[0.3], 1e-6), Assertion);
    refused!(check("a", &[], f64::NAN), InvalidArgument, "tolerance");
    refused!(assert_that(&all).satisfies(|all| all.len() == 3), Assertion, "(2)", "NaN");
    assert_that(&all).satisfies(|all| all.len() == 2)
}

#[test]
fn batches_that_differ_show_the_rows_that_do() -> keyfold::Result<()> {
    let answer = run(&count_by_key(), &[table([("k", texts(["a", "b\n", "a", "c"]))])])?;
    let expected = |keys: [&str; 3], rows: [i32; 3]| {
        record_batch!(("rows", Int32, rows.to_vec()), ("k", Utf8View, keys.to_vec())).unwrap()
    };
    let shuffled = expected(["c", "a", "b\n"], [1, 2, 1]);
    assert_that(&answer).contains_in_any_order(&[shuffled.slice(0, 1), shuffled.slice(1, 2)])?;
    assert_that(answer.batches()).contains_in_order(&expected(["a", "b\n", "c"], [2, 1, 1]))?;
    refused!(assert_that(&answer).contains_in_order(&shuffled), Assertion, "missing (3)");
    let message = assert_that(&answer)
        .contains_in_any_order(&expected(["a", "c", "c"], [2, 1, 1]))
        .unwrap_err();
    let table = |key| {
        format!("+------+-----+\n| rows | k   |\n+------+-----+\n| 1    | {key} |\n+------+-----+")
    };
    assert!(
        message.to_string().ends_with(&format!("extra (1), from rows [1]:\n{}", table("b\\n"))),
        "{message}"
    );
    assert!(message.to_string().contains("| 1    | c |"), "{message}");
    refused!(
        assert_that(&answer).contains_in_any_order(&shuffled.project(&[0])?),
        Assertion,
        "\"k\""
    );
    refused!(
        assert_that(&shuffled.project(&[0])?).contains_in_any_order(&answer),
        Assertion,
        "\"k\""
    );
    refused!(assert_that(&answer).is_empty(), Assertion, "extra (3)");
    assert_that(&shuffled.slice(0, 0)).is_empty()
}
