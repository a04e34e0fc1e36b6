//! One partition: its share of the keys, in memory and on disk, and how that is merged.

use std::mem::take;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema};

use super::merger::{Merger, take_groups};
use super::rows::{PartitionedRows, keys_and_columns};
use crate::aggregate::Shift;
use crate::column::{Selection, batch, compact, concat_columns, key_text};
use crate::error::{Error, Result};
use crate::kernel::bins::Bins;
use crate::kernel::budget::SPLIT_BITS;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::{Keys, Routing};
use crate::kernel::spill::{Page, Stay};
use crate::kernel::table::Table;

#[derive(Clone)]
enum Spilled {
    /// Keys and projected columns, as folding them first would not have made them smaller.
    Rows(Page),
    Groups(Page),
}

pub struct Partition {
    /// Its place among partitioned rows, unless it was split off another partition.
    pub(super) place: Option<usize>,
    /// The top bits of a route that all its keys share.
    bits: u32,
    pub groups: Vec<Groups>,
    spilled: Vec<Spilled>,
    /// Whether it has a key too large for a thread's share of a limit, so that it is merged alone.
    pub is_heavy: bool,
    /// The threads' shares that its last merge may take.
    pub shares: usize,
}

pub enum Merged {
    Whole(Groups),
    Split(Vec<Partition>),
}

impl Partition {
    pub fn new(place: Option<usize>, bits: u32) -> Self {
        Self { place, bits, groups: Vec::new(), spilled: Vec::new(), is_heavy: false, shares: 1 }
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

    fn own_rows<'a>(
        &self,
        waiting: &'a [PartitionedRows],
    ) -> impl Iterator<Item = (&'a PartitionedRows, std::ops::Range<usize>)> + use<'a> {
        let place = self.place;
        waiting
            .iter()
            .filter_map(move |all| Some((all, all.rows_of(place?))))
            .filter(|(_, rows)| !rows.is_empty())
    }

    /// Gives a merger what is in memory.
    fn feed(
        &self,
        groups: Vec<Groups>,
        waiting: &[PartitionedRows],
        merger: &mut Merger<'_, impl FnMut(&mut Table, usize) -> Result<()>>,
    ) -> Result<()> {
        groups.into_iter().try_for_each(|groups| merger.add_groups(groups))?;
        self.own_rows(waiting).try_for_each(|(all, rows)| {
            merger.add_rows(&all.keys, &all.inputs, rows.clone(), all.bytes_of(&rows))
        })
    }

    /// The groups to make room for, given about how many a partition has.
    fn room(&self, waiting: &[PartitionedRows], expected: usize) -> usize {
        let rows = self.own_rows(waiting).map(|(_, rows)| rows.len());
        let most = self.groups.iter().map(Groups::len).chain(rows).sum();
        if self.spilled.is_empty() { most } else { usize::MAX }.min(expected + expected / 16)
    }

    /// Takes out what is in memory, merged. What a limit has no room for is spilled.
    pub fn merge_memory(
        &mut self,
        cx: &Context,
        waiting: &[PartitionedRows],
        expected: usize,
    ) -> Result<Groups> {
        let (room, groups) = (self.room(waiting, expected), take(&mut self.groups));
        let mut overflow = Self::new(None, 0);
        let spill =
            |table: &mut Table, _| overflow.spill_groups(cx, take_groups(cx, table), Stay::Long);
        let mut merger = Merger::new(cx, room, 1, spill);
        self.feed(groups, waiting, &mut merger)?;
        let merged = merger.finish().into_groups();
        self.spilled.append(&mut overflow.spilled);
        self.is_heavy |= overflow.is_heavy;
        Ok(merged)
    }

    /// Moves what is in memory to disk.
    pub fn spill(&mut self, cx: &Context, waiting: &[PartitionedRows], stay: Stay) -> Result<()> {
        if !self.groups.is_empty() {
            let groups = self.merge_memory(cx, &[], 0)?;
            self.spill_groups(cx, groups, stay)?;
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
            self.spilled.push(Spilled::Rows(cx.spill.write(
                &batch(schema, columns, rows)?,
                stay,
                self.place,
            )?));
        }
        Ok(())
    }

    fn spill_groups(&mut self, cx: &Context, groups: Groups, stay: Stay) -> Result<()> {
        if groups.len() > 0 {
            for batch in groups.save(cx, &cx.state_schema()?, cx.batch_bytes())? {
                let page = cx.spill.write(&batch, stay, self.place)?;
                self.is_heavy |= cx.budget.is_some_and(|budget| page.len() > budget.partition);
                self.spilled.push(Spilled::Groups(page));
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
        let (room, groups) = (self.room(waiting, expected), take(&mut self.groups));
        let mut parts = Vec::new();
        let mut merger = Merger::new(cx, room, self.shares, |table: &mut Table, coming| match self
            .may_grow(
            cx, table, coming, routing,
        )? {
            true => Ok(()),
            false => self.split(cx, take_groups(cx, table), routing, &mut parts),
        });
        self.feed(groups, waiting, &mut merger)?;
        for spilled in &self.spilled {
            match spilled {
                Spilled::Groups(page) => {
                    let saved = cx.spill.read(page)?;
                    let groups =
                        Groups::load(cx, saved.columns(), saved.num_rows(), Shift::default())?;
                    drop(saved);
                    merger.add_groups(groups)?;
                }
                Spilled::Rows(page) => {
                    let rows = cx.spill.read(page)?;
                    let (keys, columns) = keys_and_columns(cx, rows.columns(), rows.num_rows())?;
                    merger.add_rows(
                        &keys,
                        &cx.plan.prepare(columns)?,
                        0..keys.len(),
                        page.len(),
                    )?;
                }
            }
        }
        let table = merger.finish();
        let is_large =
            cx.budget.is_some_and(|budget| table.size() > 2 * self.shares * budget.partition);
        if parts.is_empty() && (!is_large || self.may_grow(cx, &table, 0, routing)?) {
            return Ok(Merged::Whole(table.into_groups()));
        }
        self.split(cx, table.into_groups(), routing, &mut parts)?;
        parts.retain(|part| !part.spilled.is_empty());
        Ok(Merged::Split(parts))
    }

    fn can_split(&self, routes: &[u64]) -> bool {
        self.bits + SPLIT_BITS <= 64 && routes.iter().any(|&route| route != routes[0])
    }

    /// Whether a table that has filled a thread's share may take `coming` bytes more.
    fn may_grow(
        &self,
        cx: &Context,
        table: &Table,
        coming: usize,
        routing: Routing,
    ) -> Result<bool> {
        let Some(budget) = cx.budget.filter(|_| self.is_heavy) else { return Ok(false) };
        let size = table.size() + coming;
        if size <= budget.alone / 2 || table.len() == 0 {
            return Ok(true);
        }
        if self.can_split(&table.set.keys().routes(routing)) {
            return Ok(false);
        }
        if size <= budget.alone {
            return Ok(true);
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
        let routes = groups.keys.routes(routing);
        let bits = self.bits.min(64 - SPLIT_BITS);
        parts.resize_with(1 << SPLIT_BITS, || Self {
            shares: self.shares,
            ..Self::new(None, bits + SPLIT_BITS)
        });
        let (bins, size) = (Bins::of_routes(&routes, bits, SPLIT_BITS), groups.size());
        groups.split(cx, &bins).try_for_each(|part| {
            let (place, groups) = part?;
            // A split that leaves most of the bytes together has found a large key.
            parts[place].is_heavy |= groups.len() == routes.len() || 4 * groups.size() > 3 * size;
            parts[place].spill_groups(cx, groups, Stay::Short)
        })
    }
}
