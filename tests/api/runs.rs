//! State knows the runs whose rows it holds: none is merged twice, and each keeps its order.

use std::collections::BTreeSet;

use fastrand::Rng;
use keyfold::arrow::array::RecordBatch;
use keyfold::arrow::datatypes::DataType;
use keyfold::prelude::*;

use crate::foreign_state::in_second_format;
use crate::state::{fixture_path, rounds};
use crate::support::*;

fn lists() -> GroupBy {
    GroupBy::new(["k"]).aggregate("all", Agg::to_list("v")).aggregate("first", Agg::first("v"))
}

fn rows(values: std::ops::Range<i64>) -> RecordBatch {
    table([("k", ints(values.clone().map(|value| value * value % 7))), ("v", ints(values))])
}

/// All the values of some states, in input order.
fn values<'a>(states: impl IntoIterator<Item = &'a State>) -> keyfold::Result<Vec<i64>> {
    let all = GroupBy::all().aggregate("all", Agg::to_list("v"));
    Ok(Aggregator::load(states)?
        .ask(&all)?
        .rows::<Option<Vec<i64>>>()?
        .remove(0)
        .unwrap_or_default())
}

#[test]
fn rows_that_would_count_twice_are_refused_by_both_names() -> keyfold::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [early, copy, late] = ["early", "copy", "late"].map(|name| folder.path().join(name));
    let mut running = lists().start(rows(0..1).schema())?;
    running.push(&rows(0..3)).and(running.save(&early)).and(running.save(&copy))?;
    running.push(&rows(3..5)).and(running.save(&late))?;
    refused!(Aggregator::load([&early, &early]), InvalidState, "early", "count twice");
    refused!(Aggregator::load([&early, &copy]), InvalidState, "early", "copy");
    refused!(Aggregator::load([&late, &early]), InvalidState, "early", "late");
    refused!(running.merge_file(&early), InvalidState, "early", "this aggregator");
    let again = Aggregator::load([&early])?.state()?;
    let mut both = Aggregator::load([&late])?;
    refused!(both.merge(&again), InvalidState, "state 2", "late");
    assert_eq!(values([&both.state()?])?, [0, 1, 2, 3, 4]);
    assert_eq!(
        values([&running.state()?, &state_of(&lists(), &rows(0..2))])?,
        [0, 1, 2, 3, 4, 0, 1]
    );
    Ok(())
}

#[test]
fn of_old_formats_only_one_file_is_refused_twice() -> keyfold::Result<()> {
    let (folder, old) = (tempfile::tempdir().unwrap(), fixture_path(2, "count"));
    let copy = folder.path().join("copy");
    std::fs::copy(&old, &copy).unwrap();
    Aggregator::load([&old, &copy])?;
    refused!(
        Aggregator::load([&old, &old.parent().unwrap().join("./v2-count.keyfold")]),
        InvalidState,
        "twice"
    );
    let state = in_second_format(&state_of(&lists(), &rows(0..2)), |_| {});
    assert_eq!(values([&state, &state])?, [0, 1, 0, 1]);
    Ok(())
}

#[test]
fn states_follow_each_other_in_every_source() -> keyfold::Result<()> {
    let state = |source, values| state_of(&lists().with_source(source), &rows(values));
    assert_eq!(values([&state(0, 1..4), &state(0, 4..6), &state(1, 6..7)])?, [1, 2, 3, 4, 5, 6]);
    assert_eq!(values([&state(7, 4..6), &state(2, 1..4), &state(7, 6..7)])?, [1, 2, 3, 4, 5, 6]);
    Ok(())
}

#[test]
fn partitions_of_other_counts_and_times_merge_if_they_share_no_key() -> keyfold::Result<()> {
    let mut running = lists().start(rows(0..1).schema())?;
    running.push(&rows(0..12))?;
    let (halves, quarters) = (running.state_partitions(2)?, running.state_partitions(4)?);
    assert_eq!(values([&quarters[3], &halves[0], &quarters[1]])?, Vec::from_iter(0..12));
    refused!(values([&halves[0], &quarters[2]]), InvalidState, "twice");
    running.push(&rows(12..20))?;
    let later = running.state_partitions(2)?;
    let mixed = values([&halves[0], &later[1]])?;
    assert!(mixed.is_sorted() && mixed.starts_with(&Vec::from_iter(0..12)));
    Ok(())
}

#[test]
fn partitions_by_keys_of_other_types_merge_only_when_they_are_all_there() -> keyfold::Result<()> {
    let narrow = table([("k", as_type(&ints(0..9), &DataType::Int32)), ("v", ints(0..9))]);
    let parts =
        |batch: &RecordBatch| Aggregator::load([state_of(&lists(), batch)])?.state_partitions(2);
    let (narrow, wide) = (parts(&narrow)?, parts(&rows(9..12))?);
    refused!(values([&narrow[0], &wide[0]]), InvalidState, "different types");
    assert_eq!(values(narrow.iter().chain(&wide))?, Vec::from_iter(0..12));
    let widened = Aggregator::load([&wide[0], &wide[1], &narrow[0]])?.state_partitions(2)?;
    refused!(values([&widened[0], &narrow[1]]), InvalidState, "different types");
    let as_first_merged = Vec::from_iter((9..12).chain(0..9));
    assert_eq!(values([&widened[0], &narrow[1], &widened[1]])?, as_first_merged);
    Ok(())
}

#[test]
fn a_run_takes_few_bytes_however_it_came() -> keyfold::Result<()> {
    let question = GroupBy::new(["k"]).aggregate("rows", Agg::count());
    let size = |runs: u32, part: Option<usize>| {
        let mut all = question.start(rows(0..1).schema())?;
        for source in 1..=runs {
            let mut running = question.clone().with_source(source).start(rows(0..1).schema())?;
            running.push(&rows(0..14))?;
            for (number, piece) in running.into_state_pieces(3, 0)?.enumerate() {
                part.is_none_or(|part| part == number)
                    .then(|| all.merge(piece?.state()))
                    .transpose()?;
            }
        }
        all.state().map(|state| state.as_bytes().len())
    };
    for part in [None, Some(0)] {
        assert!(size(101, part)? - size(1, part)? <= 100 * 64);
    }
    Ok(())
}

fn cut_up(mut running: Aggregator, rng: &mut Rng) -> keyfold::Result<Vec<State>> {
    match rng.u8(..3) {
        0 => Ok(vec![running.state()?]),
        1 => running.state_partitions(rng.usize(1..5)),
        _ => {
            let pieces =
                running.into_state_pieces(rng.usize(1..4), rng.choice([0, 1 << 20]).unwrap())?;
            pieces.map(|piece| Ok(piece?.state().clone())).collect()
        }
    }
}

#[test]
fn any_grouping_and_order_keeps_input_order_and_refuses_every_overlap() -> keyfold::Result<()> {
    let mut overlaps = 0;
    for mut rng in rounds(40) {
        let (seed, mut pool, mut end) = (rng.get_seed(), Vec::new(), 0);
        // Runs of one source are in the order in which they are first merged, so that is settled here.
        for source in 0..rng.u32(1..4) {
            let mut running = lists().with_source(source).start(rows(0..1).schema())?;
            for _ in 0..rng.u8(1..3) {
                let more = rows(end..end + rng.i64(1..15));
                end += more.num_rows() as i64;
                match rng.bool() {
                    true => running.push(&more)?,
                    false => running.merge(&state_of(&lists().with_source(source), &more))?,
                }
            }
            pool.extend(cut_up(running, &mut rng)?);
        }
        let mut all = pool.clone();
        for _ in 0..rng.u8(..6) {
            rng.shuffle(&mut pool);
            let some = pool.split_off(rng.usize(..pool.len()));
            let question = lists().with_source(rng.u32(..4)).with_hot_keys(rng.i64(..3).max(0));
            let mut merging = question.start(rows(0..1).schema())?;
            some.iter().try_for_each(|state| merging.merge(state))?;
            let again = cut_up(merging, &mut rng)?;
            all.extend(again.iter().cloned());
            pool.extend(again);
        }
        rng.shuffle(&mut pool);
        assert_eq!(values(&pool)?, Vec::from_iter(0..end), "seed {seed}");
        assert_eq!(
            shown(&lists().sorted().load(&pool)?.finish()?),
            ask(&lists(), &[rows(0..end)]),
            "seed {seed}"
        );
        for _ in 0..6 {
            let pair = [0, 1].map(|_| &all[rng.usize(..all.len())]);
            if !BTreeSet::from_iter(values([pair[0]])?)
                .is_disjoint(&values([pair[1]])?.into_iter().collect())
            {
                refused!(values(pair), InvalidState, "state 1", "state 2");
                overlaps += 1;
            }
        }
    }
    assert!(overlaps > 40, "{overlaps}");
    Ok(())
}
