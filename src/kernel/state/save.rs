//! State on its way out of a kernel.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::header::Header;
use super::stream::{END, encode_batch, encode_schema};
use super::trailer::{Sealing, seal};
use crate::column::{batch, gather, stable_hashes};
use crate::error::{Error, Result};
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::finish::{Goal, Output};
use crate::kernel::partition::Store;
use crate::schedule::share_out;

/// A reader holds a batch at a time, and may have a memory limit that the writer knows nothing of.
pub(in crate::kernel) const BATCH_BYTES: usize = 1 << 21;

/// The encoded batches of one state.
type Messages = Vec<Vec<u8>>;

pub(crate) struct Saving {
    pub header: Header,
    cx: Arc<Context>,
    schema: SchemaRef,
    /// Its batches: those that are made already, or else the output's.
    ready: VecDeque<RecordBatch>,
    output: Option<Output>,
    threads: usize,
    /// Encoded parts of batches, each batch's with their partitions, that no piece has yet.
    dealt: std::vec::IntoIter<Vec<(usize, Vec<u8>)>>,
}

impl Saving {
    /// A store's groups, in batches of at most `most_bytes`.
    pub(in crate::kernel) fn new(
        cx: &Arc<Context>,
        store: Store,
        header: Header,
        most_bytes: usize,
        threads: usize,
    ) -> Result<Self> {
        let output = Self::batches(cx, store, most_bytes, threads)?;
        let saving = Self::of_batches(cx, cx.state_schema()?, Vec::new(), header);
        Ok(Self { threads: output.threads(), output: Some(output), ..saving })
    }

    pub(in crate::kernel) fn of_batches(
        cx: &Arc<Context>,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
        header: Header,
    ) -> Self {
        let threads = cx.threads_for(batches.iter().map(|batch| batch.num_rows() as u64).sum());
        let dealt = Vec::new().into_iter();
        Self { header, cx: cx.clone(), schema, ready: batches.into(), output: None, threads, dealt }
    }

    pub(in crate::kernel) fn batches(
        cx: &Arc<Context>,
        store: Store,
        most_bytes: usize,
        threads: usize,
    ) -> Result<Output> {
        let most_bytes = most_bytes.min(cx.batch_bytes()).min(BATCH_BYTES);
        Output::new(cx.clone(), store, Goal::State(cx.state_schema()?, most_bytes), threads)
    }

    /// What `encode` makes of some more batches, or `None` at the end.
    fn next_wave<R: Send>(
        &mut self,
        encode: impl Fn(&Context, RecordBatch) -> Result<R> + Sync,
    ) -> Result<Option<Vec<R>>> {
        let (ready, cx) = (std::mem::take(&mut self.ready), &*self.cx);
        let batches = self.output.as_mut().map_or(Ok(ready), Output::next_wave)?;
        (!batches.is_empty())
            .then(|| cx.team.map(self.threads, batches, |batch| encode(cx, batch)))
            .transpose()
    }

    fn beginning(&self) -> Result<Vec<u8>> {
        encode_schema(&self.schema, &self.header)
    }

    fn sealed(&self, states: Vec<Messages>) -> Result<Vec<Vec<u8>>> {
        let (beginning, threads) = (self.beginning()?, self.threads);
        let whole = |messages: Messages| {
            seal([beginning.clone()].into_iter().chain(messages).chain([END.to_vec()]).collect())
        };
        self.cx.team.sharing(self.threads, || {
            Ok(if states.len() < threads {
                states.into_iter().map(whole).collect()
            } else {
                share_out(states, whole)
            })
        })
    }

    /// `path` is for errors to name.
    pub fn write(mut self, out: impl Write, path: &Path) -> Result<()> {
        let failed = |error| Error::io("write", path, error);
        let mut out = Sealing::new(out);
        out.write(&self.beginning()?).map_err(failed)?;
        while let Some(messages) = self.next_wave(|_, batch| encode_batch(&batch, true))? {
            messages.iter().try_for_each(|message| out.write(message)).map_err(failed)?;
        }
        out.write(&END).and_then(|()| out.finish()).map_err(failed)
    }

    pub fn whole(mut self) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        while let Some(messages) = self.next_wave(|_, batch| encode_batch(&batch, true))? {
            all.extend(messages);
        }
        Ok(self.sealed(vec![all])?.remove(0))
    }

    /// One state for each of `count` partitions, empty ones too.
    pub fn partitions(mut self, count: usize) -> Result<Vec<Vec<u8>>> {
        let mut filled = self.deal(count, None, usize::MAX)?;
        self.sealed((0..count).map(|place| filled.remove(&place).unwrap_or_default()).collect())
    }

    /// A state for each partition that the next `most_bytes` or so have groups for. A hot key goes
    /// to one of as many partitions from its own on as it has partials, and is numbered from `count`
    /// on to tell it from the keys that are where they belong.
    pub fn pieces(&mut self, count: usize, most_bytes: usize) -> Result<Vec<(usize, Vec<u8>)>> {
        let (places, states): (Vec<_>, _) =
            self.deal(count, Some(self.header.source.into()), most_bytes)?.into_iter().unzip();
        Ok(places.into_iter().zip(self.sealed(states)?).collect())
    }

    /// A state with no groups for each of these partitions.
    pub fn empty_pieces(&self, places: BTreeSet<usize>) -> Result<Vec<(usize, Vec<u8>)>> {
        let states = self.sealed(vec![Messages::new(); places.len()])?;
        Ok(places.into_iter().zip(states).collect())
    }

    /// These are for sending, so they are not compressed.
    fn deal(
        &mut self,
        count: usize,
        turn: Option<u64>,
        most_bytes: usize,
    ) -> Result<BTreeMap<usize, Messages>> {
        let (mut states, mut held) = (BTreeMap::<_, Messages>::new(), 0);
        while held <= most_bytes {
            let Some(parts) = self.dealt.next() else {
                let Some(dealt) = self.next_wave(|cx, batch| partition(cx, &batch, count, turn))?
                else {
                    break;
                };
                self.dealt = dealt.into_iter();
                continue;
            };
            for (place, message) in parts {
                held += message.len();
                states.entry(place).or_default().push(message);
            }
        }
        Ok(states)
    }
}

/// The rows of a batch that go to each of `count` partitions, encoded, for those that get any.
fn partition(
    cx: &Context,
    whole: &RecordBatch,
    count: usize,
    turn: Option<u64>,
) -> Result<Vec<(usize, Vec<u8>)>> {
    let keys = &whole.columns()[..cx.plan.keys.len()];
    let rows = whole.num_rows();
    let count = count as u64;
    let mut places: Vec<_> =
        stable_hashes(keys, rows)?.into_iter().map(|hash| hash % count).collect();
    if let (Some(spread), Some(turn)) = (&cx.plan.spread, turn) {
        for (place, partials) in
            places.iter_mut().zip(spread(keys, rows)?).filter(|(_, partials)| *partials > 1)
        {
            *place = count + (*place + turn % partials as u64) % count;
        }
    }
    let bins = Bins::new(&places, 2 * count as usize, |place| place as usize);
    let part = |(place, rows): (usize, std::ops::Range<usize>)| {
        let columns = gather(whole.columns(), bins.order[rows.clone()].to_vec())?;
        Ok((place, encode_batch(&batch(whole.schema(), columns, rows.len())?, false)?))
    };
    bins.ranges().enumerate().filter(|(_, rows)| !rows.is_empty()).map(part).collect()
}
