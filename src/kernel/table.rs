//! Groups with an index of their keys: the hash table of a hash aggregate.

use arrow::array::ArrayRef;

use super::bins::counting;
use super::context::Context;
use super::groups::{Groups, absorb_all};
use super::keys::{KeySet, Keys};
use crate::aggregate::{Accumulators, Block, Input, Transfer};
use crate::column::Selection;
use crate::error::Result;

/// Groups that rows and other groups can be added to.
///
/// A *group id* is a key's place in the set, and also the place of its state in each aggregate's
/// accumulators. After the rows `(b, 1), (a, 2), (b, 3)` with a sum and a count:
///
/// ```text
///  id   set   accs[0]   accs[1]
///   0    b       4         2
///   1    a       2         1
/// ```
///
/// So a block of rows is looked up once, giving the ids `[0, 1, 0]`, and each aggregate then runs a
/// loop of its own over those. One row of states a group would gain about 3% with three sums in 100,000
/// groups, and lose with fewer.
pub(super) struct Table {
    pub set: KeySet,
    pub accs: Vec<Box<dyn Accumulators>>,
}

impl Table {
    /// A table of some groups, in which no key may repeat. Room is made for `expected` groups in
    /// all.
    pub fn new(Groups { keys, mut accs, .. }: Groups, expected: usize) -> Self {
        accs.iter_mut().for_each(|accs| accs.reserve(expected));
        Self { set: KeySet::new(keys, expected), accs }
    }

    /// Several sets of groups as one. A lone set is left as it is.
    pub fn merged(cx: &Context, mut parts: Vec<Groups>) -> Result<Groups> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let mut table = Self::new(Groups::empty(cx), 0);
        parts.into_iter().try_for_each(|groups| table.merge(cx, groups).map(drop))?;
        Ok(table.into_groups())
    }

    pub fn len(&self) -> usize {
        self.set.keys().len()
    }

    pub fn size(&self) -> usize {
        self.set.size() + self.accs.iter().map(|accs| accs.size()).sum::<usize>()
    }

    pub fn into_groups(self) -> Groups {
        Groups { may_repeat: self.set.may_repeat(), keys: self.set.into_keys(), accs: self.accs }
    }

    pub fn add_rows(
        &mut self,
        cx: &Context,
        keys: &Keys,
        inputs: &[Input],
        rows: Selection<'_>,
    ) -> Result<()> {
        let mut ids = vec![0; rows.len().min(cx.tuning.block_rows)];
        for done in (0..rows.len()).step_by(cx.tuning.block_rows) {
            ids.truncate(rows.len() - done);
            let rows = rows.part(done..done + ids.len());
            match rows {
                Selection::Run { start, .. } => {
                    self.set.lookup(&cx.encoder, keys, start, true, &mut ids)
                }
                Selection::Listed(_) => {
                    self.set.lookup(&cx.encoder, &keys.take(rows), 0, true, &mut ids)
                }
            }
            let total = self.len();
            let block = Block::new(&ids, rows);
            self.accs
                .iter_mut()
                .zip(inputs)
                .try_for_each(|(accs, input)| accs.update(total, &block, input))?;
        }
        self.accs.iter_mut().zip(inputs).try_for_each(|(accs, input)| accs.settle(input))
    }

    /// Returns the ids that the other groups have here.
    pub fn merge(&mut self, cx: &Context, mut other: Groups) -> Result<Vec<u32>> {
        let to = self.set.ids_of_all(&cx.encoder, &other.keys);
        let (total, from) = (self.len(), counting(to.len()));
        absorb_all(&mut self.accs, total, &to, &mut other.accs, &from, Transfer::Move).map(|()| to)
    }
}

/// Splits the columns of some `rows` into packed keys and the projected columns that follow them.
pub(super) fn keys_and_columns<'a>(
    cx: &Context,
    all: &'a [ArrayRef],
    rows: usize,
) -> Result<(Keys, &'a [ArrayRef])> {
    let (keys, columns) = all.split_at(all.len() - cx.plan.sources.len());
    Ok((cx.encoder.pack_columns(keys, rows)?, columns))
}
