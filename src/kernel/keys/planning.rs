//! Chooses how keys are packed, from the keys that have been seen.

use std::sync::Arc;

use super::bit_field::{BitField, low_bits};
use super::layout::{Form, Layout, LeafLayout, MOST_PIECES, Outlier, PackedString};
use super::leaf::{Leaf, Values};
use super::numbered::NumberedStrings;
use crate::column::{Allowance, MOST_INLINE, Numbering};
use crate::tuning::Tuning;

/// Among short strings, this many long ones of up to this many bytes are listed as outliers, if at
/// most one row in this many has one. Each such row is compared with them in turn.
const MOST_OUTLIERS: usize = 7;
const MOST_OUTLIER_BYTES: usize = 4096;
const ROWS_AN_OUTLIER: usize = 8;

/// Strings are numbered if one in this many of the non-empty ones is long. For short strings alone,
/// looking their heads up costs less.
const ROWS_A_LONG_STRING: usize = 8;

/// The range of some values, and the bits that are set in all of them and in any.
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

/// What has been seen of one leaf.
pub(super) struct Stats {
    is_text: bool,
    has_nulls: bool,
    /// Codes, or the lengths of strings.
    lead: Seen,
    pieces: [Seen; MOST_PIECES],
    /// The few long strings, which are kept only while all other strings are short.
    outliers: Vec<Outlier>,
    /// The leaf's numbering, while that is open. A leaf never gets a second one.
    numbered: Option<Arc<NumberedStrings>>,
    /// The bytes that the leaf's numbering took, once it has closed.
    closed_bytes: Option<usize>,
}

impl Stats {
    pub fn new(is_text: bool) -> Self {
        Self {
            is_text,
            has_nulls: false,
            lead: Seen::NOTHING,
            pieces: [Seen::NOTHING; _],
            outliers: Vec::new(),
            numbered: None,
            closed_bytes: None,
        }
    }

    /// The most that keys with this leaf's numbers keep alive.
    pub fn numbered_bytes(&self) -> usize {
        self.numbered
            .as_ref()
            .map(|strings| strings.numbering.size())
            .or(self.closed_bytes)
            .unwrap_or(0)
    }

    pub fn observe(
        &mut self,
        leaf: &Leaf,
        start: usize,
        rows: usize,
        tuning: &Tuning,
        allowance: &Allowance,
    ) {
        let mut blanks = leaf.null_rows(start, rows);
        self.has_nulls |= !blanks.is_empty();
        if let Values::Entries(dictionary, _) = &leaf.values {
            return self.observe(
                &dictionary.entries,
                0,
                dictionary.entries.rows,
                tuning,
                allowance,
            );
        }
        match self.numbered.take_if(|strings| !strings.numbering.is_open()) {
            Some(closed) => self.closed_bytes = Some(closed.numbering.size()),
            None if self.numbered.is_some() => return,
            None => {}
        }
        let mut values = vec![0; rows];
        leaf.read_lead(start, &mut values);
        let longer_than =
            |bytes: usize| values.iter().filter(|&&length| length > bytes as u64).count();
        let are_often_long =
            self.is_text && ROWS_A_LONG_STRING * longer_than(MOST_INLINE) > longer_than(0);
        if self.is_text && self.lead.most <= MOST_INLINE as u64 {
            blanks.iter().for_each(|&row| values[row] = 0);
            let long: Vec<_> = (0..rows).filter(|&row| values[row] > MOST_INLINE as u64).collect();
            if long.len() <= rows.div_ceil(ROWS_AN_OUTLIER)
                && long.iter().all(|row| self.admit_outlier(leaf, start + row, tuning))
            {
                blanks.extend(long);
                blanks.sort_unstable();
            } else {
                self.outliers.clear();
            }
        }
        let Some(valid) = (0..rows).find(|row| blanks.binary_search(row).is_err()) else { return };
        let summary = |values: &mut [u64]| {
            blanks.iter().for_each(|&row| values[row] = values[valid]);
            values.iter().copied().map(Seen::of).fold(Seen::NOTHING, Seen::and)
        };
        let lead = summary(&mut values);
        self.lead = self.lead.and(lead);
        if self.is_text && self.lead.most <= 8 * MOST_PIECES as u64 {
            for (place, seen) in self.pieces.iter_mut().enumerate() {
                *seen = seen.and(if lead.most <= 8 * place as u64 {
                    Seen::of(0)
                } else {
                    leaf.read_pieces(8 * place, None, start, &mut values);
                    summary(&mut values)
                });
            }
        }
        let is_narrow = || self.packed(tuning).is_some_and(|packed| packed.bits() <= 64);
        if are_often_long && self.closed_bytes.is_none() && !is_narrow() {
            self.numbered =
                Some(NumberedStrings::new(Numbering::new(tuning.numbering, allowance.clone())));
        }
    }

    /// Adds a row's string to the outliers if there is room, and says whether it is now among them.
    fn admit_outlier(&mut self, leaf: &Leaf, row: usize, tuning: &Tuning) -> bool {
        let bytes = leaf.strings().value(row);
        if self.outliers.iter().any(|outlier| outlier.bytes == bytes) {
            return true;
        }
        let has_room = self.outliers.len() < MOST_OUTLIERS && bytes.len() <= MOST_OUTLIER_BYTES;
        if has_room {
            let (heads, _) = tuning.heads.read(leaf.strings(), (row..row + 1).into());
            self.outliers.push(Outlier { bytes: bytes.to_vec(), head: heads[0] });
        }
        has_room
    }

    /// The fields of strings, unless their heads would serve better. Packing takes a pass for each
    /// piece, which pays if it saves a word, spares every string its digest and its copy, or is
    /// cheap because all have one length.
    fn packed(&self, tuning: &Tuning) -> Option<PackedString> {
        let longest = self.lead.most;
        let pieces = self.pieces.get(..longest.div_ceil(8) as usize)?;
        let pieces: Vec<_> =
            pieces.iter().map(|seen| seen.bits_field(tuning.gathers_bits)).collect();
        let length = self.lead.and(Seen::of(longest)).range_field(0);
        let room = 8 * pieces.len() as u64;
        let packed = PackedString {
            length,
            pieces,
            longest: if longest > MOST_INLINE as u64 { room } else { room.min(MOST_INLINE as u64) },
            outliers: self.outliers.clone(),
            outlier: BitField {
                mask: (self.outliers.len() as u64 + 1).next_power_of_two() - 1,
                ..BitField::default()
            },
        };
        let are_all_long = self.lead.least > MOST_INLINE as u64;
        (packed.bits() <= 64 || are_all_long || length.mask == 0 && packed.bits() <= 128)
            .then_some(packed)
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
    let mut heads = 0;
    let mut leaf = |(stats, &extra): (&Stats, &u32)| {
        let null = BitField { mask: stats.has_nulls.into(), ..BitField::default() };
        if !stats.is_text {
            let null = words.place(null);
            return LeafLayout {
                null,
                form: Form::Code(words.place(stats.lead.range_field(extra))),
            };
        }
        if let Some(strings) = &stats.numbered {
            let count = strings.numbering.view().len() as u64;
            let mask = low_bits(((count + count / 4).ilog2() + 1 + extra).min(u32::BITS));
            let (null, field) =
                (words.place(null), words.place(BitField { mask, ..BitField::default() }));
            return LeafLayout { null, form: Form::Numbered(field, strings.clone()) };
        }
        let Some(mut packed) = stats.packed(tuning) else {
            heads += 1;
            return LeafLayout { null: BitField::default(), form: Form::Head(heads - 1) };
        };
        for field in packed.pieces.iter_mut().chain([&mut packed.length, &mut packed.outlier]) {
            *field = words.place(*field);
        }
        LeafLayout { null: words.place(null), form: Form::Packed(packed) }
    };
    let leaves = stats.iter().zip(extra).map(&mut leaf).collect();
    let bits: u32 = words.0.iter().sum();
    let field_words = if bits == 0 && heads > 0 { 0 } else { words.0.len() };
    Layout {
        leaves,
        width: field_words + 2 * heads,
        bits: bits + 128 * heads as u32,
        heads,
        head_reader: tuning.heads,
    }
}

/// A layout that can index a table directly is kept tight. In any other, bits that its words have
/// to spare cost nothing, and let ranges grow without a new layout.
pub(super) fn plan(stats: &[Stats], tuning: &Tuning) -> Layout {
    let mut extra = vec![0; stats.len()];
    let mut layout = lay_out(stats, &extra, tuning);
    if layout.bits <= tuning.dense_bits {
        return layout;
    }
    let is_range = |&leaf: &usize| match &stats[leaf] {
        Stats { is_text: true, numbered, .. } => numbered.is_some(),
        Stats { lead, .. } => lead.varying() != 0,
    };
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
