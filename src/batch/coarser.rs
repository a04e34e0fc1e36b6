//! Works out whether the groups of one question answer another, and how.

use super::agg::Agg;
use super::custom::NAMING_ADVICE;
use super::intake::Intake;
use super::question::Question;
use super::sameness::{as_meant, condition_meaning};
use super::sets::keeps;
use crate::aggregate::{Derivation, Part};
use crate::column::{find, printable, quoted};
use crate::error::{Error, Result};
use crate::kernel::{Coarsening, GroupingSet, Kernel, Outflow, Plan};
use crate::window::{Reslicer, WindowFn};

/// A new kernel for a coarser question, that waits for the finer one's groups.
pub(super) struct Coarser {
    kernel: Kernel,
    how: Coarsening,
}

impl Coarser {
    pub fn new(saved: &Question, fine: &Plan, intake: &Intake, asked: &Question) -> Result<Self> {
        let meant = saved.aggregates.iter().map(|(_, kept)| as_meant(kept, &intake.schema));
        let (meant, summary) = (meant.collect::<Result<_>>()?, saved.summary(&intake.schema)?);
        let state = Held { saved, meant, fine, intake, summary };
        if !fine.can_copy() && asked.sets.is_some() {
            return Err(Error::argument(
                "a rollup copies accumulators, so a combiner needs `duplicate` or an `accumulator_coder`",
            ));
        }
        let sets = state.sets(asked)?;
        let meaning = |demand: &_| condition_meaning(demand, &intake.schema);
        let filter = asked.filter.as_ref().map(|all| all.beyond(saved.filter.as_ref(), meaning));
        let filter = filter.transpose()?.flatten().map(|filter| {
            filter.bind(&mut |name| {
                let place = state.key(name)?;
                Ok((place, intake.types()[find(&intake.schema, name)?.0].clone()))
            })
        });
        let filter = filter.transpose()?;
        let feed = |(name, aggregate): &(String, Agg)| {
            state.feed(aggregate).map(|(aggregate, feed)| ((name.clone(), aggregate), feed))
        };
        let (aggregates, mut feeds): (_, Vec<_>) =
            asked.aggregates.iter().map(feed).collect::<Result<_>>()?;
        state.check_time(asked)?;
        let mut options = saved.options.clone();
        // The finer kernel holds its part of the limit meanwhile.
        options.memory_limit = options.memory_limit.map(|limit| limit.div_ceil(2));
        let mut question = Question {
            aggregates,
            filter: None,
            options,
            source: saved.source,
            registry: saved.registry.clone(),
            ..asked.rolled_up()
        };
        if let (Some((_, windows)), Some((_, held))) = (&mut question.window, &saved.window)
            && held.assumes_utc()
        {
            windows.assume_utc_if_zoned();
        }
        let coarse = question.plan(intake)?;
        let reslicer = state.reslicer(&coarse)?;
        if coarse.has_sessions() {
            feeds.extend(
                [2, 1].map(|from_end| (fine.aggregates.len() - from_end, Derivation::Direct)),
            );
        }
        let mut kernel = Kernel::new(coarse, &question.options)?;
        if question.has_total() {
            kernel.add_total(sets.iter().filter_map(|set| set.number).max())?;
        }
        Ok(Self { kernel, how: Coarsening { sets, filter, reslicer, feeds } })
    }

    pub fn plan(&self) -> &Plan {
        self.kernel.plan()
    }

    pub fn filled(mut self, fine: Outflow) -> Result<Kernel> {
        self.kernel.take_in(fine, &self.how).map(|()| self.kernel)
    }
}

/// What some state holds.
struct Held<'a> {
    saved: &'a Question,
    /// The saved aggregates, [as they are compared](as_meant).
    meant: Vec<Agg>,
    fine: &'a Plan,
    intake: &'a Intake,
    summary: String,
}

impl Held<'_> {
    fn refusal(&self, what: &str) -> String {
        format!("the state cannot give {}; it holds groups {}", printable(what), self.summary)
    }

    fn key(&self, name: &str) -> Result<usize> {
        let place = self.saved.keys.iter().position(|key| key == name);
        place.ok_or_else(|| {
            Error::argument(self.refusal(&format!("{}, which is not among its keys", quoted(name))))
        })
    }

    fn sets(&self, asked: &Question) -> Result<Vec<GroupingSet>> {
        let keys = asked.keys.iter().map(|name| self.key(name)).collect::<Result<Vec<_>>>()?;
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

    /// The aggregate to bind in place of `asked`, and what feeds it.
    fn feed(&self, asked: &Agg) -> Result<(Agg, (usize, Derivation))> {
        let saved = || self.saved.aggregates.iter().map(|(_, aggregate)| aggregate).enumerate();
        let meant = as_meant(asked, &self.intake.schema)?;
        let (text, rows) = (meant.describe(&quoted), meant.describe_rows(&quoted));
        if let Some((place, same)) =
            saved().find(|(at, _)| self.meant[*at].describe(&quoted) == text)
        {
            return Ok((same.clone(), (place, Derivation::Direct)));
        }
        let related = saved().filter(|(at, kept)| {
            !kept.is_custom()
                && !asked.is_custom()
                && self.meant[*at].describe_rows(&quoted) == rows
        });
        for (place, kept) in related {
            let Some(part) = kept.spec.part_for(&asked.spec) else { continue };
            // A sum that was kept exactly is as good as a plain one.
            let mut asked = asked.clone();
            asked.spec.exact |= kept.spec.exact && part != Part::Count && !asked.spec.wrapping;
            let alone = Question {
                aggregates: vec![(String::new(), asked.clone())],
                ..Question::default()
            };
            let bound = alone.plan(self.intake)?.aggregates.remove(0).1;
            if let Some(derivation) = Derivation::new(&self.fine.aggregates[place].1, part, &bound)
            {
                return Ok((asked, (place, derivation)));
            }
        }
        let refusal = self.refusal(&asked.describe(&quoted));
        Err(Error::argument(if asked.is_custom() {
            format!("{refusal}; {NAMING_ADVICE}")
        } else {
            refusal
        }))
    }

    fn check_time(&self, asked: &Question) -> Result<()> {
        let time = |question: &Question| {
            question
                .window
                .clone()
                .filter(|(_, windows)| *windows != WindowFn::Global)
                .map(|(time, _)| time)
        };
        match time(asked) {
            Some(name) if time(self.saved).as_ref() != Some(&name) => {
                Err(Error::argument(self.refusal(&format!("windows of {}", quoted(&name)))))
            }
            _ => Ok(()),
        }
    }

    fn reslicer(&self, coarse: &Plan) -> Result<Option<(Reslicer, String)>> {
        let [ours, theirs] =
            [self.fine, coarse].map(|plan| plan.windows.as_ref().map(|slicer| &slicer.grid));
        let Some(ours) = ours else { return Ok(None) };
        let wanted = theirs.map_or("all time".to_owned(), ToString::to_string);
        if ours.to_string() == wanted {
            return Ok(None);
        }
        let refusal =
            self.refusal(&format!("{wanted}, which whole windows of its own do not make up"));
        if !ours.can_feed(theirs) {
            return Err(Error::argument(refusal));
        }
        Ok(theirs.map(|theirs| (Reslicer::new(ours, theirs), refusal)))
    }
}
