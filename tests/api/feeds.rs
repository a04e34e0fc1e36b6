//! Feeds with bad clocks, gaps, backlogs and restarts lose no punctual row, and a sink ends with the
//! bounded answer.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use keyfold::arrow::array::RecordBatch;
use keyfold::prelude::*;
use keyfold::window::WindowFn;

use crate::shrinking::{at_most, check_seeds, show};
use crate::support::*;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const YEAR: i64 = 8760 * HOUR;
/// An hour before New York's clocks went forward.
const START: i64 = 1_362_895_200_000;

/// A key, a time and a value.
type Event = (i64, i64, i64);
/// By key, start and end, a count and a total.
type Sink = BTreeMap<(i64, i64, i64), (i64, i64)>;

fn batch(events: &[Event]) -> RecordBatch {
    table([
        ("k", ints(events.iter().map(|event| event.0))),
        ("t", times(events.iter().map(|event| event.1))),
        ("v", ints(events.iter().map(|event| event.2))),
    ])
}

fn at(times: &[i64]) -> RecordBatch {
    batch(&Vec::from_iter(times.iter().map(|time| (0, START + time, 1))))
}

/// A pane replaces its key's earlier panes within its bounds.
fn sink_into(sink: &mut Sink, panes: &Answer) {
    let [keys, starts, ends, counts, totals] =
        ["k", "window_start", "window_end", "n", "total"].map(|name| integers(panes, name));
    for (row, key) in keys.into_iter().enumerate() {
        let within = (key, starts[row], i64::MIN)..(key, ends[row], i64::MIN);
        sink.extract_if(within, |place, _| place.2 <= ends[row]).for_each(drop);
        sink.insert((key, starts[row], ends[row]), (counts[row], totals[row]));
    }
}

fn question(windows: impl Into<WindowFn>) -> GroupBy {
    let counted = GroupBy::new(["k"]).window("t", windows).aggregate("n", Agg::count());
    counted.aggregate("total", Agg::sum("v"))
}

fn by_minute(panes: Panes) -> GroupBy {
    question(FixedWindows::of(ms(MINUTE as u64))).with_panes(panes)
}

fn started(question: &GroupBy) -> Aggregator {
    question.start(batch(&[]).schema()).unwrap()
}

/// Each row is behind the feed's own time by at most `behind`, or far ahead of it.
fn random_feed(rng: &mut Rng, keys: i64, behind: i64) -> Vec<Event> {
    let (mut now, mut events) = (START, Vec::new());
    let (step, bad_one_in) =
        (rng.choice([20, 300, 2000]).unwrap(), rng.choice([9, 60, 900]).unwrap());
    let mut last_bad = rng.choice([None, Some(0)]).unwrap();
    for row in 0..rng.usize(50..2500) {
        now += rng.i64(0..=step);
        if rng.u32(..400) == 0 {
            now += rng.choice([5 * MINUTE, 30 * MINUTE, HOUR, 50 * HOUR]).unwrap();
        }
        // Two bad rows that follow each other alone are a gap, for all that a stream can know.
        let is_bad = last_bad.map_or(row == 0, |last| row > last + 5 && rng.u32(..bad_one_in) == 0);
        let ahead = if row == 0 { YEAR } else { rng.choice([3 * HOUR, 100 * HOUR, YEAR]).unwrap() };
        last_bad = if is_bad { Some(row) } else { last_bad };
        let time = if is_bad { now + ahead + rng.i64(0..HOUR) } else { now - rng.i64(0..=behind) };
        events.push((rng.i64(0..keys), time, rng.i64(-9..=9)));
    }
    events
}

fn check(seed: u64) -> keyfold::Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let seconds = |count: i64| ms((count * SECOND) as u64);
    let period = rng.i64(1..8);
    let windows: WindowFn = match rng.u8(..6) {
        0 | 1 => FixedWindows::of(seconds(rng.i64(1..90))).into(),
        2 => Sessions::with_gap_duration(seconds(rng.i64(1..30))).into(),
        3 => CalendarWindows::days(1).with_time_zone(LOCAL_ZONE).assume_utc().into(),
        _ => {
            SlidingWindows::of(seconds(rng.i64(period..70 * period))).every(seconds(period)).into()
        }
    };
    let [delay, lateness] = [rng.i64(0..20), rng.choice([0, 1, 45]).unwrap()];
    let keys = rng.choice([1, 4, 60]).unwrap();
    let mut events = random_feed(rng, keys, (delay + lateness) * SECOND);
    events.truncate(at_most(events.len()));
    show(|| format!("{windows:?}, delay {delay}, lateness {lateness}: {events:?}"));
    let least = rng.choice([None, Some(5)]).unwrap();
    let bounded =
        least.into_iter().fold(question(windows), |all, least| all.having(col("total").gt(least)));
    let streamed =
        bounded.clone().with_panes(Panes::new().with_allowed_lateness(seconds(lateness)));
    let most_rows = rng.choice([1, 3, 30, 300]).unwrap();
    let (mut stream, mut sink, mut place) = (started(&streamed), Sink::new(), 0);
    let mut saved = (stream.state()?, Sink::new(), 0);
    while place < events.len() {
        let most_rows = if rng.u8(..40) == 0 { 600 } else { most_rows };
        let end = events.len().min(place + rng.usize(1..=most_rows));
        stream.push(&batch(&events[place..end]))?;
        sink_into(&mut sink, &stream.advance_with_delay(seconds(delay))?);
        place = end;
        assert_eq!(stream.missed_windows(), 0, "seed {seed}, by row {place}");
        match rng.usize(..40.max(300 / most_rows)) {
            0..3 => saved = (stream.state()?, sink.clone(), place),
            3 => (stream, sink, place) = (Aggregator::load([&saved.0])?, saved.1.clone(), saved.2),
            _ => {}
        }
    }
    let (mut foreseen, mut expected) = (sink.clone(), Sink::new());
    sink_into(&mut foreseen, &stream.snapshot()?);
    sink_into(&mut sink, &stream.finish()?);
    assert!(foreseen == sink, "seed {seed}");
    sink.retain(|_, (_, total)| least.is_none_or(|least| *total > least));
    sink_into(&mut expected, &run(&bounded, &[batch(&events)])?);
    assert!(sink == expected, "seed {seed}");
    Ok(())
}

#[test]
fn a_sink_ends_with_the_bounded_answer() {
    let seeds = std::env::var("KEYFOLD_STREAM_SEEDS").map_or(80, |seeds| seeds.parse().unwrap());
    check_seeds(1..=seeds, |seed| {
        check(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}"))
    });
}

#[test]
fn long_sliding_windows_are_made_of_blocks_that_take_late_rows() -> keyfold::Result<()> {
    for seed in 1..=6 {
        let rng = &mut Rng::with_seed(seed);
        let size = rng.i64(120..400);
        let bounded = question(SlidingWindows::of(ms(size as u64)).every(ms(2)));
        let late = Panes::new().with_allowed_lateness(ms(size as u64));
        let (mut stream, mut sink) = (started(&bounded.clone().with_panes(late)), Sink::new());
        let (mut now, mut events, mut with_blocks) = (-size, Vec::new(), 0);
        while now < size {
            let (step, first) = (rng.choice([1, 2, 2, 2, 2, 5, 23]).unwrap(), events.len());
            for _ in 0..20 * step {
                let time =
                    if rng.u8(..) == 0 { now - rng.i64(0..size) } else { now + rng.i64(0..step) };
                events.push((rng.i64(0..30), time, rng.i64(-9..=9)));
            }
            now += step;
            stream.push(&batch(&events[first..]))?;
            let panes = stream.advance(now)?;
            with_blocks += usize::from(panes.report().strategy().contains("merged blocks"));
            sink_into(&mut sink, &panes);
        }
        let mut expected = Sink::new();
        sink_into(&mut sink, &stream.finish()?);
        sink_into(&mut expected, &run(&bounded, &[batch(&events)])?);
        assert!(sink == expected && with_blocks > 10, "seed {seed}, {with_blocks} with blocks");
    }
    Ok(())
}

#[test]
fn gaps_in_a_push_do_not_bring_a_bad_row_within_reach() -> keyfold::Result<()> {
    let spells =
        (0..4).flat_map(|day| (0..50).map(move |second| day * 24 * HOUR + second * SECOND));
    let mut stream = started(&by_minute(Panes::new()));
    for times in [Vec::from_iter(spells.chain([75 * HOUR])), vec![72 * HOUR + MINUTE]] {
        stream.push(&at(&times))?;
        stream.advance_with_delay(ms(0))?;
    }
    assert_eq!(stream.dropped_rows(), 0);
    Ok(())
}

#[test]
fn a_row_an_hour_past_the_end_of_a_days_backlog_is_ahead() -> keyfold::Result<()> {
    let mut day = Vec::from_iter((0..1440).map(|minute| minute * MINUTE).chain([25 * HOUR]));
    for _ in 0..2 {
        let mut stream = started(&by_minute(Panes::new()));
        stream.push(&at(&day))?;
        stream.advance_with_delay(ms(0))?;
        assert_eq!((stream.watermark(), stream.rows_ahead()), (Some(START + 1439 * MINUTE), 1));
        Rng::with_seed(1).shuffle(&mut day);
    }
    Ok(())
}

#[test]
fn a_row_from_far_ahead_in_every_push_is_counted_and_keeps_its_window() -> keyfold::Result<()> {
    for punctual in [1, 5, 1000] {
        let (mut stream, mut sink) = (started(&by_minute(Panes::new())), Sink::new());
        for minute in 0..30 {
            let times = (1..=punctual).map(|row| minute * MINUTE + row * (MINUTE - 1) / punctual);
            stream.push(&at(&Vec::from_iter(times.chain([YEAR]))))?;
            sink_into(&mut sink, &stream.advance_with_delay(ms(0))?);
            assert_eq!(stream.watermark(), Some(START + (minute + 1) * MINUTE - 1));
        }
        assert_eq!((stream.rows_ahead(), stream.dropped_rows(), sink.len()), (30, 0, 29));
        assert_eq!(integers(&stream.finish()?, "n").iter().sum::<i64>(), punctual + 30);
    }
    Ok(())
}

#[test]
fn a_few_rows_alone_cannot_move_time_past_the_clock() -> keyfold::Result<()> {
    let mut stream = started(&by_minute(Panes::new()));
    for time in [0, 150 * YEAR, 150 * YEAR, 150 * YEAR + 1, 1] {
        stream.push(&at(&[time]))?;
        assert_eq!(stream.advance_with_delay(ms(0))?.num_rows(), 0);
    }
    assert_eq!((stream.watermark(), stream.rows_ahead()), (Some(START + 1), 3));
    Ok(())
}

#[test]
fn after_a_gap_windows_close_within_two_pushes() -> keyfold::Result<()> {
    for (rows, gap) in [1, 7, 500].into_iter().flat_map(|rows| [(rows, 30 * MINUTE), (rows, YEAR)])
    {
        let (mut stream, mut closed) = (started(&by_minute(Panes::new())), 0);
        for start in [0, gap, gap + SECOND] {
            stream.push(&at(&Vec::from_iter(start..start + rows)))?;
            closed += stream.advance_with_delay(ms(0))?.num_rows();
        }
        assert_eq!((closed, stream.watermark()), (1, Some(START + gap + SECOND + rows - 1)));
    }
    Ok(())
}

#[test]
fn rows_that_where_rejects_move_the_time() -> keyfold::Result<()> {
    let mut stream = started(&by_minute(Panes::new()).filter(col("v").gt(0)));
    stream.push(&batch(&[(0, START, 1), (0, START + MINUTE, 0)]))?;
    assert_eq!(integers(&stream.advance_with_delay(ms(0))?, "n"), [1]);
    assert_eq!(stream.latest_time(), Some(START + MINUTE));
    Ok(())
}

#[test]
fn an_idle_source_closes_windows_and_its_backlog_is_kept() -> keyfold::Result<()> {
    let short: [WindowFn; 3] = [
        FixedWindows::of(ms(10)).into(),
        SlidingWindows::of(ms(10)).every(ms(5)).into(),
        Sessions::with_gap_duration(ms(10)).into(),
    ];
    for windows in short {
        let idle = |idle| question(windows.clone()).with_panes(Panes::new().close_when_idle(idle));
        let [mut stream, mut patient] =
            [ms(20), ms(HOUR as u64)].map(|after| started(&idle(after)));
        let (mut sink, mut expected) = (Sink::new(), Sink::new());
        stream.push(&at(&[1]))?;
        patient.push(&at(&[1]))?;
        std::thread::sleep(Duration::from_millis(40));
        assert_eq!(patient.advance_with_delay(ms(0))?.num_rows(), 0);
        sink_into(&mut sink, &stream.advance_with_delay(ms(0))?);
        assert!(!sink.is_empty());
        let mut stream = Aggregator::load([stream.state()?])?;
        stream.push(&at(&[2, 15, 30]))?;
        sink_into(&mut sink, &stream.advance_with_delay(ms(0))?);
        assert_eq!(stream.missed_windows(), 0);
        sink_into(&mut sink, &stream.finish()?);
        sink_into(&mut expected, &run(&question(windows), &[at(&[1, 2, 15, 30])])?);
        assert_eq!(sink, expected);
    }
    Ok(())
}

#[test]
fn a_limit_is_on_each_window() -> keyfold::Result<()> {
    let best = |panes| by_minute(panes).order_by_descending("total").limit(2);
    let rows = (0..3).flat_map(|minute| {
        (0..900).map(move |key| (key, START + minute * MINUTE, (key + minute) % 900))
    });
    let rows = batch(&Vec::from_iter(rows));
    let winners = [899, 898, 898, 897, 897, 896];
    assert_eq!(integers(&run(&best(Panes::new()), std::slice::from_ref(&rows))?, "k"), winners);
    for closed in [1, 2, 3] {
        let mut stream = started(&best(Panes::new()));
        stream.push(&rows)?;
        let mut stream = Aggregator::load([stream.state()?])?;
        assert_eq!(integers(&stream.snapshot()?, "k"), winners);
        let first = integers(&stream.advance(START + closed * MINUTE)?, "k");
        assert_eq!(first.len() as i64, 2 * closed);
        assert_eq!([first, integers(&stream.finish()?, "k")].concat(), winners);
    }
    for late in [Panes::new().with_allowed_lateness(ms(1)), Panes::new().close_when_idle(ms(1))] {
        refused!(best(late).start(rows.schema()), InvalidArgument, "`limit`", "late");
    }
    let sessions = question(Sessions::with_gap_duration(ms(1))).with_panes(Panes::new()).limit(1);
    refused!(sessions.start(rows.schema()), InvalidArgument, "`limit`", "session");
    Ok(())
}

#[test]
fn a_group_that_was_given_gives_all_of_its_later_panes() -> keyfold::Result<()> {
    let late = Panes::new().with_allowed_lateness(ms(HOUR as u64));
    let mut stream = started(&by_minute(late).having(col("total").gt(5)).sorted());
    for (values, totals) in [([9, 1], vec![9]), ([-8, 1], vec![1]), ([0, 4], vec![1, 6])] {
        stream.push(&batch(&[(0, START, values[0]), (1, START, values[1])]))?;
        assert_eq!(integers(&stream.advance(START + MINUTE)?, "total"), totals);
        stream = Aggregator::load([stream.state()?])?;
    }
    let parts = by_minute(late.discarding()).having(col("total").gt(5));
    refused!(parts.start(batch(&[]).schema()), InvalidArgument, "`having`", "discarding");
    Ok(())
}

#[test]
fn a_snapshot_has_the_open_windows_and_changes_nothing() -> keyfold::Result<()> {
    let mut stream = started(&by_minute(Panes::new()).sorted());
    stream.push(&at(&[0, MINUTE, MINUTE]))?;
    assert_eq!(stream.advance(START + MINUTE)?.num_rows(), 1);
    stream.push(&at(&[MINUTE]))?;
    for _ in 0..2 {
        assert!(shown(&stream.snapshot()?).ends_with(" 0 early 3 3"));
    }
    assert!(shown(&stream.finish()?).ends_with(" 0 on_time 3 3"));
    Ok(())
}

#[test]
fn a_longer_lateness_keeps_windows_longer_and_revives_none() -> keyfold::Result<()> {
    let late = |minutes| by_minute(Panes::new().with_allowed_lateness(ms(minutes * MINUTE as u64)));
    let mut stream = started(&late(1));
    stream.push(&at(&[0, MINUTE]))?;
    assert_eq!(stream.advance(START + 2 * MINUTE)?.num_rows(), 2);
    let state = stream.state()?;
    refused!(started(&late(0)).merge(&state), InvalidState, "another question");
    let mut longer = late(10).load([&state])?;
    longer.advance(START + 5 * MINUTE)?;
    longer.push(&at(&[0, MINUTE]))?;
    assert_eq!(integers(&longer.advance(START + 5 * MINUTE)?, "n"), [2]);
    assert_eq!(longer.dropped_rows(), 1);
    Ok(())
}

#[test]
fn windows_of_one_row_take_few_bytes_of_checkpoint_in_any_order() -> keyfold::Result<()> {
    let (rng, mut minutes) = (&mut Rng::with_seed(1), Vec::from_iter(0..5000));
    rng.shuffle(&mut minutes);
    let mut stream = started(&by_minute(Panes::new().with_allowed_lateness(ms(YEAR as u64))));
    let (mut sink, mut expected) = (Sink::new(), Sink::new());
    let times = Vec::from_iter(minutes.iter().chain(&minutes[..900]).map(|minute| minute * MINUTE));
    for (some, step) in times.chunks(37).zip(0..) {
        stream.push(&at(some))?;
        sink_into(&mut sink, &stream.advance(START + step * 20 * MINUTE)?);
    }
    let state = stream.state()?;
    assert!(state.as_bytes().len() < 100 * minutes.len());
    sink_into(&mut sink, &Aggregator::load([state])?.finish()?);
    sink_into(&mut expected, &run(&question(FixedWindows::of(ms(MINUTE as u64))), &[at(&times)])?);
    assert!(sink == expected);
    Ok(())
}
