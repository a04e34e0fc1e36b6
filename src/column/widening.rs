//! The narrowest type that holds the values of two others.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};

use super::codes::span;
use super::types::{child_fields, precision_and_scale};
use super::zone::is_same_zone;

/// The type in which integers meet floats. Neither holds all of the other, so it depends on the
/// values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mixed {
    AsFloats,
    /// As integers, since some are past 2^53 and the floats are whole.
    AsIntegers,
}

/// The narrowest type that holds two plain ones, whichever comes first. It is `ours` if there is
/// none, or if they differ only in form.
pub(crate) fn wider(ours: &DataType, theirs: &DataType, mixed: Mixed) -> DataType {
    use DataType::*;
    let widened = |ours: &FieldRef, theirs: &Field| {
        let data_type = wider(ours.data_type(), theirs.data_type(), mixed);
        let field = if ours.data_type().is_null() { theirs } else { ours };
        let is_nullable = ours.is_nullable() || theirs.is_nullable();
        let field = field.clone().with_name(ours.name()).with_nullable(is_nullable);
        Arc::new(field.with_data_type(data_type))
    };
    match (ours, theirs) {
        (Null, other) => other.clone(),
        _ if ours.is_numeric() && theirs.is_numeric() => wider_number(ours, theirs, mixed),
        (Timestamp(a, None), Timestamp(b, None)) => Timestamp(*a.max(b), None),
        (Timestamp(a, Some(left)), Timestamp(b, Some(right))) if is_same_zone(left, right) => {
            let zone = std::cmp::min_by_key(left, right, |zone| (&***zone != "UTC", *zone));
            Timestamp(*a.max(b), Some(zone.clone()))
        }
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) if a < b => theirs.clone(),
        (Date32, Date64) => Date64,
        (List(a), List(b) | LargeList(b)) => List(widened(a, b)),
        (LargeList(a), List(b) | LargeList(b)) => LargeList(widened(a, b)),
        (FixedSizeList(a, size), FixedSizeList(b, _)) => FixedSizeList(widened(a, b), *size),
        (Map(a, is_sorted), Map(b, _)) => {
            let parts = child_fields(a.data_type()).iter().zip(child_fields(b.data_type()));
            let entry = Struct(parts.map(|(a, b)| widened(a, b)).collect());
            Map(Arc::new(a.as_ref().clone().with_data_type(entry)), *is_sorted)
        }
        (Struct(a), Struct(b)) => {
            let member = |a: &FieldRef| b.find(a.name()).map_or(a.clone(), |(_, b)| widened(a, b));
            Struct(a.iter().map(member).collect())
        }
        _ => ours.clone(),
    }
}

fn width(number: &DataType) -> usize {
    number.primitive_width().unwrap_or(0)
}

/// The digits before and after the point, of an integer or a decimal.
fn digits(number: &DataType) -> (i16, i16) {
    match (precision_and_scale(number), width(number)) {
        (Some((precision, scale)), _) => (i16::from(precision) - i16::from(scale), scale.into()),
        (None, 8) => (19 + i16::from(number.is_unsigned_integer()), 0),
        (None, bytes) => ([3, 5, 10][bytes / 2], 0),
    }
}

fn wider_number(ours: &DataType, theirs: &DataType, mixed: Mixed) -> DataType {
    use DataType::*;
    let widest = if width(theirs) > width(ours) { theirs } else { ours };
    let split = |is_one: fn(&DataType) -> bool| match (is_one(ours), is_one(theirs)) {
        (true, false) => Some((ours, theirs)),
        (false, true) => Some((theirs, ours)),
        _ => None,
    };
    if let Some((float, other)) = split(DataType::is_floating) {
        return match (digits(other), mixed) {
            ((_, 1..), _) => ours.clone(),
            (_, Mixed::AsIntegers) if width(other) < 8 => Int64,
            (_, Mixed::AsIntegers) => other.clone(),
            ((..=5, _), _) if *float == Float32 => Float32,
            _ => Float64,
        };
    }
    if !(ours.is_decimal() || theirs.is_decimal()) {
        let Some((signed, unsigned)) = split(DataType::is_signed_integer) else {
            return widest.clone();
        };
        return match width(signed).max(2 * width(unsigned)) {
            2 => Int16,
            4 => Int32,
            8 => Int64,
            _ => Decimal128(20, 0),
        };
    }
    let ((our_whole, our_scale), (whole, scale)) = (digits(ours), digits(theirs));
    let scale = scale.max(our_scale);
    // Past the most digits that there are, it is left to each value to fit.
    let precision = (whole.max(our_whole) + scale).clamp(1, 76) as u8;
    let decimals = [ours, theirs].into_iter().filter(|each| each.is_decimal());
    match (decimals.map(width).max(), precision) {
        (Some(4), ..=9) => Decimal32(precision, scale as i8),
        (Some(..=8), ..=18) => Decimal64(precision, scale as i8),
        (Some(..=16), ..=38) => Decimal128(precision, scale as i8),
        _ => Decimal256(precision, scale as i8),
    }
}

/// Whether a cast of numbers is sure to change none, so that it need not be cast back to compare.
pub(super) fn holds_every(numbers: &ArrayRef, to: &DataType) -> bool {
    const EXACT: i64 = 1 << f64::MANTISSA_DIGITS;
    let from = numbers.data_type();
    if let (Some(wide), DataType::Float64) = (numbers.as_primitive_opt::<Int64Type>(), to) {
        let (least, greatest) =
            if wide.is_empty() { (0, 0) } else { span(wide.values(), wide.len()) };
        return -EXACT <= least && greatest <= EXACT;
    }
    let is_small = |number: &DataType| number.is_integer() && width(number) < 8;
    (is_small(from) && to.is_numeric() && !to.is_decimal()
        || from.is_floating() && to.is_floating())
        && wider_number(from, to, Mixed::AsFloats) == *to
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;
    use arrow::datatypes::DataType::{Decimal128, Float32, Int32, Int64, Struct};

    use super::*;

    #[test]
    fn a_member_is_nullable_if_it_is_on_either_side() {
        let record = |is_nullable| Struct(vec![Field::new("a", Int32, is_nullable)].into());
        for (ours, theirs) in [(false, false), (false, true), (true, false)] {
            let both = wider(&record(ours), &record(theirs), Mixed::AsFloats);
            assert_eq!(both, record(ours || theirs));
        }
    }

    #[test]
    fn only_a_cast_that_has_room_for_all_goes_unchecked() {
        let numbers: ArrayRef = Arc::new(Int32Array::from(vec![i32::MAX]));
        let holds = [Int64, Float32, Decimal128(38, 35)].map(|to| holds_every(&numbers, &to));
        assert_eq!(holds, [true, false, false]);
    }
}
