//! The weighted mean.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use arrow::datatypes::Float64Type;

use super::terms::Term;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::input::Operand;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::{array_of, member};
use crate::aggregate::scatter::each;
use crate::column::{ScalarColumn, record};
use crate::error::Result;

pub fn bind(mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    arguments.operands =
        arguments.operands.into_iter().map(Operand::numeric).collect::<Result<_>>()?;
    Ok(arguments.reduced_by(WeightedMean))
}

struct WeightedMean;

impl Reducer for WeightedMean {
    type Input = [ScalarColumn; 2];
    /// The sums of the products and of the weights.
    type State = [f64; 2];

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok([0, 1].map(|place| f64::column(&operands[place])))
    }

    fn update(
        &self,
        states: &mut [[f64; 2]],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        let [values, weights] = input.each_ref().map(|column| column.floats(block.rows));
        each(states, block.ids, values.iter().zip(&*weights), |state, (value, &weight)| {
            self.merge(state, [value * weight, weight]);
        });
    }

    #[inline]
    fn merge(&self, state: &mut [f64; 2], other: [f64; 2]) {
        *state = [state[0] + other[0], state[1] + other[1]];
    }

    fn finish(&self, states: Vec<[f64; 2]>) -> Result<ArrayRef, Failure> {
        let mean = |[sum, weight]: [f64; 2]| (weight != 0.0).then(|| sum / weight);
        Ok(Arc::new(states.into_iter().map(mean).collect::<Float64Array>()))
    }

    fn save(&self, states: Vec<[f64; 2]>) -> Result<ArrayRef> {
        let part = |place: usize| array_of::<Float64Type>(states.iter().map(|state| state[place]));
        Ok(record([("sum", part(0)), ("weight", part(1))]))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<[f64; 2]>> {
        let [sums, weights] = [0, 1].map(|place| member::<Float64Type>(saved, place));
        Ok(sums.iter().zip(weights).map(|(&sum, &weight)| [sum, weight]).collect())
    }

    fn heap_size(_: &[f64; 2]) -> usize {
        0
    }
}
