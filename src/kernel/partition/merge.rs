//! One partition: its share of the keys, in memory and on disk, and how that is merged.

use std::mem::{replace, take};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema};

use super::rows::PartitionedRows;
use crate::aggregate::Shift;
use crate::column::{Selection, batch, compact, concat_columns, key_text};
use crate::error::{Error, Result};
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::{Keys, Routing};
use crate::kernel::spill::Chunk;
use crate::kernel::table::Table;

/// A partition that is too large to merge is split on this many more bits of its routes.
const SPLIT_BITS: u32 = 4;

#[derive(Clone)]
enum Spilled {
    /// Keys and projected columns, as folding them first would not have made them smaller.
    Rows(Chunk),
    Groups(Chunk),
}

pub struct Partition {
    /// Its place among partitioned rows, unless it was split off another partition.
    place: Option<usize>,
    /// The top bits of a route that all its keys share.
    bits: u32,
    pub groups: Vec<Groups>,
    spilled: Vec<Spilled>,
}

pub enum Merged {
    Whole(Groups),
    Split(Vec<Partition>),
}

impl Partition {
    pub fn new(place: Option<usize>, bits: u32) -> Self {
        Self { place, bits, groups: Vec::new(), spilled: Vec::new() }
    }

    pub fn add(&mut self, groups: Groups) {
        if groups.len() > 0 {
            self.groups.push(groups);
        }
    }

    pub fn copy(&mut self, cx: &Context) -> Result<Self> {
        let groups = self.groups.iter_mut().map(|groups| groups.copy(cx)).collect::<Result<_>>()?;
        Ok(Self { groups, spilled: self.spilled.clone(), ..*self })
    }

    pub(super) fn own_rows<'a>(
        &self,
        waiting: &'a [PartitionedRows],
    ) -> impl Iterator<Item = (&'a PartitionedRows, std::ops::Range<usize>)> + use<'a> {
        let place = self.place;
        waiting
            .iter()
            .filter_map(move |all| Some((all, all.rows_of(place?))))
            .filter(|(_, rows)| !rows.is_empty())
    }

    /// Takes out what is in memory, as one table.
    pub fn merge_memory(
        &mut self,
        cx: &Context,
        waiting: &[PartitionedRows],
        expected: usize,
    ) -> Result<Table> {
        if self.groups.first().is_none_or(|first| first.may_repeat) {
            self.groups.insert(0, Groups::empty(cx));
        }
        let mut parts = take(&mut self.groups).into_iter();
        let first = parts.next().expect("there is one at least");
        let incoming = parts
            .as_slice()
            .iter()
            .map(Groups::len)
            .chain(self.own_rows(waiting).map(|(_, rows)| rows.len()));
        let most = first.len() + incoming.sum::<usize>();
        let mut table = Table::new(
            first,
            if self.spilled.is_empty() { most } else { usize::MAX }.min(expected + expected / 16),
        );
        parts.try_for_each(|groups| table.merge(cx, groups))?;
        self.own_rows(waiting)
            .try_for_each(|(all, rows)| table.add_rows(cx, &all.keys, &all.inputs, rows.into()))?;
        Ok(table)
    }

    /// Moves what is in memory to disk.
    pub fn spill(&mut self, cx: &Context, waiting: &[PartitionedRows]) -> Result<()> {
        if !self.groups.is_empty() {
            let groups = self.merge_memory(cx, &[], 0)?.into_groups();
            self.spill_groups(cx, groups)?;
        }
        let mut runs = self.own_rows(waiting).peekable();
        while runs.peek().is_some() {
            let mut keys = Keys::new(cx.encoder.layout());
            let mut columns: Vec<Vec<_>> = Vec::new();
            let mut bytes = 0;
            while let Some((all, rows)) = runs.next_if(|_| bytes <= cx.batch_bytes()) {
                cx.encoder.append(&mut keys, &all.keys, rows.clone().into());
                columns.push(
                    all.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect(),
                );
                bytes += all.bytes_of(&rows);
            }
            let rows = keys.len();
            let columns = concat_columns(&columns)?.iter().map(compact).collect::<Result<_>>()?;
            let columns = [cx.encoder.columns(&keys)?, columns].concat();
            let field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
            let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
            self.spilled.push(Spilled::Rows(cx.spill.write(&batch(schema, columns, rows)?)?));
        }
        Ok(())
    }

    fn spill_groups(&mut self, cx: &Context, groups: Groups) -> Result<()> {
        if groups.len() > 0 {
            let schema = Arc::new(cx.plan.state_schema()?);
            for batch in groups.save(cx, &schema, cx.batch_bytes())? {
                self.spilled.push(Spilled::Groups(cx.spill.write(&batch)?));
            }
        }
        Ok(())
    }

    /// Merges everything, or if that outgrows its budget, deals it out to smaller partitions.
    pub fn merge(
        mut self,
        cx: &Context,
        waiting: &[PartitionedRows],
        routing: Routing,
        expected: usize,
    ) -> Result<Merged> {
        let expected = cx.budget.map_or(expected, |budget| expected.min(budget.partition / 256));
        let mut table = self.merge_memory(cx, waiting, expected)?;
        let mut parts = Vec::new();
        for spilled in take(&mut self.spilled) {
            if self.outgrows(cx, &table, routing)? {
                let full = replace(&mut table, Table::new(Groups::empty(cx), 0));
                self.split(cx, full.into_groups(), routing, &mut parts)?;
            }
            match spilled {
                Spilled::Groups(chunk) => {
                    let saved = cx.spill.read(&chunk)?;
                    table.merge(
                        cx,
                        Groups::load(cx, saved.columns(), saved.num_rows(), Shift::default())?,
                    )?;
                }
                Spilled::Rows(chunk) => {
                    let rows = cx.spill.read(&chunk)?;
                    let (keys, columns) =
                        rows.columns().split_at(rows.num_columns() - cx.plan.sources.len());
                    let keys = cx.encoder.pack_columns(keys, rows.num_rows())?;
                    table.add_rows(
                        cx,
                        &keys,
                        &cx.plan.prepare(columns)?,
                        Selection::all(keys.len()),
                    )?;
                }
            }
        }
        if parts.is_empty() && !self.outgrows(cx, &table, routing)? {
            return Ok(Merged::Whole(table.into_groups()));
        }
        self.split(cx, table.into_groups(), routing, &mut parts)?;
        Ok(Merged::Split(parts))
    }

    /// Whether the table should be split. One that cannot be, as it has one key, may take the limit.
    fn outgrows(&self, cx: &Context, table: &Table, routing: Routing) -> Result<bool> {
        let Some((budget, size)) = cx.budget.map(|budget| (budget, table.size())) else {
            return Ok(false);
        };
        if size <= budget.partition || table.len() == 0 {
            return Ok(false);
        }
        let routes = table.set.keys().routes(routing);
        if self.bits + SPLIT_BITS <= 64 && routes.iter().any(|&route| route != routes[0]) {
            return Ok(true);
        }
        if size <= budget.limit {
            return Ok(false);
        }
        let key = cx.encoder.columns(&table.set.keys().take(Selection::all(1)))?;
        Err(Error::MemoryLimit {
            key: key_text(&key[..cx.plan.keys.len()], 0),
            limit: budget.limit,
        })
    }

    fn split(
        &self,
        cx: &Context,
        groups: Groups,
        routing: Routing,
        parts: &mut Vec<Self>,
    ) -> Result<()> {
        parts.resize_with(1 << SPLIT_BITS, || Self::new(None, self.bits + SPLIT_BITS));
        let bins = Bins::of_routes(&groups.keys.routes(routing), self.bits, SPLIT_BITS);
        let mut parts = parts.iter_mut().zip(groups.split(cx, &bins)?);
        parts.try_for_each(|(part, groups)| part.spill_groups(cx, groups))
    }
}
