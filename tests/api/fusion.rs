//! Fused steps give the results and the errors that they would one after another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use keyfold::Error;
use keyfold::coder::{MappedCoder, StringUtf8Coder};
use keyfold::combine::over;
use keyfold::prelude::*;

use crate::support::*;

#[derive(Clone, Debug, Element, PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    name: String,
    number: i64,
    note: Option<String>,
}

/// An element of the model, with its timestamp.
type Stamped = (Item, i64);

fn item(rng: &mut Rng) -> Item {
    let length = rng.choice([0, 1, 2, 30]).unwrap();
    let name = (0..length).map(|_| rng.choice(['a', 'B', 'é', ' ']).unwrap()).collect();
    Item { name, number: rng.i64(0..1000), note: rng.bool().then(|| rng.u8(..).to_string()) }
}

fn copies(item: &Item) -> impl Iterator<Item = Item> {
    (0..item.number % 4).map(|copy| Item { number: item.number / 4 + copy, ..item.clone() })
}

/// A coder that is not faithful: it keeps only the name, in lower case.
fn lossy() -> impl Coder<Value = Item> {
    let item = |name: String| Ok(Item { number: name.len() as i64 + 1, name, note: None });
    MappedCoder::of(StringUtf8Coder, |item: &Item| item.name.to_lowercase(), item)
}

fn lost(item: Item) -> Item {
    lossy().parse_bytes(&lossy().to_bytes(&item).unwrap()).unwrap()
}

fn source(
    rng: &mut Rng,
    pipeline: &Pipeline,
) -> keyfold::Result<(PCollection<Item>, Vec<Stamped>)> {
    let count = rng.choice([0, 1, 50, 50, 9_000, 40_000]).unwrap();
    let mut items: Vec<_> = (0..count).map(|_| item(rng)).collect();
    let collection = match rng.u8(..5) {
        0 => pipeline.apply(Create::of(items.clone()))?,
        1 => pipeline.apply(Create::shared(Arc::<[Item]>::from(&items[..])))?,
        2 => {
            let times = items.iter().map(|item| item.number);
            let stamped = pipeline.apply(Create::timestamped_from(&items, times)?)?;
            return Ok((
                stamped,
                items.into_iter().map(|item| (item.clone(), item.number)).collect(),
            ));
        }
        3 => {
            let stored = Pipeline::new().apply(Create::of(&items))?;
            let batches = stored.to_batches()?.into_iter().flat_map(|batch| {
                let cut = rng.usize(..=batch.num_rows());
                [batch.slice(0, cut), batch.slice(0, 0), batch.slice(cut, batch.num_rows() - cut)]
            });
            pipeline.apply(Create::from_batches(stored.schema(), batches).with_type())?
        }
        _ => {
            let shared = pipeline.apply(Create::shared(items.clone()).with_coder(lossy()))?;
            items = items.into_iter().map(lost).collect();
            shared.apply(Map::of(|item: Item| item))?
        }
    };
    Ok((collection, items.into_iter().map(|item| (item, Timestamp::MIN.millis())).collect()))
}

fn step(
    rng: &mut Rng,
    input: PCollection<Item>,
    model: &mut Vec<Stamped>,
) -> keyfold::Result<PCollection<Item>> {
    let mut each =
        |make: &dyn Fn(Stamped) -> Vec<Stamped>| *model = model.drain(..).flat_map(make).collect();
    let bumped = |item: Item| Item { number: item.number + 1, ..item };
    let flat = |(item, time): Stamped| copies(&item).map(|copy| (copy, time)).collect();
    match rng.u8(..9) {
        0 => {
            each(&|(item, time)| vec![(bumped(item), time)]);
            input.apply(Map::of(bumped))
        }
        1 => {
            each(&|stamped| Vec::from_iter((stamped.0.number % 3 > 0).then_some(stamped)));
            input.apply(Filter::by(|item: &Item| item.number % 3 > 0))
        }
        2 => {
            each(&flat);
            input.apply(FlatMap::of(|item: Item| copies(&item).collect::<Vec<_>>()))
        }
        3 => {
            each(&flat);
            let parts = FlatMap::emitting(|item: &Item, out| {
                copies(item)
                    .for_each(|copy| out.emit((&item.name, copy.number, item.note.as_deref())));
            });
            input.apply(parts)?.apply(Map::of(|(name, number, note)| Item { name, number, note }))
        }
        4 => {
            each(&|(item, _)| vec![(item.clone(), item.number * 7)]);
            input.apply(WithTimestamps::of(|item: &Item| item.number * 7))
        }
        5 => {
            each(&|(item, time)| vec![(lost(item), time)]);
            input.apply(Map::of_coded(|item: Item| item, lossy()))
        }
        6 => input.apply(WithKeys::of_ref(|item: &Item| &item.name))?.apply(Values::create()),
        7 => input
            .apply(FlatMap::emitting(|item: &Item, out| out.emit((0, item))))?
            .apply(Values::create()),
        _ => {
            each(&|(item, time)| vec![(Item { number: time.rem_euclid(999), ..item }, time)]);
            input.apply(Map::of_windowed(|windowed: WindowedValue<Item>| {
                let number = windowed.timestamp().millis().rem_euclid(999);
                Item { number, ..windowed.value().clone() }
            }))
        }
    }
}

#[test]
fn random_chains_agree_with_a_model() -> keyfold::Result<()> {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let pipeline = Pipeline::with_options(RunOptions::new().with_threads(rng.usize(1..4)));
        let (mut items, mut model) = source(rng, &pipeline)?;
        for _ in 0..rng.u8(..5) {
            items = step(rng, items, &mut model)?;
        }
        let stamped =
            |each: &WindowedValue<Item>| (each.value().clone(), each.timestamp().millis());
        assert!(items.collect_windowed()?.iter().map(stamped).eq(model.clone()), "seed {seed}");

        let keyed = match rng.u8(..3) {
            0 => items.apply(WithKeys::of_ref(|item: &Item| item.name.trim()))?,
            1 => items.apply(WithKeys::of(|item: &Item| item.name.trim().to_owned()))?,
            _ => items.apply(Map::of(|item: Item| (item.name.trim().to_owned(), item)))?,
        };
        let number = |item: &Item| item.number;
        let summary =
            (Count, over(number, Sum), over(number, ToList), Last, Max.by_key(number), Latest);
        let summaries = keyed.apply(Combine::per_key(summary))?;
        let mut groups = BTreeMap::<_, Vec<&Stamped>>::new();
        model
            .iter()
            .for_each(|each| groups.entry(each.0.name.trim().to_owned()).or_default().push(each));
        let wanted = groups.into_iter().map(|(key, all)| {
            let numbers: Vec<_> = all.iter().map(|each| each.0.number).collect();
            let greatest = all.iter().rev().max_by_key(|each| each.0.number).unwrap().0.clone();
            let latest = all.iter().max_by_key(|each| each.1).unwrap().0.clone();
            let last = all.last().unwrap().0.clone();
            (key, (all.len() as i64, numbers.iter().sum::<i64>(), numbers, last, greatest, latest))
        });
        let mut found = if rng.u8(..4) > 0 {
            summaries.collect()?
        } else {
            pipeline.run()?.collect(&summaries)?
        };
        found.sort();
        assert!(found.into_iter().eq(wanted), "seed {seed}:\n{pipeline}");
    }
    Ok(())
}

fn failing_at(bad: i64, name: &str) -> Map<i64, i64> {
    let check = move |n| if n >= bad { Err(Error::custom(format!("bad {n}"))) } else { Ok(n) };
    Map::try_of(check).with_name(name)
}

#[test]
fn the_earliest_steps_earliest_error_is_reported() -> keyfold::Result<()> {
    let numbers = Pipeline::new().apply(Create::of(0..100_000_i64))?;
    let checked = numbers.apply(failing_at(70_000, "Early"))?.apply(failing_at(5, "Late"))?;
    refused!(checked.collect(), Custom, "\"Early\": bad 70000");
    refused!(checked.apply(Combine::globally(Sum))?.collect(), Custom, "\"Early\": bad 70000");

    let odd = numbers.apply(Filter::by(|n: &i64| n % 2 == 1))?;
    let stamped =
        odd.apply(WithTimestamps::of(|&n: &i64| if n > 90_000 { i64::MAX } else { n }))?;
    let count = stamped.apply(Combine::globally(Count))?;
    refused!(count.collect(), InvalidRow, "\"WithTimestamps\": row 45000,");
    Ok(())
}

#[test]
fn a_step_with_two_readers_runs_once_and_a_long_chain_runs_at_all() -> keyfold::Result<()> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let numbers = Pipeline::new().apply(Create::of(0..10_i64))?;
    let counted = numbers.apply(Map::of(|n: i64| (CALLS.fetch_add(1, Relaxed), n).1))?;
    let deep = (0..1000).try_fold(counted.clone(), |chain, step| {
        chain.apply(Map::of(|n: i64| n + 1).with_name(step.to_string()))
    })?;
    let both = PCollectionList::of(&counted).and(&deep).apply(Flatten::create())?;
    assert_eq!(both.apply(Combine::globally(Sum))?.collect()?, [10_090]);
    assert_eq!(CALLS.load(Relaxed), 10);
    Ok(())
}

#[test]
fn few_elements_that_become_many_get_more_threads() -> keyfold::Result<()> {
    static THREADS: std::sync::Mutex<Vec<std::thread::ThreadId>> =
        std::sync::Mutex::new(Vec::new());
    let pipeline = Pipeline::with_options(RunOptions::new().with_threads(2));
    let many = pipeline.apply(Create::of(0..100_i64))?.apply(FlatMap::of(|n: i64| {
        THREADS.lock().unwrap().push(std::thread::current().id());
        (0..2000).map(move |part| n * 2000 + part)
    }))?;
    assert_eq!(many.apply(Combine::globally(ToList))?.collect()?, [Vec::from_iter(0..200_000)]);
    let (threads, caller) = (THREADS.lock().unwrap(), std::thread::current().id());
    assert!(threads[0] == caller && threads[99] != caller);
    Ok(())
}

#[test]
fn a_step_reads_each_of_an_elements_windows() -> keyfold::Result<()> {
    let clicks = Pipeline::new().apply(Create::timestamped_from([1_i64, 1], [3, 6])?)?;
    let start = || {
        Map::of_windowed(|click: WindowedValue<i64>| {
            click.windows()[0].interval().unwrap().start().millis()
        })
    };
    let sliding = clicks.apply(WindowInto::of(SlidingWindows::of(ms(10)).every(ms(5))))?;
    let mut sums =
        sliding.apply(start())?.apply(Combine::globally(Sum).without_defaults())?.collect()?;
    sums.sort_unstable();
    assert_eq!(sums, [-5, 0, 5]);
    let sessions = clicks.apply(WindowInto::of(Sessions::with_gap_duration(ms(5))))?;
    assert_eq!(
        sessions.apply(start())?.apply(Combine::globally(Sum).without_defaults())?.collect()?,
        [9]
    );
    Ok(())
}
