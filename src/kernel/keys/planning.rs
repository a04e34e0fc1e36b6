//! Chooses how keys are packed, from the keys that have been seen.

use super::bit_field::{BitField, low_bits};
use super::layout::{Form, Layout, LeafLayout, MOST_PIECES};
use super::leaf::{Leaf, Values};
use crate::tuning::Tuning;

/// What some values have in common.
#[derive(Clone, Copy, PartialEq)]
struct Seen {
    least: u64,
    most: u64,
    always: u64,
    ever: u64,
}

impl Seen {
    const NOTHING: Self = Self { least: u64::MAX, most: 0, always: u64::MAX, ever: 0 };

    fn of(value: u64) -> Self {
        Self { least: value, most: value, always: value, ever: value }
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
    fn range_field(self, extra: u32) -> BitField {
        let dropped = self.varying().trailing_zeros() % 64;
        let span = self.most.saturating_sub(self.least) >> dropped;
        // Some room is always left, or a creeping range would be replanned at every step.
        let bits = (64 - span.saturating_add(span / 8).leading_zeros() + extra).min(64 - dropped);
        let base = self.least.wrapping_sub(((low_bits(bits) - span) / 2) << dropped);
        BitField { base, mask: low_bits(bits) << dropped, ..BitField::default() }
    }

    /// A field for the bits that vary.
    fn bits_field(self, gathers_bits: bool) -> BitField {
        let mask = match self.varying() {
            varying if gathers_bits || varying == 0 => varying,
            varying => low_bits(64 - varying.leading_zeros()) & !low_bits(varying.trailing_zeros()),
        };
        BitField { base: self.always & self.ever & !mask, mask, ..BitField::default() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stats {
    is_text: bool,
    has_nulls: bool,
    /// Codes, or the lengths of strings.
    lead: Seen,
    pieces: [Seen; MOST_PIECES],
}

impl Stats {
    pub fn new(is_text: bool) -> Self {
        Self { is_text, has_nulls: false, lead: Seen::NOTHING, pieces: [Seen::NOTHING; _] }
    }

    pub fn observe(&mut self, leaf: &Leaf, start: usize, rows: usize) {
        let nulls = leaf.null_rows(start, rows);
        self.has_nulls |= !nulls.is_empty();
        if let Values::Entries(dictionary, _) = &leaf.values {
            return self.observe(&dictionary.entries, 0, dictionary.entries.rows);
        }
        let is_valid = |row: &usize| nulls.binary_search(row).is_err();
        let Some(valid) = (0..rows).find(is_valid) else { return };
        let mut values = vec![0; rows];
        let summary = |values: &mut [u64]| {
            nulls.iter().for_each(|&row| values[row] = values[valid]);
            values.iter().copied().map(Seen::of).fold(Seen::NOTHING, Seen::and)
        };
        leaf.read_lead(start, &mut values);
        let lead = summary(&mut values);
        self.lead = self.lead.and(lead);
        if self.is_text && !self.is_long() {
            for (place, seen) in self.pieces.iter_mut().enumerate() {
                *seen = seen.and(if lead.most <= 8 * place as u64 {
                    Seen::of(0)
                } else {
                    leaf.read_pieces(8 * place, None, start, &mut values);
                    summary(&mut values)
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
    fn place(&mut self, field: BitField) -> BitField {
        let word = self.0.iter().position(|used| used + field.bits() <= 64).unwrap_or_else(|| {
            self.0.push(0);
            self.0.len() - 1
        });
        let shift = self.0[word] % 64;
        self.0[word] += field.bits();
        BitField { word, shift, ..field }
    }
}

/// The layout in which each code has its share of `extra` bits to grow into.
fn lay_out(stats: &[Stats], extra: &[u32], tuning: &Tuning) -> Layout {
    let mut words = Words(vec![0]);
    let mut long_leaves = 0;
    let mut leaf = |(stats, &extra): (&Stats, &u32)| {
        let null = words.place(BitField { mask: stats.has_nulls.into(), ..BitField::default() });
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
pub(super) fn plan(stats: &[Stats], tuning: &Tuning) -> Layout {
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
