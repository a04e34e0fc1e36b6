//! Totals, from any of the forms in which they are saved to any other.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Decimal256Array, Float64Array};
use arrow::compute::{cast, is_null, nullif};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, UInt64Type, i256,
};
use num_bigint::BigInt;

use super::values::misfit;
use crate::aggregate::builtin::exact::ExactTotal;
use crate::aggregate::builtin::total::Total;
use crate::aggregate::saved::{array_of, member};
use crate::column::ratio::{EXACT_FLOATS, big, nearest_of_large};
use crate::column::{child_fields, record, stored_unit};
use crate::error::Result;

/// The least float is 2 to minus this power.
const FLOAT_PLACES: u32 = 1074;

/// A numerator, and a positive denominator.
#[derive(Clone, PartialEq)]
pub(super) struct Ratio(BigInt, BigInt);

impl Ratio {
    pub const ONE: Self = Self(BigInt::ONE, BigInt::ONE);

    /// How many stored units of the second type make one of the first.
    pub fn of_units(types: &[DataType; 2]) -> Self {
        let [(from, from_scale), (to, to_scale)] = types.each_ref().map(stored_unit);
        let power = |places: i32| BigInt::from(10).pow(places.max(0).unsigned_abs());
        Self(power(to_scale - from_scale) * from, power(from_scale - to_scale) * to)
    }

    pub fn times(&self, other: &Self) -> Self {
        Self(&self.0 * &other.0, &self.1 * &other.1)
    }

    pub fn nearest(&self) -> f64 {
        nearest_of_large(self.0.clone(), self.1.clone(), 0)
    }

    pub fn of_whole(whole: BigInt) -> Self {
        Self(whole, BigInt::ONE)
    }

    pub fn whole(&self) -> Option<BigInt> {
        (&self.0 % &self.1 == BigInt::ZERO).then(|| &self.0 / &self.1)
    }

    fn text(&self) -> String {
        self.whole().map_or_else(|| self.nearest().to_string(), |whole| whole.to_string())
    }
}

/// Whether a total of integers may be rounded to become a float.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    Allowed,
    Refused,
}

/// A total, or else the infinity or NaN that it is.
type Number = std::result::Result<Ratio, f64>;

pub(super) fn is_of_intervals(saved: &ArrayRef) -> bool {
    saved.as_struct_opt().is_some_and(|saved| saved.column_by_name("months").is_some())
}

fn holds_floats(total: &DataType) -> bool {
    child_fields(total).first().map_or(total.is_floating(), |first| first.name() == "terms")
}

pub(super) fn refit(
    saved: &ArrayRef,
    ratio: &Ratio,
    rounding: Rounding,
    wanted: &DataType,
) -> Result<ArrayRef> {
    let (found, keeps_unit) = (saved.data_type(), ratio.0 == ratio.1);
    if found == wanted && keeps_unit {
        return Ok(saved.clone());
    }
    if let Some(small) = small_integers(saved).filter(|_| keeps_unit && wanted.is_floating()) {
        return Ok(nullif(&cast(small, wanted)?, &is_null(saved)?)?);
    }
    let must_be_exact =
        rounding == Rounding::Refused && holds_floats(found) != holds_floats(wanted);
    let scaled = |(row, total): (usize, Number)| match total.map(|total| total.times(ratio)) {
        _ if saved.is_null(row) => Ok(Ok(Ratio::of_whole(BigInt::ZERO))),
        Ok(total) if must_be_exact && !is_exact_float(&total) => Err(misfit(format!(
            "a total of {} is not exact as a float; declare a schema, such as one of decimals",
            total.text()
        ))),
        total => Ok(total),
    };
    let totals = read(saved).into_iter().enumerate().map(scaled).collect::<Result<_>>()?;
    Ok(nullif(&write(totals, wanted)?, &is_null(saved)?)?)
}

/// Past 2^53 a total that happens to be a float may still hide terms that are none.
fn is_exact_float(total: &Ratio) -> bool {
    let is_binary = (&total.0 << FLOAT_PLACES) % &total.1 == BigInt::ZERO;
    is_binary && *total.0.magnitude() <= total.1.magnitude() * EXACT_FLOATS
}

/// The totals, if all are integers that floats hold. It spares the commonest case big numbers.
fn small_integers(saved: &ArrayRef) -> Option<&ArrayRef> {
    let low = saved.as_struct_opt()?.column_by_name("low")?;
    let mut totals =
        low.as_primitive_opt::<Int64Type>()?.values().iter().zip(member::<Int64Type>(saved, 1));
    let is_small =
        |(low, &wraps): (&i64, _)| wraps == 0 && EXACT_FLOATS >= low.unsigned_abs().into();
    totals.all(is_small).then_some(low)
}

fn read(saved: &ArrayRef) -> Vec<Number> {
    let of_floats = |total: ExactTotal| Ok(Ratio(total.units()?, BigInt::ONE << FLOAT_PLACES));
    if let Some(floats) = saved.as_primitive_opt::<Float64Type>() {
        return floats.values().iter().map(|&float| of_floats(exact_total([float]))).collect();
    }
    if let Some(wholes) = saved.as_binary_opt::<i32>() {
        let whole = |row| Ok(Ratio::of_whole(BigInt::from_signed_bytes_le(wholes.value(row))));
        return (0..wholes.len()).map(whole).collect();
    }
    let low = saved.as_struct().column(0).data_type();
    let lows: Vec<BigInt> = match low {
        DataType::Int64 => member::<Int64Type>(saved, 0).iter().map(|&low| low.into()).collect(),
        DataType::UInt64 => member::<UInt64Type>(saved, 0).iter().map(|&low| low.into()).collect(),
        DataType::Decimal128(..) => {
            member::<Decimal128Type>(saved, 0).iter().map(|&low| low.into()).collect()
        }
        DataType::Decimal256(..) => {
            member::<Decimal256Type>(saved, 0).iter().copied().map(big).collect()
        }
        _ => return ExactTotal::load(saved).into_iter().map(of_floats).collect(),
    };
    let bits = 8 * low.primitive_width().unwrap_or(0);
    let whole =
        |(low, &wraps): (BigInt, &i64)| Ok(Ratio::of_whole(low + (BigInt::from(wraps) << bits)));
    lows.into_iter().zip(member::<Int64Type>(saved, 1)).map(whole).collect()
}

fn exact_total(terms: impl IntoIterator<Item = f64>) -> ExactTotal {
    let mut total = ExactTotal::default();
    terms.into_iter().for_each(|term| total.add(term));
    total
}

/// Floats that add up to a total, as nearly as floats can.
fn terms(mut rest: Number) -> impl Iterator<Item = f64> {
    std::iter::from_fn(move || {
        let term = rest.as_ref().map_or_else(|beyond| *beyond, Ratio::nearest);
        rest = match (&rest, exact_total([term]).units()) {
            (Ok(Ratio(over, under)), Ok(units)) => {
                let units_left = (over << FLOAT_PLACES) / under - units;
                Ok(Ratio(units_left, BigInt::ONE << FLOAT_PLACES))
            }
            _ => Err(0.0),
        };
        (term != 0.0).then_some(term)
    })
}

fn write(totals: Vec<Number>, wanted: &DataType) -> Result<ArrayRef> {
    if wanted.is_floating() {
        let float = |total: Number| total.map_or_else(|beyond| beyond, |total| total.nearest());
        return Ok(Arc::new(Float64Array::from_iter_values(totals.into_iter().map(float))));
    }
    if holds_floats(wanted) {
        return ExactTotal::save(
            totals.into_iter().map(|total| exact_total(terms(total))).collect(),
        );
    }
    let whole = |total: Number| {
        let text = || total.as_ref().map_or_else(f64::to_string, Ratio::text);
        let whole = total.as_ref().ok().and_then(Ratio::whole);
        whole.ok_or_else(|| {
            misfit(format!("a total of {} is not a whole number of its units", text()))
        })
    };
    let wholes = totals.into_iter().map(whole).collect::<Result<Vec<_>>>()?;
    match child_fields(wanted).first() {
        Some(low) => wrapped(wholes, low.data_type()),
        None => Ok(Arc::new(BinaryArray::from_iter_values(
            wholes.iter().map(BigInt::to_signed_bytes_le),
        ))),
    }
}

/// Each total as a word of this type, and how often that wrapped.
fn wrapped(wholes: Vec<BigInt>, word: &DataType) -> Result<ArrayRef> {
    let bits = 8 * word.primitive_width().unwrap_or(0);
    let least =
        if word.is_unsigned_integer() { BigInt::ZERO } else { -(BigInt::ONE << (bits - 1)) };
    let split = |whole: BigInt| {
        let wraps = (&whole - &least) >> bits;
        let parts = as_i256(&(&whole - (&wraps << bits))).zip(i64::try_from(wraps).ok());
        parts.ok_or_else(|| misfit(format!("a total of {whole} is too large")))
    };
    let (lows, wraps): (Vec<_>, Vec<_>) = wholes.into_iter().map(split).collect::<Result<_>>()?;
    let narrow = || lows.iter().map(|low| low.as_i128());
    let low = match word {
        DataType::Int64 => array_of::<Int64Type>(narrow().map(|low| low as i64)),
        DataType::UInt64 => array_of::<UInt64Type>(narrow().map(|low| low as u64)),
        DataType::Decimal128(..) => array_of::<Decimal128Type>(narrow()),
        _ => Arc::new(Decimal256Array::from(lows)),
    };
    Ok(record([("low", low), ("wraps", array_of::<Int64Type>(wraps.into_iter()))]))
}

pub(super) fn as_i256(whole: &BigInt) -> Option<i256> {
    let bytes = whole.to_signed_bytes_le();
    let mut all = [if *whole < BigInt::ZERO { 0xff } else { 0 }; 32];
    all.get_mut(..bytes.len())?.copy_from_slice(&bytes);
    Some(i256::from_le_bytes(all))
}
