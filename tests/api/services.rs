//! Questions of a `Stream`, and the glue between keyfold and the code around it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::executor::block_on;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use keyfold::arrow::array::{RecordBatch, RecordBatchReader};
use keyfold::arrow::error::ArrowError;
use keyfold::prelude::*;
use keyfold::testing::assert_that;
use keyfold::{AnswerStream, AsyncAnswer, Error, Store};

use crate::support::*;

/// Far longer than anything here takes, so that a fault fails where it would hang.
const PATIENCE: Duration = Duration::from_secs(120);

fn batch(first: i64, rows: i64) -> RecordBatch {
    table([
        ("k", ints((first..first + rows).map(|row| row % 70_001))),
        ("v", ints(first..first + rows)),
    ])
}

fn stream_of(batches: &[RecordBatch]) -> impl Stream<Item = keyfold::Result<RecordBatch>> + use<> {
    stream::iter(batches.to_vec()).map(Ok)
}

/// A sum that runs `on_add` for each row but a group's first.
fn watched_sum(on_add: impl Fn() + Send + Sync + 'static) -> GroupBy {
    let sum = reduce(move |a: i64, b| {
        on_add();
        a + b
    });
    GroupBy::all().aggregate("total", Agg::custom(["v"], sum))
}

#[test]
fn a_stream_has_the_answer_of_its_batches_on_any_executor() -> keyfold::Result<()> {
    let batches = Vec::from_iter((0..300).map(|number| batch(number * 500, number % 7 * 100)));
    let (question, schema) =
        (count_by_key().aggregate("first", Agg::first("v")), batches[0].schema());
    let expected = question.run(schema.clone(), &batches)?;
    let streamed: Vec<_> =
        block_on(question.run_stream(schema.clone(), stream_of(&batches))?.try_collect())?;
    assert_that(&streamed).contains_in_any_order(&expected)?;

    let slow = stream_of(&batches).then(|batch| tokio::task::yield_now().map(|()| batch));
    let answer = question.run_stream(schema.clone(), slow)?;
    assert_eq!(answer.schema(), expected.schema());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let whole = runtime.block_on(runtime.spawn(answer.into_answer())).unwrap()?;
    assert_eq!(whole.report().rows(), expected.report().rows());
    assert_that(&whole).contains_in_any_order(&expected)?;

    let mut begun = question.run_stream(schema.clone(), stream_of(&batches))?;
    let first = block_on(begun.try_next())?.unwrap();
    assert_that(&[vec![first], block_on(begun.into_answer())?.into_batches()].concat())
        .contains_in_any_order(&expected)?;
    assert_that(&block_on(question.run_stream(schema, stream_of(&[]))?.into_answer())?).is_empty()
}

#[test]
fn an_error_of_the_input_is_the_answers_only_item() -> keyfold::Result<()> {
    fn items<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        error: E,
    ) -> Vec<keyfold::Result<RecordBatch>> {
        let input = stream::iter([Ok(batch(0, 9)), Err(error), Ok(batch(0, 9))]);
        block_on(count_by_key().run_stream(batch(0, 0).schema(), input).unwrap().collect())
    }
    let broken = items(std::io::Error::from(std::io::ErrorKind::BrokenPipe));
    assert!(matches!(&broken[..], [Err(Error::Custom(error))] if error.is::<std::io::Error>()));
    assert!(matches!(
        items(ArrowError::DivideByZero)[..],
        [Err(Error::Arrow(ArrowError::DivideByZero))]
    ));
    assert!(matches!(items(Error::Poisoned)[..], [Err(Error::Poisoned)]));

    let endless = stream::repeat(table([("other", ints([1]))])).map(Ok::<_, Error>);
    let mut answer = count_by_key().run_stream(batch(0, 0).schema(), endless)?;
    assert!(block_on(answer.try_next()).is_err_and(|error| error.to_string().contains("\"k\"")));
    assert!(block_on(answer.next()).is_none());
    refused!(block_on(answer.into_answer()), InvalidArgument, "already");
    refused!(GroupBy::new(["x"]).run_stream(batch(0, 0).schema(), stream_of(&[])), UnknownColumn);
    Ok(())
}

#[test]
fn a_panic_of_a_combiner_reaches_the_task() -> keyfold::Result<()> {
    let answer = watched_sum(|| panic!("mine"))
        .run_stream(batch(0, 0).schema(), stream_of(&[batch(0, 2)]))?;
    let panic = block_on(AssertUnwindSafe(answer.into_answer()).catch_unwind()).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"mine"));
    Ok(())
}

/// Polls until the combiner says that it has begun. No poll may wait for it.
fn poll_until_begun(answer: &mut (impl Stream + Unpin), begun: &Receiver<()>) {
    while begun.recv_timeout(ms(1)).is_err() {
        assert!(answer.next().now_or_never().is_none());
    }
}

/// Waits until the run has let go of its combiner, which has the other end.
fn wait_for_the_end(begun: &Receiver<()>) {
    let ending = std::iter::repeat_with(|| begun.recv_timeout(PATIENCE)).find_map(Result::err);
    assert_eq!(ending, Some(RecvTimeoutError::Disconnected));
}

#[test]
fn a_kernel_that_is_busy_holds_the_input_back_and_never_the_executor() -> keyfold::Result<()> {
    let ((begins, begun), (opens, gate)): (_, (Sender<()>, _)) = (channel(), channel());
    let gate = std::sync::Mutex::new(gate);
    let question = watched_sum(move || {
        _ = begins.send(());
        _ = gate.lock().unwrap().recv_timeout(PATIENCE);
    });
    let read = Arc::new(AtomicUsize::new(0));
    let endless = stream::repeat(batch(0, 1 << 16)).inspect(|_| _ = read.fetch_add(1, SeqCst));
    let mut answer = question.run_stream(batch(0, 0).schema(), endless.map(Ok::<_, Error>))?;
    assert_eq!(read.load(SeqCst), 0);
    poll_until_begun(&mut answer, &begun);
    (0..5_000).for_each(|_| assert!(answer.next().now_or_never().is_none()));
    assert!(read.load(SeqCst) < 1_000);
    drop((answer, question, opens));
    wait_for_the_end(&begun);
    Ok(())
}

#[test]
fn dropping_the_answer_stops_work_that_has_all_of_its_input() -> keyfold::Result<()> {
    let ((begins, begun), added) = (channel(), Arc::new(AtomicUsize::new(0)));
    let counter = added.clone();
    let question = watched_sum(move || {
        if counter.fetch_add(1, SeqCst) % 50_000 == 0 {
            _ = begins.send(());
            std::thread::sleep(ms(100));
        }
    });
    let rows = batch(0, 4_000_000);
    let mut answer = question.run_stream(rows.schema(), stream_of(&[rows]))?;
    poll_until_begun(&mut answer, &begun);
    drop((answer, question));
    wait_for_the_end(&begun);
    assert!(added.load(SeqCst) < 3_000_000);
    Ok(())
}

#[test]
fn a_feed_gives_each_pane_when_it_is_due() -> keyfold::Result<()> {
    let at = |time: i64| table([("t", times([time]))]);
    let windows =
        GroupBy::all().aggregate("rows", Agg::count()).window("t", FixedWindows::of(ms(10)));
    refused!(windows.run_feed(at(0).schema(), stream_of(&[]), ms(0)), InvalidArgument, "panes");
    let (rows, input) = futures::channel::mpsc::unbounded();
    let mut panes = windows.with_panes(Panes::new()).run_feed(at(0).schema(), input, ms(5))?;
    let mut next = || {
        block_on(panes.next()).unwrap().map(|pane| as_type(&pane["rows"], ints([0]).data_type()))
    };
    [1, 12, 2, 15].into_iter().for_each(|time| rows.unbounded_send(Ok(at(time))).unwrap());
    assert_eq!(&next()?, &ints([2]));
    [Ok(at(13)), Ok(at(25)), Err("lost")]
        .into_iter()
        .for_each(|item| rows.unbounded_send(item).unwrap());
    assert_eq!(&next()?, &ints([3]));
    refused!(next(), Custom, "lost");
    assert!(block_on(panes.next()).is_none());
    Ok(())
}

#[test]
fn what_a_service_holds_can_change_threads() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>() {}
    shared::<(GroupBy, Answer, State, Store, RunOptions, Error, Pipeline, PCollection<String>)>();
    sent::<(Aggregator, AnswerStream, AsyncAnswer<stream::Empty<()>>)>();
}

#[test]
fn an_answer_is_a_reader_whose_errors_keep_their_type() -> keyfold::Result<()> {
    let sums = |values: [i64; 2]| -> keyfold::Result<AnswerStream> {
        let rows = table([("k", ints([1, 1])), ("v", ints(values))]);
        let mut running = GroupBy::new(["k"]).aggregate("v", Agg::sum("v")).start(rows.schema())?;
        running.push(&rows)?;
        running.finish_stream()
    };
    let reader: Box<dyn RecordBatchReader + Send> = Box::new(sums([2, 3])?);
    let again = GroupBy::all().aggregate("most", Agg::max("v"));
    assert_eq!(shown(&again.run_reader(reader)?), "5");
    refused!(again.run_reader(sums([i64::MAX, 1])?), Overflow);
    assert!(matches!(Error::Arrow(ArrowError::DivideByZero).into(), ArrowError::DivideByZero));
    Ok(())
}

#[test]
fn chronos_times_are_timestamps() -> keyfold::Result<()> {
    let time = DateTime::from_timestamp_nanos(-1);
    let stamped = Pipeline::new()
        .apply(Create::of([time]))?
        .apply(WithTimestamps::of(|at: &DateTime<Utc>| *at))?;
    let stamp = stamped.collect_windowed()?[0].timestamp();
    assert_eq!(
        (stamp.millis(), DateTime::<Utc>::try_from(stamp)?.timestamp_micros()),
        (-1, -1_000)
    );
    refused!(DateTime::<Utc>::try_from(Timestamp::MAX), InvalidArgument, "range");
    Ok(())
}
