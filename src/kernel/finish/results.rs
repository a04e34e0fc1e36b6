//! Whole groups to batches of the answer: keys are decoded, and accumulators become results.

use std::mem::replace;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;

use crate::aggregate::{Accumulators, Transfer};
use crate::column::{Selection, concat_parts, gather, key_text, set_rows};
use crate::error::{Error, Result};
use crate::expr::Bound;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::groups::{Groups, assemble};
use crate::kernel::keys::Keys;
use crate::kernel::order::Output;

/// The batches of an answer or of state. After an error there are no more.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Groups whose columns are made only once they are needed.
pub struct Results {
    keys: Keys,
    labels: Labels,
    aggregates: Vec<Column>,
}

/// Where the window columns of some groups come from.
pub enum Labels {
    /// The groups' own slices, or the times of their sessions.
    Own,
    Windows(Vec<i64>),
    /// The answer's columns between its keys and its aggregates.
    Panes(Vec<ArrayRef>),
}

impl Labels {
    pub fn panes(
        cx: &Context,
        (starts, ends): (Vec<i64>, Vec<i64>),
        indices: Vec<i64>,
        punctual: &str,
        is_late: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let slicer = cx.plan.windows.as_ref().expect("panes have windows");
        let timing = |group| if is_late(group) { "late" } else { punctual };
        let timings = Arc::new(match (0..indices.len()).any(&is_late) {
            true => StringArray::from_iter_values((0..indices.len()).map(timing)),
            false => StringArray::new_repeated(punctual, indices.len()),
        });
        Ok(Self::Panes(vec![
            slicer.array(starts)?,
            slicer.array(ends)?,
            Arc::new(Int64Array::from(indices)),
            timings,
        ]))
    }

    fn of(&self, groups: Selection<'_>) -> Result<Self> {
        Ok(match (self, groups) {
            (Self::Own, _) => Self::Own,
            (Self::Windows(windows), _) => Self::Windows(groups.pick(windows).into_owned()),
            (Self::Panes(columns), Selection::Run { start, rows }) => {
                Self::Panes(columns.iter().map(|column| column.slice(start, rows)).collect())
            }
            (Self::Panes(columns), Selection::Listed(groups)) => {
                Self::Panes(gather(columns, groups.to_vec())?)
            }
        })
    }
}

enum Column {
    Pending(Box<dyn Accumulators>),
    Finished(Vec<ArrayRef>),
}

impl Results {
    /// The groups, in parts that are small enough for a batch.
    pub fn parts(cx: &Context, groups: Groups, labels: &Labels) -> Result<Vec<Self>> {
        let parts = groups.cut(cx, cx.batch_bytes())?.into_iter().filter(|part| part.len() > 0);
        let mut end = 0;
        let results = |part: Groups| {
            end += part.len();
            Ok(Self {
                labels: labels.of((end - part.len()..end).into())?,
                keys: part.keys,
                aggregates: part.accs.into_iter().map(Column::Pending).collect(),
            })
        };
        parts.map(results).collect()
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

    /// A column of the answer for every group. An overflow in it is an error in any of them.
    pub fn column(&mut self, cx: &Context, column: usize) -> Result<ArrayRef> {
        let keys = cx.plan.keys.len();
        match cx.plan.output_at(column) {
            Some(Output::Aggregate(place)) => self.aggregate(cx, *place),
            Some(Output::Formula(formula)) => {
                let values = formula.values(self.len(), |place| self.aggregate(cx, place));
                values.map_err(|error| self.in_group(cx, error, cx.schema.field(column).name()))
            }
            None if column < keys => cx.encoder.column(&self.keys, column),
            None => {
                Ok(self.bounds(cx, &cx.encoder.column(&self.keys, keys)?)?.remove(column - keys))
            }
        }
    }

    /// The groups that pass.
    pub fn passing(&mut self, cx: &Context, having: &Bound) -> Result<BooleanBuffer> {
        let passed = having.passing(self.len(), |column| self.column(cx, column));
        passed.map_err(|error| self.in_group(cx, error, "having"))
    }

    fn key_text(&self, cx: &Context, group: usize) -> String {
        let key = self.keys.take(Selection::Run { start: group, rows: 1 });
        cx.encoder
            .columns(&key)
            .map_or_else(|_| String::new(), |key| key_text(&key[..cx.plan.keys.len()], 0))
    }

    /// Names the key of a group for which an expression failed, in place of its number.
    fn in_group(&self, cx: &Context, error: Error, name: &str) -> Error {
        let Error::InvalidRow { row, field, reason } = error else { return error };
        let key = self.key_text(cx, row as usize);
        Error::too_large(format!("{name:?} fails for key {key}, at {field}: {reason}"))
    }

    pub fn is_of_one_window(&self) -> bool {
        let Labels::Panes(columns) = &self.labels else { return false };
        let others = self.len().saturating_sub(1);
        self.len() > 0 && columns[0].slice(0, others) == columns[0].slice(1, others)
    }

    pub fn keep_set(self, cx: &Context, kept: &BooleanBuffer) -> Result<Self> {
        match set_rows(kept, 0..self.len()) {
            all if all.len() == self.len() => Ok(self),
            some => self.keep(cx, &some),
        }
    }

    /// The starts and the ends of the groups' windows, and in a stream their panes.
    fn bounds(&mut self, cx: &Context, slices: &ArrayRef) -> Result<Vec<ArrayRef>> {
        let slicer = cx.plan.windows.as_ref().expect("it has slices");
        let (starts, ends) = match &self.labels {
            Labels::Panes(columns) => return Ok(columns.clone()),
            Labels::Windows(windows) => slicer.grid.bounds(windows),
            Labels::Own if cx.plan.has_sessions() => {
                let [first, last] =
                    [0, 1].map(|end| self.aggregate(cx, cx.plan.visible().len() + end));
                (integers(&first?).to_vec(), slicer.grid.bounds(integers(&last?)).1)
            }
            Labels::Own => slicer.grid.bounds(integers(slices)),
        };
        if cx.plan.firing.is_none() {
            return Ok(vec![slicer.array(starts)?, slicer.array(ends)?]);
        }
        // A stream that never advanced ends as a bounded run does.
        self.labels = Labels::panes(cx, (starts, ends), vec![0; self.len()], "on_time", |_| false)?;
        self.bounds(cx, slices)
    }

    /// Takes one aggregate's column out.
    fn finish(&mut self, cx: &Context, place: usize) -> Result<Vec<ArrayRef>> {
        match replace(&mut self.aggregates[place], Column::Finished(Vec::new())) {
            Column::Finished(parts) => Ok(parts),
            Column::Pending(accs) if cx.plan.deferred().contains(&place) => accs.save(),
            Column::Pending(accs) => accs.finish().map_err(|failure| {
                failure.named(cx.plan.aggregates[place].0.name(), |group| self.key_text(cx, group))
            }),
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
            labels: self.labels.of(Selection::Listed(groups))?,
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
        // Formulas come first, since finishing an aggregate's own column takes it out.
        let mut results = vec![Vec::new(); cx.plan.outputs.len()];
        for (column, _) in cx.plan.formulas() {
            results[column - cx.plan.leading_columns()].push(self.column(cx, column)?);
        }
        for (parts, (_, output)) in results.iter_mut().zip(&cx.plan.outputs) {
            if let Output::Aggregate(place) = output {
                *parts = self.finish(cx, *place)?;
            }
        }
        let mut columns = cx.encoder.columns(&self.keys)?;
        if let Some(slices) = columns.split_off(cx.plan.keys.len()).first() {
            columns.extend(self.bounds(cx, slices)?);
        }
        assemble(&cx.results_schema, columns, results, self.len())
    }
}

fn integers(array: &ArrayRef) -> &[i64] {
    array.as_primitive::<Int64Type>().values()
}
