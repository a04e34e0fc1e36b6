//! Which of a saved question's aggregates, or keys, determine another aggregate.

use arrow::datatypes::Schema;

use super::agg::Agg;
use super::question::Question;
use super::sameness::{as_meant, condition_meaning};
use crate::aggregate::{Part, catalog};
use crate::column::{find, is_interval, plain_type, printable, quoted};
use crate::error::{Error, Result};
use crate::expr::{Condition, Expr};

/// The numbers are places among the saved aggregates.
pub(super) enum Ingredients {
    Same(usize),
    /// One part, or the sum and the count of a mean.
    Parts(Vec<(usize, Part)>),
    /// The values that it keeps.
    Values(usize),
    Keys,
}

pub(super) struct Recipe {
    pub from: Ingredients,
    /// What the asked filter demands of the keys, beyond what the saved aggregates' filter demanded
    /// of the rows.
    pub among: Option<Condition>,
}

impl Recipe {
    pub fn places(&self) -> Vec<usize> {
        match &self.from {
            Ingredients::Same(place) | Ingredients::Values(place) => vec![*place],
            Ingredients::Parts(parts) => parts.iter().map(|(place, _)| *place).collect(),
            Ingredients::Keys => Vec::new(),
        }
    }
}

/// What some state holds.
pub(super) struct Held<'a> {
    pub saved: &'a Question,
    pub schema: &'a Schema,
    /// The columns in which it has had no null.
    pub full: Vec<&'a str>,
}

/// A saved aggregate over the rows that are wanted, or over more that their keys tell apart.
struct Candidate {
    place: usize,
    /// The saved aggregate without its filter, and [as it is compared](as_meant).
    meant: Agg,
    among: Option<Condition>,
}

impl Held<'_> {
    pub fn refusal(&self, what: &str) -> Error {
        let summary = self.saved.summary(self.schema).unwrap_or_else(|error| error.to_string());
        Error::argument(format!(
            "the state cannot give {}; it holds groups {summary}",
            printable(what)
        ))
    }

    /// An expression of the input's columns as one of the saved keys.
    pub fn over_keys(&self, expression: &Expr) -> Result<Expr> {
        self.saved.over_keys(expression).map_err(|lacking| self.refusal(&lacking))
    }

    /// Fails unless the saved keys determine those of another question.
    pub fn check_keys(&self, asked: &Question) -> Result<()> {
        asked.keys.iter().try_for_each(|key| self.over_keys(&asked.key(key)).map(drop))
    }

    /// What one condition demands beyond another.
    pub fn beyond(
        &self,
        wanted: &Option<Condition>,
        known: &Option<Condition>,
    ) -> Result<Option<Condition>> {
        let meaning = |demand: &_| condition_meaning(demand, self.schema);
        wanted.as_ref().map_or(Ok(None), |wanted| wanted.beyond(known.as_ref(), meaning))
    }

    fn is_on_keys(&self, condition: &Option<Condition>) -> bool {
        condition.iter().all(|condition| self.saved.over_keys(&condition.0).is_ok())
    }

    fn unfiltered(&self, aggregate: &Agg) -> Result<Agg> {
        as_meant(&Agg { filter: None, ..aggregate.clone() }, self.schema)
    }

    /// The saved aggregates that might serve, best first: those whose totals are as exact as asked
    /// for, and then those with no keys to test.
    fn candidates(&self, asked: &Agg) -> Result<Vec<Candidate>> {
        let mut all = Vec::new();
        for (place, (_, kept)) in self.saved.aggregates.iter().enumerate() {
            let among = self.beyond(&asked.filter, &kept.filter)?;
            if self.beyond(&kept.filter, &asked.filter)?.is_none() && self.is_on_keys(&among) {
                all.push(Candidate { place, meant: self.unfiltered(kept)?, among });
            }
        }
        all.sort_by_key(|each| (asked.spec.exact && !each.meant.spec.exact, each.among.is_some()));
        Ok(all)
    }

    /// The part of a saved aggregate that counts the values of a column, or the rows.
    fn count_in(&self, kept: &Agg, column: Option<&Expr>) -> Option<Part> {
        let counts_rows = |column: Option<&Expr>| {
            column.is_none_or(|column| column.name().is_some_and(|name| self.full.contains(&name)))
        };
        let theirs = kept.columns.first();
        let is_same = theirs.map(Expr::describe) == column.map(Expr::describe)
            || counts_rows(theirs) && counts_rows(column);
        let parts = [(&catalog::COUNT, Part::Whole), (&catalog::MEAN, Part::Count)];
        let mut parts = parts.into_iter().filter(|_| is_same && !kept.is_custom());
        parts.find(|(function, _)| kept.spec.is(function)).map(|(_, part)| part)
    }

    /// How a built-in is made from one saved aggregate that is not the same, and perhaps a count beside that.
    fn derived(&self, asked: &Agg, from: &Candidate, all: &[Candidate]) -> Option<Ingredients> {
        let (Candidate { place, meant: kept, among }, column) = (from, asked.columns.first());
        if asked.spec.is(&catalog::COUNT)
            && let Some(part) = self.count_in(kept, column)
        {
            return Some(Ingredients::Parts(vec![(*place, part)]));
        }
        if kept.is_custom() || kept.describe_rows(&quoted) != asked.describe_rows(&quoted) {
            return None;
        }
        if let Some(part) = kept.spec.part_for(&asked.spec) {
            return Some(Ingredients::Parts(vec![(*place, part)]));
        }
        let text = |among: &Option<Condition>| among.as_ref().map(Condition::describe);
        let mut beside = all.iter().filter(|each| text(&each.among) == text(among));
        let count = beside.find_map(|each| Some((each.place, self.count_in(&each.meant, column)?)));
        let is_mean_of_sum = asked.spec.is(&catalog::MEAN) && kept.spec.is(&catalog::SUM);
        count
            .filter(|_| is_mean_of_sum)
            .map(|count| Ingredients::Parts(vec![(*place, Part::Whole), count]))
    }

    fn keeps_values(&self, asked: &Agg, kept: &Agg) -> bool {
        // A quantile of intervals keeps only their lengths.
        let is_kept = |column: &Expr| {
            let mut fields = column.columns().map(|name| find(self.schema, name));
            fields.all(|found| {
                found.is_ok_and(|(_, field)| !is_interval(&plain_type(field.data_type())))
            })
        };
        !kept.is_custom()
            && kept.spec.keeps_values_for(&asked.spec)
            && !(kept.spec.has_record || asked.spec.follows_order_of_rows())
            && kept.describe_rows(&quoted) == asked.describe_rows(&quoted)
            && kept.columns.iter().all(is_kept)
    }

    pub fn recipe(&self, asked: &Agg) -> Result<Recipe> {
        let (all, meant) = (self.candidates(asked)?, self.unfiltered(asked)?);
        let first = |from: &dyn Fn(&Candidate) -> Option<Ingredients>| {
            all.iter()
                .find_map(|each| Some(Recipe { from: from(each)?, among: each.among.clone() }))
        };
        let text = meant.describe(&quoted);
        let same = first(&|each| {
            (each.meant.describe(&quoted) == text).then_some(Ingredients::Same(each.place))
        });
        if asked.is_custom() {
            let advice = || {
                format!(
                    "{}; {}",
                    self.refusal(&asked.describe(&quoted)),
                    super::custom::NAMING_ADVICE
                )
            };
            return same.ok_or_else(|| Error::argument(advice()));
        }
        let is_of_keys = asked.spec.ignores_repeats()
            && self.is_on_keys(&asked.filter)
            && asked.operands().all(|operand| self.saved.over_keys(operand).is_ok());
        let derived = first(&|each| self.derived(&meant, each, &all));
        let values = first(&|each| {
            self.keeps_values(&meant, &each.meant).then_some(Ingredients::Values(each.place))
        });
        // Values give an exact total, which a plain one cannot.
        let is_too_plain = |recipe: &Recipe| asked.spec.exact && !self.is_exact(recipe);
        let (derived, plain) = if derived.as_ref().is_some_and(is_too_plain) {
            (None, derived)
        } else {
            (derived, None)
        };
        same.or(derived)
            .or(values)
            .or(plain)
            .or_else(|| {
                is_of_keys.then(|| Recipe { from: Ingredients::Keys, among: asked.filter.clone() })
            })
            .ok_or_else(|| self.refusal(&asked.describe(&quoted)))
    }

    /// Whether a recipe begins with an exact total.
    pub fn is_exact(&self, recipe: &Recipe) -> bool {
        recipe.places().first().is_some_and(|&place| self.saved.aggregates[place].1.spec.exact)
    }

    /// What another question's filter demands beyond the saved one, which must be of the keys alone.
    pub fn filter_on_keys(&self, asked: &Question) -> Result<Option<Condition>> {
        let rest = self.beyond(&asked.filter, &self.saved.filter)?;
        rest.iter().try_for_each(|rest| self.over_keys(&rest.0).map(drop))?;
        Ok(rest)
    }

    pub fn check_time(&self, asked: &Question) -> Result<()> {
        match (asked.time(), self.saved.time()) {
            (Some(name), saved) if saved != Some(name) => {
                Err(self.refusal(&format!("windows of {}", quoted(name))))
            }
            (_, None) if asked.between.is_some() => {
                Err(self.refusal("what lies `between` two times"))
            }
            _ => Ok(()),
        }
    }

    /// The saved question, less all that another does not need of it.
    pub fn needed_for(&self, asked: &Question) -> Result<Question> {
        self.check_time(asked)?;
        self.filter_on_keys(asked)?;
        let mut needed = self.saved.unshaped();
        let recipes = asked.aggregates.iter().map(|(_, aggregate)| self.recipe(aggregate));
        let places =
            Vec::from_iter(recipes.collect::<Result<Vec<_>>>()?.iter().flat_map(Recipe::places));
        self.check_keys(asked)?;
        let is_read =
            |key: &Expr| key.columns().all(|column| asked.columns().any(|name| name == column));
        needed.keys.retain(|name| is_read(&self.saved.key(name)));
        needed.computed_keys.retain(|_, key| is_read(key));
        let kept =
            needed.aggregates.into_iter().enumerate().filter(|(place, _)| places.contains(place));
        needed.aggregates = kept.map(|(_, aggregate)| aggregate).collect();
        // Windows with holes between them have lost rows, which their coarsening must see and refuse.
        let has_holes = self.saved.grid(self.schema)?.is_some_and(|(_, grid)| grid.has_holes());
        let is_timeless = asked.time().is_none() && asked.between.is_none() && !has_holes;
        needed.window.take_if(|_| is_timeless);
        Ok(Question { sets: None, ..needed })
    }
}
