//! A question as data, and how it is bound to a schema.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;

use super::agg::Agg;
use super::columns::typed_name;
use super::intake::Intake;
use super::sets::Sets;
use crate::aggregate::{Binder, POSITION_ROW_BITS};
use crate::coder::CoderRegistry;
use crate::column::{Reliance, find, is_interval, plain_type, printable, quoted};
use crate::combine::Lowering;
use crate::error::{Error, Result};
use crate::expr::{Condition, Expr, Kind, Literal, NumberVisitor};
use crate::kernel::{Plan, Slicer, Spread};
use crate::options::RunOptions;
use crate::window::{Clock, Firing, Grid, Moment, Panes, Period, WindowFn};

/// Makes the [`Spread`] for the keys' names, which may grow after `with_hot_keys`.
type SpreadOfKeys = Arc<dyn Fn(Vec<String>) -> Option<Spread> + Send + Sync>;

/// What the text of a rolled-up question begins with.
pub(super) const ROLLED_UP: &str = "sets ";

#[derive(Clone, Default)]
pub(super) struct Question {
    pub keys: Vec<String>,
    /// The expression of each computed key. The other keys are columns of the input.
    pub computed_keys: BTreeMap<String, Expr>,
    pub sets: Option<Sets>,
    /// Whether the groups are already those of the grouping sets. Until then they are by all the
    /// keys.
    pub is_rolled_up: bool,
    /// The aggregates that the state holds.
    pub aggregates: Vec<(String, Agg)>,
    /// The answer's columns as expressions of the aggregates, or `None` if it shows just the
    /// aggregates.
    pub answer: Option<Vec<(String, Expr)>>,
    pub window: Option<(String, WindowFn)>,
    pub panes: Option<Panes>,
    pub filter: Option<Condition>,
    /// The start and the end of the saved windows that it is asked of, or why they cannot be.
    pub between: Option<Result<Vec<Literal>, String>>,
    pub having: Option<Condition>,
    pub skips_null_timestamps: bool,
    pub sorted: bool,
    /// Columns of the answer, each with whether it descends.
    pub order: Vec<(String, bool)>,
    pub limit: Option<usize>,
    pub source: u32,
    pub options: RunOptions,
    pub spread: Option<SpreadOfKeys>,
    /// The coders of custom aggregates. A pipeline passes its own registry.
    pub registry: Arc<CoderRegistry>,
}

impl Question {
    /// The columns that it reads, some of them more than once.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        let plain = self.keys.iter().filter(|name| !self.computed_keys.contains_key(*name));
        let keys =
            plain.map(String::as_str).chain(self.computed_keys.values().flat_map(Expr::columns));
        let operands = self.aggregates.iter().flat_map(|(_, aggregate)| aggregate.columns());
        let window = self.window.iter().map(|(time, _)| time.as_str());
        let tested = self.filter.iter().flat_map(Condition::columns);
        keys.chain(operands).chain(window).chain(tested)
    }

    /// An intake that takes this question's columns out of batches like `schema`.
    pub fn intake(&self, schema: &Schema) -> Result<Intake> {
        let all = schema
            .fields()
            .iter()
            .filter(|_| self.keeps_dropped())
            .map(|field| field.name().as_str());
        let used = self.columns().chain(all).map(|name| Ok(find(schema, name)?.0));
        let used = Vec::from_iter(used.collect::<Result<BTreeSet<_>>>()?);
        let saved = self.as_saved();
        Intake::new(schema.project(&used)?, |name| match self.compares(name) {
            false => Reliance::None,
            true if saved.compares(name) => Reliance::State,
            true => Reliance::Answer,
        })
    }

    /// The column that its windows are of, unless it has none but the global one.
    pub fn time(&self) -> Option<&String> {
        self.window
            .as_ref()
            .filter(|(_, windows)| *windows != WindowFn::Global)
            .map(|(time, _)| time)
    }

    pub fn has_sessions(&self) -> bool {
        matches!(self.window, Some((_, WindowFn::Sessions(_))))
    }

    pub fn period(&self) -> Result<Option<Period>> {
        let moment =
            |end: &Literal| match (end.kind(), end.amount().and_then(|time| time.floor((1, 9)))) {
                (Kind::Null, _) => Ok(None),
                (kind @ (Kind::LocalTime | Kind::Instant), Some((nanos, _)))
                    if nanos.bits() < 120 =>
                {
                    Ok(nanos
                        .try_into()
                        .ok()
                        .map(|nanos| Moment { nanos, is_local: kind == Kind::LocalTime }))
                }
                (kind, _) => Err(Error::argument(format!(
                    "`between` takes dates or times, not {}",
                    kind.words()
                ))),
            };
        match self.between.as_ref().map(Result::as_deref) {
            None => Ok(None),
            Some(Ok([start, end])) => Ok(Some(Period { start: moment(start)?, end: moment(end)? })),
            Some(Ok(_)) => Err(Error::argument("`between` takes a start and an end")),
            Some(Err(reason)) => Err(Error::argument(reason)),
        }
    }

    pub fn keeps_dropped(&self) -> bool {
        self.panes.is_some_and(|panes| panes.keeps_dropped)
    }

    /// Whether the groups must still be rolled up to give the answer.
    pub fn awaits_rollup(&self) -> bool {
        self.sets.is_some() && !self.is_rolled_up
    }

    /// This question as it is once its groups have been rolled up.
    pub fn rolled_up(&self) -> Self {
        Self { is_rolled_up: self.sets.is_some(), ..self.clone() }
    }

    /// This question without `having`, order and limit, which only shape answers. A stream keeps
    /// them, since its readers rely on them.
    pub fn as_saved(&self) -> Self {
        if self.panes.is_some() {
            return self.clone();
        }
        Self { answer: self.answer.clone(), ..self.unshaped() }
    }

    /// A question with the same groups, all of which are in its answer.
    pub fn unshaped(&self) -> Self {
        Self {
            answer: None,
            having: None,
            sorted: false,
            order: Vec::new(),
            limit: None,
            panes: None,
            ..self.clone()
        }
    }

    /// Whether the answer has a grand total, which is there even if the input has no rows.
    pub fn has_total(&self) -> bool {
        self.time().is_none() && self.sets.as_ref().map_or(self.keys.is_empty(), Sets::has_total)
    }

    /// Visits the numbers that decide what its state means.
    pub fn visit_numbers(&mut self, visit: NumberVisitor<'_>) -> Result<()> {
        self.filter.iter_mut().try_for_each(|filter| filter.0.visit_numbers(visit))?;
        self.computed_keys.values_mut().try_for_each(|key| key.visit_numbers(visit))?;
        self.aggregates.iter_mut().try_for_each(|(_, aggregate)| aggregate.visit_numbers(visit))
    }

    fn has_order(&self) -> bool {
        self.sorted || !self.order.is_empty() || self.limit.is_some()
    }

    /// Whether the answer depends on the order of a column's values.
    pub fn compares(&self, column: &str) -> bool {
        let goes_by = |condition: &Option<Condition>, name: &str| {
            condition.iter().flat_map(Condition::compared_columns).any(|compared| compared == name)
        };
        let compares = |(name, aggregate): &(String, Agg)| {
            let is_sorted_by =
                self.order.iter().any(|(term, _)| term == name) || goes_by(&self.having, name);
            aggregate.compared_columns(is_sorted_by).any(|name| name == column)
        };
        let key_compares = |name: &String| {
            let is_sorted_by = || self.has_order() || goes_by(&self.having, name);
            match self.computed_keys.get(name) {
                Some(key) => key.compared_columns(is_sorted_by()).any(|name| name == column),
                None => name == column && is_sorted_by(),
            }
        };
        self.keys.iter().any(key_compares)
            || goes_by(&self.filter, column)
            || self.aggregates.iter().any(compares)
    }

    pub fn grid(&self, schema: &Schema) -> Result<Option<(usize, Grid)>> {
        let Some((name, window_fn)) = &self.window else { return Ok(None) };
        let column = find(schema, name)?.0;
        Ok(Grid::new(window_fn, &self.clock(schema)?)?.map(|grid| (column, grid)))
    }

    pub fn clock(&self, schema: &Schema) -> Result<Clock> {
        let (name, _) = self
            .window
            .as_ref()
            .ok_or_else(|| Error::argument("panes need windows to close; give a window too"))?;
        Clock::of_column(name, &plain_type(find(schema, name)?.1.data_type()))
    }

    pub fn firing(&self, schema: &Schema) -> Result<Option<Firing>> {
        let Some(panes) = &self.panes else { return Ok(None) };
        if self.sets.is_some() {
            return Err(Error::argument(
                "a rollup has no panes; start a stream for each set of keys",
            ));
        }
        Firing::new(panes, &self.clock(schema)?).map(Some)
    }

    pub fn plan(&self, intake: &Intake) -> Result<Plan> {
        let (schema, types) = (&*intake.schema, intake.types());
        if u64::from(self.source) > u64::MAX >> POSITION_ROW_BITS {
            let source = self.source;
            return Err(Error::argument(format!("a source is numbered below 2^24, not {source}")));
        }
        let spread = self.spread.as_ref().and_then(|of_keys| of_keys(self.keys.clone()));
        let mut plan = Plan { spread, source: self.source, ..Plan::default() };
        let mut compiler = intake.compiler();
        self.filter.iter().try_for_each(|filter| compiler.filter(filter))?;
        compiler
            .share_lookups(self.aggregates.iter().filter_map(|(_, each)| each.filter.as_ref()))?;
        for name in &self.keys {
            let key = compiler.result(&self.key(name), None)?;
            plan.add_key(key.slot, &compiler.field(&key).with_name(name), &key.logical)?;
        }
        if self.is_rolled_up {
            plan.add_grouping();
        }
        let mut lowering = Lowering {
            binder: Binder {
                tuning: self.options.tuning,
                allowance: plan.allowance.clone(),
                sketches: intake.sketches,
                ..Binder::default()
            },
            registry: &self.registry,
            time: None,
        };
        for (name, aggregate) in &self.aggregates {
            let bound = aggregate.bind(&mut compiler, &mut lowering)?;
            plan.add_aggregate(name, bound, aggregate.is_nullable())?;
        }
        self.answer.iter().try_for_each(|answer| plan.add_formulas(answer))?;
        if let Some((column, grid)) = self.grid(schema)? {
            let field = schema.field(column);
            let slicer =
                Slicer::new(column, field, grid, self.skips_null_timestamps, plan.can_copy());
            plan.add_windows(slicer, field, &mut lowering.binder)?;
        }
        self.firing(schema)?.into_iter().try_for_each(|firing| plan.add_panes(firing))?;
        if let Some(having) = self.having.as_ref().filter(|_| !self.awaits_rollup()) {
            plan.add_having(having)?;
        }
        if self.has_order() && !self.awaits_rollup() {
            let traits: Vec<_> = self.aggregates.iter().map(|(_, agg)| agg.traits()).collect();
            plan.add_order(&self.order, self.limit, &traits)?;
        }
        plan.most_keepers = self.most_keepers(&plan);
        plan.sources = lowering.binder.sources;
        plan.program = compiler.finish();
        plan.has_intervals = types.iter().any(|logical| is_interval(&logical.storage));
        plan.can_skip_in_place =
            !self.aggregates.iter().any(|(_, aggregate)| aggregate.is_custom())
                && !plan.has_intervals;
        Ok(plan)
    }

    fn most_keepers(&self, plan: &Plan) -> usize {
        let mut keepers = BTreeMap::new();
        for ((_, asked), (_, bound)) in self.aggregates.iter().zip(&plan.aggregates) {
            for column in asked.columns().filter(|_| bound.footprint().keeps_values) {
                *keepers.entry(column).or_insert(0) += 1;
            }
        }
        keepers.into_values().max().unwrap_or(0)
    }

    /// All that decides what state means, as text. That is the question's fingerprint, so it must
    /// never change.
    pub fn describe(&self, schema: &Schema) -> Result<String> {
        self.text(schema, &|name| typed_name(schema, name))
    }

    /// Describes what the state holds, for people.
    pub fn summary(&self, schema: &Schema) -> Result<String> {
        self.text(schema, &quoted).map(|text| printable(&text))
    }

    fn text(&self, schema: &Schema, column: &dyn Fn(&str) -> String) -> Result<String> {
        let mut text = match self.sets.as_ref().filter(|_| self.is_rolled_up) {
            Some(sets) => format!("{ROLLED_UP}{:?} ", sets.numbers(&self.keys)?),
            None => String::new(),
        };
        let key = |name: &String| match self.computed_keys.get(name) {
            Some(key) => format!("{} = {}", quoted(name), key.describe()),
            None => column(name),
        };
        let keys: Vec<_> = self.keys.iter().map(key).collect();
        text += &format!("by ({})", keys.join(", "));
        if let Some((time, grid)) = self.grid(schema)? {
            text += &format!(" in {grid} of {}", column(schema.field(time).name()));
        }
        text.extend(self.firing(schema)?.map(|firing| format!(" with {firing}")));
        text.extend(self.filter.iter().map(|filter| format!(" where {}", filter.describe())));
        for (name, aggregate) in &self.aggregates {
            text += &match self.answer.iter().any(|all| all.iter().all(|(shown, _)| shown != name))
            {
                true => format!("; {}", aggregate.describe(column)),
                false => format!("; {} = {}", quoted(name), aggregate.describe(column)),
            };
        }
        let formulas =
            self.answer.iter().flatten().filter(|(name, value)| value.name() != Some(name));
        text.extend(BTreeSet::from_iter(
            formulas.map(|(name, value)| format!("; {} = {}", quoted(name), value.describe())),
        ));
        Ok(text)
    }
}

impl fmt::Debug for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupBy")
            .field("keys", &self.keys)
            .field("computed_keys", &self.computed_keys)
            .field("sets", &self.sets)
            .field("window", &self.window)
            .field("panes", &self.panes)
            .field("filter", &self.filter)
            .field("aggregates", &self.aggregates)
            .field("answer", &self.answer)
            .finish_non_exhaustive()
    }
}
