//! Gives distinct keys their group ids, in order of arrival.

use hashbrown::HashTable;

use super::flat::{ABSENT, Flat};
use crate::column::{Selection, map_unrolled, prefetch};
use crate::kernel::keys::encoder::KeyEncoder;
use crate::kernel::keys::hash::SPREAD;
use crate::kernel::keys::sequence::Keys;

enum Index {
    /// A slot for every key that the layout can hold. Ids are one up, so fresh memory is empty.
    Direct(Vec<u32>),
    /// For keys of a few words, since hashbrown cannot overlap its misses.
    Flat(Flat),
    /// Ids, beside half of their keys' hashes.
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
                Some(Index::Direct(slots)) => size_of_val(slots.as_slice()),
                Some(Index::Flat(flat)) => flat.size(),
                Some(Index::General(table)) => table.allocation_size(),
                None => 0,
            }
    }

    /// Fills `ids` for the keys of `probe` from `start` on. A new key is added if `insert`, and
    /// is otherwise [`ABSENT`].
    pub fn lookup(
        &mut self,
        encoder: &KeyEncoder,
        probe: &Keys,
        start: usize,
        insert: bool,
        ids: &mut [u32],
    ) {
        if !self.keys.shares_layout(probe) {
            let mut probe = probe.take(Selection::Run { start, rows: ids.len() });
            let before = self.keys.layout.clone();
            encoder.align(&mut self.keys, &mut probe);
            self.index.take_if(|_| !std::sync::Arc::ptr_eq(&before, &self.keys.layout));
            return self.lookup(encoder, &probe, 0, insert, ids);
        }
        let held = &mut self.keys;
        let index = self.index.get_or_insert_with(|| {
            if held.layout.is_general() {
                Index::General(index_general(held, self.expected))
            } else if held.layout.bits <= self.direct_bits {
                let mut slots = vec![0; 1 << held.layout.bits];
                held.words.iter().zip(1..).for_each(|(&key, id)| slots[key as usize] = id);
                Index::Direct(slots)
            } else {
                Index::Flat(Flat::default())
            }
        });
        match index {
            Index::Direct(slots) => {
                lookup_direct(slots, &mut held.words, &probe.words[start..], insert, ids)
            }
            Index::General(table) => lookup_general(table, held, probe, start, insert, ids),
            Index::Flat(flat) => {
                let lookup = match held.layout.width {
                    1 => Flat::lookup::<1>,
                    2 => Flat::lookup::<2>,
                    3 => Flat::lookup::<3>,
                    _ => Flat::lookup::<4>,
                };
                let probe = &probe.words[start * held.layout.width..];
                lookup(flat, &mut held.words, self.expected, probe, insert, ids);
            }
        }
    }

    /// The id of every key of `probe`, adding those that are new.
    pub fn ids_of_all(
        &mut self,
        encoder: &KeyEncoder,
        probe: &Keys,
        block_rows: usize,
    ) -> Vec<u32> {
        let mut ids = vec![0; probe.len()];
        for (block, ids) in ids.chunks_mut(block_rows).enumerate() {
            self.lookup(encoder, probe, block * block_rows, true, ids);
        }
        ids
    }
}

fn lookup_direct(
    slots: &mut [u32],
    held: &mut Vec<u64>,
    probe: &[u64],
    insert: bool,
    ids: &mut [u32],
) {
    map_unrolled(probe, ids, |&key| slots[key as usize]);
    let all = ids.iter_mut().fold(0, |all, id| {
        *id = id.wrapping_sub(1);
        all | *id
    });
    if all == ABSENT && insert {
        for (id, &key) in ids.iter_mut().zip(probe).filter(|(id, _)| **id == ABSENT) {
            let slot = &mut slots[key as usize];
            if *slot == 0 {
                held.push(key);
                *slot = held.len() as u32;
            }
            *id = *slot - 1;
        }
    }
}

/// Half of a hash, and that half as hashbrown takes it: it reads the low bits and the top seven.
#[inline(always)]
fn halved(hash: u64) -> (u32, u64) {
    (hash as u32, u64::from(hash as u32).wrapping_mul(SPREAD))
}

fn index_general(held: &Keys, expected: usize) -> HashTable<(u32, u32)> {
    let mut table = HashTable::with_capacity(held.len().max(expected));
    for ((half, hash), id) in held.hashes.iter().copied().map(halved).zip(0..) {
        table.insert_unique(hash, (half, id), |&(half, _)| halved(half.into()).1);
    }
    table
}

fn lookup_general(
    table: &mut HashTable<(u32, u32)>,
    held: &mut Keys,
    probe: &Keys,
    start: usize,
    insert: bool,
    ids: &mut [u32],
) {
    let hashes = probe.hashes[start..].iter().copied().map(halved);
    // Searches branch too much for their cache misses to overlap, so their buckets are fetched first.
    for (_, hash) in hashes.clone().take(ids.len()) {
        let bucket = table.get_bucket(hash as usize & (table.num_buckets() - 1));
        prefetch(std::slice::from_ref(bucket.unwrap_or(&(0, 0))), 0);
    }
    for (id, (half, hash)) in ids.iter_mut().zip(hashes.clone()) {
        *id = table.find(hash, |&(known, _)| known == half).map_or(ABSENT, |&(_, id)| id);
        if let Some(strings) = held.strings.first() {
            prefetch(&strings.offsets, strings.offsets.len().min(*id as usize));
        }
    }
    held.strings.iter().for_each(|strings| strings.prefetch(ids));
    for ((id, (half, hash)), row) in ids.iter_mut().zip(hashes).zip(start..) {
        if (*id == ABSENT && !insert) || (*id != ABSENT && held.equal(*id as usize, probe, row)) {
            continue;
        }
        let is_key =
            |&(known, id): &(u32, u32)| known == half && held.equal(id as usize, probe, row);
        *id = match table.find(hash, is_key) {
            Some(&(_, id)) => id,
            None if !insert => ABSENT,
            None => {
                let id = held.hashes.len() as u32;
                table.insert_unique(hash, (half, id), |&(half, _)| halved(half.into()).1);
                held.extend(probe, Selection::Run { start: row, rows: 1 });
                id
            }
        };
    }
}
