//! Exact quantiles: a group keeps its values, and selects among them at the end.

mod discrete;
mod kinds;
mod list;
mod share;

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type};

use self::discrete::{Discrete, OfStrings};
use self::kinds::{Between, Decimals, Kind};
use self::list::{ValueList, select};
pub(super) use self::share::{Share, interpolate};
use super::intervals::through_durations;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::{unflatten, with_items};
use crate::aggregate::scatter::{each_appending, prefetch_end};
use crate::aggregate::values::{Codes, Strings};
use crate::column::{self, Floats, LogicalType, Selection, is_text};
use crate::error::Result;
use crate::tuning::Tuning;

/// For more quantiles than this, sorting once beats selecting each.
const MOST_SELECTIONS: usize = 8;

pub fn bind(
    shares: &[f64],
    as_list: bool,
    mut arguments: Arguments,
    tuning: Tuning,
) -> Result<Arc<dyn Aggregate>> {
    if let &DataType::Interval(unit) = arguments.operands[0].data_type() {
        through_durations(unit, &mut arguments);
    }
    let operand = arguments.operands.remove(0);
    let operand = match operand.data_type() {
        kept if kept.is_temporal() || kept.is_decimal() => operand.wide_decimal(),
        other if is_text(other) => {
            let reason = "interpolating needs numbers; for one of the values, ask for \
                          `interpolate(false)` in Rust, or `interpolate=False` in Python";
            return Err(operand.refuse(reason));
        }
        _ => operand.numeric()?.comparable(Floats::OneNan),
    };
    let data_type = operand.data_type().clone();
    arguments.operands.push(operand);
    let shares = shares.iter().copied().map(Share::new).collect();
    Ok(match data_type {
        DataType::Decimal128(..) => {
            let kind = Decimals::<Decimal128Type>(data_type, PhantomData);
            arguments.reduced_by(Quantiles { kind, shares, as_list, tuning })
        }
        DataType::Decimal256(..) => {
            let kind = Decimals::<Decimal256Type>(data_type, PhantomData);
            arguments.reduced_by(Quantiles { kind, shares, as_list, tuning })
        }
        _ => {
            let kind =
                Codes::new(&LogicalType::stored_as(data_type)).expect("the rest are scalars");
            arguments.reduced_by(Quantiles { kind, shares, as_list, tuning })
        }
    })
}

pub fn bind_discrete(
    shares: &[f64],
    as_list: bool,
    mut arguments: Arguments,
    tuning: Tuning,
) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).comparable(Floats::OneNan);
    let logical = operand.logical.clone();
    arguments.operands.push(operand);
    let shares = shares.iter().copied().map(Share::new).collect();
    Ok(match (Codes::new(&logical), &logical.storage) {
        (Some(codes), _) => {
            arguments.reduced_by(Quantiles { kind: Discrete(codes), shares, as_list, tuning })
        }
        (None, DataType::Decimal128(..)) if !logical.has_categories() => {
            let kind = Discrete(Decimals::<Decimal128Type>(logical.storage, PhantomData));
            arguments.reduced_by(Quantiles { kind, shares, as_list, tuning })
        }
        _ => arguments.reduced_by(OfStrings { form: Strings::new(&logical)?, shares, as_list }),
    })
}

struct Quantiles<K> {
    kind: K,
    shares: Vec<Share>,
    as_list: bool,
    tuning: Tuning,
}

impl<K: Kind> Quantiles<K> {
    /// Appends where each share lies.
    fn locate(&self, list: &ValueList<K::Code>, all: &mut Vec<K::Code>, out: &mut Vec<Between<K>>) {
        let count = list.len();
        let sorts = self.shares.len() > MOST_SELECTIONS;
        all.clear();
        for &share in &self.shares {
            let (rank, fraction) = K::place(share, count as u64);
            let rank = rank as usize;
            let bracketed = (count >= self.tuning.bracketed_values && !sorts)
                .then(|| list.select_in_bracket(rank, K::ENDS, &self.tuning));
            let (below, above) = bracketed.flatten().unwrap_or_else(|| {
                if all.is_empty() {
                    list.chunks().for_each(|chunk| all.extend_from_slice(chunk));
                    sorts.then(|| all.sort_unstable());
                }
                if sorts { (all[rank], all[(rank + 1).min(count - 1)]) } else { select(all, rank) }
            });
            out.push((below, above, fraction));
        }
    }
}

impl<K: Kind> Reducer for Quantiles<K> {
    type Input = K::Column;
    type State = ValueList<K::Code>;

    fn input(&self, operands: &[ArrayRef]) -> Result<K::Column> {
        self.kind.column(&operands[0])
    }

    fn update(
        &self,
        lists: &mut [Self::State],
        block: &Block<'_>,
        input: &K::Column,
        _: &mut Scratch,
    ) {
        let codes = K::codes(input, block.rows);
        each_appending(
            lists,
            block.ids,
            &*codes,
            |list| prefetch_end(&list.open),
            |list, &code| list.push(code, self.tuning.chunk_values),
        );
    }

    fn merge(&self, list: &mut Self::State, other: Self::State) {
        list.append(other);
    }

    fn finish(&self, lists: Vec<Self::State>) -> Result<ArrayRef, Failure> {
        let mut all = Vec::new();
        let mut places = Vec::new();
        let mut lengths = Vec::new();
        for list in lists {
            let before = places.len();
            match list.len() {
                0 if self.as_list => {}
                0 => places.push(Default::default()),
                _ => self.locate(&list, &mut all, &mut places),
            }
            lengths.push(places.len() - before);
        }
        let values = self.kind.results(places)?;
        Ok(if self.as_list {
            Arc::new(column::lists(lengths.into_iter(), values)?)
        } else {
            values
        })
    }

    fn save(&self, lists: Vec<Self::State>) -> Result<ArrayRef> {
        let mut codes = Vec::with_capacity(lists.iter().map(ValueList::len).sum());
        lists.iter().flat_map(ValueList::chunks).for_each(|chunk| codes.extend_from_slice(chunk));
        Ok(Arc::new(column::lists(lists.iter().map(ValueList::len), self.kind.array(codes)?)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Self::State>> {
        let values = saved.as_list::<i32>().values();
        let codes = K::codes(&self.kind.column(values)?, Selection::all(values.len())).into_owned();
        Ok(unflatten(saved, codes).into_iter().map(ValueList::of).collect())
    }

    fn upgrade(&self, saved: &ArrayRef) -> Result<ArrayRef> {
        with_items(saved, |values| self.kind.upgrade(values))
    }

    fn heap_size(list: &Self::State) -> usize {
        list.chunks().map(|chunk| 16 + chunk.capacity() * size_of::<K::Code>()).sum()
    }
}
