//! Spreading keys over partial accumulators.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use keyfold::combine::fold;
use keyfold::prelude::*;
use keyfold::testing::assert_that;

use crate::support::*;

/// Gives the number of accumulators that went into each result.
struct Partials;

impl CombineFn<i64> for Partials {
    type Acc = i64;
    type Out = i64;

    fn create(&self) -> i64 {
        1
    }

    fn add(&self, _: &mut i64, _: i64) -> keyfold::Result<()> {
        Ok(())
    }

    fn merge(&self, acc: &mut i64, other: i64) -> keyfold::Result<()> {
        *acc += other;
        Ok(())
    }

    fn extract(&self, acc: i64) -> keyfold::Result<i64> {
        Ok(acc)
    }
}

fn keys(rows: usize) -> impl Iterator<Item = &'static str> {
    ["hot", "hot", "cold"].into_iter().cycle().take(rows)
}

#[test]
fn a_key_is_combined_in_as_many_partials_as_it_asks_for() -> keyfold::Result<()> {
    let pairs = Pipeline::new().apply(Create::of(keys(90).map(|key| (key, 1_i64))))?;
    let rows = [table([("k", texts(keys(90))), ("v", ints([1; 90]))])];
    let question = GroupBy::new(["k"]).aggregate("partials", Agg::custom(["v"], Partials));
    for (spread, cold, hot) in [(-3, 1_i64, 1_i64), (0, 1, 1), (1, 1, 1), (2, 2, 2), (40, 30, 40)] {
        assert_that(&pairs.apply(Combine::per_key(Partials).with_hot_keys(spread))?)
            .contains_in_any_order([("cold", cold), ("hot", hot)])?;
        assert_eq!(
            ask(&question.clone().with_hot_keys(spread), &rows),
            format!("cold {cold}; hot {hot}")
        );
    }
    let by_key =
        Combine::per_key(Partials).with_hot_keys(|key: &String| if key == "hot" { 8 } else { 0 });
    assert_that(&pairs.apply(by_key)?).contains_in_any_order([("cold", 1_i64), ("hot", 8)])?;
    let by_row = |key: &Row| if key.get("k") == Some(&"hot".into()) { 8 } else { -1 };
    assert_eq!(ask(&question.with_hot_keys(by_row), &rows), "cold 1; hot 8");
    let keyed_later = GroupBy::all().with_hot_keys(by_row).key("k", col("word"));
    let rows = [table([("word", texts(keys(90))), ("v", ints([1; 90]))])];
    let question = keyed_later.aggregate("partials", Agg::custom(["v"], Partials));
    assert_eq!(ask(&question, &rows), "cold 1; hot 8");
    Ok(())
}

#[test]
fn threads_share_a_keys_partials() {
    let rows = [table([("k", texts(keys(300_000))), ("v", ints(0..300_000))])];
    let question =
        GroupBy::new(["k"]).aggregate("partials", Agg::custom(["v"], Partials)).with_hot_keys(8);
    let answer = run(&question.with_options(RunOptions::new().with_threads(2)), &rows).unwrap();
    assert!(
        answer
            .to_rows()
            .unwrap()
            .iter()
            .all(|row| matches!(row.get("partials"), Some(Value::Int(4..=8))))
    );
    let hottest = &answer.report().hot_keys()[0];
    assert!(
        hottest.key() == "\"hot\"" && (hottest.share() - 2.0 / 3.0).abs() < 0.05,
        "{hottest:?}"
    );
}

#[test]
fn any_spread_gives_the_plain_means() -> keyfold::Result<()> {
    let pairs =
        Pipeline::new().apply(Create::of([("a", 1), ("a", 1), ("a", 4), ("b", 1), ("b", 13)]))?;
    let calls = Arc::new(AtomicUsize::new(0));
    let all = [
        pairs.apply(Combine::per_key(Mean).with_hot_keys(0))?,
        pairs.apply(Combine::per_key(Mean).with_hot_keys(5))?,
        pairs.apply(
            Combine::per_key(Mean).with_hot_keys(|key: &String| if key == "a" { 3 } else { 0 }),
        )?,
        pairs.apply(
            Combine::per_key(Mean).with_hot_keys(move |_: &String| calls.fetch_add(7, Relaxed) % 4),
        )?,
    ];
    all.iter()
        .try_for_each(|means| assert_that(means).contains_in_any_order([("a", 2.0), ("b", 7.0)]))
}

#[test]
fn a_keys_partials_take_turns() {
    let fullest = fold(0, |rows, _: i64| rows + 1, i64::max);
    let question = GroupBy::all().aggregate("rows", Agg::custom(["v"], fullest)).with_hot_keys(4);
    assert_eq!(ask(&question, &[table([("v", ints(0..100))])]), "25");
}

#[test]
fn the_report_weighs_all_rows_alike_across_windows_and_snapshots() -> keyfold::Result<()> {
    let batch = |key, rows| table([("k", texts(vec![key; rows])), ("t", times(0..rows as i64))]);
    let (early, late) = (batch("early", 20_000), batch("late", 180_000));
    let mut running =
        count_by_key().window("t", FixedWindows::of(ms(100))).start(early.schema())?;
    running.push(&early)?;
    running.snapshot()?;
    running.push(&late)?;
    let answer = running.finish()?;
    let shares =
        answer.report().hot_keys().iter().map(|hot| (hot.key(), (10.0 * hot.share()).round()));
    assert_eq!(shares.collect::<Vec<_>>(), [("\"late\"", 9.0), ("\"early\"", 1.0)]);
    Ok(())
}

#[test]
fn a_closure_that_ignores_its_key_needs_no_type() -> keyfold::Result<()> {
    let pairs = Pipeline::new().apply(Create::of(vec![("hot", 1_i64); 1_000]))?;
    assert_that(&pairs.apply(Combine::per_key(Partials).with_hot_keys(|_| 8))?)
        .contains_in_any_order([("hot", 8_i64)])?;
    let question = GroupBy::new(["k"]).aggregate("partials", Agg::custom(["v"], Partials));
    let rows = table([("k", texts(["hot"; 1_000])), ("v", ints([1; 1_000]))]);
    assert_eq!(ask(&question.with_hot_keys(|_| 8), &[rows]), "hot 8");
    Ok(())
}

#[test]
fn a_hot_key_that_outgrows_its_table_gets_another() -> keyfold::Result<()> {
    const ROWS: i64 = 630_000;
    let keys = (0..ROWS).map(|row| if row % 9 == 0 { row << 32 } else { 0 });
    let rows = table([("k", ints(keys)), ("v", ints((0..ROWS).map(|row| row << 32)))]);
    let options = RunOptions::new().with_threads(1).with_memory_limit(32 << 20);
    for (keys, groups) in [(vec![], 1), (vec!["k"], ROWS as usize / 9)] {
        let question = GroupBy::new(keys).aggregate("n", Agg::count_distinct("v"));
        let answer = question
            .with_options(options.clone())
            .run(rows.schema(), std::slice::from_ref(&rows))?;
        assert_eq!(answer.num_rows(), groups);
        let strategy = answer.report().strategy();
        assert!(!strategy.contains("runs appended"), "{strategy}");
    }
    Ok(())
}
