//! The weighted mean of integers and decimals, which is the float nearest to the true one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array};
use arrow::datatypes::{Float64Type, i256};
use num_bigint::BigInt;

use super::digits::{Digits, Scales, with_old_totals};
use crate::aggregate::accumulators::{Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Reducer, Scratch};
use crate::aggregate::scatter::each;
use crate::column::ratio::{big, nearest, nearest_of_large};
use crate::column::record;
use crate::error::{Error, Result};
use crate::expr::product;

/// More than a sum of 2^64 products of the widest decimals takes.
const MOST_BYTES: usize = 128;

/// An `i128` with a smaller alignment. With its own, it would make each state a third larger.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(8))]
struct Low(i128);

/// An integer of any size, which owns no memory while it fits 128 bits.
#[derive(Clone, Default)]
pub struct Total {
    low: Low,
    rest: Option<Box<BigInt>>,
}

impl Total {
    #[inline(always)]
    fn add(&mut self, term: i128) {
        match { self.low.0 }.checked_add(term) {
            Some(sum) => self.low.0 = sum,
            None => self.add_large(term.into()),
        }
    }

    #[cold]
    fn add_large(&mut self, term: BigInt) {
        **self.rest.get_or_insert_default() += term;
    }

    fn add_product(&mut self, a: i256, b: i256) {
        match a.to_i128().zip(b.to_i128()).and_then(|(a, b)| product(a, b)) {
            Some(term) => self.add(term),
            None => self.add_large(big(a) * big(b)),
        }
    }

    fn small(&self) -> Option<i128> {
        self.rest.is_none().then_some(self.low.0)
    }

    fn large(&self) -> BigInt {
        self.rest.as_deref().unwrap_or(&BigInt::ZERO) + self.low.0
    }

    fn of(large: BigInt) -> Self {
        match i128::try_from(&large) {
            Ok(low) => Self { low: Low(low), rest: None },
            Err(_) => Self { low: Low(0), rest: Some(Box::new(large)) },
        }
    }
}

pub struct Mean(pub Scales);

impl Reducer for Mean {
    type Input = [Digits; 2];
    /// The sums of the products and of the weights.
    type State = [Total; 2];

    const LAST_OLD_FORMAT: u32 = 2;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok([0, 1].map(|place| Digits::new(&operands[place])))
    }

    fn update(
        &self,
        states: &mut [[Total; 2]],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        if let [Some(values), Some(weights)] = input.each_ref().map(|all| all.words(block.rows)) {
            let pairs = values.into_iter().zip(weights);
            return each(states, block.ids, pairs, |[sum, total], (value, weight)| {
                sum.add(i128::from(value) * i128::from(weight));
                total.add(weight.into());
            });
        }
        let [values, weights] = input.each_ref().map(|all| all.all(block.rows));
        each(
            states,
            block.ids,
            values.into_iter().zip(weights),
            |[sum, total], (value, weight)| {
                sum.add_product(value, weight);
                total.add_product(i256::ONE, weight);
            },
        );
    }

    fn merge(&self, state: &mut [Total; 2], other: [Total; 2]) {
        for (total, other) in state.iter_mut().zip(other) {
            total.add(other.low.0);
            other.rest.into_iter().for_each(|rest| total.add_large(*rest));
        }
    }

    fn finish(&self, states: Vec<[Total; 2]>) -> Result<ArrayRef, Failure> {
        let scale = self.0[0];
        let mean = |[sum, weight]: [Total; 2]| match weight.small().map(u64::try_from) {
            Some(Ok(weight @ 1..)) => {
                Some(nearest(sum.small(), || sum.large(), weight, scale as i8))
            }
            _ => Some(weight.large())
                .filter(|weight| *weight != BigInt::ZERO)
                .map(|weight| nearest_of_large(sum.large(), weight, scale)),
        };
        Ok(Arc::new(states.into_iter().map(mean).collect::<Float64Array>()))
    }

    fn save(&self, states: Vec<[Total; 2]>) -> Result<ArrayRef> {
        let part = |place: usize| {
            let bytes = states.iter().map(|state| state[place].large().to_signed_bytes_le());
            Arc::new(BinaryArray::from_iter_values(bytes)) as ArrayRef
        };
        Ok(record([("sum", part(0)), ("weight", part(1))]))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<[Total; 2]>> {
        let total =
            |place: usize, row| match saved.as_struct().column(place).as_binary::<i32>().value(row)
            {
                bytes if bytes.len() > MOST_BYTES => {
                    Err(Error::state("a weighted mean's total is too long"))
                }
                bytes => Ok(Total::of(BigInt::from_signed_bytes_le(bytes))),
            };
        (0..saved.len()).map(|row| Ok([total(0, row)?, total(1, row)?])).collect()
    }

    /// Format 2 kept floats, from which totals of up to 15 digits come back whole.
    fn upgrade(&self, saved: &ArrayRef) -> Result<ArrayRef> {
        with_old_totals(saved, self.0, |digits| {
            let whole = |float: &f64| format!("{float:.0}").parse::<BigInt>().unwrap_or_default();
            let floats = digits.as_primitive::<Float64Type>().values().iter();
            Arc::new(BinaryArray::from_iter_values(floats.map(|f| whole(f).to_signed_bytes_le())))
        })
    }

    fn heap_size(state: &[Total; 2]) -> usize {
        state.iter().filter(|total| total.rest.is_some()).count() * MOST_BYTES
    }
}
