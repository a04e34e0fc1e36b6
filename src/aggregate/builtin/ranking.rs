//! Rows with their ranks and positions, for the built-ins that follow an order of rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Field, Fields, UInt64Type};

use crate::aggregate::accumulators::Shift;
use crate::aggregate::input::{Binder, Operand};
use crate::aggregate::reducer::Arguments;
use crate::aggregate::values::{CodedRanks, Strings, ValueForm};
use crate::column::{Floats, Selection, record};
use crate::error::Result;

/// The form of rows' ranks.
pub enum Ranks {
    None,
    Coded(CodedRanks),
    Strings(Strings),
}

/// Adds the rows' positions and then their ranks to the operands. A second operand ranks first.
pub fn add_ranks(
    by_descends: bool,
    arguments: &mut Arguments,
    binder: &mut Binder,
) -> Result<Ranks> {
    let by = arguments.operands.get(1).map(|by| (by.clone(), by_descends));
    let mut ranks = Vec::new();
    let mut terms = Vec::new();
    for (operand, descends) in by.into_iter().chain(binder.order.iter().cloned()) {
        terms.push((operand.logical.clone(), descends));
        ranks.push(operand.comparable(Floats::OneNanOneZero));
    }
    let position = binder.position();
    arguments.operands.push(position.clone());
    if ranks.is_empty() {
        arguments.operands.push(position);
        return Ok(Ranks::None);
    }
    let field = |(place, rank): (usize, &Operand)| {
        Field::new(place.to_string(), rank.data_type().clone(), true)
    };
    let fields: Fields = ranks.iter().enumerate().map(field).collect();
    arguments.operands.push(Operand::record(ranks, fields.clone()));
    Ok(match CodedRanks::new(&fields, &terms) {
        Some(ranks) => Ranks::Coded(ranks),
        None => Ranks::Strings(Strings::ranks(fields, terms)?),
    })
}

/// Evaluates `$body` with the form in some [`Ranks`].
macro_rules! with_ranks {
    ($ranks:expr, |$form:ident| $body:expr) => {
        match $ranks {
            Ranks::None => {
                let $form = $crate::aggregate::values::Unranked;
                $body
            }
            Ranks::Coded($form) => $body,
            Ranks::Strings($form) => $body,
        }
    };
}
pub(super) use with_ranks;

/// A row's rank, position and value. The value breaks ties between sources that share a number.
pub type Item<R, V> = (<R as ValueForm>::Value, u64, Option<<V as ValueForm>::Value>);

pub struct Columns<R: ValueForm, V: ValueForm> {
    pub ranks: R::Column,
    pub positions: UInt64Array,
    pub values: V::Column,
    nulls: Option<NullBuffer>,
}

impl<R: ValueForm, V: ValueForm> Columns<R, V> {
    pub fn read(
        &self,
        rows: Selection<'_>,
    ) -> impl Iterator<Item = (R::Ref<'_>, u64, Option<V::Ref<'_>>)> {
        let valid = |row| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let rest = rows.map(|row| (self.positions.value(row), valid(row)));
        let forms = R::read(&self.ranks, rows).into_iter().zip(V::read(&self.values, rows));
        forms
            .zip(rest)
            .map(|((rank, value), (position, valid))| (rank, position, valid.then_some(value)))
    }
}

pub struct Forms<R, V> {
    pub ranks: R,
    pub values: V,
}

impl<R: ValueForm, V: ValueForm> Forms<R, V> {
    pub fn columns(&self, arrays: &[ArrayRef]) -> Result<Columns<R, V>> {
        self.columns_in(&self.values, arrays)
    }

    /// The values come first, and the positions and ranks last.
    pub fn columns_in<F: ValueForm>(&self, form: &F, arrays: &[ArrayRef]) -> Result<Columns<R, F>> {
        Ok(Columns {
            ranks: self.ranks.column(&arrays[arrays.len() - 1])?,
            positions: arrays[arrays.len() - 2].as_primitive::<UInt64Type>().clone(),
            values: form.column(&arrays[0])?,
            nulls: arrays[0].logical_nulls(),
        })
    }

    pub fn values<'a>(
        &self,
        items: impl Iterator<Item = Option<&'a Item<R, V>>>,
    ) -> Result<ArrayRef> {
        self.values.array(items.map(|item| item?.2.as_ref().map(V::view)))
    }

    pub fn save<'a>(
        &self,
        items: impl Iterator<Item = Option<&'a Item<R, V>>> + Clone,
    ) -> Result<ArrayRef> {
        Ok(record([
            ("value", self.values(items.clone())?),
            (
                "position",
                Arc::new(items.clone().map(|item| Some(item?.1)).collect::<UInt64Array>()),
            ),
            ("rank", self.ranks.array(items.map(|item| Some(R::view(&item?.0))))?),
        ]))
    }

    pub fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Item<R, V>>> {
        let columns = self.columns(saved.as_struct().columns())?;
        let own = |(rank, position, value): (_, _, Option<_>)| {
            (R::own(rank), shift.apply(position), value.map(V::own))
        };
        Ok(columns.read(Selection::all(saved.len())).map(own).collect())
    }

    pub fn heap_size((rank, _, value): &Item<R, V>) -> usize {
        R::heap_size(rank) + value.as_ref().map_or(0, V::heap_size)
    }
}
