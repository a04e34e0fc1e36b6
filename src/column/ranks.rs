//! Values of any type as numbers that put them roughly in order, for a limit to select by.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;

use super::bytes::ByteCodec;
use super::codes::Scalar;
use super::decimals::DecimalColumn;
use super::plain::{Floats, canonical};
use super::selection::Selection;
use super::types::{is_binary, is_text};
use crate::error::Result;

/// A number for each value, of which the lesser comes first. Nulls come last.
pub(crate) struct Ranks {
    pub ranks: Vec<u64>,
    /// Whether equal ranks mean equal values.
    pub are_exact: bool,
}

impl Ranks {
    pub fn of(column: &ArrayRef, descends: bool) -> Result<Self> {
        let Self { mut ranks, mut are_exact } = Self::ascending(column)?;
        if descends {
            ranks.iter_mut().for_each(|rank| *rank = !*rank);
        }
        if let Some(nulls) = column.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            for (rank, is_valid) in ranks.iter_mut().zip(&nulls) {
                are_exact &= !is_valid || *rank != u64::MAX;
                *rank = if is_valid { *rank } else { u64::MAX };
            }
        }
        Ok(Self { ranks, are_exact })
    }

    fn ascending(column: &ArrayRef) -> Result<Self> {
        let data_type = column.data_type();
        let mut ranks = vec![0; column.len()];
        let mut are_exact = false;
        if let Some(scalar) = Scalar::of(data_type) {
            ranks = scalar.encode(&canonical(column, Floats::OneNanOneZero)?);
            are_exact = true;
        } else if let DataType::Decimal128(..) = data_type {
            are_exact = true;
            for (rank, &bytes) in ranks.iter_mut().zip(DecimalColumn::new(column).values()) {
                let value = i128::from_ne_bytes(bytes).clamp(i64::MIN.into(), i64::MAX.into());
                are_exact &= value.abs() < i64::MAX.into();
                *rank = Scalar::Signed(8).code(value);
            }
        } else if is_text(data_type) || is_binary(data_type) {
            let strings = ByteCodec::new(data_type)?.encode(std::slice::from_ref(column))?;
            let rows = Selection::all(column.len());
            strings.zip(rows, ranks.iter_mut(), |rank, string| {
                *rank = string.first_word().swap_bytes()
            });
        }
        Ok(Self { ranks, are_exact })
    }
}

/// Keeps the `count` least ranks, and returns the last of them if there are as many.
pub(crate) fn keep_least(ranks: &mut Vec<u64>, count: usize) -> Option<u64> {
    let last = (ranks.len() >= count).then(|| *ranks.select_nth_unstable(count - 1).1);
    ranks.truncate(count);
    last
}
