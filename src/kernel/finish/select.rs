//! Drops the groups that a limit cannot keep, before their keys and results are made.
//!
//! A partition holds whole groups, so its first `n` are enough. They are found a term at a time.
//! Groups that rank before the `n`th are in, those after it are out, and only those that tie with
//! it are looked at again. More than `n` may be left, and sorting then settles it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;

use super::results::Results;
use crate::column::{
    ByteCodec, DecimalColumn, Floats, Scalar, Selection, canonical, gather, is_binary, is_text,
    places_where,
};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::order::Term;
use crate::schedule::lock;

/// Under a larger limit partitions share no cutoff, which would take memory and drop little.
const MOST_SHARED: usize = 1 << 16;

/// What all partitions have found of the first term: a rank after which no group can be kept.
pub struct Cutoff {
    rank: AtomicU64,
    best: Mutex<Vec<u64>>,
}

impl Default for Cutoff {
    fn default() -> Self {
        Self { rank: AtomicU64::new(u64::MAX), best: Mutex::default() }
    }
}

impl Cutoff {
    /// The least count that can be kept, if the first term is a descending count.
    pub fn least_count(&self) -> u64 {
        Scalar::Signed(8).integer(!self.rank.load(Relaxed)).max(0) as u64
    }

    /// Takes note of the ranks of some groups, and returns the cutoff.
    fn lower(&self, ranks: &[u64], limit: usize) -> u64 {
        let mut best = lock(&self.best);
        best.extend_from_slice(ranks);
        if let Some(rank) = keep_least(&mut best, limit) {
            self.rank.store(rank, Relaxed);
        }
        self.rank.load(Relaxed)
    }
}

/// Keeps the `count` least ranks, and returns the last of them if there are as many.
fn keep_least(ranks: &mut Vec<u64>, count: usize) -> Option<u64> {
    let last = (ranks.len() >= count).then(|| *ranks.select_nth_unstable(count - 1).1);
    ranks.truncate(count);
    last
}

/// `limit` is at least 1.
pub fn select(
    cx: &Context,
    mut results: Results,
    terms: &[Term],
    limit: usize,
    cutoff: &Cutoff,
) -> Result<Results> {
    // An overflow in a term is an error whether its group is kept or not.
    for place in terms.iter().filter_map(|term| cx.plan.aggregate_at(term.column)) {
        results.aggregate(cx, place)?;
    }
    let mut kept = Vec::new();
    let mut tied = counting(results.len());
    for (number, term) in terms.iter().enumerate() {
        let is_shared = number == 0 && limit <= MOST_SHARED;
        let room = limit - kept.len();
        if tied.len() <= room && !is_shared {
            break;
        }
        let Some(column) = column(cx, &mut results, term.column, &tied)? else { break };
        let Ranks { ranks, are_exact } = Ranks::of(&column, term.descends)?;
        let bound = if is_shared { cutoff.rank.load(Relaxed) } else { u64::MAX };
        let mut best: Vec<_> = ranks.iter().copied().filter(|&rank| rank < bound).collect();
        let mut last = keep_least(&mut best, room).unwrap_or(bound);
        if is_shared {
            last = cutoff.lower(&best, limit);
        }
        let groups = |places: Vec<u32>| places.into_iter().map(|place| tied[place as usize]);
        kept.extend(groups(places_where(ranks.iter().map(|&rank| rank < last))));
        tied = groups(places_where(ranks.iter().map(|&rank| rank == last))).collect();
        if !are_exact {
            break;
        }
    }
    kept.append(&mut tied);
    if kept.len() == results.len() { Ok(results) } else { results.keep(cx, &kept) }
}

/// A column of the answer, for groups that are in order. A window's bounds are left to sorting.
fn column(
    cx: &Context,
    results: &mut Results,
    column: usize,
    groups: &[u32],
) -> Result<Option<ArrayRef>> {
    let are_all = groups.len() == results.len();
    Ok(match cx.plan.aggregate_at(column) {
        Some(place) if are_all => Some(results.aggregate(cx, place)?),
        Some(place) => gather(&[results.aggregate(cx, place)?], groups.to_vec())?.pop(),
        None if column < cx.plan.keys.len() => {
            let groups =
                if are_all { Selection::all(groups.len()) } else { Selection::Listed(groups) };
            Some(results.keys(cx, groups)?.swap_remove(column))
        }
        None => None,
    })
}

/// A number for each value, of which the lesser comes first in the answer.
struct Ranks {
    ranks: Vec<u64>,
    /// Whether equal ranks mean equal values.
    are_exact: bool,
}

impl Ranks {
    fn of(column: &ArrayRef, descends: bool) -> Result<Self> {
        let Self { mut ranks, mut are_exact } = Self::ascending(column)?;
        if descends {
            ranks.iter_mut().for_each(|rank| *rank = !*rank);
        }
        if let Some(nulls) = column.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            for (rank, is_valid) in ranks.iter_mut().zip(&nulls) {
                are_exact &= !is_valid || *rank != u64::MAX;
                *rank = if is_valid { *rank } else { u64::MAX };
            }
        }
        Ok(Self { ranks, are_exact })
    }

    fn ascending(column: &ArrayRef) -> Result<Self> {
        let data_type = column.data_type();
        let mut ranks = vec![0; column.len()];
        let mut are_exact = false;
        if let Some(scalar) = Scalar::of(data_type) {
            ranks = scalar.encode(&canonical(column, Floats::OneNanOneZero)?);
            are_exact = true;
        } else if let DataType::Decimal128(..) = data_type {
            are_exact = true;
            for (rank, &bytes) in ranks.iter_mut().zip(DecimalColumn::new(column).values()) {
                let value = i128::from_ne_bytes(bytes).clamp(i64::MIN.into(), i64::MAX.into());
                are_exact &= value.abs() < i64::MAX.into();
                *rank = Scalar::Signed(8).code(value);
            }
        } else if is_text(data_type) || is_binary(data_type) {
            let strings = ByteCodec::new(data_type)?.encode(std::slice::from_ref(column))?;
            let rows = Selection::all(column.len());
            strings.zip(rows, ranks.iter_mut(), |rank, string| {
                *rank = string.first_word().swap_bytes()
            });
        }
        Ok(Self { ranks, are_exact })
    }
}
