//! Whole groups to batches of the answer: keys are decoded, and accumulators become results.

use std::mem::replace;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;

use crate::aggregate::{Accumulators, Transfer};
use crate::column::{Selection, concat_parts, gather, key_text};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::groups::{Groups, assemble};
use crate::kernel::keys::Keys;

/// The batches of an answer or of state. After an error there are no more.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Groups whose columns are made only once they are needed.
pub struct Results {
    keys: Keys,
    /// The numbers of the groups' windows, if those are not their slices.
    windows: Option<Vec<i64>>,
    aggregates: Vec<Column>,
}

enum Column {
    Pending(Box<dyn Accumulators>),
    Finished(Vec<ArrayRef>),
}

impl Results {
    /// The groups, in parts that are small enough for a batch.
    pub fn parts(cx: &Context, groups: Groups, mut windows: Option<&[i64]>) -> Result<Vec<Self>> {
        let parts = groups.cut(cx, cx.batch_bytes())?.into_iter().filter(|part| part.len() > 0);
        let results = |part: Groups| Self {
            windows: windows.as_mut().and_then(|rest| rest.split_off(..part.len())).map(Vec::from),
            keys: part.keys,
            aggregates: part.accs.into_iter().map(Column::Pending).collect(),
        };
        Ok(parts.map(results).collect())
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// One key column, of groups that are in order.
    pub fn key(&self, cx: &Context, place: usize, groups: &[u32]) -> Result<ArrayRef> {
        match groups.len() == self.len() {
            true => cx.encoder.column(&self.keys, place),
            false => cx.encoder.column(&self.keys.take(Selection::Listed(groups)), place),
        }
    }

    /// One aggregate's result for every group.
    pub fn aggregate(&mut self, cx: &Context, place: usize) -> Result<ArrayRef> {
        let whole = concat_parts(&self.finish(cx, place)?)?;
        self.aggregates[place] = Column::Finished(vec![whole.clone()]);
        Ok(whole)
    }

    /// Takes one aggregate's column out.
    fn finish(&mut self, cx: &Context, place: usize) -> Result<Vec<ArrayRef>> {
        let key = |group| {
            let key = self.keys.take(Selection::Run { start: group, rows: 1 });
            cx.encoder
                .columns(&key)
                .map_or_else(|_| String::new(), |key| key_text(&key[..cx.plan.keys.len()], 0))
        };
        match replace(&mut self.aggregates[place], Column::Finished(Vec::new())) {
            Column::Finished(parts) => Ok(parts),
            Column::Pending(accs) if cx.plan.deferred().contains(&place) => accs.save(),
            Column::Pending(accs) => accs
                .finish()
                .map_err(|failure| failure.named(cx.plan.aggregates[place].0.name(), key)),
        }
    }

    pub fn keep(self, cx: &Context, groups: &[u32]) -> Result<Self> {
        let keep = |(column, mut kept): (Column, Box<dyn Accumulators>)| match column {
            Column::Finished(whole) => gather(&whole, groups.to_vec()).map(Column::Finished),
            Column::Pending(mut all) => {
                kept.absorb(
                    groups.len(),
                    &counting(groups.len()),
                    all.as_mut(),
                    groups,
                    Transfer::Move,
                )?;
                Ok(Column::Pending(kept))
            }
        };
        Ok(Self {
            keys: self.keys.take(Selection::Listed(groups)),
            windows: self
                .windows
                .map(|windows| Selection::Listed(groups).pick(&windows).into_owned()),
            aggregates: self
                .aggregates
                .into_iter()
                .zip(cx.plan.accumulators())
                .map(keep)
                .collect::<Result<_>>()?,
        })
    }

    pub fn into_batches(mut self, cx: &Context) -> Result<Vec<RecordBatch>> {
        if self.len() == 0 {
            return Ok(Vec::new());
        }
        let mut results = (0..self.aggregates.len())
            .map(|place| self.finish(cx, place))
            .collect::<Result<Vec<_>>>()?;
        let mut columns = cx.encoder.columns(&self.keys)?;
        let slices = columns.split_off(cx.plan.keys.len());
        if let Some(slicer) = &cx.plan.windows {
            let session_times = results.split_off(cx.plan.visible().len());
            let (starts, ends) = match (&session_times[..], &self.windows) {
                ([first, last], _) => {
                    (integers(&first[0]).to_vec(), slicer.grid.bounds(integers(&last[0])).1)
                }
                (_, Some(windows)) => slicer.grid.bounds(windows),
                (_, None) => slicer.grid.bounds(integers(&slices[0])),
            };
            columns.extend([slicer.array(starts)?, slicer.array(ends)?]);
        }
        assemble(&cx.results_schema, columns, results, self.len())
    }
}

fn integers(array: &ArrayRef) -> &[i64] {
    array.as_primitive::<Int64Type>().values()
}
