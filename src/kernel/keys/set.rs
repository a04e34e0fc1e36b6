//! Numbers distinct keys in order of arrival.
//!
//! A block is looked up in passes. The first ones have no branches, so their cache misses overlap,
//! and only the keys that they do not settle are then probed one at a time.

use hashbrown::HashTable;

use super::hash::{SEEDS, SPREAD, fold};
use super::{Keys, Planner};
use crate::column::Selection;

/// The number of a key that is not in a set.
pub const ABSENT: u32 = u32::MAX;

/// Slots hold a key's number plus one, so that fresh memory is an empty table.
enum Index {
    /// A slot for every key that the layout can hold.
    Direct(Vec<u32>),
    /// Linear probing, for keys of a few words. hashbrown cannot overlap its misses (`sparse_100k`).
    Flat(Vec<u32>),
    /// Numbers, beside half of their keys' hashes.
    General(HashTable<(u32, u32)>),
}

pub struct KeySet {
    keys: Keys,
    /// Built on the next lookup, if there is one.
    index: Option<Index>,
    /// Layouts of up to this many bits are indexed directly.
    direct_bits: u32,
    expected: usize,
}

macro_rules! by_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            3 => $function::<3>($($argument),*),
            _ => $function::<4>($($argument),*),
        }
    };
}

impl KeySet {
    /// `keys` must be distinct. Room is made for `expected` in all.
    pub fn new(mut keys: Keys, expected: usize) -> Self {
        keys.reserve(expected);
        Self { keys, index: None, direct_bits: 0, expected }
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn into_keys(self) -> Keys {
        self.keys
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.index, Some(Index::Direct(_)))
    }

    pub fn allow_direct(&mut self, bits: u32) {
        if (self.direct_bits + 1..=bits).contains(&self.keys.layout.bits) {
            self.index = None;
        }
        self.direct_bits = self.direct_bits.max(bits);
    }

    pub fn size(&self) -> usize {
        self.keys.size()
            + match &self.index {
                Some(Index::Direct(slots) | Index::Flat(slots)) => size_of_val(slots.as_slice()),
                Some(Index::General(table)) => table.allocation_size(),
                None => 0,
            }
    }

    /// Fills `numbers` for the keys of `probe` from `start` on. A new key is added if `insert`, and
    /// is otherwise [`ABSENT`].
    pub fn lookup(
        &mut self,
        planner: &Planner,
        probe: &Keys,
        start: usize,
        insert: bool,
        numbers: &mut [u32],
    ) {
        if !self.keys.shares_layout(probe) {
            let (mut probe, before) = (
                probe.take(Selection::Run { start, rows: numbers.len() }),
                self.keys.layout.clone(),
            );
            planner.align(&mut self.keys, &mut probe);
            self.index.take_if(|_| !std::sync::Arc::ptr_eq(&before, &self.keys.layout));
            return self.lookup(planner, &probe, 0, insert, numbers);
        }
        let (held, incoming) = (&mut self.keys, if insert { numbers.len() } else { 0 });
        let index = self.index.get_or_insert_with(|| {
            if held.layout.is_general() {
                Index::General(index_general(held, self.expected))
            } else if held.layout.bits <= self.direct_bits {
                let mut slots = vec![0; 1 << held.layout.bits];
                held.words.iter().zip(1..).for_each(|(&key, number)| slots[key as usize] = number);
                Index::Direct(slots)
            } else {
                Index::Flat(Vec::new())
            }
        });
        match index {
            Index::Direct(slots) => {
                lookup_direct(slots, &mut held.words, &probe.words[start..], insert, numbers)
            }
            Index::General(table) => lookup_general(table, held, probe, start, insert, numbers),
            Index::Flat(slots) => {
                let (width, wanted) =
                    (held.layout.width, slots_for(held.len(), incoming, self.expected));
                if slots.len() < wanted {
                    *slots = by_width!(width, index_flat(&held.words, wanted));
                }
                by_width!(
                    width,
                    lookup_flat(
                        slots,
                        &mut held.words,
                        &probe.words[start * width..],
                        insert,
                        numbers
                    )
                );
            }
        }
    }

    /// The number of every key of `probe`, adding those that are new.
    pub fn number_all(&mut self, planner: &Planner, probe: &Keys, block_rows: usize) -> Vec<u32> {
        let mut numbers = vec![0; probe.len()];
        for (block, numbers) in numbers.chunks_mut(block_rows).enumerate() {
            self.lookup(planner, probe, block * block_rows, true, numbers);
        }
        numbers
    }
}

fn lookup_direct(
    slots: &mut [u32],
    held: &mut Vec<u64>,
    probe: &[u64],
    insert: bool,
    numbers: &mut [u32],
) {
    let (mask, mut all) = (slots.len() - 1, 0);
    for (number, &key) in numbers.iter_mut().zip(probe) {
        *number = slots[key as usize & mask].wrapping_sub(1);
        all |= *number;
    }
    if all == ABSENT && insert {
        for (number, &key) in numbers.iter_mut().zip(probe).filter(|(number, _)| **number == ABSENT)
        {
            let slot = &mut slots[key as usize];
            if *slot == 0 {
                held.push(key);
                *slot = held.len() as u32;
            }
            *number = *slot - 1;
        }
    }
}

/// Sparse while the slots fit the cache, as each key that is not in its first slot costs a branch.
fn slots_for(held: usize, incoming: usize, expected: usize) -> usize {
    let sparse = (8 * held).min(1 << 16).max(3 * held.min(1 << 17)).max(2 * held.max(expected));
    sparse.max((held + incoming) * 3 / 2 + 2).next_power_of_two()
}

/// Gives a key's first slot among `slots`, a power of two above one.
#[inline(always)]
fn home<const WIDTH: usize>(slots: usize) -> impl Fn(&[u64; WIDTH]) -> usize {
    let (seeds, shift) = (SEEDS.pieces, 64 - slots.trailing_zeros());
    move |key| {
        let pair = |at: usize| {
            fold(key[at] ^ seeds[at], key.get(at + 1).map_or(SPREAD, |word| word ^ seeds[at + 1]))
        };
        let hash = if WIDTH > 2 { pair(0).wrapping_add(pair(2)) } else { pair(0) };
        (hash.wrapping_mul(SPREAD) >> shift) as usize
    }
}

fn index_flat<const WIDTH: usize>(held: &[u64], size: usize) -> Vec<u32> {
    let (mut slots, home) = (vec![0; size], home::<WIDTH>(size));
    for (key, number) in held.as_chunks::<WIDTH>().0.iter().zip(1..) {
        let mut place = home(key);
        while slots[place] != 0 {
            place = (place + 1) & (size - 1);
        }
        slots[place] = number;
    }
    slots
}

fn lookup_flat<const WIDTH: usize>(
    slots: &mut [u32],
    held: &mut Vec<u64>,
    probe: &[u64],
    insert: bool,
    numbers: &mut [u32],
) {
    let (probe, home, mask) = (
        &probe.as_chunks::<WIDTH>().0[..numbers.len()],
        home::<WIDTH>(slots.len()),
        slots.len() - 1,
    );
    for (number, key) in numbers.iter_mut().zip(probe) {
        *number = slots[home(key) & mask].saturating_sub(1);
    }
    let (mut unsettled, mut count) = (vec![0_u32; numbers.len()], 0);
    let keys = held.as_chunks::<WIDTH>().0;
    for (row, (&number, key)) in numbers.iter().zip(probe).enumerate() {
        unsettled[count] = row as u32;
        count += usize::from(keys.get(number as usize).is_none_or(|held| differ(held, key)));
    }
    for &row in &unsettled[..count] {
        let key = &probe[row as usize];
        let mut place = home(key);
        numbers[row as usize] = loop {
            match slots[place & mask] {
                0 if insert => {
                    held.extend_from_slice(key);
                    slots[place & mask] = (held.len() / WIDTH) as u32;
                    break (held.len() / WIDTH) as u32 - 1;
                }
                0 => break ABSENT,
                slot if !differ(&held.as_chunks().0[slot as usize - 1], key) => break slot - 1,
                _ => place += 1,
            }
        };
    }
}

#[inline(always)]
fn differ<const WIDTH: usize>(a: &[u64; WIDTH], b: &[u64; WIDTH]) -> bool {
    a.iter().zip(b).fold(0, |bits, (a, b)| bits | (a ^ b)) != 0
}

/// Half of a hash, and that half as hashbrown takes it: it reads the low bits and the top seven.
#[inline(always)]
fn halved(hash: u64) -> (u32, u64) {
    (hash as u32, u64::from(hash as u32).wrapping_mul(SPREAD))
}

fn index_general(held: &Keys, expected: usize) -> HashTable<(u32, u32)> {
    let mut table = HashTable::with_capacity(held.len().max(expected));
    for ((half, hash), number) in held.hashes.iter().copied().map(halved).zip(0..) {
        table.insert_unique(hash, (half, number), |&(half, _)| halved(half.into()).1);
    }
    table
}

fn lookup_general(
    table: &mut HashTable<(u32, u32)>,
    held: &mut Keys,
    probe: &Keys,
    start: usize,
    insert: bool,
    numbers: &mut [u32],
) {
    let hashes = probe.hashes[start..].iter().copied().map(halved);
    for (number, (half, hash)) in numbers.iter_mut().zip(hashes.clone()) {
        *number =
            table.find(hash, |&(known, _)| known == half).map_or(ABSENT, |&(_, number)| number);
    }
    for ((number, (half, hash)), row) in numbers.iter_mut().zip(hashes).zip(start..) {
        if (*number == ABSENT && !insert)
            || (*number != ABSENT && held.equal(*number as usize, probe, row))
        {
            continue;
        }
        let is_key = |&(known, number): &(u32, u32)| {
            known == half && held.equal(number as usize, probe, row)
        };
        *number = match table.find(hash, is_key) {
            Some(&(_, number)) => number,
            None if !insert => ABSENT,
            None => {
                let number = held.hashes.len() as u32;
                table.insert_unique(hash, (half, number), |&(half, _)| halved(half.into()).1);
                held.extend(probe, Selection::Run { start: row, rows: 1 });
                number
            }
        };
    }
}
