//! An order and a limit give the first rows of the whole answer, once that is put in order.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};

use super::model::{compare, get, is_close, reversed};
use super::reached::{Reached, Trial};
use super::{Case, check_seeds, seeds};
use crate::coder::{Row, Value};
use crate::{Agg, Aggregator, Error, GroupBy, RunOptions};

fn by_term(a: &Row, b: &Row, (column, descends): &(String, bool)) -> Ordering {
    match (get(a, column), get(b, column)) {
        (a, b) if *descends => reversed(a, b),
        (a, b) => compare(a, b),
    }
}

#[test]
fn limited_answers_are_the_start_of_whole_ones() {
    let mut reached = Reached::default();
    check_seeds(seeds(5000..5400), |seed| {
        let mut case = Case::new(seed, seed % 4 == 0);
        let ranks = [
            ("n", Agg::count()),
            ("distinct", Agg::count_distinct("v")),
            ("least", Agg::min("r")),
            ("total", Agg::sum("i")),
        ];
        case.question =
            ranks.into_iter().fold(case.question.clone().sorted(), |question, (name, rank)| {
                question.aggregate(name, rank)
            });
        let options = case.options();
        let whole = case.fed(options).and_then(Aggregator::finish).unwrap();

        // The other aggregates may round differently in each run.
        let schema = whole.schema();
        let fields = schema
            .fields()
            .iter()
            .filter(|field| !field.name().starts_with('a') && !field.data_type().is_nested());
        let columns: Vec<_> = fields.map(|field| field.name().clone()).collect();
        let rng = &mut case.rng;
        let mut terms = Vec::from_iter(
            rng.choice([None, None, Some("n"), Some("distinct")])
                .unwrap()
                .map(|count| (count.to_owned(), true)),
        );
        terms.extend(
            (0..rng.usize(..3)).map(|_| (rng.choice(&columns).unwrap().clone(), rng.bool())),
        );
        let limit =
            rng.choice([Some(0), Some(1), Some(2), Some(3), Some(10), Some(1000), None]).unwrap();
        for (column, descends) in &terms {
            let question = case.question.clone();
            case.question = if *descends {
                question.order_by_descending(column)
            } else {
                question.order_by(column)
            };
        }
        case.question = limit.into_iter().fold(case.question.clone(), GroupBy::limit);

        let mut wanted = whole.to_rows().unwrap();
        wanted.sort_by(|a, b| {
            terms.iter().fold(Ordering::Equal, |order, term| order.then(by_term(a, b, term)))
        });
        wanted.truncate(limit.unwrap_or(usize::MAX));
        let options =
            if seed % 4 == 0 { case.options().with_memory_limit(100_000) } else { case.options() };
        let answer = match case.rng.u8(..4) {
            0 => case.fed(options).and_then(Aggregator::finish),
            1 if seed % 4 == 0 => case.fed(options).and_then(|mut running| running.snapshot()),
            _ => {
                let question = case.question.clone().with_options(options);
                question.run(case.batches[0].schema(), &case.batches)
            }
        };
        let found = match answer {
            Err(Error::MemoryLimit { .. }) => return,
            answer => answer.unwrap_or_else(|error| panic!("seed {seed}: {error}")),
        };
        assert_eq!(found.schema(), schema);
        reached.note(&found);
        let cells = |rows: &[Row]| {
            Value::List(rows.iter().flat_map(Row::iter).map(|(_, value)| value.clone()).collect())
        };
        let found = found.to_rows().unwrap();
        assert!(
            is_close(&cells(&found), &cells(&wanted), 1e-6),
            "seed {seed}: {found:?} is not {wanted:?} by {terms:?}"
        );
    });
    reached.check(Trial::Limits);
}

/// Under the thresholds that ship, on shapes that random questions are too small to have.
#[test]
fn the_greatest_counts_of_many_keys_are_those_of_a_map() {
    const ROWS: i64 = 200_000;
    let shapes: [fn(i64) -> i64; 5] = [
        |row| row,
        |row| -row,
        |row| row % (ROWS - 3),
        |row| if row > ROWS - 70_000 { -1 } else { row / 2 },
        |row| if row % 1000 < 8 && row > ROWS / 2 { -(row % 1000) } else { row },
    ];
    // Keys that ascend are never tagged, so most cases have their first rows out of order.
    let cases = shapes.into_iter().map(|shape| (shape, 2)).chain([(shapes[0], 0), (shapes[3], 0)]);
    for (number, (shape, swapped)) in cases.enumerate() {
        let mut keys: Vec<_> = (0..ROWS).map(|row| shape(row) << 30).collect();
        keys.swap(0, swapped);
        let mut counts = BTreeMap::new();
        keys.iter().for_each(|&key| *counts.entry(key).or_insert(0_i64) += 1);
        let mut wanted = Vec::from_iter(counts);
        wanted.sort_by_key(|&(_, count)| Reverse(count));
        let row = |&(key, count): &(i64, i64)| Row::new().with("k", key).with("n", count);
        let batch =
            RecordBatch::try_from_iter([("k", Arc::new(Int64Array::from(keys)) as _)]).unwrap();
        let question = GroupBy::new(["k"])
            .aggregate("n", Agg::count())
            .order_by_descending("n")
            .limit(5)
            .with_options(RunOptions::new().with_threads(1));
        let mut pushed = question.start(batch.schema()).unwrap();
        pushed.push_all(std::slice::from_ref(&batch)).unwrap();
        for answer in [pushed.finish(), question.run(batch.schema(), &[batch])] {
            let found = answer.unwrap().to_rows().unwrap();
            assert_eq!(found, Vec::from_iter(wanted[..5].iter().map(row)), "shape {number}");
        }
    }
}
