//! Approximate quantiles from a histogram whose buckets are floats cut to a few digits.
//!
//! As in DDSketch the error is relative to the value. A bucket knows its least and greatest value,
//! so a result never lies outside the data. Counts and extremes commute, so the answer does not
//! depend on how rows were split; and no logarithm is taken, so it is the same on every machine.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, UInt64Type};

use super::quantile::{Share, interpolate};
use super::terms::Term;
use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::{array_of, member, with_items};
use crate::aggregate::scatter::each;
use crate::column::{Floats, Scalar, ScalarColumn, lists, record};
use crate::error::Result;

/// Seven bits of the fraction stay, so a bucket is within 2^-7 of its values. Saved state relies on it.
const DROPPED_BITS: u32 = 52 - 7;
/// Values wait until they take the room that the buckets do, and are at least this many.
const LEAST_WAITING: usize = 64;
/// This many buckets, which span 32 powers of two, leave the cache, and are joined less often.
const WIDE_BUCKETS: usize = 1 << 12;
/// Values are held as their codes.
const FLOAT: Scalar = Scalar::Float(8);

pub fn bind(share: f64, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).numeric()?.cast(DataType::Float64);
    arguments.operands.push(operand.comparable(Floats::OneNanOneZero));
    Ok(arguments.reduced_by(ApproxQuantile(Share::new(share))))
}

#[derive(Clone, Copy)]
struct Bucket {
    least: u64,
    greatest: u64,
    count: u64,
}

impl Bucket {
    fn of(code: u64) -> Self {
        Self { least: code, greatest: code, count: 1 }
    }

    fn number(&self) -> u64 {
        self.least >> DROPPED_BITS
    }

    /// Estimates the value at a rank, taking the bucket's values to be evenly spread.
    fn value(&self, rank: u64) -> f64 {
        let fraction = rank as f64 / (self.count - 1).max(1) as f64;
        let (least, greatest) = (FLOAT.float(self.least), FLOAT.float(self.greatest));
        if fraction == 1.0 { greatest } else { interpolate(least, greatest, fraction) }
    }
}

/// Adds a bucket that is not before the last.
#[inline(always)]
fn append(buckets: &mut Vec<Bucket>, next: Bucket) {
    match buckets.last_mut().filter(|last| last.number() == next.number()) {
        Some(last) => {
            last.least = last.least.min(next.least);
            last.greatest = last.greatest.max(next.greatest);
            last.count = last.count.saturating_add(next.count);
        }
        None => buckets.push(next),
    }
}

/// Puts codes in the order of their buckets: many by counting, half of a bucket's bits at a time.
fn sort_by_bucket(codes: &mut [u64]) {
    const BITS: u32 = (64 - DROPPED_BITS).div_ceil(2);
    fn deal(from: &[u64], to: &mut [u64], shift: u32) {
        let digit = |code: u64| (code >> shift) as usize % (1 << BITS);
        let mut next = [0_u32; 1 << BITS];
        from.iter().for_each(|&code| next[digit(code)] += 1);
        next.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));
        for &code in from {
            to[next[digit(code)] as usize] = code;
            next[digit(code)] += 1;
        }
    }
    if codes.len() < 1 << (BITS - 2) {
        return codes.sort_unstable();
    }
    let mut dealt = vec![0; codes.len()];
    deal(codes, &mut dealt, DROPPED_BITS);
    deal(&dealt, codes, DROPPED_BITS + BITS);
}

#[derive(Clone, Default)]
struct Histogram {
    /// The buckets, in ascending order.
    buckets: Vec<Bucket>,
    waiting: Vec<u64>,
}

impl Histogram {
    #[inline(always)]
    fn add(&mut self, code: u64) {
        self.waiting.push(code);
        if self.waiting.len() >= self.most_waiting() {
            self.count_waiting();
        }
    }

    fn most_waiting(&self) -> usize {
        let buckets = self.buckets.len();
        LEAST_WAITING.max(if buckets < WIDE_BUCKETS { 3 * buckets } else { 12 * buckets })
    }

    fn count(&self) -> u64 {
        let counts = self.buckets.iter().map(|bucket| bucket.count);
        counts.fold(self.waiting.len() as u64, u64::saturating_add)
    }

    /// Drops what is far from this rank and the next, which spares sorting it. Returns how many
    /// lesser values went.
    fn narrow(&mut self, rank: u64) -> u64 {
        const BITS: u32 = 10;
        if self.waiting.len() < 1 << (BITS - 2) {
            return 0;
        }
        let range_of = |code: u64| (code >> (64 - BITS)) as usize;
        let mut ends = [0_u64; 1 << BITS];
        self.waiting.iter().for_each(|&code| ends[range_of(code)] += 1);
        for bucket in &self.buckets {
            let count = &mut ends[range_of(bucket.least)];
            *count = count.saturating_add(bucket.count);
        }
        (1..ends.len()).for_each(|range| ends[range] = ends[range].saturating_add(ends[range - 1]));
        let [first, last] = [rank, rank + 1].map(|rank| ends.partition_point(|&end| end <= rank));
        let is_near = |code: u64| range_of(code).wrapping_sub(first) <= last - first;
        self.waiting.retain(|&code| is_near(code));
        self.buckets.retain(|bucket| is_near(bucket.least));
        first.checked_sub(1).map_or(0, |before| ends[before])
    }

    #[inline(never)]
    fn count_waiting(&mut self) {
        sort_by_bucket(&mut self.waiting);
        let mut buckets = Vec::new();
        self.waiting.drain(..).for_each(|code| append(&mut buckets, Bucket::of(code)));
        self.join(buckets);
    }

    fn join(&mut self, theirs: Vec<Bucket>) {
        if theirs.is_empty() {
            return;
        }
        let ours = take(&mut self.buckets);
        if ours.is_empty() {
            self.buckets = theirs;
            return;
        }
        self.buckets.reserve(ours.len().max(theirs.len()) / 8 * 9);
        let mut theirs = theirs.into_iter().peekable();
        for bucket in ours {
            while let Some(earlier) = theirs.next_if(|other| other.number() < bucket.number()) {
                append(&mut self.buckets, earlier);
            }
            append(&mut self.buckets, bucket);
        }
        theirs.for_each(|later| append(&mut self.buckets, later));
    }

    fn into_buckets(mut self) -> Vec<Bucket> {
        self.count_waiting();
        self.buckets
    }
}

struct ApproxQuantile(Share);

impl ApproxQuantile {
    fn result(&self, mut histogram: Histogram) -> Option<f64> {
        let (rank, fraction) = self.0.place(Some(histogram.count()).filter(|&count| count > 0)?);
        let rank = rank - histogram.narrow(rank);
        let buckets = histogram.into_buckets();
        let at = |mut rank: u64| {
            buckets.iter().find_map(|bucket| match rank.checked_sub(bucket.count) {
                None => Some(bucket.value(rank)),
                Some(rest) => {
                    rank = rest;
                    None
                }
            })
        };
        let below = at(rank)?;
        Some(interpolate(below, at(rank + 1).unwrap_or(below), fraction))
    }
}

impl Reducer for ApproxQuantile {
    type Input = ScalarColumn;
    type State = Histogram;

    fn input(&self, operands: &[ArrayRef]) -> Result<ScalarColumn> {
        Ok(f64::column(&operands[0]))
    }

    fn update(
        &self,
        states: &mut [Histogram],
        block: &Block<'_>,
        input: &ScalarColumn,
        _: &mut Scratch,
    ) {
        each(states, block.ids, input.codes(block.rows), Histogram::add);
    }

    fn merge(&self, histogram: &mut Histogram, other: Histogram) {
        histogram.join(other.buckets);
        histogram.waiting.extend(other.waiting);
        // A result needs few of them counted, and the last merge is often the only one.
        if histogram.waiting.len() >= 2 * histogram.most_waiting() {
            histogram.count_waiting();
        }
    }

    fn finish(&self, states: Vec<Histogram>) -> Result<ArrayRef, Failure> {
        let result = |state: Histogram| self.result(state).unwrap_or(f64::NAN);
        Ok(array_of::<Float64Type>(states.into_iter().map(result)))
    }

    fn save(&self, states: Vec<Histogram>) -> Result<ArrayRef> {
        let states: Vec<_> = states.into_iter().map(Histogram::into_buckets).collect();
        let all = || states.iter().flatten();
        let buckets = record([
            ("least", array_of::<Float64Type>(all().map(|bucket| FLOAT.float(bucket.least)))),
            ("greatest", array_of::<Float64Type>(all().map(|bucket| FLOAT.float(bucket.greatest)))),
            ("count", array_of::<UInt64Type>(all().map(|bucket| bucket.count))),
        ]);
        Ok(Arc::new(lists(states.iter().map(Vec::len), buckets)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Histogram>> {
        let buckets = saved.as_list::<i32>().values();
        let [least, greatest] = [0, 1].map(|place| FLOAT.encode(buckets.as_struct().column(place)));
        let counts = member::<UInt64Type>(buckets, 2);
        let bucket =
            |at: usize| Bucket { least: least[at], greatest: greatest[at], count: counts[at] };
        let histogram = |ends: &[i32]| Histogram {
            buckets: (ends[0] as usize..ends[1] as usize).map(bucket).collect(),
            waiting: Vec::new(),
        };
        Ok(saved.as_list::<i32>().offsets().windows(2).map(histogram).collect())
    }

    /// Format 1 had one value for a bucket, its edge towards zero.
    fn upgrade(&self, saved: &ArrayRef) -> Result<ArrayRef> {
        with_items(saved, |buckets| {
            let Some([edge, count]) = buckets.as_struct_opt().map(|buckets| buckets.columns())
            else {
                return Ok(buckets.clone());
            };
            Ok(record([
                ("least", edge.clone()),
                ("greatest", edge.clone()),
                ("count", count.clone()),
            ]))
        })
    }

    fn heap_size(histogram: &Histogram) -> usize {
        histogram.buckets.capacity() * size_of::<Bucket>()
            + histogram.waiting.capacity() * size_of::<u64>()
    }
}
