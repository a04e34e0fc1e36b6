//! A kernel for a question that is answered from the groups of others, and how those get there.

use std::sync::Arc;

use super::agg::Agg;
use super::intake::Intake;
use super::question::Question;
use super::recipe::{Held, Ingredients, Recipe};
use super::sets::keeps;
use crate::aggregate::{Aggregate, Derivation, Part, are_of_one_kind};
use crate::column::quoted;
use crate::error::{Error, Result};
use crate::expr::{Bound, Condition, Expr, col};
use crate::kernel::{Coarsening, Feed, GroupingSet, Kernel, Origin, Plan, Replay};
use crate::options::RunOptions;
use crate::window::Reslicer;

pub(super) struct Coarser {
    pub kernel: Kernel,
    /// How to coarsen each question that is held.
    pub hows: Vec<Coarsening>,
}

impl Coarser {
    /// Plans `asked` over the groups of one kernel, which has the `saved` question and this intake.
    pub fn of_one(saved: &Question, intake: &Intake, asked: &Question) -> Result<Self> {
        let columns = intake.schema.fields().iter().zip(intake.seen());
        let full =
            columns.filter(|(_, seen)| !seen.has_nulls).map(|(field, _)| field.name().as_str());
        let options = RunOptions { is_second_kernel: true, ..saved.options.clone() };
        let held = Held { saved, schema: &intake.schema, full: full.collect() };
        Self::new(&[held], intake, &asked.spelled_out(saved), options, |_, error| error)
    }

    /// Plans `asked` over several held questions. The intake has the columns of them all, and
    /// `asked` is spelled out in those columns. `blame` is told which held question an error
    /// concerns.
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
                held.check_keys(asked)?;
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
            let keys = held.saved.intake_of_keys(intake).map_err(|error| blame(place, error))?;
            let joint = Joint { held, intake, keys, question: &question, coarse: &coarse };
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
    /// The held question's keys, as columns.
    keys: Intake,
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
            keys: asked
                .keys
                .iter()
                .map(|name| self.keys.compiler().only(&self.held.over_keys(&asked.key(name))?))
                .collect::<Result<_>>()?,
            sets: sets(asked)?,
            filter: self.test_of_keys(self.held.filter_on_keys(asked)?)?,
            period: period.transpose()?,
            reslicer,
            feeds,
            fine,
        })
    }

    fn test_of_keys(&self, condition: Option<Condition>) -> Result<Option<Bound>> {
        let bind = |rows: Condition| {
            self.keys.compiler().only_picks(&Condition(self.held.over_keys(&rows.0)?))
        };
        condition.map(bind).transpose()
    }

    fn feed(&self, fine: &Plan, place: usize, recipe: Recipe) -> Result<Feed> {
        let (asked, bound) = (&self.question.aggregates[place].1, &self.coarse.aggregates[place].1);
        let kept = |place: usize| -> &Arc<dyn Aggregate> { &fine.aggregates[place].1 };
        let places = recipe.places();
        let parts = match recipe.from {
            Ingredients::Keys => {
                Err(Origin::Keys(replay(asked, &self.keys, |rows| self.held.over_keys(rows))?))
            }
            Ingredients::Values(place) => {
                let values = &asked.columns[0];
                let name = values.label();
                let intake =
                    self.intake.with_columns(vec![(name.clone(), self.intake.type_of(values)?)]);
                Err(Origin::Values(place, replay(asked, &intake, |_| Ok(col(&name)))?))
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

fn sets(asked: &Question) -> Result<Vec<GroupingSet>> {
    let count = asked.keys.len();
    let set = |number: Option<i64>| {
        let is_kept = |place| number.is_none_or(|number| keeps(number, place, count));
        GroupingSet { keeps: (0..count).map(is_kept).collect(), number }
    };
    Ok(match &asked.sets {
        // The finest comes last, so that its accumulators, which are the most, are moved.
        Some(sets) => sets.numbers(&asked.keys)?.into_iter().rev().map(Some).map(set).collect(),
        None => vec![set(None)],
    })
}

/// An aggregate over an intake's columns, in terms of which `restate` puts each of its operands.
fn replay(asked: &Agg, intake: &Intake, restate: impl Fn(&Expr) -> Result<Expr>) -> Result<Replay> {
    let mut asked = asked.clone();
    for operand in asked.expressions_mut() {
        *operand = restate(operand)?;
    }
    let alone = Question { aggregates: vec![(String::new(), asked)], ..Question::default() };
    let columns = intake.types().iter().map(|logical| logical.storage.clone()).collect();
    Ok(Replay { plan: alone.plan(intake)?, columns })
}
