//! Compiles `when` and `fill_null`, which take each row from one of two operands.

use std::sync::Arc;

use arrow::array::{Array, AsArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::{Compiler, Value, value_of};
use crate::column::{LogicalType, stored_unit};
use crate::error::Result;
use crate::expr::choose::choose;
use crate::expr::literal::Kind;
use crate::expr::program::{Matters, Slot, passing};
use crate::expr::tree::Node;
use crate::expr::{exact, types};

impl Compiler<'_> {
    pub(super) fn when(
        &mut self,
        [condition, then, otherwise]: &[Node; 3],
        name: &Arc<str>,
    ) -> Result<Value> {
        let (picks, both) = (self.passes(condition)?, self.pair(then, otherwise)?);
        let pick = |all: &[&Slot], _| choose(passing(all[2].array.as_boolean()), all[0], all[1]);
        let matters = [Some(Matters::WhereTrue(2)), Some(Matters::UnlessTrue(2))];
        self.choice(both, name, |compiler, [then, otherwise]| {
            let slot = compiler.step("when", &[then.slot, otherwise.slot, picks.slot], pick);
            compiler.excuse(slot, &matters);
            slot
        })
    }

    pub(super) fn fill_null(
        &mut self,
        [value, filling]: &[Node; 2],
        name: &Arc<str>,
    ) -> Result<Value> {
        let fill = |both: &[&Slot], rows| match both[0].array.nulls() {
            Some(nulls) => choose(nulls.inner().clone(), both[0], both[1]),
            None => choose(BooleanBuffer::new_set(rows), both[0], both[1]),
        };
        let both = self.pair(value, filling)?;
        self.choice(both, name, |compiler, [value, filling]| {
            let value = compiler.repeated(&value);
            let slot = compiler.step("fill", &[value.slot, filling.slot], fill);
            compiler.excuse(slot, &[None, Some(Matters::WhereNull(0))]);
            slot
        })
    }

    /// Brings two operands to one type, for the step that `add` makes of them.
    fn choice(
        &mut self,
        both: [Value; 2],
        name: &Arc<str>,
        add: impl FnOnce(&mut Self, [Value; 2]) -> usize,
    ) -> Result<Value> {
        let logical = shared_type(&both)?;
        let data_type = logical.storage.clone();
        if data_type.is_null() {
            return Ok(self.nulls(name));
        }
        let is_counts =
            !data_type.is_floating() && Kind::of(&data_type).is_some_and(Kind::has_amounts);
        let working = match data_type {
            _ if is_counts => DataType::Int64,
            _ if data_type.is_floating() => DataType::Float64,
            _ => data_type.clone(),
        };
        let mut ready = |side: &Value| match side.data_type() {
            DataType::Null => {
                let null = Slot { bits: 0, ..new_null_array(&working, 1).into() };
                Ok(self.constant(null, Value { is_counts, ..value_of(0, working.clone(), name) }))
            }
            _ if is_counts => self.in_unit(side, stored_unit(&data_type), &data_type, name),
            // A literal is the float of the column's width that it prints as, so that it compares as one.
            _ if data_type == DataType::Float32 => {
                self.conformed(side, &data_type).and_then(|narrow| self.floats(&narrow))
            }
            _ if data_type.is_floating() => self.floats(side),
            _ => self.conformed(side, &data_type),
        };
        let both = [ready(&both[0])?, ready(&both[1])?];
        let magnitude = both[0].magnitude.max(both[1].magnitude);
        let mut chosen = value_of(add(self, both), working, name);
        if data_type == DataType::Float32 {
            chosen = self.conformed(&chosen, &data_type)?;
        }
        Ok(Value { logical, is_counts, magnitude, ..chosen })
    }
}

/// The type that holds both operands. Text keeps the meaning of its column, such as ordered categories.
fn shared_type(both: &[Value; 2]) -> Result<LogicalType> {
    let [main, other] = match (both[0].constant.is_some() || both[0].data_type().is_null(), both) {
        (true, [first, second]) if !second.data_type().is_null() => [second, first],
        (_, [first, second]) => [first, second],
    };
    let stored = |side: &Value| {
        if side.logical.is_bool8() { DataType::Boolean } else { side.data_type().clone() }
    };
    let (ours, mut theirs) = (stored(main), stored(other));
    // These two types have values that the wider ones of their kinds lack or would print otherwise.
    let takes_literal = ours == DataType::Float32 && theirs == DataType::Float64
        || ours == DataType::UInt64 && other.constant.as_ref().is_some_and(is_natural);
    if theirs.is_null() || takes_literal && other.constant.is_some() {
        theirs = ours.clone();
    }
    let refuse = || main.refuse(format!("the other choice, {}, has type {theirs}", other.name));
    Ok(match Kind::of(&ours) {
        kind if kind != Kind::of(&theirs) => return Err(refuse()),
        Some(kind) if kind.has_amounts() => {
            LogicalType::stored_as(types::common(&ours, &theirs).ok_or_else(refuse)?)
        }
        Some(Kind::Boolean) => LogicalType::stored_as(ours),
        _ if ours == theirs => main.logical.clone(),
        Some(Kind::Text) if main.logical.has_categories() => main.logical.clone(),
        Some(Kind::Text) => LogicalType::stored_as(DataType::Utf8View),
        Some(_) => LogicalType::stored_as(DataType::LargeBinary),
        None => return Err(refuse()),
    })
}

fn is_natural(literal: &Slot) -> bool {
    exact::words(literal).is_some_and(|count| count[0] >= 0)
}
