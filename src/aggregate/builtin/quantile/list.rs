//! A group's values, in chunks so that growing the list copies none.

use crate::aggregate::scatter::make_room;
use crate::schedule::share_out;
use crate::tuning::Tuning;

/// Shorter chunks are copied on a merge, so that a list does not fill with tiny ones.
const LEAST_CHUNK_VALUES: usize = 64;

#[derive(Clone, Default)]
pub struct ValueList<C> {
    pub open: Vec<C>,
    #[expect(clippy::box_collection, reason = "most groups have none, and are smaller for it")]
    full: Option<Box<Vec<Vec<C>>>>,
}

impl<C: Copy + Ord + Default + Send + Sync> ValueList<C> {
    #[inline(always)]
    pub fn push(&mut self, code: C, chunk_values: usize) {
        if self.open.len() == self.open.capacity() && self.open.len() >= chunk_values {
            std::hint::cold_path();
            let chunk = std::mem::replace(&mut self.open, Vec::with_capacity(chunk_values));
            self.full.get_or_insert_default().push(chunk);
        }
        make_room(&mut self.open, 1);
        self.open.push(code);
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
        let parts = share_out(self.chunks().collect(), |chunk| {
            let mut inside = vec![C::default(); chunk.len()];
            let mut kept = 0;
            let mut below = 0;
            for &code in chunk {
                inside[kept] = code;
                kept += usize::from((low <= code) & (code <= high));
                below += usize::from(code < low);
            }
            (inside[..kept].to_vec(), below)
        });
        let below: usize = parts.iter().map(|(_, below)| below).sum();
        let mut inside: Vec<C> = parts.into_iter().flat_map(|(inside, _)| inside).collect();
        let rank = rank.checked_sub(below).filter(|rank| rank + 1 < inside.len())?;
        Some(select(&mut inside, rank))
    }
}

pub fn select<C: Copy + Ord>(codes: &mut [C], rank: usize) -> (C, C) {
    let (_, &mut at, after) = codes.select_nth_unstable(rank);
    (at, after.iter().copied().min().unwrap_or(at))
}
