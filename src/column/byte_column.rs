//! Reading a column of byte strings where it lies.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::{BinaryViewArray, ByteView, FixedSizeBinaryArray, LargeBinaryArray};
use arrow::buffer::{Buffer, OffsetBuffer};

use super::selection::Selection;
use super::simd::read_ahead;

/// One byte string a row, in whichever form needed no copy. Nulls are the caller's concern.
#[derive(Clone)]
pub enum ByteColumn {
    Short(OffsetBuffer<i32>, Buffer),
    Long(OffsetBuffer<i64>, Buffer),
    Views(BinaryViewArray),
    Fixed(FixedSizeBinaryArray),
}

impl From<LargeBinaryArray> for ByteColumn {
    fn from(strings: LargeBinaryArray) -> Self {
        let (offsets, data, _) = strings.into_parts();
        Self::Long(offsets, data)
    }
}

/// A string at the start of `rest`, which runs on to the end of the string's buffer.
///
/// A load of fixed size is cheaper than a branch on the length. It may read past the string if
/// `rest` has the bytes, which it does for all but a buffer's last few strings.
#[derive(Clone, Copy)]
pub struct Padded<'a> {
    pub rest: &'a [u8],
    pub len: usize,
}

impl<'a> Padded<'a> {
    #[inline(always)]
    pub fn between<O: Into<i64>>(data: &'a [u8], from: O, to: O) -> Self {
        let from = from.into() as usize;
        Self { rest: &data[from..], len: to.into() as usize - from }
    }

    /// The string's bytes. What lies under a null need not be a string at all, and is then read as
    /// empty.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        self.rest.get(..self.len).unwrap_or_default()
    }

    /// Eight bytes of `rest` from `at` on, little-endian, with zeros past its end.
    #[inline(always)]
    pub fn word(self, at: usize) -> u64 {
        #[cold]
        fn at_the_end(rest: &[u8], at: usize) -> u64 {
            rest.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
        }
        match self.rest.get(at..at + 8).and_then(<[u8]>::as_array) {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => at_the_end(self.rest, at),
        }
    }

    /// The string's first eight bytes, little-endian, with zeros past its end.
    #[inline(always)]
    pub fn first_word(self) -> u64 {
        self.word(0) & FIRST_BYTES[self.len.min(8)]
    }

    /// The string without its first `count` bytes.
    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        Self {
            rest: self.rest.get(count..).unwrap_or_default(),
            len: self.len.saturating_sub(count),
        }
    }

    #[inline(always)]
    pub fn append_to(self, out: &mut Vec<u8>) {
        match self.rest.first_chunk::<{ Padded::PADDING }>() {
            Some(chunk) if self.len <= Self::PADDING => {
                let end = out.len() + self.len;
                out.extend_from_slice(chunk);
                out.truncate(end);
            }
            _ => out.extend_from_slice(self.bytes()),
        }
    }

    /// The room that [`append_to`](Padded::append_to) wants beyond a string's own.
    pub const PADDING: usize = 64;
}

/// Keeps the first `n` bytes of a word, at index `n`.
static FIRST_BYTES: [u64; 9] = {
    let mut masks = [u64::MAX; 9];
    let mut n = 0;
    while n < 8 {
        masks[n] = (1 << (8 * n)) - 1;
        n += 1;
    }
    masks
};

/// A view holds a string of up to this many bytes itself, after its length.
const MOST_IN_VIEW: usize = 12;

impl ByteColumn {
    #[inline(always)]
    pub fn value(&self, row: usize) -> &[u8] {
        self.padded(row).bytes()
    }

    #[inline(always)]
    pub fn padded(&self, row: usize) -> Padded<'_> {
        match self {
            Self::Short(ends, data) => Padded::between(data, ends[row], ends[row + 1]),
            Self::Long(ends, data) => Padded::between(data, ends[row], ends[row + 1]),
            Self::Views(views) => viewed(views, row),
            Self::Fixed(fixed) => {
                let len = fixed.value_length() as usize;
                Padded { rest: &fixed.value_data()[row * len..], len }
            }
        }
    }

    /// One buffer, and where in it the strings of some rows lie. Views have several, so theirs are copied.
    pub fn spans(&self, rows: impl Iterator<Item = usize>) -> (Buffer, Vec<Range<usize>>) {
        fn between<O: Copy + Into<i64>>(
            ends: &[O],
            rows: impl Iterator<Item = usize>,
        ) -> Vec<Range<usize>> {
            rows.map(move |row| ends[row].into() as usize..ends[row + 1].into() as usize).collect()
        }
        match self {
            Self::Short(ends, data) => (data.clone(), between(ends, rows)),
            Self::Long(ends, data) => (data.clone(), between(ends, rows)),
            Self::Fixed(fixed) => {
                let len = fixed.value_length() as usize;
                (fixed.values().clone(), rows.map(|row| row * len..(row + 1) * len).collect())
            }
            Self::Views(views) => {
                let mut bytes = Vec::with_capacity(Padded::PADDING * rows.size_hint().0);
                let copy = |row| {
                    let start = bytes.len();
                    viewed(views, row).append_to(&mut bytes);
                    start..bytes.len()
                };
                let spans = rows.map(copy).collect();
                (bytes.into(), spans)
            }
        }
    }

    /// Makes `out` the [first word](Padded::first_word) from byte `at` on of each string from `start`
    /// on, for as many as need no care for the end of their buffer.
    pub fn read_words(&self, at: usize, start: usize, out: &mut [u64]) -> usize {
        fn read<O: Copy + Into<i64>>(ends: &[O], data: &[u8], at: usize, out: &mut [u64]) -> usize {
            let Some(last) = data.len().checked_sub(8) else { return 0 };
            let mut from = ends[0].into() as usize;
            for (done, (out, &to)) in out.iter_mut().zip(&ends[1..]).enumerate() {
                let (place, to) = (from + at, to.into() as usize);
                if place > last {
                    return done;
                }
                read_ahead(data, place);
                let word = u64::from_le_bytes(*data[place..].first_chunk().expect("just checked"));
                *out = word & FIRST_BYTES[to.saturating_sub(place).min(8)];
                from = to;
            }
            out.len()
        }
        match self {
            Self::Short(ends, data) => read(&ends[start..], data, at, out),
            Self::Long(ends, data) => read(&ends[start..], data, at, out),
            Self::Views(_) | Self::Fixed(_) => 0,
        }
    }

    /// Calls `visit` on each of `out` with the string of its selected row.
    #[inline(always)]
    pub fn zip<'a, T>(
        &'a self,
        rows: Selection<'_>,
        out: impl Iterator<Item = T>,
        mut visit: impl FnMut(T, Padded<'a>),
    ) {
        #[inline(always)]
        fn in_turn<'a, O: Copy + Into<i64>, T>(
            ends: &[O],
            data: &'a [u8],
            out: impl Iterator<Item = T>,
            mut visit: impl FnMut(T, Padded<'a>),
        ) {
            for (out, (&from, &to)) in out.zip(ends.iter().zip(&ends[1..])) {
                read_ahead(data, from.into() as usize);
                visit(out, Padded::between(data, from, to));
            }
        }
        #[inline(always)]
        fn listed<'a, O: Copy + Into<i64>, T>(
            ends: &[O],
            data: &'a [u8],
            rows: &[u32],
            out: impl Iterator<Item = T>,
            mut visit: impl FnMut(T, Padded<'a>),
        ) {
            for (out, &row) in out.zip(rows) {
                let [from, to] = *ends[row as usize..].first_chunk().expect("it is a row");
                read_ahead(data, from.into() as usize);
                visit(out, Padded::between(data, from, to));
            }
        }
        match (self, rows) {
            (Self::Short(ends, data), Selection::Run { start, rows }) => {
                in_turn(&ends[start..=start + rows], data, out, visit)
            }
            (Self::Long(ends, data), Selection::Run { start, rows }) => {
                in_turn(&ends[start..=start + rows], data, out, visit)
            }
            (Self::Short(ends, data), Selection::Listed(rows)) => {
                listed(ends, data, rows, out, visit)
            }
            (Self::Long(ends, data), Selection::Listed(rows)) => {
                listed(ends, data, rows, out, visit)
            }
            _ => {
                for (out, place) in out.zip(0..rows.len()) {
                    visit(out, self.padded(rows.row(place)));
                }
            }
        }
    }
}

/// Short and long strings are mixed in any order, so this chooses between them without a branch.
#[inline(always)]
fn viewed(array: &BinaryViewArray, row: usize) -> Padded<'_> {
    let view = ByteView::from(array.views()[row]);
    let len = view.length as usize;
    let is_in_view = len <= MOST_IN_VIEW;
    let buffer = select_unpredictable(is_in_view, 0, view.buffer_index as usize);
    let buffer = array.data_buffers().get(buffer).map_or(&[][..], Buffer::as_slice);
    let data = select_unpredictable(is_in_view, array.views().inner().as_slice(), buffer);
    let start = select_unpredictable(is_in_view, 16 * row + 4, view.offset as usize);
    Padded { rest: data.get(start..).unwrap_or_default(), len }
}
