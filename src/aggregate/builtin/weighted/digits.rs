//! Integers and decimals, read as their digits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{Decimal256Type, Field, Float64Type, i256};

use crate::column::{DecimalColumn, Scalar, ScalarColumn, Selection};
use crate::error::Result;

/// The decimal places of the values and of the weights.
pub type Scales = [i32; 2];

/// A column of integers, or of decimals as their digits.
pub enum Digits {
    Narrow(Scalar, ScalarColumn),
    Wide(DecimalColumn),
    Widest(ScalarBuffer<i256>),
}

impl Digits {
    pub fn new(array: &ArrayRef) -> Self {
        match (Scalar::of(array.data_type()), array.as_primitive_opt::<Decimal256Type>()) {
            (Some(scalar), _) => Self::Narrow(scalar, ScalarColumn::new(scalar, array)),
            (None, Some(widest)) => Self::Widest(widest.values().clone()),
            (None, None) => Self::Wide(DecimalColumn::new(array)),
        }
    }

    /// The rows' digits as `i64`s, or `None` unless every one fits, as most do.
    pub fn words(&self, rows: Selection<'_>) -> Option<Vec<i64>> {
        match self {
            Self::Narrow(scalar, column) => {
                let words = column.integers::<i64>(rows).into_owned();
                let is_unsigned = *scalar == Scalar::Unsigned(8);
                (!is_unsigned || words.iter().all(|&word| word >= 0)).then_some(words)
            }
            _ => {
                self.all(rows).into_iter().map(|digits| digits.to_i128()?.try_into().ok()).collect()
            }
        }
    }

    pub fn all(&self, rows: Selection<'_>) -> Vec<i256> {
        match self {
            Self::Narrow(scalar, column) => {
                let codes = column.codes(rows).into_iter();
                codes.map(|code| i256::from_i128(scalar.integer(code))).collect()
            }
            Self::Wide(column) => {
                rows.map(|row| i256::from_i128(i128::from_ne_bytes(column.values()[row])))
            }
            Self::Widest(values) => rows.pick(values).into_owned(),
        }
    }
}

/// Format 2's two floats, moved from whole units to the decimals' digits and then rewritten. Anything
/// else stays, for the check of its type to refuse.
pub(super) fn with_old_totals(
    saved: &ArrayRef,
    [of_values, of_weights]: Scales,
    rewrite: impl Fn(ArrayRef) -> ArrayRef,
) -> Result<ArrayRef> {
    let total = |name, scale| {
        let floats =
            saved.as_struct_opt()?.column_by_name(name)?.as_primitive_opt::<Float64Type>()?;
        let total = rewrite(Arc::new(floats.unary::<_, Float64Type>(|f| f * 10_f64.powi(scale))));
        Some((Field::new(name, total.data_type().clone(), true), total))
    };
    let (Some(sums), Some(weights)) =
        (total("sum", of_values + of_weights), total("weight", of_weights))
    else {
        return Ok(saved.clone());
    };
    let (fields, totals): (Vec<_>, _) = [sums, weights].into_iter().unzip();
    Ok(Arc::new(StructArray::try_new(fields.into(), totals, saved.nulls().cloned())?))
}
