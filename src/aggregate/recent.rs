//! The values that a table's groups were given lately, so that their repeats can be dropped.
//!
//! It is a cache with one slot for each hash. A row takes its slot over, and is a repeat if it was
//! there already. So there is no probing and no branch, and a row that is forgotten only costs time.

use bytemuck::cast;

use crate::column::{
    RowList, SEEDS, SPREAD, Selection, bits_in_turn, bits_of, fold, map_unrolled, prefetch,
    vectorized,
};

/// The cache has a slot for every `ROWS_A_SLOT` rows that it has seen, up to a size that stays in
/// the processor's cache.
const ROWS_A_SLOT: usize = 8;
const MOST_SLOTS: usize = 1 << 14;

/// Once the cache is warm, it rests for some blocks whenever it drops less than one row in this
/// many.
const ROWS_A_REPEAT: usize = 4;
const RESTING_BLOCKS: u32 = 15;

const AHEAD: usize = 24;

/// A value in two words, and its group counted from 1.
type Slot = [u64; 3];

/// Slots of some kind, which grow with the rows and rest while they drop few.
#[derive(Default)]
pub struct Cache<S> {
    slots: Vec<S>,
    /// The rows of all blocks so far.
    pub rows: usize,
    resting: u32,
}

pub type Recent = Cache<Slot>;
/// The cache for values that are numbers. A slot is then one word, and needs no prefetching.
pub type RecentNumbers = Cache<u64>;

impl<S: Clone> Cache<S> {
    pub fn size(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    /// Filters the `items` of a block of `rows`, unless the cache is resting. `keep` moves the new
    /// items to the front and counts them.
    #[inline(always)]
    fn sift<T>(
        &mut self,
        rows: usize,
        empty: S,
        items: &mut Vec<T>,
        keep: impl FnOnce(&mut [S], &mut [T]) -> usize,
    ) {
        self.rows += rows;
        let slots = (self.rows / ROWS_A_SLOT).clamp(2, MOST_SLOTS).next_power_of_two();
        if self.slots.len() < slots {
            self.slots = vec![empty; slots];
        }
        if self.resting > 0 {
            self.resting -= 1;
            return;
        }
        let kept = keep(&mut self.slots, items);
        // A cache that has just grown is still empty.
        let is_warm = self.rows > (ROWS_A_SLOT + 2) * MOST_SLOTS;
        if is_warm && ROWS_A_REPEAT * (items.len() - kept) < items.len() {
            self.resting = RESTING_BLOCKS;
        }
        items.truncate(kept);
    }
}

impl Recent {
    /// The places of a block's rows, without most rows that repeat an earlier row's group and
    /// value.
    pub fn unrepeated<T: Copy>(
        &mut self,
        ids: &[u32],
        values: &[T],
        words: impl Fn(T) -> [u64; 2] + Copy,
    ) -> Vec<u32> {
        let values = &values[..ids.len()];
        let mut places =
            unlike_the_last(ids, values, words).unwrap_or_else(|| (0..ids.len() as u32).collect());
        self.sift(ids.len(), [0; 3], &mut places, |slots, places| {
            drop_repeats(slots, places, ids, values, words)
        });
        places
    }
}

impl RecentNumbers {
    /// Each row's group and number, without most of the pairs that an earlier row has.
    pub fn unrepeated(&mut self, ids: &[u32], numbers: &[u32]) -> Vec<[u32; 2]> {
        let mut pairs = match unlike_the_last(ids, numbers, |number| [number.into(), 0]) {
            Some(rows) => Selection::Listed(&rows).map(|row| [ids[row], numbers[row]]),
            None => ids.iter().zip(numbers).map(|(&id, &number)| [id, number]).collect(),
        };
        self.sift(ids.len(), u64::MAX, &mut pairs, drop_known);
        pairs
    }
}

/// Moves the pairs that `slots` did not have to the front, and counts them.
#[inline(always)]
fn drop_known(slots: &mut [u64], pairs: &mut [[u32; 2]]) -> usize {
    let (mask, mut kept) = (slots.len().checked_sub(1).expect("there are some"), 0);
    let seed = SEEDS.sets[2];
    for next in 0..pairs.len() {
        let (pair, word) = (pairs[next], cast(pairs[next]));
        pairs[kept] = pair;
        let slot = &mut slots[(fold(word, seed) >> 16) as usize & mask];
        kept += usize::from(std::mem::replace(slot, word) != word);
    }
    kept
}

/// Moves the places that `slots` did not have to the front, and counts them.
#[inline(never)]
fn drop_repeats<T: Copy>(
    slots: &mut [Slot],
    places: &mut [u32],
    ids: &[u32],
    values: &[T],
    words: impl Fn(T) -> [u64; 2] + Copy,
) -> usize {
    let [_, _, first, second] = SEEDS.sets;
    let (shift, values) = (64 - slots.len().ilog2(), &values[..ids.len()]);
    let entry = move |row: u32| {
        let [a, b] = words(values[row as usize]);
        [a, b, u64::from(ids[row as usize]) + 1]
    };
    // The input streams through the cache and pushes slots out, so they are asked for early.
    let mut homes = vec![0; places.len() + AHEAD];
    map_unrolled(places, &mut homes[..places.len()], move |&row| {
        let [a, b, group] = entry(row);
        ((fold(a ^ first, b ^ second) ^ group).wrapping_mul(SPREAD) >> shift) as u32
    });
    let (homes, upcoming) = (&homes[..places.len()], &homes[AHEAD..][..places.len()]);
    let mut kept = 0;
    for next in 0..places.len() {
        prefetch(slots, upcoming[next] as usize);
        let row = places[next];
        let (slot, [a, b, group]) = (&mut slots[homes[next] as usize], entry(row));
        places[kept] = row;
        kept += usize::from((slot[0] ^ a) | (slot[1] ^ b) | (slot[2] ^ group) != 0);
        *slot = [a, b, group];
    }
    kept
}

/// The rows that differ from the one before, found many at a time. `None` if a sample has few repeats.
fn unlike_the_last<T: Copy>(
    ids: &[u32],
    values: &[T],
    words: impl Fn(T) -> [u64; 2],
) -> Option<Vec<u32>> {
    let sample = (1..ids.len()).step_by((ids.len() / 16) | 1);
    let is_repeat =
        |&row: &usize| ids[row] == ids[row - 1] && words(values[row]) == words(values[row - 1]);
    if 4 * sample.clone().filter(is_repeat).count() <= sample.len() {
        return None;
    }
    let mut rows = RowList::default();
    vectorized(
        #[inline(always)]
        || {
            rows.add(0, 1);
            for start in (1..ids.len()).step_by(64) {
                let end = ids.len().min(start + 64);
                let pairs = values[start - 1..]
                    .iter()
                    .zip(&values[start..end])
                    .map(|(&a, &b)| [words(a), words(b)]);
                let tests = pairs.map(|[[a, b], [c, d]]| (a ^ c) | (b ^ d) != 0);
                let in_value =
                    if size_of::<T>() <= 8 { bits_of(tests) } else { bits_in_turn(tests) };
                let in_group =
                    bits_of(ids[start - 1..].iter().zip(&ids[start..end]).map(|(a, b)| a != b));
                rows.add(start as u32, in_value | in_group);
            }
        },
    );
    Some(rows.into_rows())
}
