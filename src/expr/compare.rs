//! Exact comparisons of plain arrays. A comparison with null is null.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, BooleanArray, Datum, Scalar as One};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{ArrowNativeType, DataType};

use super::across;
use super::literal::Kind;
use super::operator::Operator;
use crate::column::{Floats, Scalar, bits_where, canonical, conform, read_ahead_of, vectorized};
use crate::error::Result;

pub(super) fn with_kernel(
    left: &dyn Datum,
    operator: Operator,
    right: &dyn Datum,
) -> Result<BooleanArray> {
    let kernel = match operator {
        Operator::Eq => cmp::eq,
        Operator::Ne => cmp::neq,
        Operator::Lt => cmp::lt,
        Operator::Le => cmp::lt_eq,
        Operator::Gt => cmp::gt,
        Operator::Ge => cmp::gt_eq,
    };
    Ok(kernel(left, right)?)
}

/// Arrow's kernels tell the zeros apart, and NaNs.
pub(super) fn comparable(values: &ArrayRef) -> Result<ArrayRef> {
    canonical(values, Floats::OneNanOneZero)
}

/// Compares with a literal, through its [nearest](super::literal::Literal::nearest) value.
pub(super) fn with_value(
    values: &ArrayRef,
    operator: Operator,
    (nearest, miss): &(ArrayRef, Ordering),
) -> Result<BooleanArray> {
    let Some(operator) = operator.through_nearest(*miss) else {
        let none = BooleanBuffer::new_unset(values.len());
        let holds = if operator == Operator::Ne { !&none } else { none };
        return Ok(BooleanArray::new(holds, values.logical_nulls()));
    };
    let quick = match Scalar::of(values.data_type()) {
        Some(Scalar::Signed(4)) => with_native::<i32>(values, operator, nearest),
        Some(Scalar::Signed(8)) => with_native::<i64>(values, operator, nearest),
        Some(Scalar::Float(8)) => with_native::<f64>(values, operator, nearest),
        None if matches!(values.data_type(), DataType::Decimal128(..)) => {
            with_native::<i128>(values, operator, nearest)
        }
        _ => None,
    };
    quick.map_or_else(|| with_kernel(&comparable(values)?, operator, &One::new(nearest)), Ok)
}

/// Compares with any value but NaN. Arrow's kernel is built for narrow vectors, and needs a copy of floats.
/// Here `>` is the opposite of `<=`, which makes NaN the greatest.
fn with_native<T: ArrowNativeType>(
    column: &ArrayRef,
    operator: Operator,
    bound: &ArrayRef,
) -> Option<BooleanArray> {
    #[inline(always)]
    fn bits<T: Copy>(values: &[T], flip: u64, test: impl Fn(&T) -> bool + Copy) -> Vec<u64> {
        let (parts, rest) = values.as_chunks::<64>();
        let mut words = Vec::with_capacity(parts.len() + 1);
        for part in parts {
            read_ahead_of(part, 0, 64);
            words.push((bits_where(part, test) ^ flip).to_le());
        }
        words.push((bits_where(rest, test) ^ flip).to_le());
        words
    }
    let (data, bound) = (column.to_data(), bound.to_data().buffer::<T>(0)[0]);
    bound.partial_cmp(&bound)?;
    let values = &data.buffer::<T>(0)[..data.len()];
    let flip =
        if matches!(operator, Operator::Ne | Operator::Gt | Operator::Ge) { u64::MAX } else { 0 };
    let words = vectorized(
        #[inline(always)]
        || match operator {
            Operator::Eq | Operator::Ne => bits(values, flip, |&value| value == bound),
            Operator::Lt | Operator::Ge => bits(values, flip, |&value| value < bound),
            Operator::Le | Operator::Gt => bits(values, flip, |&value| value <= bound),
        },
    );
    Some(BooleanArray::new(
        BooleanBuffer::new(words.into(), 0, values.len()),
        column.nulls().cloned(),
    ))
}

/// Compares two columns of one kind.
pub(super) fn columns(
    left: &ArrayRef,
    operator: Operator,
    right: &ArrayRef,
) -> Result<BooleanArray> {
    let common = match Kind::of(left.data_type()) {
        _ if left.data_type() == right.data_type() => left.data_type(),
        Some(Kind::Text) => &DataType::Utf8View,
        Some(Kind::Bytes) => &DataType::LargeBinary,
        _ if left.data_type().is_floating() && right.data_type().is_floating() => {
            &DataType::Float64
        }
        _ => return across::compare(left, operator, right),
    };
    let [left, right] = [left, right].map(|values| comparable(&conform(values, common)?));
    with_kernel(&left?, operator, &right?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Float64Array;

    use super::*;

    #[test]
    fn native_comparisons_are_arrows() -> Result<()> {
        use Operator::*;
        let floats = [-0.0, 0.0, 1.0, -2.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let mut native = 0;
        for mut rng in (0..300).map(fastrand::Rng::with_seed) {
            let rows = rng.usize(..200);
            let all =
                (0..rows + 4).map(|row| rng.choice(floats).filter(|_| row == 0 || rng.u8(..9) > 0));
            let all: ArrayRef = Arc::new(Float64Array::from_iter(all));
            let (values, bound) = (all.slice(4, rows), comparable(&all.slice(0, 1))?);
            for operator in [Eq, Ne, Lt, Le, Gt, Ge] {
                let Some(found) = with_native::<f64>(&values, operator, &bound) else { continue };
                assert_eq!(found, with_kernel(&comparable(&values)?, operator, &One::new(&bound))?);
                native += 1;
            }
        }
        assert!(native > 1000, "{native}");
        Ok(())
    }
}
