//! The built-ins as the kernel runs them, whichever API asked. `docs/aggregates.md` has their rules.

pub(super) mod count;
pub(super) mod distinct;
mod exact;
pub(super) mod extreme;
pub(super) mod histogram;
pub(super) mod hyperloglog;
pub(super) mod moments;
pub(super) mod ordered;
pub(super) mod quantile;
pub(super) mod sum;
pub(super) mod top;
mod total;

use arrow::datatypes::DataType;

use super::operand::Operand;
use crate::error::Result;

/// The operand as something that [`floats`](crate::column::ScalarColumn::floats) reads.
fn numeric(operand: Operand) -> Result<Operand> {
    match &operand.data_type {
        DataType::Float16 | DataType::Null => Ok(operand.cast(DataType::Float64)),
        other if other.is_decimal() => Ok(operand.cast(DataType::Float64)),
        other if other.is_numeric() || *other == DataType::Boolean => Ok(operand),
        _ => Err(operand.refuse("this aggregate needs numbers")),
    }
}
