//! Replays January's flights as a feed. A flight is reported when it leaves, and counts in the hour
//! that it was due to leave in, so one that is delayed comes late.
//!
//! It may be killed at any moment and run again with the same folder. A checkpoint's name says how
//! far the feed had been read and the panes written, and panes past that are cut off. It needs the crate
//! `tempfile`.

mod january;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use january::Outcome;
use keyfold::arrow::array::{AsArray, Int64Array, RecordBatch};
use keyfold::arrow::compute::{concat_batches, sort_to_indices, take_record_batch};
use keyfold::arrow::datatypes::{Int64Type, TimestampSecondType};
use keyfold::arrow::util::display::array_value_to_string;
use keyfold::prelude::*;

const HOUR: Duration = Duration::from_secs(3600);

fn in_order_of_leaving() -> Outcome<RecordBatch> {
    let (schema, batches) = january::read()?;
    let all = concat_batches(&schema, &batches)?;
    let hours = all["time_hour"].as_primitive::<TimestampSecondType>();
    let [minutes, delays] =
        ["minute", "dep_delay"].map(|name| all[name].as_primitive::<Int64Type>());
    let left = |row| hours.value(row) + 60 * (minutes.value(row) + delays.value(row));
    let times = Int64Array::from_iter_values((0..all.num_rows()).map(left));
    Ok(take_record_batch(&all, &sort_to_indices(&times, None, None)?)?)
}

fn question() -> GroupBy {
    GroupBy::new(["origin"])
        .filter(!col("dep_delay").is_null())
        .window("time_hour", FixedWindows::of(HOUR))
        .with_panes(Panes::new().with_allowed_lateness(3 * HOUR))
        .aggregate("flights", Agg::count())
        .aggregate("delay", Agg::mean("dep_delay"))
        .sorted()
}

/// The rows read and the bytes of panes written by the latest checkpoint, and its file.
fn last_checkpoint(folder: &Path) -> Outcome<Option<(usize, u64, PathBuf)>> {
    let parsed = |path: PathBuf| {
        let (rows, bytes) =
            path.file_name()?.to_str()?.strip_suffix(".keyfold")?.split_once('-')?;
        Some((rows.parse().ok()?, bytes.parse().ok()?, path.clone()))
    };
    Ok(fs::read_dir(folder)?.filter_map(|entry| parsed(entry.ok()?.path())).max())
}

fn write_panes(log: &mut File, panes: &Answer) -> Outcome {
    let panes = panes.to_batch()?;
    for row in 0..panes.num_rows() {
        let names = ["origin", "window_start", "pane_timing", "flights", "delay"];
        let cells = names.iter().map(|name| array_value_to_string(&panes[name], row));
        log.write_all((cells.collect::<Result<Vec<_>, _>>()?.join(",") + "\n").as_bytes())?;
    }
    Ok(())
}

/// Goes on to the end of the feed, and returns how many flights were dropped.
fn serve(folder: &Path, batch_rows: usize) -> Outcome<u64> {
    let flights = in_order_of_leaving()?;
    let mut stream = question().start(flights.schema())?;
    let mut log = File::options().create(true).append(true).open(folder.join("panes.csv"))?;
    let mut last = last_checkpoint(folder)?;
    let (first_row, bytes) = last.as_ref().map_or((0, 0), |last| (last.0, last.1));
    last.iter().try_for_each(|last| stream.merge_file(&last.2))?;
    log.set_len(bytes)?;
    for (start, turn) in (first_row..flights.num_rows()).step_by(batch_rows).zip(1..) {
        let end = flights.num_rows().min(start + batch_rows);
        stream.push(&flights.slice(start, end - start))?;
        write_panes(&mut log, &stream.advance_with_delay(HOUR)?)?;
        if turn % 10 == 0 {
            log.sync_data()?;
            let bytes = log.metadata()?.len();
            let path = folder.join(format!("{end}-{bytes}.keyfold"));
            stream.save(&path)?;
            last.replace((end, bytes, path))
                .into_iter()
                .try_for_each(|old| fs::remove_file(old.2))?;
        }
    }
    let dropped = stream.dropped_rows();
    write_panes(&mut log, &stream.finish()?).map(|()| dropped)
}

fn main() -> Outcome {
    let scratch = tempfile::tempdir()?;
    let folder = std::env::args_os().nth(1).map_or_else(|| scratch.path().into(), PathBuf::from);
    fs::create_dir_all(&folder)?;
    let dropped = serve(&folder, 50)?;
    let panes = fs::read_to_string(folder.join("panes.csv"))?;
    panes.lines().take(12).for_each(|pane| println!("{pane}"));
    println!("… {} panes in all; {dropped} flights came too late", panes.lines().count());
    Ok(())
}

#[test]
fn after_kills_each_flight_that_left_is_in_its_hours_last_pane_or_was_dropped() -> Outcome {
    use std::process::{Command, Stdio};

    if let (Some(folder), Ok(rows)) = (std::env::var_os("FEED_FOLDER"), std::env::var("FEED_ROWS"))
    {
        return serve(folder.as_ref(), rows.parse()?).map(drop);
    }
    let (folder, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
    let log = folder.path().join("panes.csv");
    for kill in 1..=6 {
        let mut feed = Command::new(std::env::current_exe()?)
            .env("FEED_FOLDER", folder.path())
            .env("FEED_ROWS", rng.usize(5..90).to_string())
            .stdout(Stdio::null())
            .spawn()?;
        let bytes = kill * 10_000 + rng.u64(..10_000);
        while fs::metadata(&log).map_or(0, |log| log.len()) < bytes && feed.try_wait()?.is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        feed.kill()?;
        feed.wait()?;
    }
    assert!(last_checkpoint(folder.path())?.is_some());
    let dropped = serve(folder.path(), 200)?;
    let mut last = std::collections::BTreeMap::new();
    for pane in fs::read_to_string(log)?.lines() {
        let cells = Vec::from_iter(pane.split(','));
        let flights: u64 = cells[3].parse()?;
        assert!(last.insert(cells[..2].join(","), flights) < Some(flights), "{pane} is a repeat");
    }
    assert!(dropped > 0);
    assert_eq!(last.values().sum::<u64>() + dropped, 26_483);
    Ok(())
}
