//! Random questions about random tables: small ones under thresholds so small that they reach every
//! path, and large ones under the thresholds that ship.
//!
//! `KEYFOLD_SEEDS=from..to` runs other seeds.

mod case;
mod data;
mod model;
mod order;
mod reached;
mod shrinking;
mod thresholds;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fastrand::Rng;

use self::case::Case;
use self::reached::{Reached, Trial};
use self::shrinking::check_seeds;
use crate::tuning::Tuning;
use crate::{Agg, Aggregator, Error, GroupBy, RunOptions};

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("KEYFOLD_SEEDS") else { return default };
    let (from, to) = text.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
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
