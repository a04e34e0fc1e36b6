//! Random questions about random tables: small ones under thresholds so small that they reach every
//! path, and large ones under the thresholds that ship.
//!
//! `KEYFOLD_SEEDS=from..to` runs other seeds.

mod data;
mod model;
mod order;
mod reached;
mod shrinking;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use fastrand::Rng;
use rayon::ThreadPoolBuilder;

use self::data::Encoding;
use self::model::{Model, Passes, Windows};
use self::reached::{Reached, Trial};
use self::shrinking::{at_most, check_seeds, show};
use crate::coder::{Row, Value, rows_of};
use crate::column::{HeadReader, IS_PORTABLE, NumberingLimits};
use crate::tuning::Tuning;
use crate::{Agg, Aggregator, Answer, Error, GroupBy, RunOptions};

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("KEYFOLD_SEEDS") else { return default };
    let (from, to) = text.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

fn tiny(rng: &mut Rng) -> Tuning {
    // Some loops take 8 or 64 rows at a time.
    let scale = rng.choice([1, 1, 8]).unwrap();
    Tuning {
        block_rows: rng.usize(1..20 * scale),
        morsel_rows: rng.usize(2..60 * scale),
        fused_rows: rng.usize(1..40),
        computed_rows: 7,
        parallel_rows: rng.usize(1..50),
        local_groups: rng.choice([1, 4, 16, 100, 1000]).unwrap(),
        dense_bits: rng.choice([0, 6, 12]).unwrap(),
        roomy_slots: 1 << 17,
        gathers_bits: rng.bool(),
        heads: HeadReader { digest_mask: rng.choice([0, 3, u64::MAX]).unwrap() },
        numbering: NumberingLimits {
            least_judged: rng.choice([4, 1000]).unwrap(),
            most_strings: rng.choice([10, 1000, 1000]).unwrap(),
            most_cached: rng.choice([0, 1000]).unwrap(),
            hash_mask: rng.choice([0, 3, u32::MAX]).unwrap(),
        },
        numbered_bytes: rng.choice([0, 3000, 1 << 20, 1 << 20]).unwrap(),
        interleaved_bytes: rng.choice([0, 1 << 20]).unwrap(),
        joined_rows: rng.choice([0, 30, 1000]).unwrap(),
        lookup_run_rows: rng.usize(1..4),
        looped_run_rows: rng.choice([1, 3, 16]).unwrap(),
        bypass_morsels: rng.usize(1..4),
        partition_bits: rng.u32(1..4),
        backlog_bytes: rng.choice([100, 3000, 1 << 20]).unwrap(),
        most_backlog_bytes: rng.choice([0, 0, 1 << 20]).unwrap(),
        serial_bytes: rng.choice([0, 1 << 20]).unwrap(),
        layout_sample_rows: rng.usize(1..30),
        stretch_bits: rng.u32(0..4),
        unchained_slices: rng.usize(..4),
        page_groups: 4,
        least_block_gain: 0,
        output_rows: rng.usize(1..40),
        output_bytes: rng.choice([500, 1 << 20]).unwrap(),
        least_memory: 1,
        thread_memory: 1,
        sort_fan_in: rng.usize(2..6),
        queued_rows: rng.choice([1, 64, 1000]).unwrap(),
        unsharded_values: rng.choice([12, 100]).unwrap(),
        chunk_values: rng.choice([8, 100]).unwrap(),
        bracketed_values: rng.choice([32, 1000]).unwrap(),
        bracket_sample: 16,
        bracket_reach: 2,
        failing_write: None,
    }
}

struct Case {
    seed: u64,
    rng: Rng,
    batches: Vec<RecordBatch>,
    rows: Vec<Row>,
    keys: Vec<String>,
    windows: Windows,
    /// Each with whether it is filtered.
    models: Vec<(Model, Passes)>,
    passes: Passes,
    question: GroupBy,
    is_sorted: bool,
}

/// One time in so many, a condition.
fn condition(rng: &mut Rng, one_in: u8) -> (Option<crate::Condition>, Passes) {
    match rng.choice(model::conditions()).filter(|_| rng.u8(..one_in) == 0) {
        Some((condition, passes)) => (Some(condition), passes),
        None => (None, |_| true),
    }
}

impl Case {
    fn new(seed: u64, is_savable: bool) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let count = rng.choice([1, 20, 150, 300, 400]).unwrap();
        Self::of_size(seed, rng, is_savable, count, &[1, 3, 20, 200])
    }

    /// A column draws on one of `distinct` ids of values.
    fn of_size(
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

    fn options(&mut self) -> RunOptions {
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

    fn start(&self, options: RunOptions, source: usize) -> Aggregator {
        self.question
            .clone()
            .with_options(options)
            .with_source(source as u32)
            .start(self.batches[0].schema())
            .unwrap()
    }

    fn fed(&self, options: RunOptions) -> crate::Result<Aggregator> {
        let mut running = self.start(options, 0);
        self.batches.iter().try_for_each(|batch| running.push(batch)).map(|()| running)
    }

    /// Checks the answers, together, against the model of the first `rows`.
    fn check(&self, answers: &[Answer], rows: usize) {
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

#[test]
fn answers_agree_with_the_model() {
    let (mut unmerged, mut reached) = (0, Reached::default());
    check_seeds(seeds(0..700), |seed| {
        let mut case = Case::new(seed, false);
        let options = case.options();
        let answer = match case.rng.u8(..3) {
            0 => case
                .question
                .clone()
                .with_options(options)
                .run(case.batches[0].schema(), &case.batches),
            1 => case.fed(options).and_then(Aggregator::finish),
            _ => {
                let mut running = case.start(options, 0);
                let batches = case.batches.iter().cloned().map(Ok::<_, Error>);
                running.push_stream(batches).and_then(|()| running.finish())
            }
        };
        let answer = answer.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        unmerged += usize::from(answer.report().strategy().contains("ascending"));
        reached.note(&answer);
        case.check(&[answer], case.rows.len());
    });
    reached.check(Trial::Plain);
    assert!(50 * unmerged > seeds(0..700).count(), "only {unmerged} cases had ascending keys");
}

#[test]
fn large_answers_agree_with_the_model_under_the_thresholds_that_ship() {
    let mut partitioned = 0;
    for seed in seeds(4000..4004) {
        let rng = &mut Rng::with_seed(seed);
        let case = Case::of_size(seed, rng, true, 280_000, &[3, 2000, 150_000]);
        let threads = if seed.is_multiple_of(3) { 1 } else { 2 };
        let answer = case.fed(RunOptions::new().with_threads(threads)).and_then(Aggregator::finish);
        let answer = answer.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        partitioned += usize::from(answer.report().strategy().contains("partitioned"));
        case.check(&[answer], case.rows.len());
    }
    assert!(partitioned > 0, "no case outgrew a worker's table");
}

#[test]
fn states_merge_in_any_order_and_in_partitions() {
    check_seeds(seeds(1000..1300), |seed| {
        let mut case = Case::new(seed, true);
        let count = case.rng.usize(1..4);
        let mut states = Vec::new();
        for source in 0..case.batches.len() {
            let options = case.options();
            let mut part = case.start(options, 1 + source);
            part.push(&case.batches[source]).unwrap();
            states.push(part.state_partitions(count).unwrap());
        }
        case.rng.shuffle(&mut states);
        let finish = |partition: usize| {
            let options = case.options();
            let mut merged = case.start(options, 0);
            states.iter().for_each(|parts| {
                merged
                    .merge(&parts[partition])
                    .unwrap_or_else(|error| panic!("seed {seed}: {error}"))
            });
            merged.finish().unwrap()
        };
        let answers: Vec<_> = (0..count).map(finish).collect();
        case.check(&answers, case.rows.len());
    });
}

#[test]
fn snapshots_and_resumed_state_follow_the_rows_so_far() {
    check_seeds(seeds(2000..2120), |seed| {
        let mut case = Case::new(seed, true);
        let mut rows = 0;
        let options = case.options();
        let mut running = case.start(options.clone(), 0);
        for batch in case.batches.clone() {
            rows += batch.num_rows();
            let mut other = case.start(options.clone(), 0);
            match case.rng.u8(..3) {
                0 => running.push(&batch).unwrap(),
                1 => other.push(&batch).and_then(|()| running.merge(&other.state()?)).unwrap(),
                _ => {
                    other
                        .merge(&running.state().unwrap())
                        .and_then(|()| other.push(&batch))
                        .unwrap();
                    running = other;
                }
            }
            case.check(&[running.snapshot().unwrap()], rows);
        }
        case.check(&[running.finish().unwrap()], rows);
    });
}

#[test]
fn answers_under_tiny_limits_agree_with_the_model() {
    let mut spilled = 0;
    let (mut refused, mut reached) = (0, Reached::default());
    let seeds = seeds(3000..3080);
    check_seeds(seeds.clone(), |seed| {
        let rng = &mut Rng::with_seed(seed);
        let count = rng.choice([20, 150, 300, 300, 400, 400, 500, 500]).unwrap();
        let mut case = Case::of_size(seed, rng, true, count, &[1, 3, 20, 200]);
        let options =
            case.options().with_memory_limit(case.rng.choice([8_000, 30_000, 100_000]).unwrap());
        let both = |mut running: Aggregator| Ok([running.snapshot()?, running.finish()?]);
        match case.fed(options).and_then(both) {
            Ok(answers) => {
                spilled += usize::from(answers[1].report().spilled_bytes() > 0);
                reached.note(&answers[1]);
                answers.into_iter().for_each(|answer| case.check(&[answer], case.rows.len()));
            }
            Err(Error::MemoryLimit { .. }) => refused += 1,
            Err(error) => panic!("seed {seed}: {error}"),
        }
    });
    reached.check(Trial::TinyMemory);
    assert!(
        2 * spilled > seeds.clone().count() && 5 * refused < seeds.count(),
        "{spilled} spilled, {refused} refused"
    );
}

#[test]
fn a_failure_at_any_spill_write_is_an_error_and_never_a_short_answer() {
    let keys: ArrayRef =
        Arc::new(Int64Array::from_iter_values((0..600).map(|row| row * 7919 % 400)));
    let batch = RecordBatch::try_from_iter([("k", keys)]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let tuning = Tuning {
        partition_bits: 1,
        local_groups: 16,
        morsel_rows: 32,
        least_memory: 1,
        sort_fan_in: 4,
        queued_rows: 64,
        ..Tuning::default()
    };
    for failing_write in 0.. {
        let tuning = Tuning { failing_write: Some(failing_write), ..tuning };
        let options = RunOptions {
            tuning,
            ..RunOptions::new()
                .with_threads(1)
                .with_memory_limit(16_000)
                .with_spill_dir(folder.path())
        };
        let question =
            GroupBy::new(["k"]).aggregate("rows", Agg::count()).sorted().with_options(options);
        let mut running = question.start(batch.schema()).unwrap();
        let pushed = running.push(&batch);
        match (pushed, running.finish()) {
            (Err(Error::Io { .. }), Err(Error::Poisoned)) | (Ok(()), Err(Error::Io { .. })) => {}
            (Ok(()), Ok(answer)) => {
                assert_eq!(answer.num_rows(), 400);
                assert!(failing_write > 20, "only {failing_write} writes");
                break;
            }
            other => panic!("write {failing_write}: {other:?}"),
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_copy_that_meets_a_full_disk_changes_nothing() -> crate::Result<()> {
    let keys: ArrayRef =
        Arc::new(Int64Array::from_iter_values((0..300).map(|row| row * 7919 % 200)));
    let batch = RecordBatch::try_from_iter([("k", keys)])?;
    let question = GroupBy::new(["k"]).aggregate("rows", Agg::count()).sorted();
    let whole = question.run(batch.schema(), &[batch.clone(), batch.clone()])?.to_rows()?;
    type Copying<'a> = &'a dyn Fn(&mut Aggregator) -> crate::Result<()>;
    let copies: [Copying<'_>; 3] = [
        &|running| running.state().map(drop),
        &|running| running.snapshot().map(drop),
        &|running| running.ask(&question).map(drop),
    ];
    for copy in copies {
        let mut failures = 0;
        for failing_write in (0..40).map(Some) {
            let tuning =
                Tuning { partition_bits: 1, least_memory: 1, failing_write, ..Tuning::default() };
            let options = RunOptions::new().with_threads(1).with_memory_limit(16_000);
            let options = RunOptions { tuning, ..options };
            let mut running = question.clone().with_options(options).start(batch.schema())?;
            if running.push(&batch).is_ok() && matches!(copy(&mut running), Err(Error::Io { .. })) {
                failures += 1;
                // The kernel of an `ask` counts its own writes, so only ours is sure to work now.
                running.state()?;
                running.push(&batch)?;
                assert_eq!(running.finish()?.to_rows()?, whole);
            }
        }
        assert!(failures > 1, "only {failures} copies failed");
    }
    Ok(())
}
