//! Types that have serde and no `Element`, into collections and out of answers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::net::IpAddr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use keyfold::arrow::array::{
    Date32Array, Decimal128Array, DurationMillisecondArray, TimestampMicrosecondArray,
};
use keyfold::arrow::datatypes::DataType;
use keyfold::coder::{KvCoder, SerdeCoder, VarIntCoder};
use keyfold::prelude::*;
use keyfold::testing::assert_that;
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Payment {
    Cash,
    Card { digits: u16 },
    Voucher(String),
    Split(u8, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Order {
    shop_name: String,
    cents: i64,
    note: Option<String>,
    size: Size,
    payment: Payment,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_gift: bool,
    extras: BTreeMap<u8, (char, f32)>,
}

fn orders(count: usize) -> Vec<Order> {
    let mut rng = fastrand::Rng::with_seed(1);
    let payments = [
        Payment::Cash,
        Payment::Card { digits: 7 },
        Payment::Voucher("x".into()),
        Payment::Split(1, 2),
    ];
    let order = |number| Order {
        shop_name: format!("shop {}", number % 3),
        cents: number as i64,
        note: rng.bool().then(|| "2020-01-01T00:00:00.000001Z".to_owned()),
        size: if rng.bool() { Size::Small } else { Size::Large },
        payment: rng.choice(&payments).unwrap().clone(),
        tags: vec!["new".to_owned(); rng.usize(..2)],
        is_gift: rng.bool(),
        extras: (0..rng.u8(..3)).map(|key| (key, ('é', 0.1))).collect(),
    };
    (0..count).map(order).collect()
}

#[track_caller]
fn survives<T: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static>(
    values: &[T],
) {
    let all = Pipeline::new().apply(Create::of_serde(values.to_vec())).unwrap();
    assert_eq!(all.collect().unwrap(), values);
}

#[test]
fn values_come_back_as_they_were() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        id: Uuid,
        at: DateTime<Utc>,
        from: IpAddr,
        price: Decimal,
        wait: Duration,
        left: Option<NaiveDate>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Event {
        Login { user: String },
        Paid { user: String, cents: i64 },
        Tick,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        id: u8,
        #[serde(flatten)]
        event: Event,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Tree(u8, Vec<Tree>);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        #[serde(rename(serialize = "new"), alias = "new")]
        old: i32,
    }

    let visit = Visit {
        id: Uuid::from_u128(7),
        at: DateTime::from_timestamp_nanos(1_700_000_000_123_456_789),
        from: "::1".parse().unwrap(),
        price: Decimal::new(1050, 2),
        wait: Duration::from_nanos(1_000_000_001),
        left: None,
    };
    let user = || "ann".to_owned();
    let events =
        [Event::Login { user: user() }, Event::Paid { user: user(), cents: -5 }, Event::Tick];
    survives(&orders(20_000));
    survives::<Order>(&[]);
    survives::<Visit>(&[]);
    survives(&[visit.clone(), Visit { left: Some(NaiveDate::MIN), ..visit }]);
    survives(&events);
    survives(&events.map(|event| Flat { id: 1, event }));
    survives(&[Tree(1, vec![Tree(2, vec![])])]);
    survives(&[Renamed { old: 4 }]);
    survives(&[Some(u64::MAX), None]);
    survives(&[Payment::Cash, Payment::Split(3, 4)]);
    survives(&[HashMap::from([(user(), vec![Payment::Cash])])]);
    survives(&[[1.5_f32, f32::INFINITY]]);
}

#[test]
fn a_blank_comes_back_as_it_was_or_is_refused() -> keyfold::Result<()> {
    fn present<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Option<Option<u8>>, D::Error> {
        Option::deserialize(from).map(Some)
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Patch {
        #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
        age: Option<Option<u8>>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Open {
        id: String,
        #[serde(flatten)]
        rest: BTreeMap<String, Option<u8>>,
    }
    fn back<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
        values: impl IntoIterator<Item = T>,
    ) -> keyfold::Result<Vec<T>> {
        Pipeline::new().apply(Create::of_serde(values))?.collect()
    }

    survives(&[None, Some(Some(1))]);
    survives(&[vec![(None, ()), (Some(1), ())]]);
    survives(&[Patch { age: Some(None) }, Patch { age: Some(Some(3)) }]);
    let late = (0..10_000).map(|row| Some((row < 9_000).then_some(1)));
    refused!(back(late), InvalidRow, "9000", "`Some` of nothing");
    refused!(back([vec![None, Some(())]]), InvalidRow, "`Some` of nothing");
    refused!(back([Some(Some(3)), None].map(|age| Patch { age })), InvalidRow, "age", "left out");
    let open = |key: &str| Open { id: "a".into(), rest: [(key.to_owned(), Some(1))].into() };
    refused!(back([open("x"), open("y")]), InvalidRow, "flattened");
    Ok(())
}

#[test]
fn they_are_columns_that_a_question_reads() -> keyfold::Result<()> {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Total {
        total: u32,
        #[serde(rename = "shopName")]
        shop: String,
        last: Payment,
    }
    let (orders, last) = (orders(6), |number: usize| orders(6)[number].payment.clone());
    let all = Pipeline::new().apply(Create::of_serde(orders))?;
    assert_eq!(all.schema().field_with_name("cents")?.data_type(), &DataType::Int64);
    let question = GroupBy::new(["shopName"]).aggregate("total", Agg::sum("cents"));
    let answer = run(&question.aggregate("last", Agg::last("payment")), &all.to_batches()?)?;
    let total = |shop: usize| Total {
        total: 2 * shop as u32 + 3,
        shop: format!("shop {shop}"),
        last: last(shop + 3),
    };
    assert_eq!(answer.deserialize::<Total>()?, [0, 1, 2].map(total));
    Ok(())
}

#[test]
fn a_combine_carries_them_whole() -> keyfold::Result<()> {
    let orders = orders(50);
    let all = Pipeline::new().apply(Create::of_serde(orders.clone()))?;
    let by_shop = all.apply(WithKeys::of(|order: &Order| order.shop_name.clone()))?;
    let last = by_shop.apply(Combine::per_key(Last).with_output_coder(SerdeCoder::of(&orders)?))?;
    assert_that(&last)
        .contains_values(orders[47..].iter().map(|order| (order.shop_name.clone(), order.clone())))
}

#[test]
fn what_has_no_columns_or_cannot_be_a_key_is_refused() -> keyfold::Result<()> {
    let mixed = [serde_json::json!({"a": 1}), serde_json::json!({"a": "one"})];
    refused!(Pipeline::new().apply(Create::of_serde(mixed)), InvalidArgument, "no columnar form");
    let sets = KvCoder::of(SerdeCoder::<HashSet<u8>>::of(&[])?, VarIntCoder);
    let pairs = Pipeline::new().apply(Create::empty(sets))?;
    refused!(pairs.apply(Combine::per_key(Sum)), NondeterministicCoder, "sets");
    let pairs = Pipeline::new().apply(Create::of_serde([(1, 2)]))?;
    refused!(pairs.apply(Combine::per_key(Sum)), InvalidArgument, "Map::of");
    Ok(())
}

#[test]
fn an_answer_fills_times_and_money() -> keyfold::Result<()> {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Day {
        day: NaiveDate,
        at: DateTime<Utc>,
        wait: Duration,
        lead: TimeDelta,
        exact: Decimal,
        rough: f64,
        whole: i64,
    }
    let cents = |cents| {
        array(Decimal128Array::from(vec![cents]).with_data_type(DataType::Decimal128(9, 2)))
    };
    let rows = table([
        ("day", array(Date32Array::from(vec![1]))),
        ("at", array(TimestampMicrosecondArray::from(vec![1]).with_timezone("Asia/Kolkata"))),
        ("wait", array(DurationMillisecondArray::from(vec![1_500]))),
        ("lead", array(DurationMillisecondArray::from(vec![-1_500]))),
        ("exact", cents(-5)),
        ("rough", cents(10)),
        ("whole", cents(700)),
    ]);
    let keys = rows.schema_ref().fields().iter().map(|field| field.name().clone());
    let day = Day {
        day: NaiveDate::from_ymd_opt(1970, 1, 2).unwrap(),
        at: DateTime::from_timestamp_nanos(1_000),
        wait: ms(1_500),
        lead: TimeDelta::milliseconds(-1_500),
        exact: Decimal::new(-5, 2),
        rough: 0.1,
        whole: 7,
    };
    assert_eq!(run(&GroupBy::new(keys), std::slice::from_ref(&rows))?.deserialize::<Day>()?, [day]);
    Ok(())
}

#[test]
fn an_answer_that_does_not_fit_names_its_row_and_field() -> keyfold::Result<()> {
    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it is only refused")]
    struct Named<T> {
        top: T,
    }
    let rows = table([("k", ints([1, 2])), ("v", ints([Some(300), None]))]);
    let answer = run(&GroupBy::new(["k"]).aggregate("top", Agg::top("v", 1)), &[rows])?;
    assert_eq!(
        answer.deserialize::<(u8, Option<Vec<f64>>)>()?,
        [(1, Some(vec![300.0])), (2, None)]
    );
    refused!(
        answer.deserialize::<Named<Vec<i64>>>(),
        InvalidRow,
        "row 1, field \"top\"",
        "no `Option`"
    );
    refused!(answer.deserialize::<Named<Vec<u8>>>(), InvalidRow, "row 0", "300");
    refused!(answer.deserialize::<Order>(), InvalidRow, "shopName");
    Ok(())
}

#[test]
fn rows_and_values_are_written_plainly() {
    let row = Row::new()
        .with("z", u64::MAX)
        .with("price", Value::Decimal(-5, 3))
        .with("at", Timestamp::from_millis(9))
        .with("parts", vec![Some(Row::new().with("ok", true)), None])
        .with("counts", Value::Map(vec![("a".into(), 0.5.into())]));
    let text = r#"{"z":18446744073709551615,"price":"-0.005","at":9,"parts":[{"ok":true},null],"counts":{"a":0.5}}"#;
    assert_eq!(serde_json::to_string(&row).unwrap(), text);
}
