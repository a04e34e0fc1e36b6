//! Typed combiners where the kernel cannot read their values: nulls, orders and saved state.

use std::cmp::Ordering;

use keyfold::combine::{Ordered, fold};
use keyfold::prelude::*;

use crate::support::*;

/// All of its values compare equal.
#[derive(Element, Clone, Debug, PartialEq)]
struct Tie(i32);

impl Ordered for Tie {
    fn compare(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

fn by_key<F: CombineFn<i64, Out: Element>>(combiner: F) -> GroupBy {
    GroupBy::new(["k"]).aggregate("result", Agg::custom(["v"], combiner))
}

#[test]
fn a_null_that_the_type_cannot_hold_is_skipped_by_every_kind_of_combiner() {
    let values = ints([Some(4), None, Some(1), None]);
    let batches = [table([("k", texts(["a", "a", "a", "b"])), ("v", values)])];
    let sum = || fold(0, |sum, value: i64| sum + value, |a, b| a + b);
    let questions = [
        (by_key(reduce(i64::max)), "a 4; b null"),
        (by_key(sum()), "a 5; b 0"),
        (by_key((Count, sum())), "a {2 5}; b {0 0}"),
        (by_key((Max, sum(), Count)), "a {4 5 2}; b null"),
        (by_key(ToList), "a [4 1]; b []"),
        (by_key(MinBy::of(|value: &i64| *value)), "a 1; b null"),
        (by_key(MinBy::of(|_: &i64| Tie(0))), "a 4; b null"),
    ];
    for (question, expected) in questions {
        assert_eq!(ask(&question, &batches), expected, "{question:?}");
        assert_eq!(shown(&merged(&question, &batches).unwrap()), expected, "{question:?}");
    }
}

#[test]
fn state_of_another_combiner_is_refused() {
    let batch = table([("k", texts(["a"])), ("v", ints([1]))]);
    let rank = |value: &i64| *value;
    let pairs = [
        (by_key(Top::of(3)), by_key(Top::of(10))),
        (by_key(MinBy::of(rank)), by_key(MaxBy::of(rank))),
        (by_key((Min, Max, Count)), by_key((Max, Min, Count))),
    ];
    for (ours, theirs) in pairs {
        let state = theirs.start(batch.schema()).unwrap().state().unwrap();
        refused!(ours.start(batch.schema()).unwrap().merge(&state), InvalidState, "another");
    }
}

#[test]
fn equal_ranks_of_a_users_own_order_keep_input_order() -> keyfold::Result<()> {
    let values: Vec<_> = (0..3000).map(|n| (n % 2999 > 0).then_some(n)).collect();
    let tie = |_: &Option<i32>| Tie(0);
    let all = (ToList.order_by(tie), First.order_by(tie), Last.order_by(tie));
    let results = Pipeline::new()
        .apply(Create::of(values.iter().map(|value| (0, value))))?
        .apply(Combine::per_key(all).with_hot_keys(3))?;
    assert_eq!(results.collect()?, [(0, (values, Some(1), Some(2998)))]);

    let words = Create::of([Some("b"), None, Some("a")].map(|word| word.map(String::from)));
    let joined = Combine::globally(Concat::of("-").order_by(|_: &Option<String>| Tie(0)));
    assert_eq!(Pipeline::new().apply(words)?.apply(joined)?.collect()?, [Some("b-a".into())]);
    Ok(())
}

#[test]
fn built_ins_over_mapped_types_run_under_a_memory_limit() -> keyfold::Result<()> {
    let pipeline = Pipeline::with_options(RunOptions::new().with_memory_limit(1 << 20));
    let sizes = pipeline.apply(Create::of([2_usize, 5]))?;
    assert_eq!(sizes.apply(Combine::globally((Sum, Max, Mean)))?.collect()?, [(7, 5, 3.5)]);
    let letters = pipeline.apply(Create::of(['é', 'z']))?;
    assert_eq!(letters.apply(Combine::globally((Min, Max)))?.collect()?, [('z', 'é')]);
    let ties = pipeline.apply(Create::of([Tie(1)]))?;
    let best = ties.apply(Combine::globally((Min, Top::of(2))))?;
    assert_eq!(best.collect()?, [(Tie(1), vec![Tie(1)])]);
    Ok(())
}

#[test]
fn grouped_values_have_no_times_and_name_their_keys() -> keyfold::Result<()> {
    let lists = Pipeline::new().apply(Create::of([("a", vec![1]), ("big", vec![i32::MAX, 1])]))?;
    refused!(lists.apply(Combine::grouped_values(Latest)), InvalidArgument, "event times");
    refused!(lists.apply(Combine::grouped_values(Sum))?.collect(), Overflow, "\"big\"");
    Ok(())
}

#[test]
fn the_remaining_statistics_run_in_a_pipeline() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    let values = pipeline.apply(Create::of([1e16_f64, 1.0, -1e16, 1.0]))?;
    let all = (Mean.exact(), Quantile::of(0.5), ApproxQuantile::of(0.5), ApproxCountDistinct);
    let (mean, median, rough, distinct) = values.apply(Combine::globally(all))?.collect()?[0];
    assert_eq!((mean, median, distinct), (0.5, 1.0, 3));
    assert!((rough - 1.0).abs() < 0.008);
    let pairs = pipeline.apply(Create::of([(1, 5.0), (2, 3.0), (3, 1.0)]))?;
    assert!((pairs.apply(Combine::globally(Corr))?.collect()?[0].unwrap() + 1.0).abs() < 1e-12);
    Ok(())
}
