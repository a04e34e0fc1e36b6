//! Binds what shapes an answer and never state: `having`, the order and the limit.

use arrow::datatypes::Schema;

use super::Plan;
use crate::column::{Collation, LogicalType, Use, find_in};
use crate::condition::Condition;
use crate::error::Result;
use crate::kernel::order::{Having, Order, Pruning, Term, Traits};
use crate::kernel::slices::SliceMerge;

impl Plan {
    /// The type of a column of the answer.
    fn logical(&self, answer: &Schema, column: usize) -> LogicalType {
        let result = || self.aggregates[self.aggregate_at(column)?].1.result_type();
        let known = self.key_types.get(column).cloned().or_else(result);
        known.unwrap_or_else(|| LogicalType::stored_as(answer.field(column).data_type().clone()))
    }

    /// Comes after the windows.
    pub fn add_having(&mut self, condition: &Condition) -> Result<()> {
        let (schema, mut columns) = (self.answer_schema()?, Vec::new());
        let test = condition.bind(&mut |name| {
            let column = find_in("answer", &schema, name)?.0;
            columns.push(column);
            Ok((columns.len() - 1, self.logical(&schema, column)))
        })?;
        self.having = Some(Having { columns, test });
        Ok(())
    }

    /// Comes last. `terms` are columns of the answer, each with whether it descends, and
    /// `traits` are those of the user's aggregates.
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
        let mut order = Order {
            terms: columns
                .iter()
                .map(|&(column, descends)| Term::new(column, descends, &logical(column)))
                .collect(),
            collation: Collation::of_rows(
                columns.iter().map(|&(column, descends)| (logical(column), descends)).collect(),
            )?,
            limit,
            deferred: Vec::new(),
            pruning: None,
        };
        if let Some(limit) = limit {
            let tested = self.having.iter().flat_map(|having| &having.columns).copied();
            let read = order.terms.iter().map(|term| term.column).chain(tested);
            let read: Vec<_> = read.filter_map(|column| self.aggregate_at(column)).collect();
            let is_deferred = |place: &usize| {
                traits[*place].can_overflow
                    && !read.contains(place)
                    && self.accumulators_of(*place).save().is_ok()
            };
            order.deferred = (0..traits.len()).filter(is_deferred).collect();
            // A skipped group must not hide an overflow.
            if !read.iter().any(|&place| traits[place].can_overflow) {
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
