//! The group of each entry of a dictionary, which spares its rows all but the first lookup.

use std::sync::{Arc, Weak};

use arrow::buffer::NullBuffer;

use super::index::ABSENT;
use super::leaf::{Dictionary, Leaf, Values};
use crate::column::{ScalarColumn, map_unrolled, rows_where};

/// Valid for one table, in which the dictionary is the whole key.
#[derive(Default)]
pub struct EntryGroups {
    dictionary: Weak<Dictionary>,
    /// The group of each entry, and last that of null.
    ids: Vec<u32>,
}

/// Rows of a dictionary array. The index after the last entry stands for null.
pub struct Entries {
    dictionary: Arc<Dictionary>,
    indices: Vec<u64>,
}

impl Entries {
    /// `None` unless the key is one dictionary.
    pub fn of(leaves: &[Leaf], start: usize, rows: usize) -> Option<Self> {
        let [leaf @ Leaf { values: Values::Entries(dictionary, _), .. }] = leaves else {
            return None;
        };
        let mut indices = vec![0; rows];
        leaf.read_indices(start, &leaf.null_rows(start, rows), &mut indices);
        Some(Self { dictionary: dictionary.clone(), indices })
    }

    pub fn select(self, rows: &[u32]) -> Self {
        Self { indices: rows.iter().map(|&row| self.indices[row as usize]).collect(), ..self }
    }

    pub fn leaves_of(&self, rows: &[u32]) -> [Leaf; 1] {
        let indices: Vec<_> = rows.iter().map(|&row| self.indices[row as usize]).collect();
        let null = self.dictionary.entries.rows as u64;
        let nulls = (indices.contains(&null))
            .then(|| indices.iter().map(|&index| index != null).collect::<NullBuffer>());
        let values = Values::Entries(self.dictionary.clone(), ScalarColumn::of_codes(indices));
        [Leaf { rows: rows.len(), nulls, values }]
    }
}

impl EntryGroups {
    /// Fills in the ids that are known, and returns the other rows.
    pub fn recall(&mut self, entries: &Entries, ids: &mut [u32]) -> Vec<u32> {
        if self.dictionary.as_ptr() != Arc::as_ptr(&entries.dictionary) {
            self.dictionary = Arc::downgrade(&entries.dictionary);
            self.ids = vec![ABSENT; entries.dictionary.entries.rows + 1];
        }
        let known = self.ids.as_slice();
        map_unrolled(&entries.indices, ids, |&index| known[index as usize]);
        absent_rows(ids)
    }

    /// Takes the ids that were `found` for the rows that `recall` returned, and fills them in.
    pub fn learn(&mut self, entries: &Entries, rows: &[u32], found: &[u32], ids: &mut [u32]) {
        for (&row, &id) in rows.iter().zip(found) {
            self.ids[entries.indices[row as usize] as usize] = id;
            ids[row as usize] = id;
        }
    }
}

pub fn absent_rows(ids: &[u32]) -> Vec<u32> {
    rows_where(ids, |&id| id == ABSENT)
}
