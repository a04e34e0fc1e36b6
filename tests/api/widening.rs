//! Types that were inferred widen, and declared ones hold.

use std::sync::Arc;

use keyfold::arrow::array::{ArrayRef, ListArray, RecordBatch, new_null_array};
use keyfold::arrow::datatypes::DataType::{self, *};
use keyfold::arrow::datatypes::{Float64Type, Int32Type, TimeUnit};
use keyfold::prelude::*;

use crate::foreign_state::rewritten;
use crate::support::*;

/// The answers by pushing, by a stream, and by loading a state of each batch.
fn every_way(question: &GroupBy, batches: &[RecordBatch]) -> [keyfold::Result<Answer>; 3] {
    let question = question.clone().sorted();
    let start = || question.start_inferred(batches[0].schema());
    let pushed = start().and_then(|mut running| {
        batches.iter().try_for_each(|batch| running.push(batch)).and_then(|()| running.finish())
    });
    let streamed = start().and_then(|mut running| {
        running
            .push_stream(batches.iter().cloned().map(Ok::<_, keyfold::Error>))
            .and_then(|()| running.finish())
    });
    let loaded = question.load(batches.iter().map(|batch| state_of(&question, batch)));
    [pushed, streamed, loaded.and_then(Aggregator::finish)]
}

/// Holds two columns, in either order, to the answer for both as the type that they should meet in.
#[track_caller]
fn check(question: &GroupBy, columns: [ArrayRef; 2], met: &DataType) {
    let batch = |column: &ArrayRef| {
        let rows = 0..column.len() as i64;
        table([
            ("v", column.clone()),
            ("k", ints(rows.clone().map(|row| row % 2))),
            ("w", ints(rows.map(|row| row + 1))),
        ])
    };
    let widened = |column: &ArrayRef| match column.logical_null_count() == column.len() {
        true => batch(&new_null_array(met, column.len())),
        false => batch(&as_type(column, met)),
    };
    for columns in [[&columns[0], &columns[1]], [&columns[1], &columns[0]]] {
        let case = format!("{:?} by {question:?}", columns.map(|column| column.data_type()));
        let wanted = run(question, &columns.map(widened)).unwrap();
        for found in every_way(question, &columns.map(batch)) {
            let found = found.unwrap_or_else(|error| panic!("{case}: {error}"));
            assert_eq!(format!("{found:.9}"), format!("{wanted:.9}"), "{case}");
            assert_eq!(found.schema(), wanted.schema(), "{case}");
        }
    }
}

fn by_key(aggregates: Vec<Agg>) -> GroupBy {
    (0..)
        .zip(aggregates)
        .fold(GroupBy::new(["k"]), |question, (n, agg)| question.aggregate(format!("a{n}"), agg))
}

fn of_any_values() -> Vec<Agg> {
    vec![
        Agg::count_of("v"),
        Agg::min("v"),
        Agg::top("v", 2),
        Agg::mode("v"),
        Agg::median("v").interpolate(false),
        Agg::count_distinct("v"),
        Agg::count_distinct("v").and_columns(["k"]),
        Agg::approx_count_distinct("v"),
        Agg::to_list("v"),
        Agg::last("v").skip_nulls(false),
        Agg::max_by("w", "v"),
        Agg::bottom_by("v", "w", 2),
        Agg::to_list("w").order_by_descending("v"),
    ]
}

fn of_numbers() -> GroupBy {
    let more = [
        Agg::sum("v"),
        Agg::sum("v").exact(),
        Agg::mean("v"),
        Agg::mean("v").exact(),
        Agg::variance("v"),
        Agg::corr("w", "v"),
        Agg::weighted_mean("v", "w"),
        Agg::weighted_mean("w", "v").exact(),
        Agg::quantile("v", 0.3),
        Agg::approx_quantile("v", 0.5),
        Agg::histogram("v", [2, 8]),
        Agg::count().filter_by(col("v").gt(2)),
    ];
    by_key([of_any_values(), more.to_vec()].concat())
}

#[test]
fn numbers_meet_in_the_narrowest_type_that_holds_both() {
    let values = |data_type: &DataType, first: f64| {
        let has_fractions =
            data_type.is_floating() || matches!(data_type, Decimal128(_, 2..) | Decimal32(_, 2..));
        let last = if has_fractions { 9.25 } else { 9.0 };
        as_type(&floats([Some(first), Some(3.0), None, Some(1.0), Some(last)]), data_type)
    };
    for [left, right, met] in [
        [Int32, Int64, Int64],
        [UInt8, Int8, Int16],
        [UInt32, UInt64, UInt64],
        [UInt64, Int8, Decimal128(20, 0)],
        [Int64, Float64, Float64],
        [Int16, Float32, Float32],
        [UInt32, Float32, Float64],
        [Float16, Float32, Float32],
        [Float16, Int32, Float64],
        [Float32, Float64, Float64],
        [Decimal128(3, 2), Decimal128(5, 0), Decimal128(7, 2)],
        [Decimal32(4, 2), Int64, Decimal128(21, 2)],
        [Decimal128(38, 0), Decimal128(38, 4), Decimal256(42, 4)],
        [Decimal128(20, 0), Float64, Float64],
    ] {
        let columns = [values(&left, 3.0), values(&right, 7.0)];
        check(&of_numbers(), columns.clone(), &met);
        check(&GroupBy::rollup(["v"]).aggregate("rows", Agg::count()), columns, &met);
    }
}

#[test]
fn a_column_that_has_had_only_nulls_has_no_type() {
    for blank in [Null, Utf8, Float64, Boolean] {
        for rows in [0, 3] {
            check(&of_numbers(), [new_null_array(&blank, rows), ints([4, 2, 7])], &Int64);
            let texts = [new_null_array(&blank, rows), texts(["b", "a", "b"])];
            check(
                &by_key([of_any_values(), vec![Agg::concat("v", "+")]].concat()),
                texts.clone(),
                &Utf8,
            );
            check(&GroupBy::new(["v"]).filter(col("v").ne("a") | col("v").is_null()), texts, &Utf8);
        }
    }
    let daily = count_by_key().window("v", CalendarWindows::days(1)).skip_null_timestamps();
    check(&daily, [new_null_array(&Utf8, 2), times([5, 90_000_000])], times([0]).data_type());
}

#[test]
#[cfg_attr(not(feature = "time-zones"), ignore = "it names a zone")]
fn times_meet_in_the_finer_unit_and_one_spelling_of_their_zone() {
    use TimeUnit::*;
    let at = |unit, zone: &str| Timestamp(unit, Some(zone.into()));
    let values = |data_type: &DataType, seconds: [i64; 3]| {
        let coarse = if let Duration(_) = data_type { Duration(Second) } else { at(Second, "UTC") };
        as_type(&as_type(&ints(seconds), &coarse), data_type)
    };
    for [left, right, met] in [
        [at(Second, "+00:00"), at(Microsecond, "UTC"), at(Microsecond, "UTC")],
        [
            at(Nanosecond, "US/Eastern"),
            at(Second, "America/New_York"),
            at(Nanosecond, "America/New_York"),
        ],
        [at(Second, "+0530"), at(Second, "+05:30"), at(Second, "+0530")],
        [Duration(Second), Duration(Millisecond), Duration(Millisecond)],
    ] {
        let columns = [values(&left, [0, 40, 86_400]), values(&right, [20, 40, 200_000])];
        let more = vec![Agg::mean("v"), Agg::stddev("v"), Agg::median("v")];
        check(&by_key([of_any_values(), more].concat()), columns.clone(), &met);
        let windows: [keyfold::window::WindowFn; 3] = [
            CalendarWindows::days(1).into(),
            SlidingWindows::of(ms(60_000)).every(ms(30_000)).into(),
            Sessions::with_gap_duration(ms(30_000)).into(),
        ];
        for windows in windows.into_iter().filter(|_| matches!(met, Timestamp(..))) {
            check(&count_by_key().window("v", windows), columns.clone(), &met);
        }
    }
}

#[test]
fn the_members_of_nested_values_widen() {
    let whole = ListArray::from_iter_primitive::<Int32Type, _, _>([
        Some(vec![Some(1)]),
        None,
        Some(vec![]),
    ]);
    let halves =
        ListArray::from_iter_primitive::<Float64Type, _, _>([Some([Some(1.0)]), Some([Some(0.5)])]);
    let columns: [ArrayRef; 2] = [Arc::new(whole), Arc::new(halves)];
    check(&by_key(of_any_values()), columns.clone(), &columns[1].data_type().clone());
}

#[test]
fn integers_past_floats_join_whole_floats_and_name_a_value_beside_fractions() -> keyfold::Result<()>
{
    let large = || ints([(1 << 53) + 1, 5]);
    let question = by_key(vec![Agg::sum("v"), Agg::max("v")]);
    check(&question, [large(), floats([Some(2.0), None])], &Int64);
    let batch = |column: ArrayRef| table([("v", column), ("k", ints([0, 1]))]);
    let (large, half) = (batch(large()), batch(floats([0.5, 1.0])));
    for batches in [[large.clone(), half.clone()], [half.clone(), large.clone()]] {
        for outcome in every_way(&question, &batches) {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains("9007199254740993") && error.contains("\"v\""), "{error}");
        }
    }
    let mut running = question.sorted().start_inferred(large.schema())?;
    running.push(&large)?;
    refused!(running.push(&half), SchemaMismatch);
    refused!(running.merge(&state_of(&running.question(), &half)), InvalidState);
    refused!(running.push(&batch(texts(["1", "2"]))), SchemaMismatch, "Utf8");
    assert_eq!(shown(&running.finish()?), "0 9007199254740993 9007199254740993; 1 5 5");
    Ok(())
}

#[test]
fn declared_types_hold() -> keyfold::Result<()> {
    let question = GroupBy::all().aggregate("sum", Agg::sum("v")).aggregate("max", Agg::max("v"));
    let reordered = GroupBy::all().aggregate("max", Agg::max("v")).aggregate("sum", Agg::sum("v"));
    let batch = |column| table([("v", column)]);
    let mut running = question.start(batch(as_type(&ints([0]), &Int8)).schema())?;
    running.merge(&state_of(&reordered, &batch(floats([Some(2.0), None]))))?;
    refused!(running.push(&batch(floats([0.5]))), InvalidRow, "0.5");
    refused!(
        running.merge(&state_of(&question, &batch(floats([0.5])))),
        InvalidState,
        "0.5",
        "Int8"
    );
    refused!(running.merge(&state_of(&question, &batch(ints([300])))), InvalidState, "300", "Int8");
    assert_eq!(shown(&running.finish()?), "2 2");
    Ok(())
}

#[test]
fn a_stream_widens_between_its_panes_and_across_a_checkpoint() -> keyfold::Result<()> {
    let panes = Panes::new().with_allowed_lateness(ms(100));
    let question = GroupBy::all()
        .window("t", FixedWindows::of(ms(10)))
        .with_panes(panes)
        .aggregate("sum", Agg::sum("v"));
    let first = table([("t", times([1, 12])), ("v", ints([10, 20]))]);
    let mut stream = question.clone().sorted().start_inferred(first.schema())?;
    stream.push(&first)?;
    assert_eq!(shown(&stream.advance(10)?), "0 10 0 on_time 10");
    let late = table([("t", times([2])), ("v", floats([0.5]))]);
    let mut restored = question.sorted().start(late.schema())?;
    restored.merge(&stream.state()?)?;
    for mut stream in [stream, restored] {
        stream.push(&late)?;
        assert_eq!(shown(&stream.advance(20)?), "0 10 1 late 10.5; 10 20 0 on_time 20.0");
    }
    Ok(())
}

#[test]
fn sketches_of_old_formats_merge_with_new_ones_of_their_type() -> keyfold::Result<()> {
    use keyfold::arrow::array::AsArray;
    let question = GroupBy::all().aggregate("users", Agg::approx_count_distinct("v"));
    let narrow = |values| table([("v", as_type(&ints(values), &Int32))]);
    let old = rewritten(&state_of(&question, &narrow(0..300)), |columns, metadata| {
        columns[0] = columns[0].as_struct()["as_stored"].clone();
        metadata.insert("keyfold.version".to_owned(), "2".to_owned());
    });
    let new = state_of(&question, &narrow(200..400));
    for states in [[&old, &new], [&new, &old]] {
        let mut both = Aggregator::load([Aggregator::load(states)?.state()?])?;
        both.push(&narrow(350..450))?;
        refused!(both.push(&table([("v", ints([1 << 40]))])), SchemaMismatch, "format 1 or 2");
        assert_eq!(shown(&both.finish()?), "450");
    }
    Ok(())
}
