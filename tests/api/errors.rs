//! Bad input, and failures on the way.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use keyfold::arrow::array::{RecordBatch, new_null_array};
use keyfold::arrow::datatypes::{DataType, Field, Schema, UnionFields, UnionMode};
use keyfold::prelude::*;

use crate::support::*;

fn sales() -> RecordBatch {
    table([("k", texts(["a", "b"])), ("price", floats([1.0, 2.0])), ("t", times([0, 1]))])
}

#[test]
fn bad_questions_are_refused_by_name_before_any_row() {
    let start = |question: GroupBy| question.start(sales().schema());
    let with = |aggregate| start(GroupBy::new(["k"]).aggregate("result", aggregate));
    refused!(
        start(GroupBy::new(["prise"])),
        UnknownColumn,
        "no column \"prise\"; the input has \"k\", \"price\", \"t\""
    );
    refused!(with(Agg::sum("k")), UnsupportedType, "\"k\"", "Utf8");
    refused!(with(Agg::sum("t")), UnsupportedType, "\"t\"");
    refused!(with(Agg::any("price")), UnsupportedType, "booleans");
    refused!(with(Agg::count().filter("price")), UnsupportedType, "filter");
    refused!(with(Agg::sum("price").wrapping()), UnsupportedType, "integers");
    refused!(with(Agg::min("price").exact()), InvalidArgument, "exact");
    refused!(with(Agg::sum("price").order_by("t")), InvalidArgument, "order_by");
    refused!(with(Agg::quantile("price", f64::NAN)), InvalidArgument, "0 to 1");
    refused!(with(Agg::custom(["price"], reduce(i64::max))), UnsupportedType, "\"price\"");
    refused!(with(Agg::custom(["price", "t"], reduce(f64::max))), InvalidArgument, "2 columns");
    refused!(start(count_by_key().aggregate("k", Agg::count())), DuplicateColumn, "\"k\"");
    refused!(start(count_by_key().with_source(1 << 24)), InvalidArgument, "source");
    refused!(
        start(count_by_key().with_options(RunOptions::new().with_threads(0))),
        InvalidArgument,
        "threads"
    );
    refused!(
        start(count_by_key().with_options(RunOptions::new().with_memory_limit(0))),
        InvalidArgument,
        "limit"
    );
    refused!(
        run(&count_by_key(), &[table([("k", ints([1])), ("k", ints([2]))])]),
        DuplicateColumn,
        "input"
    );
}

#[test]
fn unsupported_types_are_refused_by_column() {
    let start = |data_type| {
        count_by_key().start(Arc::new(Schema::new(vec![Field::new("k", data_type, true)])))
    };
    refused!(
        start(DataType::Union(UnionFields::empty(), UnionMode::Sparse)),
        UnsupportedType,
        "\"k\""
    );
    let nested = |depth| (0..depth).fold(DataType::Int8, |item, _| DataType::new_list(item, true));
    refused!(start(nested(33)), TooLarge, "\"k\"", "32");
    assert_eq!(ask(&count_by_key(), &[table([("k", new_null_array(&nested(32), 2))])]), "null 2");
}

#[test]
fn a_refused_batch_changes_nothing() -> keyfold::Result<()> {
    let mut running =
        count_by_key().window("t", FixedWindows::of(ms(10))).sorted().start(sales().schema())?;
    running.push(&sales())?;
    refused!(running.push(&sales().project(&[0, 1])?), SchemaMismatch, "lacks column \"t\"");
    let numbered = table([("k", ints([1])), ("t", times([Some(0)]))]);
    refused!(running.push(&numbered), SchemaMismatch, "\"k\" has type Int64");
    let at = |time| {
        table([
            ("k", texts(["c", "d"])),
            ("price", floats([1.0, 2.0])),
            ("t", times([Some(0), time])),
        ])
    };
    refused!(running.push(&at(None)), InvalidRow, "row 3", "\"t\"", "null");
    refused!(running.push(&at(Some(i64::MAX))), InvalidRow, "row 3", "range");
    assert_eq!(shown(&running.finish()?), "a 0 10 1; b 0 10 1");
    Ok(())
}

fn many() -> RecordBatch {
    table([("k", ints((0..200_000).map(|n| n % 1000)))])
}

#[test]
fn cancelling_poisons_the_aggregator() {
    let options = RunOptions::new().with_progress(|rows| {
        if rows > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let mut running = count_by_key().with_options(options).start(many().schema()).unwrap();
    refused!(running.push(&many()), Cancelled);
    refused!(running.state(), Poisoned);
    refused!(running.finish(), Poisoned);
}

#[test]
fn a_users_panic_reaches_the_caller_and_the_pool_still_works() {
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    let options = RunOptions::new().with_thread_pool(pool);
    let panics = Agg::custom(
        ["k"],
        reduce(|a: i64, _| if a == 999 { std::panic::resume_unwind(Box::new("mine")) } else { a }),
    );
    let mut running = GroupBy::new(["k"])
        .aggregate("x", panics)
        .with_options(options.clone())
        .start(many().schema())
        .unwrap();
    let panic = catch_unwind(AssertUnwindSafe(|| running.push(&many()))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"mine"));
    refused!(running.finish(), Poisoned);
    let answer = run(&count_by_key().with_options(options), &[many()]).unwrap();
    assert_eq!((answer.num_rows(), answer.report().threads()), (1000, 2));
}

#[test]
fn small_inputs_stay_on_the_calling_thread() {
    let caller = std::thread::current().id();
    let checks =
        reduce(move |a: i64, _| if std::thread::current().id() == caller { a } else { -1 });
    let question = GroupBy::all()
        .aggregate("x", Agg::custom(["k"], checks))
        .with_options(RunOptions::new().with_threads(4));
    assert_eq!(ask(&question, &[table([("k", ints([7; 5000]))])]), "7");
}

#[test]
fn users_text_is_escaped_where_it_is_printed() {
    let answer = run(
        &count_by_key().aggregate("\x1b[1m", Agg::count()),
        &[table([("k", texts(["a\n\x1b[31m\u{202e}"]))])],
    )
    .unwrap();
    let printed = format!("{answer}{}", answer.report());
    assert!(
        printed.contains(r"a\n\u{1b}[31m\u{202e}") && !printed.contains(['\x1b', '\u{202e}']),
        "{printed}"
    );
    assert!(run(&count_by_key(), &[many()]).unwrap().to_string().ends_with("50 of 1000 rows"));
}

#[test]
fn a_stream_that_fails_while_it_is_read_ahead_poisons() -> keyfold::Result<()> {
    let batch = table([("k", ints(0..40_000))]);
    let question = count_by_key().with_options(RunOptions::new().with_threads(2));
    for good in [0, 3, 250] {
        let mut running = question.start(batch.schema())?;
        let batches =
            std::iter::repeat_n(batch.clone(), good).chain([table([("other", ints([1]))])]);
        refused!(running.push_stream(batches.map(Ok::<_, keyfold::Error>)), SchemaMismatch);
        refused!(running.finish(), Poisoned);
    }
    Ok(())
}
