//! Turns blocks into the kernel's rows, with only the columns that a combine reads.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, NullArray, TimestampMillisecondArray};

use crate::aggregate::Source;
use crate::coder::{CoderRef, View};
use crate::column::{align, to_raw};
use crate::combine::Projection;
use crate::error::Result;
use crate::kernel::Rows;
use crate::pipeline::{Block, Times, WindowForm, Windows};

pub(super) const KEY: usize = 0;
pub(super) const VALUE: usize = 1;
pub(super) const TIMESTAMP: usize = 2;
/// The column of windows' starts or, where windows are assigned, of the times that decide them.
pub(super) const WINDOW_START: usize = 3;
pub(super) const WINDOW_END: usize = 4;
pub(super) const FIRST_PROJECTION: usize = 5;

pub(super) struct Feed<V> {
    pub values: CoderRef<V>,
    pub form: WindowForm,
    /// What the aggregate reads.
    pub sources: Vec<Source>,
    pub projections: Vec<Projection<V>>,
}

impl<V: 'static> Feed<V> {
    /// The kernel's rows for a block of values, which may have their keys beside them.
    pub fn of_values(&self, block: &Block<'_, V>) -> Result<Vec<Rows>> {
        let keys = block.keys.clone().map(|keys| vec![keys]);
        self.rows(block, keys, block.elements.encoded.as_ref(), |value| value)
    }

    pub fn of_pairs<K: 'static>(
        &self,
        block: &Block<'_, (K, V)>,
        key_coder: &CoderRef<K>,
    ) -> Result<Vec<Rows>> {
        let halves = block.elements.encoded.as_ref().map(|pairs| pairs.as_struct().columns());
        let keys = match halves {
            Some(halves) => vec![halves[0].clone()],
            None => block.elements.held().encode_member(key_coder, |pair| &pair.0)?,
        };
        self.rows(block, Some(keys), halves.map(|halves| &halves[1]), |pair| &pair.1)
    }

    fn reads(&self, column: usize) -> bool {
        self.sources.contains(&Source::Column(column))
    }

    /// `encoded` has the values if the block's elements are encoded.
    fn rows<T: 'static>(
        &self,
        block: &Block<'_, T>,
        keys: Option<Vec<ArrayRef>>,
        encoded: Option<&ArrayRef>,
        value_of: impl Fn(&T) -> &V,
    ) -> Result<Vec<Rows>> {
        let (held, count) = (block.elements.held(), block.elements.len());
        let unread: ArrayRef = Arc::new(NullArray::new(count));
        let mut columns = vec![vec![unread]; FIRST_PROJECTION + self.projections.len()];
        if let Some(keys) = keys {
            columns[KEY] = keys;
        }
        if self.reads(VALUE) {
            columns[VALUE] = match encoded {
                Some(values) => vec![values.clone()],
                None => held.encode_member(&self.values, &value_of)?,
            };
        }
        let integers =
            |times: &Times| vec![Arc::new(Int64Array::new(times.each(count), None)) as _];
        if self.reads(TIMESTAMP) {
            columns[TIMESTAMP] = integers(&block.stamps.times);
        }
        match &block.stamps.windows {
            _ if self.form == WindowForm::Global => {}
            Windows::At(times) => {
                let times = TimestampMillisecondArray::new(times.each(count), None);
                columns[WINDOW_START] = vec![Arc::new(times)];
            }
            Windows::Known(starts, ends) => {
                (columns[WINDOW_START], columns[WINDOW_END]) = (integers(starts), integers(ends));
            }
        }
        match encoded.filter(|_| held.len() < count) {
            _ if !(FIRST_PROJECTION..columns.len()).any(|column| self.reads(column)) => {}
            Some(values) => {
                self.project(View::All(&self.values.decode_all(values)?), &mut columns)?
            }
            None => self.project(View::Chosen(&held.map(&value_of)), &mut columns)?,
        }
        let rows = |columns: Vec<ArrayRef>| {
            Rows::new(columns.iter().map(to_raw).collect(), columns[KEY].len())
        };
        Ok(align(columns).into_iter().map(rows).collect())
    }

    fn project(&self, values: View<'_, V>, columns: &mut [Vec<ArrayRef>]) -> Result<()> {
        for (projection, column) in self.projections.iter().zip(FIRST_PROJECTION..) {
            if self.reads(column) {
                columns[column] = projection(values)?;
            }
        }
        Ok(())
    }
}
