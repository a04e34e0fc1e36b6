//! Random columns of every supported type.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Int32Array, RunArray, StringArray, UInt32Array, make_comparator,
};
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use fastrand::Rng;

use crate::coder::{Coder, Row, RowCoder, Value};
use crate::column::{Scalar, is_binary, is_text, precision_and_scale};

pub fn numeric_type(rng: &mut Rng) -> DataType {
    use DataType::*;
    let types = [
        Int8,
        Int16,
        Int32,
        Int64,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Float16,
        Float32,
        Float64,
        Float64,
        Boolean,
        Decimal32(7, 2),
        Decimal64(15, 0),
        Decimal128(30, 3),
        Decimal256(50, 1),
    ];
    rng.choice(types).unwrap()
}

pub fn any_type(rng: &mut Rng, depth: usize) -> DataType {
    use DataType::*;
    let item = |rng: &mut Rng| Arc::new(Field::new_list_field(any_type(rng, depth + 1), true));
    match rng.u8(..if depth < 2 { 14 } else { 10 }) {
        0..=2 => numeric_type(rng),
        3 => Int64,
        4..=6 => Utf8,
        7..=8 => rng
            .choice([
                LargeUtf8,
                Utf8View,
                Binary,
                LargeBinary,
                BinaryView,
                FixedSizeBinary(3),
                FixedSizeBinary(40),
            ])
            .unwrap(),
        9 => {
            let zoned = Timestamp(TimeUnit::Nanosecond, Some("+09:00".into()));
            rng.choice([
                Null,
                Date32,
                Time64(TimeUnit::Microsecond),
                Duration(TimeUnit::Second),
                zoned,
            ])
            .unwrap()
        }
        10 => List(item(rng)),
        11 if rng.bool() => LargeList(item(rng)),
        11 => FixedSizeList(item(rng), 2),
        _ => Struct(
            (0..rng.usize(1..4))
                .map(|n| Field::new(format!("f{n}"), any_type(rng, depth + 1), true))
                .collect(),
        ),
    }
}

/// How far apart a column's values lie, which decides how its keys are packed.
#[derive(Clone, Copy)]
struct Style {
    bits: u32,
    stride: u32,
    longest: usize,
    same_length: bool,
    /// The share of strings that are longer than `longest`.
    outliers: f64,
    nulls: f64,
}

fn value(rng: &mut Rng, data_type: &DataType, style: Style) -> Value {
    let integer = i128::from(rng.i64(..) >> (64 - style.bits)) << style.stride;
    let is_outlier = rng.f64() < style.outliers;
    let mut text = |length: usize| {
        (0..length).map(|_| rng.choice(['\0', '0', '1', '9', 'a']).unwrap()).collect::<String>()
    };
    let value = match data_type {
        DataType::Null => Value::Null,
        DataType::Boolean => Value::Bool(integer < 0),
        DataType::FixedSizeBinary(size) => Value::Bytes(text(*size as usize).into()),
        _ if is_text(data_type) || is_binary(data_type) => {
            let length = if is_outlier {
                style.longest + 16
            } else if style.same_length {
                style.longest
            } else {
                integer.unsigned_abs() as usize % (style.longest + 1)
            };
            let text = "prefix-".chars().take(length / 2).collect::<String>()
                + &text(length - (length / 2).min(7));
            if is_text(data_type) { Value::String(text) } else { Value::Bytes(text.into()) }
        }
        _ if data_type.is_floating() => match rng.u8(..40) {
            0 if style.bits > 32 => {
                rng.choice([f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).unwrap().into()
            }
            1..=3 => rng.choice([0.0, -0.0]).unwrap().into(),
            _ => ((integer % 4096) as f64 / 8.0).into(),
        },
        DataType::List(item) | DataType::LargeList(item) => Value::List(
            (0..rng.usize(..3)).map(|_| self::value(rng, item.data_type(), style)).collect(),
        ),
        DataType::FixedSizeList(item, size) => {
            Value::List((0..*size).map(|_| self::value(rng, item.data_type(), style)).collect())
        }
        DataType::Struct(fields) => {
            Value::Row(fields.iter().fold(Row::new(), |row, f| {
                row.with(f.name(), self::value(rng, f.data_type(), style))
            }))
        }
        _ => match precision_and_scale(data_type) {
            Some((30.., scale)) => Value::Decimal(integer, scale),
            Some((_, scale)) => Value::Decimal(integer % 1_000_000, scale),
            None => {
                let range = Scalar::of(data_type).unwrap().range().unwrap();
                Value::Int(
                    (integer - range.start()).rem_euclid(range.end() - range.start() + 1)
                        + range.start(),
                )
            }
        },
    };
    if rng.f64() < style.nulls { Value::Null } else { value }
}

/// Up to `distinct` values. In some columns one is hot, some have runs, and some change character
/// halfway.
pub fn column(
    rng: &mut Rng,
    data_type: &DataType,
    rows: usize,
    distinct: usize,
    most_bits: u32,
) -> ArrayRef {
    let style = |rng: &mut Rng| Style {
        bits: rng.choice([2, 5, 12, 40, 64]).unwrap().min(most_bits),
        stride: rng.choice([0, 0, 0, 3]).unwrap(),
        longest: rng.choice([1, 5, 8, 13, 15, 17, 32, 33, 150]).unwrap(),
        same_length: rng.bool(),
        outliers: rng.choice([0.0, 0.05]).unwrap(),
        nulls: rng.choice([0.0, 0.0, 0.1, 0.7]).unwrap(),
    };
    let first = style(rng);
    let styles = [first, if rng.bool() { first } else { style(rng) }];
    let pool: Vec<_> = (0..2 * distinct)
        .map(|n| Row::new().with("v", value(rng, data_type, styles[n / distinct])))
        .collect();
    let pool = RowCoder::of(Schema::new(vec![Field::new("v", data_type.clone(), true)]))
        .unwrap()
        .encode(&pool)
        .unwrap();
    let hot = rng.choice([0.0, 0.0, 0.8]).unwrap();
    let repeats = rng.choice([0.0, 0.0, 0.7, 0.97]).unwrap();
    let mut last = 0;
    let pick = |row| {
        if rng.f64() >= repeats {
            last = if rng.f64() < hot {
                0
            } else {
                (rng.usize(..distinct) + distinct * (2 * row / rows)) as u32
            };
        }
        last
    };
    take(pool.as_struct().column(0), &UInt32Array::from_iter_values((0..rows).map(pick)), None)
        .unwrap()
}

/// Strings of which most are null or empty. Some nulls have bytes under them.
pub fn mostly_blank(rng: &mut Rng, rows: usize) -> ArrayRef {
    let (nulls, repeats) = (rng.choice([0.0, 0.2, 0.8]).unwrap(), rng.choice([1, 12]).unwrap());
    let text =
        |_| if rng.u8(..5) == 0 { rng.u8(..40).to_string().repeat(repeats) } else { "".into() };
    let texts = StringArray::from_iter_values((0..rows).map(text));
    let texts = nullif(&texts, &(0..rows).map(|_| Some(rng.f64() < nulls)).collect()).unwrap();
    cast(&texts, &rng.choice([DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View]).unwrap())
        .unwrap()
}

#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Plain,
    /// One dictionary for all batches, or one each.
    Dictionary {
        shared: bool,
    },
    Runs,
}

impl Encoding {
    pub fn random(rng: &mut Rng) -> Self {
        match rng.u8(..8) {
            0 | 1 => Self::Dictionary { shared: rng.bool() },
            2 => Self::Runs,
            _ => Self::Plain,
        }
    }

    /// The slice of `whole`, encoded. Dictionaries have shared, repeated, unused and null entries.
    pub fn slice(self, whole: &ArrayRef, start: usize, rows: usize) -> ArrayRef {
        let dictionary = |values: ArrayRef, first: usize| {
            let compare = make_comparator(&values, &values, Default::default()).unwrap();
            let alike = |row: usize| (row / 8 * 8..row).find(|&other| compare(other, row).is_eq());
            let index = |row: usize| {
                (values.is_valid(row) || row.is_multiple_of(2))
                    .then(|| alike(row).unwrap_or(row) as i32)
            };
            let indices: Int32Array = (first..first + rows).map(index).collect();
            Arc::new(arrow::array::DictionaryArray::new(indices, values.clone())) as ArrayRef
        };
        match self {
            Self::Plain => whole.slice(start, rows),
            Self::Dictionary { shared: true } => dictionary(whole.clone(), start),
            Self::Dictionary { shared: false } => dictionary(whole.slice(start, rows), 0),
            Self::Runs => {
                let ends = Int32Array::from_iter_values(1..=whole.len() as i32);
                Arc::new(RunArray::try_new(&ends, whole).unwrap().slice(start, rows))
            }
        }
    }
}

pub fn times(rng: &mut Rng, rows: usize) -> ArrayRef {
    let span = rng.choice([10, 200, 5000]).unwrap();
    let is_ordered = rng.bool();
    let time = |row| {
        Some(
            if is_ordered {
                row * span / rows as i64 + rng.i64(..4).rem_euclid(4)
            } else {
                rng.i64(0..span)
            } - span / 2,
        )
    };
    let mut times: Vec<_> = (0..rows as i64).map(time).collect();
    times.iter_mut().skip(5).step_by(50).for_each(|time| *time = None);
    cast(&arrow::array::Int64Array::from(times), &DataType::Timestamp(TimeUnit::Microsecond, None))
        .unwrap()
}

/// Ids in order. In some columns the order breaks once: by one row, by starting again, or by a null.
pub fn ascending(rng: &mut Rng, rows: usize) -> ArrayRef {
    let (repeats, odd_row) = (rng.choice([0.0, 0.5, 0.8, 0.99]).unwrap(), rng.usize(..rows));
    let mut last = -40;
    let mut next = || {
        last += if rng.f64() < repeats { 0 } else { rng.i64(1..4) };
        Some(last)
    };
    let mut ids: Vec<_> = (0..rows).map(|_| next()).collect();
    match rng.u8(..8) {
        0 => ids[odd_row] = ids[rng.usize(..rows)],
        1 => ids.copy_within(..rows - odd_row, odd_row),
        2 => ids[odd_row] = None,
        _ => {}
    }
    let data_type = rng.choice([DataType::Int64, DataType::Int32, DataType::Date32]).unwrap();
    cast(&arrow::array::Int64Array::from(ids), &data_type).unwrap()
}
