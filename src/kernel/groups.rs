//! Keys with their accumulators: the form in which all state moves.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::bins::{Bins, counting};
use super::context::Context;
use super::keys::Keys;
use super::plan::Plan;
use crate::aggregate::{Accumulators, Shift, Transfer};
use crate::column::{Selection, align, batch};
use crate::error::Result;

/// Keys, and for each aggregate a state a key.
pub(super) struct Groups {
    pub keys: Keys,
    pub accs: Vec<Box<dyn Accumulators>>,
    /// Whether a key may be there twice, which merging mends.
    pub may_repeat: bool,
}

impl Groups {
    pub fn empty(cx: &Context) -> Self {
        Self {
            keys: Keys::new(cx.encoder.layout()),
            accs: cx.plan.accumulators(),
            may_repeat: false,
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn size(&self) -> usize {
        size_of::<Self>()
            + self.keys.size()
            + self.accs.iter().map(|accs| accs.size()).sum::<usize>()
    }

    /// The bytes of each group.
    pub fn sizes(&self) -> Vec<usize> {
        let mut sizes = self.keys.sizes();
        self.accs.iter().for_each(|accs| accs.add_sizes(&mut sizes));
        sizes
    }

    /// New groups, of which group `to[i]` takes in our `from[i]`, and group `n` has our `keys[n]`.
    pub fn regroup(
        &mut self,
        cx: &Context,
        keys: &[u32],
        to: &[u32],
        from: &[u32],
        transfer: Transfer,
    ) -> Result<Self> {
        let mut accs = cx.plan.accumulators();
        accs.truncate(self.accs.len());
        accs.iter_mut().for_each(|accs| accs.reserve(keys.len()));
        absorb_all(&mut accs, keys.len(), to, &mut self.accs, from, transfer)?;
        Ok(Self {
            keys: self.keys.take(Selection::Listed(keys)),
            accs,
            may_repeat: self.may_repeat,
        })
    }

    pub fn take(&mut self, cx: &Context, groups: &[u32], transfer: Transfer) -> Result<Self> {
        self.regroup(cx, groups, &counting(groups.len()), groups, transfer)
    }

    pub fn copy(&mut self, cx: &Context) -> Result<Self> {
        self.take(cx, &counting(self.len()), Transfer::Copy)
    }

    /// A part for each bin that has any, with the bin's number.
    pub fn split(
        mut self,
        cx: &Context,
        bins: &Bins,
    ) -> impl Iterator<Item = Result<(usize, Self)>> {
        let filled = bins.ranges().enumerate().filter(|(_, bin)| !bin.is_empty());
        filled.map(move |(number, bin)| {
            Ok((number, self.take(cx, &bins.order[bin], Transfer::Move)?))
        })
    }

    /// Consecutive parts of at most `most_bytes`, or of one group.
    pub fn cut(self, cx: &Context, most_bytes: usize) -> Result<Vec<Self>> {
        let room = most_bytes.checked_sub(self.size());
        if room.is_some_and(|room| self.keys.fit_outside(room)) {
            return Ok(vec![self]);
        }
        let mut bounds = vec![0];
        let mut bytes = 0;
        for (size, group) in self.sizes().into_iter().zip(0..) {
            if bytes > 0 && bytes + size > most_bytes {
                bounds.push(group);
                bytes = 0;
            }
            bytes += size;
        }
        bounds.push(self.len() as u32);
        let bins = Bins { order: counting(self.len()), bounds };
        self.split(cx, &bins).map(|part| Ok(part?.1)).collect()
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
            batches.extend(assemble(schema, cx.encoder.columns(&part.keys)?, saved, rows)?);
        }
        Ok(batches)
    }

    /// Undoes `save`.
    pub fn load(cx: &Context, columns: &[ArrayRef], rows: usize, shift: Shift) -> Result<Self> {
        let (keys, accs) = cx.plan.load(columns, shift)?;
        Ok(Self { keys: cx.encoder.pack_columns(keys, rows)?, accs, may_repeat: false })
    }
}

/// A copy of the accumulators at `place` among a plan's aggregates, which have `count` groups.
pub(super) fn copy_of(
    plan: &Plan,
    accs: &mut [Box<dyn Accumulators>],
    place: usize,
    count: usize,
) -> Result<Box<dyn Accumulators>> {
    let (mut copy, all) = (plan.accumulators_of(place), counting(count));
    copy.absorb(count, &all, accs[place].as_mut(), &all, Transfer::Copy).map(|()| copy)
}

/// New accumulators, with some of these groups in this order.
pub(super) fn taken(
    cx: &Context,
    accs: &mut [Box<dyn Accumulators>],
    groups: &[u32],
    transfer: Transfer,
) -> Result<Vec<Box<dyn Accumulators>>> {
    let (mut taken, to) = (cx.plan.accumulators(), counting(groups.len()));
    absorb_all(&mut taken, groups.len(), &to, accs, groups, transfer).map(|()| taken)
}

/// [`Accumulators::absorb`], for each aggregate.
pub(super) fn absorb_all(
    ours: &mut [Box<dyn Accumulators>],
    total: usize,
    to: &[u32],
    theirs: &mut [Box<dyn Accumulators>],
    from: &[u32],
    transfer: Transfer,
) -> Result<()> {
    let mut pairs = ours.iter_mut().zip(theirs);
    pairs.try_for_each(|(ours, theirs)| ours.absorb(total, to, theirs.as_mut(), from, transfer))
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
