//! A question that is being answered.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, BufWriter, Cursor, Read, Seek};
use std::mem::take;
use std::path::Path;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::answer::{Answer, AnswerStream};
use super::intake::Intake;
use super::question::Question;
use super::state::{IN_MEMORY, State, StatePieces, check_partitions, replace_file, write_all};
use crate::error::{Error, Result};
use crate::kernel::{Kernel, Rows, StateBatches, Take, verify_state};

/// However few their rows, no more batches than this wait to be folded.
const QUEUED_BATCHES: usize = 256;
/// A stream is read ahead only while its batches come this fast, as those of a table in memory do.
const READ_AHEAD: Duration = Duration::from_millis(1);

/// Takes batches one at a time, and saved state, and gives the answer. [`GroupBy::start`](crate::GroupBy::start) makes one.
///
/// A batch or state that is refused changes nothing. After any other failure every call gives
/// [`Error::Poisoned`], so that no partial answer can be read.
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
    question: Question,
    intake: Intake,
    output: SchemaRef,
    /// Gone after a failure, and its spill files with it.
    kernel: Option<Kernel>,
    queue: Vec<Rows>,
    queued_rows: usize,
    queued_bytes: usize,
}

impl Aggregator {
    pub(super) fn new(question: Question, input: SchemaRef) -> Result<Self> {
        let intake = Intake::new(question.used_part(&input)?);
        let kernel = Kernel::new(question.plan(&intake.schema)?, &question.options)?;
        Ok(Self {
            question,
            intake,
            output: kernel.schema().clone(),
            kernel: Some(kernel),
            queue: Vec::new(),
            queued_rows: 0,
            queued_bytes: 0,
        })
    }

    /// The schema of the answer.
    pub fn schema(&self) -> SchemaRef {
        self.output.clone()
    }

    fn kernel(&self) -> Result<&Kernel> {
        self.kernel.as_ref().ok_or(Error::Poisoned)
    }

    /// Folds what is queued and then does `work`. An error or a panic in either poisons.
    fn work<R>(&mut self, work: impl FnOnce(&mut Kernel, &mut Intake) -> Result<R>) -> Result<R> {
        let mut kernel = self.kernel.take().ok_or(Error::Poisoned)?;
        (self.queued_rows, self.queued_bytes) = (0, 0);
        kernel.push(&take(&mut self.queue), || ())?;
        let result = work(&mut kernel, &mut self.intake)?;
        kernel.release_input();
        self.kernel = Some(kernel);
        Ok(result)
    }

    /// Adds a batch, whose columns are found by name. A small one may be held until a few more have come.
    ///
    /// # Errors
    /// If a column that the question reads is missing or of another type, or a timestamp is null or
    /// out of range, the batch is refused whole.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = self.intake.rows_of(batch)?;
        self.kernel()?.check(&rows, self.queued_rows as u64)?;
        self.queued_bytes += rows.bytes;
        self.queued_rows += rows.count;
        self.queue.push(rows);
        let is_enough = self.queued_rows >= self.kernel()?.tuning().queued_rows
            || self.queue.len() >= QUEUED_BATCHES;
        if is_enough || self.queued_bytes >= self.kernel()?.read_ahead_bytes() / 4 {
            self.work(|_, _| Ok(()))?;
        }
        Ok(())
    }

    pub(super) fn push_all(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let batches =
            batches.iter().map(|batch| self.intake.rows_of(batch)).collect::<Result<Vec<_>>>()?;
        self.work(|kernel, _| kernel.push(&batches, || ()))
    }

    /// Adds every batch of a stream, such as a `RecordBatchReader`, faster than `push` would.
    ///
    /// # Errors
    /// Any error, the stream's own too, poisons the aggregator, which has only part of the stream.
    pub fn push_stream<E: Into<Error>>(
        &mut self,
        batches: impl IntoIterator<Item = Result<RecordBatch, E>>,
    ) -> Result<()> {
        let mut batches = batches.into_iter().fuse().map(|batch| batch.map_err(Into::into));
        self.work(|kernel, intake| {
            let most_bytes = kernel.read_ahead_bytes();
            let mut read = || read_ahead(&mut batches, intake, most_bytes);
            let mut current = read()?;
            while !current.is_empty() {
                // Batches that come slowly are being made, and only one of those is held at a time.
                let come_fast = current.len() > 1;
                let mut next = None;
                kernel.push(&take(&mut current), || {
                    if come_fast {
                        next.get_or_insert_with(&mut read);
                    }
                })?;
                current = next.unwrap_or_else(&mut read)?;
            }
            Ok(())
        })
    }

    /// The whole answer.
    ///
    /// # Errors
    /// [`Error::Overflow`] if a total does not fit, [`Error::MemoryLimit`] if one key outgrows the
    /// limit, and [`Error::Io`] if spilling fails.
    pub fn finish(self) -> Result<Answer> {
        self.finish_stream()?.into_answer()
    }

    /// The answer a batch at a time, which keeps it within the memory limit too.
    pub fn finish_stream(mut self) -> Result<AnswerStream> {
        self.work(|kernel, _| kernel.answer(Take::All))?.begin().map(AnswerStream::new)
    }

    /// The answer so far. More input may follow.
    pub fn snapshot(&mut self) -> Result<Answer> {
        self.kernel()?.check_copyable()?;
        AnswerStream::new(self.work(|kernel, _| kernel.answer(Take::Copy))?.begin()?).into_answer()
    }

    fn state_batches(&mut self, take: Take, most_bytes: usize) -> Result<StateBatches> {
        self.kernel()?.check_savable()?;
        let question = self.question.describe(&self.intake.schema)?;
        self.work(|kernel, _| kernel.state(question, take, most_bytes))
    }

    /// A copy of the state so far, which any aggregator of the same question can merge.
    ///
    /// # Errors
    /// If a custom aggregate has no accumulator coder.
    pub fn state(&mut self) -> Result<State> {
        write_all(self.state_batches(Take::Copy, usize::MAX)?, Vec::new(), IN_MEMORY.as_ref())
            .map(State::trusted)
    }

    /// The state in `count` parts, from 1 to 65,536, by a hash of the key that is the same in every
    /// process and release. Parts of one number can be merged and finished apart from the rest.
    pub fn state_partitions(&mut self, count: usize) -> Result<Vec<State>> {
        check_partitions(count)?;
        StatePieces::new(self.state_batches(Take::Copy, usize::MAX)?, count, usize::MAX, None)
            .whole()
    }

    /// Ends the aggregator with its [partitioned](Self::state_partitions) state as a stream, for a
    /// shuffle. About `piece_bytes` are held at a time, and a partition may come in many pieces.
    ///
    /// A key that [`with_hot_keys`](crate::GroupBy::with_hot_keys) spreads `n` ways goes to one of `n`
    /// partitions, chosen by the [source](crate::GroupBy::with_source), in pieces that say so.
    ///
    /// ```
    /// use keyfold::arrow::array::record_batch;
    /// use keyfold::prelude::*;
    ///
    /// let rows = record_batch!(("k", Int32, [1, 2, 3, 1]))?;
    /// let question = GroupBy::new(["k"]).aggregate("rows", Agg::count());
    /// let start = |source| question.clone().with_source(source).start(rows.schema());
    /// let (mut sender, mut receivers) = (start(1)?, [start(0)?, start(0)?]);
    /// sender.push(&rows)?;
    /// for piece in sender.into_state_pieces(receivers.len(), 1 << 20)? {
    ///     let piece = piece?;
    ///     receivers[piece.partition()].merge(piece.state())?;
    /// }
    /// let [left, right] = receivers.map(Aggregator::finish);
    /// assert_eq!(left?.num_rows() + right?.num_rows(), 3);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn into_state_pieces(mut self, count: usize, piece_bytes: usize) -> Result<StatePieces> {
        check_partitions(count)?;
        let mut state = self.state_batches(Take::All, piece_bytes)?;
        state.header.is_piece = true;
        let turn = state.header.source.into();
        Ok(StatePieces::new(state, count, piece_bytes, Some(turn)))
    }

    /// Writes the state to a file, within the memory limit. The file is replaced whole or not at all.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace_file(path, |file| {
            write_all(self.state_batches(Take::Copy, usize::MAX)?, BufWriter::new(file), path)
                .map(drop)
        })
    }

    /// Adds the rows behind saved state.
    ///
    /// # Errors
    /// [`Error::InvalidState`] if it is for another question. Nothing has then changed.
    pub fn merge(&mut self, state: &State) -> Result<()> {
        self.merge_verified(Cursor::new(state.as_bytes()), IN_MEMORY.as_ref())
    }

    /// Like [`merge`](Self::merge), from a file and within the memory limit.
    pub fn merge_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let mut file =
            BufReader::new(File::open(path).map_err(|error| Error::io("open", path, error))?);
        verify_state(&mut file, path)?;
        self.merge_verified(file, path)
    }

    fn merge_verified(&mut self, mut input: impl Read + Seek, path: &Path) -> Result<()> {
        self.work(|_, _| Ok(()))?;
        let checked = self.kernel()?.check_state(
            &self.question.describe(&self.intake.schema)?,
            &mut input,
            path,
        )?;
        self.work(|kernel, _| kernel.merge_state(checked, input, path))
    }
}

/// The next batch, and those that follow it at once.
fn read_ahead(
    batches: &mut impl Iterator<Item = Result<RecordBatch>>,
    intake: &mut Intake,
    most_bytes: usize,
) -> Result<Vec<Rows>> {
    let started = Instant::now();
    let mut ahead = Vec::new();
    let mut bytes = 0;
    while bytes < most_bytes
        && (ahead.is_empty() || started.elapsed() < READ_AHEAD)
        && let Some(batch) = batches.next().transpose()?
    {
        let rows = intake.rows_of(&batch)?;
        bytes += rows.bytes;
        ahead.push(rows);
    }
    Ok(ahead)
}

impl fmt::Debug for Aggregator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Aggregator").field("question", &self.question).finish_non_exhaustive()
    }
}
