//! Distinct values of any other type, as byte strings. A record is a string's head, and for a long
//! one then its bytes, with zeros up to a whole word. So equal strings have equal records.

use std::borrow::Cow;

use arrow::array::ArrayRef;

use super::set::{Records, Set, Values, for_each_set};
use crate::aggregate::block::Block;
use crate::aggregate::recent::Recent;
use crate::aggregate::values::{Strings, ValueForm};
use crate::column::{ByteColumn, HeadReader, SEEDS, SPREAD, fold, head_length, is_long};
use crate::error::Result;

pub struct DistinctStrings(pub Strings, pub HeadReader);

impl Values for DistinctStrings {
    type Form = Strings;

    const LEAST_WORDS: usize = 2;
    const LEAST_SETTLED: usize = 128;

    fn form(&self) -> &Strings {
        &self.0
    }

    fn insert(
        &self,
        sets: &mut [Set<Self>],
        block: &Block<'_>,
        column: &ByteColumn,
        recent: &mut Recent,
        unsharded: usize,
    ) {
        let (heads, long) = self.1.read(column, block.rows);
        // A digest does not prove two long strings equal, but the same origin in one block does.
        let mut proofs = Cow::Borrowed(&heads[..]);
        if !long.rows.is_empty() {
            let proofs = proofs.to_mut();
            for &row in &long.rows {
                proofs[row as usize] =
                    [long.origins[row as usize] as u64, 1 << 63 | recent.rows as u64];
            }
        }
        let places = recent.unrepeated(block.ids, &proofs, |proof| proof);
        let mut padded: Vec<u64> = Vec::new();
        for_each_set(
            sets,
            block.ids,
            &places,
            #[inline(always)]
            |set, place| {
                let head = heads[place];
                let words = Self::record_words(&head);
                let list = set.list_for(&head, words, unsharded);
                list.push(head[0]);
                list.push(head[1]);
                if is_long(head[1]) {
                    let string = &long.bytes[long.origins[place]..][..head_length(head[1])];
                    padded.resize(padded.len().max(words - 2), 0);
                    padded[words - 3] = 0;
                    bytemuck::cast_slice_mut(&mut padded)[..string.len()].copy_from_slice(string);
                    list.extend_from_slice(&padded[..words - 2]);
                }
            },
        );
    }

    fn array<'a>(&self, records: impl Iterator<Item = &'a [u64]>) -> Result<ArrayRef> {
        self.0.array(records.map(|record| {
            let words = if is_long(record[1]) { &record[2..] } else { record };
            Some(&bytemuck::cast_slice(words)[..head_length(record[1])])
        }))
    }

    #[inline(always)]
    fn record_words(words: &[u64]) -> usize {
        2 + if is_long(words[1]) { head_length(words[1]).div_ceil(8) } else { 0 }
    }

    /// Records move up over the repeats before them. A slot has where a kept one starts, plus one.
    fn settle(records: &mut Records) -> usize {
        let words = records.as_mut_slice();
        let after = |&start: &usize| {
            Some(start + Self::record_words(words.get(start..).filter(|rest| !rest.is_empty())?))
        };
        let total = std::iter::successors(Some(0), after).count() - 1;
        if total < 2 {
            return total;
        }
        let mut slots = vec![0_usize; (3 * total).next_power_of_two()];
        let shift = 64 - slots.len().ilog2();
        let [_, _, first, second] = SEEDS.sets;
        let mut count = 0;
        let mut kept = 0;
        let mut next = 0;
        while next < words.len() {
            let record = next..next + Self::record_words(&words[next..]);
            let head = [words[next], words[next + 1]];
            let is_same = |start: usize| {
                words[start..start + 2] == head
                    && (!is_long(head[1])
                        || words[start..start + record.len()] == words[record.clone()])
            };
            let mut place =
                (fold(head[0] ^ first, head[1] ^ second).wrapping_mul(SPREAD) >> shift) as usize;
            while slots[place] != 0 && !is_same(slots[place] - 1) {
                place = (place + 1) & (slots.len() - 1);
            }
            next = record.end;
            if slots[place] == 0 {
                slots[place] = kept + 1;
                if !is_long(head[1]) {
                    words[kept..kept + 2].copy_from_slice(&head);
                } else if kept < record.start {
                    words.copy_within(record.clone(), kept);
                }
                kept += record.len();
                count += 1;
            }
        }
        records.truncate(kept);
        count
    }
}
