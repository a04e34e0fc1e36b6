//! Random streams give the panes of a plain model, wherever they are restored.

use std::collections::BTreeMap;

use fastrand::Rng;
use keyfold::arrow::array::RecordBatch;
use keyfold::prelude::*;
use keyfold::window::WindowFn;

use crate::shrinking::{at_most, check_seeds, show};
use crate::support::*;

const HOUR: i64 = 3_600_000;

/// A key, and a window's start and end.
type Place = (i64, i64, i64);
/// With its index, whether it is late, and its rows.
type Pane = (Place, i64, bool, Vec<i64>);

#[derive(Default)]
struct Group {
    shown: Vec<i64>,
    fresh: Vec<i64>,
    panes: i64,
}

#[derive(Default)]
struct Model {
    has_sessions: bool,
    lateness: i64,
    discards: bool,
    watermark: Option<i64>,
    groups: BTreeMap<Place, Group>,
    missed: u64,
    dropped: Vec<i64>,
}

impl Model {
    fn push(&mut self, key: i64, row: i64, windows: &[(i64, i64)]) {
        let is_live = |&&(_, end): &&(i64, i64)| self.watermark < Some(end + self.lateness);
        let live: Vec<_> = windows.iter().filter(is_live).collect();
        self.missed += (windows.len() - live.len()) as u64;
        self.dropped.extend((live.is_empty() && !windows.is_empty()).then_some(row));
        for &(start, end) in live {
            let near = self
                .groups
                .range((key, i64::MIN, 0)..(key, end, i64::MIN))
                .rev()
                .map(|(place, _)| *place);
            let met: Vec<_> =
                near.take_while(|place| self.has_sessions && start < place.2).collect();
            let place = met
                .iter()
                .fold((key, start, end), |all, one| (key, all.1.min(one.1), all.2.max(one.2)));
            if !self.groups.contains_key(&place) {
                let mut joined = Group::default();
                for mut part in met.iter().filter_map(|place| self.groups.remove(place)) {
                    if part.fresh.len() + part.shown.len() > joined.fresh.len() + joined.shown.len()
                    {
                        std::mem::swap(&mut part, &mut joined);
                    }
                    joined.shown.extend(part.shown);
                    joined.fresh.extend(part.fresh);
                }
                self.groups.insert(place, Group { panes: 0, ..joined });
            }
            self.groups.get_mut(&place).unwrap().fresh.push(row);
        }
    }

    fn advance(&mut self, watermark: i64) -> Vec<Pane> {
        let (before, mut panes) = (self.watermark, Vec::new());
        self.watermark = before.max(Some(watermark));
        for (&place, group) in &mut self.groups {
            if !group.fresh.is_empty() && Some(place.2) <= self.watermark {
                group.shown.retain(|_| !self.discards);
                group.shown.append(&mut group.fresh);
                group.shown.sort_unstable();
                panes.push((place, group.panes, Some(place.2) <= before, group.shown.clone()));
                group.panes += 1;
            }
        }
        self.groups.retain(|place, _| self.watermark < Some(place.2 + self.lateness));
        panes
    }
}

fn places(answer: &Answer, key: &str) -> impl Iterator<Item = Place> {
    let [keys, starts, ends] =
        [key, "window_start", "window_end"].map(|name| integers(answer, name));
    (0..keys.len()).map(move |row| (keys[row], starts[row], ends[row]))
}

#[derive(Element)]
struct Folded {
    pane_index: i64,
    pane_timing: String,
    rows: Vec<i64>,
    least: i64,
    total: i64,
}

fn panes_of(answer: &Answer) -> Vec<Pane> {
    let pane = |(place, folded): (Place, Folded)| {
        assert_eq!((folded.least, folded.total), (folded.rows[0], folded.rows.iter().sum()));
        (place, folded.pane_index, folded.pane_timing == "late", folded.rows)
    };
    let mut panes = Vec::from_iter(places(answer, "k").zip(answer.rows().unwrap()).map(pane));
    panes.sort();
    panes
}

fn random_windows(rng: &mut Rng) -> WindowFn {
    let hours = |rng: &mut Rng, most| ms(rng.u64(1..=most) * HOUR as u64);
    match rng.u8(..7) {
        0 | 1 => FixedWindows::of(hours(rng, 30)).with_offset(ms(rng.u64(..1000))).into(),
        2 | 3 => {
            SlidingWindows::of(hours(rng, 24)).every(hours(rng, 9) + ms(2 * HOUR as u64)).into()
        }
        4 => CalendarWindows::days(rng.u32(1..3)).with_time_zone(LOCAL_ZONE).assume_utc().into(),
        _ => Sessions::with_gap_duration(hours(rng, 4)).into(),
    }
}

fn check(seed: u64) -> keyfold::Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let (windows, is_large) = (random_windows(rng), seed.is_multiple_of(40));
    let mut model = Model {
        has_sessions: matches!(windows, WindowFn::Sessions(_)),
        lateness: rng.choice([0, 1, 5 * HOUR, 60 * HOUR]).unwrap(),
        discards: rng.bool(),
        ..Model::default()
    };
    let panes = Panes::new().with_allowed_lateness(ms(model.lateness as u64)).keep_dropped();
    let question = GroupBy::new(["k"])
        .window("t", windows.clone())
        .with_panes(if model.discards { panes.discarding() } else { panes })
        .aggregate("rows", Agg::to_list("row"))
        .aggregate("least", Agg::min("row"))
        .aggregate("total", Agg::sum("row"))
        .with_hot_keys(rng.choice([1, 1, 3]).unwrap())
        .with_options(RunOptions::new().with_threads(rng.usize(1..4)));
    let keys = rng.choice([1, 5, if is_large { 20_000 } else { 300 }]).unwrap();
    // Just before New York's clocks went forward.
    let (mut now, mut next_row) = (1_362_700_000_000 - 1_362_700_000_000 % HOUR, 0);
    let batch = |rng: &mut Rng, now: i64, rows: std::ops::Range<i64>| -> RecordBatch {
        let reach = rng.choice([1, 4, 40, 400]).unwrap();
        let stamps = times(rows.clone().map(|_| now + HOUR / 4 * rng.i64(-reach..=reach / 2)));
        let keys = ints(rows.clone().map(|_| if rng.bool() { 0 } else { rng.i64(0..keys) }));
        table([("k", keys), ("t", stamps), ("row", ints(rows))])
    };
    let schema = batch(rng, 0, 0..0).schema();
    let mut stream = question.start(schema.clone())?;
    for _ in 0..at_most(if is_large { 5 } else { rng.usize(..30) }) {
        let count = if is_large && rng.bool() { 34_000 } else { rng.i64(0..40) };
        let count = at_most(count as usize) as i64;
        let rows = [batch(rng, now, next_row..next_row + count)];
        next_row += count;
        show(|| format!("{question:?} is pushed {rows:?}"));
        stream.push(&rows[0])?;
        // A bounded run in which each row is a key tells the rows' own windows.
        let mut own = BTreeMap::<_, Vec<_>>::new();
        let alone = run(&GroupBy::new(["row"]).window("t", windows.clone()), &rows)?;
        places(&alone, "row")
            .for_each(|(row, start, end)| own.entry(row).or_default().push((start, end)));
        let by_row = run(&GroupBy::new(["row", "k"]), &rows)?;
        for (row, key) in integers(&by_row, "row").into_iter().zip(integers(&by_row, "k")) {
            model.push(key, row, own.get(&row).map_or(&[], Vec::as_slice));
        }
        assert_eq!(
            integers(&stream.take_dropped()?, "row"),
            std::mem::take(&mut model.dropped),
            "seed {seed}"
        );
        if rng.u8(..4) == 0 {
            let state = stream.state()?;
            if rng.bool() {
                stream = question.start(schema.clone())?;
                stream.merge(&state)?;
            }
        }
        assert_eq!(stream.missed_windows(), model.missed, "seed {seed}");
        now += HOUR * rng.choice([0, 1, 1, 6, 70]).unwrap();
        if rng.u8(..4) > 0 {
            let watermark = now - HOUR * rng.i64(0..8);
            assert!(
                panes_of(&stream.advance(watermark)?) == model.advance(watermark),
                "seed {seed}"
            );
        }
    }
    assert!(panes_of(&stream.finish()?) == model.advance(i64::MAX), "seed {seed}");
    Ok(())
}

#[test]
fn streams_give_the_models_panes() {
    let seeds = std::env::var("KEYFOLD_STREAM_SEEDS").map_or(160, |seeds| seeds.parse().unwrap());
    check_seeds(1..=seeds, |seed| {
        check(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}"))
    });
}
