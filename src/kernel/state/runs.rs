//! The runs whose rows some state holds, so that none is merged twice and each keeps its order.
//!
//! A *run* is rows that one aggregator read in a row. It has a random number, and a stretch of the
//! positions of its source. Whatever merges some of it for the first time gives it the next stretch.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cover::{BY_ITS_READER, Cover, Cut};
use crate::aggregate::POSITION_ROW_BITS;
use crate::error::{Error, Result};

const MOST_ROWS: u64 = 1 << POSITION_ROW_BITS;

/// Where a state's positions go. See [`Shift`](crate::aggregate::Shift).
pub(crate) type Moves = Vec<(Range<u64>, u64)>;

/// A run's number and source, its first row in that source, and how many rows it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Run(u64, u32, u64, u64);

impl Run {
    fn positions(self) -> Range<u64> {
        let Self(_, source, first, rows) = self;
        let first = (u64::from(source) << POSITION_ROW_BITS).saturating_add(first);
        first..first.saturating_add(rows)
    }
}

/// A number that no other process comes by, though it be a fork of this one.
pub(super) fn random_number() -> Result<u64> {
    getrandom::u64()
        .map_err(|error| Error::custom(format!("the system gave no random number: {error}")))
}

/// The runs of a state as it lists them, with those that share a cover together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listing(Vec<(Cover, Vec<Run>)>);

impl Listing {
    pub(super) fn of_one_run(number: u64, source: u32, rows: u64) -> Self {
        Self(vec![(Cover::default(), vec![Run(number, source, 0, rows)])])
    }

    /// The listing of one part of the state. `own` is the run that its aggregator was still
    /// reading.
    pub(super) fn within(&self, cut: &Cut, own: Option<u64>) -> Self {
        let mut groups = Vec::new();
        for (cover, runs) in &self.0 {
            let (own, others) = runs.iter().partition(|run| Some(run.0) == own);
            groups.push((cover.within(cut.clone()), others));
            groups.push((cover.within(Cut { by: BY_ITS_READER, ..cut.clone() }), own));
        }
        groups.retain(|(_, runs): &(_, Vec<_>)| !runs.is_empty());
        Self(groups)
    }
}

/// The runs that an aggregator holds, or that some states would add to it.
#[derive(Clone, Default)]
pub(crate) struct Runs {
    /// The runs by their numbers, each with the covers that it has come in.
    held: HashMap<u64, (Run, Vec<Cover>)>,
    /// The next row of each source.
    ends: HashMap<u32, u64>,
    /// The run that more rows would be part of.
    own: Option<u64>,
    /// The name of the state that brought each cover, for a refusal to give.
    arrivals: Vec<(u64, Cover, Arc<str>)>,
    /// How many covers are not a whole run, by the [keys](Cut::keys) that they were cut by.
    partial: BTreeMap<u32, usize>,
}

impl Runs {
    pub fn next_row(&self, source: u32) -> u64 {
        self.ends.get(&source).copied().unwrap_or(0)
    }

    pub(super) fn own(&self) -> Option<u64> {
        self.own
    }

    /// Takes note of the rows that the aggregator has read itself, up to this one of its source.
    pub fn read_up_to(&mut self, source: u32, next_row: u64) -> Result<()> {
        let first = self.next_row(source);
        if next_row > first {
            let number = *self.own.insert(self.own.map_or_else(random_number, Ok)?);
            let new = || (Run(number, source, first, 0), vec![Cover::default()]);
            self.held.entry(number).or_insert_with(new).0.3 += next_row - first;
            self.ends.insert(source, next_row);
        }
        Ok(())
    }

    /// Ends the aggregator's own run, so that further rows begin another.
    pub fn end_own(&mut self) {
        self.own = None;
    }

    pub fn listing(&self) -> Listing {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (run, covers) in self.held.values() {
            covers.iter().for_each(|cover| groups.entry(cover).or_default().push(*run));
        }
        groups.values_mut().for_each(|runs| runs.sort_by_key(|run| (run.positions().start, run.0)));
        Listing(groups.into_iter().map(|(cover, runs)| (cover.clone(), runs)).collect())
    }

    /// The runs that some named states would [add](Self::add), and where each state's positions
    /// would go. With a `source`, the states follow each other in that source, whatever their own.
    pub fn admit(
        &self,
        states: Vec<(Listing, Arc<str>)>,
        source: Option<u32>,
    ) -> Result<(Self, Vec<Moves>)> {
        let mut more = Self { partial: self.partial.clone(), ..Self::default() };
        let mut moves = Vec::new();
        for (Listing(groups), name) in &states {
            let runs =
                groups.iter().flat_map(|(cover, runs)| runs.iter().map(move |run| (*run, cover)));
            let mut runs = Vec::from_iter(runs);
            runs.sort_by_key(|(run, _)| (run.positions().start, run.3));
            let place = |(run, cover): (Run, _)| {
                let placed = more.place(self, run, source, cover, name)?;
                Ok((run.positions(), placed.positions().start))
            };
            let mut placed = runs.into_iter().map(place).collect::<Result<Moves>>()?;
            placed.retain(|(rows, first)| !rows.is_empty() && rows.start != *first);
            moves.push(placed);
        }
        more.partial.retain(|_, covers| *covers > 0);
        if more.partial.len() > 1 {
            return Err(Error::state(
                "these partitions or pieces are of keys of different types, so that one key may lie in \
                 parts of different numbers; declare one schema for all that are partitioned",
            ));
        }
        Ok((more, moves))
    }

    /// Adds a cover of a run to what is being added to `known`, and gives the run as it lies there.
    fn place(
        &mut self,
        known: &Self,
        run: Run,
        source: Option<u32>,
        cover: &Cover,
        name: &Arc<str>,
    ) -> Result<Run> {
        let Run(number, its_source, first, rows) = run;
        if u64::from(its_source) > u64::MAX >> POSITION_ROW_BITS
            || first.saturating_add(rows) > MOST_ROWS
        {
            return Err(Error::state(format!("{name} lists rows that no source has")));
        }
        let held = self.held.remove(&number).or_else(|| known.held.get(&number).cloned());
        let (placed, mut covers) = held.unwrap_or_else(|| {
            let source = source.unwrap_or(its_source);
            let end = self.ends.entry(source).or_insert_with(|| known.next_row(source));
            (Run(number, source, std::mem::replace(end, *end + rows), rows), Vec::new())
        });
        if placed.2 + placed.3 > MOST_ROWS {
            return Err(Error::too_large(format!(
                "one source takes at most 2^{POSITION_ROW_BITS} rows"
            )));
        }
        if placed.3 != rows || covers.iter().any(|held| held.may_overlap(cover)) {
            let mut arrivals = known.arrivals.iter().chain(&self.arrivals);
            let earlier = arrivals.find(|(run, held, _)| *run == number && held.may_overlap(cover));
            let earlier = earlier.map_or("this aggregator", |(.., name)| name);
            return Err(Error::state(format!(
                "{name} holds rows that {earlier} holds too, which would count twice; of a state and \
                 its copy, or a later one of the same aggregator, merge only one"
            )));
        }
        for keys in covers.iter().filter_map(Cover::keys) {
            self.partial.entry(keys).and_modify(|covers| *covers -= 1);
        }
        cover.clone().join(&mut covers);
        for keys in covers.iter().filter_map(Cover::keys) {
            *self.partial.entry(keys).or_default() += 1;
        }
        self.arrivals.push((number, cover.clone(), name.clone()));
        self.held.insert(number, (placed, covers));
        Ok(placed)
    }

    pub fn add(&mut self, more: Self) {
        self.held.extend(more.held);
        self.ends.extend(more.ends);
        self.arrivals.extend(more.arrivals);
        (self.partial, self.own) = (more.partial, None);
    }
}
