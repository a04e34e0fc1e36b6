//! Exact comparisons of plain arrays. A comparison with null is null.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, Scalar as One};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType, Float64Type};

use super::literal::{Kind, amount_at, factor_and_scale};
use super::tree::Operator;
use crate::column::{Floats, Scalar, canonical, conform};
use crate::error::Result;

/// Floats that stand for two amounts, and differ by more than this share, are in their order.
const ROUNDING: f64 = 1e-12;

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
    use Operator::*;
    let operator = match (operator, miss) {
        (_, Ordering::Equal) => operator,
        (Eq | Ne, _) => {
            let all = BooleanBuffer::new_unset(values.len());
            return Ok(BooleanArray::new(
                if operator == Ne { !&all } else { all },
                values.logical_nulls(),
            ));
        }
        (Lt | Le, Ordering::Less) => Le,
        (Gt | Ge, Ordering::Less) => Gt,
        (Lt | Le, Ordering::Greater) => Lt,
        (Gt | Ge, Ordering::Greater) => Ge,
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
        _ => return amounts(left, operator, right),
    };
    let [left, right] = [left, right].map(|values| comparable(&conform(values, common)?));
    with_kernel(&left?, operator, &right?)
}

/// No one type holds all numbers, so floats settle what they can, and the rest is worked out.
fn amounts(left: &ArrayRef, operator: Operator, right: &ArrayRef) -> Result<BooleanArray> {
    let is_unscaled = |values: &ArrayRef| factor_and_scale(values.data_type()) == (1, 0);
    let exact_below = if is_unscaled(left) && is_unscaled(right) { 2_f64.powi(53) } else { 0.0 };
    let nulls = NullBuffer::union(left.nulls(), right.nulls());
    let mut holds = Vec::with_capacity(left.len());
    for (row, (a, b)) in floats(left)?.into_iter().zip(floats(right)?).enumerate() {
        let size = a.abs().max(b.abs());
        let order = match a.partial_cmp(&b) {
            Some(order) if size < exact_below || size == 0.0 || (a - b).abs() > ROUNDING * size => {
                order
            }
            _ => amount_at(left, row)?.compare(&amount_at(right, row)?),
        };
        holds.push(operator.holds(order));
    }
    Ok(BooleanArray::new(holds.into(), nulls))
}

fn floats(values: &ArrayRef) -> Result<Vec<f64>> {
    let Some(scalar) = Scalar::of(values.data_type()).filter(|_| values.data_type().is_temporal())
    else {
        return Ok(conform(values, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .values()
            .to_vec());
    };
    let (factor, scale) = factor_and_scale(values.data_type());
    let unit = f64::from(factor) / 10_f64.powi(scale);
    Ok(scalar.encode(values).into_iter().map(|code| scalar.float(code) * unit).collect())
}
