//! What is left after a call is cancelled, refused or killed.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use keyfold::arrow::array::RecordBatch;
use keyfold::prelude::*;

use crate::support::*;

fn at(millis: impl IntoIterator<Item = i64>) -> RecordBatch {
    table([("t", times(millis))])
}

fn sessions(panes: Panes) -> GroupBy {
    let windows = Sessions::with_gap_duration(ms(5));
    GroupBy::all().window("t", windows).aggregate("n", Agg::count()).with_panes(panes)
}

#[test]
fn an_advance_that_is_cancelled_at_any_moment_leaves_its_panes_to_the_next() -> keyfold::Result<()>
{
    let mut cancelled = 0;
    for (moment, ends) in (1..8).flat_map(|moment| [(moment, false), (moment, true)]) {
        let calls_left = Arc::new(AtomicUsize::new(usize::MAX));
        let countdown = calls_left.clone();
        let options =
            RunOptions::new().with_progress(move |_| match countdown.fetch_sub(1, Relaxed) {
                1 => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            });
        let rows = at((0..100).map(|n| 10 * n));
        let mut stream = sessions(Panes::new()).with_options(options).start(rows.schema())?;
        stream.push(&rows)?;
        calls_left.store(moment, Relaxed);
        let first = stream.advance(600);
        calls_left.store(usize::MAX, Relaxed);
        if first.is_err() {
            cancelled += 1;
            refused!(stream.state(), InvalidArgument, "cancelled");
        }
        let given = first.map_or(0, |panes| panes.num_rows());
        match ends {
            true => assert_eq!(given + stream.finish()?.num_rows(), 100),
            false => assert_eq!(given + stream.advance(600)?.num_rows(), 60),
        }
    }
    assert!(cancelled >= 4, "{cancelled}");
    Ok(())
}

#[test]
fn dropped_rows_that_were_not_taken_come_with_the_last_answer() -> keyfold::Result<()> {
    let mut stream = sessions(Panes::new().keep_dropped()).start(at([]).schema())?;
    stream.advance(100)?;
    stream.push(&at([7, 200]))?;
    let last = stream.finish()?;
    assert_eq!((last.num_rows(), last.dropped().map(shown)), (1, Some("7".to_owned())));
    Ok(())
}

#[test]
fn small_pushes_report_progress_when_it_is_due() -> keyfold::Result<()> {
    let rows_done = Arc::new(AtomicUsize::new(0));
    let told = rows_done.clone();
    let options = RunOptions::new().with_progress(move |rows| {
        told.store(rows as usize, Relaxed);
        ControlFlow::Continue(())
    });
    let mut running = GroupBy::new(["t"]).with_options(options).start(at([]).schema())?;
    for pushes in 1..4 {
        std::thread::sleep(ms(110));
        running.push(&at([1]))?;
        assert_eq!(rows_done.load(Relaxed), pushes);
    }
    Ok(())
}

#[test]
fn a_save_clears_the_drafts_that_no_writer_holds() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let [abandoned, held, other] =
        [".keyfold-draft-a", ".keyfold-draft-b", ".draft"].map(|name| folder.path().join(name));
    let files = [&abandoned, &held, &other].map(|path| std::fs::File::create(path).unwrap());
    files[1].lock()?;
    GroupBy::new(["t"]).start(at([]).schema())?.save(folder.path().join("state"))?;
    assert_eq!([abandoned, held, other].map(|path| path.exists()), [false, true, true]);
    assert_eq!(folder.path().read_dir()?.count(), 3);
    Ok(())
}
