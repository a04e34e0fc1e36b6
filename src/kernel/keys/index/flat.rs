//! An index with linear probing, for keys of a few words.
//!
//! A branch that the processor guesses wrong costs more than a lookup. Where nearly every key is in
//! its first slot, or is new, keys are simply looked up in turn. Otherwise a block goes through
//! passes with no branches, whose cache misses overlap, and only what those leave unsettled is
//! searched for.
//!
//! Buckets that hold their keys are faster in a loop of their own, but take several times the cache, and
//! a whole run gains nothing by them. Comparing eight tagged slots at once is no faster even in such a loop.

use crate::column::{
    RowList, SEEDS, SPREAD, bits_in_turn, bits_where, fold, map_unrolled, prefetch, vectorized,
};
use crate::kernel::keys::bit_field::low_bits;
use crate::kernel::keys::sequence::differ;

/// The id of a key that is not in a set.
pub const ABSENT: u32 = u32::MAX;

/// Slots a key in a small index, with which one key in sixty is not in its first.
const SPARSE: usize = 32;

/// Keys are looked up in turn while at most one in this many is not in its first slot.
const KEYS_A_STRAY: usize = 16;

#[derive(Default)]
pub(super) struct Flat {
    /// See [`Tuning::roomy_slots`](crate::tuning::Tuning::roomy_slots).
    roomy_slots: usize,
    /// The keys that have been looked up so far. An index earns roomy slots by being used.
    lookups: usize,
    /// The id of a key, or [`ABSENT`].
    slots: Vec<u32>,
    /// Whether many keys of the last block were not in their first slots.
    has_strays: bool,
    /// Whether nearly every key of the last block was new.
    is_filling: bool,
    /// Scratch: the keys of a block that were not in their first slots.
    unsettled: RowList,
}

impl Flat {
    pub fn new(roomy_slots: usize) -> Self {
        Self { roomy_slots, ..Self::default() }
    }

    pub fn size(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    pub fn has_strays(&self) -> bool {
        self.has_strays
    }

    /// As [`KeySet::lookup`](super::KeySet::lookup). `held` will come to about `expected` keys.
    pub fn lookup<const WIDTH: usize>(
        &mut self,
        held: &mut Vec<u64>,
        expected: usize,
        probe: &[u64],
        insert: bool,
        ids: &mut [u32],
    ) {
        let probe = &probe.as_chunks::<WIDTH>().0[..ids.len()];
        self.lookups += probe.len();
        self.make_room::<WIDTH>(held.as_chunks().0, if insert { probe.len() } else { 0 }, expected);
        let before = held.len();
        let strays = vectorized(
            #[inline(always)]
            || match (self.is_filling && insert, !self.has_strays) {
                (true, _) => self.lookup_new(held, probe, ids),
                (false, true) => self.lookup_in_turn(held, probe, insert, ids),
                (false, false) => self.lookup_in_passes(held, probe, insert, ids),
            },
        );
        self.has_strays = KEYS_A_STRAY * strays > probe.len();
        self.is_filling = 8 * (held.len() - before) > 7 * WIDTH * probe.len();
    }

    fn make_room<const WIDTH: usize>(
        &mut self,
        held: &[[u64; WIDTH]],
        incoming: usize,
        expected: usize,
    ) {
        let count = held.len();
        // The larger an index is, the more its cache misses outweigh its branches.
        let sparse = (SPARSE * count).min(self.roomy_slots).min(self.lookups / 4);
        let roomy = sparse.max(3 * count.min(self.roomy_slots));
        let wanted = roomy.max(2 * count.max(expected)).max((count + incoming) * 3 / 2 + 2);
        if self.slots.len() < wanted {
            self.slots = vec![ABSENT; wanted.next_power_of_two()];
            let home = self.home();
            let mask = self.slots.len() - 1;
            for (key, id) in held.iter().zip(0..) {
                let mut place = home(key) as usize;
                while self.slots[place] != ABSENT {
                    place = (place + 1) & mask;
                }
                self.slots[place] = id;
            }
        }
    }

    /// Gives a key's first slot.
    #[inline(always)]
    fn home<const WIDTH: usize>(&self) -> impl Fn(&[u64; WIDTH]) -> u32 + use<WIDTH> {
        let seeds = SEEDS.index;
        let shift = 64 - self.slots.len().ilog2();
        move |key| {
            let pair = |at: usize| {
                fold(
                    key[at] ^ seeds[at],
                    key.get(at + 1).map_or(SPREAD, |word| word ^ seeds[at + 1]),
                )
            };
            let hash = if WIDTH > 2 { pair(0).wrapping_add(pair(2)) } else { pair(0) };
            (hash.wrapping_mul(SPREAD) >> shift) as u32
        }
    }

    /// Looks keys up one after another. Like the other two ways, it counts the keys that were not
    /// in their first slots.
    #[inline(always)]
    fn lookup_in_turn<const WIDTH: usize>(
        &mut self,
        held: &mut Vec<u64>,
        probe: &[[u64; WIDTH]],
        insert: bool,
        ids: &mut [u32],
    ) -> usize {
        let home = self.home();
        let slots = self.slots.as_mut_slice();
        let mut row = 0;
        let mut strays = 0;
        loop {
            let keys = held.as_chunks::<WIDTH>().0;
            let rounds = probe[row..].as_chunks::<4>().0.iter();
            'at_home: for (four, ids) in rounds.zip(ids[row..].as_chunks_mut::<4>().0) {
                for place in 0..4 {
                    ids[place] = slots[home(&four[place]) as usize];
                    if keys.get(ids[place] as usize).is_none_or(|key| differ(key, &four[place])) {
                        row += place;
                        break 'at_home;
                    }
                }
                row += 4;
            }
            let Some(key) = probe.get(row) else { return strays };
            ids[row] = search(slots, held, key, home(key), insert);
            row += 1;
            strays += 1;
        }
    }

    /// Looks up keys that are expected to be new.
    #[inline(always)]
    fn lookup_new<const WIDTH: usize>(
        &mut self,
        held: &mut Vec<u64>,
        probe: &[[u64; WIDTH]],
        ids: &mut [u32],
    ) -> usize {
        const AHEAD: usize = 24;
        let home = self.home();
        let slots = self.slots.as_mut_slice();
        map_unrolled(probe, ids, &home);
        for (row, key) in probe.iter().enumerate() {
            if let Some(&home) = ids.get(row + AHEAD) {
                prefetch(slots, home as usize);
            }
            ids[row] = search(slots, held, key, ids[row], true);
        }
        probe.len()
    }

    #[inline(always)]
    fn lookup_in_passes<const WIDTH: usize>(
        &mut self,
        held: &mut Vec<u64>,
        probe: &[[u64; WIDTH]],
        insert: bool,
        ids: &mut [u32],
    ) -> usize {
        let home = self.home();
        let slots = self.slots.as_mut_slice();
        let keys = held.as_chunks::<WIDTH>().0;
        map_unrolled(probe, ids, |key| {
            let home = home(key);
            prefetch(slots, home as usize);
            home
        });
        for id in ids.iter_mut() {
            *id = slots[*id as usize];
            prefetch(keys, keys.len().min(*id as usize));
        }
        self.unsettled.clear();
        let mut strays = 0;
        for (part, (ids, probe)) in ids.chunks(64).zip(probe.chunks(64)).enumerate() {
            let empty = bits_where(ids, |&id| id == ABSENT);
            let wrong = match held.as_chunks().0 {
                keys @ [_, ..] if empty != u64::MAX => mismatches(keys, ids, probe),
                _ => low_bits(ids.len() as u32),
            };
            strays += wrong.count_ones() as usize;
            self.unsettled.add(64 * part as u32, if insert { wrong } else { wrong & !empty });
        }
        for &row in self.unsettled.rows() {
            let key = &probe[row as usize];
            ids[row as usize] = search(slots, held, key, home(key), insert);
        }
        strays
    }

    /// Finds a key that shares its words with another, of the block that was last looked up. If it
    /// is not there, `new_id` takes its place.
    pub fn search_where<const WIDTH: usize>(
        &mut self,
        key: &[u64; WIDTH],
        new_id: u32,
        is_key: impl Fn(u32) -> bool,
    ) -> u32 {
        let mut place = self.home()(key) as usize;
        while self.slots[place] != ABSENT {
            if is_key(self.slots[place]) {
                return self.slots[place];
            }
            place = (place + 1) & (self.slots.len() - 1);
        }
        self.slots[place] = new_id;
        new_id
    }
}

/// Finds or adds one key, from its first slot on.
#[inline(always)]
fn search<const WIDTH: usize>(
    slots: &mut [u32],
    held: &mut Vec<u64>,
    key: &[u64; WIDTH],
    home: u32,
    insert: bool,
) -> u32 {
    let mut place = home as usize;
    loop {
        match slots[place] {
            ABSENT if insert => {
                let id = (held.len() / WIDTH) as u32;
                slots[place] = id;
                held.extend_from_slice(key);
                return id;
            }
            ABSENT => return ABSENT,
            id if !differ(&held.as_chunks::<WIDTH>().0[id as usize], key) => return id,
            _ => place = (place + 1) & (slots.len() - 1),
        }
    }
}

/// A bit for each key of `probe` that is not the held key of its id. An empty slot's id
/// is read as the last key's, which differs, as a held key's first slot is never empty.
#[inline(always)]
fn mismatches<const WIDTH: usize>(
    held: &[[u64; WIDTH]],
    ids: &[u32],
    probe: &[[u64; WIDTH]],
) -> u64 {
    let last = held.len() - 1;
    bits_in_turn(ids.iter().zip(probe).map(|(&id, key)| differ(&held[last.min(id as usize)], key)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// Random questions are too small to crowd an index, so this one is made to expect many keys.
    fn agrees_with_a_map<const WIDTH: usize>(seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let expected = rng.choice([0, 40]).unwrap();
        let keys = rng.choice([3, 60, 9000]).unwrap();
        let mut flat = Flat::new(1 << 17);
        let mut held = Vec::new();
        let mut known = HashMap::new();
        for _ in 0..40 {
            let hot = rng.choice([0.0, 0.9]).unwrap();
            let insert = rng.u8(..3) > 0;
            let mut probe = vec![[7; WIDTH]; rng.usize(1..700)];
            for key in &mut probe {
                key[rng.usize(..WIDTH)] = if rng.f64() < hot { 7 } else { rng.u64(..keys) };
            }
            let mut ids = vec![0; probe.len()];
            flat.lookup::<WIDTH>(&mut held, expected, probe.as_flattened(), insert, &mut ids);
            for (key, id) in probe.iter().zip(ids) {
                if insert {
                    known.entry(*key).or_insert(id);
                    assert_eq!(held.as_chunks().0[id as usize], *key);
                }
                assert_eq!(id, known.get(key).copied().unwrap_or(ABSENT));
            }
            assert_eq!(held.len(), WIDTH * known.len());
        }
    }

    #[test]
    fn every_way_of_looking_up_agrees_with_a_map() {
        for seed in 0..12 {
            agrees_with_a_map::<1>(seed);
            agrees_with_a_map::<2>(seed);
            agrees_with_a_map::<3>(seed);
            agrees_with_a_map::<4>(seed);
        }
    }
}
