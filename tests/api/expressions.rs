//! Expressions as Rust writes them. The Python tests compare their arithmetic with exact fractions.

use keyfold::combine::fold;
use keyfold::prelude::*;
use keyfold::{Error, Result};

use crate::support::{floats, integers, ints, ms, run, table, times};

#[test]
fn an_expression_goes_wherever_a_name_does() -> Result<()> {
    let rows = table([
        ("x", ints([1, 12, 15, -4])),
        ("w", floats([1.0, 1.0, 3.0, 2.0])),
        ("at", times([0, 5, 9, 2])),
    ]);
    let squares = fold(0, |sum, x: i64| sum + x * x, |a, b| a + b);
    let question = GroupBy::all()
        .key("tens", col("x").div_floor(10))
        .filter((col("at") + ms(3)).gt(col("at")))
        .aggregate("weighted", Agg::weighted_mean(2 * col("x"), col("w") / 2))
        .aggregate("first", Agg::first("x").order_by(-col("x")))
        .aggregate("custom", Agg::custom([col("x") % 10], squares))
        .aggregate("odd", Agg::sum(when((col("x") % 2).eq(1), 1, None::<i64>).fill_null(0)));
    assert_eq!(question.columns(), ["x", "w", "at"]);
    let found = run(&question, &[rows])?.rows::<(i64, f64, i64, i64, i64)>()?;
    assert_eq!(found, [(-1, -8.0, -4, 36, 0), (0, 2.0, 1, 1, 1), (1, 28.5, 15, 29, 1)]);
    Ok(())
}

#[test]
fn a_float_of_any_width_makes_a_float_of_integers() -> Result<()> {
    let rows = [table([("x", ints([i64::MAX]))])];
    for two in [col("x") * 2.0_f32, col("x") * 2.0_f64] {
        let found = run(&GroupBy::all().aggregate("twice", Agg::max(two)), &rows)?;
        assert_eq!(found.rows::<f64>()?, [2_f64.powi(64)]);
    }
    Ok(())
}

#[test]
fn state_holds_each_aggregate_of_a_formula_once() -> Result<()> {
    let rows = table([("k", ints([1, 1, 2])), ("x", ints([1, 2, 9]))]);
    let question = GroupBy::new(["k"])
        .aggregate("mean", Agg::sum("x") / Agg::count())
        .aggregate("total", Agg::sum("x"))
        .aggregate("rest", (100 - Agg::sum("x")).div_floor(Agg::count()));
    let question: GroupBy =
        serde_json::from_str(&serde_json::to_string(&question).unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(question.aggregates().iter().map(|(name, _)| name)),
        ["count()", "total"]
    );
    let mut running = question.start(rows.schema())?;
    running.push(&rows)?;
    let mut loaded = Aggregator::load([running.state()?])?;
    let overall = loaded.ask(&GroupBy::all().aggregate("mean", Agg::sum("x") / Agg::count()))?;
    assert_eq!(overall.rows::<f64>()?, [4.0]);
    assert_eq!(integers(&loaded.ask(&question.sorted())?, "rest"), [48, 91]);
    Ok(())
}

#[test]
fn what_has_no_meaning_is_refused_at_the_start() {
    let schema = table([("x", ints([1])), ("at", times([0]))]).schema();
    let deep = (0..40).fold(col("x"), |inner, _| inner * 2);
    let doubled = (0..30).fold(col("x"), |inner, _| inner.clone() * inner);
    for (aggregate, cause) in [
        (Agg::sum(col("at") * 2), "column \"at\" has type Timestamp(ms)"),
        (Agg::sum(deep), "nested more than 32 levels deep"),
        (Agg::sum(doubled), "parts"),
        (Agg::sum("x") / col("x"), "put it inside an aggregate"),
        ((Agg::sum("x") / 2).filter_by(col("x").gt(0)), "give it to the aggregates inside"),
    ] {
        let error = GroupBy::all().aggregate("r", aggregate).start(schema.clone()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn the_first_row_that_does_not_fit_is_named_on_any_threads() {
    let rows = table([(
        "x",
        ints((0..200_000).map(|row| if row % 70_001 == 70_000 { i64::MAX } else { row })),
    )]);
    for threads in [1, 4] {
        let question =
            GroupBy::all().aggregate("r", Agg::max(col("x") + 1)).filter((col("x") % 4).eq(3));
        let error = run(
            &question.with_options(RunOptions::new().with_threads(threads)),
            std::slice::from_ref(&rows),
        );
        assert!(matches!(error, Err(Error::InvalidRow { row: 70_000, .. })), "{error:?}");
    }
}

#[test]
fn a_sum_that_doubles_without_bound_is_refused() {
    let sum = (0..21).fold(col("x"), |sum, _| sum.clone() + sum);
    let question = GroupBy::all().aggregate("r", Agg::max(sum));
    let error = question.start(table([("x", ints([1]))]).schema()).unwrap_err();
    assert!(error.to_string().contains("parts"), "{error}");
}
