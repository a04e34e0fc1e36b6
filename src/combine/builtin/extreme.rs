//! Min and max, and so also all and any.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::top;
use crate::column::{Floats, ScalarColumn, Selection};
use crate::combine::aggregate::{Aggregate, Failure, Shift};
use crate::combine::fold::{Builtin, Feed, each_selected};
use crate::combine::lane::{Codes, Lane};
use crate::combine::spec::{Function, Spec};
use crate::error::Result;

pub fn bind(spec: &Spec, mut feed: Feed) -> Result<Arc<dyn Aggregate>> {
    let mut operand = feed.operands.remove(0);
    if matches!(spec.function, Function::Any | Function::All) {
        if !matches!(operand.data_type, DataType::Boolean | DataType::Null) {
            return Err(operand.refuse(format!("{spec} needs booleans")));
        }
        operand = operand.cast(DataType::Boolean);
    }
    let greatest = matches!(spec.function, Function::Max | Function::Any);
    let Some(lane) = Codes::new(&operand.data_type) else {
        feed.operands.push(operand);
        return top::bind(top::Keep::One, greatest, feed);
    };
    feed.operands.push(operand.comparable(Floats::OneNan)?);
    Ok(feed.to(Extreme { lane, flip: if greatest { 0 } else { u64::MAX } }))
}

/// The greatest code. Flipping every bit turns that into the least, with 0 still the identity.
struct Extreme {
    lane: Codes,
    flip: u64,
}

impl Builtin for Extreme {
    type Input = ScalarColumn;
    type State = u64;

    fn input(&self, operands: &[ArrayRef]) -> Result<ScalarColumn> {
        self.lane.column(&operands[0])
    }

    fn update(
        &self,
        states: &mut [u64],
        groups: &[u32],
        input: &ScalarColumn,
        rows: Selection<'_>,
    ) {
        let (flip, codes) = (self.flip, input.codes(rows));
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
        self.lane.scalar.decode(&self.lane.data_type, codes, None)
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<u64>> {
        Ok(self.lane.values(saved)?.into_iter().map(|code| code ^ self.flip).collect())
    }
}
