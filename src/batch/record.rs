//! A question as plain data, which serde reads and writes. `docs/state-format.md` specifies it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agg::Agg;
use super::custom::{Custom, Identity};
use super::question::Question;
use super::sets::Sets;
use crate::aggregate::{Parameter, catalog};
use crate::expr::{Condition, Expr, Literal, Node};
use crate::window::{Panes, WindowRecord};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct QuestionRecord {
    pub keys: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub computed_keys: BTreeMap<String, Node>,
    pub sets: Option<Sets>,
    pub window: Option<(String, WindowRecord)>,
    pub panes: Option<PanesRecord>,
    #[serde(rename = "where")]
    pub filter: Option<Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub between: Option<Vec<Literal>>,
    pub skip_null_timestamps: bool,
    pub aggregates: Vec<AggRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Vec<(String, Node)>>,
    pub having: Option<Node>,
    pub sorted: bool,
    pub order_by: Vec<(String, bool)>,
    pub limit: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AggRecord {
    pub name: String,
    /// A built-in's name, or with the option `custom`, a combiner's.
    pub function: String,
    pub parameter: Parameter,
    pub options: Vec<Flag>,
    pub columns: Vec<Node>,
    pub members: Option<Vec<Node>>,
    /// Format 2 kept the condition of a `mean_of` here.
    #[serde(skip_serializing)]
    pub subject: Option<Node>,
    pub filter: Option<Node>,
    pub order_by: Vec<(Node, bool)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub combiner: Option<Identity>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PanesRecord {
    allowed_lateness: Duration,
    discarding: bool,
    keep_dropped: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    close_when_idle: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Flag {
    Exact,
    Wrapping,
    Population,
    Discrete,
    KeepNulls,
    Custom,
}

fn node(condition: &Option<Condition>) -> Option<Node> {
    condition.as_ref().map(|condition| condition.node().clone())
}

fn nodes(all: &[Expr]) -> Vec<Node> {
    all.iter().map(|each| each.node().clone()).collect()
}

fn read_named<All: FromIterator<(String, Expr)>>(
    all: impl IntoIterator<Item = (String, Node)>,
) -> All {
    all.into_iter().map(|(name, node)| (name, Expr::of_node(node))).collect()
}

impl QuestionRecord {
    pub fn of(question: &Question) -> Self {
        Self {
            keys: question.keys.clone(),
            computed_keys: question
                .computed_keys
                .iter()
                .map(|(name, key)| (name.clone(), key.node().clone()))
                .collect(),
            answer: question.answer.as_ref().map(|all| {
                all.iter().map(|(name, value)| (name.clone(), value.node().clone())).collect()
            }),
            sets: question.sets.clone(),
            window: question
                .window
                .as_ref()
                .map(|(time, windows)| (time.clone(), WindowRecord::of(windows))),
            panes: question.panes.map(|panes| PanesRecord {
                allowed_lateness: panes.lateness,
                discarding: panes.discards,
                keep_dropped: panes.keeps_dropped,
                close_when_idle: panes.idle,
            }),
            filter: node(&question.filter),
            between: question.between.clone().map(Result::unwrap_or_default),
            skip_null_timestamps: question.skips_null_timestamps,
            aggregates: question
                .aggregates
                .iter()
                .map(|(name, agg)| AggRecord::of(name, agg))
                .collect(),
            having: node(&question.having),
            sorted: question.sorted,
            order_by: question.order.clone(),
            limit: question.limit,
        }
    }

    pub fn read(self) -> Result<Question, String> {
        let window = self.window.map(|(time, record)| record.read().map(|windows| (time, windows)));
        if let Some(name) = self.computed_keys.keys().find(|name| !self.keys.contains(name)) {
            return Err(format!("{name:?} is computed, but is not a key"));
        }
        Ok(Question {
            keys: self.keys,
            computed_keys: read_named(self.computed_keys),
            answer: self.answer.map(read_named),
            sets: self.sets,
            window: window.transpose()?,
            panes: self.panes.map(|panes| Panes {
                lateness: panes.allowed_lateness,
                discards: panes.discarding,
                keeps_dropped: panes.keep_dropped,
                idle: panes.close_when_idle,
            }),
            filter: self.filter.map(Condition::of_node),
            between: self.between.map(Ok),
            skips_null_timestamps: self.skip_null_timestamps,
            aggregates: self
                .aggregates
                .into_iter()
                .map(AggRecord::read)
                .collect::<Result<_, _>>()?,
            having: self.having.map(Condition::of_node),
            sorted: self.sorted,
            order: self.order_by,
            limit: self.limit,
            ..Question::default()
        })
    }
}

impl AggRecord {
    fn of(name: &str, agg: &Agg) -> Self {
        let (spec, identity) = (&agg.spec, agg.custom.as_ref().map(|custom| &custom.identity));
        let flags = [
            (spec.exact, Flag::Exact),
            (spec.wrapping, Flag::Wrapping),
            (spec.population, Flag::Population),
            (spec.discrete, Flag::Discrete),
            (spec.keeps_nulls, Flag::KeepNulls),
            (agg.is_custom(), Flag::Custom),
        ];
        Self {
            name: name.to_owned(),
            function: identity.map_or(spec.function.name, |known| &known.type_name).to_owned(),
            combiner: identity.cloned(),
            parameter: spec.parameter.clone(),
            options: flags
                .into_iter()
                .filter_map(|(is_set, flag)| is_set.then_some(flag))
                .collect(),
            columns: nodes(&agg.columns),
            members: spec.has_record.then(|| nodes(&agg.members)),
            subject: None,
            filter: node(&agg.filter),
            order_by: agg
                .order
                .iter()
                .map(|(term, descends)| (term.node().clone(), *descends))
                .collect(),
        }
    }

    fn read(self) -> Result<(String, Agg), String> {
        let plain = if self.options.contains(&Flag::Custom) {
            self.absent_combiner()
        } else {
            self.builtin()?
        };
        let agg = self.options.iter().fold(plain, |agg, flag| match flag {
            Flag::Exact => agg.exact(),
            Flag::Wrapping => agg.wrapping(),
            Flag::Population => agg.population(),
            Flag::Discrete => agg.interpolate(false),
            Flag::KeepNulls => agg.skip_nulls(false),
            Flag::Custom => agg,
        });
        let agg = Agg {
            filter: self.filter.map(Condition::of_node),
            order: self
                .order_by
                .into_iter()
                .map(|(term, descends)| (Expr::of_node(term), descends))
                .collect(),
            ..self
                .members
                .into_iter()
                .fold(agg, |agg, members| agg.and_columns(members.into_iter().map(Expr::of_node)))
        };
        Ok((self.name, agg))
    }

    fn operands(&self) -> Vec<Expr> {
        self.columns.iter().chain(&self.subject).cloned().map(Expr::of_node).collect()
    }

    fn builtin(&self) -> Result<Agg, String> {
        let Self { name, function: called, .. } = self;
        let function = catalog::named(called)
            .ok_or_else(|| format!("{name:?}: no aggregate is called {called:?}"))?;
        let operands = self.operands();
        let has_columns = match operands.len() {
            0 => function.name == catalog::COUNT.name,
            count => count == function.uses.len(),
        };
        if !(has_columns && self.parameter.is_for(function)) {
            return Err(format!(
                "{name:?} has other columns or another parameter than {called} takes"
            ));
        }
        Ok(Agg::builtin(function.with(self.parameter.clone()), operands))
    }

    fn absent_combiner(&self) -> Agg {
        let mut identity = self.combiner.clone().unwrap_or_default();
        identity.type_name.clone_from(&self.function);
        Agg::lowered(Custom::absent(&self.name, identity), self.operands())
    }
}
