//! The weighted mean where the values or the weights are floats.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StructArray};
use arrow::datatypes::{DataType, Field, Float64Type};
use num_bigint::BigInt;

use super::Scales;
use super::whole::Digits;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::builtin::exact::ExactTotal;
use crate::aggregate::builtin::ratio::nearest_of_large;
use crate::aggregate::builtin::ratio::{big, nearest};
use crate::aggregate::builtin::terms::Term;
use crate::aggregate::builtin::total::Total;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::scatter::each;
use crate::column::{ScalarColumn, Selection, record};
use crate::error::Result;

pub fn bind(exact: bool, scales: Scales, mut arguments: Arguments) -> Arc<dyn Aggregate> {
    for operand in arguments.operands.iter_mut().filter(|each| each.data_type().is_decimal()) {
        *operand =
            operand.clone().map(DataType::Float64, |decimals| Ok(digits_as_floats(decimals)));
    }
    match exact {
        true => arguments.reduced_by(Mean::<ExactTotal>(scales, PhantomData)),
        false => arguments.reduced_by(Mean::<f64>(scales, PhantomData)),
    }
}

/// Whole digits add up exactly, so weights of 0.1, 0.2 and -0.3 come to 0.
fn digits_as_floats(decimals: &ArrayRef) -> ArrayRef {
    let digits = Digits::new(decimals).all(Selection::all(decimals.len())).into_iter();
    let floats = digits.map(|digits| nearest(digits.to_i128(), || big(digits), 1, 0));
    Arc::new(Float64Array::new(floats.collect(), decimals.nulls().cloned()))
}

/// A total that products are added to.
trait Products: Total<Term = f64> {
    fn add_product(&mut self, value: f64, weight: f64);

    /// This over `weight × 10^scale`, unless the weight is 0.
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
    type Input = [ScalarColumn; 2];
    /// The sums of the products and of the weights.
    type State = [T; 2];

    const LAST_OLD_FORMAT: u32 = 2;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok([0, 1].map(|place| f64::column(&operands[place])))
    }

    fn update(
        &self,
        states: &mut [[T; 2]],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        let [values, weights] = input.each_ref().map(|column| column.floats(block.rows));
        each(states, block.ids, values.iter().zip(&*weights), |[sum, total], (&value, &weight)| {
            // A value of no weight takes no part, even if it is infinite.
            sum.add_product(if weight == 0.0 { 0.0 } else { value }, weight);
            total.add(weight);
        });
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

/// Format 2's two floats, moved from whole units to the decimals' digits and then rewritten. Anything
/// else stays, for the check of its type to refuse.
pub(super) fn with_old_totals(
    saved: &ArrayRef,
    [of_values, of_weights]: Scales,
    rewrite: impl Fn(ArrayRef) -> ArrayRef,
) -> Result<ArrayRef> {
    let total = |name, scale| {
        let floats =
            saved.as_struct_opt()?.column_by_name(name)?.as_primitive_opt::<Float64Type>()?;
        let total = rewrite(Arc::new(floats.unary::<_, Float64Type>(|f| f * 10_f64.powi(scale))));
        Some((Field::new(name, total.data_type().clone(), true), total))
    };
    let (Some(sums), Some(weights)) =
        (total("sum", of_values + of_weights), total("weight", of_weights))
    else {
        return Ok(saved.clone());
    };
    let (fields, totals): (Vec<_>, _) = [sums, weights].into_iter().unzip();
    Ok(Arc::new(StructArray::try_new(fields.into(), totals, saved.nulls().cloned())?))
}
