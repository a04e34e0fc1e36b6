//! State that opens without its question, and questions as data.

use keyfold::arrow::array::{Int32Builder, MapBuilder, StringBuilder, StructArray};
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::{DataType, TimeUnit};
use keyfold::combine::fold;
use keyfold::prelude::*;
use keyfold::window::Weekday;

use crate::foreign_state::in_first_format;
use crate::state::{analyst, fixture_path, fixtures, rows};
use crate::support::*;

fn sorted_answer(running: &mut Aggregator) -> keyfold::Result<String> {
    running.ask(&running.question().sorted()).map(|answer| format!("{answer:#.9}"))
}

#[test]
fn files_of_every_version_load_alone_and_together() -> keyfold::Result<()> {
    let saved = rows().slice(0, 1000);
    for (name, question) in fixtures() {
        let [first, second, third] = [1, 2, 3].map(|version| fixture_path(version, name));
        let alone = [&first, &second, &third].map(|path| vec![path]);
        for paths in alone.into_iter().chain([vec![&first, &second], vec![&third, &second, &first]])
        {
            let mut loaded = if name == "custom" {
                refused!(Aggregator::load(&paths), InvalidArgument, "\"a0\"", "with_combiner");
                let sum = fold(0, |sum, i: i64| sum + i, |a, b| a + b);
                GroupBy::of_saved(paths[0])?.with_combiner("a0", sum)?.load(&paths)?
            } else {
                Aggregator::load(&paths)?
            };
            loaded.push(&rows().slice(1000, 500))?;
            let batches =
                [vec![saved.clone(); paths.len()], vec![rows().slice(1000, 500)]].concat();
            assert_eq!(
                sorted_answer(&mut loaded)?,
                format!("{:#.9}", run(&question, &batches)?),
                "{paths:?}"
            );
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "time-zones"), ignore = "it names a zone")]
fn the_text_of_format_1_is_read_whatever_its_names_and_types() -> keyfold::Result<()> {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    maps.append(true)?;
    let zoned = DataType::Timestamp(TimeUnit::Microsecond, Some("Asia/Tokyo".into()));
    let item = std::sync::Arc::new(keyfold::arrow::datatypes::Field::new_list_field(
        DataType::Int64,
        true,
    ));
    let nested = StructArray::try_from(vec![
        ("it's, (odd)", cast(&ints([1]), &DataType::FixedSizeList(item.clone(), 1))?),
        ("", cast(&ints([2]), &DataType::LargeList(item))?),
    ])?;
    let batch = table([
        ("a'); 'b' = count(", array(nested)),
        (" where ", array(maps.finish())),
        ("t", cast(&ints([7_000]), &zoned)?),
        ("day", cast(&times([7]), &DataType::Date32)?),
        (" by ", cast(&ints([1]), &DataType::Boolean)?),
    ]);
    let keyed = GroupBy::new(["a'); 'b' = count(", " where "])
        .aggregate("'; '", Agg::last("t").filter(" by ").order_by_descending("day").order_by("t"));
    for question in [
        keyed.clone().window("t", CalendarWindows::weeks(2).with_start_day(Weekday::Sun)),
        keyed.clone().window("t", CalendarWindows::days(1).with_time_zone("UTC")),
        keyed.window("day", CalendarWindows::years(1)),
    ] {
        let mut running = question.start(batch.schema())?;
        running.push(&batch)?;
        let mut loaded = Aggregator::load([in_first_format(&running.state()?, |text| text)])?;
        assert_eq!(
            serde_json::to_value(loaded.question()).unwrap(),
            serde_json::to_value(&question).unwrap()
        );
        assert_eq!(sorted_answer(&mut loaded)?, sorted_answer(&mut running)?);
        let unclear = in_first_format(&running.state()?, |text| text + " and more");
        refused!(Aggregator::load([unclear]), InvalidState, "format 1", "merge it");
    }
    Ok(())
}

#[test]
fn loading_names_the_file_that_is_refused() {
    let (sum, top) = (fixture_path(2, "sum"), fixture_path(1, "top"));
    refused!(Aggregator::load([&sum, &top, &sum]), InvalidState, "v1-top", "another question");
    refused!(Aggregator::load([&sum, &"Cargo.toml".into(), &sum]), InvalidState, "Cargo.toml");
    refused!(Aggregator::load(["absent"]), Io, "absent");
    refused!(Aggregator::load([""; 0]), InvalidArgument, "no state");
    refused!(
        GroupBy::of_saved(sum)
            .unwrap()
            .with_combiner("a0", fold(0, |sum, i: i64| sum + i, |a, b| a + b)),
        InvalidArgument,
        "a0"
    );
}

#[test]
fn rows_after_a_load_follow_the_last_source() -> keyfold::Result<()> {
    let question = GroupBy::all().aggregate("all", Agg::to_list("v"));
    let state = |source: u32| {
        let batch = table([("v", ints([i64::from(source)]))]);
        let mut running = question.clone().with_source(source).start(batch.schema())?;
        running.push(&batch).and_then(|()| running.state())
    };
    let mut loaded = Aggregator::load([state(5)?, state(3)?, state(8)?])?;
    loaded.push(&table([("v", ints([0]))]))?;
    assert_eq!(loaded.to_string(), "groups by (); 'all' = to_list('v')");
    assert_eq!(shown(&loaded.finish()?), "[3 5 8 0]");
    Ok(())
}

#[test]
fn a_question_survives_serde() -> keyfold::Result<()> {
    let shaped = analyst()
        .having(col("b").le(f64::NAN) | col("b").gt(-1e300))
        .order_by_descending("b")
        .limit(1);
    let cube = GroupBy::cube(["k", "b"]).aggregate(
        "n",
        Agg::count().filter_by(col("t").ge(chrono::NaiveDate::from_ymd_opt(1969, 12, 30).unwrap())),
    );
    let plain =
        fixtures().into_iter().filter(|(name, _)| *name != "custom").map(|(_, question)| question);
    for question in plain.chain([shaped, cube]) {
        let text = serde_json::to_string(&question).unwrap();
        let read: GroupBy = serde_json::from_str(&text).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), text);
        assert_eq!(ask(&read, &[rows()]), ask(&question, &[rows()]));
    }
    Ok(())
}

#[test]
fn data_that_is_no_question_is_refused() {
    let aggregate = |body: &str| format!(r#"{{"aggregates": [{{"name": "n", {body}}}]}}"#);
    for (text, words) in [
        (aggregate(r#""function": "sum""#), "other columns"),
        (aggregate(r#""function": "corr", "columns": ["x"]"#), "other columns"),
        (aggregate(r#""function": "approx_quantile", "columns": ["x"]"#), "another parameter"),
        (aggregate(r#""function": "avg""#), "no aggregate"),
        (aggregate(r#""fucntion": "sum""#), "unknown field"),
        (
            r#"{"where": {"value": ["x", "<", {"amount": ["number", "1e9"]}]}}"#.to_owned(),
            "not a number",
        ),
        (r#"{"where": {"value": ["s", "<", {"amount": ["text", "1"]}]}}"#.to_owned(), "amounts"),
    ] {
        let error = serde_json::from_str::<GroupBy>(&text).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let empty: GroupBy = serde_json::from_str(r#"{"where": {"not": {"any": []}}}"#).unwrap();
    refused!(run(&empty, &[rows()]), InvalidArgument, "no parts");
}

#[test]
fn a_sketch_is_the_same_whether_its_registers_were_saved_whole_or_as_a_list() -> keyfold::Result<()>
{
    let question = GroupBy::all().aggregate("n", Agg::approx_count_distinct("v"));
    let [few, some, many] =
        [0..100, 50..2_000, 0..30_000].map(|values| table([("v", ints(values))]));
    for batches in [[&some, &few], [&few, &some], [&some, &some], [&some, &many], [&many, &some]] {
        let batches = batches.map(Clone::clone);
        assert_eq!(shown(&merged(&question, &batches)?), ask(&question, &batches));
    }
    Ok(())
}
