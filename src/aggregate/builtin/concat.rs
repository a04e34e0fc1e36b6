//! Joins texts, in the order of their rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use arrow::datatypes::DataType;

use super::ranking::{Columns, Forms, Ranks, add_ranks, with_ranks};
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::input::Binder;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::unflatten;
use crate::aggregate::scatter::{each_appending, make_room, prefetch_end};
use crate::aggregate::values::{Strings, ValueForm};
use crate::column::{LogicalType, is_text, lists, record};
use crate::error::Result;

pub fn bind(
    separator: &str,
    mut arguments: Arguments,
    binder: &mut Binder,
) -> Result<Arc<dyn Aggregate>> {
    let texts = match arguments.operands.remove(0) {
        nulls if *nulls.data_type() == DataType::Null => nulls.cast(DataType::Utf8),
        texts if is_text(texts.data_type()) => texts,
        other => return Err(other.refuse("`concat` needs text; cast it")),
    };
    let values = Strings::new(&LogicalType::stored_as(texts.data_type().clone()))?;
    arguments.operands.push(texts);
    let separator = separator.as_bytes().to_vec();
    Ok(with_ranks!(add_ranks(false, &mut arguments, binder)?, |ranks| {
        arguments.reduced_by(Concat { forms: Forms { ranks, values }, separator })
    }))
}

/// Texts as they came, each followed by the separator.
#[derive(Clone, Default)]
struct Texts<R> {
    bytes: Vec<u8>,
    /// Each text's rank, its position in the input, and where it ends in `bytes`.
    rows: Vec<(R, u64, usize)>,
}

impl<R> Texts<R> {
    /// The text of one row, with its separator.
    fn text(&self, row: usize) -> &[u8] {
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.rows[before].2)..self.rows[row].2]
    }
}

struct Concat<R> {
    forms: Forms<R, Strings>,
    separator: Vec<u8>,
}

impl<R: ValueForm> Concat<R> {
    #[inline(always)]
    fn push(&self, texts: &mut Texts<R::Value>, rank: R::Value, position: u64, text: &[u8]) {
        make_room(&mut texts.bytes, text.len() + self.separator.len());
        make_room(&mut texts.rows, 1);
        texts.bytes.extend_from_slice(text);
        match self.separator[..] {
            [byte] => texts.bytes.push(byte),
            _ => texts.bytes.extend_from_slice(&self.separator),
        }
        texts.rows.push((rank, position, texts.bytes.len()));
    }

    fn bare<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[..text.len().saturating_sub(self.separator.len())]
    }

    /// The text breaks ties between sources that share a number.
    fn in_order(texts: Texts<R::Value>) -> Vec<u8> {
        let place = |row: usize| (&texts.rows[row].0, texts.rows[row].1);
        if (1..texts.rows.len()).all(|row| place(row - 1) < place(row)) {
            return texts.bytes;
        }
        let mut rows: Vec<_> =
            (0..texts.rows.len()).map(|row| (place(row), texts.text(row))).collect();
        // The stable sort is the one that profits from the runs that each worker leaves.
        rows.sort();
        let mut bytes = Vec::with_capacity(texts.bytes.len());
        rows.into_iter().for_each(|(_, text)| bytes.extend_from_slice(text));
        bytes
    }
}

impl<R: ValueForm> Reducer for Concat<R> {
    type Input = Columns<R, Strings>;
    type State = Texts<R::Value>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        self.forms.columns(operands)
    }

    fn update(
        &self,
        states: &mut [Self::State],
        block: &Block<'_>,
        input: &Self::Input,
        _: &mut Scratch,
    ) {
        let ask = |texts: &Self::State| {
            prefetch_end(&texts.bytes);
            prefetch_end(&texts.rows);
        };
        each_appending(
            states,
            block.ids,
            input.read(block.rows),
            ask,
            |texts, (rank, position, text)| {
                self.push(texts, R::own(rank), position, text.unwrap_or_default());
            },
        );
    }

    fn merge(&self, texts: &mut Self::State, mut other: Self::State) {
        if texts.rows.len() < other.rows.len() {
            std::mem::swap(texts, &mut other);
        }
        let before = texts.bytes.len();
        texts.bytes.extend(other.bytes);
        texts.rows.extend(
            other.rows.into_iter().map(|(rank, position, end)| (rank, position, before + end)),
        );
    }

    fn finish(&self, states: Vec<Self::State>) -> Result<ArrayRef, Failure> {
        let joined: Vec<_> = states.into_iter().map(Self::in_order).collect();
        Ok(self.forms.values.array(joined.iter().map(|text| Some(self.bare(text))))?)
    }

    fn save(&self, states: Vec<Self::State>) -> Result<ArrayRef> {
        let rows = || states.iter().flat_map(|texts| &texts.rows);
        let texts =
            states.iter().flat_map(|texts| (0..texts.rows.len()).map(|row| texts.text(row)));
        let items = record([
            ("value", self.forms.values.array(texts.map(|text| Some(self.bare(text))))?),
            ("position", Arc::new(UInt64Array::from_iter_values(rows().map(|row| row.1)))),
            ("rank", self.forms.ranks.array(rows().map(|row| Some(R::view(&row.0))))?),
        ]);
        Ok(Arc::new(lists(states.iter().map(|texts| texts.rows.len()), items)?))
    }

    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Self::State>> {
        let texts = |items: Vec<(_, _, Option<_>)>| {
            let mut texts = Texts::default();
            for (rank, position, text) in items {
                self.push(&mut texts, rank, position, text.as_ref().map_or(&[], Strings::view));
            }
            texts
        };
        let items = self.forms.load(saved.as_list::<i32>().values(), shift)?;
        Ok(unflatten(saved, items).into_iter().map(texts).collect())
    }

    fn heap_size(texts: &Self::State) -> usize {
        let ranks: usize = texts.rows.iter().map(|row| R::heap_size(&row.0)).sum();
        texts.bytes.capacity() + texts.rows.capacity() * size_of::<(R::Value, u64, usize)>() + ranks
    }
}
