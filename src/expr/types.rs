//! The types of literals and of results. `docs/expressions.md` has these rules as a table.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit::{self, *};
use arrow::datatypes::i256;

use super::amount::Amount;
use super::literal::{Kind, Literal};
use super::operator::Sign;
use crate::column::{precision_and_scale, stored_unit};

/// With more places than this, 38 digits would leave fewer whole ones than an Int64 has.
const MOST_NARROW_PLACES: i32 = 20;

pub(super) fn is_date(data_type: &DataType) -> bool {
    matches!(data_type, Date32 | Date64)
}

/// The most digits that a value of an exact type has before its point, and those after it.
fn digits(data_type: &DataType) -> (i32, i32) {
    match precision_and_scale(data_type) {
        Some((precision, scale)) => (i32::from(precision) - i32::from(scale), scale.into()),
        None => match data_type {
            Int8 | UInt8 => (3, 0),
            Int16 | UInt16 => (5, 0),
            Int32 | UInt32 => (10, 0),
            UInt64 => (20, 0),
            _ => (19, 0),
        },
    }
}

/// The decimal type with `whole` digits before its point and `places` after, or with as many whole
/// digits as there is room for.
fn decimal(whole: i32, places: i32, operands: [&DataType; 2]) -> Option<DataType> {
    let precision = (whole + places).max(places).max(1);
    let is_wide = operands.iter().any(|operand| matches!(operand, Decimal256(..)))
        || precision > 38 && places > MOST_NARROW_PLACES;
    let scale = i8::try_from(places).ok().filter(|scale| scale.unsigned_abs() <= 76)?;
    Some(match is_wide {
        true => Decimal256(precision.min(76) as u8, scale),
        false => Decimal128(precision.min(38) as u8, scale),
    })
}

/// The coarsest unit in which a count of `10^-scale` seconds is whole.
fn unit_of(scale: i32) -> TimeUnit {
    match scale {
        ..=0 => Second,
        1..=3 => Millisecond,
        4..=6 => Microsecond,
        _ => Nanosecond,
    }
}

fn finest_unit(types: [&DataType; 2]) -> TimeUnit {
    unit_of(types.into_iter().map(|each| stored_unit(each).1).max().unwrap_or(0))
}

fn time_of_day(unit: TimeUnit) -> DataType {
    if matches!(unit, Second | Millisecond) { Time32(unit) } else { Time64(unit) }
}

/// A time of the first type's kind and zone, in a unit.
fn time_in(time: &DataType, unit: TimeUnit) -> DataType {
    match time {
        Timestamp(_, zone) => Timestamp(unit, zone.clone()),
        Time32(_) | Time64(_) => time_of_day(unit),
        Duration(_) => Duration(unit),
        _ => Timestamp(unit, None),
    }
}

/// The type that a literal takes beside a value of another. It may still not fit that.
pub(super) fn of_literal(literal: &Literal, is_float: bool, beside: &DataType) -> DataType {
    let is_whole = |unit| {
        literal.amount().and_then(|all| all.floor(unit)).is_some_and(|(_, is_exact)| is_exact)
    };
    let places = || (0..=76).find(|&places| is_whole((1, places)));
    let unit = || unit_of(places().unwrap_or(9));
    match literal.kind() {
        Kind::Null => Null,
        Kind::Boolean => Boolean,
        kind @ (Kind::Text | Kind::Bytes) if Kind::of(beside) == Some(kind) => beside.clone(),
        Kind::Text => Utf8,
        Kind::Bytes => Binary,
        Kind::Number if beside.is_floating() || is_float && !beside.is_decimal() => Float64,
        Kind::Number => match (literal.amount(), places()) {
            (Some(amount @ Amount::Finite(..)), Some(places)) => {
                let units = amount.floor((1, places)).unwrap_or_default().0;
                let whole = units.magnitude().to_string().len() as i32 - places;
                match places == 0 && i64::try_from(&units).is_ok() && !beside.is_decimal() {
                    true => Int64,
                    false if whole + places > 38 => {
                        Decimal256((whole + places).min(76) as u8, places as i8)
                    }
                    false => decimal(whole, places, [&Null; 2]).unwrap_or(Float64),
                }
            }
            _ => Float64,
        },
        Kind::LocalTime
            if is_whole((86_400, 0))
                && (is_date(beside) || Kind::of(beside) != Some(Kind::LocalTime)) =>
        {
            Date32
        }
        Kind::LocalTime => Timestamp(unit(), None),
        Kind::Instant => match beside {
            Timestamp(_, Some(zone)) => Timestamp(unit(), Some(zone.clone())),
            _ => Timestamp(unit(), Some("UTC".into())),
        },
        Kind::TimeOfDay => time_of_day(unit()),
        Kind::Duration => Duration(unit()),
    }
}

/// The type that holds the values of two others, of one kind that has amounts.
pub(super) fn common(left: &DataType, right: &DataType) -> Option<DataType> {
    Some(match (left, right) {
        (Float32, Float32) | (UInt64, UInt64) | (Date32, Date32) => left.clone(),
        _ if left.is_floating() || right.is_floating() => Float64,
        _ if left.is_integer() && right.is_integer() => Int64,
        _ if left.is_numeric() => {
            let (ours, theirs) = (digits(left), digits(right));
            decimal(ours.0.max(theirs.0), ours.1.max(theirs.1), [left, right])?
        }
        _ if is_date(left) && is_date(right) => Date64,
        _ => time_in(left, finest_unit([left, right])),
    })
}

/// The type of `left sign right`, if it has one.
pub(super) fn of_arithmetic(left: &DataType, sign: Sign, right: &DataType) -> Option<DataType> {
    use Sign::*;
    let is_time = |kind| matches!(kind, Kind::LocalTime | Kind::Instant | Kind::TimeOfDay);
    let unit = || finest_unit([left, right]);
    Some(match (Kind::of(left)?, sign, Kind::of(right)?) {
        (Kind::Null, _, other) | (other, _, Kind::Null)
            if other.has_amounts() || other == Kind::Null =>
        {
            Null
        }
        (Kind::Number, _, Kind::Number) => return of_numbers(left, sign, right),
        (Kind::Duration, Add | Subtract | Remainder, Kind::Duration) => Duration(unit()),
        (Kind::Duration, Divide, Kind::Duration) => Float64,
        (Kind::Duration, DivideFloor, Kind::Duration) => Int64,
        (Kind::Duration, Multiply, _) if right.is_integer() => left.clone(),
        (_, Multiply, Kind::Duration) if left.is_integer() => right.clone(),
        (time, Subtract, other) if is_time(time) && time == other => Duration(unit()),
        (time, Add | Subtract, Kind::Duration) if is_time(time) => time_in(left, unit()),
        (Kind::Duration, Add, time) if is_time(time) => time_in(right, unit()),
        _ => return None,
    })
}

fn of_numbers(left: &DataType, sign: Sign, right: &DataType) -> Option<DataType> {
    let ((whole, places), (their_whole, their_places)) = (digits(left), digits(right));
    let (whole, places) = match sign {
        _ if left.is_floating() || right.is_floating() => return Some(Float64),
        Sign::Divide => return Some(Float64),
        _ if left.is_integer() && right.is_integer() => return Some(Int64),
        Sign::Add | Sign::Subtract => (whole.max(their_whole) + 1, places.max(their_places)),
        Sign::Multiply => (whole + their_whole, places + their_places),
        Sign::DivideFloor => (whole + their_places + 1, 0),
        Sign::Remainder => (their_whole, places.max(their_places)),
    };
    decimal(whole, places, [left, right])
}

/// The least and the greatest count of units that an exact type holds. A decimal's declared
/// precision is taken on trust, as Arrow does.
pub(super) fn range(data_type: &DataType) -> [i256; 2] {
    let nines = |digits| i256::from_i128(10).wrapping_pow(digits) - i256::ONE;
    let (least, most): (i128, i128) = match data_type {
        Decimal256(..) => return [-nines(76), nines(76)],
        _ if data_type.is_decimal() => return [-nines(38), nines(38)],
        UInt64 => (0, u64::MAX.into()),
        Date32 => (i32::MIN.into(), i32::MAX.into()),
        Time32(_) | Time64(_) => (0, 86_400 * 10_i128.pow(stored_unit(data_type).1 as u32) - 1),
        _ => (i64::MIN.into(), i64::MAX.into()),
    };
    [least, most].map(i256::from_i128)
}

/// The greatest size of a count of units of some type, about.
pub(super) fn magnitude(data_type: &DataType) -> f64 {
    match precision_and_scale(data_type) {
        Some((precision, _)) => 10_f64.powi(precision.into()),
        None => 2_f64.powi(
            8 * data_type.primitive_width().unwrap_or(0) as i32
                - i32::from(!data_type.is_unsigned_integer()),
        ),
    }
}
