//! A pipeline's built-ins on money and time, in their columnar and their scalar forms.

use std::fmt::Debug;
use std::time::Duration;

use chrono::TimeDelta;
use keyfold::arrow::array::Decimal128Array;
use keyfold::arrow::datatypes::{DataType, TimeUnit};
use keyfold::coder::{DecimalCoder, IntoElement, MappedCoder, TimeCoder};
use keyfold::prelude::*;
use rust_decimal::Decimal;

use crate::support::*;

fn scalar<T: Clone, F: CombineFn<T>>(combiner: &F, values: &[T]) -> keyfold::Result<F::Out> {
    let mut halves = [combiner.create(), combiner.create()];
    for (place, value) in values.iter().enumerate() {
        combiner.add(&mut halves[2 * place / values.len()], value.clone())?;
    }
    let [mut first, second] = halves;
    combiner.merge(&mut first, second)?;
    combiner.extract(first)
}

fn combined<T: 'static, F: CombineFn<T, Out: Element>>(
    combiner: F,
    values: keyfold::transforms::create::Values<T>,
) -> keyfold::Result<F::Out> {
    Ok(Pipeline::new().apply(values)?.apply(Combine::globally(combiner))?.collect()?.remove(0))
}

/// The result from columns, from a coder that hides them, and from the scalar methods, which must agree.
#[track_caller]
fn each_way<T, F>(combiner: F, values: &[T]) -> F::Out
where
    T: Element + IntoElement<Element = T> + Clone,
    F: CombineFn<T, Out: Element + PartialEq + Debug> + Clone,
{
    let columnar = combined(combiner.clone(), Create::of(values)).unwrap();
    let hidden = MappedCoder::of(default_coder::<T>().unwrap(), T::clone, Ok);
    assert_eq!(
        combined(combiner.clone(), Create::of(values).with_coder(hidden)).unwrap(),
        columnar
    );
    assert_eq!(scalar(&combiner, values).unwrap(), columnar);
    columnar
}

#[test]
fn money_adds_up_exactly() -> keyfold::Result<()> {
    let money = |text: &str| text.parse::<Decimal>().unwrap();
    let prices = ["0.1", "0.20", "-1.005"].map(money);
    assert_eq!(each_way((Sum, Mean, Median), &prices), (money("-0.705"), -0.235, 0.1));
    assert_eq!(each_way((Sum, Mean), &[None, Some(prices[0])]), (Some(prices[0]), Some(0.1)));
    assert_eq!(each_way((Sum, Mean), &[None::<Decimal>]), (None, None));
    assert_eq!(each_way(Sum, &prices[..0]), Decimal::ZERO);
    let large = 10_i128.pow(37) * 9;
    assert_eq!(each_way((Sum, Mean), &[large, large, -large]), (large, 3e37));
    refused!(combined(Sum, Create::of([large, large])), Overflow);

    let specks = Create::of([Decimal::new(1, 28); 3]).with_coder(DecimalCoder::of(38, 28)?);
    assert_eq!(combined(Sum, specks)?, Decimal::new(3, 28));
    let cents = Create::of([money("9.99"); 2]).with_coder(DecimalCoder::of(3, 2)?);
    assert_eq!(combined(Sum, cents)?.to_string(), "19.98");
    let too_fine = [money("10000000000000"), money("0.000000000000000001")];
    refused!(scalar(&Sum, &too_fine), Overflow);
    refused!(combined(Sum, Create::of(too_fine)), Decode, "does not fit Decimal");
    Ok(())
}

#[test]
fn durations_add_up_to_durations() -> keyfold::Result<()> {
    let waits = [ms(1), ms(2), ms(1_000), ms(4)];
    let (mean, median) = (Duration::from_micros(251_750), ms(3));
    assert_eq!(each_way((Sum, Mean, Median), &waits), (ms(1_007), mean, median));
    let leads = [-3, -4].map(TimeDelta::nanoseconds);
    assert_eq!(each_way((Sum, Mean), &leads), (TimeDelta::nanoseconds(-7), leads[0]));
    assert_eq!(each_way(Mean, &[None::<Duration>]), None);
    assert_eq!(each_way(Sum, &waits[..0]), Duration::ZERO);
    refused!(combined(Mean, Create::of(&waits[..0])), InvalidArgument, "no result for no values");
    let ages =
        Create::of([Duration::from_secs(1 << 40); 2]).with_coder(TimeCoder::of(TimeUnit::Second));
    assert_eq!(combined(Sum, ages)?, Duration::from_secs(1 << 41));
    Ok(())
}

#[test]
fn a_decimal_is_read_as_the_nearest_float_on_request() -> keyfold::Result<()> {
    let digits = Decimal128Array::from(vec![18_014_398_509_481_985_001_i128]);
    let rows = table([("v", array(digits.with_data_type(DataType::Decimal128(30, 23))))]);
    let question =
        GroupBy::all().aggregate("total", Agg::sum("v")).aggregate("all", Agg::to_list("v"));
    let (answer, nearest) = (run(&question, &[rows])?, "18014398509481985001e-23".parse().unwrap());
    assert_eq!(answer.rows::<(f64, Vec<f64>)>()?, [(nearest, vec![nearest])]);
    assert_eq!(answer.to_rows()?[0].get("total").unwrap().as_f64(), Some(nearest));
    Ok(())
}

#[test]
fn modes_histograms_concats_and_weighted_means_are_combiners() -> keyfold::Result<()> {
    #[derive(Clone, Debug, PartialEq, Element)]
    enum Size {
        Small,
        Large,
    }
    let words = ["b", "a", "c", "b", "a"].map(String::from);
    assert_eq!(
        each_way((Mode, Concat::of(", ")), &words),
        ("a".to_owned(), "b, a, c, b, a".to_owned())
    );
    assert_eq!(each_way(Mode, &[Size::Small, Size::Large, Size::Large]), Size::Large);
    assert_eq!(each_way(Mode, &[None, None, Some(4)]), Some(4));
    assert_eq!(each_way((Mode, Concat::of("-")), &[None::<String>]), (None, None));
    assert_eq!(each_way((Mode, Concat::of("-")), &[None::<String>; 0]), (None, None));
    assert_eq!(
        each_way(Concat::of("-"), &[Some(String::new()), None, Some("a".into())]),
        Some("-a".into())
    );
    assert_eq!(each_way(Concat::of("").order_by(String::clone).descending(), &words), "cbbaa");
    assert_eq!(
        each_way(Histogram::of([0, 10]), &[Some(-1.5), None, Some(0.0), Some(9.9)]),
        [1, 2, 0]
    );
    assert_eq!(each_way(Histogram::of([ms(10)]), &[ms(9), ms(10), ms(11)]), [1, 2]);
    assert_eq!(each_way(Histogram::of([1]), &[0; 0]), [0, 0]);
    refused!(combined(Histogram::of([2, 1]), Create::of([1])), InvalidArgument, "must rise");
    assert_eq!(
        each_way(WeightedMean, &[(Decimal::new(15, 1), 3), (Decimal::new(55, 1), 1)]),
        Some(2.5)
    );
    assert_eq!(
        each_way(WeightedMean.exact(), &[(1e100, 1.0), (3.0, 1.0), (-1e100, 1.0)]),
        Some(1.0)
    );
    assert_eq!(each_way(WeightedMean, &[(1.0, 0)]), None);
    Ok(())
}

#[test]
fn the_scalar_methods_of_the_pickers_do_what_their_columns_do() {
    let values = [None, Some("a"), None, Some("b"), None, None].map(|text| text.map(String::from));
    assert_eq!(each_way((First, Last), &values), (values[1].clone(), values[3].clone()));
    assert_eq!(
        each_way((First, Last), &[None, Some(false), Some(true), None]),
        (Some(false), Some(true))
    );
    assert_eq!(each_way((First, Last), &[None::<u8>, None]), (None, None));
    assert_eq!(each_way((First, Last), &[0, 1, 0]), (0, 0));
    refused!(scalar(&Latest, &[1]), InvalidArgument, "event times");
}
