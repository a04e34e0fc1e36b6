//! A memory limit changes nothing until it is near, and what cannot fit is refused with the way out.

use keyfold::arrow::array::RecordBatch;
use keyfold::prelude::*;

use crate::support::*;

fn limited(bytes: usize) -> RunOptions {
    RunOptions::new().with_threads(1).with_memory_limit(bytes)
}

#[test]
fn fast_paths_stay_on_under_a_far_limit_and_with_hot_keys() -> keyfold::Result<()> {
    const ROWS: i64 = 600_000;
    let scattered = |n: i64| n.wrapping_mul(0x2545_f491_4f6c_dd1d);
    let commonest = count_by_key().order_by_descending("rows").limit(3);
    let cases: [(_, &dyn Fn(i64) -> i64, _); 4] = [
        (count_by_key(), &|row| row / 2, "ascending"),
        (commonest, &|row| scattered(row % 300_000), "tagged"),
        (count_by_key(), &|row| scattered(row / 3), "appended"),
        (GroupBy::all().aggregate("rows", Agg::count()), &|row| row, "no keys"),
    ];
    for (question, key, strategy) in cases {
        let rows = [table([("k", ints((0..ROWS).map(key)))])];
        let plain = question.clone().with_options(RunOptions::new().with_threads(1));
        let wanted = run(&plain, &rows)?.into_batches();
        for question in [question.with_options(limited(16 << 30)), plain.with_hot_keys(4)] {
            let answer = run(&question, &rows)?;
            assert!(answer.report().strategy().contains(strategy), "{}", answer.report());
            assert_eq!(
                answer.to_batch()?,
                keyfold::arrow::compute::concat_batches(&answer.schema(), &wanted)?
            );
        }
    }
    Ok(())
}

#[test]
fn fast_paths_give_way_when_the_limit_comes_near() -> keyfold::Result<()> {
    let keys = |row: i64| if row % 1000 == 999 { row - 1 } else { row };
    // The first ascend, and the others are tagged.
    for turn in [0, 60] {
        let rows = [table([("k", ints((0..1_500_000).map(|row| keys(row).rotate_left(turn))))])];
        let question =
            count_by_key().order_by_descending("rows").limit(1500).with_options(limited(16 << 20));
        let answer = run(&question, &rows)?;
        assert!(answer.report().strategy().contains("spilled"), "{}", answer.report());
        assert_eq!(integers(&answer, "rows"), [2; 1500]);
    }
    Ok(())
}

#[test]
fn a_full_stream_refuses_rows_and_can_still_advance_and_be_saved() -> keyfold::Result<()> {
    let rows = |push: i64| -> RecordBatch {
        table([("k", ints((0..2000).map(|n| 2000 * push + n))), ("t", times(vec![push; 2000]))])
    };
    let windows: [keyfold::window::WindowFn; 3] = [
        FixedWindows::of(ms(1)).into(),
        SlidingWindows::of(ms(2)).every(ms(1)).into(),
        Sessions::with_gap_duration(ms(1)).into(),
    ];
    for (windows, advances) in
        windows.into_iter().flat_map(|each| [(each.clone(), false), (each, true)])
    {
        let question = count_by_key()
            .window("t", windows)
            .with_panes(Panes::new().with_allowed_lateness(ms(10_000)));
        let mut stream = question.clone().with_options(limited(2 << 20)).start(rows(0).schema())?;
        let mut pushed = 0;
        while pushed < 200 && stream.push(&rows(pushed)).is_ok() {
            pushed += 1;
            advances.then(|| stream.advance(pushed)).transpose()?;
        }
        refused!(stream.push(&rows(pushed)), MemoryLimit, "open windows", "advance");
        assert!(pushed > 1);
        let mut restored = question.load([stream.state()?])?;
        let due = |stream: &mut Aggregator| stream.advance(20_000).map(|panes| panes.num_rows());
        let panes = due(&mut stream)?;
        assert!(panes == due(&mut restored)? && (advances || panes >= 2000 * pushed as usize));
        stream.push(&table([("k", ints([7])), ("t", times([20_000]))]))?;
        assert_eq!(integers(&stream.finish()?, "k")[0], 7);
    }
    Ok(())
}

#[test]
fn a_key_that_is_too_large_to_merge_is_still_saved_and_asked() -> keyfold::Result<()> {
    let rows = table([
        ("k", ints((0..400_000).map(|n| i64::from(n % 100 == 0)))),
        ("v", ints(0..400_000)),
    ]);
    let question = GroupBy::new(["k"]).aggregate("median", Agg::median("v")).sorted();
    let mut running = question.clone().with_options(limited(1 << 20)).start(rows.schema())?;
    running.push(&rows)?;
    refused!(running.snapshot(), MemoryLimit, "key 0", "raise the limit");
    let sums =
        GroupBy::rollup(["k"]).aggregate("sum", Agg::sum("v")).filter(col("k").ge(0)).sorted();
    assert_eq!(shown(&running.ask(&sums)?), ask(&sums, std::slice::from_ref(&rows)));
    assert_eq!(shown(&question.load([running.state()?])?.finish()?), ask(&question, &[rows]));
    Ok(())
}
