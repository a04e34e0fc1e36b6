//! Combines, after Beam's `CombineTest`.

use std::collections::BTreeSet;

use fastrand::Rng;
use keyfold::arrow::datatypes::TimeUnit;
use keyfold::coder::{BigEndianLongCoder, DecimalCoder, MappedCoder, StringUtf8Coder, TimeCoder};
use keyfold::combine::{fold, from_values};
use keyfold::prelude::*;
use keyfold::testing::{assert_that, check_combine_fn, check_combine_fn_by};
use rust_decimal::Decimal;

use crate::support::*;

fn table_of_beam() -> PCollection<(String, i32)> {
    Pipeline::new().apply(Create::of([("a", 1), ("a", 1), ("a", 4), ("b", 1), ("b", 13)])).unwrap()
}

#[test]
fn closures_combine_per_key_and_globally() -> keyfold::Result<()> {
    let (pairs, sums) = (table_of_beam(), || from_values(|all: Vec<i32>| all.iter().sum()));
    let values = pairs.apply(Values::create())?;
    assert_that(&pairs.apply(Combine::per_key(sums()))?)
        .contains_in_any_order([("a", 6), ("b", 14)])?;
    assert_eq!(values.apply(Combine::globally(sums()))?.collect()?, [20]);
    let sets = || fold(BTreeSet::new(), |set, value: i32| &set | &[value].into(), |a, b| &a | &b);
    assert_that(&pairs.apply(Combine::per_key(sets()))?)
        .contains_in_any_order([("a", BTreeSet::from([1, 4])), ("b", [1, 13].into())])?;
    assert_eq!(values.apply(Combine::globally(sets()))?.collect()?, [[1, 4, 13].into()]);
    let with_nulls = Pipeline::new().apply(Create::of([("a", None), ("a", Some(3))]))?;
    let product = || reduce(|a: Option<i32>, b| Some(a.unwrap_or(2) * b.unwrap_or(2)));
    assert_that(&with_nulls.apply(Combine::per_key(product()))?)
        .contains_in_any_order([("a", Some(6))])?;
    assert_eq!(
        with_nulls.apply(Values::create())?.apply(Combine::globally(product()))?.collect()?,
        [Some(6)]
    );
    Ok(())
}

#[test]
fn empty_input_gives_nothing_per_key_and_the_default_globally() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    assert_that(
        &pipeline.apply(Create::empty_of_type::<(String, i32)>())?.apply(Combine::per_key(Mean))?,
    )
    .is_empty()?;
    let none = pipeline.apply(Create::empty_of_type::<i32>())?;
    let defaults = none
        .apply(Combine::globally((Sum, Count, Min, Top::of(2), Variance, CountDistinct)))?
        .collect_windowed()?;
    assert_eq!(
        (defaults[0].value(), defaults[0].timestamp()),
        (&(0, 0, i32::MAX, vec![], None, 0), Timestamp::MIN)
    );
    assert!(none.apply(Combine::globally(Mean))?.collect()?[0].is_nan());
    assert_eq!(
        pipeline
            .apply(Create::empty_of_type::<Option<i32>>())?
            .apply(Combine::globally(Latest))?
            .collect()?,
        [None]
    );
    refused!(none.apply(Combine::globally(First))?.collect(), InvalidArgument, "without_defaults");
    let windowed = none.apply(WindowInto::of(FixedWindows::of(ms(1))))?;
    refused!(windowed.apply(Combine::globally(Sum)), InvalidArgument, "without_defaults");
    assert_that(&windowed.apply(Combine::globally(Sum).without_defaults())?).is_empty()
}

struct Labelled;

impl KeyedCombineFn<String, i32> for Labelled {
    type Acc = (String, i32);
    type Out = String;

    fn create(&self, key: &String) -> Self::Acc {
        (key.clone(), 0)
    }

    fn add(&self, key: &String, acc: &mut Self::Acc, input: i32) -> keyfold::Result<()> {
        self.merge(key, acc, (key.clone(), input))
    }

    fn merge(&self, key: &String, acc: &mut Self::Acc, other: Self::Acc) -> keyfold::Result<()> {
        assert_eq!((key, key), (&acc.0, &other.0));
        acc.1 += other.1;
        Ok(())
    }

    fn extract(&self, key: &String, acc: Self::Acc) -> keyfold::Result<String> {
        Ok(format!("{key}={}", acc.1))
    }
}

#[test]
fn a_keyed_combiner_always_sees_the_original_key() -> keyfold::Result<()> {
    let expected = [("a", "a=6"), ("b", "b=14")];
    assert_that(&table_of_beam().apply(Combine::per_key_keyed(Labelled).with_hot_keys(3))?)
        .contains_in_any_order(expected)?;
    assert_eq!(
        KeyedCombineFn::<&str, i32>::create(Combine::per_key(Count).get_fn(), &"any key"),
        0
    );
    Ok(())
}

#[test]
fn per_key_equals_group_then_combine() -> keyfold::Result<()> {
    let combiner = || {
        (
            Count,
            Sum,
            Max,
            First,
            Median,
            Bottom::of(2),
            reduce(|a: Option<i64>, b| a.max(b)),
            CountDistinct,
        )
    };
    for mut rng in (0..40).map(Rng::with_seed) {
        let windows: [keyfold::window::WindowFn; 4] = [
            GlobalWindows.into(),
            FixedWindows::of(ms(7)).into(),
            SlidingWindows::of(ms(9)).every(ms(4)).into(),
            Sessions::with_gap_duration(ms(3)).into(),
        ];
        let window_fn = rng.choice(windows).unwrap();
        let rows = (0..rng.usize(..80)).map(|_| {
            TimestampedValue::of(
                (rng.u8(..4), rng.bool().then(|| rng.i64(-9..9))),
                rng.i64(-40..40),
            )
        });
        let pairs =
            Pipeline::new().apply(Create::timestamped(rows))?.apply(WindowInto::of(window_fn))?;
        let both = [
            pairs.apply(Combine::per_key(combiner()))?,
            pairs.apply(GroupByKey::create())?.apply(Combine::grouped_values(combiner()))?,
        ];
        assert_eq!(both[0].get_coder().name(), both[1].get_coder().name());
        let [direct, grouped] = both.map(|results| {
            let mut results = results.collect_windowed().unwrap();
            results.sort_by_key(|result| (result.value().0, result.windows()[0]));
            results
        });
        assert_eq!(direct, grouped);
    }
    let lists = Pipeline::new().apply(Create::of([("none", vec![]), ("two", vec![1, 2])]))?;
    assert_that(&lists.apply(Combine::grouped_values(Sum))?)
        .contains_in_any_order([("none", 0), ("two", 3)])
}

#[test]
fn typed_built_ins_skip_none_and_follow_order() -> keyfold::Result<()> {
    let rows =
        Create::timestamped_from([None, Some(5_i16), Some(1), Some(3), None], [9, 2, 8, 1, 0])?;
    let values = Pipeline::new().apply(rows)?;
    let picks = values.apply(Combine::globally((
        Count,
        Min,
        First,
        Last,
        Latest,
        Mean,
        Stddev,
        Variance.population(),
    )))?;
    assert_eq!(
        picks.collect()?,
        [(5, Some(1), Some(5), Some(3), Some(1), Some(3.0), Some(2.0), Some(8.0 / 3.0))]
    );
    let ranked = (
        ToList.order_by(|value: &Option<i16>| *value),
        MinBy::of(|value: &Option<i16>| value.map(|v| (v - 4).abs())),
        Quantiles::of([0.25, 1.0]),
    );
    assert_eq!(
        values.apply(Combine::globally(ranked))?.collect()?,
        [(vec![Some(1), Some(3), Some(5), None, None], Some(5), vec![2.0, 5.0])]
    );
    let pairs = Pipeline::new().apply(Create::of([(1, Some(2.0)), (2, Some(4.0)), (3, None)]))?;
    assert_eq!(
        pairs.apply(Combine::globally((Covariance, Covariance.population())))?.collect()?,
        [(Some(1.0), Some(0.5))]
    );
    let flags = Pipeline::new().apply(Create::of([true, false, true, true]))?;
    assert_eq!(
        flags.apply(Combine::globally((Any, All, Mean, Sum)))?.collect()?,
        [(true, false, 0.75, 3)]
    );
    Ok(())
}

#[test]
fn typed_sums_keep_their_type() -> keyfold::Result<()> {
    let pairs = Pipeline::new().apply(Create::of([("a", i32::MAX), ("a", 1)]))?;
    refused!(
        pairs.apply(Combine::per_key(Sum).with_name("Total"))?.collect(),
        Overflow,
        "step \"Total\"",
        "Int32",
        "\"a\""
    );
    assert_that(&pairs.apply(Combine::per_key(Sum.wrapping()))?)
        .contains_in_any_order([("a", i32::MIN)])
}

#[test]
fn results_take_the_coder_that_they_are_given() -> keyfold::Result<()> {
    let counts =
        table_of_beam().apply(Combine::per_key(Count).with_output_coder(BigEndianLongCoder))?;
    assert_eq!(counts.get_coder().name(), "KvCoder(StringUtf8Coder, BigEndianLongCoder)");
    let as_text = MappedCoder::of(StringUtf8Coder, i64::to_string, |text| {
        text.parse().map_err(keyfold::Error::custom)
    });
    let counts = table_of_beam()
        .apply(Combine::per_key(Count).with_hot_keys(2).with_output_coder(as_text))?;
    assert_that(&counts).contains_in_any_order([("a", 3_i64), ("b", 2)])
}

#[test]
fn a_result_is_not_rounded_to_fit_its_coder() -> keyfold::Result<()> {
    let longest = |millis| {
        let seconds = TimeCoder::of(TimeUnit::Second);
        let pairs = Pipeline::new().apply(Create::of([(1, ms(millis))]))?;
        pairs.apply(Combine::per_key(Max).with_output_coder(seconds))?.collect()
    };
    assert_eq!(longest(2000)?, [(1, ms(2000))]);
    refused!(longest(1500), InvalidRow, "1.5s");
    let total = |cents| {
        let pairs = Pipeline::new().apply(Create::of([(1, Decimal::new(cents, 2))]))?;
        pairs.apply(Combine::per_key(Sum).with_output_coder(DecimalCoder::of(10, 1)?))?.collect()
    };
    assert_eq!(total(120)?, [(1, Decimal::new(12, 1))]);
    refused!(total(125), InvalidRow, "1.25");
    Ok(())
}

#[test]
fn the_built_ins_obey_the_laws_and_a_broken_combiner_is_caught() -> keyfold::Result<()> {
    let values = [Some(3), None, Some(-8), Some(3), Some(20)];
    check_combine_fn(&(Count, Sum, Mean, Min, Max, Top::of(2), Median, CountDistinct), &values)?;
    check_combine_fn_by(&Variance, &values, |a, b| (a.unwrap() - b.unwrap()).abs() < 1e-9)?;
    refused!(
        check_combine_fn(&fold(1, |sum, value: i32| sum + value, |a, b| a + b), &[1, 2]),
        Assertion,
        "adding in order gives 4"
    );
    refused!(check_combine_fn(&reduce(|a: i32, _| a), &[1, 2]), Assertion);
    Ok(())
}

#[test]
fn a_none_inside_a_value_is_least_and_inside_a_rank_last() -> keyfold::Result<()> {
    let (none, one) = ((0, None), (0, Some(1)));
    let pairs = Pipeline::new().apply(Create::of([one, none, one]))?;
    let extremes = pairs.apply(Combine::globally((Min, Max, Bottom::of(2))))?;
    assert_eq!(extremes.collect()?, [(none, one, vec![none, one])]);
    let ranked = (
        MinBy::of(|pair: &(i32, Option<i32>)| *pair),
        MaxBy::of(|pair: &(i32, Option<i32>)| *pair),
    );
    assert_eq!(pairs.apply(Combine::globally(ranked))?.collect()?, [(one, one)]);
    Ok(())
}

#[test]
fn any_order_serves_and_ties_go_by_input_order() -> keyfold::Result<()> {
    let numbers = Pipeline::new().apply(Create::of(0..100_000_i64))?;
    let digit = |n: &i64| std::cmp::Reverse(n % 10);
    let best = (
        Min.by_key(digit),
        Max.by_key(digit),
        Top::of(3).by_key(digit),
        Bottom::of(0).by(i64::cmp),
    );
    let spread = numbers.apply(Combine::globally(best).with_hot_keys(8))?;
    assert_eq!(spread.collect()?, [(9, 0, vec![0, 10, 20], vec![])]);
    let report = spread.get_pipeline().run()?.report(&spread).unwrap().to_string();
    assert!(report.contains("spread over partial accumulators"), "{report}");
    let none = Pipeline::new().apply(Create::empty_of_type::<i64>())?;
    refused!(none.apply(Combine::globally(Max.by_key(digit)))?.collect(), InvalidArgument, "Max");
    Ok(())
}

#[test]
fn fields_and_orders_serve_in_the_batch_api_and_its_state() -> keyfold::Result<()> {
    let length = keyfold::combine::over(String::len, Sum);
    let question =
        GroupBy::all().aggregate("r", Agg::custom(["v"], (length, Max.by_key(String::len))));
    let batches = [["a", "bb"], ["cc", ""]].map(|words| table([("v", texts(words))]));
    assert_eq!(shown(&merged(&question, &batches)?), "{5 bb}");
    Ok(())
}
