//! Create in all its forms, after Beam's `CreateTest`. Mixed types fail in its doctests.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use keyfold::arrow::array::Array;
use keyfold::arrow::datatypes::{DataType, Field, Schema};
use keyfold::coder::*;
use keyfold::pipeline::{
    NestedValueProvider, RuntimeValueProvider, StaticValueProvider, ValueProvider,
};
use keyfold::prelude::*;
use keyfold::testing::assert_that;
use keyfold::window::{GlobalWindow, PaneInfo, Timing, Window};

use crate::support::*;

fn people() -> Schema {
    Schema::new(vec![
        Field::new("name", DataType::Utf8, false),
        Field::new("age", DataType::UInt8, true),
    ])
}

#[test]
fn of_gives_the_bag_at_the_start_of_time() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    let stamped =
        |value| WindowedValue::of(value, Timestamp::MIN, [Window::Global], PaneInfo::NO_FIRING);
    assert_eq!(pipeline.apply(Create::of([2, 2, 1]))?.collect_windowed()?, [2, 2, 1].map(stamped));
    assert_that(&pipeline.apply(Create::of(HashMap::from([("a", 1), ("b", 2)])))?)
        .contains_in_any_order([("b", 2), ("a", 1)])?;
    assert_that(&pipeline.apply(Create::of([None, Some("a")]))?)
        .contains_in_any_order([Some("a"), None])?;
    assert_that(&pipeline.apply(Create::of([((), ())]))?).contains_in_any_order([((), ())])
}

#[test]
fn empty_reports_its_coder_and_keeps_its_schema_through_a_combine() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    let by_coder = pipeline.apply(Create::empty(BigEndianIntegerCoder))?;
    assert_eq!(
        (by_coder.collect()?, by_coder.get_coder().name()),
        (vec![], "BigEndianIntegerCoder".into())
    );
    assert_eq!(pipeline.apply(Create::empty_of_type::<i64>())?.get_coder().name(), "VarLongCoder");
    assert_eq!(*pipeline.apply(Create::empty(people()))?.schema(), people());
    assert_eq!(*pipeline.apply(Create::empty(std::sync::Arc::new(people())))?.schema(), people());
    let rows = pipeline.apply(Create::empty_of_schema(people()))?;
    assert_eq!(*rows.schema(), people());
    let counts = rows
        .apply(Map::of_coded(
            |row: Row| (row, 1),
            KvCoder::of(RowCoder::of(people())?, VarIntCoder),
        ))?
        .apply(Combine::per_key(Sum))?;
    assert_eq!(counts.schema().field(0).data_type(), &DataType::Struct(people().fields));
    assert_that(&counts).is_empty()
}

#[test]
fn a_type_without_a_coder_names_the_remedies() -> keyfold::Result<()> {
    let (pipeline, none) = (Pipeline::new(), Vec::<TimestampedValue<Row>>::new);
    refused!(
        pipeline.apply(Create::of(Vec::<Row>::new())),
        MissingCoder,
        "with_coder",
        "with_schema",
        "Create.Values"
    );
    refused!(pipeline.apply(Create::empty_of_type::<Row>()), MissingCoder);
    refused!(pipeline.apply(Create::timestamped(none())), MissingCoder, "Create.TimestampedValues");
    assert_that(&pipeline.apply(Create::timestamped(none()).with_schema(people()))?).is_empty()
}

#[test]
fn coders_are_given_registered_or_inferred_from_the_parts() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    assert_eq!(
        pipeline.apply(Create::of([1]).with_coder(BigEndianIntegerCoder))?.get_coder().name(),
        "BigEndianIntegerCoder"
    );
    assert_eq!(
        pipeline.apply(Create::of([TimestampedValue::of("a", 0)]))?.get_coder().name(),
        "TimestampedValueCoder(StringUtf8Coder)"
    );
    pipeline.get_coder_registry().register_coder(BigEndianLongCoder);
    pipeline.get_coder_registry().register_coder(RowCoder::of(people())?);
    assert_eq!(
        pipeline.apply(Create::of([vec![1_i64]]))?.get_coder().name(),
        "ListCoder(BigEndianLongCoder)"
    );
    assert_eq!(*pipeline.apply(Create::empty_of_type::<Row>())?.schema(), people());
    Ok(())
}

#[test]
fn a_type_needs_nothing_but_a_coder_even_as_a_key() -> keyfold::Result<()> {
    struct Bare(Ipv4Addr);
    let bare = MappedCoder::of(
        StringUtf8Coder,
        |bare: &Bare| bare.0.to_string(),
        |text| text.parse().map(Bare).map_err(keyfold::Error::custom),
    );
    let pairs = [1, 2].map(|value| (Bare(Ipv4Addr::LOCALHOST), value));
    let sums = Pipeline::new()
        .apply(Create::of_coded(pairs, KvCoder::of(bare, VarIntCoder)))?
        .apply(Combine::per_key(Sum))?
        .collect()?;
    assert!(matches!(sums[..], [(Bare(Ipv4Addr::LOCALHOST), 3)]));
    Ok(())
}

#[test]
fn a_bad_row_is_named_with_its_field() {
    let good = Row::new().with("name", "ann").with("age", Value::Null);
    let create = |bad: Row| {
        Pipeline::new().apply(
            Create::of(std::iter::repeat_n(good.clone(), 9000).chain([bad])).with_schema(people()),
        )
    };
    refused!(create(good.clone().with("age", "old")), InvalidRow, "row 9000", "\"age\"", "UInt8");
    refused!(create(good.clone().with("age", 256)), InvalidRow, "does not fit");
    refused!(create(good.clone().with("name", Value::Null)), InvalidRow, "\"name\"", "required");
    refused!(create(Row::new().with("name", "bo")), InvalidRow, "\"age\"", "missing");
    refused!(create(good.clone().with("town", "Oslo")), InvalidRow, "\"town\"");
}

#[test]
fn timestamped_gives_each_its_own_time_across_batches() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    let all = pipeline.apply(Create::timestamped_from(0..20_000_i64, 0..20_000)?)?;
    assert!(all.to_batches()?.len() > 1);
    assert!(
        all.collect_windowed()?
            .iter()
            .map(|each| (*each.value(), each.timestamp().millis()))
            .eq((0..20_000).zip(0..))
    );
    assert_eq!(pipeline.apply(Create::of([(); 20_000]))?.collect()?.len(), 20_000);
    refused!(Create::timestamped_from([1, 2], [5]), InvalidArgument, "fewer");
    refused!(Create::timestamped_from([1, 2], 0..), InvalidArgument, "more");
    refused!(
        pipeline.apply(Create::timestamped([TimestampedValue::of(1, i64::MAX)])),
        InvalidRow,
        "Timestamp::MAX"
    );
    Ok(())
}

#[test]
fn windowed_values_keep_their_windows_and_panes() -> keyfold::Result<()> {
    let (pipeline, late) = (Pipeline::new(), PaneInfo::new(false, true, Timing::Late, 2, 1));
    let (early, later) = (IntervalWindow::new(0, 10), IntervalWindow::new(5, 15));
    let values = [
        WindowedValue::of(("a", 1), 7, vec![early, later], late),
        WindowedValue::of(("a", 2), 12, vec![later], late),
    ];
    let created =
        pipeline.apply(Create::windowed_values(values).with_window_coder(IntervalWindowCoder))?;
    assert_eq!(
        created.collect_windowed()?[1],
        WindowedValue::of(("a".to_owned(), 1), 7, [later.into()], late)
    );
    let sums = created.apply(Combine::per_key(Sum))?;
    assert_that(&sums).in_window(early).contains_in_any_order([("a", 1)])?;
    assert_that(&sums).in_window(later).contains_in_any_order([("a", 3)])?;
    let global = pipeline.apply(Create::windowed_values([WindowedValue::of(
        ("a", 1),
        7,
        [GlobalWindow],
        late,
    )]))?;
    assert_that(&global.apply(Combine::per_key(Sum))?)
        .in_window(GlobalWindow)
        .contains_in_any_order([("a", 1)])?;
    refused!(
        pipeline.apply(Create::windowed_values([WindowedValue::of(
            1,
            0,
            [IntervalWindow::new(3, 3)],
            late
        )])),
        InvalidRow,
        "empty"
    );
    Ok(())
}

#[test]
fn providers_give_their_one_value_in_each_run() -> keyfold::Result<()> {
    let (pipeline, day) = (Pipeline::new(), || RuntimeValueProvider::<i64>::of("day"));
    assert!(StaticValueProvider::of(1).is_accessible() && !day().is_accessible());
    refused!(day().with_default(1).get(), InvalidArgument, "until the pipeline runs");
    let list = pipeline.apply(Create::of_provider(
        StaticValueProvider::of(vec![1, 2]),
        ListCoder::of(VarIntCoder),
    ))?;
    let text = pipeline.apply(Create::of_provider(
        NestedValueProvider::of(day(), |day| format!("day {day}")),
        StringUtf8Coder,
    ))?;
    let defaulted = pipeline.apply(Create::of_provider(day().with_default(9), VarLongCoder))?;
    assert_eq!((list.collect()?, defaulted.collect()?), (vec![vec![1, 2]], vec![9]));
    for day in [1_i64, 2] {
        let run = pipeline.run_with(&RunOptions::new().with_value("day", day))?;
        assert_eq!(
            (run.collect(&text)?, run.collect(&defaulted)?),
            (vec![format!("day {day}")], vec![day])
        );
    }
    refused!(pipeline.run(), MissingOption, "\"day\"", "Create.OfValueProvider");
    refused!(
        pipeline.run_with(&RunOptions::new().with_value("day", "one")),
        InvalidArgument,
        "i64"
    );
    Ok(())
}

#[test]
fn batches_go_in_and_come_out_without_a_copy() -> keyfold::Result<()> {
    #[derive(Element, Debug, PartialEq)]
    struct Sale {
        cents: Option<i32>,
        seller: String,
    }
    let batch = table([("seller", texts(["ann", "bo"])), ("cents", ints([Some(5), None]))]);
    let (pipeline, create) =
        (Pipeline::new(), || Create::from_batches(batch.schema(), [batch.clone()]));
    assert!(Arc::ptr_eq(pipeline.apply(create())?.to_batches()?[0].column(0), batch.column(0)));
    let pairs = pipeline.apply(create().with_type::<(String, Option<i64>)>())?;
    assert!(pairs.to_batches()?[0].column(1).to_data().ptr_eq(&batch.column(1).to_data()));
    assert_eq!(
        pipeline.apply(create().with_type::<Sale>())?.collect()?[0],
        Sale { cents: Some(5), seller: "ann".into() }
    );
    refused!(
        pipeline.apply(create().with_type::<(String, i64)>()),
        InvalidRow,
        "row 1",
        "\"cents\""
    );
    refused!(pipeline.apply(create().with_type::<(i64, i64)>()), UnsupportedType, "\"seller\"");
    Ok(())
}

#[test]
fn a_value_in_no_window_is_refused() {
    let pane = keyfold::window::PaneInfo::NO_FIRING;
    let value = |windows| WindowedValue::of(1, 0, vec![IntervalWindow::new(0, 5); windows], pane);
    refused!(
        Pipeline::new().apply(Create::windowed_values([1, 0, 2].map(value))),
        InvalidRow,
        "row 1",
        "one window"
    );
}
