//! Quantiles that are one of the values, and so serve for any type with an order.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};

use super::kinds::{Between, Kind};
use super::share::Share;
use crate::aggregate::accumulators::{Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Reducer, Scratch};
use crate::aggregate::saved::unflatten;
use crate::aggregate::scatter::{each_appending, prefetch_end};
use crate::aggregate::values::{Bytes, Strings, ValueForm};
use crate::column::{ByteColumn, Selection, lists};
use crate::error::Result;

pub struct Discrete<K>(pub K);

impl<K: Kind> Kind for Discrete<K> {
    type Code = K::Code;
    type Column = K::Column;
    type Fraction = ();
    const ENDS: (K::Code, K::Code) = K::ENDS;

    fn column(&self, array: &ArrayRef) -> Result<K::Column> {
        self.0.column(array)
    }

    fn codes<'a>(column: &'a K::Column, rows: Selection<'_>) -> Cow<'a, [K::Code]> {
        K::codes(column, rows)
    }

    fn array(&self, codes: Vec<K::Code>) -> Result<ArrayRef> {
        self.0.array(codes)
    }

    fn place(share: Share, count: u64) -> (u64, ()) {
        (share.discrete_rank(count), ())
    }

    fn results(&self, places: Vec<Between<Self>>) -> Result<ArrayRef> {
        self.0.array(places.into_iter().map(|(value, ..)| value).collect())
    }
}

/// The discrete quantile of values that have no 64-bit codes.
pub struct OfStrings {
    pub form: Strings,
    pub shares: Vec<Share>,
    pub as_list: bool,
}

impl Reducer for OfStrings {
    type Input = ByteColumn;
    type State = Vec<Bytes>;

    fn input(&self, operands: &[ArrayRef]) -> Result<ByteColumn> {
        self.form.column(&operands[0])
    }

    fn update(
        &self,
        states: &mut [Vec<Bytes>],
        block: &Block<'_>,
        input: &ByteColumn,
        _: &mut Scratch,
    ) {
        each_appending(
            states,
            block.ids,
            Strings::read(input, block.rows),
            |all| prefetch_end(all),
            |all, value| all.push(Strings::own(value)),
        );
    }

    fn merge(&self, all: &mut Vec<Bytes>, mut other: Vec<Bytes>) {
        if all.len() < other.len() {
            std::mem::swap(all, &mut other);
        }
        all.extend(other);
    }

    fn finish(&self, states: Vec<Vec<Bytes>>) -> Result<ArrayRef, Failure> {
        let (count, mut picked) = (states.len(), Vec::new());
        for mut all in states {
            picked.extend(self.shares.iter().map(|share| {
                let rank = share.discrete_rank(all.len() as u64) as usize;
                (!all.is_empty()).then(|| all.select_nth_unstable(rank).1.clone())
            }));
        }
        let values = self.form.array(picked.iter().map(Option::as_deref))?;
        let lengths = std::iter::repeat_n(self.shares.len(), count);
        Ok(if self.as_list { Arc::new(lists(lengths, values)?) } else { values })
    }

    fn save(&self, states: Vec<Vec<Bytes>>) -> Result<ArrayRef> {
        let values = self.form.array(states.iter().flatten().map(|value| Some(&value[..])))?;
        Ok(Arc::new(lists(states.iter().map(Vec::len), values)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Vec<Bytes>>> {
        Ok(unflatten(saved, self.form.values(saved.as_list::<i32>().values())?))
    }

    fn heap_size(all: &Vec<Bytes>) -> usize {
        all.capacity() * size_of::<Bytes>() + all.iter().map(Strings::heap_size).sum::<usize>()
    }
}
