//! Saved state, and the memory limit.
//!
//! The files in `tests/fixtures` are a promise: they are never rewritten, and every release must
//! open them. `KEYFOLD_WRITE_FIXTURES=1` writes only those that are missing.

use std::path::PathBuf;

use fastrand::Rng;
use keyfold::arrow::array::RecordBatch;
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::DataType;
use keyfold::combine::fold;
use keyfold::prelude::*;

use crate::foreign_state::rewritten;
use crate::support::*;

pub fn rows() -> RecordBatch {
    let numbers = || (0..1500_i64).map(|n| (n % 11 > 0).then_some(n * n % 1009 - 300));
    let as_type = |data_type| cast(&ints(numbers()), &data_type).unwrap();
    let extremes = [f64::MAX, f64::MAX, 1e-300, 0.1, 1e40, -f64::MAX, -f64::MAX];
    table([
        ("k", texts((0..1500).map(|n| ["a", "b", "a", "a", "a", "a"][n % 6]))),
        ("t", times((0..1500).map(|n| (n / 100 * 7 + n % 3 - 40) * 43_200_000))),
        ("i", ints(numbers())),
        ("u", as_type(DataType::UInt16)),
        ("d", as_type(DataType::Decimal128(9, 2))),
        ("w", as_type(DataType::Decimal256(50, 2))),
        ("s", as_type(DataType::Utf8)),
        ("b", as_type(DataType::Boolean)),
        ("n", ints(0..1500)),
        ("x", floats((0..1500).map(|n| (n % 16) as f64 / 4.0))),
        ("e", floats((0..1500).map(|n| extremes[n % 7]))),
    ])
}

pub fn fixtures() -> Vec<(&'static str, GroupBy)> {
    let with = |aggregates: Vec<Agg>| {
        (0..).zip(aggregates).fold(GroupBy::new(["k"]), |question, (n, agg)| {
            question.aggregate(format!("a{n}"), agg)
        })
    };
    let day = ms(86_400_000);
    vec![
        ("count", with(vec![Agg::count(), Agg::count_of("i").filter("b")])),
        (
            "sum",
            with(
                ["i", "u", "d", "w", "x"]
                    .map(Agg::sum)
                    .into_iter()
                    .chain([Agg::sum("i").wrapping()])
                    .collect(),
            ),
        ),
        ("mean", with(["i", "d", "x", "b", "t"].map(Agg::mean).to_vec())),
        ("exact", with(vec![Agg::sum("e").exact(), Agg::mean("e").exact()])),
        (
            "extremes",
            with(vec![Agg::min("i"), Agg::max("s"), Agg::max("d"), Agg::any("b"), Agg::all("b")]),
        ),
        (
            "moments",
            with(vec![
                Agg::variance("x"),
                Agg::stddev("x").population(),
                Agg::covariance("x", "i"),
                Agg::corr("x", "i"),
            ]),
        ),
        (
            "quantiles",
            with(vec![
                Agg::median("u"),
                Agg::quantiles("u", [0.1, 0.9]),
                Agg::approx_quantile("i", 0.3),
            ]),
        ),
        ("top", with(vec![Agg::top("i", 3), Agg::bottom("s", 2)])),
        (
            "picks",
            with(vec![
                Agg::first("s"),
                Agg::last("i").order_by_descending("s"),
                Agg::min_by("s", "i"),
                Agg::max_by("i", "x"),
                Agg::latest("s", "t"),
            ]),
        ),
        ("to_list", with(vec![Agg::to_list("u").order_by("b")])),
        (
            "distinct",
            with(vec![
                Agg::count_distinct("i"),
                Agg::count_distinct("s"),
                Agg::approx_count_distinct("n"),
            ]),
        ),
        (
            "custom",
            with(vec![
                Agg::custom(["i"], fold(0, |sum, i: i64| sum + i, |a, b| a + b)).state_name("sum"),
            ]),
        ),
        ("fixed", count_by_key().window("t", FixedWindows::of(3 * day).with_offset(day))),
        ("sliding", count_by_key().window("t", SlidingWindows::of(5 * day).every(2 * day))),
        ("sessions", count_by_key().window("t", Sessions::with_gap_duration(day))),
        (
            "calendar",
            count_by_key()
                .window("t", CalendarWindows::months(1).with_time_zone("-05:00").assume_utc()),
        ),
    ]
}

pub fn fixture_path(version: u32, name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "fixtures", &format!("v{version}-{name}.keyfold")].iter().collect()
}

/// What format 2 added.
pub fn analyst() -> GroupBy {
    let all = [
        Agg::mean_of(col("x").gt(0.1) | col("s").is_in(["a", "b"])),
        Agg::weighted_mean("i", "b"),
        Agg::mode("s").filter_by(col("i").lt(col("x"))),
        Agg::histogram("i", [0, 10]),
        Agg::median("s").interpolate(false),
        Agg::concat("s", ",").order_by("i"),
        Agg::top_by("s", "i", 2).and_columns(["t"]),
        Agg::last("i").skip_nulls(false),
    ];
    let question = GroupBy::new(["k"]).filter(!col("t").is_null() & col("u").ne(3));
    all.into_iter().zip('a'..).fold(question, |question, (agg, name)| question.aggregate(name, agg))
}

#[test]
fn files_of_every_version_open_and_resume() -> keyfold::Result<()> {
    const VERSION: u32 = 3;
    let (saved, rest) = (rows().slice(0, 1000), rows().slice(1000, 500));
    let all =
        (1..=VERSION).flat_map(|version| fixtures().into_iter().map(move |each| (version, each)));
    for (version, (name, question)) in
        all.chain([2, 3].map(|version| (version, ("analyst", analyst()))))
    {
        let (start, path) =
            (|| question.clone().sorted().start(saved.schema()), fixture_path(version, name));
        if std::env::var_os("KEYFOLD_WRITE_FIXTURES").is_some() && version == VERSION {
            let mut running = start()?;
            running.push(&saved).and_then(|()| running.save(&path))?;
        }
        let mut resumed = start()?;
        resumed.merge_file(path).and_then(|()| resumed.push(&rest))?;
        let (resumed, whole) = (resumed.finish()?, run(&question, &[rows()])?);
        match name {
            "moments" => assert_eq!(format!("{resumed:.9}"), format!("{whole:.9}")),
            _ => assert_eq!(shown(&resumed), shown(&whole), "{name}"),
        }
    }
    Ok(())
}

/// `KEYFOLD_FUZZ_ROUNDS` makes the tests that garble bytes run longer.
pub fn rounds(default: u64) -> impl Iterator<Item = Rng> {
    (0..std::env::var("KEYFOLD_FUZZ_ROUNDS").map_or(default, |rounds| rounds.parse().unwrap()))
        .map(Rng::with_seed)
}

pub fn garble(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (mut bytes, place) = (bytes.to_vec(), rng.usize(..bytes.len().max(1)));
    match rng.u8(..4) {
        _ if bytes.is_empty() => bytes.push(rng.u8(..)),
        0 => bytes.truncate(place),
        1 => bytes[place] ^= 1 << rng.u8(..8),
        2 => bytes.insert(place, rng.u8(..)),
        _ => drop(bytes.splice(place..=place, [0x7f, 0xff, 0xff, 0xff, 0xff])),
    }
    bytes
}

#[test]
fn garbled_state_is_refused() {
    for (name, _) in fixtures() {
        for version in 1..=3 {
            let bytes = std::fs::read(fixture_path(version, name)).unwrap();
            for garbled in rounds(100)
                .map(|mut rng| garble(&bytes, &mut rng))
                .filter(|garbled| *garbled != bytes)
            {
                refused!(State::from_bytes(garbled), InvalidState);
            }
        }
    }
}

#[test]
fn refused_state_names_the_cause_and_changes_nothing() -> keyfold::Result<()> {
    let (bytes, folder) =
        (std::fs::read(fixture_path(1, "fixed")).unwrap(), tempfile::tempdir().unwrap());
    let mut running = count_by_key().sorted().start(rows().schema())?;
    running.push(&rows())?;
    let mut merge = |change: &dyn Fn(&mut Vec<u8>)| {
        let (mut bytes, path) = (bytes.clone(), folder.path().join("state"));
        change(&mut bytes);
        std::fs::write(&path, bytes).unwrap();
        running.merge_file(path)
    };
    refused!(merge(&|_| {}), InvalidState, "another question", "fixed(");
    refused!(merge(&|bytes| bytes.truncate(300)), InvalidState, "truncated");
    refused!(merge(&|bytes| bytes[600] ^= 1), InvalidState, "checksum");
    refused!(
        merge(&|bytes| *bytes.iter_mut().nth_back(19).unwrap() = 4),
        InvalidState,
        "version 4",
        "newer"
    );
    refused!(running.merge_file(folder.path().join("absent")), Io, "absent");
    refused!(running.save(folder.path().join("absent/state")), Io, "absent");
    assert_eq!(shown(&running.finish()?), "a 1250; b 250");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    Ok(())
}

#[test]
fn partitions_follow_the_documented_hash() -> keyfold::Result<()> {
    let keys = table([("k", texts(["UA"])), ("n", ints([7])), ("none", ints([None]))]);
    let mut running = GroupBy::new(["k", "n", "none"]).start(keys.schema())?;
    running.push(&keys)?;
    let bytes = [&[1][..], &2_u64.to_le_bytes(), b"UA", &[1], &7_i64.to_le_bytes(), &[0]].concat();
    let filled = running
        .state_partitions(1000)?
        .iter()
        .position(|state| !state.to_batches().unwrap().is_empty());
    assert_eq!(filled, Some((xxhash_rust::xxh3::xxh3_64(&bytes) % 1000) as usize));
    refused!(running.state_partitions(0), InvalidArgument);
    Ok(())
}

#[test]
fn pieces_are_capped_and_spread_keys_go_where_their_source_says() -> keyfold::Result<()> {
    let keys = table([("k", ints(0..20_000))]);
    let pieces = |source: u32| {
        let hot = |key: &Row| if key.get("k") == Some(&0.into()) { 3 } else { 1 };
        let mut running =
            count_by_key().with_hot_keys(hot).with_source(source).start(keys.schema())?;
        running.push(&keys)?;
        running.into_state_pieces(4, 20_000)?.collect::<keyfold::Result<Vec<_>>>()
    };
    let (mut all, mut homes) =
        (count_by_key().start(keys.schema())?, std::collections::BTreeSet::new());
    for piece in (1..=6).flat_map(|source| pieces(source).unwrap()) {
        assert!(piece.state().as_bytes().len() < 20_000);
        homes.extend(piece.is_spread().then(|| piece.partition()));
        all.merge(piece.state())?;
    }
    let counts = all.finish()?.to_rows()?;
    assert!(
        homes.len() == 3
            && counts.len() == 20_000
            && counts.iter().all(|row| row.get("rows") == Some(&6.into()))
    );
    Ok(())
}

#[test]
fn pieces_have_the_groups_that_a_limit_on_counts_would_drop() -> keyfold::Result<()> {
    let rows = table([("k", ints((0..300_000).map(|row| (row * 7919 % 290_000) << 40)))]);
    let question = count_by_key().order_by_descending("rows").limit(1);
    let mut sender = question.start(rows.schema())?;
    sender.push(&rows)?;
    let mut receiver = question.start(rows.schema())?;
    for piece in sender.into_state_pieces(1, 1 << 20)? {
        receiver.merge(piece?.state())?;
    }
    assert_eq!(shown(&receiver.ask(&GroupBy::all().aggregate("rows", Agg::count()))?), "300000");
    Ok(())
}

#[test]
fn a_limit_refuses_what_it_cannot_hold_or_spill() {
    struct Unsaved;
    impl CombineFn<i64> for Unsaved {
        type Acc = ();
        type Out = bool;
        fn create(&self) {}
        fn add(&self, (): &mut (), _: i64) -> keyfold::Result<()> {
            Ok(())
        }
        fn merge(&self, (): &mut (), (): ()) -> keyfold::Result<()> {
            Ok(())
        }
        fn extract(&self, (): ()) -> keyfold::Result<bool> {
            Ok(true)
        }
    }
    let limited = || RunOptions::new().with_memory_limit(1 << 20);
    let rows = [table([("k", texts(vec!["big"; 200_000])), ("v", ints(0..200_000))])];
    refused!(
        run(
            &GroupBy::new(["k"]).aggregate("all", Agg::to_list("v")).with_options(limited()),
            &rows
        ),
        MemoryLimit,
        "\"big\""
    );
    refused!(
        run(&GroupBy::new(["v"]).with_options(limited().with_spill_dir("/no/such/folder")), &rows),
        Io,
        "/no/such/folder"
    );
    let unsaved = GroupBy::all().aggregate("x", Agg::custom(["v"], Unsaved));
    refused!(
        run(&unsaved.clone().with_options(limited()), &rows),
        InvalidArgument,
        "accumulator_coder"
    );
    let mut running = unsaved.start(rows[0].schema()).unwrap();
    running.push(&rows[0]).unwrap();
    refused!(running.state(), InvalidArgument, "Unsaved");
    refused!(running.snapshot(), InvalidArgument, "Unsaved");
    assert_eq!(shown(&running.finish().unwrap()), "true");
}

#[test]
fn pieces_keep_their_order_in_any_source() -> keyfold::Result<()> {
    let batch = table([("t", times([6, 1, 6])), ("v", texts(["x", "y", "z"]))]);
    let question = GroupBy::all()
        .window("t", SlidingWindows::of(ms(10)).every(ms(5)))
        .aggregate("all", Agg::to_list("v"))
        .sorted();
    let start = |source| question.clone().with_source(source).start(batch.schema());
    let (mut sender, mut same, mut other) = (start(0)?, start(0)?, start(1)?);
    sender.push(&batch)?;
    for piece in sender.into_state_pieces(1, 0)? {
        let piece = piece?;
        let old = rewritten(piece.state(), |_, metadata| {
            metadata.extend(
                [("keyfold.version", "2"), ("keyfold.piece", "true")]
                    .map(|(key, value)| (key.into(), value.into())),
            );
        });
        refused!(start(0)?.merge(&old), InvalidState, "another source");
        same.merge(piece.state()).and(other.merge(piece.state()))?;
    }
    for receiver in [same, other] {
        assert_eq!(shown(&receiver.finish()?), "-5 5 [y]; 0 10 [x y z]; 5 15 [x z]");
    }
    Ok(())
}

#[test]
fn a_snapshot_that_overflows_loses_nothing() -> keyfold::Result<()> {
    let question = GroupBy::all().aggregate("sum", Agg::sum("v"));
    for question in [question.clone(), question.sorted()] {
        let batch = table([("v", ints([i64::MAX, 1]))]);
        let mut running = question.start(batch.schema())?;
        running.push(&batch)?;
        refused!(running.snapshot(), Overflow);
        running.push(&table([("v", ints([-1]))]))?;
        assert_eq!(shown(&running.finish()?), i64::MAX.to_string());
    }
    Ok(())
}

#[test]
fn state_comes_in_batches_that_a_reader_with_a_limit_can_hold() -> keyfold::Result<()> {
    let batch = table([("k", ints((0..600_000).map(|n| n % 100))), ("v", ints(0..600_000))]);
    let question = GroupBy::new(["k"]).aggregate("median", Agg::median("v"));
    let mut running =
        question.with_options(RunOptions::new().with_threads(1)).start(batch.schema())?;
    running.push(&batch)?;
    assert!(running.state()?.to_batches()?.len() > 2);
    Ok(())
}

#[test]
fn a_session_stays_whole_when_a_limit_splits_its_state() -> keyfold::Result<()> {
    let batch = table([("t", times((0..40_000).map(|n| 9 * n)))]);
    let question = GroupBy::all()
        .window("t", Sessions::with_gap_duration(ms(10)))
        .aggregate("rows", Agg::count());
    let limited = RunOptions::new().with_threads(1).with_memory_limit(1 << 20);
    let mut reader = question.clone().with_options(limited).start(batch.schema())?;
    let mut writer = question.start(batch.schema())?;
    writer.push(&batch)?;
    reader.merge(&writer.state()?)?;
    let answer = reader.finish()?;
    assert!(answer.report().spilled_bytes() > 0);
    assert_eq!(shown(&answer), "0 360001 40000");
    Ok(())
}
