//! What both encodings of a row ask of its fields.

use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, Field, TimeUnit};

use super::value::Value;
use crate::column::{Scalar, precision_and_scale};

/// The key and value fields of a map's entries.
pub(super) fn entry_fields(entry: &Field) -> [&Field; 2] {
    match entry.data_type() {
        DataType::Struct(pair) if pair.len() == 2 => [&pair[0], &pair[1]],
        _ => unreachable!("`check_supported` lets only well-formed maps through"),
    }
}

/// The integer that `data_type` stores for a value, if it holds the value exactly.
pub(super) fn integer(value: &Value, data_type: &DataType) -> Option<i128> {
    let (digits, shift) = match (value, data_type) {
        (&Value::Int(value), _) => (value, 0),
        (&Value::Decimal(digits, scale), _) => {
            (digits, i32::from(precision_and_scale(data_type)?.1) - i32::from(scale))
        }
        (Value::Timestamp(time), DataType::Timestamp(unit, _)) => match unit {
            TimeUnit::Second => (time.millis().into(), -3),
            TimeUnit::Millisecond => (time.millis().into(), 0),
            TimeUnit::Microsecond => (time.millis().into(), 3),
            TimeUnit::Nanosecond => (time.millis().into(), 6),
        },
        _ => return None,
    };
    let factor = 10_i128.checked_pow(shift.unsigned_abs())?;
    let stored = match shift {
        0.. => digits.checked_mul(factor)?,
        _ => (digits % factor == 0).then(|| digits / factor)?,
    };
    range(data_type)?.contains(&stored).then_some(stored)
}

fn range(data_type: &DataType) -> Option<RangeInclusive<i128>> {
    if let Some((precision, _)) = precision_and_scale(data_type) {
        let most = 10_i128.checked_pow(precision.into()).map_or(i128::MAX, |limit| limit - 1);
        return Some(-most..=most);
    }
    Scalar::of(data_type)?.range()
}
