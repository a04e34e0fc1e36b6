//! A random question about a random table, and the check of its answers against the model.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use fastrand::Rng;
use rayon::ThreadPoolBuilder;

use super::data::{self, Encoding};
use super::model::{self, Model, Passes, Windows};
use super::shrinking::{at_most, show};
use super::thresholds::tiny;
use crate::coder::{Row, Value, rows_of};
use crate::column::IS_PORTABLE;
use crate::{Aggregator, Answer, GroupBy, RunOptions};

pub struct Case {
    pub seed: u64,
    pub rng: Rng,
    pub batches: Vec<RecordBatch>,
    pub rows: Vec<Row>,
    pub keys: Vec<String>,
    pub windows: Windows,
    /// Each with whether it is filtered.
    pub models: Vec<(Model, Passes)>,
    pub passes: Passes,
    pub question: GroupBy,
    pub is_sorted: bool,
}

/// One time in so many, a condition.
fn condition(rng: &mut Rng, one_in: u8) -> (Option<crate::Condition>, Passes) {
    match rng.choice(model::conditions()).filter(|_| rng.u8(..one_in) == 0) {
        Some((condition, passes)) => (Some(condition), passes),
        None => (None, |_| true),
    }
}

impl Case {
    pub fn new(seed: u64, is_savable: bool) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let count = rng.choice([1, 20, 150, 300, 400]).unwrap();
        Self::of_size(seed, rng, is_savable, count, &[1, 3, 20, 200])
    }

    /// A column draws on one of `distinct` ids of values.
    pub fn of_size(
        seed: u64,
        rng: &mut Rng,
        is_savable: bool,
        count: usize,
        distinct: &[usize],
    ) -> Self {
        let count = at_most(count);
        // Nested values make the model too slow for a large table.
        let depth = if count > 1000 { 2 } else { 0 };
        let names: Vec<_> =
            (0..rng.choice([0, 1, 1, 1, 2, 2, 3, 6]).unwrap()).map(|n| format!("k{n}")).collect();
        let mut keys = names.clone();
        let mut types: Vec<_> =
            names.iter().map(|key| (key.as_str(), data::any_type(rng, depth), 64)).collect();
        types.extend([
            ("v", data::any_type(rng, depth), 64),
            ("r", data::any_type(rng, depth), 64),
            ("x", data::numeric_type(rng), 40),
        ]);
        types.extend([
            ("i", DataType::Int32, 12),
            ("b", DataType::Boolean, 2),
            ("s", DataType::Utf8, 64),
        ]);
        let mut columns = vec![("t", data::times(rng, count), Encoding::random(rng))];
        for (name, data_type, bits) in types {
            let distinct = *rng.choice(distinct).unwrap();
            let mut column = data::column(rng, &data_type, count, distinct, bits);
            if name == "x" && data_type == DataType::UInt64 {
                column = arrow::compute::kernels::numeric::rem(
                    &column,
                    &arrow::array::UInt64Array::new_scalar(1 << 40),
                )
                .unwrap();
            }
            columns.push((name, column, Encoding::random(rng)));
        }
        // Some large tables get a key that hardly repeats, so that no worker's table can hold them.
        let has_ids = count > 1000 && seed.is_multiple_of(3);
        if has_ids {
            let ids = (0..count).map(|_| rng.i64(0..4 * count as i64) << 40);
            columns.push(("id", Arc::new(ids.collect::<Int64Array>()), Encoding::Plain));
        }
        let ascends = !has_ids && seed % 5 == 1;
        if ascends {
            columns.push(("place", data::ascending(rng, count), Encoding::Plain));
            keys.truncate(rng.usize(..2));
            keys.insert(0, "place".to_owned());
        }
        if !has_ids && seed % 20 == 2 {
            columns.push(("note", data::mostly_blank(rng, count), Encoding::Plain));
            keys = vec!["note".to_owned()];
        }
        let whole = RecordBatch::try_from_iter(
            columns.iter().map(|(name, column, _)| (name, column.clone())),
        )
        .unwrap();
        let mut cuts: Vec<_> =
            (0..rng.usize(..8)).map(|_| rng.usize(..=count)).chain([0, count]).collect();
        cuts.sort_unstable();
        let batch = |cut: &[usize]| {
            let encoded = columns.iter().map(|(name, column, encoding)| {
                (name, encoding.slice(column, cut[0], cut[1] - cut[0]), true)
            });
            RecordBatch::try_from_iter_with_nullable(encoded).unwrap()
        };
        let batches = cuts.windows(2).map(batch).collect();
        keys.extend(has_ids.then(|| "id".to_owned()));
        let period = rng.i128(1..40);
        let windows = match rng.u8(..if ascends { 30 } else { 6 }) {
            0 => Windows::Sliding { size: period, period, offset: rng.i128(0..period) },
            1 => Windows::Sliding {
                size: rng.i128(1..4 * period + 1),
                period,
                offset: rng.i128(0..period),
            },
            2 => Windows::Sessions { gap: period },
            _ => Windows::None,
        };
        let mut question = GroupBy::new(&keys).skip_null_timestamps();
        let mut models = Vec::new();
        let mut all = model::aggregates();
        let picks = rng.usize(..5);
        // The sketch is exact, as its model is, only for a few hundred values.
        all.retain(|(agg, _)| count < 512 || !format!("{agg:?}").contains("approx_count"));
        rng.shuffle(&mut all);
        all.truncate(picks);
        all.extend((!is_savable && rng.u8(..4) == 0).then(model::bare));
        for (place, (aggregate, model)) in all.into_iter().enumerate() {
            let (condition, passes) = condition(rng, 4);
            question = question.aggregate(
                format!("a{place}"),
                condition.into_iter().fold(aggregate, crate::Agg::filter_by),
            );
            models.push((model, passes));
        }
        let (condition, passes) = condition(rng, 3);
        question = condition.into_iter().fold(question, GroupBy::filter);
        question = windows
            .window_fn()
            .into_iter()
            .fold(question, |question, windows| question.window("t", windows));
        let is_sorted = rng.bool();
        question = if is_sorted { question.sorted() } else { question };
        question = match rng.u8(..6) {
            0 => question.with_hot_keys(rng.i32(-1..9)),
            1 => question.with_hot_keys(|key: &Row| format!("{key:?}").len() % 5),
            _ => question,
        };
        let rows = rows_of(whole.schema_ref().fields(), whole.columns(), count).unwrap();
        show(|| format!("{question:?} of {}\n{rows:?}", whole.schema()));
        Self {
            seed,
            rng: rng.fork(),
            batches,
            rows,
            keys,
            windows,
            models,
            passes,
            question,
            is_sorted,
        }
    }

    pub fn options(&mut self) -> RunOptions {
        // One run in four takes the paths of a processor without AVX2, and the others this one's.
        let is_portable = self.rng.u8(..4) == 0;
        IS_PORTABLE.set(is_portable);
        // Waves and partitions are cut differently for many threads.
        let threads = self.rng.usize(1..4) * if self.seed.is_multiple_of(8) { 6 } else { 1 };
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .start_handler(move |_| IS_PORTABLE.set(is_portable));
        let options = RunOptions::new().with_thread_pool(Arc::new(pool.build().unwrap()));
        let mut tuning = tiny(&mut self.rng);
        if self.keys.first().is_some_and(|key| key == "place") {
            // A morsel has whole groups only if it has more keys than a block has rows.
            tuning.block_rows = tuning.block_rows.min(1 + tuning.morsel_rows / 20);
        }
        RunOptions { tuning, ..options }
    }

    pub fn start(&self, options: RunOptions, source: usize) -> Aggregator {
        self.question
            .clone()
            .with_options(options)
            .with_source(source as u32)
            .start(self.batches[0].schema())
            .unwrap()
    }

    pub fn fed(&self, options: RunOptions) -> crate::Result<Aggregator> {
        let mut running = self.start(options, 0);
        self.batches.iter().try_for_each(|batch| running.push(batch)).map(|()| running)
    }

    /// Checks the answers, together, against the model of the first `rows`.
    pub fn check(&self, answers: &[Answer], rows: usize) {
        let context =
            format!("seed {}: {:?} of {}", self.seed, self.question, self.batches[0].schema());
        let rows: Vec<_> =
            self.rows[..rows].iter().filter(|row| (self.passes)(row)).cloned().collect();
        let groups = self.windows.groups(&rows, &self.keys);
        let split = |row: Row| {
            let mut key: Vec<_> = row.iter().map(|(_, value)| value.clone()).collect();
            let results = key.split_off(key.len() - self.models.len());
            (model::Key(Value::List(key)), results)
        };
        let mut found: Vec<_> =
            answers.iter().flat_map(|answer| answer.to_rows().unwrap()).map(split).collect();
        if !self.is_sorted || answers.len() > 1 {
            found.sort_by(|a, b| a.0.cmp(&b.0));
        }
        assert_eq!(found.len(), groups.len(), "{context}");
        for ((key, results), (wanted_key, rows)) in found.iter().zip(&groups) {
            assert!(key == wanted_key, "{:?} is not {:?}; {context}", key.0, wanted_key.0);
            for (result, (model, passes)) in results.iter().zip(&self.models) {
                let rows: Vec<_> = rows.iter().copied().filter(|row| passes(row)).collect();
                let wanted = model(&rows);
                assert!(
                    model::is_close(result, &wanted, 1e-6),
                    "{result:?} is not {wanted:?} for {:?}; {context}",
                    key.0
                );
            }
        }
    }
}
