//! Min and max, and so also all and any.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::top;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::reducer::{Arguments, Reducer};
use crate::aggregate::scatter::each_selected;
use crate::aggregate::values::{Codes, End, ValueForm};
use crate::column::{Floats, ScalarColumn, Selection};
use crate::error::Result;

/// `any` is the greatest of booleans, and `all` the least.
pub fn bind_boolean(name: &str, end: End, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0);
    if !matches!(operand.data_type, DataType::Boolean | DataType::Null) {
        return Err(operand.refuse(format!("{name} needs booleans")));
    }
    arguments.operands.push(operand.cast(DataType::Boolean));
    bind(end, arguments)
}

pub fn bind(end: End, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0);
    let Some(form) = Codes::new(&operand.data_type) else {
        arguments.operands.push(operand);
        return top::bind(top::Keep::One, end, arguments);
    };
    arguments.operands.push(operand.comparable(Floats::OneNan)?);
    Ok(arguments
        .reduced_by(Extreme { form, flip: if end == End::Greatest { 0 } else { u64::MAX } }))
}

/// The greatest code. Flipping every bit turns that into the least, with 0 still the identity.
struct Extreme {
    form: Codes,
    flip: u64,
}

impl Reducer for Extreme {
    type Input = ScalarColumn;
    type State = u64;

    fn input(&self, operands: &[ArrayRef]) -> Result<ScalarColumn> {
        self.form.column(&operands[0])
    }

    fn update(
        &self,
        states: &mut [u64],
        groups: &[u32],
        input: &ScalarColumn,
        rows: Selection<'_>,
    ) {
        let flip = self.flip;
        let codes = input.codes(rows);
        let add = |state: &mut u64, code: u64| self.merge(state, code ^ flip);
        each_selected(states, groups, &codes, Selection::all(codes.len()), add);
    }

    #[inline]
    fn merge(&self, state: &mut u64, other: u64) {
        *state = other.max(*state);
    }

    fn finish(&self, states: Vec<u64>) -> Result<ArrayRef, Failure> {
        Ok(self.save(states)?)
    }

    fn save(&self, states: Vec<u64>) -> Result<ArrayRef> {
        let codes = states.into_iter().map(|state| state ^ self.flip).collect();
        self.form.scalar.decode(&self.form.data_type, codes, None)
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<u64>> {
        Ok(self.form.values(saved)?.into_iter().map(|code| code ^ self.flip).collect())
    }

    fn heap_size(_: &u64) -> usize {
        0
    }
}
