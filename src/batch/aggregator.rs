//! A question that is being answered.

use std::fmt;
use std::mem::take;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};

use super::answer::{Answer, AnswerStream};
use super::coarser::Coarser;
use super::inference::{Inference, with_blanks};
use super::intake::{Intake, Reordering};
use super::question::Question;
use super::read_ahead::{Alike, ReadAhead};
use super::refitting::reworded;
use crate::aggregate::Sketches;
use crate::error::{Error, Result};
use crate::kernel::{Kernel, Rows, Runs, Take};

/// However few their rows, no more batches than this wait to be folded, for each thread.
const QUEUED_BATCHES: usize = 128;

/// Takes batches one at a time, and saved state, and gives the answer. [`GroupBy::start`](crate::GroupBy::start) makes one.
///
/// A batch or state that `push`, `push_all` or `merge` refuses changes nothing, and nor does a snapshot, an `ask` or a save that
/// fails or is cancelled. An `advance` that is cancelled leaves its panes to the next. After any other
/// failure every call gives [`Error::Poisoned`], so that no partial answer can be read.
///
/// ```
/// use keyfold::arrow::array::record_batch;
/// use keyfold::prelude::*;
///
/// let batch = record_batch!(("city", Utf8, ["Oslo", "Oslo"]))?;
/// let question = GroupBy::new(["city"]).aggregate("rows", Agg::count());
///
/// let mut monday = question.start(batch.schema())?;
/// monday.push(&batch)?;
/// let saved = monday.state()?;
///
/// let mut tuesday = question.start(batch.schema())?;
/// tuesday.merge(&saved)?;
/// tuesday.push(&batch)?;
/// assert_eq!(tuesday.finish()?.to_rows()?, [Row::new().with("city", "Oslo").with("rows", 4)]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct Aggregator {
    pub(super) question: Question,
    pub(super) intake: Intake,
    output: SchemaRef,
    /// The kernel is dropped after a failure, and its spill files with it.
    pub(super) kernel: Option<Kernel>,
    queue: Vec<Rows>,
    pub(super) queued_rows: usize,
    queued_bytes: usize,
    /// Whether there has been a push or an advance, after which a stream cannot be restored.
    pub(super) has_begun: bool,
    /// The dropped rows that a stream keeps, in the intake's columns.
    pub(super) dropped: Vec<Vec<ArrayRef>>,
    /// The panes of advances that were cancelled, which the next one gives.
    pub(super) undelivered: Vec<RecordBatch>,
    /// How many states have been merged.
    pub(super) merged: usize,
    pub(super) runs: Runs,
    /// How the types were inferred, or `None` if the schema was declared.
    pub(super) inference: Option<Inference>,
}

impl Aggregator {
    pub(super) fn new(question: Question, input: &Schema, sketches: Sketches) -> Result<Self> {
        question.sets.iter().try_for_each(|sets| sets.numbers(&question.keys).map(drop))?;
        if question.between.is_some() {
            return Err(Error::argument(
                "`between` picks saved windows for `ask`; to pick rows, filter their time column",
            ));
        }
        let mut intake = question.intake(input)?;
        intake.sketches = sketches;
        Self::of_intake(question, intake)
    }

    /// Starts an aggregator whose schema the input may go on to widen.
    pub(super) fn inferring(
        question: &Question,
        input: &Schema,
        sketches: Sketches,
    ) -> Result<Self> {
        let new =
            with_blanks(question, input, |input| Self::new(question.clone(), input, sketches))?;
        Ok(Self { inference: Some(Inference::default()), ..new })
    }

    pub(super) fn of_intake(question: Question, intake: Intake) -> Result<Self> {
        let kernel = Kernel::new(question.plan(&intake)?, &question.options)?;
        let output = match question.awaits_rollup() {
            true => {
                Coarser::of_one(&question, &intake, &question)?.kernel.plan().answer_schema()?
            }
            false => kernel.plan().answer_schema()?,
        };
        Ok(Self {
            question,
            intake,
            output,
            kernel: Some(kernel),
            queue: Vec::new(),
            queued_rows: 0,
            queued_bytes: 0,
            has_begun: false,
            dropped: Vec::new(),
            undelivered: Vec::new(),
            merged: 0,
            runs: Runs::default(),
            inference: None,
        })
    }

    /// The schema of the answer. It follows an inferred schema as that widens.
    pub fn schema(&self) -> SchemaRef {
        self.output.clone()
    }

    pub(super) fn kernel(&self) -> Result<&Kernel> {
        self.kernel.as_ref().ok_or(Error::Poisoned)
    }

    /// Folds what is queued and then does `work`. An error or a panic in either poisons.
    pub(super) fn work<R>(
        &mut self,
        work: impl FnOnce(&mut Kernel, &mut Intake, &Question) -> Result<R>,
    ) -> Result<R> {
        let mut kernel = self.kernel.take().ok_or(Error::Poisoned)?;
        (self.queued_rows, self.queued_bytes) = (0, 0);
        follow_order(&mut kernel, &mut self.intake, &self.question)?;
        kernel.push(&take(&mut self.queue), || ())?;
        let result = work(&mut kernel, &mut self.intake, &self.question)?;
        kernel.release_input()?;
        self.intake.release_input();
        self.kernel = Some(kernel);
        Ok(result)
    }

    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.work(|_, _, _| Ok(()))
    }

    /// Takes state out. A copy fails only once the kernel is whole again.
    pub(super) fn take<R>(
        &mut self,
        take: Take,
        out: impl FnOnce(&mut Kernel) -> Result<R>,
    ) -> Result<R> {
        if let Take::Copy = take {
            self.kernel()?.put_off_failing()?;
        }
        let has_merged = self.merged > 0;
        let taken = self.work(|kernel, _, question| {
            // States bring their total along, and of partitions only one has it.
            if question.has_total()
                && question.sets.is_none()
                && (!has_merged || kernel.has_had_rows())
            {
                kernel.add_total(None)?;
            }
            out(kernel)
        })?;
        self.kernel()?.resume_failing().map(|()| taken)
    }

    /// A kernel with the groups of a coarser question. A failure in making it leaves this
    /// aggregator whole.
    pub(super) fn coarser(&mut self, asked: &Question, take: Take) -> Result<Kernel> {
        let Coarser { mut kernel, hows } = Coarser::of_one(&self.question, &self.intake, asked)?;
        kernel.take_in(self.take(take, |kernel| kernel.outflow(take))?, &hows[0]).map(|()| kernel)
    }

    /// Takes out of the kernel whose groups are the answer's, which for a rollup is made first.
    pub(super) fn take_answered<R>(
        &mut self,
        take: Take,
        out: impl FnOnce(&mut Kernel, Take) -> Result<R>,
    ) -> Result<R> {
        match self.question.awaits_rollup() {
            true => out(&mut self.coarser(&self.question.clone(), take)?, Take::All),
            false => self.take(take, |kernel| out(kernel, take)),
        }
    }

    /// Fails for a stream.
    pub(super) fn check_bounded(&self, call: &str) -> Result<()> {
        match self.question.panes {
            Some(_) => Err(Error::argument(format!(
                "a stream has no {call}; `advance` gives its panes, and `state` a checkpoint"
            ))),
            None => Ok(()),
        }
    }

    /// Fails if it holds partitions of a rollup, whose finer groups are gone.
    pub(super) fn check_fine(&self) -> Result<()> {
        match self.question.is_rolled_up {
            true => Err(Error::argument(
                "this aggregator holds partitions of a rollup, so it can only merge more of those and finish",
            )),
            false => Ok(()),
        }
    }

    /// Queues all of the batches, or refuses them all.
    fn enqueue(&mut self, batches: &[RecordBatch]) -> Result<()> {
        self.check_fine()?;
        let mut shown = Vec::new();
        for batch in batches.iter().filter(|_| self.inference.is_some()) {
            shown.extend(self.intake.shown_by(batch)?);
        }
        let queued =
            self.widening(shown, self.intake.sketches, |running| running.enqueue_as_typed(batches));
        queued.map_err(|error| reworded(error, Error::mismatch))
    }

    fn enqueue_as_typed(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let kernel = self.kernel.as_mut().ok_or(Error::Poisoned)?;
        let (mut before, mut dropped) = (self.queued_rows, Vec::new());
        let (admitted, admissions) = self.intake.all_or_nothing(|intake| {
            let admit = |batch| {
                let rows = intake.rows_of(batch)?;
                let another =
                    intake.is_reordered().then(|| self.question.plan(intake)).transpose()?;
                let admission = kernel.admit(&rows, before as u64, another.as_ref())?;
                if self.question.keeps_dropped() && !admission.dropped.is_empty() {
                    dropped.push(rows.take(admission.dropped.clone())?);
                }
                before += rows.count;
                Ok((rows, admission))
            };
            let (admitted, admissions): (Vec<_>, Vec<_>) =
                batches.iter().map(admit).collect::<Result<_>>()?;
            intake.text.check(Some(kernel))?;
            kernel.check_room(&admitted).map(|()| (admitted, admissions))
        })?;
        if !kernel.note(&admitted, &admissions)? {
            return self.enqueue_as_typed(batches);
        }
        (self.queued_rows, self.has_begun) = (before, true);
        self.dropped.append(&mut dropped);
        self.queued_bytes += admitted.iter().map(|rows| rows.bytes).sum::<usize>();
        self.queue.extend(admitted);
        Ok(())
    }

    /// Adds a batch, whose columns are found by name. A small one may be held until a few more have come.
    ///
    /// A column may differ from the schema's in form, such as a view or a dictionary for a string,
    /// and in width or unit if every value fits exactly. A schema that was
    /// [inferred](crate::GroupBy::start_inferred) widens instead.
    ///
    /// # Errors
    /// If a column that the question reads is missing or does not fit the schema, or a timestamp is
    /// null or out of range, the batch is refused whole. So it is by a stream that has no memory left.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.enqueue(std::slice::from_ref(batch))?;
        let kernel = self.kernel()?;
        let is_scarce = kernel.is_memory_scarce();
        let is_enough = self.queued_rows >= kernel.tuning().queued_rows
            || self.queue.len() >= QUEUED_BATCHES * kernel.most_threads()
            || self.queued_bytes >= kernel.read_ahead_bytes() / if is_scarce { 1 } else { 4 };
        if is_enough || self.intake.is_reordered() || kernel.team().is_progress_due() {
            return self.catch_up();
        }
        // A slice would keep all of its buffers alive, and those may hold other columns too.
        self.queue.last_mut().filter(|_| is_scarce).map_or(Ok(()), Rows::copy)
    }

    /// Adds all of these batches or, if [`push`](Self::push) would refuse one, none. It holds on to
    /// no part of them, so memory that they only borrow may then change.
    pub fn push_all(&mut self, batches: &[RecordBatch]) -> Result<()> {
        self.enqueue(batches)?;
        self.catch_up()
    }

    /// Queues the whole input of a run. Its rows need no check ahead of their folding, as a failure
    /// ends the run.
    pub(super) fn push_only(&mut self, batches: &[RecordBatch]) -> Result<()> {
        if self.question.panes.is_some() {
            return self.enqueue(batches);
        }
        self.kernel.iter_mut().for_each(Kernel::keep_input);
        self.queue =
            batches.iter().map(|batch| self.intake.rows_of(batch)).collect::<Result<_>>()?;
        Ok(())
    }

    /// Adds every batch of a stream, such as a `RecordBatchReader`, faster than `push` would.
    ///
    /// # Errors
    /// Any error, the stream's own too, poisons the aggregator, which has only part of the stream.
    pub fn push_stream<E: Into<Error>>(
        &mut self,
        batches: impl IntoIterator<Item = Result<RecordBatch, E>>,
    ) -> Result<()> {
        self.read(batches.into_iter().map(|batch| batch.map_err(Into::into)), false)
    }

    /// Adds a stream. If it `is_lent`, asking for a batch may change the memory of the one before.
    pub(super) fn read(
        &mut self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        is_lent: bool,
    ) -> Result<()> {
        self.check_fine()?;
        let mut batches = batches.fuse();
        if self.question.panes.is_some() {
            let pushed = batches.try_for_each(|batch| self.push_all(&[batch?]));
            return pushed.inspect_err(|_| self.kernel = None);
        }
        while let Some(drifted) = self.read_alike(&mut batches, is_lent)? {
            self.push_all(&[drifted]).inspect_err(|_| self.kernel = None)?;
        }
        Ok(())
    }

    /// Adds batches until one may need wider types, and gives that one back.
    ///
    /// The calling thread alone reads and releases them: in the workers that costs up to 1.45 times as much.
    fn read_alike(
        &mut self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        is_lent: bool,
    ) -> Result<Option<RecordBatch>> {
        let mut batches = Alike::new(batches, self.inference.clone());
        self.work(|kernel, intake, question| {
            let ahead = ReadAhead::new(kernel, is_lent);
            let mut current = ahead.briefly().read(&mut batches, intake)?;
            while !current.is_empty() {
                follow_order(kernel, intake, question)?;
                intake.text.check_unless_put_off(kernel)?;
                let mut read = || ahead.read(&mut batches, intake);
                // Batches that come slowly are being made, and only one of those is held at a time.
                let reads_meanwhile = current.len() > 1 && !is_lent;
                let mut next = None;
                kernel.push(&take(&mut current), || {
                    if reads_meanwhile {
                        next.get_or_insert_with(&mut read);
                    }
                })?;
                if is_lent {
                    kernel.release_input()?;
                }
                current = next.unwrap_or_else(read)?;
            }
            Ok(batches.drifted)
        })
        .or_else(|error| self.intake.text.check(None).and(Err(error)))
    }

    /// The whole answer.
    ///
    /// # Errors
    /// [`Error::Overflow`] if a total does not fit, [`Error::MemoryLimit`] if one key or the whole
    /// answer does not fit in memory, and [`Error::Io`] if spilling fails.
    pub fn finish(mut self) -> Result<Answer> {
        let mut text = take(&mut self.intake.text);
        let answer = self.finish_stream().and_then(AnswerStream::into_answer);
        answer.or_else(|error| text.check(None).and(Err(error)))
    }

    /// The answer a batch at a time, which keeps it within the memory limit too.
    pub fn finish_stream(mut self) -> Result<AnswerStream> {
        // A stream of batches fails only as it is read, too late for a check of text that was put off.
        self.intake.text.check(self.kernel.as_ref())?;
        let dropped = self.question.keeps_dropped().then(|| self.take_dropped()).transpose()?;
        let rest = self.take_answered(Take::All, Kernel::answer)?.begin()?;
        Ok(AnswerStream::new(rest).ending_stream(self.undelivered, dropped))
    }

    /// The answer so far. More input may follow. A stream's is what [`finish`](Self::finish) would
    /// make of it now, with the timing `early` for windows that are not yet due.
    pub fn snapshot(&mut self) -> Result<Answer> {
        self.kernel()?.check_copyable()?;
        AnswerStream::new(self.take_answered(Take::Copy, Kernel::answer)?.begin()?).into_answer()
    }
}

/// Makes the kernel compare by the categories that the input has shown so far.
fn follow_order(kernel: &mut Kernel, intake: &mut Intake, question: &Question) -> Result<()> {
    if let Some(Reordering { keeps_ranks }) = intake.take_reordering() {
        kernel.replan(question.plan(intake)?, keeps_ranks, &question.options)?;
    }
    Ok(())
}

impl fmt::Debug for Aggregator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Aggregator").field("question", &self.question).finish_non_exhaustive()
    }
}

/// Shows the question: its keys, window, condition and aggregates.
impl fmt::Display for Aggregator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "groups {}",
            self.question.summary(&self.intake.schema).unwrap_or_else(|error| error.to_string())
        )
    }
}
