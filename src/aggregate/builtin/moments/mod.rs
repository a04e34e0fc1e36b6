//! Variance, deviation, covariance and correlation.

mod anchored;
mod statistic;
mod sums;

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float64Type, TimeUnit};

use self::anchored::Anchored;
pub use self::anchored::saved_with;
pub use self::statistic::Measure;
use self::statistic::Statistic;
use super::intervals::through_durations;
use crate::aggregate::accumulators::Aggregate;
use crate::aggregate::input::Operand;
use crate::aggregate::reducer::Arguments;
use crate::column::{Scalar, conform, precision_and_scale};
use crate::error::{Error, Result};

pub fn bind(
    measure: Measure,
    population: bool,
    mut arguments: Arguments,
) -> Result<Arc<dyn Aggregate>> {
    if matches!(measure, Measure::Stddev) && arguments.operands[0].data_type().is_temporal() {
        in_ticks(&mut arguments);
    }
    let number = |operand: Operand| match operand.data_type().is_decimal() {
        true => Ok(operand.wide_decimal()),
        false => operand.numeric(),
    };
    arguments.operands = arguments.operands.into_iter().map(number).collect::<Result<_>>()?;
    Ok(match arguments.operands.len() {
        1 => over(Statistic::<1> { measure, population }, arguments),
        _ => over(Statistic::<2> { measure, population }, arguments),
    })
}

fn over<const N: usize>(statistic: Statistic<N>, arguments: Arguments) -> Arc<dyn Aggregate> {
    let scales =
        std::array::from_fn(|n| Some(precision_and_scale(arguments.operands[n].data_type())?.1));
    match scales.iter().any(Option::is_some) {
        true => arguments.reduced_by(Anchored::new(statistic, scales)),
        false => arguments.reduced_by(statistic),
    }
}

/// Makes a deviation of times run on their ticks, and give a length of time.
fn in_ticks(arguments: &mut Arguments) {
    use DataType::*;
    if let &Interval(unit) = arguments.operands[0].data_type() {
        through_durations(unit, arguments);
    }
    let times = arguments.operands.remove(0);
    let (unit, ticks) = match *times.data_type() {
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => (unit, 1.0),
        Date32 => (TimeUnit::Second, 86_400.0),
        _ => (TimeUnit::Millisecond, 1.0),
    };
    let (column, after) = (times.name.clone(), arguments.then.take());
    arguments.operands.push(times.map(Int64, |times| {
        let scalar = Scalar::of(times.data_type()).expect("times are scalars");
        Scalar::Signed(8).decode(&Int64, scalar.encode(times), times.logical_nulls())
    }));
    arguments.then = Some(Box::new(move |deviations| {
        let rounded = deviations
            .as_primitive::<Float64Type>()
            .unary::<_, Float64Type>(|d| (d * ticks).round());
        let whole = conform(&(Arc::new(rounded) as _), &Int64).map_err(|_| {
            Error::too_large(format!("the deviation of column {column:?} is too long for its unit"))
        });
        let durations = conform(&whole?, &Duration(unit))?;
        after.as_ref().map_or(Ok(durations.clone()), |after| after(&durations))
    }));
}
