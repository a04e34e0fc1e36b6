//! A kernel for a question that is answered from the groups of others, and how those get there.

use std::sync::Arc;

use super::agg::Agg;
use super::intake::Intake;
use super::question::Question;
use super::recipe::{Held, Ingredients, Recipe};
use super::sets::keeps;
use crate::aggregate::{Aggregate, Derivation, Part, are_of_one_kind};
use crate::column::{find, quoted};
use crate::condition::{Condition, Test};
use crate::error::{Error, Result};
use crate::kernel::{Coarsening, Feed, GroupingSet, Kernel, Origin, Plan, Replay};
use crate::options::RunOptions;
use crate::window::Reslicer;

pub(super) struct Coarser {
    pub kernel: Kernel,
    /// One for each question that is held.
    pub hows: Vec<Coarsening>,
}

impl Coarser {
    /// For the groups of a kernel that has this question and this intake.
    pub fn of_one(saved: &Question, intake: &Intake, asked: &Question) -> Result<Self> {
        let columns = intake.schema.fields().iter().zip(intake.seen());
        let full =
            columns.filter(|(_, seen)| !seen.has_nulls).map(|(field, _)| field.name().as_str());
        let options = RunOptions { is_second_kernel: true, ..saved.options.clone() };
        let held = Held { saved, schema: &intake.schema, full: full.collect() };
        Self::new(&[held], intake, asked, options, |_, error| error)
    }

    /// The intake has the columns of all that are held. `blame` is told which of those an error is of.
    pub fn new(
        held: &[Held<'_>],
        intake: &Intake,
        asked: &Question,
        options: RunOptions,
        blame: impl Fn(usize, Error) -> Error,
    ) -> Result<Self> {
        if asked.panes.is_some() {
            return Err(Error::argument(
                "`ask` answers all at once, so its question takes no panes",
            ));
        }
        let recipes = held.iter().enumerate().map(|(place, held)| {
            let recipes = || {
                asked.keys.iter().try_for_each(|key| held.key(key).map(drop))?;
                held.check_time(asked)?;
                asked
                    .aggregates
                    .iter()
                    .map(|(_, aggregate)| held.recipe(aggregate))
                    .collect::<Result<Vec<_>>>()
            };
            recipes().map_err(|error| blame(place, error))
        });
        let recipes = recipes.collect::<Result<Vec<_>>>()?;
        let mut question = Question { filter: None, between: None, options, ..asked.rolled_up() };
        (question.source, question.registry) =
            (held[0].saved.source, held[0].saved.registry.clone());
        for (place, (_, aggregate)) in question.aggregates.iter_mut().enumerate() {
            if let Ingredients::Same(same) = recipes[0][place].from {
                *aggregate = held[0].saved.aggregates[same].1.clone();
            }
            // A total that was kept exactly is as good as a plain one.
            let are_exact =
                held.iter().zip(&recipes).all(|(held, recipes)| held.is_exact(&recipes[place]));
            aggregate.spec.exact |= are_exact && aggregate.spec.takes_exact();
            aggregate.filter = None;
        }
        if let Some((_, windows)) = &mut question.window
            && held.iter().flat_map(|held| &held.saved.window).any(|(_, held)| held.assumes_utc())
        {
            windows.assume_utc_if_zoned();
        }
        let coarse = question.plan(intake)?;
        if !coarse.can_copy() && asked.sets.is_some() {
            return Err(Error::argument(
                "a rollup copies accumulators, so a combiner needs `duplicate` or an `accumulator_coder`",
            ));
        }
        let how = |(place, (held, recipes)): (usize, (&Held<'_>, Vec<Recipe>))| {
            let joint = Joint { held, intake, question: &question, coarse: &coarse };
            joint.coarsening(asked, recipes).map_err(|error| blame(place, error))
        };
        let hows = held.iter().zip(recipes).enumerate().map(how).collect::<Result<Vec<_>>>()?;
        let mut kernel = Kernel::new(coarse, &question.options)?;
        if question.has_total() {
            kernel.add_total(hows[0].sets.iter().filter_map(|set| set.number).max())?;
        }
        Ok(Self { kernel, hows })
    }
}

/// One question that is held, beside the coarse one.
struct Joint<'a> {
    held: &'a Held<'a>,
    intake: &'a Intake,
    question: &'a Question,
    coarse: &'a Plan,
}

impl Joint<'_> {
    fn coarsening(&self, asked: &Question, recipes: Vec<Recipe>) -> Result<Coarsening> {
        let (saved, schema) = (self.held.saved, &self.intake.schema);
        let fine = saved.unshaped().plan(self.intake)?;
        let feeds =
            recipes.into_iter().enumerate().map(|(place, recipe)| self.feed(&fine, place, recipe));
        let mut feeds = feeds.collect::<Result<Vec<_>>>()?;
        let reslicer = self.reslicer(&fine)?;
        if self.coarse.has_sessions() {
            let times = [2, 1].map(|from_end| Origin::Direct(fine.aggregates.len() - from_end));
            feeds.extend(times.map(|origin| Feed { origin, among: None }));
        }
        let period = asked.period()?.zip(fine.windows.as_ref());
        let period =
            period.map(|(period, slicer)| period.ticks(&slicer.grid, &saved.clock(schema)?));
        Ok(Coarsening {
            sets: self.sets(asked)?,
            filter: self.test_of_keys(self.held.filter_on_keys(asked)?)?,
            period: period.transpose()?,
            reslicer,
            feeds,
            fine,
        })
    }

    fn test_of_keys(&self, condition: Option<Condition>) -> Result<Option<Test>> {
        let find = &mut |name: &str| {
            Ok((
                self.held.key(name)?,
                self.intake.types()[find(&self.intake.schema, name)?.0].clone(),
            ))
        };
        condition.map(|condition| condition.bind(find)).transpose()
    }

    fn sets(&self, asked: &Question) -> Result<Vec<GroupingSet>> {
        let keys = asked.keys.iter().map(|name| self.held.key(name)).collect::<Result<Vec<_>>>()?;
        let set = |number: Option<i64>| {
            let is_kept = |place| number.is_none_or(|number| keeps(number, place, keys.len()));
            let keys = keys.iter().enumerate().map(|(place, &key)| is_kept(place).then_some(key));
            GroupingSet { keys: keys.collect(), number }
        };
        Ok(match &asked.sets {
            // The finest comes last, so that its accumulators, which are the most, are moved.
            Some(sets) => sets.numbers(&asked.keys)?.into_iter().rev().map(Some).map(set).collect(),
            None => vec![set(None)],
        })
    }

    fn feed(&self, fine: &Plan, place: usize, recipe: Recipe) -> Result<Feed> {
        let (asked, bound) = (&self.question.aggregates[place].1, &self.coarse.aggregates[place].1);
        let kept = |place: usize| -> &Arc<dyn Aggregate> { &fine.aggregates[place].1 };
        let places = recipe.places();
        let parts = match recipe.from {
            Ingredients::Keys => {
                Err(Origin::Keys(self.replay(asked, |name| self.held.key(name).ok())?))
            }
            Ingredients::Values(place) => {
                Err(Origin::Values(place, self.replay(asked, |_| Some(0))?))
            }
            Ingredients::Same(place) => Ok(vec![(kept(place), Part::Whole)]),
            Ingredients::Parts(parts) => {
                Ok(Vec::from_iter(parts.into_iter().map(|(place, part)| (kept(place), part))))
            }
        };
        let origin = match parts {
            Err(replayed) => replayed,
            Ok(parts) if matches!(parts[..], [(kept, Part::Whole)] if are_of_one_kind([kept, bound])) => {
                Origin::Direct(places[0])
            }
            Ok(parts) => {
                let refusal = || self.held.refusal(&asked.describe(&quoted));
                Origin::Derived(
                    places,
                    Derivation::new(&parts, &asked.spec, bound).ok_or_else(refusal)?,
                )
            }
        };
        Ok(Feed { origin, among: self.test_of_keys(recipe.among)? })
    }

    /// `place_of` finds the array that stands for one of the aggregate's columns.
    fn replay(&self, asked: &Agg, place_of: impl Fn(&str) -> Option<usize>) -> Result<Replay> {
        let alone =
            Question { aggregates: vec![(String::new(), asked.clone())], ..Question::default() };
        let columns =
            self.intake.schema.fields().iter().zip(self.intake.types()).map(|(field, logical)| {
                let name = asked.columns().find(|name| name == field.name())?;
                Some((place_of(name)?, logical.storage.clone()))
            });
        Ok(Replay { plan: alone.plan(self.intake)?, columns: columns.collect() })
    }

    fn reslicer(&self, fine: &Plan) -> Result<Option<(Reslicer, String)>> {
        let [ours, theirs] =
            [fine, self.coarse].map(|plan| plan.windows.as_ref().map(|slicer| &slicer.grid));
        let Some(ours) = ours.filter(|ours| !theirs.is_some_and(|theirs| ours.is_same_as(theirs)))
        else {
            return Ok(None);
        };
        let wanted = theirs.map_or("all time".to_owned(), ToString::to_string);
        let refusal =
            self.held.refusal(&format!("{wanted}, which whole windows of its own do not make up"));
        if !ours.can_feed(theirs) {
            return Err(refusal);
        }
        Ok(theirs.map(|theirs| (Reslicer::new(ours, theirs), refusal.to_string())))
    }
}
