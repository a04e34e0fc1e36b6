//! The slots of each key's sessions, which do not overlap.
//!
//! Most keys have one at a time. That one is found by the key's id, and only the others by a search.

use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Live {
    by_key: Vec<Option<u32>>,
    /// A key's further sessions, by key and start.
    others: BTreeMap<(u32, i64), u32>,
    len: usize,
}

impl Live {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn slots(&self) -> impl Iterator<Item = u32> {
        self.by_key.iter().flatten().chain(self.others.values()).copied()
    }

    pub fn insert(&mut self, key: u32, start: i64, slot: u32) {
        self.by_key.resize(self.by_key.len().max(key as usize + 1), None);
        match &mut self.by_key[key as usize] {
            Some(_) => _ = self.others.insert((key, start), slot),
            none => *none = Some(slot),
        }
        self.len += 1;
    }

    pub fn remove(&mut self, key: u32, start: i64, slot: u32) {
        if self.by_key[key as usize].take_if(|own| *own == slot).is_none() {
            self.others.remove(&(key, start));
        }
        self.len -= 1;
    }

    /// If any of a key's sessions overlaps one that ends at `end`, one of these does.
    pub fn candidates(&self, key: u32, end: i64) -> impl Iterator<Item = u32> {
        let last_before = self.others.range((key, i64::MIN)..(key, end)).next_back();
        let own = self.by_key.get(key as usize).copied().flatten();
        own.into_iter().chain(last_before.map(|(_, &slot)| slot))
    }
}
