//! What the property tests' model cannot judge: rounding, extremes and error bounds.

use fastrand::Rng;
use keyfold::arrow::array::*;
use keyfold::arrow::datatypes::i256;
use keyfold::prelude::*;

use crate::support::*;

fn exact_sum(values: &[f64]) -> f64 {
    let question = GroupBy::all().aggregate("sum", Agg::sum("v").exact());
    let parts: Vec<_> =
        values.chunks(3).map(|part| table([("v", floats(part.to_vec()))])).collect();
    let whole = of(Agg::sum("v").exact(), floats(values.to_vec()));
    assert_eq!(shown(&merged(&question, &parts).unwrap()), whole);
    whole.parse().unwrap()
}

#[test]
fn an_exact_sum_is_the_true_sum_rounded_once() {
    for mut rng in (0..200).map(Rng::with_seed) {
        // Integers of up to 120 bits add exactly, and the cast rounds correctly.
        let terms: Vec<i128> = (0..rng.usize(1..20))
            .map(|_| i128::from(rng.i64(..) >> rng.u32(11..64)) << rng.u32(..66))
            .collect();
        let scale = 2_f64.powi(rng.i32(-900..880));
        let mut values: Vec<_> = terms.iter().map(|&term| term as f64 * scale).collect();
        values.extend(
            (0..6)
                .map(|_| f64::from_bits(rng.u64(..0x7ff << 52)))
                .flat_map(|noise| [noise, -noise])
                .collect::<Vec<_>>(),
        );
        rng.shuffle(&mut values);
        assert_eq!(exact_sum(&values), terms.iter().sum::<i128>() as f64 * scale);
    }
}

#[test]
fn an_exact_sum_gets_the_extremes_right() {
    const MAX: f64 = f64::MAX;
    const INFINITY: f64 = f64::INFINITY;
    let (least, half_ulp) = (f64::from_bits(1), 2_f64.powi(-53));
    assert_eq!(exact_sum(&[MAX, MAX, MAX, -MAX, -MAX]), MAX);
    assert_eq!(exact_sum(&[-MAX, -MAX]), -INFINITY);
    assert_eq!(exact_sum(&[MAX, MAX, least, -MAX, -MAX, least]), 2.0 * least);
    assert_eq!(exact_sum(&[-MAX, -MAX, 1.0, INFINITY]), INFINITY);
    assert!(
        exact_sum(&[INFINITY, 1.0, 2.0, -INFINITY]).is_nan()
            && exact_sum(&[1.0, f64::NAN]).is_nan()
    );
    assert_eq!(exact_sum(&[1.0, half_ulp]), 1.0);
    assert_eq!(exact_sum(&[1.0, half_ulp, 1e-200, least]), 1.0_f64.next_up());
    assert_eq!(of(Agg::mean("v").exact(), floats([MAX, MAX])), format!("{MAX:?}"));
    let narrow = Pipeline::new().apply(Create::of([1.0, 2_f32.powi(-24), 1e-30])).unwrap();
    assert_eq!(
        narrow.apply(Combine::globally(Sum.exact())).unwrap().collect().unwrap(),
        [1.0_f32.next_up()]
    );
}

#[test]
fn wide_totals_overflow_only_if_the_true_total_does() {
    let sum = |values: ArrayRef| {
        run(&GroupBy::all().aggregate("sum", Agg::sum("v")), &[table([("v", values)])])
    };
    let most = 10_i128.pow(38) - 1;
    let decimals = |values: Vec<i128>| {
        array(Decimal128Array::from(values).with_precision_and_scale(38, 0).unwrap())
    };
    assert_eq!(
        shown(&sum(decimals(vec![most, most, most, -most, -most])).unwrap()),
        format!("{most}e-0")
    );
    refused!(sum(decimals(vec![most, 1])), Overflow);
    refused!(sum(decimals(vec![-most; 4])), Overflow);
    let huge = i256::from_i128(most) * i256::from_i128(most);
    refused!(sum(array(Decimal256Array::from(vec![huge; 12]))), Overflow);
    refused!(sum(array(UInt64Array::from(vec![u64::MAX, 1]))), Overflow);
    refused!(sum(ints([i64::MIN, -1])), Overflow);
    assert_eq!(of(Agg::sum("v").wrapping(), ints([i64::MAX, 1])), i64::MIN.to_string());
    assert_eq!(of(Agg::mean("v"), ints([i64::MIN; 4])), format!("{:?}", i64::MIN as f64));
    assert_eq!(of(Agg::mean("v"), decimals(vec![most; 4])), "1e38");
}

#[test]
fn times_keep_their_type_in_means_and_quantiles() {
    let late = || {
        array(TimestampNanosecondArray::from(vec![
            i64::MAX - 10,
            i64::MAX - 4,
            i64::MAX,
            i64::MAX - 1,
        ]))
    };
    assert_eq!(of(Agg::mean("v"), late()), (i64::MAX - 4).to_string());
    assert_eq!(of(Agg::quantile("v", 0.25), late()), (i64::MAX - 5).to_string());
    assert_eq!(of(Agg::sum("v"), array(DurationSecondArray::from(vec![3, 4]))), "7");
}

#[test]
fn large_groups_have_exact_medians_and_distinct_counts() {
    let values = ints((0..600_001).map(|n| n * 7919 % 600_001));
    assert_eq!(of(Agg::quantiles("v", [0.0, 0.5, 1.0]), values.clone()), "[0.0 300000.0 600000.0]");
    assert_eq!(of(Agg::count_distinct("v"), values), "600001");
}

#[test]
fn the_distinct_sketch_keeps_its_bound() {
    assert_eq!(of(Agg::approx_count_distinct("v"), ints((0..2000).map(|n| n % 512))), "512");
    let question = GroupBy::all().aggregate("n", Agg::approx_count_distinct("v"));
    for count in [513, 3_000, 20_000, 45_000, 300_000] {
        let halves = [0..count * 3 / 4, count / 4..count].map(|range| table([("v", ints(range))]));
        let estimate = shown(&merged(&question, &halves).unwrap());
        assert_eq!(estimate, of(Agg::approx_count_distinct("v"), ints(0..count)));
        assert!(
            (estimate.parse::<f64>().unwrap() / count as f64 - 1.0).abs() < 3.0 * 0.0081,
            "{estimate} of {count}"
        );
    }
}

#[test]
fn the_quantile_sketch_keeps_its_bound() {
    let mut rng = Rng::with_seed(1);
    let values = floats((0..20_001).map(|_| (rng.f64() - 0.3) * 10_f64.powi(rng.i32(-8..8))));
    for q in [0.0, 0.01, 0.25, 0.5, 0.9, 0.999, 1.0] {
        let [near, exact] = [Agg::approx_quantile("v", q), Agg::quantile("v", q)]
            .map(|agg| of(agg, values.clone()).parse::<f64>().unwrap());
        assert!((near / exact - 1.0).abs() < 0.008, "{near} for {exact}");
    }
}

#[test]
fn a_custom_aggregate_sees_nulls_only_through_options() {
    use keyfold::combine::fold;
    let rows = [table([("x", ints([Some(1), None, Some(4)])), ("y", texts(["a", "b", "c"]))])];
    let plain = fold(0, |sum, (x, _): (i64, String)| sum + x, |a, b| a + b);
    let nulls = fold(0, |count, x: Option<i64>| count + i64::from(x.is_none()), |a, b| a + b);
    let question = GroupBy::all()
        .aggregate("sum", Agg::custom(["x", "y"], plain))
        .aggregate("nulls", Agg::custom(["x"], nulls));
    assert_eq!(ask(&question, &rows), "5 1");
}

#[test]
fn moments_hold_at_the_ends_of_the_number_line() {
    let nanos = [1, 2, 3].map(|n| 1_700_000_000_000_000_000 + n);
    assert_eq!(of(Agg::variance("v"), ints(nanos)), "1.0");
    let halves = [&nanos[..1], &nanos[1..]].map(|part| table([("v", ints(part.to_vec()))]));
    let spread = GroupBy::all().aggregate("spread", Agg::covariance("v", "v"));
    assert_eq!(shown(&merged(&spread, &halves).unwrap()), "1.0");
    let huge = table([("x", floats([1e200, 2e200])), ("y", floats([1.0, 2.0]))]);
    assert_eq!(ask(&GroupBy::all().aggregate("corr", Agg::corr("x", "y")), &[huge]), "NaN");
}

#[test]
fn variance_loses_no_precision_to_an_outlier_or_to_integers_between_floats() {
    let rows = 200_000;
    let close = |found: String, expected: f64| {
        let error = found.parse::<f64>().unwrap() / expected - 1.0;
        assert!(error.abs() < 1e-11, "{found} is not {expected}");
    };
    // One value `d` from all the others makes a variance of d² / rows.
    let outlier_first = (0..rows).map(|row| if row == 0 { 1e6 + 0.1 } else { 0.1 });
    close(of(Agg::variance("v"), floats(outlier_first)), 1e12 / f64::from(rows));
    let alternating = (0..rows).map(|row| (1_i64 << 60) + 100 + i64::from(row % 2) * 2);
    close(of(Agg::variance("v").population(), ints(alternating)), 1.0);
    assert_eq!(of(Agg::variance("v"), floats([1e200, -1e200])), "inf");
}

#[test]
fn terms_too_large_for_a_blocks_subtotal_are_added_exactly() {
    let large = |row: i64| if row < 1500 { 1 << 62 } else { -(1 << 62) };
    let values = || (0..3000).map(large).chain([7]);
    assert_eq!(of(Agg::sum("v"), ints(values())), "7");
    let decimals = values().map(|value| i128::from(value) << 40);
    let decimals = keyfold::arrow::array::Decimal128Array::from_iter_values(decimals);
    assert_eq!(of(Agg::sum("v"), array(decimals)), format!("{}e-10", 7_i64 << 40));
    let rows = table([("k", ints((0..3001).map(|row| row % 2))), ("v", ints(values()))]);
    assert_eq!(ask(&GroupBy::new(["k"]).aggregate("sum", Agg::sum("v")), &[rows]), "0 7; 1 0");
}

#[test]
fn one_or_two_large_terms_among_small_ones_are_noticed() {
    // The low word of the first looks small, and the others overflow a word in pairs.
    for (large, count) in [(1_i128 << 64, 1), (1 << 64, 2), (1 << 62, 2), (-1 << 100, 2)] {
        let values =
            || (0..1000).map(|row| if row < 2 * count && row % 2 == 0 { large } else { 1 });
        let rows = table([
            ("k", ints((0..1000).map(|row| row % 2))),
            ("v", array(Decimal128Array::from_iter_values(values()))),
        ]);
        let total = values().sum::<i128>();
        assert_eq!(of(Agg::sum("v"), rows["v"].clone()), format!("{total}e-10"));
        let question = GroupBy::new(["k"]).aggregate("sum", Agg::sum("v"));
        assert_eq!(ask(&question, &[rows]), format!("0 {}e-10; 1 500e-10", total - 500));
    }
}

#[test]
fn a_quantile_lies_between_decimals_that_fill_their_words() {
    let ends = Decimal128Array::from(vec![1 << 125, 1 << 126]).with_precision_and_scale(38, 0);
    let found = of(Agg::quantile("v", 0.25), array(ends.unwrap()));
    assert_eq!(found, format!("{:?}", 1.25 * 2_f64.powi(125)));
}

#[test]
fn a_sketch_takes_decimals() {
    let halves = Decimal128Array::from(vec![25; 3]).with_precision_and_scale(5, 1).unwrap();
    assert_eq!(of(Agg::approx_quantile("v", 0.5), array(halves)), "2.5");
}

#[test]
fn the_deviation_of_dates_is_in_seconds() {
    let days = [table([("v", array(Date32Array::from(vec![0, 3, 6])))])];
    let answer = run(&GroupBy::all().aggregate("spread", Agg::stddev("v")), &days).unwrap();
    assert_eq!(&answer.batches()[0]["spread"], &array(DurationSecondArray::from(vec![3 * 86_400])));
}

#[test]
fn a_column_with_no_type_joins_to_null() {
    assert_eq!(of(Agg::concat("v", ","), array(NullArray::new(3))), "null");
}

#[test]
fn a_long_string_in_the_first_row_is_not_taken_for_the_empty_one() {
    let long = "too long to be held in two words";
    assert_eq!(of(Agg::count_distinct("v"), texts([long, "", long, ""])), "2");
}

#[test]
fn any_number_of_few_groups_is_added_up_right() {
    for groups in [1, 32, 33, 128, 129] {
        let rows = 50 * groups;
        let keys = ints((0..rows).map(|row| row % groups));
        let question = count_by_key().aggregate("sum", Agg::sum("v"));
        let wanted = (0..groups).map(|key| format!("{key} 50 {}", 50 * key + 1225 * groups));
        let found = ask(&question, &[table([("k", keys), ("v", ints(0..rows))])]);
        assert_eq!(found, wanted.collect::<Vec<_>>().join("; "));
    }
}
