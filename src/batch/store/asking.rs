//! A question to a store's parts.
//!
//! Each part is read once, and only the columns that are needed, straight into the answer's groups. The
//! types are settled from the first parts. Should a later one be of another kind, the rest are
//! surveyed and the reading starts again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};

use super::folder::Part;
use super::kinds::{Kind, Kinds, of_parts};
use crate::aggregate::Sketches;
use crate::batch::aggregator::Aggregator;
use crate::batch::answer::AnswerStream;
use crate::batch::coarser::Coarser;
use crate::batch::inference::Inference;
use crate::batch::intake::{Intake, Shown};
use crate::batch::question::Question;
use crate::batch::refitting::{fitting, reworded};
use crate::column::{Reliance, find};
use crate::error::{Error, Result};
use crate::expr::Condition;
use crate::kernel::{Fitting, Incoming, Place, Runs, Stored, Take, limit_for};
use crate::schedule::Team;

/// At most this many parts are opened together, since each may hold a file open.
const MOST_AT_ONCE: usize = 64;

/// A part that the question reads, with the place of its kind.
type Opened<'a> = (&'a Part, Stored<'a>, usize);

pub(super) struct Asking<'a> {
    asked: &'a Question,
    own: &'a Question,
    kinds: Kinds<'a>,
    team: Team,
    inference: Inference,
}

/// One pass over the parts. `ways` gives each kind's index in `coarser.hows`, and its fitting.
struct Reading {
    coarser: Coarser,
    ways: HashMap<usize, (usize, Arc<Fitting>)>,
    intake: Intake,
    shown: Vec<Shown>,
    runs: Runs,
}

impl<'a> Asking<'a> {
    /// `own` is the store's question, which has the options.
    pub fn new(asked: &'a Question, own: &'a Question) -> Result<Self> {
        let (kinds, team) = (Kinds::new(asked, own), Team::new(&own.options)?);
        Ok(Self { asked, own, kinds, team, inference: Inference::default() })
    }

    pub fn answer(mut self, parts: &[Part]) -> Result<AnswerStream> {
        let mut first_failure = None;
        loop {
            let mut reading = None;
            match (self.read(parts, &mut reading), reading) {
                (Ok(false), _) => {}
                (Ok(true), None) => return self.answer_of_nothing(parts),
                (Ok(true), Some(Reading { mut coarser, .. })) => {
                    return coarser.kernel.answer(Take::All)?.begin().map(AnswerStream::new);
                }
                (Err(error), Some(reading))
                    if self.inference.learn_from(&error, &reading.intake, &reading.shown) =>
                {
                    first_failure.get_or_insert(error);
                }
                (Err(error), _) => {
                    return Err(reworded(first_failure.unwrap_or(error), Error::state));
                }
            }
        }
    }

    fn open<'p>(&mut self, parts: &'p [Part]) -> Result<Vec<Opened<'p>>> {
        let (period, limit) =
            (self.asked.period()?, Some(limit_for(self.own.options.memory_limit)));
        let open = |part: &'p Part| {
            part.open(limit, |seconds| period.is_none_or(|period| period.may_touch(seconds)))
        };
        let mut opened = Vec::new();
        for (part, state) in parts.iter().zip(self.team.map(self.team.size(), parts, open)?) {
            let Some(state) = state else { continue };
            let kind = self.kinds.note(&part.name, Place::File(&part.path), &state)?;
            opened.extend(kind.map(|kind| (part, state, kind)));
        }
        Ok(opened)
    }

    /// Reads the parts, and says whether it reached the end. It stops early at a new kind of part.
    fn read(&mut self, parts: &[Part], reading: &mut Option<Reading>) -> Result<bool> {
        let mut waves = parts.chunks(MOST_AT_ONCE);
        while let Some(wave) = waves.next() {
            let opened = self.open(wave)?;
            if opened.is_empty() {
                continue;
            }
            if reading.is_none() {
                *reading = self.reading().ok();
            }
            match reading {
                Some(reading)
                    if opened.iter().all(|(.., kind)| reading.ways.contains_key(kind)) =>
                {
                    reading.take(&opened)?
                }
                _ => {
                    waves.try_for_each(|wave| self.open(wave).map(drop))?;
                    return self.reading().map(|_| false);
                }
            }
        }
        Ok(true)
    }

    /// The question in the input's columns. Of parts that compute a key in different ways, the last tells.
    fn spelled_out(&self) -> Question {
        let kinds = Vec::from_iter(self.kinds.read().map(|(_, kind)| &kind.contents.question));
        kinds.into_iter().rev().fold(self.asked.clone(), |asked, saved| asked.spelled_out(saved))
    }

    /// What the question needs of each kind of part that it reads. A refusal names all the parts
    /// that lack something.
    fn needs(&self, asked: &Question) -> Result<Vec<(usize, &Kind, Question)>> {
        let text = |kind: &Kind| kind.contents.question.filter.as_ref().map(Condition::describe);
        let has_one_filter =
            BTreeSet::from_iter(self.kinds.read().map(|(_, kind)| text(kind))).len() == 1;
        let need = |kind: &Kind| {
            let held = kind.held(&kind.contents.question, &kind.contents.schema);
            match held.beyond(&held.saved.filter, &asked.filter)? {
                Some(more) if !has_one_filter => Err(held.refusal(&format!(
                    "the rows that other parts have, unless the question too asks for {}",
                    more.describe()
                ))),
                _ => held.needed_for(asked),
            }
        };
        let (mut needs, mut lacking, mut first) = (Vec::new(), BTreeSet::new(), None);
        for (place, kind) in self.kinds.read() {
            match need(kind) {
                Ok(needed) => needs.push((
                    place,
                    kind,
                    Question { options: self.own.options.clone(), ..needed },
                )),
                Err(error) => {
                    lacking.extend(kind.parts.iter().cloned());
                    first.get_or_insert(error);
                }
            }
        }
        first.map_or(Ok(needs), |error| Err(of_parts(&lacking, error)))
    }

    /// The columns that are read, in types that hold those of all the parts, and what the parts have shown.
    fn intake(
        &self,
        asked: &Question,
        needs: &[(usize, &Kind, Question)],
    ) -> Result<(Intake, Vec<Shown>)> {
        let questions = || needs.iter().map(|(.., needed)| needed);
        let field = |name: &str| {
            let mut fields =
                needs.iter().filter_map(|(_, kind, _)| find(&kind.contents.schema, name).ok());
            fields.next().map(|(_, field)| field.clone())
        };
        let names = BTreeSet::from_iter(questions().chain([asked]).flat_map(Question::columns));
        let reliance = |name: &str| match questions().any(|needed| needed.compares(name)) {
            true => Reliance::State,
            false => Reliance::None,
        };
        let mut intake = Intake::new(
            Schema::new(Vec::from_iter(names.into_iter().filter_map(field))),
            reliance,
        )?;
        let shown =
            Vec::from_iter(needs.iter().flat_map(|(_, kind, _)| kind.contents.shown_to(&intake)));
        intake = self.inference.widened(&intake, &shown)?.unwrap_or(intake);
        intake.sketches = Sketches::ByValue;
        for (_, kind, needed) in needs {
            kind.contents.show(&mut intake).map_err(|error| of_parts(&kind.parts, error))?;
            if kind.contents.sketches(needed) == Sketches::AsStored {
                intake.sketches = Sketches::AsStored;
            }
        }
        Ok((intake, shown))
    }

    fn reading(&self) -> Result<Reading> {
        let asked = self.spelled_out();
        let needs = self.needs(&asked)?;
        let (intake, shown) = self.intake(&asked, &needs)?;
        let held =
            Vec::from_iter(needs.iter().map(|(_, kind, needed)| kind.held(needed, &intake.schema)));
        let blame = |number: usize, error| of_parts(&needs[number].1.parts, error);
        let coarser = Coarser::new(&held, &intake, &asked, self.own.options.clone(), blame)?;
        let mut ways = HashMap::new();
        for (number, ((place, kind, needed), how)) in needs.iter().zip(&coarser.hows).enumerate() {
            let fitting = fitting(needed, &kind.contents, &intake, &how.fine)
                .map_err(|error| blame(number, error))?;
            ways.insert(*place, (number, Arc::new(fitting)));
        }
        Ok(Reading { coarser, ways, intake, shown, runs: Runs::default() })
    }

    /// The answer for no rows, in the types of the last parts that have its columns.
    fn answer_of_nothing(&self, parts: &[Part]) -> Result<AnswerStream> {
        let (mut fields, mut parts) = (Vec::<Field>::new(), parts.iter().rev());
        let mut asked = self.asked.spelled_out(self.own);
        while asked.columns().any(|name| fields.iter().all(|field| field.name() != name))
            && let Some(part) = parts.next()
        {
            let saved = part
                .open(None, |_| true)?
                .map(|state| Question::of_header(&state.header))
                .transpose()?;
            asked = saved.iter().fold(asked, |asked, (saved, _)| asked.spelled_out(saved));
            fields.extend(
                saved
                    .iter()
                    .flat_map(|(_, schema)| schema.fields())
                    .map(|field| field.as_ref().clone()),
            );
        }
        fields.extend(self.own.columns().map(|name| Field::new(name, DataType::Null, true)));
        let mut met = BTreeSet::new();
        fields.retain(|field| met.insert(field.name().clone()));
        let question = Question { between: None, options: self.own.options.clone(), ..asked };
        Aggregator::inferring(&question, &Schema::new(fields), Sketches::ByValue)?.finish_stream()
    }
}

impl Reading {
    fn take(&mut self, parts: &[Opened<'_>]) -> Result<()> {
        let listed = parts.iter().map(|(part, state, _)| {
            let place = Place::File(&part.path);
            let runs =
                place.runs(state, state.header.source).map_err(|error| place.named_in(error))?;
            Ok((runs, format!("part {:?}", part.name).into()))
        });
        let (runs, moves) = self.runs.admit(listed.collect::<Result<_>>()?, Some(0))?;
        self.runs.add(runs);
        let incoming = parts.iter().zip(moves).map(|((part, state, kind), moves)| {
            let (number, fitting) = self.ways[kind].clone();
            (
                Incoming { place: Place::File(&part.path), state, fitting, moves },
                &self.coarser.hows[number],
            )
        });
        self.coarser.kernel.take_saved(&Vec::from_iter(incoming))
    }
}
