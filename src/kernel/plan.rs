//! A question, bound to a schema and checked.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::keys::Routing;
use super::order::{Having, Order, Pruning, Term, Traits};
use super::slices::{Admission, SliceMerge, Slicer};
use crate::aggregate::{
    Accumulators, Aggregate, Binder, Input, POSITION_ROW_BITS, Source, catalog,
};
use crate::column::{
    Collation, LogicalType, Use, contains, find_in, gather, is_encoded, plain, plain_field,
    set_rows, to_raw,
};
use crate::condition::{Condition, Test, passing};
use crate::error::{Error, Result};
use crate::tuning::Tuning;
use crate::window::{Firing, Grid};

/// How many partial accumulators each key asks for, given the key columns and their length.
pub(crate) type Spread = Arc<dyn Fn(&[ArrayRef], usize) -> Result<Vec<i64>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Plan {
    /// The input's key columns, with their fields in the answer.
    pub keys: Vec<(usize, Field)>,
    pub key_types: Vec<LogicalType>,
    pub windows: Option<Slicer>,
    /// Makes it a stream's.
    pub firing: Option<Firing>,
    pub sources: Vec<Source>,
    /// Those that the sources name.
    pub tests: Vec<Test>,
    /// Picks the input's rows.
    pub filter: Option<Test>,
    /// Whether aggregates may be readied for rows that it rejects, as no value can fail them.
    pub can_skip_in_place: bool,
    pub having: Option<Having>,
    /// For sessions, two more follow the user's: the first and the last time.
    pub aggregates: Vec<(Field, Arc<dyn Aggregate>)>,
    /// Under a memory limit, the most aggregates that keep values of one column.
    pub most_keepers: usize,
    pub spread: Option<Spread>,
    pub order: Option<Order>,
    /// The number that places this input among others.
    pub source: u32,
}

/// Rows of the input as the kernel needs them.
pub(super) struct Projected {
    pub rows: usize,
    /// With windows, the slice is one more key.
    pub keys: Vec<ArrayRef>,
    pub columns: Vec<ArrayRef>,
    /// The rows that count, unless all do.
    pub picked: Option<BooleanBuffer>,
    /// Whether its keys and columns are all the input's own, and so take no memory.
    pub is_in_place: bool,
}

impl Projected {
    /// Without runs, as copies of rows could be more than their ends can count.
    pub fn gatherable_keys(&self) -> Result<Vec<ArrayRef>> {
        let decoded = |key: &ArrayRef| match key.as_any_dictionary_opt() {
            Some(_) => Ok(key.clone()),
            None => plain(key),
        };
        self.keys.iter().map(decoded).collect()
    }

    fn keep(&mut self, rows: Vec<u32>) -> Result<()> {
        (self.rows, self.is_in_place) = (rows.len(), false);
        self.keys = gather(&self.gatherable_keys()?, rows.clone())?;
        self.columns = gather(&self.columns, rows)?;
        Ok(())
    }

    /// Copies the rows that are picked.
    pub fn drop_unpicked(&mut self) -> Result<()> {
        self.picked.take().map_or(Ok(()), |picked| self.keep(set_rows(&picked, 0..picked.len())))
    }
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

    /// The type of its results is found by asking it for none.
    pub fn add_aggregate(
        &mut self,
        name: &str,
        aggregate: Arc<dyn Aggregate>,
        is_nullable: bool,
    ) -> Result<()> {
        let none = aggregate.clone().accumulators().finish();
        let none = none.map_err(|failure| failure.named(name, |_| String::new()))?;
        let field = Field::new(name, none[0].data_type().clone(), is_nullable);
        let field =
            aggregate.result_type().iter().fold(field, |field, values| values.marked(field));
        self.aggregates.push((field, aggregate));
        Ok(())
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
                self.add_aggregate(name, function.spec().bind(vec![times.clone()], binder)?, true)?;
            }
        }
        self.windows = Some(slicer);
        Ok(())
    }

    /// Comes right after the windows.
    pub fn add_panes(&mut self, firing: Firing) -> Result<()> {
        if firing.lateness > 0 && !firing.discards && !self.can_copy() {
            return Err(Error::argument(
                "accumulating panes with a lateness copy accumulators, so a combiner needs \
                 `duplicate` or an `accumulator_coder`; give it one, or make the panes discarding",
            ));
        }
        let slicer = self.windows.as_mut();
        let slicer = slicer
            .ok_or_else(|| Error::argument("panes need windows to close; give a window too"))?;
        (slicer.first_live, self.firing) = (Some(i64::MIN.into()), Some(firing));
        Ok(())
    }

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
            let empty = |place: usize| self.aggregates[place].1.clone().accumulators();
            let tested = self.having.iter().flat_map(|having| &having.columns).copied();
            let read = order.terms.iter().map(|term| term.column).chain(tested);
            let read: Vec<_> = read.filter_map(|column| self.aggregate_at(column)).collect();
            let is_deferred = |place: &usize| {
                traits[*place].can_overflow && !read.contains(place) && empty(*place).save().is_ok()
            };
            order.deferred = (0..traits.len()).filter(is_deferred).collect();
            // A skipped group must not hide an overflow, be a part of a window that could win, or
            // be needed in place of one that `having` drops.
            let can_skip = !read.iter().any(|&place| traits[place].can_overflow)
                && matches!(self.slice_merge(), SliceMerge::None)
                && self.having.is_none()
                && self.firing.is_none();
            let leading = order.terms.first().filter(|term| term.descends && can_skip);
            let leading = leading.and_then(|term| self.aggregate_at(term.column));
            order.pruning =
                leading.filter(|&count| empty(count).count_bounds().is_some()).map(|count| {
                    let is_key = |term: &Term| {
                        traits[count].counts_every_row
                            && term.column < self.keys.len()
                            && term.sorts_as_stored
                    };
                    let tie_break = order.terms.get(1).copied().filter(is_key);
                    Pruning {
                        limit,
                        count,
                        has_exact_bounds: traits[count].counts_every_row,
                        tie_break,
                    }
                });
        }
        self.order = Some(order);
        Ok(())
    }

    /// The aggregate that a column of the answer is, if it is one.
    pub(super) fn aggregate_at(&self, column: usize) -> Option<usize> {
        column.checked_sub(self.leading_columns())
    }

    /// The keys, the window's bounds and the pane, which come before the answer's aggregates.
    pub(super) fn leading_columns(&self) -> usize {
        self.keys.len()
            + 2 * (usize::from(self.windows.is_some()) + usize::from(self.firing.is_some()))
    }

    pub(super) fn limit(&self) -> Option<usize> {
        self.order.as_ref()?.limit
    }

    pub(super) fn pruning(&self) -> Option<&Pruning> {
        self.order.as_ref()?.pruning.as_ref()
    }

    pub(super) fn deferred(&self) -> &[usize] {
        self.order.as_ref().map_or(&[], |order| &order.deferred)
    }

    pub fn can_copy(&self) -> bool {
        self.aggregates.iter().all(|(_, aggregate)| aggregate.can_copy())
    }

    pub(super) fn slice_merge(&self) -> SliceMerge {
        self.windows.as_ref().map_or(SliceMerge::None, |slicer| slicer.merge)
    }

    pub fn has_sessions(&self) -> bool {
        matches!(self.slice_merge(), SliceMerge::Sessions { .. })
    }

    /// The aggregates that the user asked for.
    pub(super) fn visible(&self) -> &[(Field, Arc<dyn Aggregate>)] {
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
        fields.extend(self.visible().iter().map(|(field, _)| field.clone()));
        let repeated = (0..fields.len())
            .find(|&at| fields[..at].iter().any(|f| f.name() == fields[at].name()));
        match repeated {
            Some(at) => {
                Err(Error::DuplicateColumn { name: fields[at].name().clone(), place: "answer" })
            }
            None => Ok(Arc::new(Schema::new(fields))),
        }
    }

    /// That of the answer, with the deferred aggregates in their saved form.
    pub(super) fn results_schema(&self) -> Result<SchemaRef> {
        let mut fields = self.answer_schema()?.fields().to_vec();
        for &place in self.deferred() {
            fields[self.leading_columns() + place] =
                Arc::new(saved_field(&self.aggregates[place])?);
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    /// The fields of the kernel's own keys.
    pub(super) fn grouping_fields(&self) -> impl Iterator<Item = Field> {
        let slice = self.windows.iter().map(|_| Field::new("window_slice", DataType::Int64, false));
        self.keys.iter().map(|(_, field)| field.clone()).chain(slice)
    }

    /// Fails for a user's combiner that cannot be saved.
    pub(super) fn state_schema(&self) -> Result<Schema> {
        let fields = self.grouping_fields().map(Ok).chain(self.aggregates.iter().map(saved_field));
        Ok(Schema::new(fields.collect::<Result<Vec<_>>>()?))
    }

    pub(super) fn accumulators(&self) -> Vec<Box<dyn Accumulators>> {
        self.aggregates.iter().map(|(_, aggregate)| aggregate.clone().accumulators()).collect()
    }

    /// A key's slices are dealt out in stretches of so many bits, which few windows reach across.
    pub(super) fn stretch_bits(&self, tuning: &Tuning) -> u32 {
        match self.slice_merge() {
            SliceMerge::Sliding(rule) => {
                let slices = rule.slices_of(0).end() + 1;
                tuning.stretch_bits.max(slices.ilog2() + 1 + tuning.stretch_bits / 2)
            }
            _ => tuning.stretch_bits,
        }
    }

    pub(super) fn routing(&self, tuning: &Tuning) -> Routing {
        match self.slice_merge() {
            SliceMerge::None => Routing::Whole,
            _ => Routing::WithoutSliceBits(self.stretch_bits(tuning)),
        }
    }

    /// Readies projected columns for each aggregate.
    pub(super) fn prepare(&self, columns: &[ArrayRef]) -> Result<Vec<Input>> {
        self.aggregates.iter().map(|(_, aggregate)| aggregate.prepare(columns)).collect()
    }

    /// Projects `rows` of a batch from `start` on, the first of which is `first_row` of the input.
    pub(super) fn project(
        &self,
        batch: &[ArrayRef],
        start: usize,
        rows: usize,
        first_row: u64,
    ) -> Result<Projected> {
        let column = |column: usize| match &batch[column] {
            whole if whole.len() == rows => whole.clone(),
            whole => whole.slice(start, rows),
        };
        let first = u64::from(self.source) << POSITION_ROW_BITS | first_row;
        let outcome = |test: &Test| test(&Vec::from_iter((0..batch.len()).map(column)));
        let source = |source: &Source| match *source {
            Source::Column(index) => Ok(to_raw(&plain(&column(index))?)),
            Source::Position => {
                Ok(Arc::new(UInt64Array::from_iter_values(first..first + rows as u64)) as _)
            }
            Source::Test(place) => Ok(Arc::new(outcome(&self.tests[place])?) as _),
        };
        let picked = self.filter.as_ref().map(outcome).transpose()?.map(passing);
        let count = picked.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
        let is_plain = |column: &ArrayRef| !contains(column.data_type(), &is_encoded);
        let is_own =
            |source: &Source| matches!(*source, Source::Column(at) if is_plain(&batch[at]));
        let is_own_key = |key: &ArrayRef| is_plain(key) || key.as_any_dictionary_opt().is_some();
        let mut projected = Projected {
            is_in_place: self.windows.is_none()
                && self.sources.iter().all(is_own)
                && self.keys.iter().all(|(at, _)| is_own_key(&batch[*at])),
            rows,
            keys: self.keys.iter().map(|(index, _)| column(*index)).collect(),
            columns: self.sources.iter().map(source).collect::<Result<_>>()?,
            picked: picked.filter(|_| count < rows),
        };
        if let Some(windows) = &self.windows {
            let picked = projected.picked.take();
            let (slices, kept) =
                windows.assign(&column(windows.column), picked.as_ref(), first_row)?;
            kept.into_iter().try_for_each(|kept| projected.keep(kept))?;
            projected.keys.push(Arc::new(Int64Array::from(slices)));
        }
        // Every row's key would be packed, which for few costs more than copying those.
        if !self.can_skip_in_place || count < rows / 2 {
            projected.drop_unpicked()?;
        }
        Ok(projected)
    }

    /// Finds what [`project`](Self::project) would refuse in a batch, or leave out of a stream.
    pub(super) fn admit(&self, batch: &[ArrayRef], first_row: u64) -> Result<Admission> {
        let Some(slicer) = &self.windows else { return Ok(Admission::default()) };
        let admit =
            |picked: Option<&BooleanBuffer>| slicer.admit(&batch[slicer.column], picked, first_row);
        let Some(filter) = &self.filter else { return admit(None) };
        // Only a stream counts rows, so others need the filter only to excuse one.
        let unfiltered = self.firing.is_none().then(|| admit(None).ok()).flatten();
        unfiltered.map_or_else(|| admit(Some(&passing(filter(batch)?))), Ok)
    }

    pub(super) fn stream(&self) -> (&Grid, Firing) {
        let found = self.windows.as_ref().zip(self.firing);
        found.map(|(slicer, firing)| (&slicer.grid, firing)).expect("it is asked of a stream")
    }

    pub(super) fn follows_input_order(&self) -> bool {
        self.sources.contains(&Source::Position)
    }

    /// The place in the input that follows `rows` from `first` on.
    pub(super) fn row_after(&self, first: u64, rows: u64) -> Result<u64> {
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
