//! The kinds of value that have quantiles: how each is kept, and what lies between two.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeTypeOp, DataType, DecimalType, Float64Type, i256};

use super::share::{Share, interpolate};
use crate::aggregate::saved::array_of;
use crate::aggregate::values::{Codes, ValueForm};
use crate::column::ratio::{EXACT_FLOATS, big, nearest};
use crate::column::{Scalar, ScalarColumn, Selection, precision_and_scale, time_step};
use crate::error::Result;

/// The values either side of a quantile, and how far it lies from the first.
pub type Between<K> = (<K as Kind>::Code, <K as Kind>::Code, <K as Kind>::Fraction);

pub trait Kind: Send + Sync + 'static {
    type Code: Copy + Ord + Default + Send + Sync;
    type Column: Send + Sync;
    type Fraction: Default;
    /// The least and the greatest code.
    const ENDS: (Self::Code, Self::Code);

    fn column(&self, array: &ArrayRef) -> Result<Self::Column>;
    fn codes<'a>(column: &'a Self::Column, rows: Selection<'_>) -> Cow<'a, [Self::Code]>;
    fn array(&self, codes: Vec<Self::Code>) -> Result<ArrayRef>;
    fn place(share: Share, count: u64) -> (u64, Self::Fraction);
    fn results(&self, places: Vec<Between<Self>>) -> Result<ArrayRef>;

    /// The values that format 1 kept, as they are kept now.
    fn upgrade(&self, values: &ArrayRef) -> Result<ArrayRef> {
        Ok(values.clone())
    }
}

/// The float nearest to `part / whole` of the way from one integer to another, over `10^scale`.
fn exactly_between(below: i256, above: i256, [part, whole]: [u64; 2], scale: i8) -> f64 {
    let weighed = |value: i256, weight: u64| value.to_i128()?.checked_mul(weight.into());
    let small =
        weighed(below, whole - part).zip(weighed(above, part)).and_then(|(a, b)| a.checked_add(b));
    nearest(small, || big(below) * (whole - part) + big(above) * part, whole, scale)
}

impl Kind for Codes {
    type Code = u64;
    type Column = ScalarColumn;
    type Fraction = f64;
    const ENDS: (u64, u64) = (0, u64::MAX);

    fn column(&self, array: &ArrayRef) -> Result<ScalarColumn> {
        ValueForm::column(self, array)
    }

    fn codes<'a>(column: &'a ScalarColumn, rows: Selection<'_>) -> Cow<'a, [u64]> {
        column.codes(rows).into()
    }

    fn array(&self, codes: Vec<u64>) -> Result<ArrayRef> {
        self.scalar.decode(&self.data_type, codes, None)
    }

    fn place(share: Share, count: u64) -> (u64, f64) {
        share.place(count)
    }

    fn results(&self, places: Vec<Between<Self>>) -> Result<ArrayRef> {
        let scalar = self.scalar;
        if self.data_type.is_temporal() {
            let step = time_step(&self.data_type);
            let between = |(below, above, fraction): Between<Self>| {
                let steps = (above - below) / step;
                below + step * ((steps as f64 * fraction).round() as u64).min(steps)
            };
            return Kind::array(self, places.into_iter().map(between).collect());
        }
        let between = |(below, above, fraction): Between<Self>| {
            let ends = [below, above].map(|code| scalar.integer(code));
            if matches!(scalar, Scalar::Float(_))
                || ends.iter().all(|end| end.unsigned_abs() <= EXACT_FLOATS)
            {
                return interpolate(scalar.float(below), scalar.float(above), fraction);
            }
            let way = [(fraction * EXACT_FLOATS as f64) as u64, EXACT_FLOATS as u64];
            exactly_between(ends[0].into(), ends[1].into(), way, 0)
        };
        Ok(array_of::<Float64Type>(places.into_iter().map(between)))
    }
}

/// Decimals of 128 or 256 bits.
pub struct Decimals<T>(pub DataType, pub PhantomData<fn() -> T>);

impl<T> Decimals<T> {
    fn precision_and_scale(&self) -> (u8, i8) {
        precision_and_scale(&self.0).expect("bound to decimals")
    }
}

impl<T: DecimalType<Native: Ord + Into<i256> + std::str::FromStr>> Kind for Decimals<T> {
    type Code = T::Native;
    type Column = ScalarBuffer<T::Native>;
    type Fraction = [u64; 2];
    const ENDS: (T::Native, T::Native) = (T::Native::MIN_TOTAL_ORDER, T::Native::MAX_TOTAL_ORDER);

    fn column(&self, array: &ArrayRef) -> Result<Self::Column> {
        Ok(array.as_primitive::<T>().values().clone())
    }

    fn codes<'a>(column: &'a Self::Column, rows: Selection<'_>) -> Cow<'a, [T::Native]> {
        rows.pick(column)
    }

    fn array(&self, codes: Vec<T::Native>) -> Result<ArrayRef> {
        Ok(Arc::new(PrimitiveArray::<T>::new(codes.into(), None).with_data_type(self.0.clone())))
    }

    fn place(share: Share, count: u64) -> (u64, [u64; 2]) {
        share.exact_place(count)
    }

    fn results(&self, places: Vec<Between<Self>>) -> Result<ArrayRef> {
        let (_, scale) = self.precision_and_scale();
        let between = |(below, above, way): Between<Self>| {
            exactly_between(below.into(), above.into(), way, scale)
        };
        Ok(array_of::<Float64Type>(places.into_iter().map(between)))
    }

    /// Format 1 kept floats, from which decimals of up to 15 digits come back whole.
    fn upgrade(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let Some(floats) =
            values.as_primitive_opt::<Float64Type>().filter(|floats| floats.null_count() == 0)
        else {
            return Ok(values.clone());
        };
        let (precision, scale) = self.precision_and_scale();
        let most = T::MAX_FOR_EACH_PRECISION[usize::from(precision.min(T::MAX_PRECISION))];
        let decimal = |float: &f64| {
            let digits = format!("{:.0}", float * 10_f64.powi(scale.into())).parse();
            digits.unwrap_or(most).clamp(most.neg_wrapping(), most)
        };
        self.array(floats.values().iter().map(decimal).collect())
    }
}
