//! Exact quantiles: a group keeps its values, and selects among them at the end.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;

use super::numeric;
use crate::column::{Floats, ScalarColumn, Selection, lists, prefetch};
use crate::combine::aggregate::{Aggregate, Failure, Shift};
use crate::combine::fold::{Builtin, Feed, array_of, unflatten};
use crate::combine::lane::{Codes, Lane};
use crate::error::Result;
use crate::threads::share_out;
use crate::tuning::Tuning;

/// Shorter chunks are copied on a merge, so that a list does not fill with tiny ones.
const LEAST_CHUNK_VALUES: usize = 64;
/// For more quantiles than this, sorting once beats selecting each.
const MOST_SELECTIONS: usize = 8;

pub fn bind(
    shares: Vec<f64>,
    as_list: bool,
    mut feed: Feed,
    tuning: Tuning,
) -> Result<Arc<dyn Aggregate>> {
    let operand = feed.operands.remove(0);
    let operand = if operand.data_type.is_temporal() { operand } else { numeric(operand)? };
    let lane = Codes::new(&operand.data_type).expect("numbers and times are scalars");
    feed.operands.push(operand.comparable(Floats::OneNan)?);
    Ok(feed.to(Quantiles { lane, shares, as_list, tuning }))
}

/// The rank at or below a quantile of `count` values, and how far it lies towards the next.
pub(super) fn rank_of(share: f64, count: u64) -> (u64, f64) {
    let place = share * (count - 1) as f64;
    ((place as u64).min(count - 1), place.fract())
}

pub(super) fn interpolate(below: f64, above: f64, fraction: f64) -> f64 {
    match above - below {
        _ if fraction == 0.0 || below == above => below,
        span if span.is_finite() => below + span * fraction,
        _ => below * (1.0 - fraction) + above * fraction,
    }
}

#[derive(Clone, Default)]
struct Bag {
    open: Vec<u64>,
    #[expect(clippy::box_collection, reason = "most groups have none, and are smaller for it")]
    full: Option<Box<Vec<Vec<u64>>>>,
}

impl Bag {
    #[inline(always)]
    fn push(&mut self, code: u64, chunk_values: usize) {
        if self.open.len() == self.open.capacity() && self.open.len() >= chunk_values {
            std::hint::cold_path();
            let chunk = std::mem::replace(&mut self.open, Vec::with_capacity(chunk_values));
            self.full.get_or_insert_default().push(chunk);
        }
        self.open.push(code);
    }

    fn chunks(&self) -> impl Iterator<Item = &Vec<u64>> {
        self.full.iter().flat_map(|full| full.iter()).chain([&self.open])
    }

    fn len(&self) -> usize {
        self.chunks().map(Vec::len).sum()
    }

    /// The values of `rank` and the next, unless a sample misjudges where they lie.
    fn select_in_bracket(&self, rank: usize, tuning: &Tuning) -> Option<(u64, u64)> {
        let count = self.len();
        let Tuning { bracket_sample: samples, bracket_reach: reach, .. } = *tuning;
        let every = self.chunks().flat_map(|chunk| chunk.iter().step_by((count / samples) | 1));
        let mut sample: Vec<u64> = every.copied().collect();
        sample.sort_unstable();
        let middle = (rank as f64 / count as f64 * sample.len() as f64) as usize;
        let low = middle.checked_sub(reach).map_or(0, |place| sample[place]);
        let high = sample.get(middle + reach).copied().unwrap_or(u64::MAX);
        let parts = share_out(self.chunks().collect(), |chunk| {
            let (mut inside, mut kept, mut below) = (vec![0; chunk.len()], 0, 0);
            for &code in chunk {
                inside[kept] = code;
                kept += usize::from(code.wrapping_sub(low) <= high - low);
                below += usize::from(code < low);
            }
            (inside[..kept].to_vec(), below)
        });
        let below: usize = parts.iter().map(|(_, below)| below).sum();
        let mut inside: Vec<u64> = parts.into_iter().flat_map(|(inside, _)| inside).collect();
        let rank = rank.checked_sub(below).filter(|rank| rank + 1 < inside.len())?;
        Some(select(&mut inside, rank))
    }
}

fn select(codes: &mut [u64], rank: usize) -> (u64, u64) {
    let (_, &mut at, after) = codes.select_nth_unstable(rank);
    (at, after.iter().copied().min().unwrap_or(at))
}

struct Quantiles {
    lane: Codes,
    shares: Vec<f64>,
    as_list: bool,
    tuning: Tuning,
}

impl Quantiles {
    /// Appends, for each share, the codes either side of it and how far it lies between them.
    fn locate(&self, bag: &Bag, all: &mut Vec<u64>, out: &mut Vec<(u64, u64, f64)>) {
        let (count, sorts) = (bag.len(), self.shares.len() > MOST_SELECTIONS);
        all.clear();
        for &share in &self.shares {
            let (rank, fraction) = rank_of(share, count as u64);
            let rank = rank as usize;
            let bracketed = (count >= self.tuning.bracketed_values && !sorts)
                .then(|| bag.select_in_bracket(rank, &self.tuning));
            let (below, above) = bracketed.flatten().unwrap_or_else(|| {
                if all.is_empty() {
                    bag.chunks().for_each(|chunk| all.extend_from_slice(chunk));
                    sorts.then(|| all.sort_unstable());
                }
                if sorts { (all[rank], all[(rank + 1).min(count - 1)]) } else { select(all, rank) }
            });
            out.push((below, above, fraction));
        }
    }
}

impl Builtin for Quantiles {
    type Input = ScalarColumn;
    type State = Bag;

    fn input(&self, operands: &[ArrayRef]) -> Result<ScalarColumn> {
        self.lane.column(&operands[0])
    }

    fn update(&self, bags: &mut [Bag], groups: &[u32], input: &ScalarColumn, rows: Selection<'_>) {
        // A write that misses the cache holds up all later ones, so the bags' ends are asked for.
        const AHEAD: usize = 24;
        for (row, (&group, code)) in groups.iter().zip(input.codes(rows)).enumerate() {
            if let Some(&[near, .., far]) = groups.get(row + AHEAD..row + 2 * AHEAD) {
                let open = &bags[near as usize].open;
                prefetch(open, open.len());
                prefetch(bags, far as usize);
            }
            bags[group as usize].push(code, self.tuning.chunk_values);
        }
    }

    fn merge(&self, bag: &mut Bag, other: Bag) {
        if let Some(full) = other.full {
            bag.full.get_or_insert_default().extend(*full);
        }
        match other.open {
            chunk if bag.open.is_empty() => bag.open = chunk,
            chunk if chunk.len() < LEAST_CHUNK_VALUES => bag.open.extend(chunk),
            chunk => bag.full.get_or_insert_default().push(chunk),
        }
    }

    fn finish(&self, bags: Vec<Bag>) -> Result<ArrayRef, Failure> {
        let (mut all, mut places, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for bag in bags {
            let before = places.len();
            match bag.len() {
                0 if self.as_list => {}
                0 => places.push((0, 0, 0.0)),
                _ => self.locate(&bag, &mut all, &mut places),
            }
            lengths.push(places.len() - before);
        }
        let Codes { scalar, data_type } = &self.lane;
        let values = if data_type.is_temporal() {
            let between = |(below, above, fraction): (u64, u64, f64)| {
                below + (((above - below) as f64 * fraction).round() as u64).min(above - below)
            };
            scalar.decode(data_type, places.into_iter().map(between).collect(), None)?
        } else {
            let between = |(below, above, fraction)| {
                interpolate(scalar.float(below), scalar.float(above), fraction)
            };
            array_of::<Float64Type>(places.into_iter().map(between))
        };
        Ok(if self.as_list { Arc::new(lists(lengths.into_iter(), values)?) } else { values })
    }

    fn save(&self, bags: Vec<Bag>) -> Result<ArrayRef> {
        let mut codes = Vec::with_capacity(bags.iter().map(Bag::len).sum());
        bags.iter().flat_map(Bag::chunks).for_each(|chunk| codes.extend_from_slice(chunk));
        let values = self.lane.scalar.decode(&self.lane.data_type, codes, None)?;
        Ok(Arc::new(lists(bags.iter().map(Bag::len), values)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Bag>> {
        let codes = self.lane.values(saved.as_list::<i32>().values())?;
        Ok(unflatten(saved, codes).into_iter().map(|open| Bag { open, full: None }).collect())
    }

    fn heap_size(bag: &Bag) -> usize {
        bag.chunks().map(|chunk| (chunk.capacity() + 2) * size_of::<u64>()).sum()
    }
}
