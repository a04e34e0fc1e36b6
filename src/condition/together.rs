//! The conditions of all of a question's aggregates, tested together.
//!
//! A pivot has a filter `month == m` for each of many months. One lookup a row finds the month that
//! it has and sets a bit in that filter's outcome, where comparing would take a pass for each month.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::compute::and_kleene;

use super::bind::{Column, Find, Test};
use super::expression::Condition;
use super::literal::{Kind, Literal};
use super::lookup::{ABSENT, COMPARED_VALUES, Lookup};
use super::operator::Operator;
use super::tree::Node;
use crate::column::Use;
use crate::error::Result;

#[derive(Default)]
pub(crate) struct Tests {
    choices: Vec<Choice>,
    /// For each condition, what it joins with `&`.
    demands: Vec<Vec<Demand>>,
}

enum Demand {
    Alone(Test),
    /// A choice, and the place in its list of the value that is asked for.
    Chosen(usize, usize),
}

/// A column that many conditions each want to be one value.
struct Choice {
    column: Column,
    lookup: Lookup,
    count: usize,
}

fn equality(demand: &Condition) -> Option<(&str, &Literal)> {
    match demand.node() {
        Node::Value(name, Operator::Eq, value) if value.kind() != Kind::Null => Some((name, value)),
        _ => None,
    }
}

impl Tests {
    pub fn bind(conditions: &[Condition], find: Find<'_>) -> Result<Self> {
        let demands = Vec::from_iter(conditions.iter().map(Condition::demands));
        let mut by_column = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in demands.iter().flatten().filter_map(equality) {
            by_column.entry(name).or_default().push(value);
        }
        // For each such column, how its demands are met, in their order.
        let (mut tests, mut chosen) = (Self::default(), BTreeMap::new());
        for (name, values) in by_column.into_iter().filter(|(_, all)| all.len() > COMPARED_VALUES) {
            let column = Column::new(name, Use::Equate, find)?;
            if values.iter().any(|value| Some(value.kind()) != Kind::of(column.data_type())) {
                continue;
            }
            let (nearest, misses) = Literal::nearest_each(&values, column.data_type())?;
            let (lookup, choice) = (Lookup::new(&nearest)?, tests.choices.len());
            let places = lookup.places(&nearest)?.into_iter().zip(misses);
            let demand = move |(place, miss): (u32, std::cmp::Ordering)| {
                miss.is_eq().then_some(Demand::Chosen(choice, place as usize))
            };
            chosen.insert(name, places.map(demand));
            tests.choices.push(Choice { column, lookup, count: values.len() });
        }
        let mut bind = |demand: &Condition| {
            let shared = equality(demand).and_then(|(name, _)| chosen.get_mut(name)?.next()?);
            shared.map_or_else(|| demand.bind(find).map(Demand::Alone), Ok)
        };
        for all in &demands {
            tests.demands.push(all.iter().map(&mut bind).collect::<Result<_>>()?);
        }
        Ok(tests)
    }

    pub fn is_empty(&self) -> bool {
        self.demands.is_empty()
    }

    /// True, false or unknown, for each condition and each row of the columns.
    pub fn outcomes(&self, columns: &[ArrayRef]) -> Result<Vec<BooleanArray>> {
        let chosen = self.choices.iter().map(|choice| choice.outcomes(columns));
        let chosen = chosen.collect::<Result<Vec<_>>>()?;
        let outcome = |demand: &Demand| match demand {
            Demand::Alone(test) => test(columns),
            Demand::Chosen(choice, place) => Ok(chosen[*choice][*place].clone()),
        };
        let joined = |all: &Vec<Demand>| {
            all[1..].iter().try_fold(outcome(&all[0])?, |so_far, next| {
                Ok(and_kleene(&so_far, &outcome(next)?)?)
            })
        };
        self.demands.iter().map(joined).collect()
    }
}

impl Choice {
    fn outcomes(&self, columns: &[ArrayRef]) -> Result<Vec<BooleanArray>> {
        let values = self.column.plain(&columns[self.column.place])?;
        let mut bits = vec![vec![0_u8; values.len().div_ceil(8)]; self.count];
        for (row, place) in self.lookup.places(&values)?.into_iter().enumerate() {
            if place != ABSENT {
                bits[place as usize][row / 8] |= 1 << (row % 8);
            }
        }
        let outcome = |bits| {
            let holds = BooleanBuffer::new(Buffer::from_vec(bits), 0, values.len());
            BooleanArray::new(holds, values.logical_nulls())
        };
        Ok(bits.into_iter().map(outcome).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Float32Array, Int8Array, StringArray};

    use super::*;
    use crate::column::LogicalType;
    use crate::condition::col;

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
            let find: Find<'_> = &mut |name| {
                let place: usize = name.parse().unwrap();
                Ok((place, LogicalType::stored_as(columns[place].data_type().clone())))
            };
            let count = rng.usize(..40);
            let mut demand = || match (rng.u8(..5), rng.i32(0..10)) {
                (0, n) => col("0").eq(f64::from(n) * 1.5),
                (1, n) => col("1").eq(f64::from(-n) / 10.0),
                (2, n) => col("2").eq(n.to_string()),
                (3, n) => col("0").eq(40 * n) & col("2").eq(n.to_string()),
                (_, n) => col("0").ge(n) & col("1").eq(0),
            };
            let conditions = Vec::from_iter((0..count).map(|_| demand()));
            let together = Tests::bind(&conditions, find)?;
            for (condition, outcome) in conditions.iter().zip(together.outcomes(&columns)?) {
                assert_eq!(outcome, condition.bind(find)?(&columns)?, "{condition:?}");
            }
            lookups += together.choices.len();
        }
        assert!(lookups > 200, "{lookups}");
        Ok(())
    }
}
