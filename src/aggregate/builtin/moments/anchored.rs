//! Moments of decimals, which may have far more digits than a float.
//!
//! A group's first decimal is its *anchor*, and only exact distances from that become floats.

use std::array::from_fn;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, StructArray};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, i256};

use super::statistic::{Statistic, rests};
use super::sums::Sums;
use crate::aggregate::accumulators::{Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::builtin::terms::Term;
use crate::aggregate::reducer::{Reducer, Scratch};
use crate::aggregate::saved::member;
use crate::aggregate::scatter::each;
use crate::column::ratio::{big, nearest};
use crate::column::{ScalarColumn, Selection, record};
use crate::error::Result;

pub struct Anchored<const N: usize> {
    statistic: Statistic<N>,
    /// `10^-scale` for decimals.
    units: [f64; N],
}

pub enum Variable {
    Decimals(ArrayRef),
    Other(ScalarColumn, Option<Vec<f64>>),
}

impl Variable {
    /// Each row as a decimal's digits, a float and the float's rest, of which some are zero.
    fn read(&self, rows: Selection<'_>) -> Vec<(i256, f64, f64)> {
        match self {
            Self::Decimals(array) => match array.as_primitive_opt::<Decimal128Type>() {
                Some(narrow) => rows.map(|row| (narrow.value(row).into(), 0.0, 0.0)),
                None => rows.convert(array.as_primitive::<Decimal256Type>().values(), |digits| {
                    (digits, 0.0, 0.0)
                }),
            },
            Self::Other(column, rests) => {
                let rest = |place| rests.as_ref().map_or(0.0, |rests| rests[rows.row(place)]);
                let floats = column.floats(rows);
                floats
                    .iter()
                    .enumerate()
                    .map(|(place, &float)| (i256::ZERO, float, rest(place)))
                    .collect()
            }
        }
    }
}

#[derive(Clone)]
pub struct State<const N: usize>([i256; N], Sums<N>);

impl<const N: usize> Default for State<N> {
    fn default() -> Self {
        Self([i256::ZERO; N], Sums::default())
    }
}

impl<const N: usize> Anchored<N> {
    pub(super) fn new(statistic: Statistic<N>, scales: [Option<i8>; N]) -> Self {
        let unit = |scale: Option<i8>| nearest(Some(1), || 1.into(), 1, scale.unwrap_or(0));
        Self { statistic, units: scales.map(unit) }
    }

    #[inline(always)]
    fn distance(&self, variable: usize, digits: i256, anchor: i256) -> f64 {
        let distance = digits.wrapping_sub(anchor);
        self.units[variable]
            * match distance.to_i128().map(i64::try_from) {
                Some(Ok(small)) => small as f64,
                _ => nearest(distance.to_i128(), || big(distance), 1, 0),
            }
    }
}

/// The last anchor is the first too if there is one variable.
pub fn saved_with(moments: ArrayRef, anchors: [Decimal256Array; 2]) -> ArrayRef {
    let [x, y] =
        anchors.map(|digits| Arc::new(digits.with_data_type(DataType::Decimal256(76, 0))) as _);
    record([("moments", moments), ("x", x), ("y", y)])
}

impl<const N: usize> Reducer for Anchored<N> {
    type Input = [Variable; N];
    type State = State<N>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok(from_fn(|n| match &operands[n] {
            array if array.data_type().is_decimal() => Variable::Decimals(array.clone()),
            array => Variable::Other(f64::column(array), rests(array)),
        }))
    }

    fn update(
        &self,
        states: &mut [State<N>],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        let values = input.each_ref().map(|variable| variable.read(block.rows));
        each(states, block.ids, 0.., |State(anchors, sums), place: usize| {
            let row: [_; N] = from_fn(|n| values[n][place]);
            if sums.count == 0 {
                *anchors = row.map(|(digits, ..)| digits);
            }
            sums.add(
                from_fn(|n| self.distance(n, row[n].0, anchors[n]) + row[n].1),
                row.map(|(.., rest)| rest),
            );
        });
    }

    fn merge(&self, State(anchors, sums): &mut State<N>, State(theirs, mut other): State<N>) {
        if sums.count == 0 {
            *anchors = theirs;
        }
        other.origin = from_fn(|n| other.origin[n] + self.distance(n, theirs[n], anchors[n]));
        sums.merge(other);
    }

    fn finish(&self, states: Vec<State<N>>) -> Result<ArrayRef, Failure> {
        self.statistic.finish(states.into_iter().map(|State(_, sums)| sums).collect())
    }

    fn save(&self, states: Vec<State<N>>) -> Result<ArrayRef> {
        let anchors = [0, N - 1]
            .map(|n| Decimal256Array::from_iter_values(states.iter().map(|state| state.0[n])));
        Ok(saved_with(
            self.statistic.save(states.into_iter().map(|State(_, sums)| sums).collect())?,
            anchors,
        ))
    }

    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<State<N>>> {
        let sums = self.statistic.load(saved.as_struct().column(0), shift)?.into_iter().enumerate();
        let anchors: [_; N] = from_fn(|n| member::<Decimal256Type>(saved, 1 + n));
        Ok(sums.map(|(group, sums)| State(anchors.map(|anchors| anchors[group]), sums)).collect())
    }

    /// Format 1 had no anchors.
    fn upgrade(&self, moments: &ArrayRef) -> Result<ArrayRef> {
        let zeros = || Decimal256Array::from_value(i256::ZERO, moments.len());
        let (fields, columns, _) =
            saved_with(moments.clone(), [zeros(), zeros()]).as_struct().clone().into_parts();
        Ok(Arc::new(StructArray::try_new(fields, columns, moments.logical_nulls())?))
    }

    fn heap_size(_: &State<N>) -> usize {
        0
    }
}
