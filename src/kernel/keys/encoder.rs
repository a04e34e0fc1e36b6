//! Keeps the layout that a run's keys are packed in, and widens it when some do not fit.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;

use super::layout::Layout;
use super::leaf::Leaf;
use super::planning::{Stats, plan};
use super::sequence::Keys;
use super::shape::{Dictionaries, Shape};
use crate::column::{Allowance, Selection};
use crate::error::Result;
use crate::schedule::lock;
use crate::tuning::Tuning;

/// Turns key columns into keys and back. One is shared by all the threads of a run.
pub struct KeyEncoder {
    shapes: Vec<Shape>,
    pub(super) tuning: Tuning,
    allowance: Allowance,
    current: Mutex<(Vec<Stats>, Arc<Layout>)>,
}

impl KeyEncoder {
    pub fn new(
        types: impl Iterator<Item = DataType>,
        tuning: Tuning,
        allowance: Allowance,
    ) -> Result<Self> {
        let shapes = types.map(|data_type| Shape::new(&data_type)).collect::<Result<Vec<_>>>()?;
        let mut kinds = Vec::new();
        shapes.iter().for_each(|shape| shape.kinds(&mut kinds));
        let stats: Vec<_> = kinds.into_iter().map(Stats::new).collect();
        let layout = Arc::new(plan(&stats, &tuning));
        Ok(Self { shapes, tuning, allowance, current: Mutex::new((stats, layout)) })
    }

    pub fn layout(&self) -> Arc<Layout> {
        lock(&self.current).1.clone()
    }

    /// The bytes of a key, without its long strings.
    pub fn key_bytes(&self) -> usize {
        size_of::<u64>() * self.layout().width
    }

    /// The most that the numbered strings of its layouts take.
    pub fn numbered_bytes(&self) -> usize {
        lock(&self.current).0.iter().map(Stats::numbered_bytes).sum()
    }

    pub fn leaves(
        &self,
        columns: &[ArrayRef],
        dictionaries: &mut Dictionaries,
    ) -> Result<Vec<Leaf>> {
        let mut leaves = Vec::with_capacity(columns.len());
        let mut columns = self.shapes.iter().zip(columns);
        columns.try_for_each(|(shape, column)| {
            shape.flatten(column, None, dictionaries, &mut leaves)
        })?;
        Ok(leaves)
    }

    /// Makes `block` the `rows` of the leaves from `start` on, in its own layout if they fit that.
    /// Its long strings stay in the leaves.
    pub fn pack_block(&self, leaves: &[Leaf], start: usize, rows: usize, block: &mut Keys) {
        let mut layout = block.layout.clone();
        while !layout.pack(leaves, start, rows, block) {
            let (stats, current) = &mut *lock(&self.current);
            if Arc::ptr_eq(current, &layout) {
                for (stats, leaf) in stats.iter_mut().zip(leaves) {
                    stats.observe(
                        leaf,
                        start,
                        self.tuning.layout_sample_rows.clamp(rows, leaf.rows - start),
                        &self.tuning,
                        &self.allowance,
                    );
                }
                *current = Arc::new(plan(stats, &self.tuning));
            }
            layout = current.clone();
        }
    }

    pub fn pack(&self, leaves: &[Leaf], rows: usize) -> Keys {
        let mut keys = Keys::new(self.layout());
        let mut block = keys.clone();
        keys.reserve(rows);
        for start in (0..rows).step_by(self.tuning.block_rows) {
            let rows = self.tuning.block_rows.min(rows - start);
            self.pack_block(leaves, start, rows, &mut block);
            self.append(&mut keys, &block, Selection::all(rows));
        }
        keys
    }

    pub fn pack_columns(&self, columns: &[ArrayRef], rows: usize) -> Result<Keys> {
        Ok(self.pack(&self.leaves(columns, &mut Dictionaries::default())?, rows))
    }

    /// Windowed keys, moved to other slices.
    pub fn with_slices(&self, keys: &Keys, slices: Vec<i64>) -> Result<Keys> {
        let mut leaves: Vec<_> = keys.unpack(0).map(Leaf::from).collect();
        leaves.pop();
        let (shape, slices) =
            (&self.shapes[self.shapes.len() - 1], Arc::new(Int64Array::from(slices)));
        shape.flatten(&(slices as ArrayRef), None, &mut Dictionaries::default(), &mut leaves)?;
        Ok(self.pack(&leaves, keys.len()))
    }

    /// Brings two sequences into one layout.
    pub fn align(&self, first: &mut Keys, second: &mut Keys) {
        while !first.shares_layout(second) {
            for keys in [&mut *first, &mut *second] {
                if !Arc::ptr_eq(&self.layout(), &keys.layout) {
                    let rows = keys.len();
                    let leaves: Vec<_> = keys.unpack(0).map(Leaf::from).collect();
                    *keys = self.pack(&leaves, rows);
                }
            }
        }
    }

    /// Appends keys of any layout.
    pub fn append(&self, keys: &mut Keys, other: &Keys, rows: Selection<'_>) {
        if keys.shares_layout(other) {
            return keys.extend(other, rows);
        }
        let mut other = other.take(rows);
        self.align(keys, &mut other);
        keys.extend(&other, Selection::all(other.len()));
    }

    pub fn column(&self, keys: &Keys, place: usize) -> Result<ArrayRef> {
        let mut before = Vec::new();
        self.shapes[..place].iter().for_each(|shape| shape.kinds(&mut before));
        self.shapes[place].rebuild(&mut keys.unpack(before.len()))
    }

    pub fn columns(&self, keys: &Keys) -> Result<Vec<ArrayRef>> {
        let mut leaves = keys.unpack(0);
        self.shapes.iter().map(|shape| shape.rebuild(&mut leaves)).collect()
    }
}
