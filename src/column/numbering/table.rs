//! The strings that have numbers, and their index. Any thread reads a [`View`] while one adds to the
//! [`Table`].
//!
//! An *entry* is a string's length, its number and its bytes. A *slot* has the place of an entry and a
//! *tag*, some bits of its hash, so that a search reads hardly any entry but the one that it wants.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow::array::LargeBinaryArray;
use arrow::buffer::{NullBuffer, OffsetBuffer};

use super::windows::{HASHER, WIDEST, Window};
use crate::column::append_only::{AppendOnly, Prefix};
use crate::column::byte_column::Padded;
use crate::column::lanes::{Portable, Stretches};
use crate::column::simd::prefetch;

pub const HEADER: usize = 8;
/// The most bytes of entries that a slot can address. A slot's higher bits are its tag.
pub const MOST_BYTES: usize = 1 << 27;
const TAG: u32 = !(MOST_BYTES as u32 - 1);
/// An empty slot. No entry starts at 0, and the bytes there read as a length that no string has.
const EMPTY: u32 = 0;

/// A small index has this many slots a string, so that nearly all are in their first.
const SPARSE: usize = 16;
const MOST_SPARSE_SLOTS: usize = 1 << 17;
const AHEAD: usize = 16;

/// Where a string's bytes start among the entries, and its length.
type Span = [u32; 2];

/// The slots and entries that a lookup reads.
#[derive(Clone, Copy)]
pub struct Index<'a> {
    slots: &'a [AtomicU32],
    pub entries: &'a [u8],
}

impl<'a> Index<'a> {
    /// Gives the length, the number and a window on the bytes of the entry that starts somewhere, unless
    /// the entry was added after this view was taken.
    #[inline(always)]
    pub fn entries<const N: usize>(self) -> impl Fn(usize) -> Option<(u32, u32, &'a Window<N>)> {
        let padded = "entries are padded";
        let windows = Stretches::new(&self.entries[HEADER..]).expect(padded);
        let headers =
            Stretches::<2, 4>::new(&self.entries[..windows.last() + HEADER]).expect(padded);
        #[inline(always)]
        move |start| {
            let [length, number] = (start <= windows.last()).then(|| *headers.at(start))?;
            Some((u32::from_ne_bytes(length), u32::from_ne_bytes(number), windows.at(start)))
        }
    }

    #[inline(always)]
    fn home(self, hash: u32) -> usize {
        hash as usize & (self.slots.len() - 1)
    }

    #[inline(always)]
    fn slot(self, place: usize) -> u32 {
        let mask = self.slots.len().checked_sub(1).expect("there are some");
        self.slots[place & mask].load(Relaxed)
    }

    #[inline(always)]
    pub fn prefetch_slot(self, hash: u32) {
        prefetch(self.slots, self.home(hash));
    }

    /// Where the entry of a hash's first slot starts.
    #[inline(always)]
    pub fn first_guess(self, hash: u32) -> usize {
        start_of(self.slot(hash as usize))
    }

    /// Where the likelier entry of a hash's first two slots starts, going by their tags.
    #[inline(always)]
    pub fn better_guess(self, hash: u32) -> usize {
        let [first, second] = [0, 1].map(|step| self.slot(hash as usize + step));
        start_of(std::hint::select_unpredictable((first ^ hash) & TAG == 0, first, second))
    }

    /// The length and the number that an entry begins with.
    #[inline(always)]
    fn header(entry: &[u8]) -> Option<(u32, u32)> {
        let [length, number] = *entry.as_chunks().0.first_chunk()?;
        Some((u32::from_ne_bytes(length), u32::from_ne_bytes(number)))
    }

    /// A string's number, or the empty slot that it would take. A slot that was filled after these
    /// entries were written counts as another string's.
    #[inline(always)]
    pub fn search(self, hash: u32, string: &[u8]) -> Result<u32, usize> {
        let mut place = self.home(hash);
        loop {
            let slot = self.slot(place);
            if slot == EMPTY {
                return Err(place & (self.slots.len() - 1));
            }
            if (slot ^ hash) & TAG == 0
                && let Some(entry) = self.entries.get(start_of(slot)..)
                && let Some((length, number)) = Self::header(entry)
                && entry[HEADER..].get(..length as usize) == Some(string)
            {
                return Ok(number);
            }
            place += 1;
        }
    }
}

#[inline(always)]
fn start_of(slot: u32) -> usize {
    (slot & !TAG) as usize
}

#[inline(always)]
fn slot_for(start: usize, hash: u32) -> u32 {
    start as u32 | hash & TAG
}

/// The strings that a table had at some time.
pub struct View {
    slots: Arc<[AtomicU32]>,
    entries: Prefix<u8>,
    spans: Prefix<Span>,
    pub longest: usize,
}

impl View {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn index(&self) -> Index<'_> {
        Index { slots: &self.slots, entries: &self.entries }
    }

    #[inline(always)]
    pub fn length_of(&self, number: u32) -> usize {
        self.spans[number as usize][1] as usize
    }

    /// The strings of some numbers.
    pub fn spell(&self, numbers: &[u32], nulls: Option<NullBuffer>) -> LargeBinaryArray {
        let (all, entries) = (&self.spans[..], &self.entries[..]);
        let spans: Vec<_> = numbers.iter().map(|&number| all[number as usize]).collect();
        let offsets = OffsetBuffer::<i64>::from_lengths(spans.iter().map(|span| span[1] as usize));
        let mut bytes = Vec::with_capacity(offsets.last() as usize + Padded::PADDING);
        for (place, &[start, length]) in spans.iter().enumerate() {
            if let Some(&[start, _]) = spans.get(place + AHEAD) {
                prefetch(entries, start as usize);
                prefetch(entries, start as usize + 63);
            }
            Padded { rest: &entries[start as usize..], len: length as usize }.append_to(&mut bytes);
        }
        LargeBinaryArray::new(offsets, bytes.into(), nulls)
    }
}

pub struct Table {
    slots: Arc<[AtomicU32]>,
    entries: AppendOnly<u8>,
    spans: AppendOnly<Span>,
    /// The hash of each string, kept for when the index grows.
    hashes: Vec<u32>,
    longest: usize,
}

impl Table {
    /// A table that has only the empty string, whose number is 0.
    pub fn new(hash_mask: u32) -> Self {
        let (slots, entries, spans, hashes) = Default::default();
        let mut table = Self { slots, entries, spans, hashes, longest: 0 };
        table.entries.extend(&[u8::MAX; HEADER]);
        table.make_room(1);
        table.add(HASHER.hash(Portable, &[], 0) & hash_mask, &[]);
        table
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// About the bytes that a string of some length takes.
    pub fn size_for(length: usize) -> usize {
        HEADER + length + size_of::<Span>() + 5 * size_of::<u32>()
    }

    pub fn size(&self) -> usize {
        self.entries.len() + size_of_val(&*self.spans) + 4 * (self.slots.len() + self.hashes.len())
    }

    pub fn index(&self) -> Index<'_> {
        Index { slots: &self.slots, entries: &self.entries }
    }

    /// Grows the index, if it must, to take `incoming` more strings.
    pub fn make_room(&mut self, incoming: usize) {
        let count = self.len() + incoming;
        if self.slots.len() >= (SPARSE * self.len()).min(MOST_SPARSE_SLOTS).max(5 * count / 2) {
            return;
        }
        let slots = (2 * SPARSE * self.len()).min(MOST_SPARSE_SLOTS).max(5 * count);
        self.slots = (0..slots.next_power_of_two()).map(|_| AtomicU32::new(EMPTY)).collect();
        let index = self.index();
        for (number, (&hash, &[start, _])) in self.hashes.iter().zip(self.spans.iter()).enumerate()
        {
            self.hashes.get(number + AHEAD).into_iter().for_each(|&hash| index.prefetch_slot(hash));
            let mut place = index.home(hash);
            while index.slot(place) != EMPTY {
                place = (place + 1) & (self.slots.len() - 1);
            }
            self.slots[place].store(slot_for(start as usize - HEADER, hash), Relaxed);
        }
    }

    /// Gives a string's number, which is the next if it has none yet.
    #[inline(always)]
    pub fn add(&mut self, hash: u32, string: &[u8]) -> u32 {
        self.index().search(hash, string).unwrap_or_else(|place| {
            let (start, number, length) = (self.entries.len(), self.len() as u32, string.len());
            self.entries.extend([length as u32, number].map(u32::to_ne_bytes).as_flattened());
            self.entries.extend(string);
            self.spans.extend(&[[(start + HEADER) as u32, length as u32]]);
            self.hashes.push(hash);
            self.longest = self.longest.max(length);
            self.slots[place].store(slot_for(start, hash), Relaxed);
            number
        })
    }

    /// The entries are padded, so that a window on the last has only bytes that stay as they are.
    pub fn view(&mut self) -> View {
        self.entries.extend(&[0; WIDEST]);
        View {
            slots: self.slots.clone(),
            entries: self.entries.prefix(),
            spans: self.spans.prefix(),
            longest: self.longest,
        }
    }
}
