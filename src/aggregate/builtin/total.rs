//! Running totals, which sums and means share.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, DecimalType, Float64Type,
    Int64Type, UInt64Type, i256,
};

use num_bigint::BigInt;

use super::terms::Term;
use crate::aggregate::accumulators::Failure;
use crate::aggregate::saved::{array_of, member};
use crate::column::ratio::{big, nearest};
use crate::column::{Scalar, conform, record};
use crate::error::Result;

pub trait Total: Clone + Default + Send + 'static {
    type Term: Term;

    /// For a total that must not round: adds an [exact subtotal](crate::aggregate::subtotals).
    /// Other totals may have some of their terms added up plainly first.
    const ADD_EXACTLY: Option<fn(&mut Self, f64)> = None;

    fn add(&mut self, term: Self::Term);
    fn merge(&mut self, other: Self);
    /// The mean of `count` values. `scale` is the decimals' scale, and otherwise 0.
    fn mean(&self, count: u64, scale: i8) -> f64;

    /// The totals as `data_type`.
    fn sums(totals: Vec<Self>, data_type: &DataType, wrapping: bool) -> Result<ArrayRef, Failure>;
    fn save(totals: Vec<Self>) -> Result<ArrayRef>;
    fn load(saved: &ArrayRef) -> Vec<Self>;

    /// The total, if it is an integer that fits.
    fn integer(&self) -> Option<i128> {
        None
    }

    fn heap_size(&self) -> usize {
        0
    }
}

impl Total for f64 {
    type Term = f64;

    #[inline]
    fn add(&mut self, term: f64) {
        *self += term;
    }

    #[inline]
    fn merge(&mut self, other: f64) {
        *self += other;
    }

    fn mean(&self, count: u64, _: i8) -> f64 {
        self / count as f64
    }

    fn sums(totals: Vec<f64>, data_type: &DataType, _: bool) -> Result<ArrayRef, Failure> {
        Ok(conform(&Self::save(totals)?, data_type)?)
    }

    fn save(totals: Vec<f64>) -> Result<ArrayRef> {
        Ok(array_of::<Float64Type>(totals.into_iter()))
    }

    fn load(saved: &ArrayRef) -> Vec<f64> {
        saved.as_primitive::<Float64Type>().values().to_vec()
    }
}

/// An integer that totals are kept in.
pub trait Word: Term {
    type Arrow: ArrowPrimitiveType<Native = Self>;

    /// The wrapped sum, and by how many times its range it wrapped.
    fn add(self, other: Self) -> (Self, i64);
    fn widen(self) -> i256;

    /// The words as `data_type`, or the first that does not fit.
    fn array(words: Vec<Self>, data_type: &DataType, wrapping: bool) -> Result<ArrayRef, Failure>;
}

macro_rules! integer_words {
    ($($word:ty as $arrow:ty),*) => {$(
        impl Word for $word {
            type Arrow = $arrow;

            #[inline]
            fn add(self, other: Self) -> (Self, i64) {
                let (sum, wrapped) = self.overflowing_add(other);
                (sum, if !wrapped { 0 } else if other > 0 { 1 } else { -1 })
            }

            fn widen(self) -> i256 {
                i256::from_i128(self.into())
            }

            fn array(words: Vec<Self>, data_type: &DataType, wrapping: bool) -> Result<ArrayRef, Failure> {
                let scalar = Scalar::of(data_type).expect("bound to an integer");
                if let Some(range) = scalar.range().filter(|_| !wrapping)
                    && let Some(group) = words.iter().position(|&word| !range.contains(&word.into()))
                {
                    return Err(Failure::Overflow { group, data_type: data_type.clone() });
                }
                let codes = words.into_iter().map(|word| scalar.code(word.into())).collect();
                Ok(scalar.decode(data_type, codes, None)?)
            }
        }
    )*};
}

integer_words!(i64 as Int64Type, u64 as UInt64Type);

macro_rules! decimal_words {
    ($($word:ty as $arrow:ty: $widen:expr),*) => {$(
        impl Word for $word {
            type Arrow = $arrow;

            #[inline]
            fn add(self, other: Self) -> (Self, i64) {
                let sum = self.wrapping_add(other);
                let negative = other.is_negative();
                (sum, if (sum < self) == negative { 0 } else if negative { -1 } else { 1 })
            }

            fn widen(self) -> i256 {
                $widen(self)
            }

            fn array(words: Vec<Self>, data_type: &DataType, _: bool) -> Result<ArrayRef, Failure> {
                let fits = |word| <$arrow>::is_valid_decimal_precision(word, <$arrow>::MAX_PRECISION);
                if let Some(group) = words.iter().position(|&word| !fits(word)) {
                    return Err(Failure::Overflow { group, data_type: data_type.clone() });
                }
                let array = PrimitiveArray::<$arrow>::new(words.into(), None);
                Ok(Arc::new(array.with_data_type(data_type.clone())))
            }
        }
    )*};
}

decimal_words!(i128 as Decimal128Type: i256::from_i128, i256 as Decimal256Type: i256::from);

/// An exact integer total: a word, and how often it wrapped. Only the true total has to fit.
#[derive(Clone, Copy, Default)]
pub struct Wide<W> {
    low: W,
    wraps: i64,
}

impl<W: Word> Total for Wide<W> {
    type Term = W;

    #[inline]
    fn add(&mut self, term: W) {
        let wraps;
        (self.low, wraps) = self.low.add(term);
        if wraps != 0 {
            std::hint::cold_path();
            self.wraps = self.wraps.saturating_add(wraps);
        }
    }

    #[inline]
    fn merge(&mut self, other: Self) {
        self.add(other.low);
        self.wraps = self.wraps.saturating_add(other.wraps);
    }

    fn mean(&self, count: u64, scale: i8) -> f64 {
        let large = || big(self.low.widen()) + (BigInt::from(self.wraps) << (8 * size_of::<W>()));
        nearest(self.integer(), large, count, scale)
    }

    fn integer(&self) -> Option<i128> {
        let low = self.low.widen().to_i128()?;
        match size_of::<W>() {
            8 => (i128::from(self.wraps) << 64).checked_add(low),
            _ => (self.wraps == 0).then_some(low),
        }
    }

    fn sums(totals: Vec<Self>, data_type: &DataType, wrapping: bool) -> Result<ArrayRef, Failure> {
        if let Some(group) = totals.iter().position(|total| !wrapping && total.wraps != 0) {
            return Err(Failure::Overflow { group, data_type: data_type.clone() });
        }
        W::array(totals.iter().map(|total| total.low).collect(), data_type, wrapping)
    }

    fn save(totals: Vec<Self>) -> Result<ArrayRef> {
        Ok(record([
            ("low", array_of::<W::Arrow>(totals.iter().map(|total| total.low))),
            ("wraps", array_of::<Int64Type>(totals.iter().map(|total| total.wraps))),
        ]))
    }

    fn load(saved: &ArrayRef) -> Vec<Self> {
        let parts = member::<W::Arrow>(saved, 0).iter().zip(member::<Int64Type>(saved, 1));
        parts.map(|(&low, &wraps)| Self { low, wraps }).collect()
    }
}
