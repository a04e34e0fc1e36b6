//! Coders of values that Arrow stores as decimals.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, Field, validate_decimal_precision_and_scale};

use self::sealed::Digits;
use super::refs::{Refs, convert_all};
use super::row_fields::integer;
use super::wire::{Context, WireReader};
use super::{Coder, CoderRef, Value, debug_by_name, encode_by_iterator, required_field};
use crate::column::precision_and_scale;
use crate::error::{Error, Result};

/// The most digits of a Decimal128.
pub(super) const PRECISION: u8 = 38;

mod sealed {
    pub trait Digits: super::fmt::Display + Sized + 'static {
        /// The scale of the type's default coder.
        const SCALE: i8;
        fn digits_and_scale(&self) -> (i128, i8);
        fn from_digits(digits: i128, scale: i8) -> Option<Self>;
    }
}

impl Digits for i128 {
    const SCALE: i8 = 0;

    fn digits_and_scale(&self) -> (i128, i8) {
        (*self, 0)
    }

    fn from_digits(digits: i128, scale: i8) -> Option<Self> {
        integer(&Value::Decimal(digits, scale), &DataType::Decimal128(PRECISION, 0))
    }
}

#[cfg(feature = "rust_decimal")]
impl Digits for rust_decimal::Decimal {
    const SCALE: i8 = 18;

    fn digits_and_scale(&self) -> (i128, i8) {
        (self.mantissa(), self.scale() as i8)
    }

    /// Trailing zeros go if they must, or if they are only the default's padding.
    fn from_digits(mut digits: i128, mut scale: i8) -> Option<Self> {
        let is_padded = scale == Self::SCALE;
        if scale < 0 {
            (digits, scale) = (i128::from_digits(digits, scale)?, 0);
        }
        loop {
            match Self::try_from_i128_with_scale(digits, scale as u32) {
                Ok(decimal) => return Some(if is_padded { decimal.normalize() } else { decimal }),
                Err(_) if scale > 0 && digits % 10 == 0 => {
                    (digits, scale) = (digits / 10, scale - 1)
                }
                Err(_) => return None,
            }
        }
    }
}

/// `i128` or `rust_decimal`'s `Decimal` as Decimal128, and as its digits in 16 bytes on the wire. It
/// refuses a value that it cannot hold exactly.
///
/// The default has 38 digits, of which a `Decimal` has 18 after the point.
pub struct DecimalCoder<T> {
    precision: u8,
    scale: i8,
    is_default: bool,
    value: PhantomData<fn() -> T>,
}

impl<T: Digits> DecimalCoder<T> {
    /// Decimals of `precision` digits, `scale` of which follow the point.
    ///
    /// # Errors
    /// If Arrow has no such Decimal128.
    pub fn of(precision: u8, scale: i8) -> Result<Self> {
        validate_decimal_precision_and_scale::<Decimal128Type>(precision, scale)
            .map_err(Error::argument)?;
        Ok(Self { precision, scale, is_default: false, value: PhantomData })
    }

    pub(super) fn default() -> Self {
        Self { precision: PRECISION, scale: T::SCALE, is_default: true, value: PhantomData }
    }

    fn data_type(&self) -> DataType {
        DataType::Decimal128(self.precision, self.scale)
    }

    fn digits(&self, value: &T) -> Result<i128, String> {
        let ((digits, scale), data_type) = (value.digits_and_scale(), self.data_type());
        integer(&Value::Decimal(digits, scale), &data_type).ok_or_else(|| {
            format!("{value} does not fit {data_type}; round it, or use a `DecimalCoder` of another scale")
        })
    }

    fn value(&self, digits: i128) -> Result<T> {
        T::from_digits(digits, self.scale).ok_or_else(|| {
            let (exponent, name) = (-i32::from(self.scale), super::short_type_name::<T>());
            Error::decode(format!("{digits}e{exponent} does not fit {name}"))
        })
    }

    fn encode_all<'a>(&self, values: impl Refs<'a, T>) -> Result<ArrayRef> {
        let digits = convert_all(values, |value| self.digits(value))?;
        Ok(Arc::new(Decimal128Array::from(digits).with_data_type(self.data_type())))
    }
}

debug_by_name!(DecimalCoder<T>);

impl<T: Digits> Coder for DecimalCoder<T> {
    type Value = T;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(self.data_type())
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        super::require_type(array, &self.data_type(), self)?;
        let mut all = array.as_primitive::<Decimal128Type>().values().iter();
        all.try_for_each(|&digits| self.value(digits).map(|value| out.push(value)))
    }

    fn verify_deterministic(&self) -> Result<()> {
        Ok(())
    }

    fn is_native(&self) -> bool {
        true
    }

    /// A `Decimal` may come back with other trailing zeros.
    fn __is_faithful(&self) -> bool {
        self.is_default && T::SCALE == 0
    }

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<T>> {
        let (precision, scale) =
            precision_and_scale(column).or(column.is_integer().then_some((PRECISION, 0)))?;
        let fitted = Self::of(precision.min(PRECISION), scale).ok()?;
        (self.is_default && T::SCALE != 0).then(|| Arc::new(fitted) as _)
    }

    fn name(&self) -> String {
        format!("DecimalCoder({}, {})", self.precision, self.scale)
    }

    fn write(&self, value: &T, _: Context, out: &mut Vec<u8>) -> Result<()> {
        out.extend(self.digits(value).map_err(Error::argument)?.to_be_bytes());
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, _: Context) -> Result<T> {
        self.value(i128::from_be_bytes(input.array()?))
    }
}
