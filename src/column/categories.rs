//! The order that ordered dictionaries declare, gathered from all that a column has had.

use std::slice::from_ref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow_select::interleave::interleave;
use hashbrown::HashMap;

use super::arrays::gather;
use super::byte_column::ByteColumn;
use super::bytes::ByteCodec;
use super::plain::{Floats, canonical};
use crate::error::{Error, Result};

pub(super) const UNKNOWN: u32 = u32::MAX;

/// Ranks are dealt at most this far apart, which leaves room for a thousand more at either end.
const RANK_STEP: u64 = 1 << 20;

/// Distinct values of a plain type, least first.
///
/// State holds each value behind its *rank*. Ranks rise with gaps between them, so that a category
/// which is learnt later can mostly have one without those in state going stale.
pub(crate) struct Categories {
    pub(super) values: ArrayRef,
    codec: ByteCodec,
    places: HashMap<Vec<u8>, u32>,
    ranks: Vec<u32>,
    /// How often there was no room for a new rank, so that all were dealt anew.
    pub(super) rankings: usize,
    /// Whether a value that is not a category has been ranked, whose rank learning it would change.
    has_ranked_strangers: AtomicBool,
}

/// `count` ranks between two others, near the one that is a category's if only one is.
fn ranks_between(below: Option<u32>, above: Option<u32>, count: usize) -> Option<Vec<u32>> {
    let (low, high) = (u64::from(below.unwrap_or(0)), u64::from(above.unwrap_or(UNKNOWN)));
    let step = ((high - low) / (count as u64 + 1)).min(RANK_STEP);
    let span = step * (count as u64 + 1);
    let start = match (below, above) {
        (Some(_), None) => low,
        (None, Some(_)) => high - span,
        _ => low + (high - low - span) / 2,
    };
    (step > 0).then(|| (1..=count as u64).map(|place| (start + place * step) as u32).collect())
}

/// What another list of categories adds to those that are known.
pub(super) enum Joined {
    Nothing,
    More(Categories),
    /// The two disagree, or leave it open which of two values is less.
    Conflict,
}

impl Categories {
    /// Nulls and repeats are left out. It keeps no part of `values`.
    pub(super) fn new(values: &ArrayRef) -> Result<Self> {
        let codec = ByteCodec::new(values.data_type())?;
        let values = canonical(values, Floats::OneNanOneZero)?;
        let (bytes, nulls) = (codec.encode(from_ref(&values))?, values.logical_nulls());
        let mut places = HashMap::new();
        let mut kept = Vec::new();
        for row in (0..values.len()).filter(|&row| nulls.as_ref().is_none_or(|n| n.is_valid(row))) {
            places.entry(bytes.value(row).to_vec()).or_insert_with(|| {
                kept.push(row as u32);
                kept.len() as u32 - 1
            });
        }
        // Half of all ranks are left free, at the ends.
        let ranks = ranks_between(Some(1 << 30), Some(3 << 30), kept.len());
        Ok(Self {
            ranks: ranks.ok_or_else(|| Error::too_large("a column has over 2^31 categories"))?,
            values: gather(&[values], kept)?.remove(0),
            codec,
            places,
            rankings: 0,
            has_ranked_strangers: AtomicBool::new(false),
        })
    }

    fn bytes(&self, values: &ArrayRef) -> Result<ByteColumn> {
        self.codec.encode(&[canonical(values, Floats::OneNanOneZero)?])
    }

    fn places_of(&self, values: &ArrayRef) -> Result<UInt32Array> {
        let bytes = self.bytes(values)?;
        let place = |row| self.places.get(bytes.value(row)).copied().unwrap_or(UNKNOWN);
        Ok(UInt32Array::new((0..values.len()).map(place).collect(), values.logical_nulls()))
    }

    /// A value that is not a category, which only old state can hold, comes after all that are.
    pub(super) fn ranks_of(&self, values: &ArrayRef) -> Result<UInt32Array> {
        let places = self.places_of(values)?;
        if has_strangers(&places) {
            self.has_ranked_strangers.store(true, Relaxed);
        }
        Ok(places.unary(|place| self.ranks.get(place as usize).copied().unwrap_or(UNKNOWN)))
    }

    pub(super) fn has_all(&self, values: &ArrayRef) -> Result<bool> {
        Ok(!has_strangers(&self.places_of(values)?))
    }

    /// Whether the values would be in this order if none were declared.
    pub(super) fn is_natural(&self) -> Result<bool> {
        let bytes = self.bytes(&self.values)?;
        Ok((0..self.values.len()).map(|row| bytes.value(row)).is_sorted())
    }

    pub(super) fn join(&self, other: &Self) -> Result<Joined> {
        let places = self.places_of(&other.values)?;
        let places = places.values();
        if !places.iter().filter(|&&place| place != UNKNOWN).is_sorted() {
            return Ok(Joined::Conflict);
        }
        if !places.contains(&UNKNOWN) {
            return Ok(Joined::Nothing);
        }
        // Each is an array, 0 for ours, and a row of it.
        let mut picks = Vec::new();
        let (mut next, mut is_open) = (0, false);
        let ours = self.values.len();
        for (row, &place) in places.iter().chain(&[ours as u32]).enumerate() {
            if place == UNKNOWN {
                picks.push((1, row));
                continue;
            }
            let place = place as usize;
            is_open |= place > next && matches!(picks.last(), Some((1, _)));
            picks.extend((next..ours.min(place + 1)).map(|row| (0, row)));
            next = place + 1;
        }
        if is_open {
            if !(self.is_natural()? && other.is_natural()?) {
                return Ok(Joined::Conflict);
            }
            let bytes = [self.bytes(&self.values)?, self.bytes(&other.values)?];
            picks.sort_by_key(|&(array, row)| bytes[array].value(row));
        }
        let all = Self::new(&interleave(&[&self.values, &other.values], &picks)?)?;
        Ok(Joined::More(match self.ranks_around(&picks) {
            Some(ranks) => Self { ranks, rankings: self.rankings, ..all },
            None => Self { rankings: self.rankings + 1, ..all },
        }))
    }

    /// Ranks for the picks of a [join](Self::join) under which the known categories keep theirs, if
    /// there is room.
    fn ranks_around(&self, picks: &[(usize, usize)]) -> Option<Vec<u32>> {
        if self.ranks.is_empty() || self.has_ranked_strangers.load(Relaxed) {
            return None;
        }
        let (mut ranks, mut next) = (Vec::with_capacity(picks.len()), 0);
        for run in picks.chunk_by(|a, b| a.0 == b.0) {
            if run[0].0 == 0 {
                ranks.extend(&self.ranks[next..][..run.len()]);
                next += run.len();
            } else {
                let (below, above) = (ranks.last().copied(), self.ranks.get(next).copied());
                ranks.extend(ranks_between(below, above, run.len())?);
            }
        }
        Some(ranks)
    }
}

fn has_strangers(places: &UInt32Array) -> bool {
    places.values().contains(&UNKNOWN) && places.iter().any(|place| place == Some(UNKNOWN))
}
