//! The memory limit holds for any question. The allocator counts for the whole process, so this is a
//! binary of its own with a single test.

#[path = "support/allocations.rs"]
mod allocations;

use std::sync::Arc;
use std::time::Duration;

use allocations::peak;
use fastrand::Rng;
use keyfold::Error;
use keyfold::arrow::array::{
    ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray, StructArray, TimestampSecondArray,
};
use keyfold::prelude::*;

/// A quarter of the least that is promised, with threads and rows to match, keeps this quick.
const LIMIT: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
enum Feed {
    Pushes,
    Stream,
    /// Each batch goes through the state of another aggregator.
    Merges,
    /// The state is also saved on the way.
    Saves,
    /// The answer is asked of the state.
    Asks,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    aggregate: &'static str,
    copies: usize,
    keys: i64,
    rows: i64,
    batch_rows: i64,
    text_bytes: usize,
    threads: usize,
    feed: Feed,
    window: Option<&'static str>,
    is_sorted: bool,
}

impl Case {
    const PLAIN: Self = Self {
        aggregate: "mean",
        copies: 1,
        keys: 1 << 40,
        rows: 600_000,
        batch_rows: 10_000,
        text_bytes: 0,
        threads: 8,
        feed: Feed::Pushes,
        window: None,
        is_sorted: false,
    };

    fn random(rng: &mut Rng) -> Self {
        let aggregates = ["mean", "to_list", "median", "distinct", "max", "histogram", "top"];
        let aggregate = rng.choice(aggregates).unwrap();
        let copies = rng.choice([1, 1, 4, 40]).unwrap();
        let text_bytes = rng.choice([0, 40, 2000]).unwrap();
        let row_bytes = match aggregate {
            "histogram" => 1600,
            "distinct" | "max" => 60 + text_bytes,
            _ => 60,
        };
        let rows = (3 * LIMIT / (row_bytes * copies).max(text_bytes)) as i64;
        Self {
            aggregate,
            copies,
            rows,
            text_bytes,
            keys: rng.choice([1, 8, 1000, 1 << 40]).unwrap(),
            batch_rows: (rows / rng.choice([100, 1000]).unwrap()).max(1),
            threads: rng.choice([1, 2, 32]).unwrap(),
            feed: rng.choice([Feed::Pushes, Feed::Stream, Feed::Merges, Feed::Saves]).unwrap(),
            window: rng.choice([None, None, Some("sliding"), Some("sessions")]).unwrap(),
            is_sorted: rng.bool(),
        }
    }

    fn batch(&self, start: i64) -> RecordBatch {
        let rows = start..self.rows.min(start + self.batch_rows);
        let keys = rows.clone().map(|row| (row % self.keys).wrapping_mul(0x2545_f491_4f6c_dd1d));
        let texts = rows.clone().map(|row| format!("{row}{}", "x".repeat(self.text_bytes)));
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values(texts));
        RecordBatch::try_from_iter([
            ("k", Arc::new(Int64Array::from_iter_values(keys)) as ArrayRef),
            ("v", Arc::new(Int32Array::from_iter_values(rows.clone().map(|row| row as i32)))),
            ("s", texts.clone()),
            ("record", Arc::new(StructArray::try_from(vec![("s", texts)]).unwrap())),
            ("t", Arc::new(TimestampSecondArray::from_iter_values(rows))),
        ])
        .unwrap()
    }

    fn question(&self) -> GroupBy {
        let aggregate = match self.aggregate {
            "mean" => Agg::mean("v"),
            "to_list" => Agg::to_list("v"),
            "median" => Agg::median("v"),
            "distinct" => Agg::count_distinct("s"),
            "max" => Agg::max("s"),
            "concat" => Agg::concat("s", ","),
            "first" => Agg::first("record"),
            "histogram" => Agg::histogram("v", 0..200),
            _ => Agg::top("v", 50),
        };
        let counted = GroupBy::new(["k"]).aggregate("rows", Agg::count());
        let question = (0..self.copies)
            .fold(counted, |all, n| all.aggregate(n.to_string(), aggregate.clone()));
        let seconds = Duration::from_secs;
        let question = match self.window {
            Some("sliding") => {
                question.window("t", SlidingWindows::of(seconds(20)).every(seconds(10)))
            }
            Some(_) => question.window("t", Sessions::with_gap_duration(seconds(5))),
            None => question,
        };
        if self.is_sorted { question.sorted() } else { question }
    }

    /// The rows that the answer counts.
    fn run(&self) -> keyfold::Result<i64> {
        let options = RunOptions::new().with_threads(self.threads).with_memory_limit(LIMIT);
        let (question, schema) = (self.question(), self.batch(0).schema());
        let mut running = question.clone().with_options(options).start(schema.clone())?;
        let mut batches =
            (0..self.rows).step_by(self.batch_rows as usize).map(|start| self.batch(start));
        match self.feed {
            Feed::Stream => running.push_stream(batches.map(Ok::<_, Error>))?,
            Feed::Merges => batches.try_for_each(|batch| {
                let mut part = question.start(schema.clone())?;
                part.push(&batch)?;
                running.merge(&part.state()?)
            })?,
            Feed::Pushes | Feed::Saves | Feed::Asks => {
                batches.try_for_each(|batch| running.push(&batch))?
            }
        }
        if let Feed::Saves = self.feed {
            running.save(tempfile::tempdir().unwrap().path().join("state"))?;
        }
        let counted = |batch: RecordBatch| {
            let counts = batch["rows"].as_any().downcast_ref::<Int64Array>().unwrap();
            counts.values().iter().sum::<i64>()
        };
        let answer = match self.feed {
            Feed::Asks => running.ask_stream(&question)?,
            _ => running.finish_stream()?,
        };
        answer.map(|batch| Ok(counted(batch?))).sum()
    }

    /// Says whether it fitted.
    fn check(&self) -> bool {
        let (outcome, bytes) = peak(|| self.run());
        assert!(bytes <= LIMIT * 3 / 2, "{} MiB for {self:?}", bytes >> 20);
        let overlap = if self.window == Some("sliding") { 2 } else { 1 };
        match outcome {
            Ok(rows) => assert_eq!(rows, overlap * self.rows, "{self:?}"),
            Err(Error::MemoryLimit { .. }) if self.keys <= 8 => return false,
            Err(error) => panic!("{error} for {self:?}"),
        }
        true
    }
}

#[test]
fn no_question_takes_more_than_half_again_its_limit() {
    let plain = Case::PLAIN;
    let wordy = Case { rows: 30_000, batch_rows: 300, text_bytes: 2000, ..plain };
    let fitting = [
        Case { aggregate: "concat", keys: 1000, ..wordy },
        Case { aggregate: "first", ..wordy },
        Case { aggregate: "concat", keys: 1, rows: 3000, ..wordy },
        Case { copies: 500, keys: 4096, rows: 8192, batch_rows: 8192, ..plain },
        Case { aggregate: "to_list", keys: 8, rows: 1_200_000, ..plain },
        Case { aggregate: "median", keys: 1, rows: 1_150_000, feed: Feed::Saves, ..plain },
        Case { aggregate: "median", keys: 1, rows: 1_150_000, feed: Feed::Asks, ..plain },
        Case { threads: 32, rows: 1_000_000, ..plain },
        Case { keys: 10, rows: 100_000, batch_rows: 10, feed: Feed::Merges, ..plain },
    ];
    fitting.iter().for_each(|case| assert!(case.check(), "{case:?}"));
    assert!(!Case { aggregate: "to_list", keys: 1, rows: 1_200_000, ..plain }.check());
    let seeds = std::env::var("KEYFOLD_LIMIT_SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(|seed| _ = Case::random(&mut Rng::with_seed(seed)).check());
}
