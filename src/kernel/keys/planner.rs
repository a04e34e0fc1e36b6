//! Chooses how keys are packed, from the keys that have been seen.

use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::Keys;
use super::field::{Field, low_bits};
use super::layout::{Form, Layout, LeafLayout};
use super::leaf::{Dictionaries, Leaf, Shape, Values};
use crate::column::Selection;
use crate::error::Result;
use crate::threads::lock;
use crate::tuning::Tuning;

/// Strings of more than this many pieces of eight bytes are not packed.
pub(super) const MOST_PIECES: usize = 4;

/// What some numbers have in common.
#[derive(Clone, Copy, PartialEq)]
struct Seen {
    least: u64,
    most: u64,
    always: u64,
    ever: u64,
}

impl Seen {
    const NOTHING: Self = Self { least: u64::MAX, most: 0, always: u64::MAX, ever: 0 };

    fn of(number: u64) -> Self {
        Self { least: number, most: number, always: number, ever: number }
    }

    fn and(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            always: self.always & other.always,
            ever: self.ever | other.ever,
        }
    }

    fn varying(self) -> u64 {
        self.ever & !self.always
    }

    /// A field for the range, centred in what `extra` more bits than it needs can hold.
    fn range_field(self, extra: u32) -> Field {
        let dropped = self.varying().trailing_zeros() % 64;
        let span = self.most.saturating_sub(self.least) >> dropped;
        // Some room is always left, or a creeping range would be replanned at every step.
        let bits = (64 - span.saturating_add(span / 8).leading_zeros() + extra).min(64 - dropped);
        let base = self.least.wrapping_sub(((low_bits(bits) - span) / 2) << dropped);
        Field { base, mask: low_bits(bits) << dropped, ..Field::default() }
    }

    /// A field for the bits that vary.
    fn bits_field(self, gathers_bits: bool) -> Field {
        let mask = match self.varying() {
            varying if gathers_bits || varying == 0 => varying,
            varying => low_bits(64 - varying.leading_zeros()) & !low_bits(varying.trailing_zeros()),
        };
        Field { base: self.always & self.ever & !mask, mask, ..Field::default() }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Stats {
    is_text: bool,
    has_nulls: bool,
    /// Codes, or the lengths of strings.
    lead: Seen,
    pieces: [Seen; MOST_PIECES],
}

impl Stats {
    fn observe(&mut self, leaf: &Leaf, start: usize, rows: usize) {
        let nulls = leaf.null_rows(start, rows);
        self.has_nulls |= !nulls.is_empty();
        if let Values::Entries(dictionary, _) = &leaf.values {
            return self.observe(&dictionary.entries, 0, dictionary.entries.rows);
        }
        let is_valid = |row: &usize| nulls.binary_search(row).is_err();
        let Some(valid) = (0..rows).find(is_valid) else { return };
        let mut numbers = vec![0; rows];
        let summary = |numbers: &mut [u64]| {
            nulls.iter().for_each(|&row| numbers[row] = numbers[valid]);
            numbers.iter().copied().map(Seen::of).fold(Seen::NOTHING, Seen::and)
        };
        leaf.read_lead(start, &mut numbers);
        let lead = summary(&mut numbers);
        self.lead = self.lead.and(lead);
        if self.is_text && !self.is_long() {
            for (place, seen) in self.pieces.iter_mut().enumerate() {
                *seen = seen.and(if lead.most <= 8 * place as u64 {
                    Seen::of(0)
                } else {
                    leaf.read_pieces(8 * place, None, start, &mut numbers);
                    summary(&mut numbers)
                });
            }
        }
    }

    fn is_long(&self) -> bool {
        self.is_text && self.lead.most > 8 * MOST_PIECES as u64
    }
}

/// Finds room for fields, none of which straddles two words.
struct Words(Vec<u32>);

impl Words {
    fn place(&mut self, field: Field) -> Field {
        let word = self.0.iter().position(|used| used + field.bits() <= 64).unwrap_or_else(|| {
            self.0.push(0);
            self.0.len() - 1
        });
        let shift = self.0[word] % 64;
        self.0[word] += field.bits();
        Field { word, shift, ..field }
    }
}

/// The layout in which each code has its share of `extra` bits to grow into.
fn lay_out(stats: &[Stats], extra: &[u32], tuning: &Tuning) -> Layout {
    let (mut words, mut long_leaves) = (Words(vec![0]), 0);
    let mut leaf = |(stats, &extra): (&Stats, &u32)| {
        let null = words.place(Field { mask: stats.has_nulls.into(), ..Field::default() });
        let form = if stats.is_long() {
            long_leaves += 1;
            Form::Long(long_leaves - 1)
        } else if stats.is_text {
            let length = words.place(stats.lead.and(Seen::of(stats.lead.most)).range_field(0));
            let pieces = stats.pieces[..stats.lead.most.div_ceil(8) as usize].iter();
            let pieces =
                pieces.map(|seen| words.place(seen.bits_field(tuning.gathers_bits))).collect();
            Form::Short { length, pieces }
        } else {
            Form::Code(words.place(stats.lead.range_field(extra)))
        };
        LeafLayout { null, form }
    };
    let leaves = stats.iter().zip(extra).map(&mut leaf).collect();
    Layout { leaves, width: words.0.len(), bits: words.0.iter().sum(), long_leaves }
}

/// A layout that can index a table directly is kept tight. In any other, bits that its words have
/// to spare cost nothing, and let ranges grow without a new layout.
fn plan(stats: &[Stats], tuning: &Tuning) -> Layout {
    let mut extra = vec![0; stats.len()];
    let mut layout = lay_out(stats, &extra, tuning);
    if layout.bits <= tuning.dense_bits || layout.is_general() {
        return layout;
    }
    let is_range = |leaf: &usize| !stats[*leaf].is_text && stats[*leaf].lead.varying() != 0;
    let ranges: Vec<_> = (0..stats.len()).filter(is_range).collect();
    for (done, &leaf) in ranges.iter().enumerate() {
        extra[leaf] = (64 * layout.width as u32 - layout.bits) / (ranges.len() - done) as u32;
        match lay_out(stats, &extra, tuning) {
            roomier if roomier.width == layout.width => layout = roomier,
            _ => extra[leaf] = 0,
        }
    }
    layout
}

/// Turns key columns into keys and back. One is shared by all the threads of a run.
pub struct Planner {
    shapes: Vec<Shape>,
    tuning: Tuning,
    current: Mutex<(Vec<Stats>, Arc<Layout>)>,
}

impl Planner {
    pub fn new(types: impl Iterator<Item = DataType>, tuning: Tuning) -> Result<Self> {
        let shapes = types.map(|data_type| Shape::new(&data_type)).collect::<Result<Vec<_>>>()?;
        let mut kinds = Vec::new();
        shapes.iter().for_each(|shape| shape.kinds(&mut kinds));
        let empty = |is_text| Stats {
            is_text,
            has_nulls: false,
            lead: Seen::NOTHING,
            pieces: [Seen::NOTHING; _],
        };
        let stats: Vec<_> = kinds.into_iter().map(empty).collect();
        let layout = Arc::new(plan(&stats, &tuning));
        Ok(Self { shapes, tuning, current: Mutex::new((stats, layout)) })
    }

    pub fn layout(&self) -> Arc<Layout> {
        lock(&self.current).1.clone()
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

    /// Brings two sequences into one layout.
    pub fn align(&self, first: &mut Keys, second: &mut Keys) {
        while !first.shares_layout(second) {
            for keys in [&mut *first, &mut *second] {
                let layout = self.layout();
                if !Arc::ptr_eq(&layout, &keys.layout) {
                    let (rows, old) = (keys.len(), std::mem::replace(keys, Keys::new(layout)));
                    let leaves: Vec<_> = old.unpack().into_iter().map(Leaf::from).collect();
                    self.pack_block(&leaves, 0, rows, keys);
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

    pub fn columns(&self, keys: Keys) -> Result<Vec<ArrayRef>> {
        let mut leaves = keys.unpack().into_iter();
        self.shapes.iter().map(|shape| shape.rebuild(&mut leaves)).collect()
    }
}
