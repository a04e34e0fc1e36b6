//! A run whose plan has panes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow::array::ArrayRef;

use super::{Kernel, Take};
use crate::error::{Error, Result};
use crate::kernel::finish::Answering;
use crate::kernel::partition::Handoff;
use crate::kernel::slices::Admission;
use crate::kernel::state::{Stored, conformed};
use crate::kernel::stream::{Marks, Stream};

impl Kernel {
    /// How far it is. Without panes, nowhere.
    pub fn marks(&self) -> Marks {
        self.stream.as_ref().map_or_else(Marks::default, |stream| stream.marks)
    }

    pub fn note(&mut self, rows: &Admission) {
        self.stream.iter_mut().for_each(|stream| stream.note(rows));
    }

    /// The panes that are due at a watermark, or with none at the end of the stream.
    pub fn advance(&mut self, watermark: Option<i64>) -> Result<Answering> {
        let (started, cx) = (Instant::now(), self.cx.clone());
        let mut stream = self.stream.take().expect("only a stream advances");
        let recent =
            stream.needs_recent(&cx, watermark).then(|| self.take(Take::All)).transpose()?;
        let mut report = self.report(recent.as_ref().unwrap_or(&self.store));
        if recent.is_some() {
            self.reader.restart();
            self.loaded = 0;
        }
        let batches = stream.advance(&cx, watermark, recent)?;
        self.stream = Some(stream);
        report.rows = cx.team.rows_done.load(Relaxed);
        report.phases[2].1 += started.elapsed();
        Ok(Answering::new(cx, Box::new(batches.into_iter().map(Ok)), report))
    }

    /// Makes a new stream go on from a checkpoint. After an error it must not be used.
    pub fn restore(&mut self, state: &Stored<'_>) -> Result<()> {
        let (cx, header) = (self.cx.clone(), &state.header);
        if header.source != cx.plan.source && cx.plan.follows_input_order() {
            let source = header.source;
            return Err(Error::state(format!(
                "its rows are in the order of source {source}; give this stream that source"
            )));
        }
        let marks = header.stream.as_deref().and_then(|marks| serde_json::from_str(marks).ok());
        let marks = marks.ok_or_else(|| Error::state("its watermark is missing or garbled"))?;
        self.reader.next_row = cx.plan.row_after(0, header.rows)?;
        let schema = Stream::schema(&cx)?;
        let batches =
            state.batches().map(|number| conformed(&cx, &schema, header, &state.batch(number)?));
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
        self.stream = Some(stream);
        Ok(())
    }
}
