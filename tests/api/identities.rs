//! Users' own combiners and enums: which are the same, and in what order.

use std::sync::Arc;

use keyfold::coder::BigEndianLongCoder;
use keyfold::combine::{fold, over};
use keyfold::prelude::*;

use crate::foreign_state::in_second_format;
use crate::support::*;

/// Counts the values over its field, and names its state if its flag is set.
struct Over(i64, bool);

impl CombineFn<i64> for Over {
    type Acc = i64;
    type Out = i64;

    fn create(&self) -> i64 {
        0
    }
    fn add(&self, count: &mut i64, value: i64) -> keyfold::Result<()> {
        self.merge(count, (value > self.0).into())
    }
    fn merge(&self, count: &mut i64, other: i64) -> keyfold::Result<()> {
        *count += other;
        Ok(())
    }
    fn extract(&self, count: i64) -> keyfold::Result<i64> {
        Ok(count)
    }
    fn accumulator_coder(&self) -> Option<CoderRef<i64>> {
        Some(Arc::new(BigEndianLongCoder))
    }
    fn state_name(&self) -> Option<String> {
        self.1.then(|| format!("over {}", self.0))
    }
}

fn of_v<F: CombineFn<i64, Out: Element>>(combiner: F) -> Agg {
    Agg::custom(["v"], combiner)
}

fn filled(aggregate: Agg) -> Aggregator {
    let rows = table([("v", ints([1, 9]))]);
    let mut running = GroupBy::all().aggregate("r", aggregate).start(rows.schema()).unwrap();
    running.push(&rows).unwrap();
    running
}

fn both(ours: Agg, theirs: Agg) -> keyfold::Result<String> {
    let mut running = filled(ours);
    running.merge(&filled(theirs).state()?)?;
    Ok(shown(&running.finish()?))
}

#[test]
fn a_rollup_tells_combiners_of_one_type_apart() {
    let question = GroupBy::rollup(["k"])
        .aggregate("most", of_v(reduce(i64::max)))
        .aggregate("least", of_v(reduce(i64::min)))
        .aggregate("sum", of_v(reduce(|a, b| a + b)))
        .aggregate("product", of_v(reduce(|a, b| a * b)))
        .aggregate("over 0", of_v(Over(0, false)))
        .aggregate("over 5", of_v(Over(5, false)));
    let rows = table([("k", texts(["a", "a"])), ("v", ints([1, 9]))]);
    assert_eq!(ask(&question, &[rows]), "a 0 9 1 10 9 2 1; null 1 9 1 10 9 2 1");
}

#[test]
fn state_answers_only_for_the_combiner_that_it_holds() -> keyfold::Result<()> {
    for is_named in [false, true] {
        let held = of_v(Over(0, is_named));
        let mut running = filled(held.clone());
        for name in ["r", "new"] {
            let mut ask = |aggregate| running.ask(&GroupBy::all().aggregate(name, aggregate));
            refused!(ask(of_v(Over(5, is_named))), InvalidArgument, "state_name");
            assert_eq!(shown(&ask(held.clone())?), "2");
        }
    }
    Ok(())
}

#[test]
fn states_of_different_combiners_do_not_merge() {
    let capturing = |cap: i64| of_v(reduce(move |a: i64, b| cap.min(a + b)));
    let pairs = [
        (of_v(reduce(|a, b| a + b)), of_v(reduce(|a, b| a * b))),
        (of_v(over(|v: &i64| *v, Sum)), of_v(over(|v: &i64| -v, Sum))),
        (of_v(fold(0, |a, b| a + b, |a, b| a + b)), of_v(fold(0, |a, _| a + 1, |a, b| a + b))),
        (of_v(Max.by_key(|v: &i64| *v)), of_v(Max.by_key(|v: &i64| -v))),
        (of_v(MinBy::of(|v: &i64| *v)), of_v(MinBy::of(|v: &i64| -v))),
        (of_v((Count, Over(0, true))), of_v((Count, Over(5, true)))),
        (of_v(Over(0, false)), of_v(Over(5, false))),
        (of_v(Over(0, true)), of_v(Over(5, true))),
        (capturing(3), capturing(4)),
        (of_v(reduce(i64::max)).state_name("old"), of_v(reduce(i64::max)).state_name("new")),
    ];
    for (ours, theirs) in pairs {
        assert_eq!(both(ours.clone(), ours.clone()).map(drop).ok(), Some(()), "{ours:?}");
        refused!(both(ours, theirs), InvalidState, "another question");
    }
}

#[test]
fn states_of_one_combiner_merge_wherever_it_was_made() -> keyfold::Result<()> {
    let sum = || of_v(fold(0, |a, b| a + b, |a, b| a + b));
    assert_eq!(both(sum(), sum())?, "20");
    assert_eq!(both(of_v((Count, Over(5, true))), of_v((Count, Over(5, true))))?, "{4 2}");
    // A name outlasts a change of type, and may be given late.
    let refactored = of_v(fold(0, |n, v: i64| n + i64::from(v > 5), |a, b| a + b));
    assert_eq!(both(refactored.clone().state_name("over 5"), refactored)?, "2");
    let [most, same] = [of_v(reduce(i64::max)), of_v(reduce(|a: i64, b| a.max(b)))];
    assert_eq!(both(most.state_name("most"), same.state_name("most"))?, "9");
    Ok(())
}

#[test]
fn a_user_can_vouch_for_state_that_has_no_name() -> keyfold::Result<()> {
    let states = [filled(of_v(Over(5, false))).state()?, filled(of_v(Over(5, false))).state()?];
    let saved = GroupBy::of_saved(&states[0])?;
    refused!(saved.clone().with_combiner("r", reduce(i64::max)), InvalidArgument, "Over");
    let named = saved.with_combiner("r", Over(5, true))?.load(&states)?.state()?;
    refused!(
        GroupBy::of_saved(&named)?.with_combiner("r", Over(0, true)),
        InvalidArgument,
        "over 5"
    );
    let mut running = filled(of_v(Over(5, true)));
    running.merge(&named)?;
    let by_its_type = in_second_format(&states[0], |record| {
        record["aggregates"][0].as_object_mut().unwrap().remove("combiner");
    });
    running.merge(&by_its_type)?;
    refused!(filled(of_v(reduce(i64::max))).merge(&by_its_type), InvalidState, "Over");
    assert_eq!(shown(&running.finish()?), "4");
    Ok(())
}

#[test]
fn columns_fill_the_members_of_their_names() {
    #[derive(Element)]
    struct Sale {
        discount: i64,
        price: i64,
    }
    let net = || fold(0, |sum, sale: Sale| sum + sale.price - sale.discount, |a, b| a + b);
    let pair = fold(0, |sum, (a, b): (i64, i64)| sum + a - b, |a, b| a + b);
    let [ten, one] = [10, 1].map(|value| ints([value]));
    let rows =
        table([("price", ten.clone()), ("discount", one.clone()), ("value", ten), ("key", one)]);
    let question = GroupBy::all()
        .aggregate("named", Agg::custom(["price", "discount"], net()))
        .aggregate("partly", Agg::custom(["price", "key"], net()))
        .aggregate("unnamed", Agg::custom(["key", "value"], net()))
        .aggregate("tuple", Agg::custom(["value", "key"], pair));
    assert_eq!(ask(&question, &[rows]), "9 9 9 9");
}

#[derive(Element, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Low,
    Medium,
    High,
}

#[derive(Element, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Urgent = 9,
    Calm = 1,
    Soon = 5,
}

#[derive(Element, Clone)]
struct Alarm {
    level: Option<Level>,
    priority: Priority,
}

#[test]
fn an_enum_keeps_its_order() -> keyfold::Result<()> {
    use {Level::*, Priority::*};
    let alarms = [(Some(Medium), Soon), (Some(High), Calm), (Some(Low), Urgent), (None, Soon)];
    let alarms = alarms.map(|(level, priority)| Alarm { level, priority });
    let batches = Pipeline::new().apply(Create::of(alarms))?.to_batches()?;
    let extremes = GroupBy::all()
        .aggregate("level", Agg::max("level"))
        .aggregate("priority", Agg::min("priority"));
    assert_eq!(run(&extremes, &batches)?.rows::<(Level, Priority)>()?, [(High, Calm)]);
    assert_eq!(ask(&GroupBy::new(["level"]), &batches), "Low; Medium; High; null");

    let as_text = table([("level", texts(["Medium", "High", "Low"]))]);
    for rows in [&batches[..], &[as_text]] {
        let count = |test| ask(&GroupBy::all().aggregate("n", Agg::count().filter_by(test)), rows);
        assert_eq!(count(col("level").ge(Medium)), "2");
        assert_eq!(count(col("level").lt(Medium)), "1");
        assert_eq!(count(!col("level").gt(High)), "3");
        assert_eq!(count(col("level").is_in([Low, High]) & col("level").ne(Low)), "1");
    }
    Ok(())
}

#[test]
fn state_with_an_enums_names_as_plain_text_merges_unless_it_went_by_their_order()
-> keyfold::Result<()> {
    let alarms = [Level::High, Level::Low]
        .map(|level| Alarm { level: Some(level), priority: Priority::Calm });
    let ordered = Pipeline::new().apply(Create::of(alarms))?.to_batches()?.remove(0);
    let plain = table([("level", texts(["Medium"]))]);
    let merged = |question: GroupBy| {
        let [mut old, mut new] = [&plain, &ordered].map(|rows| {
            let mut running = question.start(rows.schema()).unwrap();
            running.push(rows).map(|()| running).unwrap()
        });
        new.merge(&old.state()?).and_then(|()| new.finish())
    };
    assert_eq!(shown(&merged(GroupBy::new(["level"]).sorted())?), "Low; Medium; High");
    refused!(merged(GroupBy::all().aggregate("most", Agg::max("level"))), InvalidState, "order");
    Ok(())
}

#[test]
fn every_filter_of_an_aggregate_holds() {
    let flags = |all: [bool; 4]| array(keyfold::arrow::array::BooleanArray::from(all.to_vec()));
    let (x, y) = (flags([true, false, true, true]), flags([true, true, false, true]));
    let question = GroupBy::all()
        .aggregate("two", Agg::sum("v").filter_by(col("v").gt(1)).filter("x"))
        .aggregate("three", Agg::sum("v").filter("y").filter_by(col("v").gt(1)).filter("x"));
    assert_eq!(ask(&question, &[table([("v", ints([1, 2, 4, 8])), ("x", x), ("y", y)])]), "12 8");
}
