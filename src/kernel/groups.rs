//! Keys with their accumulators: the form in which all state moves.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::context::Context;
use super::keys::{KeySet, Keys};
use crate::column::{Selection, align, batch};
use crate::combine::{Accumulators, Input, Shift, Transfer};
use crate::error::Result;

/// Items put in order of their bins, each bin in order of arrival.
pub(super) struct Bins {
    pub order: Vec<u32>,
    /// Where in `order` each bin starts, and where the last one ends.
    pub bounds: Vec<u32>,
}

impl Bins {
    pub fn new<T: Copy>(items: &[T], count: usize, bin: impl Fn(T) -> usize) -> Self {
        let mut bounds = vec![0_u32; count + 1];
        items.iter().for_each(|&item| bounds[bin(item) + 1] += 1);
        (1..=count).for_each(|bin| bounds[bin] += bounds[bin - 1]);
        let (mut order, mut next) = (vec![0; items.len()], bounds.clone());
        for (&item, place) in items.iter().zip(0..) {
            let next = &mut next[bin(item)];
            order[*next as usize] = place;
            *next += 1;
        }
        Self { order, bounds }
    }

    /// Bins routes by `bits` of them, after the top `skipped`.
    pub fn of_routes(routes: &[u64], skipped: u32, bits: u32) -> Self {
        Self::new(routes, 1 << bits, |route| (route << skipped >> (64 - bits)) as usize)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|bounds| bounds[0] as usize..bounds[1] as usize)
    }
}

pub(super) fn counting(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

/// No key is in it twice.
pub(super) struct Groups {
    pub keys: Keys,
    pub accs: Vec<Box<dyn Accumulators>>,
}

impl Groups {
    pub fn empty(cx: &Context) -> Self {
        Self { keys: Keys::new(cx.planner.layout()), accs: cx.plan.accumulators() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn size(&self) -> usize {
        self.keys.size() + self.accs.iter().map(|accs| accs.size()).sum::<usize>()
    }

    /// The bytes of each group.
    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes = self.keys.sizes();
        self.accs.iter().for_each(|accs| accs.add_sizes(&mut sizes));
        sizes
    }

    /// New groups, of which number `to[i]` takes in our `from[i]`, and number `n` has our `keys[n]`.
    pub fn regroup(
        &mut self,
        cx: &Context,
        keys: &[u32],
        to: &[u32],
        from: &[u32],
        transfer: Transfer,
    ) -> Result<Self> {
        let mut accs = cx.plan.accumulators();
        for (new, old) in accs.iter_mut().zip(&mut self.accs) {
            new.reserve(keys.len());
            new.absorb(keys.len(), to, old.as_mut(), from, transfer)?;
        }
        Ok(Self { keys: self.keys.take(Selection::Listed(keys)), accs })
    }

    pub fn take(&mut self, cx: &Context, groups: &[u32], transfer: Transfer) -> Result<Self> {
        self.regroup(cx, groups, &counting(groups.len()), groups, transfer)
    }

    pub fn copy(&mut self, cx: &Context) -> Result<Self> {
        self.take(cx, &counting(self.len()), Transfer::Copy)
    }

    /// One part a bin.
    pub fn split(mut self, cx: &Context, bins: &Bins) -> Result<Vec<Self>> {
        bins.ranges().map(|bin| self.take(cx, &bins.order[bin], Transfer::Move)).collect()
    }

    /// Consecutive parts of at most `most_bytes`, or of one group.
    pub fn cut(self, cx: &Context, most_bytes: usize) -> Result<Vec<Self>> {
        if self.size() <= most_bytes {
            return Ok(vec![self]);
        }
        let (mut bounds, mut bytes) = (vec![0], 0);
        for (size, group) in self.sizes().into_iter().zip(0..) {
            if bytes > 0 && bytes + size > most_bytes {
                bounds.push(group);
                bytes = 0;
            }
            bytes += size;
        }
        bounds.push(self.len() as u32);
        let bins = Bins { order: counting(self.len()), bounds };
        self.split(cx, &bins)
    }

    /// The groups as batches of the state's schema.
    pub fn save(
        self,
        cx: &Context,
        schema: &SchemaRef,
        most_bytes: usize,
    ) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        for part in self.cut(cx, most_bytes)? {
            let rows = part.len();
            let saved = part.accs.into_iter().map(Accumulators::save).collect::<Result<_>>()?;
            batches.extend(assemble(schema, cx.planner.columns(part.keys)?, saved, rows)?);
        }
        Ok(batches)
    }

    /// Undoes `save`.
    pub fn load(cx: &Context, columns: &[ArrayRef], rows: usize, shift: Shift) -> Result<Self> {
        let (keys, saved) = columns.split_at(columns.len() - cx.plan.aggregates.len());
        let aggregates = cx.plan.aggregates.iter().map(|(_, aggregate)| aggregate.clone());
        let accs = aggregates.zip(saved).map(|(aggregate, saved)| aggregate.load(saved, shift));
        let accs = accs.collect::<Result<_>>()?;
        Ok(Self { keys: cx.planner.pack_columns(keys, rows)?, accs })
    }
}

/// Batches of whole columns followed by columns that come in parts.
pub(super) fn assemble(
    schema: &SchemaRef,
    whole: Vec<ArrayRef>,
    parts: Vec<Vec<ArrayRef>>,
    rows: usize,
) -> Result<Vec<RecordBatch>> {
    if schema.fields().is_empty() {
        return Ok(vec![batch(schema.clone(), Vec::new(), rows)?]);
    }
    let columns = whole.into_iter().map(|column| vec![column]).chain(parts).collect();
    align(columns)
        .into_iter()
        .map(|columns| Ok(RecordBatch::try_new(schema.clone(), columns)?))
        .collect()
}

/// Groups that rows and other groups can be added to.
pub(super) struct Table {
    pub set: KeySet,
    pub accs: Vec<Box<dyn Accumulators>>,
}

impl Table {
    /// Room is made for `expected` groups in all.
    pub fn new(Groups { keys, mut accs }: Groups, expected: usize) -> Self {
        accs.iter_mut().for_each(|accs| accs.reserve(expected));
        Self { set: KeySet::new(keys, expected), accs }
    }

    pub fn len(&self) -> usize {
        self.set.keys().len()
    }

    pub fn size(&self) -> usize {
        self.set.size() + self.accs.iter().map(|accs| accs.size()).sum::<usize>()
    }

    pub fn into_groups(self) -> Groups {
        Groups { keys: self.set.into_keys(), accs: self.accs }
    }

    pub fn add_rows(
        &mut self,
        cx: &Context,
        keys: &Keys,
        inputs: &[Input],
        rows: Range<usize>,
    ) -> Result<()> {
        let mut numbers = vec![0; rows.len().min(cx.tuning.block_rows)];
        for start in rows.clone().step_by(cx.tuning.block_rows) {
            numbers.truncate(rows.end - start);
            self.set.lookup(&cx.planner, keys, start, true, &mut numbers);
            let (total, block) = (self.len(), Selection::Run { start, rows: numbers.len() });
            self.accs
                .iter_mut()
                .zip(inputs)
                .try_for_each(|(accs, input)| accs.update(total, &numbers, input, block))?;
        }
        Ok(())
    }

    pub fn merge(&mut self, cx: &Context, mut other: Groups) -> Result<()> {
        let to = self.set.number_all(&cx.planner, &other.keys, cx.tuning.block_rows);
        let (total, from) = (self.len(), counting(to.len()));
        let mut pairs = self.accs.iter_mut().zip(&mut other.accs);
        pairs.try_for_each(|(ours, theirs)| {
            ours.absorb(total, &to, theirs.as_mut(), &from, Transfer::Move)
        })
    }
}

/// Readies projected columns for each aggregate.
pub(super) fn prepare(cx: &Context, columns: &[ArrayRef]) -> Result<Vec<Input>> {
    cx.plan.aggregates.iter().map(|(_, aggregate)| aggregate.prepare(columns)).collect()
}

#[cfg(test)]
mod tests {
    use super::Bins;

    #[test]
    fn a_split_reads_the_bits_after_those_that_its_routes_share() {
        let routes = [0b10111 << 59, 0b10100 << 59, 0b10101 << 59];
        let Bins { order, bounds } = Bins::of_routes(&routes, 3, 2);
        assert_eq!((order, bounds), (vec![1, 2, 0], vec![0, 1, 2, 2, 3]));
    }
}
