//! Whether what was computed under some types still holds under wider ones.
//!
//! State keeps an expression's results, and not its operands. `x * 0.1` is a float if `x` is an integer, and
//! exact if it is a decimal, so results of the one kind cannot stand for those of the other.

use arrow::datatypes::DataType;

use super::intake::{Intake, Seen};
use super::question::Question;
use crate::column::{LogicalType, find, is_same_zone};
use crate::error::{Error, Result};
use crate::expr::{Expr, Node};

/// Refuses state that rows of the types `from` made, if they would have made another under `to`.
/// `seen` is what those rows had in each column.
pub(super) fn check_drift(
    question: &Question,
    from: &Intake,
    seen: &[Seen],
    to: &Intake,
) -> Result<()> {
    let (mut columns, mut has_changed) = (Vec::new(), false);
    for ((field, logical), seen) in from.schema.fields().iter().zip(from.types()).zip(seen) {
        let changes = find(&to.schema, field.name())
            .is_ok_and(|(at, _)| to.types()[at].storage != logical.storage);
        has_changed |= changes;
        let is_untyped = changes && !seen.has_values;
        columns.push((
            field.name().clone(),
            if is_untyped { LogicalType::stored_as(DataType::Null) } else { logical.clone() },
        ));
    }
    if !has_changed || !seen.iter().any(|seen| seen.has_values || seen.has_nulls) {
        return Ok(());
    }
    let (from, aggregates) =
        (from.with_columns(columns), question.aggregates.iter().map(|(_, each)| each));
    let filters = aggregates
        .clone()
        .flat_map(|each| &each.filter)
        .chain(&question.filter)
        .map(|filter| &filter.0);
    let all = aggregates
        .flat_map(|each| each.operands())
        .chain(question.computed_keys.values())
        .chain(filters);
    let mut pending = Vec::from_iter(all.map(Expr::node));
    while let Some(node) = pending.pop() {
        pending.extend(node.operands());
        if matches!(node, Node::Arithmetic(..) | Node::When(_) | Node::FillNull(_))
            && let part = Expr::of_node(node.clone())
            && let (Ok(was), Ok(is)) = (from.type_of(&part), to.type_of(&part))
            && !is_alike(&was.storage, &is.storage)
        {
            return Err(Error::mismatch(format!(
                "{part:?} was computed as {}, and with these types would be {}; declare a schema, so that \
                 all rows are computed alike",
                was.storage, is.storage
            )));
        }
    }
    Ok(())
}

fn is_alike(was: &DataType, is: &DataType) -> bool {
    match (was, is) {
        (DataType::Timestamp(_, Some(was)), DataType::Timestamp(_, Some(is))) => {
            is_same_zone(was, is)
        }
        _ => !(was.is_floating() && is.is_decimal() || was.is_decimal() && is.is_floating()),
    }
}
