//! One partition: its share of the keys, in memory and on disk, and how that is merged.

use std::mem::take;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema};

use super::merger::{Merger, take_groups};
use super::rows::PartitionedRows;
use crate::aggregate::Shift;
use crate::column::{Selection, batch, compact, concat_columns, key_text};
use crate::error::Result;
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::keys::{Keys, Routing};
use crate::kernel::memory::{Page, SPLIT_BITS, Stay};
use crate::kernel::strategy::Strategy;
use crate::kernel::table::{Table, keys_and_columns};

#[derive(Clone)]
enum Spilled {
    /// Keys and projected columns, as folding them first would not have made them smaller.
    Rows(Page),
    Groups(Page),
}

impl Spilled {
    fn feed(&self, cx: &Context, merger: &mut Merger<'_>) -> Result<()> {
        match self {
            Self::Groups(page) => {
                let saved = cx.memory.spill.read(page)?;
                let groups = Groups::load(cx, saved.columns(), saved.num_rows(), Shift::default())?;
                drop(saved);
                merger.add_groups(groups)
            }
            Self::Rows(page) => {
                let rows = cx.memory.spill.read(page)?;
                let (keys, columns) = keys_and_columns(cx, rows.columns(), rows.num_rows())?;
                merger.add_rows(&keys, &cx.plan.prepare(columns)?, 0..keys.len(), page.len())
            }
        }
    }
}

pub struct Partition {
    /// The partition's number among partitioned rows. `None` if it takes no rows.
    pub place: Option<usize>,
    /// The top bits of a route that all its keys share.
    bits: u32,
    pub groups: Vec<Groups>,
    spilled: Vec<Spilled>,
    /// Whether the partition has a key too large for a thread's share of the limit, so that it is
    /// merged alone.
    pub is_heavy: bool,
    /// The most that a table may take to merge it, unless memory is ample for all partitions.
    pub most_bytes: Option<usize>,
}

pub enum Merged {
    Whole(Groups),
    Split(Vec<Partition>),
}

impl Partition {
    pub fn new(place: Option<usize>, bits: u32) -> Self {
        Self {
            place,
            bits,
            groups: Vec::new(),
            spilled: Vec::new(),
            is_heavy: false,
            most_bytes: None,
        }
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
        merger: &mut Merger<'_>,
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
        self.merged_or_spilled(cx, room, |partition, merger| {
            partition.feed(groups, waiting, merger)
        })
    }

    /// Takes out one page of what was spilled, or as much of it as there is room for.
    pub fn next_page(&mut self, cx: &Context) -> Result<Option<Groups>> {
        let Some(page) = self.spilled.pop() else { return Ok(None) };
        self.merged_or_spilled(cx, 0, |_, merger| page.feed(cx, merger)).map(Some)
    }

    fn merged_or_spilled(
        &mut self,
        cx: &Context,
        room: usize,
        feed: impl FnOnce(&Self, &mut Merger<'_>) -> Result<()>,
    ) -> Result<Groups> {
        let mut overflow = Self::new(None, 0);
        let mut spill =
            |table: &mut Table, _| overflow.spill_groups(cx, take_groups(cx, table), Stay::Long);
        let mut merger = Merger::new(cx, room, self.most_bytes, &mut spill);
        feed(self, &mut merger)?;
        let merged = merger.finish().into_groups();
        self.spilled.append(&mut overflow.spilled);
        self.is_heavy |= overflow.is_heavy;
        Ok(merged)
    }

    pub fn has_spilled(&self) -> bool {
        !self.spilled.is_empty()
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
            self.spilled.push(Spilled::Rows(cx.memory.spill.write(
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
                let page = cx.memory.spill.write(&batch, stay, self.place)?;
                self.is_heavy |= page.len() > cx.memory.partition_bytes();
                self.spilled.push(Spilled::Groups(page));
            }
        }
        Ok(())
    }

    /// Merges everything, or if that outgrows its room, deals it out to smaller partitions.
    pub fn merge(
        mut self,
        cx: &Context,
        waiting: &[PartitionedRows],
        routing: Routing,
        expected: usize,
    ) -> Result<Merged> {
        let (room, groups) = (self.room(waiting, expected), take(&mut self.groups));
        let mut parts = Vec::new();
        let mut split =
            |table: &mut Table, coming| match self.may_grow(cx, table, coming, routing)? {
                true => Ok(()),
                false => self.split(cx, take_groups(cx, table), routing, &mut parts),
            };
        let mut merger = Merger::new(cx, room, self.most_bytes, &mut split);
        self.feed(groups, waiting, &mut merger)?;
        self.spilled.iter().try_for_each(|page| page.feed(cx, &mut merger))?;
        let table = merger.finish();
        let is_large = self.most_bytes.is_some_and(|most| table.size() > 2 * most);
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
        if !self.is_heavy {
            return Ok(false);
        }
        let (size, most) = (table.size() + coming, cx.memory.alone_bytes());
        if size <= most / 2 || table.len() == 0 {
            return Ok(true);
        }
        if self.can_split(&table.set.keys().routes(routing)) {
            return Ok(false);
        }
        if size <= most {
            return Ok(true);
        }
        let key = cx.encoder.columns(&table.set.keys().take(Selection::all(1)))?;
        Err(cx.memory.key_is_too_large(&key_text(&key[..cx.plan.keys.len()], 0)))
    }

    fn split(
        &self,
        cx: &Context,
        groups: Groups,
        routing: Routing,
        parts: &mut Vec<Self>,
    ) -> Result<()> {
        cx.strategies.note(Strategy::Split);
        let routes = groups.keys.routes(routing);
        let bits = self.bits.min(64 - SPLIT_BITS);
        parts.resize_with(1 << SPLIT_BITS, || Self {
            most_bytes: self.most_bytes,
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
