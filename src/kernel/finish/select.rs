//! Drops the groups that a limit cannot keep, before their keys and results are made.
//!
//! A partition holds whole groups, so its first `n` are enough. They are found a term at a time.
//! Groups that rank before the `n`th are in, those after it are out, and only those that tie with
//! it are looked at again. More than `n` may be left, and sorting then settles it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::ArrayRef;

use super::results::Results;
use crate::column::{Ranks, Scalar, gather, keep_least, places_where};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::order::Term;
use crate::schedule::lock;

/// Under a larger limit partitions share no cutoff, which would take memory and drop little.
const MOST_SHARED: usize = 1 << 16;

/// The bound that all partitions share under a limit: a rank of the first term after which no group
/// can be kept.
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

/// `limit` is at least 1.
pub fn select(
    cx: &Context,
    mut results: Results,
    terms: &[Term],
    limit: usize,
    cutoff: &Cutoff,
) -> Result<Results> {
    // An overflow in a term or a formula is an error whether its group is kept or not.
    let formulas = cx.plan.formulas().filter(|(_, formula)| formula.program.may_fail);
    for column in terms.iter().map(|term| term.column).chain(formulas.map(|(column, _)| column)) {
        cx.plan.output_at(column).map(|_| results.column(cx, column)).transpose()?;
    }
    for place in cx.plan.formulas().flat_map(|(_, formula)| formula.program.columns()) {
        results.aggregate(cx, place)?;
    }
    let mut kept = Vec::new();
    let mut tied = counting(results.len());
    for (number, term) in terms.iter().enumerate() {
        let is_shared = number == 0 && limit <= MOST_SHARED;
        let room = limit - kept.len();
        if tied.len() <= room && !is_shared || !term.sorts_as_stored {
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
    Ok(match cx.plan.output_at(column) {
        Some(_) if are_all => Some(results.column(cx, column)?),
        Some(_) => gather(&[results.column(cx, column)?], groups.to_vec())?.pop(),
        None if column < cx.plan.keys.len() => Some(results.key(cx, column, groups)?),
        None => None,
    })
}
