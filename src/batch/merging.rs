//! How an aggregator merges the state of others.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::aggregator::Aggregator;
use super::contents::Contents;
use super::question::{Question, ROLLED_UP};
use super::refitting::{fitting, reworded};
use super::sameness::another;
use super::state::State;
use crate::aggregate::Sketches;
use crate::error::{Error, Result};
use crate::kernel::{Header, Incoming, Kernel, Place, Stored};

/// States that have been opened, and found to be of an aggregator's question.
struct Arrival<'a> {
    places: &'a [Place<'a>],
    states: &'a [Stored<'a>],
    /// Each kind of header once, with the first state that has it.
    kinds: Vec<(Contents, Place<'a>)>,
    /// For each state, its place in `kinds`.
    kind_of: Vec<usize>,
}

impl Aggregator {
    /// Adds the rows behind saved state. Its aggregates may be in another order, and its columns of
    /// other types: an [inferred](crate::GroupBy::start_inferred) schema widens, and a declared one
    /// takes state all of whose values fit.
    ///
    /// # Errors
    /// [`Error::InvalidState`] if it is for another question, or has rows that this aggregator has
    /// already. Nothing has then changed.
    pub fn merge(&mut self, state: &State) -> Result<()> {
        self.merge_all(&[Place::Verified(state.as_bytes())])
    }

    /// Like [`merge`](Self::merge), from a file and within the memory limit.
    pub fn merge_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.merge_all(&[Place::File(path.as_ref())])
    }

    /// Merges all of the states, or none.
    pub(super) fn merge_all(&mut self, places: &[Place<'_>]) -> Result<()> {
        self.catch_up()?;
        let states = self.kernel()?.open_states(places)?;
        let is_rolled_up = |state: &Stored<'_>| state.header.question.starts_with(ROLLED_UP);
        if !(self.question.awaits_rollup() && states.iter().any(is_rolled_up)) {
            return self.merge_opened(places, &states);
        }
        if !self.kernel()?.is_untouched() {
            return Err(Error::state(
                "it is a partition of a rollup, which only a new aggregator can take",
            ));
        }
        let mut rolled_up =
            Self::new(self.question.rolled_up(), &self.intake.schema, self.intake.sketches)?;
        rolled_up.inference = self.inference.clone();
        rolled_up.merge_opened(places, &states).map(|()| *self = rolled_up)
    }

    /// What some state holds, if it is of this aggregator's question. `ours` is that question's
    /// text.
    fn contents_of(&self, header: &Header, ours: &str) -> Result<Contents> {
        let (question, schema) = (&self.question, &self.intake.schema);
        if header.version >= 3 && header.question == ours
            || header.version == 1 && question.has_first_text(schema, header)?
        {
            return Contents::known(header, question.clone(), schema);
        }
        let contents = match Contents::of(header) {
            Err(_) if header.version == 1 => return Err(another(&header.question, ours)),
            contents => contents?,
        };
        question.check_same(ours, &contents.question, &contents.schema).map(|()| contents)
    }

    fn merge_opened(&mut self, places: &[Place<'_>], states: &[Stored<'_>]) -> Result<()> {
        let (ours, mut met) = (self.question.describe(&self.intake.schema)?, HashMap::new());
        let mut arrival = Arrival { places, states, kinds: Vec::new(), kind_of: Vec::new() };
        for (state, &place) in states.iter().zip(places) {
            let kind = *met.entry(state.header.kind()).or_insert(arrival.kinds.len());
            if kind == arrival.kinds.len() {
                let contents = self.contents_of(&state.header, &ours);
                arrival
                    .kinds
                    .push((contents.map_err(|error| place.named_in(error.in_state()))?, place));
            }
            arrival.kind_of.push(kind);
        }
        let kinds = || arrival.kinds.iter().map(|(contents, _)| contents);
        let shown = kinds().flat_map(|kind| kind.shown_to(&self.intake)).collect();
        let mut sketches = kinds().map(|kind| kind.sketches(&self.question));
        let sketches = sketches.find(|each| *each == Sketches::AsStored).unwrap_or_default();
        self.note_own_rows()?;
        let merged = self.widening(shown, sketches, |running| match running.question.panes {
            Some(_) => running.restore(&arrival),
            None => running.merge_as_typed(&arrival),
        });
        merged.map_err(|error| reworded(error, Error::state))
    }

    /// A new kernel takes the checkpoint, so that one which is refused changes nothing.
    fn restore(&mut self, arrival: &Arrival<'_>) -> Result<()> {
        let ([state], [(contents, place)], false) =
            (arrival.states, &arrival.kinds[..], self.has_begun)
        else {
            return Err(Error::state(
                "a stream goes on from one checkpoint, and only before any push or advance; start a new one",
            ));
        };
        let (saved, saved_schema) = Question::of_header(&state.header)?;
        let lateness = saved.firing(&saved_schema)?.map_or(0, |firing| firing.lateness);
        let question = &self.question;
        let kernel = self.intake.all_or_nothing(|intake| {
            contents.show(intake)?;
            intake.take_reordering();
            let (theirs, ours) = (saved.clock(&saved_schema)?.tick, question.clock(&intake.schema)?.tick);
            if theirs != ours {
                return Err(Error::state(format!(
                    "its watermark counts in {theirs:?}, and this stream's times in {ours:?}; give both one unit"
                )));
            }
            let mut kernel = Kernel::new(question.plan(intake)?, &question.options)?;
            let fitting = fitting(question, contents, intake, kernel.plan())?;
            kernel.restore(state, &fitting, lateness).map(|()| kernel)
        });
        (self.kernel, self.has_begun) =
            (Some(kernel.map_err(|error| place.named_in(error))?), true);
        Ok(())
    }

    fn merge_as_typed(&mut self, arrival: &Arrival<'_>) -> Result<()> {
        let (source, states) = (self.question.source, arrival.states.iter().zip(arrival.places));
        let listed = states.clone().zip(self.merged + 1..).map(|((state, place), number)| {
            let name = match place {
                Place::File(path) => format!("{path:?}"),
                _ => format!("state {number}"),
            };
            Ok((place.runs(state, source).map_err(|error| place.named_in(error))?, name.into()))
        });
        let (runs, moves) = self.runs.admit(listed.collect::<Result<_>>()?, None)?;
        let (kernel, mut intake, mut fittings) = (self.kernel()?, self.intake.clone(), Vec::new());
        for (contents, place) in &arrival.kinds {
            let shown = contents.show(&mut intake);
            let fitted =
                shown.and_then(|()| fitting(&self.question, contents, &intake, kernel.plan()));
            fittings.push(Arc::new(fitted.map_err(|error| place.named_in(error.in_state()))?));
        }
        let incoming =
            states.zip(&arrival.kind_of).zip(moves).map(|(((state, &place), &kind), moves)| {
                Incoming { place, state, fitting: fittings[kind].clone(), moves }
            });
        let incoming = Vec::from_iter(incoming);
        let mut checked = kernel.check_states(&incoming)?;
        self.intake = intake;
        if self.intake.is_reordered() {
            // Their groups were loaded in the order that held until now.
            self.catch_up()?;
            checked = self.kernel()?.check_states(&incoming)?;
        }
        self.runs.add(runs);
        self.merged += incoming.len();
        let next_row = self.runs.next_row(source);
        self.work(|kernel, _, _| kernel.merge_states(checked, next_row))
    }
}
