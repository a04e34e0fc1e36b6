//! A question, bound to a schema and checked.

mod projected;
mod shaping;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

pub(super) use self::projected::Projected;
use crate::aggregate::{
    Accumulators, Aggregate, Binder, Input, POSITION_ROW_BITS, Shift, Source, catalog,
};
use crate::column::{Allowance, LogicalType, Use, plain_field};
use crate::error::{Error, Result};
use crate::expr::{Bound, Program};
use crate::kernel::keys::Routing;
use crate::kernel::order::{Order, Output, Pruning};
use crate::kernel::slices::{SliceMerge, Slicer};
use crate::tuning::Tuning;
use crate::window::{Firing, Grid};

/// How many partial accumulators each key asks for, given the key columns and their length.
pub(crate) type Spread = Arc<dyn Fn(&[ArrayRef], usize) -> Result<Vec<i64>> + Send + Sync>;

/// The accumulators of each aggregate in turn.
type EachAccumulators = Vec<Box<dyn Accumulators>>;

#[derive(Default)]
pub(crate) struct Plan {
    /// The slots of the keys, with their fields in the answer.
    pub keys: Vec<(usize, Field)>,
    pub key_types: Vec<LogicalType>,
    pub windows: Option<Slicer>,
    /// When a stream's panes fire. `None` for a bounded run.
    pub firing: Option<Firing>,
    pub sources: Vec<Source>,
    /// Picks the input's rows, and computes the slots that keys and sources name.
    pub program: Program,
    /// Whether aggregates may be readied for rows that `where` rejects, as no value can fail them.
    pub can_skip_in_place: bool,
    /// An interval with months fails the aggregates that need its length.
    pub has_intervals: bool,
    /// A condition on the answer's columns.
    pub having: Option<Bound>,
    /// The user's aggregates. For sessions two more follow: the first and the last time.
    pub aggregates: Vec<(Field, Arc<dyn Aggregate>)>,
    /// The answer's columns after its keys and windows.
    pub outputs: Vec<(Field, Output)>,
    /// The most aggregates that keep values of one column.
    pub most_keepers: usize,
    /// The bytes that keys and aggregates may use to number strings. It is empty until a run
    /// begins.
    pub allowance: Allowance,
    pub spread: Option<Spread>,
    pub order: Option<Order>,
    /// The number that places this input among others.
    pub source: u32,
}

impl Plan {
    pub fn add_key(&mut self, column: usize, field: &Field, logical: &LogicalType) -> Result<()> {
        logical.check(field.name(), Use::Equate)?;
        self.keys.push((column, plain_field(field).with_nullable(true)));
        self.key_types.push(logical.clone());
        Ok(())
    }

    /// The key that tells a rollup's sets apart. No input has it, so such a plan takes only groups.
    pub fn add_grouping(&mut self) {
        self.keys.push((usize::MAX, Field::new("grouping", DataType::Int64, false)));
        self.key_types.push(LogicalType::stored_as(DataType::Int64));
    }

    /// Adds a column to the answer. Its type is found by asking the aggregate for no results.
    pub fn add_aggregate(
        &mut self,
        name: &str,
        aggregate: Arc<dyn Aggregate>,
        is_nullable: bool,
    ) -> Result<()> {
        let field = self.hold(name, aggregate, is_nullable)?;
        self.outputs.push((field, Output::Aggregate(self.aggregates.len() - 1)));
        Ok(())
    }

    /// Adds an aggregate that the answer does not show, and gives the field of its results.
    fn hold(
        &mut self,
        name: &str,
        aggregate: Arc<dyn Aggregate>,
        is_nullable: bool,
    ) -> Result<Field> {
        let none = aggregate.clone().accumulators().finish();
        let none = none.map_err(|failure| failure.named(name, |_| String::new()))?;
        let field = Field::new(name, none[0].data_type().clone(), is_nullable);
        let field =
            aggregate.result_type().iter().fold(field, |field, values| values.marked(field));
        self.aggregates.push((field.clone(), aggregate));
        Ok(field)
    }

    /// Comes after the user's aggregates, as sessions add two of their own.
    pub fn add_windows(&mut self, slicer: Slicer, time: &Field, binder: &mut Binder) -> Result<()> {
        if let SliceMerge::Sessions { .. } = slicer.merge {
            binder.filter = None;
            binder.order.clear();
            let times = binder.column(slicer.column, time)?.cast(DataType::Int64);
            for (name, function) in
                [("window_first", &catalog::MIN), ("window_last", &catalog::MAX)]
            {
                self.hold(name, function.spec().bind(vec![times.clone()], binder)?, true)?;
            }
        }
        self.windows = Some(slicer);
        Ok(())
    }

    /// Makes this a stream's plan. It is called right after the windows are added.
    pub fn add_panes(&mut self, firing: Firing) -> Result<()> {
        if firing.refires() && !firing.discards && !self.can_copy() {
            return Err(Error::argument(
                "accumulating panes that may be late copy accumulators, so a combiner needs \
                 `duplicate` or an `accumulator_coder`; give it one, or make the panes discarding",
            ));
        }
        let slicer = self.windows.as_mut();
        let slicer = slicer
            .ok_or_else(|| Error::argument("panes need windows to close; give a window too"))?;
        (slicer.first_live, self.firing) = (Some(i64::MIN.into()), Some(firing));
        Ok(())
    }

    /// The aggregate that a column of the answer is, if it is one.
    pub(in crate::kernel) fn aggregate_at(&self, column: usize) -> Option<usize> {
        match self.output_at(column)? {
            Output::Aggregate(place) => Some(*place),
            Output::Formula(_) => None,
        }
    }

    /// What a column of the answer is, unless it is one of the leading ones.
    pub(in crate::kernel) fn output_at(&self, column: usize) -> Option<&Output> {
        column.checked_sub(self.leading_columns()).map(|place| &self.outputs[place].1)
    }

    /// The answer's columns that are computed from aggregates.
    pub(in crate::kernel) fn formulas(&self) -> impl Iterator<Item = (usize, &Bound)> {
        let outputs = (self.leading_columns()..).zip(&self.outputs);
        outputs.filter_map(|(column, (_, output))| {
            if let Output::Formula(formula) = output { Some((column, &**formula)) } else { None }
        })
    }

    /// The column of the answer that shows an aggregate, if one does.
    fn column_of(&self, place: usize) -> Option<usize> {
        (self.leading_columns()..)
            .take(self.outputs.len())
            .find(|&column| self.aggregate_at(column) == Some(place))
    }

    /// The deferred aggregates, each with its column of the answer.
    pub(in crate::kernel) fn deferred_columns(&self) -> impl Iterator<Item = (usize, usize)> {
        self.deferred().iter().filter_map(|&place| Some((place, self.column_of(place)?)))
    }

    /// The keys, the window's bounds and the pane, which come before the answer's aggregates.
    pub(in crate::kernel) fn leading_columns(&self) -> usize {
        self.keys.len()
            + 2 * (usize::from(self.windows.is_some()) + usize::from(self.firing.is_some()))
    }

    pub(in crate::kernel) fn limit(&self) -> Option<usize> {
        self.order.as_ref()?.limit
    }

    pub(in crate::kernel) fn pruning(&self) -> Option<&Pruning> {
        self.order.as_ref()?.pruning.as_ref()
    }

    pub(in crate::kernel) fn deferred(&self) -> &[usize] {
        self.order.as_ref().map_or(&[], |order| &order.deferred)
    }

    pub fn can_copy(&self) -> bool {
        self.aggregates.iter().all(|(_, aggregate)| aggregate.can_copy())
    }

    pub(in crate::kernel) fn slice_merge(&self) -> SliceMerge {
        self.windows.as_ref().map_or(SliceMerge::None, |slicer| slicer.merge)
    }

    pub fn has_sessions(&self) -> bool {
        matches!(self.slice_merge(), SliceMerge::Sessions { .. })
    }

    /// The aggregates of the question, without the times of sessions.
    pub(in crate::kernel) fn visible(&self) -> &[(Field, Arc<dyn Aggregate>)] {
        &self.aggregates[..self.aggregates.len() - 2 * usize::from(self.has_sessions())]
    }

    pub fn answer_schema(&self) -> Result<SchemaRef> {
        let mut fields: Vec<_> = self.keys.iter().map(|(_, field)| field.clone()).collect();
        if let Some(windows) = &self.windows {
            fields.extend(
                ["window_start", "window_end"]
                    .map(|name| Field::new(name, windows.data_type.clone(), false)),
            );
        }
        if self.firing.is_some() {
            let pane = [("pane_index", DataType::Int64), ("pane_timing", DataType::Utf8)];
            fields.extend(pane.map(|(name, data_type)| Field::new(name, data_type, false)));
        }
        fields.extend(self.outputs.iter().map(|(field, _)| field.clone()));
        let repeated = (0..fields.len())
            .find(|&at| fields[..at].iter().any(|f| f.name() == fields[at].name()));
        match repeated {
            Some(at) => {
                Err(Error::DuplicateColumn { name: fields[at].name().clone(), place: "answer" })
            }
            None => Ok(Arc::new(Schema::new(fields))),
        }
    }

    /// The answer's schema, with the deferred aggregates in their saved form.
    pub(in crate::kernel) fn results_schema(&self) -> Result<SchemaRef> {
        let mut fields = self.answer_schema()?.fields().to_vec();
        for (place, column) in self.deferred_columns() {
            fields[column] = Arc::new(saved_field(&self.aggregates[place])?);
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    /// The fields of the kernel's own keys.
    pub(in crate::kernel) fn grouping_fields(&self) -> impl Iterator<Item = Field> {
        let slice = self.windows.iter().map(|_| Field::new("window_slice", DataType::Int64, false));
        self.keys.iter().map(|(_, field)| field.clone()).chain(slice)
    }

    /// Fails for a user's combiner that cannot be saved.
    pub fn check_savable(&self) -> Result<()> {
        self.aggregates.iter().try_for_each(|aggregate| saved_field(aggregate).map(drop))
    }

    pub(in crate::kernel) fn state_schema(&self) -> Result<Schema> {
        let fields = self.grouping_fields().map(Ok).chain(self.aggregates.iter().map(saved_field));
        Ok(Schema::new(fields.collect::<Result<Vec<_>>>()?))
    }

    pub(in crate::kernel) fn accumulators(&self) -> EachAccumulators {
        self.aggregates.iter().map(|(_, aggregate)| aggregate.clone().accumulators()).collect()
    }

    /// Empty accumulators of the aggregate at `place`.
    pub(in crate::kernel) fn accumulators_of(&self, place: usize) -> Box<dyn Accumulators> {
        self.aggregates[place].1.clone().accumulators()
    }

    /// The keys among the columns of its state, and the accumulators.
    pub(in crate::kernel) fn load<'a>(
        &self,
        columns: &'a [ArrayRef],
        shift: Shift,
    ) -> Result<(&'a [ArrayRef], EachAccumulators)> {
        let (keys, saved) = columns.split_at(columns.len() - self.aggregates.len());
        let loaded = self
            .aggregates
            .iter()
            .zip(saved)
            .map(|((_, each), saved)| each.clone().load(saved, shift));
        Ok((keys, loaded.collect::<Result<_>>()?))
    }

    /// A key's slices go to partitions in stretches of `2^bits`, which few windows reach across.
    /// This gives `bits`.
    pub(in crate::kernel) fn stretch_bits(&self, tuning: &Tuning) -> u32 {
        match self.slice_merge() {
            SliceMerge::Sliding(rule) => {
                let slices = rule.slices_of(0).end() + 1;
                tuning.stretch_bits.max(slices.ilog2() + 1 + tuning.stretch_bits / 2)
            }
            _ => tuning.stretch_bits,
        }
    }

    pub(in crate::kernel) fn routing(&self, tuning: &Tuning) -> Routing {
        match self.slice_merge() {
            SliceMerge::None => Routing::Whole,
            _ => Routing::WithoutSliceBits(self.stretch_bits(tuning)),
        }
    }

    /// Readies projected columns for each aggregate.
    pub(in crate::kernel) fn prepare(&self, columns: &[ArrayRef]) -> Result<Vec<Input>> {
        self.aggregates.iter().map(|(_, aggregate)| aggregate.prepare(columns)).collect()
    }

    pub(in crate::kernel) fn stream(&self) -> (&Grid, Firing) {
        let found = self.windows.as_ref().zip(self.firing);
        found.map(|(slicer, firing)| (&slicer.grid, firing)).expect("it is asked of a stream")
    }

    pub(in crate::kernel) fn follows_input_order(&self) -> bool {
        self.sources.contains(&Source::Position)
    }

    /// The place in the input that follows `rows` from `first` on.
    pub(in crate::kernel) fn row_after(&self, first: u64, rows: u64) -> Result<u64> {
        let is_endless = self.firing.is_some() && !self.follows_input_order();
        let bits = if is_endless { 63 } else { POSITION_ROW_BITS };
        let too_many = || Error::too_large(format!("one source takes at most 2^{bits} rows"));
        first.checked_add(rows).filter(|&next| next <= 1 << bits).ok_or_else(too_many)
    }
}

fn saved_field((field, aggregate): &(Field, Arc<dyn Aggregate>)) -> Result<Field> {
    let none = aggregate.clone().accumulators().save()?;
    Ok(Field::new(field.name(), none[0].data_type().clone(), true))
}
