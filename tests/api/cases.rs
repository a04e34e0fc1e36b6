//! Inputs that have broken other engines. Those about memory are in `tests/memory.rs`.

use std::collections::BTreeMap;
use std::sync::Arc;

use keyfold::arrow::array::*;
use keyfold::arrow::buffer::{NullBuffer, OffsetBuffer};
use keyfold::arrow::compute::{cast, take};
use keyfold::arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema, TimeUnit};
use keyfold::prelude::*;
use keyfold::testing::assert_that;

use crate::support::*;

fn by_key(aggregate: Agg) -> GroupBy {
    GroupBy::new(["k"]).aggregate("result", aggregate)
}

fn singletons(items: ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    array(ListArray::new(field, OffsetBuffer::from_repeated_length(1, items.len()), items, None))
}

fn in_struct(member: ArrayRef) -> ArrayRef {
    array(StructArray::try_from(vec![("f", member)]).unwrap())
}

#[test]
fn bytes_under_a_null_key_do_not_matter() {
    let keys = Int32Array::new(
        vec![5, 0, 5, 5].into(),
        Some(NullBuffer::from(vec![false, true, false, true])),
    );
    assert_eq!(ask(&count_by_key(), &[table([("k", array(keys))])]), "0 1; 5 1; null 2");
    let (fields, members, _) = in_struct(ints([1, 2, 2])).as_struct().clone().into_parts();
    let keys = StructArray::new(fields, members, Some(NullBuffer::from(vec![false, false, true])));
    assert_eq!(ask(&count_by_key(), &[table([("k", array(keys))])]), "{2} 1; null 2");
}

#[test]
fn a_sum_of_nulls_is_null_at_any_size_and_zero_is_not() {
    for rows in [1, 2_000, 100_000] {
        assert_eq!(of(Agg::sum("v"), ints(vec![None; rows])), "null");
    }
    assert_eq!(of(Agg::sum("v"), ints([4, -4])), "0");
}

#[test]
fn the_null_type_counts_as_nulls() {
    assert_eq!(of(Agg::count_of("v"), array(NullArray::new(3))), "0");
    assert_eq!(of(Agg::count(), array(NullArray::new(3))), "3");
}

#[test]
fn no_rows_keep_the_whole_schema() -> keyfold::Result<()> {
    let nothing = table([("a", array(NullArray::new(0))), ("b", array(NullArray::new(0)))]);
    let answer = run(&GroupBy::new(["a", "b"]).aggregate("rows", Agg::count()), &[nothing])?;
    assert_eq!((answer.num_rows(), answer.schema().fields().len()), (0, 3));

    let sums = Pipeline::new()
        .apply(Create::of(Vec::<(String, i64)>::new()))?
        .apply(Combine::per_key(Sum))?;
    let types: Vec<_> =
        sums.schema().fields().iter().map(|field| field.data_type().clone()).collect();
    assert_eq!((sums.collect()?, types), (vec![], vec![DataType::Utf8, DataType::Int64]));
    Ok(())
}

#[test]
fn all_nans_are_one_value_and_the_two_zeros_one_key() {
    assert_eq!(of(Agg::count_distinct("v"), floats([f64::NAN, -f64::NAN, 2.5])), "2");
    let zeros = floats([-0.0, 0.0, -0.0]);
    for (keys, expected) in [
        (zeros.clone(), "0.0 7"),
        (in_struct(zeros.clone()), "{0.0} 7"),
        (singletons(zeros), "[0.0] 7"),
    ] {
        assert_eq!(
            ask(&by_key(Agg::sum("v")), &[table([("k", keys), ("v", ints([1, 2, 4]))])]),
            expected
        );
    }
}

#[test]
fn no_start_value_leaks_into_min_or_max() {
    let values = floats([f64::NAN, -f64::NAN, f64::NEG_INFINITY, f64::INFINITY]);
    let rows = [table([("k", texts(["a", "a", "b", "c"])), ("v", values)])];
    for aggregate in [Agg::min("v"), Agg::max("v")] {
        assert_eq!(ask(&by_key(aggregate), &rows), "a NaN; b -inf; c inf");
    }
}

#[test]
fn slices_act_as_copies() {
    let numbers = ints((0..150).map(|n| (n % 7 > 0).then_some(n % 5)));
    let types = [
        DataType::Boolean,
        DataType::Utf8,
        DataType::Utf8View,
        DataType::Float32,
        DataType::Decimal128(9, 1),
    ];
    let mut columns = types.map(|data_type| cast(&numbers, &data_type).unwrap()).to_vec();
    columns.extend([singletons(numbers.clone()), in_struct(numbers.clone()), numbers]);
    let question = by_key(Agg::to_list("v"))
        .aggregate("max", Agg::max("v"))
        .aggregate("n", Agg::count_distinct("v"));
    for column in columns {
        for offset in 0..=70 {
            let copy =
                take(&column, &UInt32Array::from_iter_values(offset..offset + 70), None).unwrap();
            let answer =
                |column: ArrayRef| ask(&question, &[table([("k", column.clone()), ("v", column)])]);
            assert_eq!(answer(column.slice(offset as usize, 70)), answer(copy));
        }
    }
}

fn dictionary(values: &[Option<&str>], indices: &[Option<i32>]) -> ArrayRef {
    array(DictionaryArray::<Int32Type>::new(
        indices.iter().collect(),
        array(StringArray::from(values.to_vec())),
    ))
}

#[test]
fn dictionaries_may_repeat_hold_nulls_and_differ() {
    let column = dictionary(&[Some("p"), None, Some("p")], &[Some(0), Some(1), Some(2), None]);
    assert_eq!(ask(&count_by_key(), &[table([("k", column.clone())])]), "p 2; null 2");
    assert_eq!(of(Agg::count_of("v"), column.clone()), "2");
    assert_eq!(of(Agg::count_distinct("v"), column), "1");
    let first = dictionary(&[Some("p"), Some("q")], &[Some(0), Some(0), Some(1)]);
    let second = dictionary(&[Some("q"), Some("r")], &[Some(0), Some(1)]);
    assert_eq!(
        ask(&count_by_key(), &[table([("k", first)]), table([("k", second)])]),
        "p 2; q 2; r 1"
    );
}

#[test]
fn padding_does_not_join_strings() {
    for longest in [2, 8, 9, 13, 16, 17, 32, 33] {
        let keys = texts(
            (0..=longest)
                .flat_map(|length| ["\0".repeat(length), format!("k{}", "\0".repeat(length))]),
        );
        for data_type in [DataType::Utf8, DataType::Utf8View, DataType::LargeBinary] {
            let answer =
                run(&count_by_key(), &[table([("k", cast(&keys, &data_type).unwrap())])]).unwrap();
            assert_eq!(answer.num_rows(), keys.len());
        }
    }
}

#[test]
fn integer_sums_are_exact() {
    let narrow = array(UInt16Array::from(vec![50_000, 50_000]));
    assert_eq!(
        (of(Agg::sum("v"), narrow.clone()), of(Agg::mean("v"), narrow)),
        ("100000".into(), "50000.0".into())
    );
    assert_eq!(of(Agg::sum("v"), ints([1 << 53, 1])), "9007199254740993");
    let one = |value| table([("k", texts(["a"])), ("v", ints([value]))]);
    let half = one(6_000_000_000_000_000_000);
    refused!(merged(&by_key(Agg::sum("v")), &[half.clone(), half]), Overflow, "\"a\"", "result");
    for order in [[i64::MAX, 1, -1], [1, i64::MAX, -1], [-1, 1, i64::MAX]] {
        assert_eq!(of(Agg::sum("v"), ints(order)), i64::MAX.to_string());
        assert_eq!(
            shown(&merged(&by_key(Agg::sum("v")), &order.map(one)).unwrap()),
            format!("a {}", i64::MAX)
        );
    }
}

#[test]
fn decimal_sums_widen() {
    let values = array(Decimal128Array::from(vec![999, 2]).with_precision_and_scale(3, 1).unwrap());
    let answer =
        run(&GroupBy::all().aggregate("sum", Agg::sum("v")), &[table([("v", values)])]).unwrap();
    assert_eq!(
        (shown(&answer), answer.schema().field(0).data_type()),
        ("1001e-1".into(), &DataType::Decimal128(38, 1))
    );
}

#[test]
fn variance_survives_cancellation_and_empty_parts() {
    assert_eq!(of(Agg::variance("v"), floats([4e9 + 1.0, 4e9 + 2.0, 4e9 + 3.0])), "1.0");
    assert_eq!(of(Agg::variance("v"), floats([0.7; 9])), "0.0");
    assert_eq!(of(Agg::stddev("v"), ints([None, Some(8)])), "null");
    let parts = [ints([None]), ints([None]), ints([2, 6])].map(|values| table([("v", values)]));
    assert_eq!(
        shown(&merged(&GroupBy::all().aggregate("v", Agg::variance("v")), &parts).unwrap()),
        "8.0"
    );
}

#[test]
fn an_exact_sum_ignores_order() {
    assert_eq!(of(Agg::sum("v").exact(), floats([1e17, 3.0, -1e17, 4.0])), "7.0");
}

#[test]
fn a_zone_survives_in_the_answer_and_in_state() -> keyfold::Result<()> {
    let tokyo = DataType::Timestamp(TimeUnit::Millisecond, Some("Asia/Tokyo".into()));
    let rows = table([(
        "v",
        array(TimestampMillisecondArray::from(vec![1, 2]).with_data_type(tokyo.clone())),
    )]);
    let mut running = GroupBy::all().aggregate("max", Agg::max("v")).start(rows.schema())?;
    running.push(&rows)?;
    assert_eq!(running.state()?.to_batches()?[0]["max"].data_type(), &tokyo);
    assert_eq!(running.finish()?.batches()[0]["max"].data_type(), &tokyo);
    Ok(())
}

#[test]
fn windows_floor_before_1970_and_ignore_repeated_local_hours() {
    let fixed = |size| {
        GroupBy::all().window("t", FixedWindows::of(ms(size))).aggregate("rows", Agg::count())
    };
    assert_eq!(
        ask(&fixed(10), &[table([("t", times([-11, -10, -1, 0]))])]),
        "-20 -10 1; -10 0 2; 0 10 1"
    );
    let berlin = TimestampSecondArray::from(vec![1_667_089_800, 1_667_093_400])
        .with_timezone("Europe/Berlin");
    assert_eq!(run(&fixed(3_600_000), &[table([("t", array(berlin))])]).unwrap().num_rows(), 2);
}

#[test]
fn sliding_windows_share_no_accumulator_at_any_spread() {
    let rows = [table([("k", texts(["a", "a"])), ("v", ints([1, 10])), ("t", times([1, 6]))])];
    let question = by_key(Agg::sum("v"))
        .aggregate("all", Agg::to_list("v"))
        .window("t", SlidingWindows::of(ms(10)).every(ms(5)));
    for spread in [0, 2, 16] {
        assert_eq!(
            ask(&question.clone().with_hot_keys(spread), &rows),
            "a -5 5 1 [1]; a 0 10 11 [1 10]; a 5 15 10 [10]"
        );
    }
    assert_eq!(
        ask(
            &by_key(Agg::max("v")).with_hot_keys(16),
            &[table([("k", texts(["a"])), ("v", ints([7]))])]
        ),
        "a 7"
    );
}

#[test]
fn a_result_stays_in_its_window_when_windowed_again() -> keyfold::Result<()> {
    let minutes = || WindowInto::of(FixedWindows::of(ms(60_000)));
    let rows = Pipeline::new().apply(Create::timestamped_from([("a", 1)], [5])?)?;
    let again = rows
        .apply(minutes())?
        .apply(Combine::per_key(Sum))?
        .apply(minutes())?
        .collect_windowed()?;
    assert_eq!(
        (again[0].timestamp().millis(), again[0].windows()),
        (59_999, &[IntervalWindow::new(0, 60_000).into()][..])
    );
    Ok(())
}

#[test]
fn merged_sessions_are_not_merged_again() -> keyfold::Result<()> {
    let twice = Pipeline::new()
        .apply(Create::timestamped_from([("u1", 1), ("u2", 2)], [0, 3])?)?
        .apply(WindowInto::of(Sessions::with_gap_duration(ms(10))))?
        .apply(Combine::per_key(Sum))?
        .apply(Map::of(|(_, sum): (String, i32)| ("z", sum)))?
        .apply(Combine::per_key(Sum))?;
    assert_that(&twice).in_window(IntervalWindow::new(0, 10)).contains_in_any_order([("z", 1)])?;
    assert_that(&twice).in_window(IntervalWindow::new(3, 13)).contains_in_any_order([("z", 2)])
}

#[test]
fn nested_nulls_and_keys_without_fields() -> keyfold::Result<()> {
    let keys =
        ListArray::from_iter_primitive::<Int64Type, _, _>([None, Some(vec![]), Some(vec![None])]);
    assert_eq!(ask(&count_by_key(), &[table([("k", array(keys))])]), "[] 1; [null] 1; null 1");
    assert_eq!(
        ask(&count_by_key(), &[table([("k", array(StructArray::new_empty_fields(4, None)))])]),
        "{} 4"
    );
    assert_eq!(
        Pipeline::new()
            .apply(Create::of([((), 1); 4]))?
            .apply(Combine::per_key(Count))?
            .collect()?,
        [((), 4)]
    );
    Ok(())
}

#[test]
#[ignore = "takes 10 GiB; the property tests cut batches at a lower limit"]
fn answers_past_2_gib_come_in_several_batches() {
    let megabyte = |n: i64| format!("{n:07}").repeat(150_000);
    let batch = |part: i64| {
        table([
            ("k", ints(100 * part..100 * part + 100)),
            ("v", texts((100 * part..100 * part + 100).map(megabyte))),
        ])
    };
    let batches: Vec<_> = (0..21).map(batch).collect();
    for question in [GroupBy::new(["v"]), by_key(Agg::max("v")), by_key(Agg::to_list("v")).sorted()]
    {
        let answer = question.run(batches[0].schema(), &batches).unwrap();
        assert!(answer.num_rows() == 2100 && answer.batches().len() > 1);
    }
}

#[test]
fn first_and_last_follow_input_order_on_any_threads() {
    let batches = [Some(3), Some(8), None].map(|value| table([("v", ints(vec![value; 40_000]))]));
    for threads in [1, 2, 5] {
        let question =
            GroupBy::all().aggregate("first", Agg::first("v")).aggregate("last", Agg::last("v"));
        assert_eq!(
            ask(&question.with_options(RunOptions::new().with_threads(threads)), &batches),
            "3 8"
        );
    }
}

#[test]
fn nulls_round_trip_wherever_they_stand() -> keyfold::Result<()> {
    #[derive(Element, Clone, Debug, PartialEq)]
    enum Kind {
        Only,
    }
    #[derive(Element, Clone, Debug, PartialEq)]
    struct Holder {
        kind: Kind,
        xs: Vec<Option<i64>>,
        m: BTreeMap<String, Option<i64>>,
    }
    let pipeline = Pipeline::new();
    assert_eq!(
        pipeline.apply(Create::of([None::<String>, None]))?.schema().field(0),
        &Field::new("value", DataType::Utf8, true)
    );
    let holders = [
        None,
        Some(Holder {
            kind: Kind::Only,
            xs: vec![Some(1), None],
            m: [("p".to_owned(), None)].into(),
        }),
    ];
    assert_eq!(pipeline.apply(Create::of(holders.clone()))?.collect()?, holders);
    let options = [None, Some(None), Some(Some(1))].map(|key| (key, 1_i64));
    assert_that(&pipeline.apply(Create::of(options))?.apply(Combine::per_key(Count))?)
        .contains_in_any_order(options)?;

    let entries = Field::new_map(
        "m",
        "entries",
        Field::new("key", DataType::Utf8, false),
        Field::new("value", DataType::Int64, true),
        false,
        true,
    );
    let schema = Schema::new(vec![
        Field::new_list("xs", Field::new_list_field(DataType::Int64, true), true),
        entries,
    ]);
    let row = Row::new()
        .with("xs", vec![Some(1), None])
        .with("m", Value::Map(vec![("p".into(), Value::Null)]));
    assert_eq!(pipeline.apply(Create::of([row.clone()]).with_schema(schema))?.collect()?, [row]);
    Ok(())
}
