//! Damaged state whose checksum holds, so that the reader behind that meets the damage. It must not
//! panic, hang or take much memory. The allocator counts for the whole process, so this is a binary
//! of its own with a single test.

#[path = "support/allocations.rs"]
mod allocations;
#[path = "support/sealing.rs"]
mod sealing;

use std::path::Path;
use std::sync::mpsc::channel;
use std::time::Duration;

use fastrand::Rng;
use keyfold::prelude::*;

/// Both are far more than any of the files needs when it is whole.
const MOST_BYTES: usize = 64 << 20;
const MOST_TIME: Duration = Duration::from_secs(60);

/// Changes a byte, or a whole number of those that lengths and counts are stored as.
fn garble(stream: &mut [u8], rng: &mut Rng) {
    // Most bytes of a large state are values, and most that matter are near its ends.
    let near = stream.len().min(4000);
    let place = match rng.u8(..3) {
        0 => rng.usize(..near),
        1 => rng.usize(stream.len() - near..stream.len()),
        _ => rng.usize(..stream.len()),
    };
    let flipped = stream[place] ^ 1 << rng.u8(..8);
    let number =
        rng.choice([0, -1, 1 << 27, i32::MAX.into(), 1 << 40, i64::MIN, i64::MAX]).unwrap();
    let (start, bytes) = match rng.u8(..4) {
        0 => (place / 8 * 8, number.to_le_bytes().to_vec()),
        1 => (place / 4 * 4, (number as i32).to_le_bytes().to_vec()),
        _ => (place, vec![rng.choice([0, 0x7f, 0x80, 0xff, flipped]).unwrap()]),
    };
    stream[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
}

/// Says whether it could be read.
fn is_read(state: State, case: &str) -> bool {
    let (sender, outcome) = channel();
    let read = move || {
        // A store reads only some columns, and rewrites a part without looking into it.
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("part.keyfold"), state.as_bytes()).unwrap();
        let store = keyfold::Store::open(folder.path());
        if let Some((_, last)) = store.question()?.aggregates().last() {
            store.ask(&GroupBy::all().aggregate("last", last.clone())).ok();
        }
        store.erase(keyfold::col("k").eq("b")).ok();
        let mut loaded = Aggregator::load([&state])?;
        loaded.merge(&state).and_then(|()| loaded.state()).ok();
        loaded.finish()
    };
    let (outcome, bytes) = allocations::peak(|| {
        std::thread::spawn(move || sender.send(read().is_ok()));
        outcome.recv_timeout(MOST_TIME)
    });
    assert!(bytes <= MOST_BYTES, "{case} took {bytes} bytes");
    outcome.unwrap_or_else(|error| panic!("{case} panicked or hung: {error}"))
}

/// `KEYFOLD_FUZZ_ROUNDS` makes it run longer.
#[test]
fn it_is_read_or_refused_within_bounds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let rounds = std::env::var("KEYFOLD_FUZZ_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let (mut refused, mut read) = (0, 0);
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = std::fs::read(&path).unwrap();
        let (stream, version) = sealing::unsealed(&bytes);
        for seed in 0..rounds {
            let mut garbled = stream.to_vec();
            garble(&mut garbled, &mut Rng::with_seed(seed << 32 | bytes.len() as u64));
            let state = State::from_bytes(sealing::sealed(&garbled, version));
            let case = format!("{path:?} with seed {seed}");
            *(if is_read(state.unwrap(), &case) { &mut read } else { &mut refused }) += 1;
        }
    }
    assert!(refused > 100 && read > 100, "{refused} were refused, and {read} read");
}
