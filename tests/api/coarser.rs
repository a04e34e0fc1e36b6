//! Rollups and `ask` give what asking the rows would.

use fastrand::Rng;
use keyfold::Condition;
use keyfold::arrow::array::{BooleanArray, RecordBatch};
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::DataType;
use keyfold::combine::fold;
use keyfold::prelude::*;
use keyfold::window::WindowFn;

use crate::shrinking::{at_most, check_seeds, show};
use crate::support::*;

const HOUR: u64 = 3_600_000;
const KEYS: [&str; 4] = ["a", "b", "c", "d"];

fn random_rows(rng: &mut Rng, rows: usize) -> RecordBatch {
    let mut numbers = |most: i64| {
        let (most, holes) = (rng.i64(1..=most), rng.choice([0, 1, 7]).unwrap());
        Vec::from_iter(
            (0..rows).map(|_| (rng.u8(..8) >= holes).then(|| rng.i64(..).rem_euclid(most))),
        )
    };
    let as_type = |numbers: Vec<_>, data_type| cast(&ints(numbers), &data_type).unwrap();
    let flags = BooleanArray::from_iter(numbers(2).into_iter().map(|n| n.map(|n| n > 0)));
    // Across a change of New York's clocks.
    let minutes =
        numbers(90 * 24 * 60).into_iter().map(|n| 1_362_000_000_000 + 60_000 * n.unwrap_or(0));
    table([
        ("t", times(minutes)),
        ("a", ints(numbers(400))),
        ("b", as_type(numbers(9), DataType::Utf8View)),
        ("c", array(flags)),
        ("d", as_type(numbers(3), DataType::Decimal128(9, 2))),
        ("i", ints(numbers(1000))),
        ("x", as_type(numbers(50), DataType::Float64)),
        ("s", as_type(numbers(70), DataType::Utf8)),
        ("w", as_type(numbers(70), DataType::Decimal128(9, 2))),
    ])
}

/// Each saved aggregate comes first, and then the others that it determines.
fn families() -> Vec<Vec<Agg>> {
    let picked = |agg: Agg| agg.filter_by(col("x").gt(3));
    let from_mean = |column| vec![Agg::mean(column), Agg::sum(column), Agg::count_of(column)];
    vec![
        vec![Agg::count()],
        from_mean("i"),
        from_mean("w"),
        from_mean("x").into_iter().map(picked).collect(),
        vec![Agg::mean("x").exact(), Agg::sum("x").exact(), Agg::sum("x"), Agg::mean("x")],
        vec![Agg::sum("i"), Agg::sum("i").wrapping()],
        vec![Agg::variance("x"), Agg::stddev("x"), Agg::variance("x").population()],
        vec![Agg::stddev("w"), Agg::variance("w")],
        vec![
            Agg::median("i"),
            Agg::quantiles("i", [0.1, 1.0]),
            Agg::quantile("i", 0.3).interpolate(false),
        ],
        vec![Agg::median("s").interpolate(false), Agg::quantile("s", 0.9).interpolate(false)],
        vec![Agg::approx_quantile("i", 0.5), Agg::approx_quantile("i", 0.99)],
        vec![Agg::top("s", 4), Agg::top("s", 2), Agg::top("s", 0)],
        vec![Agg::bottom_by("s", "i", 3), Agg::bottom_by("s", "i", 1)],
        vec![Agg::count_distinct("s")],
        vec![Agg::approx_count_distinct("i")],
        vec![Agg::mode("x")],
        vec![Agg::mode("s")],
        vec![Agg::histogram("i", [5, 50])],
        vec![Agg::first("s").skip_nulls(false)],
        vec![picked(Agg::max_by("s", "x"))],
        vec![Agg::to_list("i").order_by("b")],
        vec![Agg::concat("s", "-")],
        vec![Agg::custom(["i"], fold(0, |sum, i: i64| sum + i, |a, b| a + b))],
    ]
}

/// Families of windows, in each of which the first determines the rest.
fn windows() -> Vec<Vec<WindowFn>> {
    let hours = |count| ms(count * HOUR);
    let (fixed, none) = (|size| FixedWindows::of(hours(size)), || WindowFn::Global);
    let sliding = |size, period| SlidingWindows::of(hours(size)).every(hours(period));
    let local = |windows: CalendarWindows| windows.with_time_zone(LOCAL_ZONE).assume_utc().into();
    let sessions = |gap| Sessions::with_gap_duration(hours(gap)).into();
    vec![
        vec![none()],
        vec![
            fixed(1).into(),
            fixed(6).with_offset(hours(5)).into(),
            local(CalendarWindows::days(1)),
            none(),
        ],
        vec![
            fixed(24).into(),
            sliding(168, 24).into(),
            sliding(72, 48).into(),
            sliding(24, 96).into(),
        ],
        vec![
            local(CalendarWindows::days(1)),
            local(CalendarWindows::weeks(1)),
            local(CalendarWindows::months(1)),
        ],
        vec![
            CalendarWindows::days(1).into(),
            sliding(168, 24).into(),
            CalendarWindows::years(1).into(),
        ],
        vec![sliding(60, 24).into(), fixed(48).into(), none()],
        vec![sliding(5, 24).into(), sliding(5, 48).with_offset(hours(24)).into()],
        vec![sessions(2), sessions(6), none()],
    ]
}

/// What a question has beside its keys.
#[derive(Debug)]
struct Rest {
    window: WindowFn,
    aggregates: Vec<Agg>,
    filters: Vec<Condition>,
}

impl Rest {
    fn after(&self, keys: GroupBy) -> GroupBy {
        let question = self.filters.iter().cloned().fold(keys, GroupBy::filter);
        let named = self.aggregates.iter().cloned().zip('A'..);
        named.fold(question.window("t", self.window.clone()).sorted(), |all, (agg, name)| {
            all.aggregate(name, agg)
        })
    }
}

/// Variances depend on the order of their rows in the last bits.
fn lines(answer: &Answer, is_wanted: impl Fn(&Row) -> bool, skipped: &[&str]) -> Vec<String> {
    let cell = |(_, value): (&str, &Value)| match value {
        Value::Float(float) => format!("{:.5e} ", (float * 1.000_000_123 + 0.1) as f32),
        other => format!("{other:?} "),
    };
    let line =
        |row: &Row| row.iter().filter(|(name, _)| !skipped.contains(name)).map(cell).collect();
    answer.to_rows().unwrap().iter().filter(|row| is_wanted(row)).map(line).collect()
}

fn all_lines(answer: &Answer) -> Vec<String> {
    lines(answer, |_| true, &[])
}

fn check(seed: u64) -> keyfold::Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let count = at_most(if seed.is_multiple_of(50) { 40_000 } else { rng.usize(..300) });
    let rows = random_rows(rng, count);
    let mut keys = KEYS.to_vec();
    rng.shuffle(&mut keys);
    keys.truncate(rng.usize(..=4));
    let (windows, families) = (rng.choice(windows()).unwrap(), rng.choose_multiple(families(), 4));
    let fine = Rest {
        window: windows[0].clone(),
        aggregates: families.iter().map(|family| family[0].clone()).collect(),
        filters: Vec::from_iter(rng.bool().then(|| col("i").ne(2))),
    };
    let mut coarse = Rest {
        window: rng.choice(windows).unwrap(),
        aggregates: rng.choose_multiple(families.concat(), 5),
        filters: fine.filters.clone(),
    };
    rng.shuffle(&mut coarse.aggregates);
    coarse
        .filters
        .extend((keys.contains(&"b") && rng.bool()).then(|| col("b").lt("3") | col("b").is_null()));

    show(|| format!("{fine:?} by {keys:?}, then {coarse:?}, of {rows:?}"));
    let mut ends = [0, rng.usize(..=count), rng.usize(..=count), count];
    ends.sort_unstable();
    let state = |ends: &[usize]| {
        let mut part = fine.after(GroupBy::new(keys.clone())).start(rows.schema())?;
        part.push(&rows.slice(ends[0], ends[1] - ends[0])).and_then(|()| part.state())
    };
    let states = ends.windows(2).map(state).collect::<keyfold::Result<Vec<_>>>()?;
    let options = RunOptions::new().with_threads(rng.usize(1..4));
    let options = if rng.u8(..4) == 0 { options.with_memory_limit(16 << 20) } else { options };
    let mut loaded =
        fine.after(GroupBy::new(keys.clone())).with_options(options.clone()).load(&states)?;

    let fewer = Vec::from_iter(keys.iter().rev().copied().filter(|_| rng.u8(..4) > 0));
    let direct = |question: GroupBy| question.run(rows.schema(), std::slice::from_ref(&rows));
    let plain = coarse.after(GroupBy::new(fewer.clone()));
    assert_eq!(
        all_lines(&loaded.ask(&plain)?),
        all_lines(&direct(plain)?),
        "seed {seed}: {coarse:?}"
    );

    let cube = coarse.after(GroupBy::cube(fewer.clone())).with_options(options);
    let answer = loaded.ask(&cube)?;
    assert_eq!(all_lines(&answer), all_lines(&direct(cube)?), "seed {seed}");
    for number in 0..1_i64 << fewer.len() {
        let is_left_out = |key: &&str| {
            fewer.iter().rev().zip(0..).any(|(own, bit)| own == key && number >> bit & 1 == 1)
        };
        let (mut left_out, kept): (Vec<_>, Vec<_>) = fewer.iter().copied().partition(is_left_out);
        let is_of_set = |row: &Row| {
            let is_of_set = row.get("grouping") == Some(&number.into());
            assert!(
                !is_of_set
                    || fewer
                        .iter()
                        .all(|key| !is_left_out(key) || row.get(key) == Some(&Value::Null))
            );
            is_of_set
        };
        left_out.push("grouping");
        let alone = direct(coarse.after(GroupBy::new(kept)))?;
        assert_eq!(
            lines(&answer, is_of_set, &left_out),
            all_lines(&alone),
            "seed {seed}, set {number}"
        );
    }
    assert_eq!(
        all_lines(&loaded.finish()?),
        all_lines(&direct(fine.after(GroupBy::new(keys)))?),
        "seed {seed}"
    );
    Ok(())
}

#[test]
fn coarser_answers_are_those_of_the_rows() {
    let seeds = std::env::var("KEYFOLD_ASK_SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    check_seeds(1..=seeds, |seed| {
        check(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}"))
    });
}

fn sales() -> RecordBatch {
    table([
        ("a", ints([Some(1), Some(1), None])),
        ("b", texts(["x", "y", "x"])),
        ("v", ints([1, 2, 4])),
    ])
}

fn summed(keys: GroupBy) -> GroupBy {
    keys.aggregate("sum", Agg::sum("v"))
}

#[test]
fn grouping_tells_a_left_out_key_from_a_null_one() {
    assert_eq!(
        ask(&summed(GroupBy::rollup(["a", "b"])), &[sales()]),
        "1 x 0 1; 1 y 0 2; 1 null 1 3; null x 0 4; null null 1 4; null null 3 7"
    );
    assert_eq!(
        ask(&summed(GroupBy::grouping_sets([vec!["b"], vec![]])), &[sales()]),
        "x 0 5; y 0 2; null 1 7"
    );
    let greatest = summed(GroupBy::cube(["a", "b"]))
        .having(col("grouping").lt(3))
        .order_by_descending("sum")
        .limit(3);
    assert_eq!(ask(&greatest, &[sales()]), "null x 2 5; null x 0 4; null null 1 4");
    assert_eq!(ask(&summed(GroupBy::rollup(["a"])), &[sales().slice(0, 0)]), "null 1 null");
}

#[test]
fn rollups_that_cannot_be_are_refused_at_the_start() {
    let start = |question: GroupBy| question.start(sales().schema());
    refused!(start(GroupBy::cube(["a"; 13])), TooLarge, "4096", "8192");
    refused!(start(GroupBy::rollup(["a"; 64])), TooLarge, "63");
    refused!(start(GroupBy::rollup(["a", "a"])), DuplicateColumn);
    refused!(start(GroupBy::grouping_sets([["a", "b"], ["b", "a"]])), InvalidArgument, "twice");
    refused!(start(GroupBy::grouping_sets([[""; 0]; 0])), InvalidArgument, "need a set");
    refused!(
        start(GroupBy::rollup(["a"]).aggregate("grouping", Agg::count())),
        DuplicateColumn,
        "grouping"
    );
    refused!(start(GroupBy::rollup(["a"]).order_by("absent")), UnknownColumn, "absent");
}

#[test]
fn a_rollup_saves_its_finest_groups_and_partitions_all_of_them() -> keyfold::Result<()> {
    let question = summed(GroupBy::rollup(["a", "b"])).sorted();
    let (start, whole) = (|| question.start(sales().schema()), ask(&question, &[sales()]));
    let mut running = start()?;
    running.push(&sales())?;
    assert_eq!(shown(&running.snapshot()?), whole);
    assert_eq!(shown(&Aggregator::load([running.state()?])?.finish()?).len(), whole.len());
    summed(GroupBy::new(["a", "b"])).start(sales().schema())?.merge(&running.state()?)?;

    let (parts, mut rows) = (running.state_partitions(3)?, Vec::new());
    for part in &parts {
        let mut apart = start()?;
        apart.merge(part)?;
        refused!(apart.push(&sales()), InvalidArgument, "partitions of a rollup");
        refused!(apart.ask(&GroupBy::all()), InvalidArgument, "partitions of a rollup");
        rows.extend(all_lines(&apart.finish()?));
    }
    refused!(running.merge(&parts[0]), InvalidState, "new aggregator");
    let mut expected = all_lines(&running.finish()?);
    expected.sort();
    rows.sort();
    assert_eq!(rows, expected);
    assert_eq!(shown(&question.load(&parts)?.finish()?), whole);
    Ok(())
}

#[test]
fn what_state_does_not_determine_is_refused_with_what_it_holds() -> keyfold::Result<()> {
    let rows = random_rows(&mut Rng::with_seed(1), 200);
    let hours = |count| ms(count * HOUR);
    let start = |windows: WindowFn| {
        let kept = [
            Agg::approx_quantile("x", 0.5),
            Agg::top("i", 2),
            Agg::mean("x"),
            Agg::sum("i").filter("c"),
        ];
        let rest = Rest { window: windows, aggregates: kept.to_vec(), filters: Vec::new() };
        let mut running = rest.after(GroupBy::new(["a"])).start(rows.schema())?;
        running.push(&rows).map(|()| running)
    };
    let mut running = start(FixedWindows::of(hours(2)).into())?;
    let before = shown(&running.snapshot()?);
    let aggregates = [
        Agg::median("x"),
        Agg::top("i", 3),
        Agg::sum("x").exact(),
        Agg::sum("i"),
        Agg::count_of("i"),
        Agg::sum("absent"),
    ];
    let others = [
        GroupBy::new(["b"]),
        GroupBy::rollup(["a", "b"]),
        GroupBy::all().filter(col("x").gt(1)),
        GroupBy::all().window("a", FixedWindows::of(hours(2))),
        GroupBy::all().window("t", FixedWindows::of(hours(3))),
        GroupBy::all().window("t", FixedWindows::of(hours(4)).with_offset(hours(1))),
        GroupBy::all().window("t", CalendarWindows::days(1).with_time_zone("+05:00").assume_utc()),
        GroupBy::all().window("t", Sessions::with_gap_duration(hours(2))),
    ];
    for question in
        aggregates.map(|agg| GroupBy::all().aggregate("n", agg)).into_iter().chain(others)
    {
        refused!(running.ask(&question), InvalidArgument, "by ('a') in fixed", "top[2]('i')");
    }
    assert_eq!(shown(&running.finish()?), before);

    let holed = SlidingWindows::of(hours(1)).every(hours(2));
    let sessions = |gap| WindowFn::from(Sessions::with_gap_duration(hours(gap)));
    for (saved, asked) in [
        (holed.into(), WindowFn::Global),
        (holed.into(), FixedWindows::of(hours(2)).into()),
        (holed.into(), holed.with_offset(hours(1)).into()),
        (sessions(2), sessions(1)),
        (sessions(2), FixedWindows::of(hours(2)).into()),
        (WindowFn::Global, sessions(2)),
    ] {
        refused!(
            start(saved)?.ask(&GroupBy::all().window("t", asked)),
            InvalidArgument,
            "cannot give"
        );
    }
    Ok(())
}

#[test]
fn every_aggregate_takes_over_the_groups_of_another() -> keyfold::Result<()> {
    let column = |most: i64| ints((0..900).map(move |n: i64| n * n % 97 % most));
    let as_type = |most, data_type| cast(&column(most), &data_type).unwrap();
    let rows = [table([
        ("t", times(0..900)),
        ("b", ints((0..900).map(|n| n % 7))),
        ("i", column(60)),
        ("x", as_type(11, DataType::Float64)),
        ("s", as_type(40, DataType::Utf8)),
        ("w", as_type(30, DataType::Decimal128(9, 2))),
    ])];
    for family in families() {
        let of = |aggregates: &[Agg]| Rest {
            window: WindowFn::Global,
            aggregates: aggregates.to_vec(),
            filters: Vec::new(),
        };
        let mut fine = of(&family[..1]).after(GroupBy::new(["b"])).start(rows[0].schema())?;
        fine.push(&rows[0])?;
        let coarse = of(&family).after(GroupBy::all());
        let direct = all_lines(&run(&coarse, &rows)?);
        assert_eq!(all_lines(&fine.ask(&coarse)?), direct, "{family:?}");
        assert_eq!(
            all_lines(&fine.question().load([fine.state()?])?.ask(&coarse)?),
            direct,
            "{family:?}"
        );
    }
    Ok(())
}

#[test]
fn an_exact_sum_comes_from_the_mean_that_was_kept_exactly() -> keyfold::Result<()> {
    let rows = table([("x", floats([1e100, 3.0, -1e100]))]);
    let means = GroupBy::all()
        .aggregate("plain", Agg::mean("x"))
        .aggregate("exact", Agg::mean("x").exact());
    let total = GroupBy::all().aggregate("total", Agg::sum("x").exact());
    assert_eq!(shown(&Aggregator::load([state_of(&means, &rows)])?.ask(&total)?), "3.0");
    Ok(())
}
