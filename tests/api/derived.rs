//! Answers that state determines though it saved other aggregates or windows.

use keyfold::arrow::array::{ArrayRef, Date32Array, RecordBatch, Scalar};
use keyfold::arrow::datatypes::{DataType, TimeUnit};
use keyfold::prelude::*;

use crate::support::*;

const HOUR: i64 = 3_600_000;
const ZONE: &str = "America/New_York";
/// 2026-03-01 in that zone, a week before its clocks change.
const MARCH: i64 = 1_772_341_200_000;

fn instants(millis: impl IntoIterator<Item = i64>) -> ArrayRef {
    as_type(&ints(millis), &DataType::Timestamp(TimeUnit::Millisecond, Some(ZONE.into())))
}

fn rows() -> RecordBatch {
    table([
        ("k", texts((0..400).map(|n| ["a", "b", "c"][n % 3]))),
        ("u", ints((0..400).map(|n| (n % 11 > 0).then_some(n % 17)))),
        ("t", instants((0..400).map(|n| MARCH + n * HOUR))),
        ("v", ints((0..400).map(|n| (n % 5 > 0 && n % 17 > 0).then_some(n * n % 23)))),
        ("x", floats((0..400).map(|n| f64::from(n % 9) / 4.0))),
    ])
}

fn saved(aggregates: Vec<Agg>) -> Aggregator {
    let daily = GroupBy::new(["k", "u"]).window("t", CalendarWindows::days(1));
    let question = (0..)
        .zip(aggregates)
        .fold(daily, |question, (n, agg)| question.aggregate(format!("a{n}"), agg));
    Aggregator::load([state_of(&question, &rows())]).unwrap()
}

#[test]
#[cfg_attr(not(feature = "time-zones"), ignore = "it names a zone")]
fn aggregates_come_of_others_and_of_keys() {
    let on_key = || col("k").ne("b");
    for (kept, asked) in [
        (
            vec![Agg::sum("v"), Agg::count_of("v")],
            vec![Agg::mean("v"), Agg::mean("v").filter_by(on_key())],
        ),
        (
            vec![Agg::count(), Agg::sum("x").exact()],
            vec![Agg::mean("x"), Agg::count_of("x"), Agg::sum("x")],
        ),
        (vec![Agg::mean("x")], vec![Agg::count(), Agg::count().filter_by(on_key())]),
        (
            vec![Agg::median("v")],
            vec![
                Agg::max("v"),
                Agg::sum("v"),
                Agg::count_of("v"),
                Agg::top("v", 3),
                Agg::mode("v"),
                Agg::count_distinct("v"),
            ],
        ),
        (
            vec![Agg::median("x"), Agg::sum("x")],
            vec![Agg::sum("x").exact(), Agg::histogram("x", [1])],
        ),
        (vec![Agg::count_distinct("v")], vec![Agg::min("v"), Agg::approx_count_distinct("v")]),
        (
            vec![],
            vec![
                Agg::count_distinct("u"),
                Agg::max("k"),
                Agg::count_distinct("u").and_columns(["k"]).filter_by(on_key()),
            ],
        ),
        (
            vec![Agg::to_list("v").filter_by(col("x").gt(1))],
            vec![Agg::to_list("v").filter_by(col("x").gt(1) & col("u").lt(3))],
        ),
    ] {
        let mut state = saved(kept);
        for keys in [GroupBy::rollup(["k"]), GroupBy::new(["u"]).filter(on_key())] {
            let question = (0..)
                .zip(&asked)
                .fold(keys, |question, (n, agg)| question.aggregate(format!("b{n}"), agg.clone()));
            assert_eq!(
                shown(&state.ask(&question.clone().sorted()).unwrap()),
                ask(&question, &[rows()]),
                "{asked:?}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(feature = "time-zones"), ignore = "it names a zone")]
fn what_the_state_does_not_determine_is_refused() {
    for (kept, asked) in [
        (vec![Agg::sum("v"), Agg::count()], Agg::mean("v")),
        (vec![Agg::sum("x")], Agg::sum("x").exact()),
        (vec![Agg::median("v")], Agg::first("v")),
        (vec![Agg::count_distinct("v")], Agg::sum("v")),
        (vec![Agg::count()], Agg::sum("u")),
        (vec![Agg::sum("v")], Agg::sum("v").filter_by(col("x").gt(1))),
        (vec![Agg::sum("v").filter_by(col("k").eq("a"))], Agg::sum("v")),
    ] {
        refused!(
            saved(kept).ask(&GroupBy::all().aggregate("b", asked)),
            InvalidArgument,
            "cannot give"
        );
    }
}

#[test]
#[cfg_attr(not(feature = "time-zones"), ignore = "it names a zone")]
fn a_sliding_week_of_local_days_follows_the_clocks() -> keyfold::Result<()> {
    let weekly = GroupBy::all()
        .window("t", CalendarWindows::days(7).every(1))
        .aggregate("hours", Agg::count())
        .sorted();
    let answer = saved(vec![Agg::count()]).ask(&weekly)?;
    assert_eq!(shown(&answer), ask(&weekly, &[rows()]));
    let hours =
        [24, 48, 72, 96, 120, 144, 168, 167, 167, 167, 167, 167, 167, 167, 168, 168, 161, 137];
    assert_eq!(integers(&answer, "hours")[..hours.len()], hours);
    assert_eq!(integers(&answer, "window_start")[6], MARCH);
    assert_eq!(integers(&answer, "window_end")[7], MARCH + (8 * 24 - 1) * HOUR);

    let mut stream = weekly.clone().with_panes(Panes::new()).start(rows().schema())?;
    let mut panes = Vec::new();
    for start in (0..400).step_by(50) {
        stream.push(&rows().slice(start, 50))?;
        panes.extend(integers(&stream.advance_with_delay(ms(0))?, "hours"));
    }
    assert!(panes.len() > 10);
    panes.extend(integers(&stream.finish()?, "hours"));
    assert_eq!(panes, integers(&answer, "hours"));
    for period in [0, 2] {
        refused!(
            run(&weekly.clone().window("t", CalendarWindows::days(7).every(period)), &[rows()]),
            InvalidArgument,
            "divide"
        );
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "time-zones"), ignore = "it names a zone")]
fn between_keeps_whole_windows() -> keyfold::Result<()> {
    let (mut state, hours) =
        (saved(vec![Agg::count()]), GroupBy::all().aggregate("hours", Agg::count()));
    let at = |hours: i64| Scalar::new(instants([MARCH + hours * HOUR]));
    let day = |of_march: i32| Scalar::new(Date32Array::from(vec![20_512 + of_march]));
    let mut between = |start: keyfold::Term, end: keyfold::Term| {
        state.ask(&hours.clone().between(start, end)).map(|answer| shown(&answer))
    };
    assert_eq!(between(at(24).into(), at(72).into())?, "48");
    assert_eq!(between(day(8).into(), day(10).into())?, "47");
    assert_eq!(between(None::<i64>.into(), day(2).into())?, "24");
    assert_eq!(between(day(90).into(), None::<i64>.into())?, "0");
    refused!(between(at(1).into(), at(72).into()), InvalidArgument, "start", "cuts");
    refused!(between(at(72).into(), at(24).into()), InvalidArgument, "before");
    refused!(between(3.into(), at(24).into()), InvalidArgument, "a number");
    refused!(run(&hours.clone().between(at(0), at(24)), &[rows()]), InvalidArgument, "`ask`");

    let bursts = table([("t", instants([0, 1, 5, 6].map(|hours| MARCH + hours * HOUR)))]);
    let sessions = hours.clone().window("t", Sessions::with_gap_duration(ms(2 * HOUR as u64)));
    let mut state = Aggregator::load([state_of(&sessions, &bursts)])?;
    assert_eq!(shown(&state.ask(&hours.clone().between(at(3), at(8)))?), "2");
    refused!(state.ask(&hours.clone().between(at(0), at(6))), InvalidArgument, "end", "sessions");
    refused!(
        Aggregator::load([state_of(&hours, &bursts)])?.ask(&hours.between(at(0), at(6))),
        InvalidArgument,
        "cannot give"
    );
    Ok(())
}

#[test]
fn a_transparent_newtype_is_its_members_column() -> keyfold::Result<()> {
    #[derive(Clone, Debug, PartialEq, Element)]
    #[element(transparent)]
    struct UserId(u64);
    #[derive(Clone, Debug, PartialEq, Element)]
    #[element(transparent)]
    struct Tagged<T> {
        value: Option<T>,
        #[element(skip)]
        unit: std::marker::PhantomData<u8>,
    }
    let name =
        |value: Option<&str>| Tagged { value: value.map(String::from), unit: Default::default() };
    let visits = [(UserId(7), name(None)), (UserId(7), name(Some("ann")))];
    let all = Pipeline::new().apply(Create::of(visits.clone()))?;
    assert_eq!(all.collect()?, visits);
    assert_eq!(all.get_coder().name(), "KvCoder(UInt64Coder, NullableCoder(StringUtf8Coder))");
    assert_eq!(all.get_coder().parse_bytes(&all.get_coder().to_bytes(&visits[1])?)?, visits[1]);
    let names =
        GroupBy::new(["key"]).filter(col("key").eq(UserId(7))).aggregate("name", Agg::max("value"));
    assert_eq!(
        names.run(all.schema(), &all.to_batches()?)?.rows::<(UserId, Tagged<String>)>()?,
        visits[1..]
    );
    Ok(())
}

#[test]
fn an_array_is_a_fixed_size_list() -> keyfold::Result<()> {
    use keyfold::arrow::datatypes::DataType;

    #[derive(Clone, Debug, PartialEq, Element)]
    struct Point {
        cell: [i16; 2],
        at: [f32; 3],
        names: Option<[String; 1]>,
        none: [bool; 0],
    }
    let point = |x, name: Option<&str>| Point {
        cell: [1, 2],
        at: [x, 0.5, -1.0],
        names: name.map(|name| [name.into()]),
        none: [],
    };
    let points = [point(1.0, None), point(3.0, Some("a")), point(2.0, None)];
    let all = Pipeline::new().apply(Create::of(points.clone()))?;
    assert!(matches!(all.schema().field(1).data_type(), DataType::FixedSizeList(_, 3)));
    let sliced =
        Create::from_batches(all.schema(), [all.to_batches()?[0].slice(1, 2)]).with_type::<Point>();
    assert_eq!(Pipeline::new().apply(sliced)?.collect()?, points[1..]);
    let pairs = all.apply(Map::of(|point: Point| (point.cell, point.at)))?;
    assert_eq!(pairs.apply(Combine::per_key(Max))?.collect()?, [([1, 2], points[1].at)]);
    let coder = default_coder::<[i16; 2]>().unwrap();
    assert_eq!(coder.parse_bytes(&coder.to_bytes(&[3, 4])?)?, [3, 4]);

    let lists = Pipeline::new().apply(Create::of([vec![1_i64, 2], vec![3]]))?;
    let as_arrays = |rows| {
        Create::from_batches(lists.schema(), [lists.to_batches().unwrap()[0].slice(0, rows)])
            .with_type::<[i16; 2]>()
    };
    assert_eq!(Pipeline::new().apply(as_arrays(1))?.collect()?, [[1, 2]]);
    assert!(
        Pipeline::new()
            .apply(as_arrays(2))
            .is_err_and(|error| error.to_string().contains("length 1"))
    );
    Ok(())
}
