//! Exact comparisons of plain arrays. A comparison with null is null.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, BooleanArray, Datum, Scalar as One};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::datatypes::DataType;

use super::across;
use super::literal::Kind;
use super::operator::Operator;
use crate::column::{Floats, canonical, conform};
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
    with_kernel(&comparable(values)?, operator, &One::new(nearest))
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
