//! State of one question under some types, as state of it under others.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};

use super::agg::Agg;
use super::contents::Contents;
use super::drift::check_drift;
use super::intake::Intake;
use super::question::Question;
use crate::aggregate::{Retyping, refit_values};
use crate::column::{one_form, type_text};
use crate::error::{Error, Result};
use crate::expr::{Expr, col};
use crate::kernel::{Fitting, Plan, Refit};

/// The intakes of one question before and after its columns change type.
struct Change<'a>([&'a Intake; 2]);

impl Change<'_> {
    fn of(&self, column: &Expr) -> Result<[DataType; 2]> {
        let [from, to] = self.0.map(|intake| intake.type_of(column).map(|logical| logical.storage));
        Ok([from?, to?])
    }

    /// Makes a refit's errors name one of these columns. `None` if none of them changes.
    fn blaming<'a>(
        &self,
        columns: impl IntoIterator<Item = &'a Expr>,
        refit: Refit,
    ) -> Result<Option<Refit>> {
        let mut changed = Vec::new();
        for column in columns {
            let [from, to] = self.of(column)?;
            if one_form(&type_text(&from)) != one_form(&type_text(&to))
                || self.0[0].sketches != self.0[1].sketches
            {
                changed.push((
                    from.is_floating() != to.is_floating(),
                    from != to,
                    column.label(),
                    to,
                ));
            }
        }
        let Some((.., column, to)) = changed.into_iter().max() else { return Ok(None) };
        let blame = move |error| match error {
            Error::InvalidRow { reason, .. } => {
                let reason = format!("column {column:?} cannot be held as {to}: {reason}");
                Error::InvalidRow { row: OF_STATE, field: column.clone(), reason }
            }
            other => other,
        };
        Ok(Some(Box::new(move |saved, wanted| refit(saved, wanted).map_err(&blame))))
    }

    fn of_aggregate(&self, aggregate: &Agg) -> Result<Option<Refit>> {
        let columns =
            aggregate.columns.iter().map(|column| self.of(column)).collect::<Result<_>>()?;
        let (spec, change) = (
            aggregate.spec.clone(),
            Retyping { columns, sketches: self.0.map(|each| each.sketches) },
        );
        let refit: Refit = match aggregate.is_custom() {
            true => Box::new(refit_values),
            false => Box::new(move |saved, wanted| spec.refit(saved, &change, wanted)),
        };
        self.blaming(aggregate.operands(), refit)
    }

    /// The refit of the first or the last times of sessions.
    fn of_times(&self, question: &Question, column: &str) -> Result<Option<Refit>> {
        let [from, to] = self.0.map(|intake| {
            question.clock(&intake.schema).map(|clock| clock.tick.as_nanos() as i128)
        });
        let (from, to) = (from?, to?);
        let time = move |time: i64| {
            let nanos = i128::from(time) * from;
            let reason =
                || format!("a session has the time {time}, which has no equal in that unit");
            let exact = (nanos / to).try_into().ok().filter(|_| nanos % to == 0);
            exact.ok_or_else(|| Error::InvalidRow {
                row: 0,
                field: String::new(),
                reason: reason(),
            })
        };
        let refit = move |saved: &ArrayRef, _: &DataType| {
            Ok(Arc::new(saved.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(time)?)
                as ArrayRef)
        };
        self.blaming([&col(column)], Box::new(refit))
    }
}

/// Stands in an error for a row's number, where the value is in saved state.
const OF_STATE: u64 = u64::MAX;

/// Words a value of state that would change as the kind of error that a caller expects. Until then it
/// is an invalid row, whose column can be told.
pub(super) fn reworded(error: Error, kind: fn(String) -> Error) -> Error {
    match error {
        Error::InvalidRow { row: OF_STATE, reason, .. } => kind(reason),
        other => other,
    }
}

/// `plan` is the question's under the intake that its state is to fit.
pub(super) fn refitting(
    question: &Question,
    from: &Intake,
    to: &Intake,
    plan: &Plan,
) -> Result<Fitting> {
    let change = Change([from, to]);
    let mut refits = Vec::new();
    for key in &question.keys {
        refits.push(change.blaming([&question.key(key)], Box::new(refit_values))?);
    }
    refits.resize_with(plan.keys.len() + usize::from(plan.windows.is_some()), || None);
    for (_, aggregate) in &question.aggregates {
        refits.push(change.of_aggregate(aggregate)?);
    }
    for (time, _) in question.window.iter().filter(|_| plan.has_sessions()) {
        refits.extend([change.of_times(question, time)?, change.of_times(question, time)?]);
    }
    if refits.iter().all(Option::is_none) {
        return Fitting::of(plan);
    }
    Fitting::of(&question.unshaped().plan(from)?)?.refitting(plan, refits)
}

/// How to read state that has the question's keys and aggregates, by name, in any order and among
/// any others.
pub(super) fn fitting(
    question: &Question,
    saved: &Contents,
    to: &Intake,
    plan: &Plan,
) -> Result<Fitting> {
    let theirs = &saved.question;
    let keys =
        question.keys.iter().filter_map(|key| theirs.keys.iter().position(|each| each == key));
    let first_aggregate =
        theirs.keys.len() + usize::from(theirs.is_rolled_up) + usize::from(theirs.time().is_some());
    let end = first_aggregate + theirs.aggregates.len();
    let width = end + 2 * usize::from(theirs.has_sessions());
    let named =
        |(name, _): &(String, Agg)| theirs.aggregates.iter().position(|(each, _)| each == name);
    let aggregates =
        question.aggregates.iter().filter_map(named).map(|place| first_aggregate + place);
    let has_windows = plan.windows.is_some();
    let between =
        (theirs.keys.len()..first_aggregate).filter(|_| has_windows || theirs.is_rolled_up);
    let places = keys.chain(between).chain(aggregates).chain((end..width).filter(|_| has_windows));
    let from = saved.intake(question)?;
    let seen = Vec::from_iter(from.schema.fields().iter().map(|field| saved.seen(field)));
    check_drift(question, &from, &seen, to).map_err(Error::in_state)?;
    Ok(refitting(question, &from, to, plan)?.picking(&Vec::from_iter(places), width))
}
