//! Exact quantiles: a group keeps its values, and selects among them at the end.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer};
use crate::aggregate::saved::{array_of, unflatten};
use crate::aggregate::values::{Codes, ValueForm};
use crate::column::{self, Floats, ScalarColumn, prefetch};
use crate::error::Result;
use crate::schedule::share_out;
use crate::tuning::Tuning;

/// Shorter chunks are copied on a merge, so that a list does not fill with tiny ones.
const LEAST_CHUNK_VALUES: usize = 64;
/// For more quantiles than this, sorting once beats selecting each.
const MOST_SELECTIONS: usize = 8;

pub fn bind(
    shares: &[f64],
    as_list: bool,
    mut arguments: Arguments,
    tuning: Tuning,
) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0);
    let operand = if operand.data_type.is_temporal() { operand } else { operand.numeric()? };
    let form = Codes::new(&operand.data_type).expect("numbers and times are scalars");
    arguments.operands.push(operand.comparable(Floats::OneNan)?);
    Ok(arguments.reduced_by(Quantiles { form, shares: shares.to_vec(), as_list, tuning }))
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
struct ValueList {
    open: Vec<u64>,
    #[expect(clippy::box_collection, reason = "most groups have none, and are smaller for it")]
    full: Option<Box<Vec<Vec<u64>>>>,
}

impl ValueList {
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
            let mut inside = vec![0; chunk.len()];
            let mut kept = 0;
            let mut below = 0;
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
    form: Codes,
    shares: Vec<f64>,
    as_list: bool,
    tuning: Tuning,
}

impl Quantiles {
    /// Appends, for each share, the codes either side of it and how far it lies between them.
    fn locate(&self, list: &ValueList, all: &mut Vec<u64>, out: &mut Vec<(u64, u64, f64)>) {
        let count = list.len();
        let sorts = self.shares.len() > MOST_SELECTIONS;
        all.clear();
        for &share in &self.shares {
            let (rank, fraction) = rank_of(share, count as u64);
            let rank = rank as usize;
            let bracketed = (count >= self.tuning.bracketed_values && !sorts)
                .then(|| list.select_in_bracket(rank, &self.tuning));
            let (below, above) = bracketed.flatten().unwrap_or_else(|| {
                if all.is_empty() {
                    list.chunks().for_each(|chunk| all.extend_from_slice(chunk));
                    sorts.then(|| all.sort_unstable());
                }
                if sorts { (all[rank], all[(rank + 1).min(count - 1)]) } else { select(all, rank) }
            });
            out.push((below, above, fraction));
        }
    }
}

impl Reducer for Quantiles {
    type Input = ScalarColumn;
    type State = ValueList;

    fn input(&self, operands: &[ArrayRef]) -> Result<ScalarColumn> {
        self.form.column(&operands[0])
    }

    fn update(&self, lists: &mut [ValueList], block: &Block<'_>, input: &ScalarColumn) {
        // A write that misses the cache holds up all later ones, so the lists' ends are asked for.
        const AHEAD: usize = 24;
        let groups = block.ids;
        for (row, (&group, code)) in groups.iter().zip(input.codes(block.rows)).enumerate() {
            if let Some(&[near, .., far]) = groups.get(row + AHEAD..row + 2 * AHEAD) {
                let open = &lists[near as usize].open;
                prefetch(open, open.len());
                prefetch(lists, far as usize);
            }
            lists[group as usize].push(code, self.tuning.chunk_values);
        }
    }

    fn merge(&self, list: &mut ValueList, other: ValueList) {
        if let Some(full) = other.full {
            list.full.get_or_insert_default().extend(*full);
        }
        match other.open {
            chunk if list.open.is_empty() => list.open = chunk,
            chunk if chunk.len() < LEAST_CHUNK_VALUES => list.open.extend(chunk),
            chunk => list.full.get_or_insert_default().push(chunk),
        }
    }

    fn finish(&self, lists: Vec<ValueList>) -> Result<ArrayRef, Failure> {
        let mut all = Vec::new();
        let mut places = Vec::new();
        let mut lengths = Vec::new();
        for list in lists {
            let before = places.len();
            match list.len() {
                0 if self.as_list => {}
                0 => places.push((0, 0, 0.0)),
                _ => self.locate(&list, &mut all, &mut places),
            }
            lengths.push(places.len() - before);
        }
        let Codes { scalar, data_type } = &self.form;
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
        Ok(if self.as_list {
            Arc::new(column::lists(lengths.into_iter(), values)?)
        } else {
            values
        })
    }

    fn save(&self, lists: Vec<ValueList>) -> Result<ArrayRef> {
        let mut codes = Vec::with_capacity(lists.iter().map(ValueList::len).sum());
        lists.iter().flat_map(ValueList::chunks).for_each(|chunk| codes.extend_from_slice(chunk));
        let values = self.form.scalar.decode(&self.form.data_type, codes, None)?;
        Ok(Arc::new(column::lists(lists.iter().map(ValueList::len), values)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<ValueList>> {
        let codes = self.form.values(saved.as_list::<i32>().values())?;
        Ok(unflatten(saved, codes).into_iter().map(|open| ValueList { open, full: None }).collect())
    }

    fn heap_size(list: &ValueList) -> usize {
        list.chunks().map(|chunk| (chunk.capacity() + 2) * size_of::<u64>()).sum()
    }
}
