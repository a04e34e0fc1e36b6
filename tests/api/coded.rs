//! The ways between values, coders and columns that a pipeline's edges offer.

use keyfold::arrow::datatypes::{DataType, Field, Schema};
use keyfold::coder::{BigEndianLongCoder, IntervalWindowCoder, MappedCoder};
use keyfold::prelude::*;
use keyfold::window::{PaneInfo, Window};

use crate::support::*;

#[test]
fn columns_fill_a_struct_by_name_and_a_tuple_by_position() -> keyfold::Result<()> {
    #[derive(Element, Debug)]
    struct Price {
        price: i64,
    }
    let batch = table([("value", ints([1])), ("key", ints([2]))]);
    let (pipeline, rows) = (Pipeline::new(), |batch: &keyfold::arrow::array::RecordBatch| {
        Create::from_batches(batch.schema(), [batch.clone()])
    });
    assert_eq!(pipeline.apply(rows(&batch).with_type::<(i64, i64)>())?.collect()?, [(1, 2)]);
    refused!(pipeline.apply(rows(&batch).with_type::<i64>()), SchemaMismatch, "there are 2");
    let weights = table([("weight", ints([1]))]);
    refused!(pipeline.apply(rows(&weights).with_type::<Price>()), UnknownColumn, "price");
    Ok(())
}

#[test]
fn a_float_that_would_become_infinite_is_refused() {
    for (data_type, fits, too_large) in
        [(DataType::Float16, 65_519.0, -65_520.0), (DataType::Float32, 3e38, 4e38)]
    {
        let create = |value: f64| {
            let schema = Schema::new(vec![Field::new("x", data_type.clone(), false)]);
            Pipeline::new().apply(Create::of([Row::new().with("x", value)]).with_schema(schema))
        };
        assert!(create(fits).is_ok() && create(f64::INFINITY).is_ok());
        refused!(create(too_large), InvalidRow, "does not fit");
    }
}

#[test]
fn a_pipelines_timestamps_are_instants_in_any_zone() -> keyfold::Result<()> {
    let stamped = Pipeline::new().apply(Create::timestamped_from([1], [0])?)?;
    let days = stamped.apply(WindowInto::of(CalendarWindows::days(1).with_time_zone("+05:00")))?;
    let day = IntervalWindow::new(-5 * 3_600_000, 19 * 3_600_000);
    assert_eq!(days.collect_windowed()?[0].windows(), [Window::Interval(day)]);
    Ok(())
}

#[test]
fn windowed_results_can_be_created_again() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    let stamped = Create::timestamped_coded([TimestampedValue::of(1, 7)], BigEndianLongCoder);
    let global = pipeline.apply(stamped)?;
    let monthly = global.apply(WindowInto::of(CalendarWindows::months(1)))?;
    let january = Window::Interval(IntervalWindow::new(0, 31 * 86_400_000));
    for (collection, window) in [(global, Window::Global), (monthly, january)] {
        let values = collection.collect_windowed()?;
        assert_eq!(values[0].windows(), [window]);
        let again = Create::windowed_values(values.clone());
        assert_eq!(again.get_name(), "Create.WindowedValues");
        assert_eq!(pipeline.apply(again)?.collect_windowed()?, values);
    }
    Ok(())
}

#[test]
fn given_coders_are_the_ones_used() -> keyfold::Result<()> {
    let (pipeline, other) = (Pipeline::new(), IntervalWindow::new(0, 99));
    let value = WindowedValue::of(1, 7, [IntervalWindow::new(0, 10)], PaneInfo::NO_FIRING);
    let replacing = MappedCoder::of(IntervalWindowCoder, move |_: &IntervalWindow| other, Ok);
    let create = Create::windowed_values_coded([value], BigEndianLongCoder);
    let ones = pipeline.apply(create.with_window_coder(replacing))?;
    assert_eq!(ones.collect_windowed()?[0].windows(), [Window::Interval(other)]);
    let pairs = ones
        .apply(FlatMap::of_coded(|n: i64| [n, n], BigEndianLongCoder))?
        .apply(WithKeys::of_coded(|n: &i64| n + 1, BigEndianLongCoder))?;
    assert_eq!(pairs.get_coder().name(), "KvCoder(BigEndianLongCoder, BigEndianLongCoder)");
    assert_eq!(pairs.collect()?, [(2, 1), (2, 1)]);
    assert_eq!(pipeline.steps()[2].get_output(), pairs.schema());
    Ok(())
}
