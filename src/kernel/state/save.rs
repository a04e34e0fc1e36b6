//! State on its way out of a kernel.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Write;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Field, Int64Type, SchemaRef};
use xxhash_rust::xxh3::xxh3_64;

use super::cover::{BY_HASH, Cut};
use super::header::Header;
use super::runs::{Listing, Runs, random_number};
use super::stream::{END, encode_batch, encode_schema};
use super::trailer::{ALL_TIME, Sealing, seal};
use crate::column::{batch, gather, one_form, quoted, stable_hashes, type_text};
use crate::error::{Error, Result};
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::exchange::Exchange;
use crate::kernel::finish::{Goal, Output};
use crate::schedule::share_out;
use crate::window::{Clock, span_of};

/// A reader holds a batch at a time, and may have a memory limit that the writer knows nothing of.
pub(in crate::kernel) const BATCH_BYTES: usize = 1 << 21;

/// The encoded batches of one state.
type Messages = Vec<Vec<u8>>;

pub(crate) struct Saving {
    header: Header,
    runs: Listing,
    /// The run that its aggregator was still reading.
    own_run: Option<u64>,
    /// The least and the greatest slice of the batches so far.
    slices: Option<RangeInclusive<i64>>,
    /// The number that its pieces are known by, and how many it has given.
    pieces: Option<(u64, u32)>,
    cx: Arc<Context>,
    schema: SchemaRef,
    /// Batches that are made already. Further ones come from `output`.
    ready: VecDeque<RecordBatch>,
    output: Option<Output>,
    threads: usize,
    /// Encoded parts of batches, each batch's with their partitions, that no piece has yet.
    dealt: std::vec::IntoIter<Vec<(usize, Vec<u8>)>>,
}

impl Saving {
    /// An exchange's groups, in batches of at most `most_bytes`.
    pub(in crate::kernel) fn new(
        cx: &Arc<Context>,
        exchange: Exchange,
        header: Header,
        most_bytes: usize,
        threads: usize,
    ) -> Result<Self> {
        let output = Self::batches(cx, exchange, most_bytes, threads)?;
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
        let (runs, own_run, slices, pieces) = Default::default();
        let (cx, ready) = (cx.clone(), batches.into());
        Self {
            header,
            runs,
            own_run,
            slices,
            pieces,
            cx,
            schema,
            ready,
            output: None,
            threads,
            dealt,
        }
    }

    pub fn of_runs(self, runs: &Runs) -> Self {
        Self { runs: runs.listing(), own_run: runs.own(), ..self }
    }

    pub(in crate::kernel) fn batches(
        cx: &Arc<Context>,
        exchange: Exchange,
        most_bytes: usize,
        threads: usize,
    ) -> Result<Output> {
        let most_bytes = most_bytes.min(cx.batch_bytes()).min(BATCH_BYTES);
        Output::new(cx.clone(), exchange, Goal::State(cx.state_schema()?, most_bytes), threads)
    }

    /// Encodes some more batches in parallel, or gives `None` at the end.
    fn next_wave<R: Send>(
        &mut self,
        encode: impl Fn(&Context, RecordBatch) -> Result<R> + Sync,
    ) -> Result<Option<Vec<R>>> {
        let (ready, cx) = (std::mem::take(&mut self.ready), &*self.cx);
        let batches = self.output.as_mut().map_or(Ok(ready), Output::next_wave)?;
        for batch in
            batches.iter().filter(|batch| cx.plan.windows.is_some() && batch.num_rows() > 0)
        {
            let slices =
                span_of(batch.column(cx.plan.keys.len()).as_primitive::<Int64Type>().values());
            let known = self.slices.take().unwrap_or(slices.clone());
            self.slices = Some(*known.start().min(slices.start())..=*known.end().max(slices.end()));
        }
        (!batches.is_empty())
            .then(|| cx.team.map(self.threads, batches, |batch| encode(cx, batch)))
            .transpose()
    }

    fn beginning(&self, runs: &Listing) -> Result<Vec<u8>> {
        let runs = Some(serde_json::to_string(runs).map_err(Error::custom)?);
        encode_schema(&self.schema, &Header { runs, ..self.header.clone() })
    }

    /// The seconds that the windows of the batches so far lie in.
    fn seconds(&self) -> Result<Range<i64>> {
        // A checkpoint has the numbers of windows among its slices.
        let Some(slicer) = self.cx.plan.windows.as_ref().filter(|_| self.cx.plan.firing.is_none())
        else {
            return Ok(ALL_TIME);
        };
        let clock = Clock::of_column("", &slicer.data_type)?;
        Ok(self.slices.as_ref().map_or(0..0, |slices| slicer.grid.seconds_of(slices, &clock)))
    }

    /// Finishes each state's bytes. `runs` gives the listing of the state at a place.
    fn sealed(
        &self,
        states: Vec<Messages>,
        runs: impl Fn(usize) -> Listing,
    ) -> Result<Vec<Vec<u8>>> {
        let (seconds, threads) = (self.seconds()?, self.threads);
        let framed = |(place, messages)| {
            Ok([self.beginning(&runs(place))?]
                .into_iter()
                .chain(messages)
                .chain([END.to_vec()])
                .collect())
        };
        let states = states.into_iter().enumerate().map(framed).collect::<Result<Vec<_>>>()?;
        let whole = |messages: Messages| seal(messages, &seconds);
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
        out.write(&self.beginning(&self.runs)?).map_err(failed)?;
        while let Some(messages) = self.next_wave(|_, batch| encode_batch(&batch, true))? {
            messages.iter().try_for_each(|message| out.write(message)).map_err(failed)?;
        }
        let seconds = self.seconds()?;
        out.write(&END).and_then(|()| out.finish(&seconds)).map_err(failed)
    }

    pub fn whole(mut self) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        while let Some(messages) = self.next_wave(|_, batch| encode_batch(&batch, true))? {
            all.extend(messages);
        }
        Ok(self.sealed(vec![all], |_| self.runs.clone())?.remove(0))
    }

    /// One part of a cut.
    fn cut(&self, by: u64, count: u32, part: u32) -> Cut {
        let key =
            |(_, field): &(usize, Field)| quoted(field.name()) + &type_text(field.data_type());
        let keys =
            xxh3_64(one_form(&String::from_iter(self.cx.plan.keys.iter().map(key))).as_bytes());
        Cut { by, keys: keys as u32, count, parts: vec![(part, part + 1)] }
    }

    /// One state for each of `count` partitions, empty ones too.
    pub fn partitions(mut self, count: usize) -> Result<Vec<Vec<u8>>> {
        let (mut filled, _) = self.deal(count, None, usize::MAX)?;
        let states = (0..count).map(|place| filled.remove(&place).unwrap_or_default()).collect();
        self.sealed(states, |place| {
            self.runs.within(&self.cut(BY_HASH, count as u32, place as u32), None)
        })
    }

    /// A state for each partition that the next `most_bytes` or so have groups for. A hot key goes
    /// to one of as many partitions from its own on as it has partials, and is numbered from `count`
    /// on to tell it from the keys that are where they belong.
    pub fn pieces(&mut self, count: usize, most_bytes: usize) -> Result<Vec<(usize, Vec<u8>)>> {
        let (filled, are_last) = self.deal(count, Some(self.header.source.into()), most_bytes)?;
        let (places, states): (Vec<_>, _) = filled.into_iter().unzip();
        let (by, first) = self.pieces.map_or_else(|| random_number().map(|by| (by, 0)), Ok)?;
        let given = self.pieces.insert((by, first + places.len() as u32)).1;
        let cut =
            |place: usize| self.cut(by, if are_last { given } else { 0 }, first + place as u32);
        let states = self.sealed(states, |place| self.runs.within(&cut(place), self.own_run))?;
        Ok(places.into_iter().zip(states).collect())
    }

    /// A state with no groups, and so no runs, for each of these partitions.
    pub fn empty_pieces(&self, places: BTreeSet<usize>) -> Result<Vec<(usize, Vec<u8>)>> {
        let states = self.sealed(vec![Messages::new(); places.len()], |_| Listing::default())?;
        Ok(places.into_iter().zip(states).collect())
    }

    /// Batches by partition, and whether they are the last. They are for sending, so are not compressed.
    fn deal(
        &mut self,
        count: usize,
        turn: Option<u64>,
        most_bytes: usize,
    ) -> Result<(BTreeMap<usize, Messages>, bool)> {
        let (mut states, mut held) = (BTreeMap::<_, Messages>::new(), 0);
        while held <= most_bytes || self.dealt.len() == 0 {
            let Some(parts) = self.dealt.next() else {
                let Some(dealt) = self.next_wave(|cx, batch| partition(cx, &batch, count, turn))?
                else {
                    return Ok((states, true));
                };
                self.dealt = dealt.into_iter();
                continue;
            };
            for (place, message) in parts {
                held += message.len();
                states.entry(place).or_default().push(message);
            }
        }
        Ok((states, false))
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
    let part = |(place, rows): (usize, Range<usize>)| {
        let columns = gather(whole.columns(), bins.order[rows.clone()].to_vec())?;
        Ok((place, encode_batch(&batch(whole.schema(), columns, rows.len())?, false)?))
    };
    bins.ranges().enumerate().filter(|(_, rows)| !rows.is_empty()).map(part).collect()
}
