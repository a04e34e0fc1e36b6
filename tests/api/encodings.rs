//! Views, runs and dictionaries, whose buffers are not the size of their rows.

use keyfold::arrow::array::{
    ArrayRef, DictionaryArray, Int16Array, Int32Array, RecordBatch, RunArray, StringViewArray,
    StructArray,
};
use keyfold::prelude::*;

use crate::support::*;

fn views(rows: i64) -> ArrayRef {
    array(StringViewArray::from_iter_values((0..rows).map(|n| format!("{n:0100}"))))
}

#[test]
fn partitioned_state_holds_only_its_own_views() -> keyfold::Result<()> {
    let batch = table([("k", ints(0..2000)), ("v", views(2000))]);
    let mut running =
        GroupBy::new(["k"]).aggregate("first", Agg::first("v")).start(batch.schema())?;
    running.push(&batch)?;
    let mut bytes = |count| {
        running
            .state_partitions(count)
            .map(|all| all.iter().map(|s| s.as_bytes().len()).sum::<usize>())
    };
    let parts = bytes(20)?;
    assert!(parts < 2 * bytes(1)?, "{parts}");
    Ok(())
}

#[test]
fn spilled_rows_hold_only_their_own_views() -> keyfold::Result<()> {
    const ROWS: i64 = 30_000;
    let nested = StructArray::try_from(vec![("text", views(ROWS))])?;
    let question = GroupBy::new(["k"])
        .aggregate("first", Agg::first("v"))
        .with_options(RunOptions::new().with_memory_limit(4 << 20));
    let answer = run(&question, &[table([("k", ints(0..ROWS)), ("v", array(nested))])])?;
    assert_eq!(answer.num_rows(), ROWS as usize);
    let spilled = answer.report().spilled_bytes();
    assert!((1..1000 * ROWS as u64).contains(&spilled), "{spilled}");
    Ok(())
}

#[test]
fn a_long_run_of_a_large_value_is_decoded_a_little_at_a_time() {
    // Decoded at once, it would overflow a string array.
    let run = RunArray::try_new(&Int32Array::from(vec![30_000]), &texts(["x".repeat(80_000)]));
    assert_eq!(of(Agg::count_of("v"), array(run.unwrap())), "30000");
}

#[test]
fn narrow_run_ends_survive_the_copying_of_rows_into_windows() {
    struct Rows;

    impl CombineFn<i64> for Rows {
        type Acc = i64;
        type Out = i64;

        fn create(&self) -> i64 {
            0
        }
        fn add(&self, rows: &mut i64, _: i64) -> keyfold::Result<()> {
            self.merge(rows, 1)
        }
        fn merge(&self, rows: &mut i64, other: i64) -> keyfold::Result<()> {
            *rows += other;
            Ok(())
        }
        fn extract(&self, rows: i64) -> keyfold::Result<i64> {
            Ok(rows)
        }
    }
    let keys = RunArray::try_new(&Int16Array::from(vec![30_000]), &ints([7])).unwrap();
    let batch: RecordBatch =
        table([("k", array(keys)), ("t", times(vec![0; 30_000])), ("v", ints(0..30_000))]);
    let question = GroupBy::new(["k"])
        .window("t", SlidingWindows::of(ms(2)).every(ms(1)))
        .aggregate("rows", Agg::custom(["v"], Rows))
        .with_options(RunOptions::new().with_threads(1));
    assert_eq!(ask(&question, &vec![batch; 3]), "7 -1 1 90000; 7 0 2 90000");
}

/// Entries too long to be packed, which the kernel remembers by their indices.
fn long_entries(names: impl Iterator<Item = i32>, indices: impl Iterator<Item = i32>) -> ArrayRef {
    let entries = texts(names.map(|name| format!("{name:x<100}")));
    array(DictionaryArray::new(Int32Array::from_iter_values(indices), entries))
}

fn counts(answer: &Answer) -> Vec<i64> {
    answer.to_rows().unwrap().iter().map(|row| row.get("rows").unwrap().as_i64().unwrap()).collect()
}

#[test]
fn dictionaries_of_one_length_are_told_apart() {
    let batch =
        |names: [i32; 2]| table([("k", long_entries(names.into_iter(), [0, 0, 1].into_iter()))]);
    let answer = run(&count_by_key(), &[batch([1, 2]), batch([2, 3]), batch([3, 4])]).unwrap();
    assert_eq!(counts(&answer), [2, 3, 3, 1]);
}

#[test]
fn a_dictionary_outlives_the_tables_that_its_keys_fill() {
    let keys = long_entries(0..2000, (0..60_000).map(|row| row / 10 % 2000));
    let limited = RunOptions::new().with_threads(1).with_memory_limit(1 << 20);
    let answer = run(&count_by_key().with_options(limited), &[table([("k", keys)])]).unwrap();
    assert_eq!(counts(&answer), [30; 2000]);
}

#[test]
fn a_batchs_columns_are_found_by_name() {
    let first = table([("k", texts(["a"])), ("unused", ints([1])), ("v", ints([2]))]);
    let second = table([("v", ints([3])), ("extra", floats([0.5])), ("k", texts(["a"]))]);
    assert_eq!(ask(&GroupBy::new(["k"]).aggregate("sum", Agg::sum("v")), &[first, second]), "a 5");
}
