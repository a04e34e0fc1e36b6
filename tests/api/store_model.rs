//! Parts whose types, aggregates and keys drift are put, replaced, removed and erased, and every answer is
//! held to that of the rows that are left.

use std::collections::BTreeMap;

use fastrand::Rng;
use keyfold::Store;
use keyfold::arrow::array::{
    ArrayRef, Float64Array, RecordBatch, Scalar, StringArray, new_null_array,
};
use keyfold::arrow::datatypes::DataType::{self, *};
use keyfold::arrow::datatypes::TimeUnit;
use keyfold::prelude::*;

use crate::state::rounds;
use crate::support::*;

const DAY: i64 = 86_400_000;

#[derive(Clone, Copy)]
struct Sale {
    shop: Option<&'static str>,
    user: i64,
    time: i64,
    price: Option<f64>,
}

struct Part {
    sales: Vec<Sale>,
    /// The days that it had rows on when it was put.
    days: Vec<i64>,
    keys: Vec<&'static str>,
    aggregates: Vec<usize>,
}

/// No one of these gives another.
fn aggregates() -> [Agg; 8] {
    [
        Agg::sum("price"),
        Agg::count_of("price"),
        Agg::to_list("price"),
        Agg::first("price"),
        Agg::approx_count_distinct("price"),
        Agg::approx_quantile("price", 0.5),
        Agg::max("price"),
        Agg::variance("price"),
    ]
}

fn question(keys: &[&str], picked: &[usize], prefix: &str) -> GroupBy {
    let add = |question: GroupBy, &place: &usize| {
        question.aggregate(format!("{prefix}{place}"), aggregates()[place].clone())
    };
    picked.iter().fold(GroupBy::new(keys.iter().copied()), add)
}

fn some_of<T: Copy>(all: impl IntoIterator<Item = T>, share: f64, rng: &mut Rng) -> Vec<T> {
    let mut some = Vec::from_iter(all.into_iter().filter(|_| rng.f64() < share));
    rng.shuffle(&mut some);
    some
}

fn plain(sales: &[Sale]) -> RecordBatch {
    table([
        ("shop", array(sales.iter().map(|sale| sale.shop).collect::<StringArray>())),
        ("user", ints(sales.iter().map(|sale| sale.user))),
        ("time", times(sales.iter().map(|sale| sale.time))),
        ("price", floats(sales.iter().map(|sale| sale.price))),
    ])
}

/// The rows in whichever types a reader of text might give them.
fn drifted(sales: &[Sale], rng: &mut Rng) -> RecordBatch {
    let clean = plain(sales);
    let are_whole = sales.iter().flat_map(|sale| sale.price).all(|price| price.fract() == 0.0);
    let mut column = |name: &str, types: &[DataType]| -> ArrayRef {
        match clean[name].null_count() == sales.len() {
            true => new_null_array(rng.choice(&[Null, Utf8, Float64]).unwrap(), sales.len()),
            false => as_type(&clean[name], rng.choice(types).unwrap()),
        }
    };
    table([
        (
            "price",
            column("price", &[Float32, Float64, Int8, Int64][..if are_whole { 4 } else { 2 }]),
        ),
        ("shop", column("shop", &[Utf8, Utf8View, Dictionary(Int8.into(), Utf8.into())])),
        ("user", column("user", &[UInt8, Int32, Int64, Float64])),
        (
            "time",
            column(
                "time",
                &[TimeUnit::Second, TimeUnit::Nanosecond].map(|unit| Timestamp(unit, None)),
            ),
        ),
    ])
}

fn put(store: &std::path::Path, name: &str, rng: &mut Rng) -> keyfold::Result<Part> {
    let (first_day, step) = (rng.i64(0..8), rng.choice([0.25, 1.0, 1.0]).unwrap());
    let sale = |rng: &mut Rng| Sale {
        shop: rng.choice([Some("a"), Some("b"), None]).unwrap(),
        user: rng.i64(0..4),
        time: first_day * DAY + rng.i64(0..48) * DAY / 24,
        price: (rng.u8(..4) > 0).then(|| f64::from(rng.u8(..20)) * step),
    };
    let sales = Vec::from_iter((0..rng.choice([0, 1, 5, 30]).unwrap()).map(|_| sale(rng)));
    let (keys, aggregates) = (some_of(["shop", "user"], 0.9, rng), some_of(0..8, 0.9, rng));
    let saved = question(&keys, &aggregates, rng.choice(["a", "b"]).unwrap());
    let saved = match rng.bool() {
        true => saved.window("time", CalendarWindows::days(1)),
        false => saved.window("time", FixedWindows::of(ms(DAY as u64 / 2))),
    };
    let batches = Vec::from_iter(sales.chunks(rng.usize(1..20)).map(|some| drifted(some, rng)));
    Store::new(store, saved).put(name, &batches)?;
    Ok(Part { days: sales.iter().map(|sale| sale.time / DAY).collect(), sales, keys, aggregates })
}

/// An answer's cells as floats, so that its types do not count.
fn cells(answer: &Answer) -> String {
    let batch = answer.to_batch().unwrap();
    let columns = batch.columns().iter().map(|column| match column.data_type() {
        _ if column.logical_null_count() == column.len() => floats(vec![None; column.len()]),
        List(_) => as_type(column, &DataType::new_list(Float64, true)),
        Timestamp(..) => as_type(column, &Timestamp(TimeUnit::Second, None)),
        number if number.is_numeric() => {
            let rounded = |cell: Option<f64>| cell.map(|cell| (cell * 1e6).round());
            let wide = as_type(column, &Float64);
            floats(Float64Array::from(wide.to_data()).iter().map(rounded))
        }
        _ => as_type(column, &Utf8),
    });
    Vec::from_iter(columns.map(|column| format!("{column:?}"))).concat()
}

#[test]
fn every_answer_is_that_of_the_rows_that_are_left() -> keyfold::Result<()> {
    let (mut answered, mut refusals) = (0, 0);
    for mut rng in rounds(40) {
        let (seed, folder, mut parts) =
            (rng.get_seed(), tempfile::tempdir().unwrap(), BTreeMap::<String, Part>::new());
        let limited = RunOptions::new().with_memory_limit(1 << 20);
        let store = Store::open(folder.path()).with_options(if rng.bool() {
            limited
        } else {
            RunOptions::new()
        });
        for _ in 0..10 {
            let name = rng.u8(..4).to_string();
            match rng.u8(..6) {
                0 if parts.len() > 1 => {
                    assert_eq!(store.remove(&name)?, parts.remove(&name).is_some())
                }
                1 if !parts.is_empty() => {
                    let (user, has_key) =
                        (rng.i64(0..4), |part: &Part| part.keys.contains(&"user"));
                    assert_eq!(
                        store.erase(col("user").eq(user)).is_ok(),
                        parts.values().all(has_key),
                        "seed {seed}"
                    );
                    parts
                        .values_mut()
                        .filter(|part| has_key(part))
                        .for_each(|part| part.sales.retain(|sale| sale.user != user));
                }
                _ => _ = parts.insert(name.clone(), put(folder.path(), &name, &mut rng)?),
            }
            assert!(store.names()?.iter().eq(parts.keys()));
            let (keys, picked) =
                (some_of(["shop", "user"], 0.5, &mut rng), some_of(0..8, 0.3, &mut rng));
            let mut asked = question(&keys, &picked, "c").sorted();
            if rng.bool() {
                asked = asked
                    .window("time", CalendarWindows::days(rng.choice([1, 3]).unwrap()).every(1));
            }
            let days = rng.bool().then(|| rng.i64(0..8)).map(|first| first..first + rng.i64(1..4));
            let at = |day: i64| Scalar::new(times([day * DAY]));
            let outcome =
                store.ask(&days.iter().fold(asked.clone(), |asked, days| {
                    asked.between(at(days.start), at(days.end))
                }));
            let is_within = |day: &i64| days.as_ref().is_none_or(|days| days.contains(day));
            let lacks = |part: &Part| {
                keys.iter().any(|key| !part.keys.contains(key))
                    || picked.iter().any(|place| !part.aggregates.contains(place))
            };
            let is_read = |part: &Part| days.is_none() || part.days.iter().any(is_within);
            let lacking =
                Vec::from_iter(parts.iter().filter(|(_, part)| is_read(part) && lacks(part)));
            match outcome {
                Ok(answer) => {
                    let sales = parts
                        .values()
                        .flat_map(|part| &part.sales)
                        .filter(|sale| is_within(&(sale.time / DAY)));
                    let wanted = run(&asked, &[plain(&Vec::from_iter(sales.copied()))])?;
                    assert!(
                        lacking.is_empty() && cells(&answer) == cells(&wanted),
                        "seed {seed}\n{answer}\n{wanted}"
                    );
                    answered += 1;
                }
                Err(error) => {
                    let is_named =
                        |(name, _): &(&String, _)| error.to_string().contains(&format!("{name:?}"));
                    assert!(
                        parts.values().any(lacks) && lacking.iter().all(is_named),
                        "seed {seed}: {error}"
                    );
                    refusals += 1;
                }
            }
        }
    }
    assert!(answered > 150 && refusals > 40, "{answered} were answered, and {refusals} refused");
    Ok(())
}
