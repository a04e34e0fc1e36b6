//! A run whose plan has panes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch};

use super::{Kernel, Take};
use crate::error::{Error, Result};
use crate::kernel::exchange::Handoff;
use crate::kernel::finish::Answering;
use crate::kernel::rows::Rows;
use crate::kernel::slices::Admission;
use crate::kernel::state::{Fitting, Stored, as_field};
use crate::kernel::stream::{Marks, Stream, Target, Times};
use crate::window::span_of;

impl Kernel {
    /// The watermark and counters of a stream; empty for a bounded run.
    pub fn marks(&self) -> Marks {
        self.stream.as_ref().map_or_else(Marks::default, |stream| stream.marks)
    }

    /// Refuses a push to a stream that has no room for it. That changes nothing, and leaves the stream
    /// room to advance and to be saved.
    pub fn check_room(&mut self, batches: &[Rows]) -> Result<()> {
        let rows = batches.iter().map(|batch| batch.count).sum();
        let (Some(stream), memory, 1..) = (&self.stream, &self.cx.memory, rows) else {
            return Ok(());
        };
        if self.gauge.is_due(memory.stream_bytes(), usize::MAX) {
            self.gauge.set(stream.size() + self.exchange.claim() + self.reader.size());
        }
        let weight = memory.weight(rows, batches.iter().map(|batch| batch.bytes).sum());
        memory.admit_to_stream(self.gauge.size, weight).map(|()| self.gauge.add(rows, weight))
    }

    /// Tells a stream of a push and what it was admitted as. If that takes back the watermark, the
    /// push is not noted and must be admitted again, and this returns false.
    pub fn note(&mut self, batches: &[Rows], admissions: &[Admission]) -> Result<bool> {
        let plan = &self.cx.plan;
        let Some((stream, slicer)) = self.stream.as_mut().zip(plan.windows.as_ref()) else {
            return Ok(true);
        };
        let filled = || batches.iter().zip(admissions).filter(|(rows, _)| rows.count > 0);
        slicer.with_times(filled().map(|(rows, _)| &rows.columns[slicer.column]), |parts| {
            let latest = filled().zip(&parts).filter(|(_, part)| !part.is_empty());
            let latest = latest
                .map(|((_, rows), part)| rows.latest_time.unwrap_or_else(|| *span_of(part).end()));
            let times = latest.max().map(|latest| Times { parts, latest });
            if times.as_ref().is_some_and(|times| stream.marks.start_again(plan, times)) {
                stream.take_effect(plan);
                return false;
            }
            stream.note(plan, admissions, times.as_ref());
            true
        })
    }

    /// A stream's answer so far. A result that fails, as by overflowing, fails only when it is read.
    pub(super) fn snapshot(&mut self) -> Result<Answering> {
        let (cx, recent) = (self.cx.clone(), self.take(Take::Copy)?);
        let report = self.report();
        let batches = match self.stream.as_mut().expect("it is a stream").snapshot(&cx, recent) {
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        Ok(Answering::new(cx, Box::new(Vec::into_iter(batches)), report))
    }

    /// The panes that are due once the watermark has moved.
    pub fn advance(&mut self, target: Target) -> Result<Answering> {
        let (started, cx) = (Instant::now(), self.cx.clone());
        let mut stream = self.stream.take().expect("only a stream advances");
        let moved = stream.moved(&cx, target);
        let recent =
            stream.needs_recent(&cx, moved.as_ref()).then(|| self.take(Take::All)).transpose()?;
        let mut report = self.report();
        if recent.is_some() {
            self.reader.restart();
            self.loaded = 0;
        }
        let batches = stream.advance(&cx, moved, recent)?;
        // The windows that fired may be kept for late rows.
        self.gauge.add(0, batches.iter().map(RecordBatch::get_array_memory_size).sum());
        self.stream = Some(stream);
        report.rows = cx.team.rows_done.load(Relaxed);
        report.phases[2].1 += started.elapsed();
        Ok(Answering::new(cx, Box::new(batches.into_iter().map(Ok)), report))
    }

    /// Makes a new stream go on from a checkpoint, which was saved under a `lateness` in ticks.
    /// After an error the kernel must not be used.
    pub fn restore(&mut self, state: &Stored<'_>, fitting: &Fitting, lateness: i128) -> Result<()> {
        let (cx, header) = (self.cx.clone(), &state.header);
        if header.source != cx.plan.source && cx.plan.follows_input_order() {
            let source = header.source;
            return Err(Error::state(format!(
                "its rows are in the order of source {source}; give this stream that source"
            )));
        }
        let marks = Marks::read(header.stream.as_deref(), header.version, lateness)?;
        self.reader.next_row = cx.plan.row_after(0, header.rows)?;
        let schema = Stream::schema(&cx)?;
        let batches = state.batches().map(|number| {
            let saved = state.batch(number)?;
            let saved = if header.version < 3 { Stream::upgraded(&saved)? } else { saved };
            let columns = fitting.fitted(saved.columns(), header.version)?;
            if columns.len() != schema.fields().len() {
                return Err(Error::state("it has the wrong number of columns"));
            }
            columns
                .iter()
                .zip(schema.fields())
                .map(|(column, field)| as_field(column, field))
                .collect()
        });
        self.resume(marks, batches).map_err(Error::in_state)
    }

    pub(super) fn resume(
        &mut self,
        marks: Marks,
        batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<()> {
        let (cx, mut stream) = (self.cx.clone(), Stream::new(&self.cx, marks));
        for columns in batches {
            let recent = stream.restore(&cx, &columns?)?.into_iter();
            self.receive(
                recent.map(|groups| Handoff::of_groups(&cx, groups)).collect::<Result<_>>()?,
            )?;
        }
        stream.take_effect(&cx.plan);
        self.gauge.add(0, usize::MAX);
        self.stream = Some(stream);
        Ok(())
    }
}
