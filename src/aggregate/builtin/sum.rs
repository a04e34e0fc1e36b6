//! Sums and means, over whichever [`Total`] suits the input.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, UInt64Type, i256};

use super::exact::ExactTotal;
use super::intervals;
use super::terms::Term;
use super::total::{Total, Wide};
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::{array_of, member};
use crate::aggregate::subtotals::Subtotals;
use crate::column::ratio::rounded_mean;
use crate::column::{Scalar, precision_and_scale, record, time_step};
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct Options {
    pub is_mean: bool,
    pub exact: bool,
    pub wrapping: bool,
    /// Whether a sum has its values' type, and not the widest of their kind.
    pub keeps_type: bool,
}

pub fn bind(options: Options, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    use DataType::*;
    let operand = arguments.operands.remove(0);
    let input = operand.data_type().clone();
    if options.wrapping && !input.is_integer() {
        return Err(operand.refuse("only integers wrap"));
    }
    if let Interval(unit) = input {
        arguments.operands.push(operand);
        return Ok(intervals::bind(unit, options.is_mean, arguments));
    }
    let kept = |wide: DataType| if options.keeps_type { input.clone() } else { wide };
    type Make = fn(Options, Arguments, DataType) -> Arc<dyn Aggregate>;
    let (operand, sum_type, make): (_, _, Make) = match input {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => {
            (operand.raw(), Decimal128(38, scale), over::<Wide<i128>>)
        }
        Decimal256(_, scale) => (operand, Decimal256(76, scale), over::<Wide<i256>>),
        Boolean | Null => (operand, Int64, over::<Wide<i64>>),
        Duration(_) => (operand, input.clone(), over::<Wide<i64>>),
        _ if input.is_temporal() && options.is_mean => (operand, input.clone(), over::<Wide<i64>>),
        _ if input.is_signed_integer() => (operand, kept(Int64), over::<Wide<i64>>),
        _ if input.is_unsigned_integer() => (operand, kept(UInt64), over::<Wide<u64>>),
        _ if options.exact => (operand.numeric()?, kept(Float64), over::<ExactTotal>),
        _ => (operand.numeric()?, kept(Float64), over::<f64>),
    };
    arguments.operands.push(operand);
    Ok(make(options, arguments, sum_type))
}

fn over<T: Total>(
    options: Options,
    arguments: Arguments,
    sum_type: DataType,
) -> Arc<dyn Aggregate> {
    match options.is_mean {
        true => arguments.reduced_by(Mean::<T> { sum_type, total: PhantomData }),
        false => arguments.reduced_by(Sum::<T> {
            sum_type,
            wrapping: options.wrapping,
            total: PhantomData,
        }),
    }
}

fn add_subtotals<T: Total, S>(
    states: &mut [S],
    block: &Block<'_>,
    column: &<T::Term as Term>::Column,
    add: impl FnMut(&mut S, T::Term),
) -> bool {
    T::ADD_EXACTLY.is_none()
        && !block.is_scattered(states.len())
        && T::Term::subtotals(states, block, column, add)
}

/// Keeps a block's exact subtotals until they are flushed, and says whether it could.
fn add_exactly<T: Total, S>(
    states: &mut [S],
    block: &Block<'_>,
    column: &<T::Term as Term>::Column,
    scratch: &mut Scratch,
    total: impl Fn(&mut S) -> &mut T,
) -> bool {
    T::ADD_EXACTLY.zip(T::Term::floats(column, block.rows)).is_some_and(|(add, values)| {
        let subtotals = scratch.subtotals.get_or_insert_default();
        subtotals.add(states, block, values, |state, sum| add(total(state), sum))
    })
}

struct Sum<T> {
    sum_type: DataType,
    wrapping: bool,
    total: PhantomData<fn() -> T>,
}

impl<T: Total> Reducer for Sum<T> {
    type Input = <T::Term as Term>::Column;
    type State = T;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok(T::Term::column(&operands[0]))
    }

    fn update(
        &self,
        totals: &mut [T],
        block: &Block<'_>,
        input: &Self::Input,
        scratch: &mut Scratch,
    ) {
        if !add_subtotals::<T, _>(totals, block, input, T::add)
            && !add_exactly(totals, block, input, scratch, |total| total)
        {
            T::Term::each(totals, block, input, T::add);
        }
    }

    fn flush(&self, totals: &mut [T], subtotals: &mut Subtotals) {
        T::ADD_EXACTLY.into_iter().for_each(|add| subtotals.flush(totals, add));
    }

    fn merge(&self, total: &mut T, other: T) {
        total.merge(other);
    }

    fn finish(&self, totals: Vec<T>) -> Result<ArrayRef, Failure> {
        T::sums(totals, &self.sum_type, self.wrapping)
    }

    fn save(&self, totals: Vec<T>) -> Result<ArrayRef> {
        T::save(totals)
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<T>> {
        Ok(T::load(saved))
    }

    fn heap_size(total: &T) -> usize {
        total.heap_size()
    }
}

struct Mean<T> {
    sum_type: DataType,
    total: PhantomData<fn() -> T>,
}

impl<T: Total> Reducer for Mean<T> {
    type Input = <T::Term as Term>::Column;
    type State = (T, u64);

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok(T::Term::column(&operands[0]))
    }

    fn update(
        &self,
        states: &mut [(T, u64)],
        block: &Block<'_>,
        input: &Self::Input,
        scratch: &mut Scratch,
    ) {
        if add_subtotals::<T, _>(states, block, input, |(total, _), sum| total.add(sum))
            || add_exactly(states, block, input, scratch, |(total, _)| total)
        {
            return block.add_counts(states, |(_, count), rows| *count += u64::from(rows));
        }
        T::Term::each(states, block, input, |(total, count), term| {
            total.add(term);
            *count += 1;
        });
    }

    fn flush(&self, states: &mut [(T, u64)], subtotals: &mut Subtotals) {
        T::ADD_EXACTLY
            .into_iter()
            .for_each(|add| subtotals.flush(states, |(total, _), sum| add(total, sum)));
    }

    fn merge(&self, (total, count): &mut (T, u64), other: (T, u64)) {
        total.merge(other.0);
        *count = count.saturating_add(other.1);
    }

    fn finish(&self, states: Vec<(T, u64)>) -> Result<ArrayRef, Failure> {
        if let Some(scalar) = Scalar::of(&self.sum_type).filter(|_| self.sum_type.is_temporal()) {
            let step = time_step(&self.sum_type).into();
            let mean = |(total, count): &(T, u64)| {
                rounded_mean(total.integer().unwrap_or(0), *count, step)
            };
            let codes = states.iter().map(|state| scalar.code(mean(state)));
            return Ok(scalar.decode(&self.sum_type, codes.collect(), None)?);
        }
        let scale = precision_and_scale(&self.sum_type).map_or(0, |(_, scale)| scale);
        Ok(array_of::<Float64Type>(states.iter().map(|(total, count)| total.mean(*count, scale))))
    }

    fn save(&self, states: Vec<(T, u64)>) -> Result<ArrayRef> {
        let (totals, counts): (_, Vec<_>) = states.into_iter().unzip();
        Ok(record([
            ("sum", T::save(totals)?),
            ("count", array_of::<UInt64Type>(counts.into_iter())),
        ]))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<(T, u64)>> {
        let totals = T::load(saved.as_struct().column(0));
        Ok(totals.into_iter().zip(member::<UInt64Type>(saved, 1).iter().copied()).collect())
    }

    fn heap_size((total, _): &(T, u64)) -> usize {
        total.heap_size()
    }
}
