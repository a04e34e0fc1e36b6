//! Tests the equalities of all of a question's filters together.
//!
//! A pivot has a filter `month == m` for each of many months. One lookup a row finds the month that
//! it has and sets a bit in that filter's outcome, where comparing would take a pass for each month.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{DataType, Field, Fields};

use super::Compiler;
use super::conditions::comparison;
use crate::column::Use;
use crate::error::Result;
use crate::expr::condition::Condition;
use crate::expr::literal::{Kind, Literal};
use crate::expr::lookup::{ABSENT, COMPARED_VALUES, Lookup};
use crate::expr::operator::Operator;
use crate::expr::program::Slot;
use crate::expr::tree::Node;

impl Compiler<'_> {
    /// Readies the equalities that many of these conditions demand of one column, before any is compiled.
    pub fn share_lookups<'c>(
        &mut self,
        conditions: impl Iterator<Item = &'c Condition>,
    ) -> Result<()> {
        let demands = conditions.flat_map(|condition| match condition.node() {
            all @ Node::All(_) => all.operands(),
            one => vec![one],
        });
        let mut by_column = BTreeMap::<_, BTreeMap<_, _>>::new();
        for demand in demands {
            if let Node::Value(column, Operator::Eq, value) = demand
                && let Some(name) = column.name()
            {
                by_column.entry(name).or_default().insert(comparison(Operator::Eq, value), value);
            }
        }
        let mut many = by_column.into_iter().filter(|(_, values)| values.len() > COMPARED_VALUES);
        many.try_for_each(|(name, values)| self.share_lookup(name, values))
    }

    fn share_lookup(&mut self, name: &str, mut values: BTreeMap<String, &Literal>) -> Result<()> {
        let (slot, column) = self.tested(&Node::Column(name.to_owned()), Use::Equate)?;
        values.retain(|_, value| {
            value.kind() != Kind::Null && Some(value.kind()) == Kind::of(column.data_type())
        });
        if values.is_empty() {
            return Ok(());
        }
        let (nearest, misses) =
            Literal::nearest_each(&Vec::from_iter(values.values().copied()), column.data_type())?;
        let lookup = Lookup::new(&nearest)?;
        let places = lookup.places(&nearest)?;
        let fields = Fields::from(vec![Field::new("", DataType::Boolean, true); values.len()]);
        let work =
            move |one: &[&Slot], _| outcomes(&lookup, &fields, &column.plain(&one[0].array)?);
        let all = self.step("look up", &[slot], work);
        for ((does, place), _) in
            values.into_keys().zip(places).zip(misses).filter(|(_, miss)| miss.is_eq())
        {
            let member = move |one: &[&Slot], _| {
                Ok(one[0].array.as_struct().column(place as usize).clone().into())
            };
            let chosen = self.step(format!("member {place}"), &[all], member);
            self.known.insert((does, vec![slot]), chosen);
        }
        Ok(())
    }
}

/// A struct with a member for each listed value, which says of each row whether it has that.
fn outcomes(lookup: &Lookup, fields: &Fields, values: &ArrayRef) -> Result<Slot> {
    let mut bits = vec![vec![0_u8; values.len().div_ceil(8)]; fields.len()];
    for (row, place) in lookup.places(values)?.into_iter().enumerate() {
        if place != ABSENT {
            bits[place as usize][row / 8] |= 1 << (row % 8);
        }
    }
    let outcome = |bits| {
        let holds = BooleanBuffer::new(Buffer::from_vec(bits), 0, values.len());
        Arc::new(BooleanArray::new(holds, values.logical_nulls())) as ArrayRef
    };
    Ok(Slot::of(StructArray::try_new(
        fields.clone(),
        bits.into_iter().map(outcome).collect(),
        None,
    )?))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float32Array, Int8Array, StringArray};
    use arrow::datatypes::Schema;

    use super::*;
    use crate::column::LogicalType;
    use crate::expr::col;

    #[test]
    fn conditions_that_share_a_lookup_hold_where_they_do_alone() -> Result<()> {
        let mut lookups = 0;
        for mut rng in (0..200).map(fastrand::Rng::with_seed) {
            let rows = rng.usize(..150);
            let mut numbers =
                || Vec::from_iter((0..rows).map(|_| Some(rng.i8(0..9)).filter(|n| *n < 8)));
            let columns: [ArrayRef; 3] = [
                Arc::new(Int8Array::from(numbers())),
                Arc::new(Float32Array::from_iter(
                    numbers().iter().map(|n| n.map(|n| f32::from(n) / -10.0)),
                )),
                Arc::new(StringArray::from_iter(
                    numbers().iter().map(|n| n.map(|n| n.to_string())),
                )),
            ];
            let types =
                columns.each_ref().map(|column| LogicalType::stored_as(column.data_type().clone()));
            let schema = Schema::new(Vec::from_iter(
                (0..3).map(|place| types[place].field(&place.to_string())),
            ));
            let compiler = || Compiler::new("input", &schema, &types);
            let count = rng.usize(..60);
            let mut demand = || match (rng.u8(..5), rng.i32(0..10)) {
                (0, n) => col("0").eq(f64::from(n) * 1.5),
                (1, n) => col("1").eq(f64::from(-n) / 10.0),
                (2, n) => col("2").eq(n.to_string()),
                (3, n) => col("0").eq(40 * n) & col("2").eq(n.to_string()),
                (_, n) => col("0").ge(n) & col("1").eq(0),
            };
            let conditions = Vec::from_iter((0..count).map(|_| demand()));
            let mut together = compiler();
            together.share_lookups(conditions.iter())?;
            lookups += together.known.keys().filter(|(does, _)| does == "look up").count();
            let slots =
                conditions.iter().map(|condition| Ok(together.result(&condition.0, None)?.slot));
            let (slots, program) = (slots.collect::<Result<Vec<_>>>()?, together.finish());
            let mut all = program.start(columns.to_vec(), rows, 0)?;
            all.finish()?;
            for (condition, slot) in conditions.iter().zip(slots) {
                let alone = compiler()
                    .only(&condition.0)?
                    .values(rows, |place| Ok(columns[place].clone()))?;
                assert_eq!(all.column(slot), &alone, "{condition:?}");
            }
        }
        assert!(lookups > 200, "{lookups}");
        Ok(())
    }
}
