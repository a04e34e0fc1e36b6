//! The weighted mean: the sum of the products, over the sum of the weights.
//!
//! Decimals are read as their digits. The weights' scale cancels, and the values' is applied last.

mod digits;
mod floats;
mod whole;

use std::sync::Arc;

use arrow::datatypes::DataType;

use self::digits::Scales;
use crate::aggregate::accumulators::Aggregate;
use crate::aggregate::reducer::Arguments;
use crate::column::precision_and_scale;
use crate::error::Result;

pub fn bind(exact: bool, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let mut scales = Scales::default();
    for (operand, scale) in arguments.operands.iter_mut().zip(&mut scales) {
        match precision_and_scale(operand.data_type()) {
            Some((_, places)) => *scale = places.into(),
            None => *operand = operand.clone().numeric()?,
        }
    }
    let types = || arguments.operands.iter().map(|operand| operand.data_type());
    Ok(match types().any(DataType::is_floating) {
        true => floats::bind(exact, scales, arguments),
        false => arguments.reduced_by(whole::Mean(scales)),
    })
}
