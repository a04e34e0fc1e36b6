//! A sum by key, beside a rayon fold into hashbrown maps followed by a merge.

#[path = "support/datasets.rs"]
mod datasets;

use std::hash::Hash;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use datasets::{Shape, batches, labelled, scattered};
use hashbrown::HashMap;
use keyfold::arrow::array::{AsArray, RecordBatch};
use keyfold::arrow::datatypes::{Float64Type, Int64Type};
use keyfold::prelude::*;
use rayon::prelude::*;

const ROWS: usize = 10_000_000;

/// One map a thread, which is the fastest split.
fn baseline<'a, K: Hash + Eq + Send, I: Iterator<Item = K>>(
    batches: &'a [RecordBatch],
    keys: impl Fn(&'a RecordBatch) -> I + Sync,
) -> HashMap<K, f64> {
    let add = |mut sums: HashMap<K, f64>, (key, value)| {
        *sums.entry(key).or_default() += value;
        sums
    };
    let rows = |batch: &'a RecordBatch| {
        keys(batch).zip(batch["v"].as_primitive::<Float64Type>().values().iter().copied())
    };
    let parts = batches.par_chunks(batches.len().div_ceil(rayon::current_num_threads()));
    let maps = parts.map(|part| part.iter().flat_map(rows).fold(HashMap::new(), add));
    maps.reduce_with(|sums, other| other.into_iter().fold(sums, add)).unwrap()
}

fn sum_by_key(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    let shapes = [
        ("i64/100_keys", Shape::Uniform { keys: 100 }),
        ("i64/1m_keys", Shape::Uniform { keys: 1_000_000 }),
        ("i64/distinct", Shape::Distinct),
        ("i64/zipf", Shape::Zipf { keys: 1_000_000 }),
        ("i64/hot", Shape::Hot { keys: 1_000_000 }),
        ("string/100k_keys", Shape::Uniform { keys: 100_000 }),
    ];
    for (name, shape) in shapes {
        let (ranks, is_text) = (shape.ranks(ROWS, 1), name.starts_with("string"));
        let batches =
            batches(if is_text { labelled(&ranks, "user-") } else { scattered(&ranks) }, &[]);
        let question = GroupBy::new(["k"]).aggregate("sum", Agg::sum("v"));
        let ours = || question.run(batches[0].schema(), &batches).unwrap().num_rows();
        let theirs = || match is_text {
            true => {
                baseline(&batches, |batch| batch["k"].as_string::<i32>().iter().flatten()).len()
            }
            false => baseline(&batches, |batch| {
                batch["k"].as_primitive::<Int64Type>().values().iter().copied()
            })
            .len(),
        };
        assert_eq!(ours(), theirs());
        let mut group = criterion.benchmark_group(format!("sum/{name}"));
        group.sampling_mode(SamplingMode::Flat);
        group.bench_function("keyfold", |bencher| bencher.iter(ours));
        group.bench_function("baseline", |bencher| bencher.iter(theirs));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = sum_by_key
}
criterion_main!(benches);
