//! The obviously right answer: rows in a `BTreeMap`, and each aggregate over a plain list.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::coder::{Row, Value};
use crate::combine::fold;
use crate::window::{FixedWindows, Sessions, SlidingWindows, WindowFn};
use crate::{Agg, Condition, col, combine::CombineFn};

/// A null is the greatest value. The two zeros are equal, as are all NaNs.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    let lists = |a: Vec<&Value>, b: Vec<&Value>| {
        // Arrow's rows end a list before they would go on to any item.
        a.iter()
            .zip(&b)
            .map(|(a, b)| compare(a, b))
            .find(|order| order.is_ne())
            .unwrap_or(a.len().cmp(&b.len()))
    };
    match (a, b) {
        (Value::Null, Value::Null) => Ordering::Equal,
        (Value::Null, _) => Ordering::Greater,
        (_, Value::Null) => Ordering::Less,
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::Int(a), Value::Int(b)) | (Value::Decimal(a, _), Value::Decimal(b, _)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => {
            a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        }
        (Value::String(a), Value::String(b)) => a.cmp(b),
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        (Value::List(a), Value::List(b)) => lists(a.iter().collect(), b.iter().collect()),
        (Value::Row(a), Value::Row(b)) => {
            lists(a.iter().map(|f| f.1).collect(), b.iter().map(|f| f.1).collect())
        }
        _ => panic!("{a:?} and {b:?} are of different types"),
    }
}

/// The reverse, except that a column's own nulls stay last.
pub fn reversed(a: &Value, b: &Value) -> Ordering {
    a.is_null().cmp(&b.is_null()).then_with(|| compare(b, a))
}

/// Like `compare`, but floats may differ by rounding.
pub fn is_close(a: &Value, b: &Value, tolerance: f64) -> bool {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) if a.is_finite() => {
            (a - b).abs() <= tolerance * (1.0 + a.abs())
        }
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b, tolerance))
        }
        _ => compare(a, b).is_eq(),
    }
}

pub struct Key(pub Value);

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0)
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}

#[derive(Clone, Copy, Debug)]
pub enum Windows {
    None,
    Sliding { size: i128, period: i128, offset: i128 },
    Sessions { gap: i128 },
}

impl Windows {
    pub fn window_fn(self) -> Option<WindowFn> {
        let micros = |ticks: i128| Duration::from_micros(ticks as u64);
        Some(match self {
            Self::None => return None,
            Self::Sliding { size, period, offset } if size == period => {
                FixedWindows::of(micros(size)).with_offset(micros(offset)).into()
            }
            Self::Sliding { size, period, offset } => SlidingWindows::of(micros(size))
                .every(micros(period))
                .with_offset(micros(offset))
                .into(),
            Self::Sessions { gap } => Sessions::with_gap_duration(micros(gap)).into(),
        })
    }

    /// The rows of each key and window, in input order. A key ends with its window's bounds.
    pub fn groups<'a>(self, rows: &'a [Row], keys: &[String]) -> BTreeMap<Key, Vec<&'a Row>> {
        let key =
            |row: &Row| Key(Value::List(keys.iter().map(|key| get(row, key).clone()).collect()));
        let time = |row: &Row| get(row, "t").as_i64().map(i128::from);
        let mut times = BTreeMap::<_, Vec<std::ops::Range<i128>>>::new();
        if let Self::Sessions { gap } = self {
            rows.iter().for_each(|row| {
                times.entry(key(row)).or_default().extend(time(row).map(|time| time..time + gap))
            });
            for spans in times.values_mut() {
                spans.sort_unstable_by_key(|span| span.start);
                let sessions = spans.chunk_by(|a, b| b.start < a.end);
                *spans = sessions.map(|all| all[0].start..all[all.len() - 1].end).collect();
            }
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        if keys.is_empty() && self.window_fn().is_none() {
            groups.insert(Key(Value::List(Vec::new())), Vec::new());
        }
        for row in rows {
            let windows = match (self, time(row)) {
                (Self::None, _) => vec![vec![]],
                (_, None) => vec![],
                (Self::Sliding { size, period, offset }, Some(time)) => {
                    let starts = (time - size + 1..=time)
                        .filter(|start| (start - offset).rem_euclid(period) == 0);
                    starts.map(|start| vec![start, start + size]).collect()
                }
                (Self::Sessions { .. }, Some(time)) => {
                    let session =
                        times[&key(row)].iter().find(|span| span.contains(&time)).unwrap();
                    vec![vec![session.start, session.end]]
                }
            };
            for bounds in windows {
                let Key(Value::List(key)) = key(row) else { unreachable!() };
                groups
                    .entry(Key(Value::List(
                        key.into_iter().chain(bounds.into_iter().map(Value::Int)).collect(),
                    )))
                    .or_default()
                    .push(row);
            }
        }
        groups
    }
}

pub fn get<'a>(row: &'a Row, name: &str) -> &'a Value {
    row.get(name).unwrap()
}

fn number(value: &Value) -> f64 {
    match *value {
        Value::Bool(value) => value.into(),
        Value::Int(value) => value as f64,
        Value::Float(value) => value,
        Value::Decimal(digits, scale) => digits as f64 / 10_f64.powi(scale.into()),
        _ => panic!("{value:?} is no number"),
    }
}

fn present<'a>(rows: &[&'a Row], column: &str) -> Vec<&'a Value> {
    rows.iter().map(|row| get(row, column)).filter(|value| !value.is_null()).collect()
}

fn ascending(rows: &[&Row], column: &str) -> Vec<Value> {
    let mut values: Vec<_> = present(rows, column).into_iter().cloned().collect();
    // -0.0 ranks below 0.0 here, which shows only when more of a nested value follows.
    values.sort_by(|a, b| compare(&split_zeros(a), &split_zeros(b)));
    values
}

fn split_zeros(value: &Value) -> Value {
    match value {
        Value::Float(zero) if zero.to_bits() == (-0.0_f64).to_bits() => {
            Value::Float(-f64::MIN_POSITIVE)
        }
        Value::List(items) => Value::List(items.iter().map(split_zeros).collect()),
        Value::Row(row) => Value::List(row.iter().map(|(_, value)| split_zeros(value)).collect()),
        other => other.clone(),
    }
}

fn ordered<'a>(rows: &[&'a Row], column: &str, descending: bool) -> Vec<&'a Row> {
    let mut rows = rows.to_vec();
    rows.sort_by(|a, b| match descending {
        true => reversed(get(a, column), get(b, column)),
        false => compare(get(a, column), get(b, column)),
    });
    rows
}

fn with<'a>(rows: &[&'a Row], column: &str) -> Vec<&'a Row> {
    rows.iter().copied().filter(|row| !get(row, column).is_null()).collect()
}

fn sum(rows: &[&Row]) -> Value {
    let add = |total: Value, value: &Value| match (total, value) {
        (Value::Null, Value::Bool(value)) => Value::Int((*value).into()),
        (Value::Null, value) => value.clone(),
        (Value::Int(total), value) if !matches!(value, Value::Int(_)) => {
            Value::Int(total + number(value) as i128)
        }
        (Value::Int(total), Value::Int(value)) => Value::Int(total + value),
        (Value::Decimal(total, scale), Value::Decimal(value, _)) => {
            Value::Decimal(total + value, scale)
        }
        (total, value) => Value::Float(number(&total) + number(value)),
    };
    present(rows, "x").into_iter().fold(Value::Null, add)
}

fn mean(rows: &[&Row]) -> Value {
    let count = present(rows, "x").len();
    (count > 0).then(|| number(&sum(rows)) / count as f64).into()
}

/// The sum of products of distances from the means, and the count.
fn co_moment(rows: &[&Row], x: &str, y: &str) -> (f64, f64) {
    let count = rows.len() as f64;
    let distances = |column: &str| {
        let values: Vec<_> = rows
            .iter()
            .map(|row| number(get(row, column)) - number(get(rows[0], column)))
            .collect();
        let mean = values.iter().sum::<f64>() / count;
        values.into_iter().map(move |value| value - mean)
    };
    (distances(x).zip(distances(y)).map(|(x, y)| x * y).sum(), count)
}

fn covariance(rows: &[&Row], y: &str, lost: f64) -> Option<f64> {
    let (product, count) = co_moment(&with(&with(rows, "x"), y), "x", y);
    (count > lost).then(|| product / (count - lost))
}

fn corr(rows: &[&Row]) -> Value {
    let rows = with(&with(rows, "x"), "i");
    let spread = (co_moment(&rows, "x", "x").0 * co_moment(&rows, "i", "i").0).sqrt();
    (rows.len() > 1 && spread != 0.0).then(|| co_moment(&rows, "x", "i").0 / spread).into()
}

fn quantile(rows: &[&Row], share: f64) -> Value {
    let values: Vec<_> = ascending(rows, "x").iter().map(number).collect();
    let Some(last) = values.len().checked_sub(1) else { return Value::Null };
    let place = share * last as f64;
    let below = values[place.floor() as usize];
    let above = values[place.ceil() as usize];
    Value::Float(if below == above {
        below
    } else {
        below * (1.0 - place.fract()) + above * place.fract()
    })
}

fn list(values: impl IntoIterator<Item = Value>) -> Value {
    Some(values.into_iter().collect::<Vec<_>>()).filter(|values| !values.is_empty()).into()
}

fn first(rows: &[&Row]) -> Value {
    present(rows, "v").first().copied().cloned().into()
}

fn last(rows: &[&Row]) -> Value {
    present(rows, "v").last().copied().cloned().into()
}

fn distinct(rows: &[&Row]) -> Value {
    let values: std::collections::BTreeSet<_> =
        present(rows, "v").into_iter().cloned().map(Key).collect();
    Value::Int(values.len() as i128)
}

fn mode(rows: &[&Row]) -> Value {
    let mut counts = BTreeMap::new();
    present(rows, "v")
        .into_iter()
        .for_each(|value| *counts.entry(Key(value.clone())).or_insert(0) += 1);
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(key, _)| key.0).into()
}

fn concat(rows: &[&Row]) -> Value {
    let texts: Vec<_> = present(rows, "s").into_iter().filter_map(Value::as_str).collect();
    (!texts.is_empty()).then(|| texts.join(", ")).into()
}

fn pair(row: &Row) -> Value {
    Row::new().with("v", get(row, "v").clone()).with("i", get(row, "i").clone()).into()
}

/// Whether a row passes.
pub type Passes = fn(&Row) -> bool;

pub fn conditions() -> Vec<(Condition, Passes)> {
    fn order(row: &Row, name: &str, other: &Value) -> Option<Ordering> {
        let value = get(row, name);
        (!value.is_null() && !other.is_null())
            .then(|| compare(&number(value).into(), &number(other).into()))
    }
    vec![
        (col("b").is_true(), |row| get(row, "b") == &Value::Bool(true)),
        (!col("v").is_null(), |row| !get(row, "v").is_null()),
        (col("i").gt(-1500.5), |row| {
            order(row, "i", &Value::Float(-1500.5)).is_some_and(Ordering::is_gt)
        }),
        (col("i").lt(0) | col("s").is_null(), |row| {
            order(row, "i", &Value::Int(0)).is_some_and(Ordering::is_lt) || get(row, "s").is_null()
        }),
        (!col("s").is_in(["", "a", "0", "1", "9"]), |row| {
            get(row, "s").as_str().is_some_and(|text| !["", "a", "0", "1", "9"].contains(&text))
        }),
    ]
}

/// A user's combiner that can be neither copied nor saved.
struct Bare;

impl CombineFn<i64> for Bare {
    type Acc = i64;
    type Out = i64;

    fn create(&self) -> i64 {
        0
    }

    fn add(&self, acc: &mut i64, input: i64) -> crate::Result<()> {
        self.merge(acc, input)
    }

    fn merge(&self, acc: &mut i64, other: i64) -> crate::Result<()> {
        *acc += other;
        Ok(())
    }

    fn extract(&self, acc: i64) -> crate::Result<i64> {
        Ok(acc)
    }
}

pub type Model = fn(&[&Row]) -> Value;

fn total_of_i(rows: &[&Row]) -> Value {
    Value::Int(present(rows, "i").into_iter().map(|value| number(value) as i128).sum())
}

pub fn bare() -> (Agg, Model) {
    (Agg::custom(["i"], Bare), total_of_i)
}

/// Over the columns `v` and `r` (any type), `x` (any number), `i` (Int32), `s` (Utf8) and `b` (Boolean).
pub fn aggregates() -> Vec<(Agg, Model)> {
    const SHARES: [f64; 10] = [1.0, 0.0, 0.1, 0.25, 0.3, 0.5, 0.6, 0.75, 0.9, 0.99];
    let values = |rows: &[&Row]| list(rows.iter().map(|row| get(row, "v").clone()));
    vec![
        (Agg::count(), |rows| Value::Int(rows.len() as i128)),
        (Agg::count_of("v"), |rows| Value::Int(present(rows, "v").len() as i128)),
        (Agg::sum("x"), sum),
        (Agg::sum("x").exact(), sum),
        (Agg::mean("x"), mean),
        (Agg::mean("x").exact(), mean),
        (Agg::min("v"), |rows| ascending(rows, "v").first().cloned().into()),
        (Agg::max("v"), |rows| ascending(rows, "v").pop().into()),
        (Agg::any("b"), |rows| ascending(rows, "b").pop().into()),
        (Agg::all("b"), |rows| ascending(rows, "b").first().cloned().into()),
        (Agg::variance("x"), |rows| covariance(rows, "x", 1.0).into()),
        (Agg::stddev("x").population(), |rows| covariance(rows, "x", 0.0).map(f64::sqrt).into()),
        (Agg::covariance("x", "i"), |rows| covariance(rows, "i", 1.0).into()),
        (Agg::corr("x", "i"), corr),
        (Agg::median("x"), |rows| quantile(rows, 0.5)),
        (Agg::quantile("x", 0.95), |rows| quantile(rows, 0.95)),
        (Agg::quantiles("x", SHARES), |rows| {
            list(SHARES.map(|share| quantile(rows, share)).into_iter().filter(|q| !q.is_null()))
        }),
        (Agg::approx_quantile("x", 1.0), |rows| quantile(rows, 1.0)),
        (Agg::top("v", 5), |rows| list(ascending(rows, "v").into_iter().rev().take(5))),
        (Agg::bottom("v", 2), |rows| list(ascending(rows, "v").into_iter().take(2))),
        (Agg::first("v"), first),
        (Agg::last("v"), last),
        (Agg::first("v").order_by("r"), |rows| first(&ordered(rows, "r", false))),
        (Agg::last("v").order_by_descending("i"), |rows| last(&ordered(rows, "i", true))),
        (Agg::to_list("v"), values),
        (Agg::to_list("v").order_by("b").order_by("r"), |rows| {
            list(
                ordered(&ordered(rows, "r", false), "b", false)
                    .iter()
                    .map(|row| get(row, "v").clone()),
            )
        }),
        (Agg::min_by("v", "r"), |rows| first(&ordered(&with(rows, "r"), "r", false))),
        (Agg::max_by("v", "x"), |rows| first(&ordered(&with(rows, "x"), "x", true))),
        (Agg::latest("v", "t"), |rows| last(&ordered(&with(rows, "t"), "t", false))),
        (Agg::weighted_mean("i", "b"), |rows| {
            let weighed = rows.iter().copied().filter(|row| get(row, "b") == &Value::Bool(true));
            let values = present(&Vec::from_iter(weighed), "i");
            (!values.is_empty())
                .then(|| values.iter().copied().map(number).sum::<f64>() / values.len() as f64)
                .into()
        }),
        (Agg::mode("v"), mode),
        (Agg::histogram("i", [-3.5, 0.0, 100.0]), |rows| {
            let bin =
                |value: &Value| [-3.5, 0.0, 100.0].partition_point(|&edge| edge <= number(value));
            let count = |wanted| {
                present(rows, "i").into_iter().filter(|value| bin(value) == wanted).count()
            };
            list((0..4).map(|bin| Value::Int(count(bin) as i128)))
        }),
        (Agg::median("v").interpolate(false), |rows| {
            let values = ascending(rows, "v");
            values.get(values.len().saturating_sub(1) / 2).cloned().into()
        }),
        (Agg::quantiles("v", [1.0, 0.0]).interpolate(false), |rows| {
            let values = ascending(rows, "v");
            list(values.last().into_iter().chain(values.first()).cloned())
        }),
        (Agg::concat("s", ", "), concat),
        (Agg::concat("s", ", ").order_by_descending("r"), |rows| concat(&ordered(rows, "r", true))),
        (Agg::top_by("v", "r", 3), |rows| {
            list(present(&ordered(&with(rows, "r"), "r", true), "v").into_iter().take(3).cloned())
        }),
        (Agg::bottom_by("v", "i", 2).and_columns(["i"]), |rows| {
            list(ordered(&with(rows, "i"), "i", false).into_iter().take(2).map(pair))
        }),
        (Agg::last("v").skip_nulls(false), |rows| {
            rows.last().map(|row| get(row, "v").clone()).into()
        }),
        (Agg::min_by("v", "x").skip_nulls(false), |rows| {
            ordered(&with(rows, "x"), "x", false).first().map(|row| get(row, "v").clone()).into()
        }),
        (Agg::count_distinct("v").and_columns(["i"]), |rows| {
            Value::Int(
                rows.iter()
                    .map(|row| Key(pair(row)))
                    .collect::<std::collections::BTreeSet<_>>()
                    .len() as i128,
            )
        }),
        (Agg::count_distinct("v"), distinct),
        (Agg::approx_count_distinct("v"), distinct),
        (Agg::custom(["i"], fold(0_i64, |sum, i: i64| sum + i, |a, b| a + b)), total_of_i),
    ]
}
