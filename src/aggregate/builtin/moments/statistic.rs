//! Moments of floats and integers, and the results that they give.

use std::array::from_fn;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, UInt64Type};

use super::sums::{Moments, Sums};
use crate::aggregate::accumulators::{Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::builtin::terms::Term;
use crate::aggregate::reducer::{Reducer, Scratch};
use crate::aggregate::saved::{array_of, member};
use crate::aggregate::scatter::each;
use crate::column::{ScalarColumn, record, vectorized};
use crate::error::Result;

#[derive(Clone, Copy)]
pub enum Measure {
    Variance,
    Stddev,
    Covariance,
    Corr,
}

/// What each integer loses by becoming a float, if any is large enough to lose something.
pub fn rests(array: &ArrayRef) -> Option<Vec<f64>> {
    fn of<T: Copy + Into<i128>>(values: &[T], size: impl Fn(T) -> u64) -> Option<Vec<f64>> {
        let bits = vectorized(
            #[inline(always)]
            || values.iter().fold(0, |bits, &value| bits | size(value)),
        );
        let rest = |value: i128| (value - value as f64 as i128) as f64;
        (bits >> f64::MANTISSA_DIGITS > 0).then(|| values.iter().map(|&v| rest(v.into())).collect())
    }
    match array.data_type() {
        DataType::Int64 => of(array.as_primitive::<Int64Type>().values(), i64::unsigned_abs),
        DataType::UInt64 => of(array.as_primitive::<UInt64Type>().values(), u64::from),
        _ => None,
    }
}

pub struct Statistic<const N: usize> {
    pub measure: Measure,
    pub population: bool,
}

impl<const N: usize> Statistic<N> {
    fn result(&self, moments: &Moments<N>) -> Option<f64> {
        let Moments { count, squares, product, .. } = *moments;
        let freedom = if self.population { count } else { count - 1.0 };
        (freedom > 0.0).then_some(())?;
        match self.measure {
            // Otherwise the order of rows would decide between infinity and NaN.
            _ if !moments.mean.iter().all(|mean| mean.is_finite()) => Some(f64::NAN),
            Measure::Variance => Some(squares[0] / freedom),
            Measure::Stddev => Some((squares[0] / freedom).sqrt()),
            Measure::Covariance => Some(product / freedom),
            Measure::Corr => {
                let spread = squares[0].sqrt() * squares[N - 1].sqrt();
                let spread = if spread.is_finite() { spread } else { f64::NAN };
                (spread != 0.0).then(|| (product / spread).clamp(-1.0, 1.0))
            }
        }
    }
}

impl<const N: usize> Reducer for Statistic<N> {
    type Input = [(ScalarColumn, Option<Vec<f64>>); N];
    type State = Sums<N>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok(from_fn(|n| (f64::column(&operands[n]), rests(&operands[n]))))
    }

    fn update(
        &self,
        states: &mut [Sums<N>],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        let values = input.each_ref().map(|(column, _)| column.floats(block.rows));
        if input.iter().any(|(_, rests)| rests.is_some()) {
            let rests =
                block.rows.map(|row| from_fn(|n| input[n].1.as_ref().map_or(0.0, |r| r[row])));
            return each(states, block.ids, rests.into_iter().enumerate(), |sums, (row, rests)| {
                sums.add(from_fn(|n| values[n][row]), rests)
            });
        }
        let pairs = values[0].iter().zip(values[N - 1].iter());
        // Only a negative zero leaves every float as it is, so only adding that costs nothing.
        each(states, block.ids, pairs, |sums, (&x, &y)| {
            sums.add(from_fn(|n| [x, y][n]), [-0.0; N])
        });
    }

    fn merge(&self, sums: &mut Sums<N>, other: Sums<N>) {
        sums.merge(other);
    }

    fn finish(&self, states: Vec<Sums<N>>) -> Result<ArrayRef, Failure> {
        Ok(Arc::new(
            states.iter().map(|sums| self.result(&sums.moments())).collect::<Float64Array>(),
        ))
    }

    fn save(&self, states: Vec<Sums<N>>) -> Result<ArrayRef> {
        let states: Vec<_> = states.into_iter().map(|sums| sums.moments()).collect();
        let tuples = |part: fn(&Moments<N>) -> [f64; N]| -> ArrayRef {
            let item = Arc::new(Field::new_list_field(DataType::Float64, true));
            let values = array_of::<Float64Type>(states.iter().flat_map(part));
            Arc::new(FixedSizeListArray::new(item, N as i32, values, None))
        };
        Ok(record([
            ("count", array_of::<Float64Type>(states.iter().map(|moments| moments.count))),
            ("origin", tuples(|moments| moments.origin)),
            ("mean", tuples(|moments| moments.mean)),
            ("squares", tuples(|moments| moments.squares)),
            ("product", array_of::<Float64Type>(states.iter().map(|moments| moments.product))),
        ]))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Sums<N>>> {
        let [origin, mean, squares] = [1, 2, 3].map(|place| {
            let values = saved.as_struct().column(place).as_fixed_size_list().values();
            values.as_primitive::<Float64Type>().values().as_chunks::<N>().0
        });
        let count = member::<Float64Type>(saved, 0);
        let product = member::<Float64Type>(saved, 4);
        let moments = |row: usize| Moments {
            count: count[row],
            origin: origin[row],
            mean: mean[row],
            squares: squares[row],
            product: product[row],
        };
        Ok((0..saved.len()).map(|row| moments(row).sums()).collect())
    }

    fn heap_size(_: &Sums<N>) -> usize {
        0
    }
}
