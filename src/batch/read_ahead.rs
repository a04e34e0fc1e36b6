//! Reads a stream ahead of its folding, while that costs little.

use std::time::{Duration, Instant};

use arrow::array::RecordBatch;

use super::inference::Inference;
use super::intake::Intake;
use crate::error::Result;
use crate::kernel::{Kernel, Rows};

/// A stream is read ahead only while its batches come this fast, as those of a table in memory do.
const PERIOD: Duration = Duration::from_millis(1);
/// Reading goes on for one `PERIOD` for every this many threads, since more threads fold it faster.
const THREADS_A_PERIOD: usize = 16;
/// A lent batch must be copied for the next to be read. A larger one is enough to fold by itself.
const MOST_COPIED_BYTES: usize = 1 << 20;

/// A stream's batches, up to one that an inferred schema must widen for.
pub(super) struct Alike<I> {
    batches: I,
    inference: Option<Inference>,
    pub drifted: Option<RecordBatch>,
}

impl<I: Iterator<Item = Result<RecordBatch>>> Alike<I> {
    pub fn new(batches: I, inference: Option<Inference>) -> Self {
        Self { batches, inference, drifted: None }
    }

    fn next(&mut self, intake: &mut Intake) -> Result<Option<Rows>> {
        let next = self.drifted.is_none().then(|| self.batches.next()).flatten();
        let Some(batch) = next.transpose()? else { return Ok(None) };
        let Some(inference) = &self.inference else { return intake.rows_of(&batch).map(Some) };
        let shown = intake.shown_by(&batch)?;
        if inference.widened(intake, &shown)?.is_none() {
            match intake.rows_of(&batch) {
                Err(error) if inference.clone().learn_from(&error, intake, &shown) => {}
                rows => return rows.map(Some),
            }
        }
        self.drifted = Some(batch);
        Ok(None)
    }
}

#[derive(Clone, Copy)]
pub(super) struct ReadAhead {
    most_bytes: usize,
    most_time: Duration,
    /// Whether asking for a batch may change the memory of the one before.
    is_lent: bool,
}

impl ReadAhead {
    pub fn new(kernel: &Kernel, is_lent: bool) -> Self {
        let periods = kernel.most_threads().div_ceil(THREADS_A_PERIOD);
        Self { most_bytes: kernel.held_input_bytes(), most_time: PERIOD * periods as u32, is_lent }
    }

    /// A shorter look ahead for the first read, during which no thread has anything to fold.
    pub fn briefly(self) -> Self {
        Self { most_time: PERIOD, ..self }
    }

    /// The next batch, and the batches that follow it with no wait.
    pub fn read(
        self,
        batches: &mut Alike<impl Iterator<Item = Result<RecordBatch>>>,
        intake: &mut Intake,
    ) -> Result<Vec<Rows>> {
        let started = Instant::now();
        let (mut last, mut is_late) = (started, false);
        let mut ahead = Vec::new();
        let mut bytes = 0;
        while bytes < self.most_bytes && (ahead.is_empty() || !is_late) {
            if self.is_lent {
                match ahead.last_mut() {
                    Some(rows) if !is_worth_copying(rows) => break,
                    Some(rows) => rows.copy()?,
                    None => {}
                }
                intake.text.check(None)?;
                intake.release_input();
            }
            let Some(rows) = batches.next(intake)? else { break };
            let now = Instant::now();
            (is_late, last) = (now - last > PERIOD || now - started > self.most_time, now);
            bytes += rows.bytes;
            ahead.extend(Some(rows).filter(|rows| rows.count > 0));
        }
        Ok(ahead)
    }
}

/// A copy would decode dictionaries, which fold faster as they are.
fn is_worth_copying(rows: &Rows) -> bool {
    rows.bytes <= MOST_COPIED_BYTES && rows.is_plain()
}
