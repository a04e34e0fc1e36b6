//! Distinct values of any other type, as byte strings. A record is a string's head, and for a long
//! one then its bytes, with zeros up to a whole word. So equal strings have equal records.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::ArrayRef;

use super::numbers::NumberSet;
use super::set::{Records, Set, Sets, Values};
use crate::aggregate::block::Block;
use crate::aggregate::recent::Recent;
use crate::aggregate::values::{Strings, ValueForm};
use crate::column::{
    ByteColumn, Head, HeadReader, LongRows, Numbering, SEEDS, SPREAD, Selection, fold, head_length,
    is_long, prefetch, same_long,
};
use crate::error::Result;

pub struct DistinctStrings {
    pub form: Strings,
    pub heads: HeadReader,
    pub numbering: Numbering,
}

impl DistinctStrings {
    fn spelled(&self, numbers: &[u32]) -> ByteColumn {
        self.numbering.view().spell(numbers, None).into()
    }
}

impl Values for DistinctStrings {
    type Form = Strings;

    const LEAST_WORDS: usize = 2;
    const LEAST_SETTLED: usize = 128;

    fn form(&self) -> &Strings {
        &self.form
    }

    fn numbers(&self, column: &ByteColumn, rows: Selection<'_>) -> Option<Vec<u32>> {
        self.numbering.numbers(column, rows)
    }

    fn renumber(&self, numbers: &mut NumberSet, from: &Self) -> bool {
        let all = Selection::all(numbers.settle());
        let ours =
            self.numbering.is_open().then(|| self.numbers(&from.spelled(&numbers.numbers()), all));
        let Some(Some(ours)) = ours else { return false };
        *numbers = NumberSet::default();
        numbers.extend(&ours);
        true
    }

    fn add_spelled(&self, set: &mut Set<Self>, numbers: &[u32], unsharded: usize) {
        let (heads, long) = self.heads.read(&self.spelled(numbers), Selection::all(numbers.len()));
        (0..heads.len()).for_each(|place| append(set, &heads, &long, place, unsharded));
    }

    fn spelled_array(&self, numbers: &[u32]) -> Result<ArrayRef> {
        self.form.decode(self.numbering.view().spell(numbers, None))
    }

    fn insert(
        &self,
        mut sets: impl Sets<Self>,
        block: &Block<'_>,
        column: &ByteColumn,
        recent: &mut Recent,
        unsharded: usize,
    ) {
        let (heads, mut long) = self.heads.read(column, block.rows);
        let by_run = block.rebased();
        // A group that fills a block may go on for long, and repeat what earlier blocks had.
        if let Some(runs) = by_run.runs().filter(|_| block.ids.first() != block.ids.last()) {
            for (group, rows) in runs {
                let places = distinct_places(&heads, &long, rows);
                let words = places.iter().map(|&place| Self::record_words(&heads[place])).sum();
                sets.of(group).add_distinct(places.len(), words, unsharded, |set| {
                    places.iter().for_each(|&place| append(set, &heads, &long, place, unsharded));
                });
            }
            return;
        }
        share_origins(&heads, &mut long);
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
        sets.for_each(
            block.ids,
            &places,
            #[inline(always)]
            |set, place| append(set, &heads, &long, place, unsharded),
        );
    }

    fn array<'a>(&self, records: impl Iterator<Item = &'a [u64]>) -> Result<ArrayRef> {
        self.form.array(records.map(|record| {
            let words = if is_long(record[1]) { &record[2..] } else { record };
            Some(&bytemuck::cast_slice(words)[..head_length(record[1])])
        }))
    }

    #[inline(always)]
    fn record_words(words: &[u64]) -> usize {
        2 + if is_long(words[1]) { head_length(words[1]).div_ceil(8) } else { 0 }
    }

    /// Records move up over the repeats before them. A slot has the number of a kept one, from 1.
    fn settle(records: &mut Records) -> usize {
        const READ_AHEAD: usize = 128;
        let words = records.as_mut_slice();
        if words.is_empty() || Self::record_words(words) == words.len() {
            return words.len().min(1);
        }
        let mut slots = vec![0_u32; words.len().next_power_of_two()];
        let mut starts = Vec::with_capacity(words.len() / Self::LEAST_WORDS);
        let home = home_among(slots.len());
        let mut kept = 0;
        let mut next = 0;
        (0..words.len().min(READ_AHEAD)).step_by(8).for_each(|word| prefetch(words, word));
        while next < words.len() {
            // Where a record starts depends on the one before, so the processor cannot run ahead.
            prefetch(words, next + READ_AHEAD);
            prefetch(words, next + READ_AHEAD + 8);
            let record = next..next + Self::record_words(&words[next..]);
            let head = [words[next], words[next + 1]];
            let is_same = |start: usize| {
                words[start] == head[0]
                    && words[start + 1] == head[1]
                    && (!is_long(head[1])
                        || words[start..start + record.len()] == words[record.clone()])
            };
            let mut place = home(head);
            while slots[place] != 0 && !is_same(starts[slots[place] as usize - 1]) {
                place = (place + 1) & (slots.len() - 1);
            }
            next = record.end;
            if slots[place] == 0 {
                starts.push(kept);
                slots[place] = starts.len() as u32;
                if !is_long(head[1]) {
                    words[kept..kept + 2].copy_from_slice(&head);
                } else if kept < record.start {
                    words.copy_within(record.clone(), kept);
                }
                kept += record.len();
            }
        }
        records.truncate(kept);
        starts.len()
    }
}

/// Adds the record of the string at a place of its block.
#[inline(always)]
fn append(
    set: &mut Set<DistinctStrings>,
    heads: &[Head],
    long: &LongRows,
    place: usize,
    unsharded: usize,
) {
    let head = heads[place];
    let list = set.list_for(&head, DistinctStrings::record_words(&head), unsharded);
    list.push(head[0]);
    list.push(head[1]);
    if is_long(head[1]) {
        let string = &long.bytes[long.origins[place]..][..head_length(head[1])];
        let (whole, rest) = string.as_chunks::<8>();
        list.extend(whole.iter().map(|&word| u64::from_ne_bytes(word)));
        if let Some(&last) = string.last_chunk().filter(|_| !rest.is_empty()) {
            list.push((u64::from_le_bytes(last) >> (64 - 8 * rest.len())).to_le());
        }
        prefetch(list, list.len() + 16);
    }
    prefetch(list, list.len() + 8);
}

/// Maps a head to its first slot in a table of `slots`, which is a power of two.
#[inline(always)]
fn home_among(slots: usize) -> impl Fn(Head) -> usize {
    let ([_, _, first, second], shift) = (SEEDS.sets, 64 - slots.ilog2());
    move |head| (fold(head[0] ^ first, head[1] ^ second).wrapping_mul(SPREAD) >> shift) as usize
}

/// The first place of each distinct string among some `places` of a block.
fn distinct_places(heads: &[Head], long: &LongRows, places: Range<usize>) -> Vec<usize> {
    let mut slots = vec![0_u32; (4 * places.len()).next_power_of_two()];
    let (home, mask) = (home_among(slots.len()), slots.len() - 1);
    let mut distinct = Vec::with_capacity(places.len());
    for place in places {
        let head = heads[place];
        let string = |place: usize| &long.bytes[long.origins[place]..];
        let is_same = |other: usize| {
            heads[other] == head
                && (!is_long(head[1])
                    || same_long(&string(place)[..head_length(head[1])], string(other)))
        };
        let mut slot = home(head);
        while slots[slot] != 0 && !is_same(slots[slot] as usize - 1) {
            slot = (slot + 1) & mask;
        }
        if slots[slot] == 0 {
            slots[slot] = place as u32 + 1;
            distinct.push(place);
        }
    }
    distinct
}

/// Gives most of a block's equal long strings one origin, so that their repeats are never copied.
fn share_origins(heads: &[Head], long: &mut LongRows) {
    let Some(&first) = long.rows.first() else { return };
    let mut seen = vec![first; (2 * long.rows.len()).next_power_of_two()];
    let mask = seen.len() - 1;
    let (bytes, origins) = (long.bytes.as_slice(), long.origins.as_mut_slice());
    let mut last = (usize::MAX, 0);
    for &row in &long.rows {
        let (head, origin) = (heads[row as usize], origins[row as usize]);
        if origin != last.0 {
            let earlier = std::mem::replace(&mut seen[head[0] as usize & mask], row) as usize;
            let is_same = heads[earlier] == head
                && is_long(head[1])
                && same_long(&bytes[origin..][..head_length(head[1])], &bytes[origins[earlier]..]);
            last = (origin, if is_same { origins[earlier] } else { origin });
        }
        origins[row as usize] = last.1;
    }
}
