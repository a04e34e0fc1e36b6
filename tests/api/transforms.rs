//! Pipelines, their names, and the small transforms.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use keyfold::coder::{MappedCoder, VarIntCoder};
use keyfold::prelude::*;
use keyfold::testing::assert_that;

use crate::support::*;

#[test]
fn transforms_have_beams_names() {
    assert_eq!(Create::of([1]).to_string(), "Create.Values [Create.Values]");
    assert_eq!(
        Create::timestamped([TimestampedValue::of(1, 0)]).get_name(),
        "Create.TimestampedValues"
    );
    assert_eq!(Combine::globally(Sum).get_kind_string(), "Combine.Globally");
    let mut named = Combine::per_key(Sum).with_name("Totals").with_hot_keys(2);
    assert_eq!(
        (named.to_string(), named.get_default_name()),
        ("Totals [Combine.PerKey]".into(), "Combine.PerKey".into())
    );
    named.set_name("Other");
    assert_eq!(named.get_name(), "Other");
}

#[test]
fn a_pipeline_prints_its_steps_and_an_error_names_its_step() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    let parse = || Map::try_of(|text: String| text.parse::<i64>().map_err(keyfold::Error::custom));
    let texts = pipeline.apply(Create::of(["1", "x"]))?;
    texts.apply(parse())?.apply(WithKeys::of(|n: &i64| n % 2 == 0).with_name("Parity"))?;
    refused!(texts.apply(parse())?.collect(), Custom, "step \"Map2\"", "invalid digit");
    let lines = [
        "Create.Values [Create.Values] -> (value: Utf8)",
        "Map [Map] -> (value: Int64)",
        "Parity [WithKeys] -> (key: Boolean, value: Int64)",
        "Map2 [Map] -> (value: Int64)",
    ];
    assert!(pipeline.to_string().lines().eq(lines), "{pipeline}");
    assert_eq!(pipeline.steps()[2].get_input(), [1]);
    Ok(())
}

#[test]
fn a_run_executes_each_step_once() -> keyfold::Result<()> {
    let (pipeline, calls) = (Pipeline::new(), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let shared = pipeline
        .apply(Create::of([5]))?
        .apply(Map::of(move |n: i32| n + counter.fetch_add(1, Relaxed) as i32))?;
    let total = PCollectionList::of(&shared)
        .and(&shared)
        .apply(Flatten::create())?
        .apply(Combine::globally(Sum))?;
    assert_eq!(calls.load(Relaxed), 0);
    let run = pipeline.run()?;
    assert_eq!(
        (run.collect(&total)?, run.collect(&shared)?, run.report(&total).unwrap().rows()),
        (vec![10], vec![5], 2)
    );
    assert_eq!((total.collect()?, calls.load(Relaxed)), (vec![12], 2));
    refused!(run.collect(&Pipeline::new().apply(Create::of([1]))?), InvalidArgument, "not part");
    Ok(())
}

#[test]
fn elements_keep_their_windows_through_small_transforms() -> keyfold::Result<()> {
    let words = Pipeline::new()
        .apply(Create::of([(1_i64, "a b"), (12, "c skip")]))?
        .apply(WithTimestamps::of(|line: &(i64, String)| line.0))?
        .apply(WindowInto::of(FixedWindows::of(ms(10))))?
        .apply(FlatMap::of(|(_, line): (i64, String)| {
            line.split(' ').map(|word| (word.to_owned(), ())).collect::<Vec<_>>()
        }))?
        .apply(Keys::create())?
        .apply(Filter::by(|word: &String| word != "skip"))?
        .apply(WithTimestamps::of(|_: &String| 99))?;
    assert_that(&words).in_window(IntervalWindow::new(0, 10)).contains_in_any_order(["b", "a"])?;
    assert_that(&words.apply(Combine::globally(Count).without_defaults())?)
        .contains_in_any_order([2_i64, 1])?;
    refused!(
        assert_that(&words).contains_in_any_order(["a", "a", "c"]),
        Assertion,
        "missing (1): [\"a\"]",
        "extra (1): [\"b\"]"
    );
    refused!(
        words.apply(MapBatches::<String>::of(|batch| Ok(batch.slice(0, 1))))?.collect(),
        SchemaMismatch,
        "1 rows of 3"
    );
    Ok(())
}

#[test]
fn flatten_recodes_and_checks_its_inputs() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    let plain = pipeline.apply(Create::of([1]))?;
    let negated = pipeline
        .apply(Create::of_coded([2], MappedCoder::of(VarIntCoder, |n: &i32| -n, |n| Ok(-n))))?;
    let with =
        |other: &PCollection<i32>| PCollectionList::of(&plain).and(other).apply(Flatten::create());
    assert_eq!(with(&negated)?.collect()?, [1, 2]);
    refused!(
        with(&plain.apply(WindowInto::of(FixedWindows::of(ms(1))))?),
        InvalidArgument,
        "windowed differently"
    );
    refused!(with(&Pipeline::new().apply(Create::of([1]))?), InvalidArgument, "another pipeline");
    Ok(())
}
