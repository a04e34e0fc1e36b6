//! How the kernel's time changes with one thing at a time. Compare the members of a group.

#[path = "support/datasets.rs"]
#[expect(dead_code, reason = "not every shape is used here")]
mod datasets;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use datasets::{Shape, batches, labelled, scattered};
use keyfold::arrow::array::{
    ArrayRef, AsArray, Int64Array, ListArray, RecordBatch, StringArray, TimestampMillisecondArray,
};
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::{DataType, Float64Type, Int64Type};
use keyfold::prelude::*;
use rayon::prelude::*;

const ROWS: usize = 10_000_000;

fn by_key(aggregate: Agg) -> GroupBy {
    GroupBy::new(["k"]).aggregate("result", aggregate)
}

fn time(
    criterion: &mut Criterion,
    group: &str,
    name: &str,
    question: GroupBy,
    threads: usize,
    batches: &[RecordBatch],
) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let question = question.with_options(RunOptions::new().with_thread_pool(Arc::new(pool)));
    let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum::<u64>();
    criterion.benchmark_group(group).sampling_mode(SamplingMode::Flat).bench_function(
        name,
        |bencher| {
            bencher.iter(|| {
                assert_eq!(
                    question.run(batches[0].schema(), batches).unwrap().report().rows(),
                    rows
                )
            });
        },
    );
}

fn hot_keys(criterion: &mut Criterion) {
    let users = scattered(&Shape::Uniform { keys: 2_000_000 }.ranks(ROWS, 2));
    let times = TimestampMillisecondArray::from_iter_values(
        Shape::Uniform { keys: 86_400_000 }.ranks(ROWS, 3).into_iter().map(|ms| ms as i64),
    );
    let batches = batches(
        scattered(&Shape::Hot { keys: 1_000_000 }.ranks(ROWS, 1)),
        &[("user", users), ("t", Arc::new(times))],
    );
    let sessions =
        by_key(Agg::sum("v")).window("t", Sessions::with_gap_duration(Duration::from_millis(50)));
    for (name, question) in [
        ("distinct", by_key(Agg::count_distinct("user"))),
        ("median", by_key(Agg::median("v"))),
        ("sessions", sessions),
    ] {
        for threads in [1, 2] {
            time(
                criterion,
                &format!("hot/{name}"),
                &format!("{threads}_threads"),
                question.clone(),
                threads,
                &batches,
            );
        }
    }
}

fn dictionaries(criterion: &mut Criterion) {
    let encoded = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    for (name, keys, prefix) in [
        ("100", 100, "id"),
        ("100k", 100_000, "user-"),
        ("100k_long", 100_000, "https://example.org/some/long/path/"),
    ] {
        let plain = labelled(&Shape::Uniform { keys }.ranks(ROWS, 1), prefix);
        for (form, keys) in [("dictionary", cast(&plain, &encoded).unwrap()), ("plain", plain)] {
            time(
                criterion,
                &format!("dictionary/{name}"),
                form,
                by_key(Agg::sum("v")),
                2,
                &batches(keys, &[]),
            );
        }
    }
}

struct ScalarSum;

impl CombineFn<f64> for ScalarSum {
    type Acc = f64;
    type Out = f64;

    fn create(&self) -> f64 {
        0.0
    }

    fn add(&self, sum: &mut f64, value: f64) -> keyfold::Result<()> {
        self.merge(sum, value)
    }

    fn merge(&self, sum: &mut f64, other: f64) -> keyfold::Result<()> {
        *sum += other;
        Ok(())
    }

    fn extract(&self, sum: f64) -> keyfold::Result<f64> {
        Ok(sum)
    }
}

fn sums(criterion: &mut Criterion) {
    for keys in [1_000, 100_000] {
        let batches = batches(scattered(&Shape::Uniform { keys }.ranks(ROWS, 1)), &[]);
        for (name, sum) in [
            ("built_in", Agg::sum("v")),
            ("exact", Agg::sum("v").exact()),
            ("users", Agg::custom(["v"], ScalarSum)),
        ] {
            time(criterion, &format!("sums/{keys}_keys"), name, by_key(sum), 2, &batches);
        }
    }
}

fn key_patterns(criterion: &mut Criterion) {
    let ranks = Shape::Uniform { keys: 1_000_000 }.ranks(ROWS, 1);
    let integers = |keys: &mut dyn Iterator<Item = u64>| {
        Arc::new(Int64Array::from_iter_values(keys.map(|key| key as i64))) as ArrayRef
    };
    let patterns = [
        ("random", scattered(&ranks)),
        ("strided", integers(&mut ranks.iter().map(|rank| rank * ((1 << 32) + 4096)))),
        ("sorted", integers(&mut (0..ROWS as u64).map(|row| row / 10))),
        ("common_prefix", labelled(&ranks, "the/same/long/prefix/")),
        ("few_long", labelled(&Shape::Uniform { keys: 2000 }.ranks(ROWS, 1), "a/folder/of/pages/")),
    ];
    for (name, keys) in patterns {
        time(criterion, "keys", name, by_key(Agg::sum("v")), 2, &batches(keys, &[]));
    }
    let once = batches(scattered(&ranks), &[]);
    time(criterion, "keys", "random_ten_times", by_key(Agg::sum("v")), 2, &vec![once; 10].concat());
}

fn slices(criterion: &mut Criterion) {
    let lists = (0..1_000_000).map(|row| Some([Some(row % 1000), Some(7)]));
    let whole = RecordBatch::try_from_iter([(
        "k",
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)) as ArrayRef,
    )])
    .unwrap();
    let sliced: Vec<_> = (0..1000).map(|part| whole.slice(1000 * part, 1000)).collect();
    time(criterion, "list_keys", "whole", by_key(Agg::count()), 2, &[whole]);
    time(criterion, "list_keys", "1000_slices", by_key(Agg::count()), 2, &sliced);
}

fn one_long_label(criterion: &mut Criterion) {
    const LONG: &str = "a label that is far longer than all of the others";
    let ranks = Shape::Uniform { keys: 1000 }.ranks(ROWS, 1);
    type IsLong = fn(usize, u64) -> bool;
    let cases: [(_, IsLong); 3] = [
        ("never", |_, _| false),
        ("in_one_row", |row, _| row == ROWS / 100),
        ("as_often_as_the_others", |_, rank| rank == 0),
    ];
    for (lengths, digits) in [("even", 4), ("uneven", 1)] {
        for (name, is_long) in cases {
            let label = |(row, &rank)| match is_long(row, rank) {
                true => LONG.to_owned(),
                false => format!("id{rank:0digits$}"),
            };
            let labels = StringArray::from_iter_values(ranks.iter().enumerate().map(label));
            let batches = batches(Arc::new(labels), &[]);
            time(
                criterion,
                &format!("long_label/{lengths}"),
                name,
                by_key(Agg::sum("v")),
                2,
                &batches,
            );
        }
    }
}

fn batch_sizes(criterion: &mut Criterion) {
    for (name, keys) in [
        ("1000_integers", scattered(&Shape::Uniform { keys: 1000 }.ranks(ROWS, 1))),
        ("100k_strings", labelled(&Shape::Uniform { keys: 100_000 }.ranks(ROWS, 1), "user-")),
    ] {
        let large = batches(keys, &[]);
        for rows in [1 << 16, 1 << 10] {
            let cut = |batch: &RecordBatch| {
                let slice = |start| batch.slice(start, rows.min(batch.num_rows() - start));
                (0..batch.num_rows()).step_by(rows).map(slice).collect::<Vec<_>>()
            };
            let batches: Vec<_> = large.iter().flat_map(cut).collect();
            time(
                criterion,
                &format!("batch_rows/{name}"),
                &rows.to_string(),
                by_key(Agg::sum("v")),
                2,
                &batches,
            );
        }
    }
}

fn no_keys(criterion: &mut Criterion) {
    let integers = Int64Array::from_iter_values(0..ROWS as i64);
    let decimals = cast(&integers, &DataType::Decimal128(18, 2)).unwrap();
    let batches = batches(Arc::new(integers), &[("d", decimals)]);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    for (column, group) in
        [("k", "no_keys/int64"), ("v", "no_keys/float64"), ("d", "no_keys/decimal128")]
    {
        let read = |batch: &RecordBatch| {
            let data = batch[column].to_data();
            data.buffers()[0].typed_data::<u64>().iter().fold(0, |all, word| all ^ word)
        };
        criterion.benchmark_group(group).bench_function("read_once", |bencher| {
            bencher.iter(|| pool.install(|| batches.par_iter().map(read).max()))
        });
        for (name, aggregate) in [("sum", Agg::sum(column)), ("max", Agg::max(column))] {
            time(criterion, group, name, GroupBy::all().aggregate(name, aggregate), 2, &batches);
        }
    }
}

fn small_call(criterion: &mut Criterion) {
    let (batches, question) = (
        batches(scattered(&Shape::Uniform { keys: 100 }.ranks(1000, 1)), &[]),
        by_key(Agg::sum("v")),
    );
    let by_hand = || {
        let (keys, values) = (
            batches[0]["k"].as_primitive::<Int64Type>(),
            batches[0]["v"].as_primitive::<Float64Type>(),
        );
        let mut sums = HashMap::<i64, f64>::new();
        keys.values()
            .iter()
            .zip(values.values())
            .for_each(|(key, value)| *sums.entry(*key).or_default() += value);
        sums
    };
    let mut group = criterion.benchmark_group("1000_rows");
    group.bench_function("keyfold", |bencher| {
        bencher.iter(|| question.run(batches[0].schema(), &batches).unwrap())
    });
    group.bench_function("hash_map", |bencher| bencher.iter(by_hand));
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_millis(800));
    targets = hot_keys, dictionaries, sums, key_patterns, slices, one_long_label, batch_sizes, no_keys, small_call
}
criterion_main!(benches);
