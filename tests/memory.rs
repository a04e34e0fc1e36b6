//! What a run allocates. The allocator counts for the whole process, so this is a binary of its own
//! with a single test.

#[path = "support/allocations.rs"]
mod allocations;

use std::sync::Arc;
use std::time::Duration;

use allocations::peak;
use keyfold::arrow::array::{
    ArrayRef, Int64Array, ListArray, RecordBatch, StringArray, TimestampSecondArray,
};
use keyfold::arrow::compute::cast;
use keyfold::arrow::datatypes::{DataType, Int64Type};
use keyfold::prelude::*;

/// Optimised builds run the full size.
const KEYS: i64 = if cfg!(debug_assertions) { 1_200_000 } else { 3_000_000 };
const BATCH: i64 = 50_000;

fn batch(rows: std::ops::Range<i64>, keys: i64, has_text: bool) -> RecordBatch {
    let scattered = rows.clone().map(|row| (row % keys).wrapping_mul(0x2545_f491_4f6c_dd1d));
    let key: ArrayRef = match has_text {
        true => Arc::new(StringArray::from_iter_values(
            scattered.map(|key| format!("https://example.org/some/long/path/{key}")),
        )),
        false => Arc::new(Int64Array::from_iter_values(scattered)),
    };
    let (values, times) =
        (Int64Array::from_iter_values(rows.clone()), TimestampSecondArray::from_iter_values(rows));
    RecordBatch::try_from_iter([
        ("k", key),
        ("v", Arc::new(values) as _),
        ("t", Arc::new(times) as _),
    ])
    .unwrap()
}

/// The groups and the peak bytes of streaming rows in and the answer out.
fn stream(question: GroupBy, rows: i64, keys: i64, has_text: bool) -> (i64, usize) {
    peak(|| {
        let mut running = question.start(batch(0..1, 1, has_text).schema()).unwrap();
        (0..rows / BATCH).for_each(|n| {
            running.push(&batch(n * BATCH..(n + 1) * BATCH, keys, has_text)).unwrap()
        });
        running.finish_stream().unwrap().map(|batch| batch.unwrap().num_rows() as i64).sum()
    })
}

fn by_key(aggregate: Agg, options: RunOptions) -> GroupBy {
    GroupBy::new(["k"]).aggregate("result", aggregate).with_options(options)
}

#[test]
fn runs_allocate_no_more_than_they_should() {
    a_slice_costs_its_own_rows_only();
    memory_follows_groups();
    a_fused_pipeline_holds_only_its_groups();
    the_limit_is_kept();
    the_first_groups_take_no_more_than_all();
    an_answer_larger_than_its_state_waits_for_its_reader();
}

fn a_slice_costs_its_own_rows_only() {
    let lists = (0..1_000_000).map(|row| Some([Some(row % 100), Some(7)]));
    let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists));
    let floats = cast(&lists, &DataType::new_list(DataType::Float64, true)).unwrap();
    for lists in [lists, floats] {
        let slice = [RecordBatch::try_from_iter([("k", lists.slice(500_000, 1000))]).unwrap()];
        let question = by_key(Agg::count_distinct("k"), RunOptions::new());
        let (answer, bytes) = peak(|| question.run(slice[0].schema(), &slice).unwrap());
        assert!(answer.num_rows() == 100 && bytes < 1 << 20, "{bytes} for {}", lists.data_type());
    }
}

fn memory_follows_groups() {
    let sums = |threads, passes| {
        stream(
            by_key(Agg::sum("v"), RunOptions::new().with_threads(threads)),
            passes * KEYS,
            KEYS,
            false,
        )
    };
    let passes = if cfg!(debug_assertions) { 6 } else { 20 };
    let runs = [sums(1, 2), sums(1, 3), sums(1, passes), sums(8, 3)];
    assert_eq!(runs.map(|(groups, _)| groups), [KEYS; 4]);
    // The peak is at the first merge, when rows and groups are both held. Two passes may end sooner.
    let [twice, thrice, often, wide] = runs.map(|(_, bytes)| bytes);
    assert!(often < thrice * 5 / 4 && often < twice * 2 && wide < thrice * 2, "{runs:?}");

    let (groups, bytes) =
        stream(by_key(Agg::to_list("v"), RunOptions::new()), 500_000, 500_000, false);
    assert!(groups == 500_000 && bytes < 64 << 20, "{bytes}");
}

fn a_fused_pipeline_holds_only_its_groups() {
    let lines = Arc::new(vec!["to be or not to be".to_owned(); 200_000]);
    let words = FlatMap::emitting(|line: &String, out| {
        line.split(' ').for_each(|word| out.emit((word, 1)))
    });
    let (counts, bytes) = peak(|| {
        let pipeline = Pipeline::with_options(RunOptions::new().with_threads(2));
        let words = pipeline.apply(Create::shared(lines.clone()))?.apply(words)?;
        words.apply(Combine::per_key(Sum))?.collect()
    });
    assert!(counts.unwrap().contains(&("be".to_owned(), 400_000)) && bytes < 3 << 20, "{bytes}");
}

fn the_limit_is_kept() {
    const LIMIT: usize = 16 << 20;
    let limited = || RunOptions::new().with_threads(2).with_memory_limit(LIMIT);
    let sessions = by_key(Agg::count(), limited())
        .window("t", Sessions::with_gap_duration(Duration::from_secs(5)));
    let cases = [
        (by_key(Agg::sum("v"), limited()).sorted(), 600_000, false, 600_000),
        (by_key(Agg::sum("v"), limited()), 300_000, true, 300_000),
        (by_key(Agg::count_distinct("v"), limited()), 100, false, 100),
        (sessions, 10, false, KEYS),
        (by_key(Agg::count(), limited()).order_by_descending("result").limit(10), KEYS, false, 10),
        (by_key(Agg::sum("v"), limited()).limit(400_000), 600_000, false, 400_000),
    ];
    for (question, keys, has_text, expected) in cases {
        let (groups, bytes) = stream(question.clone(), KEYS, keys, has_text);
        assert!(
            groups == expected && bytes < LIMIT * 5 / 4,
            "{groups} groups and {bytes} bytes for {question:?}"
        );
    }
}

fn the_first_groups_take_no_more_than_all() {
    let rows = [batch(0..600_000, 500_000, true)];
    let bytes = |question: GroupBy| peak(|| question.run(rows[0].schema(), &rows).unwrap()).1;
    let all = by_key(Agg::count(), RunOptions::new().with_threads(1));
    let first = bytes(all.clone().order_by_descending("result").limit(1000));
    let all = bytes(all);
    assert!(first < all, "{first} against {all}");
}

fn an_answer_larger_than_its_state_waits_for_its_reader() {
    const LIMIT: usize = 2 << 20;
    let second = Duration::from_secs(1);
    let question = by_key(Agg::count(), RunOptions::new().with_threads(1).with_memory_limit(LIMIT))
        .window("t", SlidingWindows::of(10_000 * second).every(second));
    let rows = batch(0..50, 50, false);
    let (windows, bytes) = peak(|| {
        let mut running = question.start(rows.schema()).unwrap();
        running.push(&rows).unwrap();
        running.finish_stream().unwrap().map(|batch| batch.unwrap().num_rows()).sum::<usize>()
    });
    assert!(windows == 500_000 && bytes < LIMIT / 2, "{windows} windows and {bytes} bytes");
}
