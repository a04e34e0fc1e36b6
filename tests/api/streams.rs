//! What the scripts of streams leave out: refusals, shaped answers, combiners and the ends of time.

use std::time::Duration;

use keyfold::arrow::array::{Date32Array, DictionaryArray, Int8Array, RecordBatch};
use keyfold::arrow::datatypes::{Field, Schema};
use keyfold::prelude::*;
use keyfold::testing::TestStream;
use keyfold::window::{PaneInfo, Timing, WindowFn};

use crate::foreign_state::rewritten;
use crate::state::fixture_path;
use crate::support::*;

fn at(stamps: impl IntoIterator<Item: Into<Option<i64>>>) -> RecordBatch {
    let stamps = times(stamps);
    table([("v", ints(0..stamps.len() as i64)), ("t", stamps)])
}

fn counted(windows: impl Into<WindowFn>, lateness: u64) -> GroupBy {
    let panes = Panes::new().with_allowed_lateness(ms(lateness));
    GroupBy::all().window("t", windows).with_panes(panes).aggregate("rows", Agg::count()).sorted()
}

fn tens() -> FixedWindows {
    FixedWindows::of(ms(10))
}

fn start(question: &GroupBy) -> keyfold::Result<Aggregator> {
    question.start(at([0]).schema())
}

/// A sum that can be neither copied nor saved.
struct Uncopied;

impl CombineFn<i64> for Uncopied {
    type Acc = i64;
    type Out = i64;
    fn create(&self) -> i64 {
        0
    }
    fn add(&self, sum: &mut i64, value: i64) -> keyfold::Result<()> {
        self.merge(sum, value + 1)
    }
    fn merge(&self, sum: &mut i64, other: i64) -> keyfold::Result<()> {
        *sum += other;
        Ok(())
    }
    fn extract(&self, sum: i64) -> keyfold::Result<i64> {
        Ok(sum)
    }
}

#[test]
fn streams_that_cannot_be_are_refused_at_the_start() {
    let stream = counted(tens(), 5);
    refused!(start(&GroupBy::all().with_panes(Panes::new())), InvalidArgument, "window");
    refused!(start(&counted(GlobalWindows, 0)), InvalidArgument, "window");
    let fine = Panes::new().with_allowed_lateness(Duration::from_micros(1));
    refused!(start(&stream.clone().with_panes(fine)), InvalidArgument, "lateness", "whole");
    refused!(
        start(&stream.clone().aggregate("x", Agg::custom(["v"], Uncopied))),
        InvalidArgument,
        "discarding"
    );
    refused!(start(&stream.aggregate("pane_index", Agg::count())), DuplicateColumn);
    refused!(
        start(&GroupBy::rollup(["v"]).window("t", tens()).with_panes(Panes::new())),
        InvalidArgument,
        "rollup"
    );
}

#[test]
fn calls_that_are_refused_change_nothing() -> keyfold::Result<()> {
    let mut bounded = start(&GroupBy::all().window("t", tens()))?;
    refused!(bounded.advance(1), InvalidArgument, "panes");
    refused!(bounded.take_dropped(), InvalidArgument, "keep_dropped");
    assert_eq!((bounded.watermark(), bounded.dropped_rows()), (None, 0));

    let question = counted(tens(), 0).with_panes(Panes::new().keep_dropped());
    let mut stream = start(&question)?;
    stream.push(&at([1, 12]))?;
    stream.advance(10)?;
    let checkpoint = stream.state()?;
    refused!(stream.push_all(&[at([2, 99]), at([None])]), InvalidRow);
    assert_eq!((stream.latest_time(), stream.dropped_rows()), (Some(12), 0));
    refused!(stream.advance_with_delay(Duration::from_nanos(1)), InvalidArgument, "delay");
    refused!(stream.state_partitions(2), InvalidArgument, "checkpoint");
    refused!(stream.ask(&GroupBy::all()), InvalidArgument, "stream");
    refused!(stream.merge(&checkpoint), InvalidState, "new one");
    refused!(bounded.merge(&checkpoint), InvalidState, "another question");
    stream.push(&at([3]))?;
    refused!(stream.state(), InvalidArgument, "take_dropped");
    assert_eq!(shown(&stream.take_dropped()?), "0 3");
    assert_eq!(shown(&stream.finish()?), "10 20 0 on_time 1");

    let mut other = start(&counted(tens(), 0).with_panes(Panes::new().discarding()))?;
    refused!(other.merge(&checkpoint), InvalidState, "accumulating", "discarding");
    let mut restored = start(&counted(tens(), 0))?;
    let at_stage =
        |stage| rewritten(&checkpoint, |columns, _| *columns.last_mut().unwrap() = texts([stage]));
    refused!(restored.merge(&at_stage("done")), InvalidState, "stage");
    refused!(restored.merge(&at_stage("fired")), InvalidState, "watermark");
    restored.merge(&checkpoint)?;
    refused!(restored.merge(&checkpoint), InvalidState, "new one");
    assert_eq!(shown(&restored.advance(20)?), "10 20 0 on_time 1");
    Ok(())
}

#[test]
fn conditions_and_order_shape_each_answer() -> keyfold::Result<()> {
    let question = counted(tens(), 100)
        .filter(col("v").ne(0))
        .having(col("pane_timing").eq("on_time") | col("pane_index").gt(0))
        .order_by_descending("rows");
    let mut stream = start(&question)?;
    stream.push(&at([999, 1, 11, 12, 21, 22, 23]))?;
    assert_eq!(stream.latest_time(), Some(999));
    assert_eq!(
        shown(&stream.advance(50)?),
        "20 30 0 on_time 3; 10 20 0 on_time 2; 0 10 0 on_time 1"
    );
    stream.push(&at([None, Some(2), Some(31), Some(32), Some(33)]))?;
    assert_eq!(shown(&stream.advance(50)?), "0 10 1 late 2");
    assert_eq!(ask(&question, &[at([0, 1, 1])]), "0 10 0 on_time 2");
    Ok(())
}

#[test]
fn a_combiner_need_not_copy_unless_panes_accumulate() -> keyfold::Result<()> {
    let sliding = SlidingWindows::of(ms(10)).every(ms(5));
    let cases: [(WindowFn, _); 3] = [
        (tens().into(), "10 20 1 late 1 1"),
        (sliding.into(), "10 20 1 late 1 1"),
        (Sessions::with_gap_duration(ms(9)).into(), "1 21 0 late 1 1"),
    ];
    for (windows, late) in cases {
        let panes = Panes::new().with_allowed_lateness(ms(10)).discarding();
        let mut stream = start(
            &counted(windows, 0).with_panes(panes).aggregate("x", Agg::custom(["v"], Uncopied)),
        )?;
        stream.push(&at([1, 5, 11]))?;
        stream.advance(25)?;
        stream.push(&at([12]))?;
        assert_eq!(shown(&stream.advance(25)?), late);
    }
    Ok(())
}

#[test]
fn no_sum_of_times_wraps() -> keyfold::Result<()> {
    let all: [WindowFn; 3] = [
        tens().into(),
        SlidingWindows::of(ms(10)).every(ms(10)).into(),
        Sessions::with_gap_duration(ms(10)).into(),
    ];
    let (early, late) = (i64::MIN + 8, i64::MAX - 17);
    for windows in all {
        let for_ever = Panes::new().with_allowed_lateness(Duration::from_secs(u64::MAX));
        let question = counted(windows, 0).with_panes(for_ever);
        let mut stream = start(&question)?;
        stream.push(&at([early]))?;
        assert_eq!(stream.advance_with_delay(Duration::from_secs(u64::MAX))?.num_rows(), 0);
        assert_eq!(stream.watermark(), Some(i64::MIN));
        assert_eq!(stream.advance(i64::MAX)?.num_rows(), 1);
        let mut stream = question.load([stream.state()?])?;
        stream.push(&at([early, late]))?;
        assert_eq!(
            shown(&stream.finish()?),
            format!("{early} {} 1 late 2; {late} {} 0 late 1", early + 10, late + 10)
        );
    }
    Ok(())
}

#[test]
fn dates_count_days() -> keyfold::Result<()> {
    let days = |days: Vec<i32>| table([("t", array(Date32Array::from(days)))]);
    let mut stream =
        counted(CalendarWindows::months(1), 86_400_000).start(days(vec![]).schema())?;
    stream.push(&days(vec![30, 31]))?;
    assert_eq!(shown(&stream.advance(31)?), "0 31 0 on_time 1");
    stream.push(&days(vec![0]))?;
    assert_eq!(shown(&stream.advance(i64::MAX)?), "0 31 1 late 2; 31 59 0 on_time 1");
    stream.push(&days(vec![40]))?;
    assert_eq!(stream.dropped_rows(), 1);
    Ok(())
}

#[test]
fn categories_may_grow_while_windows_are_held() -> keyfold::Result<()> {
    let batch = |time: i64, listed: &[&str], key: i8| {
        let values = array(DictionaryArray::new(Int8Array::from(vec![key]), texts(listed)));
        let plain = table([("t", times([time])), ("v", values)]);
        let ordered = plain.schema().field(1).clone().with_dict_is_ordered(true);
        let fields: [Field; 2] = [plain.schema().field(0).clone(), ordered];
        RecordBatch::try_new(Schema::new(fields.to_vec()).into(), plain.columns().to_vec()).unwrap()
    };
    let first = batch(11, &["low", "high"], 0);
    let mut stream = counted(tens(), 5).aggregate("max", Agg::max("v")).start(first.schema())?;
    stream.push(&first)?;
    stream.advance(20)?;
    stream.push_all(&[
        batch(1, &["low", "a mid", "high"], 2),
        batch(12, &["low", "a mid", "high"], 1),
    ])?;
    assert_eq!(
        (shown(&stream.advance(20)?).as_str(), stream.dropped_rows()),
        ("10 20 1 late 2 a mid", 1)
    );
    Ok(())
}

#[test]
fn only_input_order_limits_a_streams_rows() -> keyfold::Result<()> {
    for (aggregate, is_limited) in [(Agg::sum("v"), false), (Agg::first("v"), true)] {
        let question = counted(tens(), 0).aggregate("x", aggregate);
        let mut stream = start(&question)?;
        stream.push(&at([1]))?;
        let rows = (1_u64 << 40).to_string();
        let aged = rewritten(&stream.state()?, |_, metadata| {
            _ = metadata.insert("keyfold.rows".to_owned(), rows)
        });
        assert_eq!(question.load([aged])?.push(&at([2])).is_err(), is_limited);
    }
    Ok(())
}

#[test]
fn checkpoints_of_every_format_go_on() -> keyfold::Result<()> {
    let discarding = Panes::new().with_allowed_lateness(ms(50)).discarding();
    let sliding = counted(SlidingWindows::of(ms(10)).every(ms(5)), 50);
    let sessions = counted(Sessions::with_gap_duration(ms(4)), 0).with_panes(discarding);
    for (name, question) in [("stream-sliding", sliding), ("stream-sessions", sessions)] {
        let mut stream = start(&question)?;
        stream.push(&at([1, 7, 14, 22]))?;
        stream.advance(15)?;
        stream.push(&at([7, -90, 30]))?;
        if std::env::var_os("KEYFOLD_WRITE_FIXTURES").is_some() {
            stream.save(fixture_path(3, name))?;
        }
        let last_panes = shown(&stream.finish()?);
        for version in [2, 3] {
            let restored = question.load([fixture_path(version, name)])?;
            assert_eq!(
                (restored.watermark(), restored.latest_time(), restored.dropped_rows()),
                (Some(15), Some(30), 1)
            );
            assert_eq!(shown(&restored.finish()?), last_panes);
        }
    }
    Ok(())
}

#[test]
fn a_pipelines_panes_say_which_is_last_and_feed_the_next_grouping() -> keyfold::Result<()> {
    let ones = |stamps: &[i64]| {
        Vec::from_iter(stamps.iter().map(|&time| TimestampedValue::of(1_i64, time)))
    };
    let stream = TestStream::create()
        .add_elements(ones(&[1, 2, 11]))
        .advance_watermark_to(10)
        .add_elements(ones(&[3]))
        .advance_watermark_to(15)
        .add_elements(ones(&[4]));
    let windows = || {
        WindowInto::of(tens()).with_panes(Panes::new().with_allowed_lateness(ms(5)).discarding())
    };
    let sum = || Combine::globally(Sum).without_defaults();
    let pipeline = Pipeline::new();
    let sums = pipeline.apply(stream)?.apply(windows())?.apply(sum())?;
    assert_eq!(pipeline.run()?.report(&sums).map(|report| report.groups()), Some(3));
    let panes =
        Vec::from_iter(sums.collect_windowed()?.iter().map(|pane| (*pane.value(), pane.pane())));
    let (first, late) = (
        PaneInfo::new(true, false, Timing::OnTime, 0, 0),
        PaneInfo::new(false, true, Timing::Late, 1, 1),
    );
    assert_eq!(panes, [(2, first), (1, late), (1, PaneInfo::ON_TIME_AND_ONLY_FIRING)]);
    refused!(sums.apply(sum()), InvalidArgument, "WindowInto");
    assert_eq!(sums.apply(windows())?.apply(sum())?.collect()?, [2, 1, 1]);
    assert_eq!(sums.apply(WindowInto::of(GlobalWindows))?.apply(sum())?.collect()?, [4]);
    Ok(())
}
