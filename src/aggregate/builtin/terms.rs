//! Numbers as they are read from a column to be added up.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, Decimal256Type, i256};

use crate::aggregate::block::{Block, Magnitude, integer_term, wide_term};
use crate::aggregate::scatter::each_selected;
use crate::column::{DecimalColumn, Scalar, ScalarColumn, Selection};

pub trait Term: ArrowNativeType {
    type Column: Send + Sync;

    fn column(array: &ArrayRef) -> Self::Column;

    /// The floats from the first of some adjacent rows on, if the column has those as they are.
    fn floats<'a>(_: &'a Self::Column, _: Selection<'_>) -> Option<&'a [f64]> {
        None
    }

    /// Adds each row's term to the state of its group.
    fn each<S>(
        states: &mut [S],
        block: &Block<'_>,
        column: &Self::Column,
        add: impl FnMut(&mut S, Self),
    );

    /// As [`Block::add_subtotals`]. It is asked only where the block's shape has subtotals.
    fn subtotals<S>(
        states: &mut [S],
        block: &Block<'_>,
        column: &Self::Column,
        add: impl FnMut(&mut S, Self),
    ) -> bool;
}

/// Columns of the listed types are read where they lie, and others are widened first.
macro_rules! scalar_terms {
    ($($term:ty: $widened:ident, $subterm:expr, $($native:ty = $scalar:expr => $native_term:expr),*;)*) => {$(
        impl Term for $term {
            type Column = ScalarColumn;

            fn column(array: &ArrayRef) -> ScalarColumn {
                ScalarColumn::new(Scalar::of(array.data_type()).expect("bound to a scalar"), array)
            }

            fn floats<'a>(column: &'a ScalarColumn, rows: Selection<'_>) -> Option<&'a [f64]> {
                let Selection::Run { start, .. } = rows else { return None };
                Some(&column.native(Scalar::Float(8))?[start..])
            }

            #[inline(always)]
            fn each<S>(
                states: &mut [S],
                block: &Block<'_>,
                column: &ScalarColumn,
                mut add: impl FnMut(&mut S, Self),
            ) {
                $(if let Some(values) = column.native::<$native>($scalar) {
                    let add = |state: &mut S, value| add(state, Self::from(value));
                    return each_selected(states, block.ids, values, block.rows, add);
                })*
                let terms = column.$widened(block.rows);
                each_selected(states, block.ids, &terms, block.rebased().rows, add);
            }

            fn subtotals<S>(
                states: &mut [S],
                block: &Block<'_>,
                column: &ScalarColumn,
                mut add: impl FnMut(&mut S, Self),
            ) -> bool {
                let add = |state: &mut S, sum| add(state, sum as Self);
                $(if let Some(values) = column.native::<$native>($scalar) {
                    return block.add_subtotals(states, values, $native_term, add);
                })*
                block.rebased().add_subtotals(states, &column.$widened(block.rows), $subterm, add)
            }
        }
    )*};
}

scalar_terms! {
    i64: integers, integer_term, i64 = Scalar::Signed(8) => integer_term, i32 = Scalar::Signed(4) => small_term;
    u64: integers, unsigned_term, u64 = Scalar::Unsigned(8) => unsigned_term;
    f64: floats, float_term, f64 = Scalar::Float(8) => float_term;
}

fn small_term(value: i32) -> (i64, Magnitude) {
    (value.into(), Magnitude::default())
}

fn unsigned_term(value: u64) -> (i64, Magnitude) {
    (value as i64, Magnitude(value, 0))
}

fn float_term(value: f64) -> (f64, Magnitude) {
    (value, Magnitude::default())
}

/// Decimals of up to 128 bits.
pub enum Decimals {
    Narrow(ScalarColumn),
    Wide(DecimalColumn),
}

impl Term for i128 {
    type Column = Decimals;

    fn column(array: &ArrayRef) -> Decimals {
        match Scalar::of(array.data_type()) {
            Some(scalar) => Decimals::Narrow(ScalarColumn::new(scalar, array)),
            None => Decimals::Wide(DecimalColumn::new(array)),
        }
    }

    fn each<S>(
        states: &mut [S],
        block: &Block<'_>,
        column: &Decimals,
        mut add: impl FnMut(&mut S, Self),
    ) {
        match column {
            Decimals::Narrow(column) => {
                i64::each(states, block, column, |state, term| add(state, term.into()))
            }
            Decimals::Wide(column) => {
                let add = |state: &mut S, bytes| add(state, Self::from_ne_bytes(bytes));
                each_selected(states, block.ids, column.values(), block.rows, add)
            }
        }
    }

    /// Arrow does not enforce a declared precision, so it is the values that must be small.
    fn subtotals<S>(
        states: &mut [S],
        block: &Block<'_>,
        column: &Decimals,
        mut add: impl FnMut(&mut S, Self),
    ) -> bool {
        let add = |state: &mut S, sum: i64| add(state, sum.into());
        match column {
            Decimals::Narrow(column) => i64::subtotals(states, block, column, add),
            Decimals::Wide(column) => {
                let term = |bytes| wide_term(Self::from_ne_bytes(bytes));
                block.add_subtotals(states, column.values(), term, add)
            }
        }
    }
}

impl Term for i256 {
    type Column = ScalarBuffer<Self>;

    fn column(array: &ArrayRef) -> Self::Column {
        array.as_primitive::<Decimal256Type>().values().clone()
    }

    fn each<S>(
        states: &mut [S],
        block: &Block<'_>,
        column: &Self::Column,
        add: impl FnMut(&mut S, Self),
    ) {
        each_selected(states, block.ids, column, block.rows, add);
    }

    fn subtotals<S>(
        _: &mut [S],
        _: &Block<'_>,
        _: &Self::Column,
        _: impl FnMut(&mut S, Self),
    ) -> bool {
        false
    }
}
