//! A store's parts, sorted by what they hold. Most of them share a header's kind, which is read once.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::folder::listed;
use crate::batch::contents::Contents;
use crate::batch::question::Question;
use crate::batch::recipe::Held;
use crate::error::{Error, Result};
use crate::kernel::{Place, Stored};

pub(super) struct Kind {
    pub contents: Contents,
    /// The seconds that `between` asks of its windows.
    wanted: Range<i128>,
    /// The names of the parts of this kind that the question reads.
    pub parts: BTreeSet<String>,
}

impl Kind {
    pub fn held<'a>(
        &'a self,
        saved: &'a Question,
        schema: &'a arrow::datatypes::Schema,
    ) -> Held<'a> {
        let fields = self.contents.schema.fields().iter();
        let full = fields.filter(|field| !self.contents.seen(field).has_nulls);
        Held { saved, schema, full: full.map(|field| field.name().as_str()).collect() }
    }
}

/// An error that some parts are the cause of.
pub(super) fn of_parts(parts: &BTreeSet<String>, mut error: Error) -> Error {
    if let Error::InvalidArgument { reason } | Error::InvalidState { reason } = &mut error {
        *reason = format!("in {}, {reason}", listed(parts.iter()));
    }
    error
}

pub(super) struct Kinds<'a> {
    asked: &'a Question,
    /// The store's question, which may have combiners and the rules of a zone.
    own: &'a Question,
    pub all: Vec<Kind>,
    places: HashMap<u128, usize>,
}

impl<'a> Kinds<'a> {
    pub fn new(asked: &'a Question, own: &'a Question) -> Self {
        Self { asked, own, all: Vec::new(), places: HashMap::new() }
    }

    /// The kinds that have a part to read, each with its place.
    pub fn read(&self) -> impl Iterator<Item = (usize, &Kind)> {
        self.all.iter().enumerate().filter(|(_, kind)| !kind.parts.is_empty())
    }

    /// Takes note of a part, and gives the place of its kind if the question reads it.
    pub fn note(
        &mut self,
        name: &str,
        place: Place<'_>,
        state: &Stored<'_>,
    ) -> Result<Option<usize>> {
        let fingerprint = state.header.kind();
        let number = match self.places.get(&fingerprint) {
            Some(&number) => number,
            None => {
                self.all.push(self.kind_of(state).map_err(|error| place.named_in(error))?);
                *self.places.entry(fingerprint).or_insert(self.all.len() - 1)
            }
        };
        let (kind, seconds) = (&mut self.all[number], state.seconds());
        let is_read = self.asked.between.is_none()
            || kind.wanted.start.max(seconds.start.into())
                < kind.wanted.end.min(seconds.end.into());
        if is_read && !kind.parts.contains(name) {
            kind.parts.insert(name.to_owned());
        }
        Ok(is_read.then_some(number))
    }

    fn kind_of(&self, state: &Stored<'_>) -> Result<Kind> {
        let mut contents = Contents::of(&state.header)?;
        let saved = &mut contents.question;
        if saved.panes.is_some() || saved.is_rolled_up {
            return Err(Error::state(
                "it is a checkpoint or a rollup's partition, which a store cannot hold",
            ));
        }
        [self.own, self.asked].into_iter().for_each(|other| saved.adopt_from(other));
        let mut wanted = i128::MIN..i128::MAX;
        if let Some((period, (_, grid))) =
            self.asked.period()?.zip(saved.grid(&contents.schema).map_err(Error::in_state)?)
        {
            let clock = saved.clock(&contents.schema)?;
            let Range { start, end } = period.ticks(&grid, &clock)?;
            let seconds =
                |ticks: i128| (ticks * clock.tick.as_nanos() as i128).div_euclid(1_000_000_000);
            wanted = seconds(start.into())..-seconds(-i128::from(end));
        }
        Ok(Kind { contents, wanted, parts: BTreeSet::new() })
    }
}
