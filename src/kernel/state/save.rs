//! State on its way out of a kernel.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::format::Header;
use crate::column::{batch, gather, stable_hashes};
use crate::error::Result;
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::finish::{Batches, Goal, Output};
use crate::kernel::partition::Store;
use crate::kernel::plan::Spread;

/// A reader holds a batch at a time, and may have a memory limit that the writer knows nothing of.
const BATCH_BYTES: usize = 1 << 21;

/// A kernel's state on its way out.
pub(crate) struct StateBatches {
    pub schema: SchemaRef,
    pub header: Header,
    pub batches: Batches,
    /// How many of the columns are the user's keys.
    keys: usize,
    spread: Option<Spread>,
}

impl StateBatches {
    /// A store's groups, in batches of at most `most_bytes`.
    pub(in crate::kernel) fn new(
        cx: &Arc<Context>,
        store: Store,
        header: Header,
        most_bytes: usize,
        threads: usize,
    ) -> Result<Self> {
        Ok(Self {
            schema: Arc::new(cx.plan.state_schema()?),
            header,
            batches: Self::batches(cx, store, most_bytes, threads)?,
            keys: cx.plan.keys.len(),
            spread: cx.plan.spread.clone(),
        })
    }

    pub(in crate::kernel) fn batches(
        cx: &Arc<Context>,
        store: Store,
        most_bytes: usize,
        threads: usize,
    ) -> Result<Batches> {
        let most_bytes = most_bytes.min(cx.batch_bytes()).min(BATCH_BYTES);
        let goal = Goal::State(Arc::new(cx.plan.state_schema()?), most_bytes);
        Ok(Box::new(Output::new(cx.clone(), store, goal, threads)?))
    }

    /// The rows of a batch that go to each of `count` partitions, for those that get any.
    ///
    /// With `turn`, a hot key goes to one of as many partitions from its own on as it has partials,
    /// and is numbered from `count` on to tell it from the keys that are where they belong.
    pub fn partition(
        &self,
        whole: &RecordBatch,
        count: usize,
        turn: Option<u64>,
    ) -> Result<Vec<(usize, RecordBatch)>> {
        let keys = &whole.columns()[..self.keys];
        let rows = whole.num_rows();
        let count = count as u64;
        let mut places: Vec<_> =
            stable_hashes(keys, rows)?.into_iter().map(|hash| hash % count).collect();
        if let (Some(spread), Some(turn)) = (&self.spread, turn) {
            for (place, partials) in
                places.iter_mut().zip(spread(keys, rows)?).filter(|(_, partials)| *partials > 1)
            {
                *place = count + (*place + turn % partials as u64) % count;
            }
        }
        let bins = Bins::new(&places, 2 * count as usize, |place| place as usize);
        let part = |(place, rows): (usize, std::ops::Range<usize>)| {
            Ok((
                place,
                batch(
                    whole.schema(),
                    gather(whole.columns(), bins.order[rows.clone()].to_vec())?,
                    rows.len(),
                )?,
            ))
        };
        bins.ranges().enumerate().filter(|(_, rows)| !rows.is_empty()).map(part).collect()
    }
}
