//! A group's values, in chunks so that growing a long list copies none.

use crate::aggregate::scatter::make_room;
use crate::schedule::share_out;
use crate::tuning::Tuning;

/// Shorter chunks are copied on a merge, so that a list does not fill with tiny ones.
const LEAST_CHUNK_VALUES: usize = 64;
/// Values are held against a bracket this many at a time.
const SIFTED_VALUES: usize = 1024;

#[derive(Clone, Default)]
pub struct ValueList<C> {
    pub open: Vec<C>,
    #[expect(clippy::box_collection, reason = "most groups have none, and are smaller for it")]
    full: Option<Box<Vec<Vec<C>>>>,
}

impl<C: Copy + Ord + Default + Send + Sync> ValueList<C> {
    #[inline(always)]
    pub fn push(&mut self, code: C, chunk_values: usize) {
        if self.open.len() == self.open.capacity() {
            self.grow(chunk_values);
        }
        self.open.push(code);
    }

    /// A list that is no longer short goes on in a new chunk, twice the size of the last up to `most`.
    #[cold]
    fn grow(&mut self, most: usize) {
        if self.open.len() < LEAST_CHUNK_VALUES.min(most) {
            return make_room(&mut self.open, 1);
        }
        let next = Vec::with_capacity(most.min(2 * self.open.len()));
        self.full.get_or_insert_default().push(std::mem::replace(&mut self.open, next));
    }

    pub fn of(open: Vec<C>) -> Self {
        Self { open, full: None }
    }

    pub fn append(&mut self, other: Self) {
        if let Some(full) = other.full {
            self.full.get_or_insert_default().extend(*full);
        }
        match other.open {
            chunk if self.open.is_empty() => self.open = chunk,
            chunk if chunk.len() < LEAST_CHUNK_VALUES => self.open.extend(chunk),
            chunk => self.full.get_or_insert_default().push(chunk),
        }
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Vec<C>> {
        self.full.iter().flat_map(|full| full.iter()).chain([&self.open])
    }

    pub fn len(&self) -> usize {
        self.chunks().map(Vec::len).sum()
    }

    /// The values of `rank` and the next, unless a sample misjudges where they lie.
    pub fn select_in_bracket(
        &self,
        rank: usize,
        (least, greatest): (C, C),
        tuning: &Tuning,
    ) -> Option<(C, C)> {
        let count = self.len();
        let Tuning { bracket_sample: samples, bracket_reach: reach, .. } = *tuning;
        let every = self.chunks().flat_map(|chunk| chunk.iter().step_by((count / samples) | 1));
        let mut sample: Vec<C> = every.copied().collect();
        sample.sort_unstable();
        let middle = (rank as f64 / count as f64 * sample.len() as f64) as usize;
        let low = middle.checked_sub(reach).map_or(least, |place| sample[place]);
        let high = sample.get(middle + reach).copied().unwrap_or(greatest);
        // The bracket's ends are only counted, as one value may be most of the list.
        let sift = |codes: &[C], (inside, counts): &mut (Vec<C>, [usize; 3])| {
            let (mut passing, mut kept) = ([C::default(); SIFTED_VALUES], 0);
            let [mut below, mut to_low, mut to_high] = *counts;
            for &code in codes {
                passing[kept % SIFTED_VALUES] = code;
                kept += usize::from((low < code) & (code < high));
                below += usize::from(code < low);
                to_low += usize::from(code <= low);
                to_high += usize::from(code <= high);
            }
            inside.extend_from_slice(&passing[..kept]);
            *counts = [below, to_low, to_high];
        };
        let parts = share_out(self.chunks().collect(), |chunk| {
            let mut sifted = Default::default();
            chunk.chunks(SIFTED_VALUES).for_each(|codes| sift(codes, &mut sifted));
            sifted
        });
        let [below, to_low, to_high] =
            [0, 1, 2].map(|which| parts.iter().map(|(_, counts)| counts[which]).sum::<usize>());
        let mut inside: Vec<C> = parts.into_iter().flat_map(|(inside, _)| inside).collect();
        let mut value_of = |rank: usize| match rank.checked_sub(to_low) {
            None => low,
            Some(place) if place < inside.len() => *inside.select_nth_unstable(place).1,
            Some(_) => high,
        };
        let next = (rank + 1).min(count - 1);
        (below <= rank && next < to_high).then(|| (value_of(rank), value_of(next)))
    }
}

pub fn select<C: Copy + Ord>(codes: &mut [C], rank: usize) -> (C, C) {
    let (_, &mut at, after) = codes.select_nth_unstable(rank);
    (at, after.iter().copied().min().unwrap_or(at))
}

#[test]
fn a_bracket_gives_the_values_at_a_rank_and_the_next() {
    let mut rng = fastrand::Rng::with_seed(3);
    let tuning = Tuning { bracket_sample: 16, bracket_reach: 3, ..Tuning::default() };
    for distinct in [1, 5, 1000] {
        let mut values = Vec::from_iter((0..200).map(|_| rng.u64(..distinct)));
        let mut list = ValueList::default();
        values.iter().for_each(|&value| list.push(value, 64));
        values.sort_unstable();
        let found = (0..200).filter_map(|rank| {
            let pair = list.select_in_bracket(rank, (0, u64::MAX), &tuning)?;
            assert_eq!(pair, (values[rank], values[199.min(rank + 1)]));
            Some(())
        });
        assert!(found.count() > 100, "most brackets hold their rank");
    }
}
