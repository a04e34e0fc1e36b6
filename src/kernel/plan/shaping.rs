//! Binds what shapes an answer and never state: formulas, `having`, the order and the limit.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};

use super::Plan;
use crate::aggregate::Aggregate;
use crate::column::{Collation, LogicalType, Use, find_in};
use crate::error::{Error, Result};
use crate::expr::{Compiler, Condition, Expr};
use crate::kernel::order::{Order, Output, Pruning, Term, Traits};
use crate::kernel::slices::SliceMerge;

impl Plan {
    /// The type of a column of the answer.
    fn logical(&self, answer: &Schema, column: usize) -> LogicalType {
        let result = || self.aggregates[self.aggregate_at(column)?].1.result_type();
        let known = self.key_types.get(column).cloned().or_else(result);
        known.unwrap_or_else(|| LogicalType::stored_as(answer.field(column).data_type().clone()))
    }

    /// Makes these expressions of the aggregates the answer's columns, in place of the aggregates themselves.
    pub fn add_formulas(&mut self, columns: &[(String, Expr)]) -> Result<()> {
        let schema =
            Schema::new(Vec::from_iter(self.visible().iter().map(|(field, _)| field.clone())));
        let logical = |(field, aggregate): &(Field, Arc<dyn Aggregate>)| {
            aggregate
                .result_type()
                .unwrap_or_else(|| LogicalType::stored_as(field.data_type().clone()))
        };
        let types = Vec::from_iter(self.visible().iter().map(logical));
        let output = |(name, value): &(String, Expr)| {
            if value.name() == Some(name) {
                let (place, field) = find_in("answer", &schema, name)?;
                return Ok((field.clone(), Output::Aggregate(place)));
            }
            let formula = Compiler::new("answer", &schema, &types).only(value)?;
            Ok((formula.logical.field(name), Output::Formula(formula.into())))
        };
        self.outputs = columns.iter().map(output).collect::<Result<_>>()?;
        Ok(())
    }

    /// Comes after the windows.
    pub fn add_having(&mut self, condition: &Condition) -> Result<()> {
        let schema = self.answer_schema()?;
        let types =
            Vec::from_iter((0..schema.fields().len()).map(|column| self.logical(&schema, column)));
        self.having = Some(Compiler::new("answer", &schema, &types).only_picks(condition)?);
        if self.firing.is_some_and(|firing| firing.discards && firing.refires())
            && self.has_having_on_aggregates()
        {
            return Err(Error::argument(
                "`having` would test each discarding pane's part of a window, and not the window; \
                 let the panes accumulate, or test their totals",
            ));
        }
        Ok(())
    }

    pub(in crate::kernel) fn has_having_on_aggregates(&self) -> bool {
        let mut tested = self.having.iter().flat_map(|having| having.program.columns());
        tested.any(|column| self.output_at(column).is_some())
    }

    /// A stream's limit, if it is one that its panes can keep.
    fn window_limit(&self, limit: Option<usize>) -> Result<Option<usize>> {
        match self.firing.filter(|_| limit.is_some()) {
            Some(firing) if firing.refires() => Err(Error::argument(
                "a `limit` does not go with an allowed lateness or closing when idle, since a late \
                 row may change which groups are a window's best; rank the panes where they are kept",
            )),
            Some(_) if self.has_sessions() => Err(Error::argument(
                "a stream's `limit` is on each window, and a session has only one key; leave it out",
            )),
            firing => Ok(firing.and(limit)),
        }
    }

    /// Adds the order and limit, which must be done last. `terms` are columns of the answer, each
    /// with whether it descends, and `traits` describe the user's aggregates.
    pub fn add_order(
        &mut self,
        terms: &[(String, bool)],
        limit: Option<usize>,
        traits: &[Traits],
    ) -> Result<()> {
        let schema = self.answer_schema()?;
        let logical = |column: usize| self.logical(&schema, column);
        let asked = terms
            .iter()
            .map(|(name, descends)| Ok((find_in("answer", &schema, name)?.0, *descends)));
        let mut columns = asked.collect::<Result<Vec<_>>>()?;
        // Any order will do to break ties, but not where the keys are all that was asked for.
        let checked = if terms.is_empty() { usize::MAX } else { terms.len() };
        columns.extend((0..self.grouping_fields().count()).map(|column| (column, false)));
        for &(column, _) in columns.iter().take(checked) {
            logical(column).check(schema.field(column).name(), Use::Order)?;
        }
        let window_limit = self.window_limit(limit)?;
        columns.splice(..0, window_limit.map(|_| (self.keys.len(), false)));
        let mut order = Order {
            terms: columns
                .iter()
                .map(|&(column, descends)| Term::new(column, descends, &logical(column)))
                .collect(),
            collation: Collation::of_rows(
                columns.iter().map(|&(column, descends)| (logical(column), descends)).collect(),
            )?,
            limit: limit.filter(|_| window_limit.is_none()),
            window_limit,
            deferred: Vec::new(),
            pruning: None,
        };
        if let Some(limit) = limit {
            let tested = self.having.iter().flat_map(|having| having.program.columns());
            let read = order.terms.iter().map(|term| term.column).chain(tested);
            let inside = self.formulas().flat_map(|(_, formula)| formula.program.columns());
            let read: Vec<_> =
                read.filter_map(|column| self.aggregate_at(column)).chain(inside).collect();
            let is_deferred = |place: &usize| {
                traits[*place].can_overflow
                    && !read.contains(place)
                    && self.column_of(*place).is_some()
                    && self.accumulators_of(*place).save().is_ok()
            };
            order.deferred = (0..traits.len()).filter(is_deferred).collect();
            // A skipped group must not hide an overflow.
            if !read.iter().any(|&place| traits[place].can_overflow)
                && self.formulas().all(|(_, formula)| !formula.program.may_fail)
            {
                order.pruning = self.pruning_for(&order.terms, limit, traits);
            }
        }
        self.order = Some(order);
        Ok(())
    }

    fn pruning_for(&self, terms: &[Term], limit: usize, traits: &[Traits]) -> Option<Pruning> {
        // A skipped group must not be a part of a window that could win, or be needed in place of
        // one that `having` drops.
        let can_skip = matches!(self.slice_merge(), SliceMerge::None)
            && self.having.is_none()
            && self.firing.is_none();
        let leading = terms.first().filter(|term| term.descends && can_skip)?;
        let count = self.aggregate_at(leading.column)?;
        self.accumulators_of(count).count_bounds()?;
        let has_exact_bounds = traits[count].counts_every_row;
        let is_key =
            |term: &Term| has_exact_bounds && term.column < self.keys.len() && term.sorts_as_stored;
        Some(Pruning {
            limit,
            count,
            has_exact_bounds,
            tie_break: terms.get(1).copied().filter(is_key),
        })
    }
}
