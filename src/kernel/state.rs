//! State going out of a kernel, and coming into one.

use std::io::{Read, Seek};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};

use super::format::{Header, read};
use super::groups::{Bins, Groups};
use super::output::{Goal, Output};
use super::plan::Spread;
use super::{Batches, Kernel, row_after};
use crate::column::{batch, conform, gather, stable_hashes};
use crate::combine::{Shift, Source};
use crate::error::{Error, Result};
use crate::window::Rule;

/// A reader holds a batch at a time, and may have a memory limit that the writer knows nothing of.
const BATCH_BYTES: usize = 1 << 21;

/// A kernel's state on its way out.
pub(crate) struct StateBatches {
    pub schema: SchemaRef,
    pub header: Header,
    pub batches: Batches,
    /// How many of the columns are the user's keys.
    keys: usize,
    spread: Option<Spread>,
}

impl StateBatches {
    /// The rows of a batch that go to each of `count` partitions, for those that get any.
    ///
    /// With `turn`, a hot key goes to one of as many partitions from its own on as it has lanes,
    /// and is numbered from `count` on to tell it from the keys that are where they belong.
    pub fn partition(
        &self,
        whole: &RecordBatch,
        count: usize,
        turn: Option<u64>,
    ) -> Result<Vec<(usize, RecordBatch)>> {
        let (keys, rows, count) = (&whole.columns()[..self.keys], whole.num_rows(), count as u64);
        let mut places: Vec<_> =
            stable_hashes(keys, rows)?.into_iter().map(|hash| hash % count).collect();
        if let (Some(spread), Some(turn)) = (&self.spread, turn) {
            for (place, lanes) in
                places.iter_mut().zip(spread(keys, rows)?).filter(|(_, lanes)| *lanes > 1)
            {
                *place = count + (*place + turn % lanes as u64) % count;
            }
        }
        let bins = Bins::new(&places, 2 * count as usize, |place| place as usize);
        let part = |(place, rows): (usize, std::ops::Range<usize>)| {
            Ok((
                place,
                batch(
                    whole.schema(),
                    gather(whole.columns(), bins.order[rows.clone()].to_vec())?,
                    rows.len(),
                )?,
            ))
        };
        bins.ranges().enumerate().filter(|(_, rows)| !rows.is_empty()).map(part).collect()
    }
}

/// State that has been checked, and so can be merged without being refused halfway.
pub(crate) struct Checked {
    header: Header,
    /// Kept, unless a memory limit means that it must be read again.
    groups: Option<Vec<Groups>>,
}

impl Kernel {
    /// Fails, before anything is touched, if an aggregate cannot be saved.
    pub fn check_savable(&self) -> Result<()> {
        self.cx.plan.state_schema().map(drop)
    }

    /// Fails, before anything is touched, if an aggregate cannot be copied.
    pub fn check_copyable(&self) -> Result<()> {
        if self.cx.plan.aggregates.iter().all(|(_, aggregate)| aggregate.can_copy()) {
            Ok(())
        } else {
            self.check_savable()
        }
    }

    /// All state, in batches of at most `most_bytes`; a copy of it if more input is to come.
    pub fn state(
        &mut self,
        question: String,
        keep: bool,
        most_bytes: usize,
    ) -> Result<StateBatches> {
        let (store, plan) = (self.take_store(keep)?, &self.cx.plan);
        let schema = Arc::new(plan.state_schema()?);
        let goal =
            Goal::State(schema.clone(), most_bytes.min(self.cx.batch_bytes()).min(BATCH_BYTES));
        Ok(StateBatches {
            schema,
            header: Header { question, source: plan.source, rows: self.next_row, is_piece: false },
            batches: Box::new(Output::new(self.cx.clone(), store, goal, self.threads())?),
            keys: plan.keys.len(),
            spread: plan.spread.clone(),
        })
    }

    /// Reads verified state through, changing nothing.
    pub fn check_state(
        &self,
        question: &str,
        input: impl Read + Seek,
        path: &Path,
    ) -> Result<Checked> {
        let (header, batches) = read(input, path)?;
        if header.question != question {
            let theirs = &header.question;
            return Err(Error::state(format!(
                "it is for another question, {theirs:?}, and this one is {question:?}"
            )));
        }
        row_after(self.next_row, header.rows)?;
        // Each piece would follow the one before, though their rows interleave.
        let plan = &self.cx.plan;
        let is_shifted = header.is_piece && header.source == plan.source && header.rows > 0;
        if is_shifted && plan.merges_slices() && plan.sources.contains(&Source::Position) {
            return Err(Error::state(format!(
                "it is a piece from this aggregator's own source, {}, so the order of its rows \
                 would be lost; give the aggregator that merges pieces another source",
                plan.source
            )));
        }
        let (schema, mut kept) = (Arc::new(self.cx.plan.state_schema()?), Vec::new());
        for batch in batches {
            let groups = self.load(&schema, &header, &batch?).map_err(|error| match error {
                Error::InvalidState { .. } => error,
                other => Error::state(other),
            })?;
            kept.extend(self.cx.budget.is_none().then_some(groups));
        }
        Ok(Checked { header, groups: self.cx.budget.is_none().then_some(kept) })
    }

    fn load(&self, schema: &SchemaRef, header: &Header, saved: &RecordBatch) -> Result<Groups> {
        if saved.num_columns() != schema.fields().len() {
            return Err(Error::state("it has the wrong number of columns"));
        }
        let columns = saved.columns().iter().zip(schema.fields()).map(|(column, field)| {
            // Only the names of nested fields may differ, as producers of Arrow disagree on them.
            if crate::column::type_text(column.data_type())
                != crate::column::type_text(field.data_type())
            {
                let (name, found, wanted) = (field.name(), column.data_type(), field.data_type());
                return Err(Error::state(format!(
                    "its column {name:?} has type {found}, not {wanted}"
                )));
            }
            conform(column, field.data_type())
        });
        let (columns, plan) = (columns.collect::<Result<Vec<_>>>()?, &self.cx.plan);
        if let Some(windows) = &plan.windows {
            let (times, grid) = (&windows.grid.times, &windows.grid);
            let slices = grid.slice(*times.start())..=grid.slice(*times.end());
            let is_within = |column: &arrow::array::ArrayRef,
                             allowed: &std::ops::RangeInclusive<i64>| {
                column.null_count() == 0
                    && column
                        .as_primitive::<Int64Type>()
                        .values()
                        .iter()
                        .all(|n| allowed.contains(n))
            };
            let extents = if matches!(grid.rule, Rule::Sessions { .. }) {
                &columns[columns.len() - 2..]
            } else {
                &[]
            };
            if !is_within(&columns[plan.keys.len()], &slices)
                || !extents.iter().all(|column| is_within(column, times))
            {
                return Err(Error::state("it has a window outside the range of time"));
            }
        }
        let rows = if header.source == plan.source { self.next_row } else { 0 };
        Groups::load(&self.cx, &columns, saved.num_rows(), Shift { source: header.source, rows })
    }

    /// Merges state that `check_state` passed. After an error the kernel must not be used.
    pub fn merge_state(
        &mut self,
        Checked { header, groups }: Checked,
        input: impl Read + Seek,
        path: &Path,
    ) -> Result<()> {
        match groups {
            Some(groups) => groups.into_iter().try_for_each(|groups| self.add_loaded(groups))?,
            None => {
                let schema = Arc::new(self.cx.plan.state_schema()?);
                for batch in read(input, path)?.1 {
                    self.add_loaded(self.load(&schema, &header, &batch?)?)?;
                }
            }
        }
        self.next_row += if header.source == self.cx.plan.source { header.rows } else { 0 };
        Ok(())
    }

    fn add_loaded(&mut self, groups: Groups) -> Result<()> {
        self.loaded += (groups.size() / 16) as u64;
        self.store.add_groups(groups);
        self.tidy()
    }
}
