//! Questions of a `Stream` of batches, on any runtime.
//!
//! The answer owns its input, and polling the one polls the other, so no task stands between them that
//! could end unnoticed. The kernel runs on a thread of its own, behind two short channels. Each ends
//! with a message that says so: a channel that only closes means that its other side has gone.

use std::fmt;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use futures::channel::mpsc::{Receiver, Sender, channel};
use futures::executor::{block_on, block_on_stream};
use futures::stream::FusedStream;
use futures::{SinkExt, Stream, StreamExt};

use super::aggregator::Aggregator;
use super::answer::Answer;
use super::group_by::GroupBy;
use crate::aggregate::Sketches;
use crate::column::slice_size;
use crate::error::{Error, Result};

/// Batches that are ready cross to the thread together, up to this many and about this many bytes, since
/// waking it takes as long as folding a small one (benchmark `service`).
const MOST_BATCHES: usize = 128;
const MOST_BYTES: usize = 8 << 20;
/// An input that is always ready is polled for this long before other tasks have their turn.
const TURN: Duration = Duration::from_micros(500);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

enum Input {
    Batches(Vec<RecordBatch>),
    End,
}

enum Output {
    Batch(RecordBatch),
    /// The batches that were not sent one by one, or the failure or panic that ended the run.
    End(std::thread::Result<Result<Answer>>),
}

/// What the answer's owner tells the thread at any time.
#[derive(Default)]
struct Wishes {
    is_cancelled: AtomicBool,
    wants_whole: AtomicBool,
}

impl GroupBy {
    /// Answers the question for a `Stream` of batches, as a `Stream` of batches. It needs the feature
    /// `async`, and runs on any executor. `docs/services.md` has an example.
    ///
    /// The input is polled only while the answer is, and a bounded amount ahead of its folding.
    /// All other work is on other threads, as are the calls of a progress callback. Dropping the answer
    /// cancels the run.
    ///
    /// # Errors
    /// Any error of [`start`](Self::start). The answer ends with any other error of [`run`](Self::run), or
    /// with the input's own: keyfold's and Arrow's as they are, and others as [`Error::Custom`].
    pub fn run_stream<S, E>(&self, schema: SchemaRef, batches: S) -> Result<AsyncAnswer<S>>
    where
        S: Stream<Item = Result<RecordBatch, E>>,
        E: Into<AnyError>,
    {
        AsyncAnswer::start(self, schema, batches, None)
    }

    /// As [`run_stream`](Self::run_stream), for a live feed and a question with
    /// [panes](Self::with_panes). After each batch it [advances](Aggregator::advance_with_delay) to
    /// `delay` behind the rows, and gives the panes that are due. The rest follow when the input ends.
    pub fn run_feed<S, E>(
        &self,
        schema: SchemaRef,
        batches: S,
        delay: Duration,
    ) -> Result<AsyncAnswer<S>>
    where
        S: Stream<Item = Result<RecordBatch, E>>,
        E: Into<AnyError>,
    {
        AsyncAnswer::start(self, schema, batches, Some(delay))
    }
}

/// An answer's batches as a `Stream`, from [`GroupBy::run_stream`] or [`GroupBy::run_feed`]. An error
/// ends it. It is `Unpin`, and `Send` if its input is.
#[must_use = "nothing is read until the answer is polled"]
pub struct AsyncAnswer<S> {
    schema: SchemaRef,
    /// Dropped at its end, or at its first error, which waits in `failure` for the panes before it.
    input: Option<Pin<Box<S>>>,
    failure: Option<Error>,
    to_thread: Sender<Input>,
    from_thread: Receiver<Output>,
    wishes: Arc<Wishes>,
}

impl<S: Stream<Item = Result<RecordBatch, E>>, E: Into<AnyError>> AsyncAnswer<S> {
    fn start(
        question: &GroupBy,
        schema: SchemaRef,
        input: S,
        delay: Option<Duration>,
    ) -> Result<Self> {
        let (mut question, wishes) = (question.question.clone(), Arc::<Wishes>::default());
        let (seen, progress) = (wishes.clone(), question.options.progress.take());
        question.options.progress = Some(Arc::new(move |rows| match &progress {
            _ if seen.is_cancelled.load(Relaxed) => ControlFlow::Break(()),
            Some(progress) => progress(rows),
            None => ControlFlow::Continue(()),
        }));
        let running = Aggregator::new(question, &schema, Sketches::ByValue)?;
        delay.into_iter().try_for_each(|delay| running.ticks_of_delay(delay).map(drop))?;
        let ((to_thread, inputs), (outputs, from_thread)) = (channel(0), channel(0));
        let (schema, worker) = (running.schema(), Worker { outputs, wishes: wishes.clone() });
        std::thread::Builder::new()
            .name("keyfold".to_owned())
            .spawn(move || worker.run(running, inputs, delay))
            .map_err(|error| Error::argument(format!("cannot start a thread: {error}")))?;
        Ok(Self {
            schema,
            input: Some(Box::pin(input)),
            failure: None,
            to_thread,
            from_thread,
            wishes,
        })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Reads the input to its end, and gives the batches that are left.
    pub async fn into_answer(mut self) -> Result<Answer> {
        self.wishes.wants_whole.store(true, Relaxed);
        let mut earlier = Vec::new();
        loop {
            match std::future::poll_fn(|cx| self.poll_output(cx)).await {
                Some(Output::Batch(batch)) => earlier.push(batch),
                Some(Output::End(end)) => return Ok(self.ending(end)?.after(earlier)),
                None => return Err(Error::argument("the answer has been read to its end already")),
            }
        }
    }

    /// Hands the thread the batches that are ready, while it has room.
    fn feed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let started = Instant::now();
        while ready!(self.to_thread.poll_ready(cx)).is_ok() {
            let Some(input) = &mut self.input else {
                if self.failure.is_none() {
                    _ = self.to_thread.start_send(Input::End);
                }
                self.to_thread.disconnect();
                break;
            };
            let (mut batches, mut bytes, mut is_waiting) = (Vec::new(), 0, false);
            while batches.len() < MOST_BATCHES && bytes < MOST_BYTES && !is_waiting {
                match input.as_mut().poll_next(cx) {
                    Poll::Ready(Some(Ok(batch))) => {
                        bytes +=
                            batch.columns().iter().map(|column| slice_size(column)).sum::<usize>();
                        batches.push(batch);
                        is_waiting = started.elapsed() > TURN;
                        if is_waiting {
                            cx.waker().wake_by_ref();
                        }
                    }
                    Poll::Ready(last) => {
                        (self.input, self.failure) = (None, last.and_then(Result::err).map(typed));
                        break;
                    }
                    Poll::Pending => is_waiting = true,
                }
            }
            if !batches.is_empty() {
                // If the thread has failed, its last message says why.
                _ = self.to_thread.start_send(Input::Batches(batches));
            }
            if is_waiting {
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    fn poll_output(&mut self, cx: &mut Context<'_>) -> Poll<Option<Output>> {
        if self.from_thread.is_terminated() {
            return Poll::Ready(None);
        }
        _ = self.feed(cx);
        self.from_thread.poll_next_unpin(cx)
    }

    fn ending(&mut self, end: std::thread::Result<Result<Answer>>) -> Result<Answer> {
        self.input = None;
        self.to_thread.disconnect();
        match end.unwrap_or_else(|panic| resume_unwind(panic)) {
            Err(Error::Cancelled) => Err(self.failure.take().unwrap_or(Error::Cancelled)),
            end => end,
        }
    }
}

/// An input's error as keyfold's.
fn typed(error: impl Into<AnyError>) -> Error {
    let of_arrow = |other: AnyError| {
        other.downcast::<ArrowError>().map_or_else(Error::Custom, |arrow| (*arrow).into())
    };
    error.into().downcast().map_or_else(of_arrow, |own| *own)
}

impl<S: Stream<Item = Result<RecordBatch, E>>, E: Into<AnyError>> Stream for AsyncAnswer<S> {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Poll::Ready(match ready!(self.poll_output(cx)) {
            Some(Output::Batch(batch)) => Some(Ok(batch)),
            Some(Output::End(end)) => self.ending(end).err().map(Err),
            None => None,
        })
    }
}

impl<S> Drop for AsyncAnswer<S> {
    fn drop(&mut self) {
        self.wishes.is_cancelled.store(true, Relaxed);
    }
}

impl<S> fmt::Debug for AsyncAnswer<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncAnswer").field("schema", &self.schema).finish_non_exhaustive()
    }
}

/// The thread's side.
struct Worker {
    outputs: Sender<Output>,
    wishes: Arc<Wishes>,
}

impl Worker {
    fn run(mut self, running: Aggregator, inputs: Receiver<Input>, delay: Option<Duration>) {
        let end =
            catch_unwind(AssertUnwindSafe(|| self.answer(running, batches_of(inputs), delay)));
        _ = self.send(Output::End(end));
    }

    fn answer(
        &mut self,
        mut running: Aggregator,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        delay: Option<Duration>,
    ) -> Result<Answer> {
        match delay {
            None => running.push_stream(batches)?,
            Some(delay) => {
                for batch in batches {
                    running.push(&batch?)?;
                    let panes = running.advance_with_delay(delay)?.into_batches();
                    panes.into_iter().try_for_each(|pane| self.send(Output::Batch(pane)))?;
                }
            }
        }
        let mut rest = running.finish_stream()?;
        // The whole is collected here, where it counts against the memory limit.
        while !self.wishes.wants_whole.load(Relaxed)
            && let Some(batch) = rest.next()
        {
            self.send(Output::Batch(batch?))?;
        }
        rest.into_answer()
    }

    /// Waits until the output has been taken.
    fn send(&mut self, output: Output) -> Result<()> {
        block_on(self.outputs.send(output)).map_err(|_| Error::Cancelled)
    }
}

/// The input's batches. They end with an error unless the input itself ended.
fn batches_of(inputs: Receiver<Input>) -> impl Iterator<Item = Result<RecordBatch>> {
    let inputs = block_on_stream(inputs).map(Some).chain([None]);
    inputs
        .map_while(|input| match input {
            Some(Input::Batches(batches)) => Some(batches.into_iter().map(Ok).collect()),
            Some(Input::End) => None,
            None => Some(vec![Err(Error::Cancelled)]),
        })
        .flatten()
}
