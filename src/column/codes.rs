//! Values of at most 64 bits as *codes*: `u64`s that sort as the values do and map back exactly.
//!
//! One loop over codes then serves every such type, in keys and in aggregates alike.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, NullArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType, Float16Type, IntervalUnit};
use arrow::downcast_primitive_array;
use bytemuck::Pod;

use super::selection::{RowList, Selection, bits_of, reading_ahead, zip_ahead};
use super::simd::{read_ahead_of, vectorized};
use crate::error::Result;

type Half = <Float16Type as ArrowPrimitiveType>::Native;

const SIGN: u64 = 1 << 63;

/// How a type's values are laid out, with their width in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
}

impl Scalar {
    /// `None` for types that are wider than 64 bits, of several parts or of varying length.
    pub fn of(data_type: &DataType) -> Option<Self> {
        if matches!(data_type, DataType::Boolean | DataType::Null) {
            return Some(Self::Unsigned(1));
        }
        let has_parts = *data_type == DataType::Interval(IntervalUnit::DayTime);
        let width = data_type.primitive_width().filter(|&width| width <= 8 && !has_parts)?;
        Some(match data_type {
            _ if data_type.is_floating() => Self::Float(width),
            _ if data_type.is_unsigned_integer() => Self::Unsigned(width),
            _ => Self::Signed(width),
        })
    }

    /// The code of an integer that fits this scalar.
    pub fn code(self, integer: i128) -> u64 {
        if matches!(self, Self::Signed(_)) { integer as u64 ^ SIGN } else { integer as u64 }
    }

    /// The integer that a code stands for.
    pub fn integer(self, code: u64) -> i128 {
        if matches!(self, Self::Signed(_)) { ((code ^ SIGN) as i64).into() } else { code.into() }
    }

    /// One code a row of an array of this scalar.
    pub fn encode(self, array: &dyn Array) -> Vec<u64> {
        ScalarColumn::new(self, array).codes(Selection::all(array.len()))
    }

    /// The bits of a value, in the low bytes, from its code.
    #[inline(always)]
    pub fn bits(self, code: u64) -> u64 {
        match self {
            Self::Signed(_) => code ^ SIGN,
            Self::Unsigned(_) => code,
            Self::Float(width) => {
                let sign = 1 << (8 * width - 1);
                if code & sign == 0 { !code } else { code ^ sign }
            }
        }
    }

    /// The number that a code stands for.
    pub fn float(self, code: u64) -> f64 {
        match self {
            Self::Float(2) => Half::from_bits(self.bits(code) as u16).into(),
            Self::Float(4) => f32::from_bits(self.bits(code) as u32).into(),
            Self::Float(_) => f64::from_bits(self.bits(code)),
            _ => self.integer(code) as f64,
        }
    }

    /// The codes of values that are not NaN, and the code of the NaN that stands for all others.
    pub fn numbers_and_nan(self) -> (RangeInclusive<u64>, u64) {
        let Self::Float(width) = self else { return (0..=u64::MAX, 0) };
        let fraction_bits = match width {
            2 => 10,
            4 => 23,
            _ => 52,
        };
        // Below the least number and above the greatest lies a NaN for each fraction but zero.
        let fractions = (1 << fraction_bits) - 1;
        let infinity = (u64::MAX >> (64 - 8 * width)) - fractions;
        (fractions..=infinity, infinity + (1 << (fraction_bits - 1)))
    }

    /// The integers that fit this scalar.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        match self {
            Self::Signed(width) => Some(-(1 << (8 * width - 1))..=(1 << (8 * width - 1)) - 1),
            Self::Unsigned(width) => Some(0..=(1 << (8 * width)) - 1),
            Self::Float(_) => None,
        }
    }

    /// Builds an array of `data_type`, which must be the type that this scalar came from.
    pub fn decode(
        self,
        data_type: &DataType,
        mut codes: Vec<u64>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let rows = codes.len();
        match data_type {
            DataType::Null => return Ok(Arc::new(NullArray::new(rows))),
            DataType::Boolean => {
                let values = codes.iter().map(|&code| code != 0).collect();
                return Ok(Arc::new(BooleanArray::new(values, nulls)));
            }
            _ => codes.iter_mut().for_each(|code| *code = self.bits(*code)),
        }
        let (Self::Signed(width) | Self::Unsigned(width) | Self::Float(width)) = self;
        let values = match width {
            1 => narrowed(&codes, |bits| bits as u8),
            2 => narrowed(&codes, |bits| bits as u16),
            4 => narrowed(&codes, |bits| bits as u32),
            _ => Buffer::from_vec(codes),
        };
        let data = ArrayData::builder(data_type.clone()).len(rows).add_buffer(values).nulls(nulls);
        Ok(make_array(data.build()?))
    }
}

fn narrowed<T: ArrowNativeType>(bits: &[u64], narrow: impl Fn(u64) -> T) -> Buffer {
    Buffer::from_vec(bits.iter().map(|&bits| narrow(bits)).collect())
}

/// The least and the greatest of the first `count` values, of which there is at least one.
pub(crate) fn span<T: Copy + Ord>(values: &[T], count: usize) -> (T, T) {
    let widen = |(least, greatest): (T, T), &value: &T| (least.min(value), greatest.max(value));
    vectorized(
        #[inline(always)]
        || {
            let mut span = (values[0], values[0]);
            for rows in reading_ahead(values, count) {
                span = values[rows].iter().fold(span, widen);
            }
            span
        },
    )
}

/// Evaluates `$body` with the column's native values and the function that gives their codes.
macro_rules! with_codes {
    ($column:expr, |$values:ident, $code:ident| $body:expr) => {{
        macro_rules! arm {
            ($native:ty, $function:expr) => {{
                let $values = $column.values.typed_data::<$native>();
                let $code = $function;
                $body
            }};
        }
        match $column.scalar {
            Scalar::Signed(1) => arm!(i8, |value: i8| value as u64 ^ SIGN),
            Scalar::Signed(2) => arm!(i16, |value: i16| value as u64 ^ SIGN),
            Scalar::Signed(4) => arm!(i32, |value: i32| value as u64 ^ SIGN),
            Scalar::Signed(_) => arm!(i64, |value: i64| value as u64 ^ SIGN),
            Scalar::Unsigned(1) => arm!(u8, <u64 as From<u8>>::from),
            Scalar::Unsigned(2) => arm!(u16, <u64 as From<u16>>::from),
            Scalar::Unsigned(4) => arm!(u32, <u64 as From<u32>>::from),
            Scalar::Unsigned(_) => arm!(u64, <u64 as From<u64>>::from),
            Scalar::Float(2) => arm!(i16, |b: i16| u64::from((b ^ (b >> 15 | i16::MIN)) as u16)),
            Scalar::Float(4) => arm!(i32, |b: i32| u64::from((b ^ (b >> 31 | i32::MIN)) as u32)),
            Scalar::Float(_) => arm!(i64, |b: i64| (b ^ (b >> 63 | i64::MIN)) as u64),
        }
    }};
}

/// An array's values, ready to be read as codes. Nulls are the caller's concern.
#[derive(Debug)]
pub struct ScalarColumn {
    scalar: Scalar,
    values: Buffer,
}

impl ScalarColumn {
    /// `scalar` must be that of the array's type.
    pub fn new(scalar: Scalar, array: &dyn Array) -> Self {
        let values = downcast_primitive_array! {
            array => array.values().inner().clone(),
            DataType::Boolean => {
                // The multiplication copies a byte into each of a word's, which then keeps a bit of its own.
                let spread = |bits: &u8| {
                    let own = (u64::from(*bits) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
                    (((own + 0x7f7f_7f7f_7f7f_7f7f) >> 7) & 0x0101_0101_0101_0101).to_le()
                };
                let words = array.as_boolean().values().sliced().iter().map(spread).collect();
                Buffer::from_vec::<u64>(words).slice_with_length(0, array.len())
            }
            _ => Buffer::from_vec(vec![0_u8; array.len()]),
        };
        Self { scalar, values }
    }

    /// A column that holds codes already.
    pub fn of_codes(codes: Vec<u64>) -> Self {
        Self { scalar: Scalar::Unsigned(8), values: Buffer::from_vec(codes) }
    }

    /// Calls `visit` on each element of `out` with the code of its row, counting from `start`.
    #[inline(always)]
    pub fn zip<T>(&self, start: usize, out: &mut [T], mut visit: impl FnMut(&mut T, u64)) {
        with_codes!(self, |values, code| {
            zip_ahead(out, &values[start..], |out, value| visit(out, code(value)))
        });
    }

    /// The values as they lie, if they are of this scalar.
    pub fn native<T: ArrowNativeType>(&self, scalar: Scalar) -> Option<&[T]> {
        (self.scalar == scalar).then(|| self.values.typed_data())
    }

    pub fn codes(&self, rows: Selection<'_>) -> Vec<u64> {
        self.map_codes(rows, |code| code)
    }

    #[inline(always)]
    pub fn map_codes<T>(&self, rows: Selection<'_>, map: impl Fn(u64) -> T + Copy) -> Vec<T> {
        with_codes!(self, |values, code| rows.convert(values, move |value| map(code(value))))
    }

    /// Lists each of some adjacent integers that is greater than the one before, counted from `origin`.
    /// Says whether none is less.
    pub fn list_rises(&self, rows: Range<usize>, origin: usize, rises: &mut RowList) -> bool {
        #[inline(always)]
        fn compare<T: Copy + Ord>(before: &[T], after: &[T]) -> (u64, bool) {
            let pairs = before.iter().zip(after);
            (
                bits_of(pairs.clone().map(|(a, b)| a != b)),
                pairs.fold(false, |any, (a, b)| any | (a > b)),
            )
        }
        with_codes!(self, |values, _code| vectorized(
            #[inline(always)]
            || {
                for first in rows.clone().step_by(64) {
                    read_ahead_of(values, first, 64);
                    let (before, after) = (&values[first - 1..], &values[first..rows.end]);
                    let (changes, falls) =
                        match (before.first_chunk::<64>(), after.first_chunk::<64>()) {
                            (Some(before), Some(after)) => compare(before, after),
                            _ => compare(before, after),
                        };
                    if falls {
                        return false;
                    }
                    rises.add((first - origin) as u32, changes);
                }
                true
            }
        ))
    }

    /// The values of an integer column, if all lie from 0 up to a power of two.
    pub fn small_integers(&self, rows: Selection<'_>, bound: u32) -> Option<Vec<u32>> {
        let zero = self.scalar.code(0);
        let integers = self.map_codes(rows, |code| (code ^ zero).min(u32::MAX.into()) as u32);
        (integers.iter().fold(0, |all, integer| all | integer) < bound).then_some(integers)
    }

    /// The codes of the least and the greatest of some adjacent integers. They are compared in their
    /// own width, of which more fit a register.
    pub fn integer_span(&self, rows: Range<usize>) -> (u64, u64) {
        with_codes!(self, |values, code| {
            let (least, greatest) = span(&values[rows.start..], rows.len());
            (code(least), code(greatest))
        })
    }

    /// The greatest `rank` of some adjacent values' codes.
    pub fn greatest(&self, rows: Range<usize>, rank: impl Fn(u64) -> u64 + Copy) -> u64 {
        with_codes!(self, |values, code| {
            let values = &values[rows.start..];
            vectorized(
                #[inline(always)]
                move || {
                    let mut best = 0;
                    for part in reading_ahead(values, rows.len()) {
                        best = values[part]
                            .iter()
                            .fold(best, |best, &value| rank(code(value)).max(best));
                    }
                    best
                },
            )
        })
    }

    /// The values of an integer column, widened to `i64` or `u64`.
    pub fn integers<T: Pod + Default>(&self, rows: Selection<'_>) -> Cow<'_, [T]> {
        if matches!(self.scalar, Scalar::Signed(8) | Scalar::Unsigned(8)) {
            return rows.pick(bytemuck::cast_slice(self.values.typed_data::<u64>()));
        }
        let flip = self.scalar.code(0);
        with_codes!(self, |values, code| {
            rows.convert(values, |value| bytemuck::cast(code(value) ^ flip)).into()
        })
    }

    /// The values of a column of integers, or of floats of 32 or 64 bits.
    pub fn floats(&self, rows: Selection<'_>) -> Cow<'_, [f64]> {
        macro_rules! widened {
            ($native:ty) => {
                rows.convert(self.values.typed_data::<$native>(), |value| value as f64).into()
            };
        }
        match self.scalar {
            Scalar::Signed(1) => widened!(i8),
            Scalar::Signed(2) => widened!(i16),
            Scalar::Signed(4) => widened!(i32),
            Scalar::Signed(_) => widened!(i64),
            Scalar::Unsigned(1) => widened!(u8),
            Scalar::Unsigned(2) => widened!(u16),
            Scalar::Unsigned(4) => widened!(u32),
            Scalar::Unsigned(_) => widened!(u64),
            Scalar::Float(4) => widened!(f32),
            Scalar::Float(_) => rows.pick(self.values.typed_data()),
        }
    }
}
