//! Sums and means of intervals, and the way through durations that other statistics take.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, IntervalMonthDayNanoArray};
use arrow::compute::nullif;
use arrow::datatypes::{
    DataType, Decimal128Type, DurationNanosecondType, IntervalUnit, TimeUnit, UInt64Type,
};

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::input::Operand;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::{array_of, member};
use crate::aggregate::scatter::each_selected;
use crate::column::ratio::rounded_mean;
use crate::column::{
    DAY_NANOS, interval_array, interval_length, interval_parts, interval_tick, lists, record,
};
use crate::error::{Error, Result};

pub fn bind(unit: IntervalUnit, is_mean: bool, mut arguments: Arguments) -> Arc<dyn Aggregate> {
    if is_mean {
        arguments.operands[0] =
            arguments.operands[0].clone().without_months(arguments.filter.clone());
    }
    arguments.reduced_by(Totals { unit, is_mean })
}

/// Makes a built-in take intervals as their lengths, and give its results as intervals again.
pub fn through_durations(unit: IntervalUnit, arguments: &mut Arguments) {
    let operand = arguments.operands[0].clone().without_months(arguments.filter.clone());
    arguments.operands[0] = lengths(operand);
    arguments.then = Some(Box::new(move |results| match results.as_list_opt::<i32>() {
        Some(all) => {
            let intervals = lists(all.offsets().lengths(), of_lengths(unit, all.values())?)?;
            with_nulls_of(results, &intervals)
        }
        None => of_lengths(unit, results),
    }));
}

fn lengths(intervals: Operand) -> Operand {
    let column = intervals.name.clone();
    intervals.map(DataType::Duration(TimeUnit::Nanosecond), move |intervals| {
        let too_long =
            |_| Error::too_large(format!("column {column:?} has an interval of over 292 years"));
        let length = |interval| i64::try_from(interval_length(interval)).map_err(too_long);
        Ok(Arc::new(interval_parts(intervals)?.try_unary::<_, DurationNanosecondType, _>(length)?))
    })
}

fn of_lengths(unit: IntervalUnit, lengths: &ArrayRef) -> Result<ArrayRef> {
    let parts = lengths.as_primitive::<DurationNanosecondType>().values().iter().map(|&nanos| {
        let nanos = rounded_mean(nanos.into(), 1, interval_tick(unit));
        [0, nanos / DAY_NANOS, nanos % DAY_NANOS]
    });
    with_nulls_of(lengths, &interval_array(unit, parts).expect("292 years have few days"))
}

fn with_nulls_of(model: &ArrayRef, array: &dyn Array) -> Result<ArrayRef> {
    let are_null: BooleanArray = arrow::compute::is_null(model)?;
    Ok(nullif(array, &are_null)?)
}

struct Totals {
    unit: IntervalUnit,
    is_mean: bool,
}

/// The months, days and nanoseconds of some intervals, and their count.
type Total = ([i128; 3], u64);

impl Totals {
    fn result(&self, &([months, days, nanos], count): &Total) -> [i128; 3] {
        if !self.is_mean {
            return [months, days, nanos];
        }
        let rows = i128::from(count.max(1));
        let nanos = nanos.saturating_add(days % rows * DAY_NANOS);
        [0, days / rows, rounded_mean(nanos, count, interval_tick(self.unit))]
    }
}

impl Reducer for Totals {
    type Input = IntervalMonthDayNanoArray;
    type State = Total;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        interval_parts(&operands[0])
    }

    fn update(
        &self,
        totals: &mut [Total],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        each_selected(totals, block.ids, input.values(), block.rows, |total, interval| {
            self.merge(
                total,
                ([interval.months.into(), interval.days.into(), interval.nanoseconds.into()], 1),
            );
        });
    }

    fn merge(&self, (parts, count): &mut Total, other: Total) {
        *parts = std::array::from_fn(|place| parts[place].saturating_add(other.0[place]));
        *count = count.saturating_add(other.1);
    }

    fn finish(&self, totals: Vec<Total>) -> Result<ArrayRef, Failure> {
        interval_array(self.unit, totals.iter().map(|total| self.result(total)))
            .map_err(|group| Failure::Overflow { group, data_type: DataType::Interval(self.unit) })
    }

    fn save(&self, totals: Vec<Total>) -> Result<ArrayRef> {
        let part = |place: usize| -> ArrayRef {
            let parts = arrow::array::Decimal128Array::from_iter_values(
                totals.iter().map(|(parts, _)| parts[place]),
            );
            Arc::new(parts.with_data_type(DataType::Decimal128(38, 0)))
        };
        let counts = array_of::<UInt64Type>(totals.iter().map(|(_, count)| *count));
        Ok(record([
            ("months", part(0)),
            ("days", part(1)),
            ("nanoseconds", part(2)),
            ("count", counts),
        ]))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Total>> {
        let parts = [0, 1, 2].map(|place| member::<Decimal128Type>(saved, place));
        let counts = member::<UInt64Type>(saved, 3).iter().enumerate();
        Ok(counts.map(|(group, &count)| (parts.map(|part| part[group]), count)).collect())
    }

    fn heap_size(_: &Total) -> usize {
        0
    }
}
