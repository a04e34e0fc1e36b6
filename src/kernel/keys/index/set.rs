//! Gives distinct keys their group ids, in order of arrival.

use std::ops::Range;

use super::flat::ABSENT;
use super::hashed::Hashed;
use crate::column::{Selection, map_unrolled};
use crate::kernel::keys::encoder::KeyEncoder;
use crate::kernel::keys::sequence::Keys;

enum Index {
    /// A slot for every key that the layout can hold. Ids are one up, so fresh memory is empty.
    Direct(Vec<u32>),
    Hashed(Hashed),
}

pub struct KeySet {
    keys: Keys,
    /// Built on the next lookup, if there is one.
    index: Option<Index>,
    /// Layouts of up to this many bits are indexed directly.
    direct_bits: u32,
    expected: usize,
    may_repeat: bool,
}

impl KeySet {
    /// `keys` must be distinct. Room is made for `expected` in all.
    pub fn new(mut keys: Keys, expected: usize) -> Self {
        keys.reserve(expected);
        Self { keys, index: None, direct_bits: 0, expected, may_repeat: false }
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn into_keys(self) -> Keys {
        self.keys
    }

    pub fn may_repeat(&self) -> bool {
        self.may_repeat
    }

    /// Gives each key a new id, known or not. There must be no lookup after this.
    pub fn append(&mut self, encoder: &KeyEncoder, keys: &Keys, rows: Selection<'_>) -> Range<u32> {
        let first = self.keys.len() as u32;
        self.may_repeat = true;
        encoder.append(&mut self.keys, keys, rows);
        first..self.keys.len() as u32
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.index, Some(Index::Direct(_)))
    }

    /// Whether a lookup now costs about as little as comparing a key with the one before.
    pub fn is_quick(&self) -> bool {
        match &self.index {
            Some(Index::Hashed(hashed)) => self.keys.layout.width == 1 && !hashed.has_strays(),
            other => other.is_some(),
        }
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
                Some(Index::Hashed(hashed)) => hashed.size(),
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
            if held.layout.bits <= self.direct_bits {
                let mut slots = vec![0; 1 << held.layout.bits];
                held.words.iter().zip(1..).for_each(|(&key, id)| slots[key as usize] = id);
                Index::Direct(slots)
            } else {
                Index::Hashed(Hashed::new(held, self.expected, encoder.tuning.roomy_slots))
            }
        });
        match index {
            Index::Direct(slots) => {
                lookup_direct(slots, &mut held.words, &probe.words[start..], insert, ids)
            }
            Index::Hashed(hashed) => hashed.lookup(held, probe, start, insert, ids),
        }
    }

    /// The id of every key of `probe`, adding those that are new.
    pub fn ids_of_all(&mut self, encoder: &KeyEncoder, probe: &Keys) -> Vec<u32> {
        let block_rows = encoder.tuning.block_rows;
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
