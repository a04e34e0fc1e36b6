//! How the columns of some state become those of a plan, which may have other types or fewer columns.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef, Int64Type};

use super::stream::Stored;
use crate::aggregate::Aggregate;
use crate::column::{cast_exactly, one_form, type_text};
use crate::error::{Error, Result};
use crate::kernel::plan::Plan;

/// Gives a saved column the type that is wanted. A value that would change is an [`Error::InvalidRow`].
pub(crate) type Refit = Box<dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef> + Send + Sync>;

struct Column {
    /// Among the columns that are read.
    place: usize,
    /// The column as today's format has it, under the state's own types.
    field: FieldRef,
    aggregate: Option<Arc<dyn Aggregate>>,
    refit: Option<(Refit, FieldRef)>,
}

pub(crate) struct Fitting {
    columns: Vec<Column>,
    /// How many columns the state has, and the places of those that are read, in ascending order.
    width: usize,
    read: Vec<usize>,
}

impl Fitting {
    /// The fitting of state that this very plan saved.
    pub fn of(plan: &Plan) -> Result<Self> {
        let schema = plan.state_schema()?;
        let (width, keys) = (schema.fields().len(), schema.fields().len() - plan.aggregates.len());
        let column = |(place, field): (usize, &FieldRef)| Column {
            place,
            field: field.clone(),
            aggregate: place.checked_sub(keys).map(|place| plan.aggregates[place].1.clone()),
            refit: None,
        };
        let columns = schema.fields().iter().enumerate().map(column).collect();
        Ok(Self { columns, width, read: (0..width).collect() })
    }

    /// Goes on to a plan that has other types, with a refit for each column that needs one.
    pub fn refitting(mut self, to: &Plan, refits: Vec<Option<Refit>>) -> Result<Self> {
        for ((column, refit), field) in
            self.columns.iter_mut().zip(refits).zip(to.state_schema()?.fields())
        {
            let is_same = column.field.data_type() == field.data_type();
            let as_it_is = || {
                (!is_same)
                    .then(|| Box::new(|saved: &ArrayRef, _: &DataType| Ok(saved.clone())) as Refit)
            };
            column.refit = refit.or_else(as_it_is).map(|refit| (refit, field.clone()));
        }
        Ok(self)
    }

    /// Reads the columns at these `places` of state that has `width` columns.
    pub fn picking(mut self, places: &[usize], width: usize) -> Self {
        (self.width, self.read) =
            (width, Vec::from_iter(std::collections::BTreeSet::from_iter(places.iter().copied())));
        for (column, place) in self.columns.iter_mut().zip(places) {
            column.place = self.read.partition_point(|read| read < place);
        }
        self
    }

    /// The columns of one of a state's batches, and its rows.
    pub fn read(&self, state: &Stored<'_>, number: usize) -> Result<(Vec<ArrayRef>, usize)> {
        if state.schema().fields().len() != self.width {
            return Err(Error::state("it has the wrong number of columns"));
        }
        let wanted = (self.read.len() < self.width).then_some(&self.read[..]);
        let saved = state.columns(number, wanted)?;
        Ok((self.fitted(saved.columns(), state.header.version)?, saved.num_rows()))
    }

    /// Any columns that follow the plan's, as a checkpoint's do, stay as they are.
    pub(in crate::kernel) fn fitted(
        &self,
        saved: &[ArrayRef],
        version: u32,
    ) -> Result<Vec<ArrayRef>> {
        let fitted = |Column { place, field, aggregate, refit }: &Column| {
            let saved = saved.get(*place).ok_or_else(|| Error::state("it has too few columns"))?;
            let upgraded = aggregate.as_ref().map(|aggregate| aggregate.upgrade(saved, version));
            let found =
                upgraded.unwrap_or(Ok(saved.clone())).and_then(|saved| as_field(&saved, field));
            match (found.map_err(Error::in_state)?, refit) {
                (found, Some((refit, wanted))) => {
                    as_field(&refit(&found, wanted.data_type())?, wanted)
                }
                (found, None) => Ok(found),
            }
        };
        self.columns
            .iter()
            .map(fitted)
            .chain(saved.iter().skip(self.read.len()).cloned().map(Ok))
            .collect()
    }
}

/// Gives a column the type of `field`. Only forms and the names of nested fields may differ, as
/// producers of Arrow disagree on them.
pub(in crate::kernel) fn as_field(column: &ArrayRef, field: &FieldRef) -> Result<ArrayRef> {
    let found = column.data_type();
    let wanted = field.data_type();
    if found == wanted {
        return Ok(column.clone());
    }
    if one_form(&type_text(found)) != one_form(&type_text(wanted)) {
        let name = field.name();
        return Err(Error::state(format!("its column {name:?} has type {found}, not {wanted}")));
    }
    cast_exactly(field.name(), column, wanted)
}

pub(in crate::kernel) fn check_times(plan: &Plan, columns: &[ArrayRef]) -> Result<()> {
    let Some(grid) = plan.windows.as_ref().map(|slicer| &slicer.grid) else { return Ok(()) };
    let is_within = |column: &ArrayRef, allowed: &RangeInclusive<i64>| {
        let values = column.as_primitive::<Int64Type>().values();
        column.null_count() == 0 && values.iter().all(|value| allowed.contains(value))
    };
    let slices = grid.slice(*grid.times.start())..=grid.slice(*grid.times.end());
    let session_times = &columns[plan.keys.len() + 1 + plan.visible().len()..];
    if is_within(&columns[plan.keys.len()], &slices)
        && session_times.iter().all(|column| is_within(column, &grid.times))
    {
        return Ok(());
    }
    Err(Error::state("it has a window outside the range of time"))
}
