//! The weighted mean where the values or the weights are floats.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::datatypes::i256;
use num_bigint::BigInt;

use super::digits::{Digits, Scales, with_old_totals};
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::builtin::exact::ExactTotal;
use crate::aggregate::builtin::terms::Term;
use crate::aggregate::builtin::total::Total;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::scatter::each;
use crate::column::ratio::{big, nearest, nearest_of_large};
use crate::column::{ScalarColumn, Selection, record};
use crate::error::Result;

pub fn bind(exact: bool, scales: Scales, arguments: Arguments) -> Arc<dyn Aggregate> {
    match exact {
        true => arguments.reduced_by(Mean::<ExactTotal>(scales, PhantomData)),
        false => arguments.reduced_by(Mean::<f64>(scales, PhantomData)),
    }
}

/// Whole digits add up exactly, so weights of 0.1, 0.2 and -0.3 come to 0.
fn nearest_floats(digits: Vec<i256>) -> Vec<f64> {
    digits.into_iter().map(|digits| nearest(digits.to_i128(), || big(digits), 1, 0)).collect()
}

/// Columns of floats whose sums are exactly these digits. Few numbers need more than one.
fn layers(mut digits: Vec<i256>) -> Vec<Vec<f64>> {
    const BITS: u8 = 53;
    let (mut layers, mut unit) = (Vec::new(), 1.0);
    while layers.is_empty() || digits.iter().any(|rest| *rest != i256::ZERO) {
        let lowest = |rest: &mut i256| {
            // Rounded towards zero, so that every layer has the number's sign.
            let bias = if rest.is_negative() { (1 << BITS) - 1 } else { 0 };
            let higher = rest.wrapping_add(i256::from_i128(bias)) >> BITS;
            let lowest = rest.wrapping_sub(higher << BITS).as_i128() as i64;
            *rest = higher;
            lowest as f64 * unit
        };
        layers.push(digits.iter_mut().map(lowest).collect());
        unit *= (1_u64 << BITS) as f64;
    }
    layers
}

/// A total that products are added to.
trait Products: Total<Term = f64> {
    const IS_EXACT: bool = false;

    fn add_product(&mut self, value: f64, weight: f64);

    /// Divides this sum by `weight × 10^scale`, unless the weight is 0.
    fn over(&self, weight: &Self, scale: i32) -> Option<f64>;
}

impl Products for f64 {
    #[inline(always)]
    fn add_product(&mut self, value: f64, weight: f64) {
        *self += value * weight;
    }

    fn over(&self, &weight: &f64, scale: i32) -> Option<f64> {
        (weight != 0.0).then(|| self / weight / 10_f64.powi(scale))
    }
}

impl Products for ExactTotal {
    const IS_EXACT: bool = true;

    /// The rounded product, and then what rounding took from it.
    fn add_product(&mut self, value: f64, weight: f64) {
        let product = value * weight;
        self.add(product);
        if product.is_finite() {
            self.add(value.mul_add(weight, -product));
        }
    }

    fn over(&self, weight: &Self, scale: i32) -> Option<f64> {
        match (self.units(), weight.units()) {
            (_, Ok(weight)) if weight == BigInt::ZERO => None,
            (Ok(sum), Ok(weight)) => Some(nearest_of_large(sum, weight, scale)),
            _ => Some(self.mean(1, 0) / weight.mean(1, 0)),
        }
    }
}

struct Mean<T>(Scales, PhantomData<fn() -> T>);

impl<T: Products> Reducer for Mean<T> {
    /// The values and the weights, each as columns that add up to it.
    type Input = [Vec<ScalarColumn>; 2];
    /// The sums of the products and of the weights.
    type State = [T; 2];

    const LAST_OLD_FORMAT: u32 = 2;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        let columns = |operand: &ArrayRef| {
            let (kind, all) = (operand.data_type(), Selection::all(operand.len()));
            if kind.is_floating() || kind.is_integer() && !T::IS_EXACT {
                return vec![f64::column(operand)];
            }
            let digits = Digits::new(operand).all(all);
            let layers = if T::IS_EXACT { layers(digits) } else { vec![nearest_floats(digits)] };
            let column = |floats| f64::column(&(Arc::new(Float64Array::from(floats)) as ArrayRef));
            layers.into_iter().map(column).collect()
        };
        Ok([0, 1].map(|place| columns(&operands[place])))
    }

    fn update(
        &self,
        states: &mut [[T; 2]],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        for (values, layer) in input[0].iter().zip(0..) {
            for weights in &input[1] {
                let [values, weights] = [values, weights].map(|column| column.floats(block.rows));
                each(
                    states,
                    block.ids,
                    values.iter().zip(&*weights),
                    |[sum, total], (&value, &weight)| {
                        // A value of no weight takes no part, even if it is infinite.
                        sum.add_product(if weight == 0.0 { 0.0 } else { value }, weight);
                        if layer == 0 {
                            total.add(weight);
                        }
                    },
                );
            }
        }
    }

    #[inline]
    fn merge(&self, state: &mut [T; 2], other: [T; 2]) {
        state.iter_mut().zip(other).for_each(|(total, other)| total.merge(other));
    }

    fn finish(&self, states: Vec<[T; 2]>) -> Result<ArrayRef, Failure> {
        let means = states.iter().map(|[sum, weight]| sum.over(weight, self.0[0]));
        Ok(Arc::new(means.collect::<Float64Array>()))
    }

    fn save(&self, states: Vec<[T; 2]>) -> Result<ArrayRef> {
        let (sums, weights) = states.into_iter().map(|[sum, weight]| (sum, weight)).unzip();
        Ok(record([("sum", T::save(sums)?), ("weight", T::save(weights)?)]))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<[T; 2]>> {
        let [sums, weights] = [0, 1].map(|place| T::load(saved.as_struct().column(place)));
        Ok(sums.into_iter().zip(weights).map(Into::into).collect())
    }

    fn upgrade(&self, saved: &ArrayRef) -> Result<ArrayRef> {
        with_old_totals(saved, self.0, |digits| digits)
    }

    fn heap_size(state: &[T; 2]) -> usize {
        state.iter().map(T::heap_size).sum()
    }
}
