//! An index for keys of any layout.
//!
//! A key is first found by a few words: its own, or a digest of them if it has many. Where those
//! words prove nothing, a second pass confirms the rest. Only a key that fails it, which takes a
//! collision of 64 seeded bits, is searched for on its own.

use std::ops::Range;

use super::flat::{ABSENT, Flat};
use crate::column::{SEEDS, SPREAD, Selection, fold, places_where};
use crate::kernel::keys::sequence::{Keys, extend_rows};

/// Keys of more words are indexed by their digests.
const MOST_WORDS: usize = 4;

pub(super) struct Hashed {
    flat: Flat,
    /// The digest of each held key, if keys have many words.
    digests: Vec<u64>,
    /// The keys that will be held in the end, about.
    expected: usize,
}

impl Hashed {
    pub fn new(held: &Keys, expected: usize, roomy_slots: usize) -> Self {
        let digests =
            if held.layout.width > MOST_WORDS { digests(held, 0..held.len()) } else { Vec::new() };
        Self { flat: Flat::new(roomy_slots), digests, expected }
    }

    pub fn size(&self) -> usize {
        self.flat.size() + 8 * self.digests.capacity()
    }

    pub fn has_strays(&self) -> bool {
        self.flat.has_strays()
    }

    /// As [`KeySet::lookup`](super::KeySet::lookup), for keys of one layout.
    pub fn lookup(
        &mut self,
        held: &mut Keys,
        probe: &Keys,
        start: usize,
        insert: bool,
        ids: &mut [u32],
    ) {
        let lookup = match held.layout.width {
            1 => Self::by_words::<1>,
            2 => Self::by_words::<2>,
            3 => Self::by_words::<3>,
            MOST_WORDS => Self::by_words::<MOST_WORDS>,
            _ => Self::by_digests,
        };
        lookup(self, held, probe, start, insert, ids);
    }

    fn by_words<const WIDTH: usize>(
        &mut self,
        held: &mut Keys,
        probe: &Keys,
        start: usize,
        insert: bool,
        ids: &mut [u32],
    ) {
        self.flat.lookup::<WIDTH>(
            &mut held.words,
            self.expected,
            &probe.words[start * WIDTH..],
            insert,
            ids,
        );
        for row in confirm_strings(held, probe, start, ids) {
            ids[row - start] =
                self.search(&probe.words.as_chunks::<WIDTH>().0[row], held, probe, row, insert);
        }
    }

    fn by_digests(
        &mut self,
        held: &mut Keys,
        probe: &Keys,
        start: usize,
        insert: bool,
        ids: &mut [u32],
    ) {
        let digests = digests(probe, start..start + ids.len());
        let before = held.len();
        self.flat.lookup::<1>(&mut self.digests, self.expected, &digests, insert, ids);
        // A new key takes the words of its first row. The spare entry is for all other ids.
        let gained = self.digests.len() - before;
        let mut firsts = vec![0; gained + 1];
        for (place, &id) in ids.iter().enumerate().rev() {
            firsts[(id as usize).wrapping_sub(before).min(gained)] = (start + place) as u32;
        }
        extend_rows(
            &mut held.words,
            &probe.words,
            probe.layout.width,
            Selection::Listed(&firsts[..gained]),
        );
        let mut differing = Vec::new();
        for (id, row) in ids.iter_mut().zip(start..) {
            if *id != ABSENT && held.words_of(*id as usize) != probe.words_of(row) {
                *id = ABSENT;
                differing.push(row);
            }
        }
        differing.extend(confirm_strings(held, probe, start, ids));
        for row in differing {
            ids[row - start] = self.search(&[digests[row - start]], held, probe, row, insert);
            self.digests.resize(held.len(), digests[row - start]);
        }
    }

    #[cold]
    fn search<const WIDTH: usize>(
        &mut self,
        words: &[u64; WIDTH],
        held: &mut Keys,
        probe: &Keys,
        row: usize,
        insert: bool,
    ) -> u32 {
        let new_id = if insert { held.len() as u32 } else { ABSENT };
        let id = self.flat.search_where(words, new_id, |id| held.equal(id as usize, probe, row));
        if insert && id == new_id {
            held.extend(probe, Selection::Run { start: row, rows: 1 });
        }
        id
    }
}

fn digests(keys: &Keys, rows: Range<usize>) -> Vec<u64> {
    let [first, second, ..] = SEEDS.index;
    let width = keys.layout.width;
    let absorb =
        |digest: u64, pair: &[u64]| fold(pair[0] ^ first, pair.get(1).unwrap_or(&SPREAD) ^ digest);
    let digest =
        |key: &[u64]| key.chunks(2).fold(second, absorb) & keys.layout.head_reader.digest_mask;
    keys.words[rows.start * width..rows.end * width].chunks_exact(width).map(digest).collect()
}

/// Gives new keys their long strings, and returns the rows whose long strings differ from those of
/// the keys that they matched.
fn confirm_strings(held: &mut Keys, probe: &Keys, start: usize, ids: &[u32]) -> Vec<usize> {
    let total = held.len();
    let mut differing = Vec::new();
    for (head, theirs) in probe.strings.iter().enumerate().filter(|(_, theirs)| !theirs.is_empty())
    {
        let mut places = probe.long_keys(head, start..start + ids.len());
        if places.iter().fold(0, |all, &place| all | ids[place as usize]) == ABSENT {
            let found = places_where(places.iter().map(|&place| ids[place as usize] != ABSENT));
            places = Selection::Listed(&found).map(|found| places[found]).into();
        }
        let outgoing = probe.outgoing(head);
        let string = |&place: &u32| outgoing(start + place as usize, ids[place as usize] as usize);
        let strings: Vec<_> = places.iter().map(string).collect();
        if !strings.is_empty() {
            let failed = held.strings[head].confirm(total, theirs.bytes(), &strings);
            differing.extend(failed.into_iter().map(|failed| start + places[failed] as usize));
        }
    }
    differing
}
