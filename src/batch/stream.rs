//! What an aggregator does when its question has [`Panes`](crate::window::Panes).

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;

use super::aggregator::Aggregator;
use super::answer::{Answer, AnswerStream};
use crate::column::{cast_exactly, from_raw, plain_field};
use crate::error::{Error, Result};
use crate::kernel::{Kernel, Marks, Target};

impl Aggregator {
    /// Moves the watermark to this time, in ticks of the time column, unless it is there or later
    /// already. Gives a pane for each key and window that has ended by then and has had a row since
    /// its last, and then frees the windows that have expired.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] without [panes](crate::GroupBy::with_panes), and otherwise those
    /// of [`finish`](Self::finish), which poison the aggregator. If it is cancelled the watermark has
    /// moved all the same, and the next `advance` or `finish` gives the panes.
    pub fn advance(&mut self, watermark: i64) -> Result<Answer> {
        self.check_stream()?;
        self.advance_to(Target::At(watermark))
    }

    fn advance_to(&mut self, target: Target) -> Result<Answer> {
        self.has_begun = true;
        self.kernel()?.put_off_failing()?;
        let due = self.work(|kernel, _, _| {
            AnswerStream::new(kernel.advance(target)?.begin()?).into_answer()
        })?;
        let report = due.report().clone();
        self.undelivered.extend(due.into_batches());
        // A caller that is being interrupted would drop the panes, so it is asked at the very end.
        let kernel = self.kernel()?;
        kernel.team().report_progress().and(kernel.resume_failing())?;
        Ok(Answer::new(self.schema(), take(&mut self.undelivered), report))
    }

    /// As [`advance`](Self::advance), to the latest time of the rows less `delay`, which is whole
    /// ticks. Rows that are [far ahead](Self::rows_ahead) of the rest do not count. Before any row
    /// the watermark stays as it is.
    pub fn advance_with_delay(&mut self, delay: Duration) -> Result<Answer> {
        self.advance_to(Target::Behind(self.ticks_of_delay(delay)?))
    }

    pub(super) fn ticks_of_delay(&self, delay: Duration) -> Result<i128> {
        self.check_stream()?;
        self.question.clock(&self.intake.schema)?.wide_ticks("delay", delay)
    }

    /// The whole input rows that were dropped since the last call, in order and in plain columns.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] without [`keep_dropped`](crate::window::Panes::keep_dropped).
    pub fn take_dropped(&mut self) -> Result<Answer> {
        if !self.question.keeps_dropped() {
            return Err(Error::argument(
                "dropped rows are kept only by panes that ask for `keep_dropped`",
            ));
        }
        let fields =
            self.intake.schema.fields().iter().map(|field| plain_field(field).with_nullable(true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let batch = |columns: &Vec<ArrayRef>| {
            let columns = columns.iter().zip(schema.fields()).map(|(column, field)| {
                cast_exactly(field.name(), &from_raw(column, field.data_type())?, field.data_type())
            });
            Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
        };
        let (kernel, batches) = (self.kernel()?, self.dropped.iter().map(batch));
        let rows = Answer::new(schema.clone(), batches.collect::<Result<_>>()?, kernel.report());
        // As in `advance`, a caller that is being interrupted finds them still here.
        kernel.team().report_progress()?;
        self.dropped.clear();
        Ok(rows)
    }

    /// A stream's watermark, in ticks, once it has one.
    pub fn watermark(&self) -> Option<i64> {
        self.marks().watermark
    }

    /// The latest time among the rows that a stream has been given, in ticks.
    pub fn latest_time(&self) -> Option<i64> {
        self.marks().latest_time
    }

    /// The rows that came so far ahead of the rest that they did not move the watermark: those of a
    /// bad clock, and the first after a gap. They are in their own windows like any others.
    pub fn rows_ahead(&self) -> u64 {
        self.marks().frontier.rows_ahead
    }

    /// The rows that came after all of their windows had expired.
    pub fn dropped_rows(&self) -> u64 {
        self.marks().dropped_rows
    }

    /// How often a row came after one of its windows had expired.
    pub fn missed_windows(&self) -> u64 {
        self.marks().missed_windows
    }

    fn marks(&self) -> Marks {
        self.kernel().map(Kernel::marks).unwrap_or_default()
    }

    fn check_stream(&self) -> Result<()> {
        let refuse = || Error::argument("`advance` is for a stream; give the question panes");
        self.question.panes.map(drop).ok_or_else(refuse)
    }
}
