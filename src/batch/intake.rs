//! Takes from each batch the columns that a question reads, by name, and as the schema's types.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::text_check::TextCheck;
use crate::aggregate::Sketches;
use crate::column::{
    Lesson, LogicalType, Reliance, batch, cast_exactly, check_supported, contains, find, from_raw,
    to_raw, true_field, without_hidden_nulls,
};
use crate::error::{Error, Result};
use crate::kernel::Rows;

#[derive(Clone)]
pub(super) struct Intake {
    /// The columns that are read.
    pub schema: SchemaRef,
    /// For each column, which part of the question depends on its order.
    reliances: Vec<Reliance>,
    pub text: TextCheck,
    pub sketches: Sketches,
    known: Known,
    /// The last batch's schema, which the next is likely to share, and how it is read.
    last: Option<(SchemaRef, Vec<Reading>)>,
}

/// What the input has shown so far.
#[derive(Clone)]
struct Known {
    types: Arc<Vec<LogicalType>>,
    /// Whether an order that the question goes by has changed since it was last asked for.
    is_reordered: bool,
    /// How often the categories' ranks had been dealt anew, as of the last
    /// [`Intake::take_reordering`].
    rankings: usize,
    rows: usize,
    seen: Vec<Seen>,
}

/// What the rows so far have had in a column.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub has_values: bool,
    pub has_nulls: bool,
}

/// The place of a column, and a field under which some input has values in it.
pub(super) type Shown = (usize, Field);

/// The input has shown more categories of an order that the question goes by.
pub(super) struct Reordering {
    /// Whether the categories that were already known keep their ranks.
    pub keeps_ranks: bool,
}

/// How a column of some batches becomes one of the schema.
#[derive(Clone)]
struct Reading {
    place: usize,
    /// The batch's field, with raw decimals as the types that they stand for.
    field: Field,
    /// Why its type does not fit, so that it must hold nothing but nulls.
    misfit: Option<String>,
    has_other_type: bool,
    /// Whether the kernel takes it as it is.
    is_direct: bool,
    may_have_categories: bool,
    /// The dictionary that was learnt from last, which batches tend to share.
    dictionary: Option<ArrayData>,
}

impl Intake {
    pub fn new(schema: Schema, reliance: impl Fn(&str) -> Reliance) -> Result<Self> {
        let fields = schema.fields().iter();
        let types = fields.clone().map(|field| {
            check_supported(field.name(), field.data_type())?;
            LogicalType::of(field)
        });
        Ok(Self {
            known: Known {
                types: Arc::new(types.collect::<Result<_>>()?),
                is_reordered: false,
                rankings: 0,
                rows: 0,
                seen: vec![Seen::default(); schema.fields().len()],
            },
            reliances: fields.map(|field| reliance(field.name())).collect(),
            text: TextCheck::default(),
            sketches: Sketches::default(),
            schema: Arc::new(schema),
            last: None,
        })
    }

    /// An intake of other columns, which is only to plan with.
    pub fn with_columns(&self, columns: Vec<(String, LogicalType)>) -> Self {
        let fields = Vec::from_iter(columns.iter().map(|(name, logical)| logical.field(name)));
        let (seen, reliances) =
            (vec![Seen::default(); fields.len()], vec![Reliance::None; fields.len()]);
        let types = Arc::new(columns.into_iter().map(|(_, logical)| logical).collect());
        let known = Known { types, seen, ..self.known };
        let (schema, text) = (Arc::new(Schema::new(fields)), TextCheck::default());
        Self { schema, reliances, text, sketches: self.sketches, known, last: None }
    }

    /// The logical type of each of the schema's columns.
    pub fn types(&self) -> &[LogicalType] {
        &self.known.types
    }

    pub fn seen(&self) -> &[Seen] {
        &self.known.seen
    }

    /// Takes note of what other rows have had in a column.
    pub fn see(&mut self, place: usize, more: Seen) {
        let seen = &mut self.known.seen[place];
        seen.has_values |= more.has_values;
        seen.has_nulls |= more.has_nulls;
    }

    /// Reads a column as another field from now on.
    pub fn retype(&mut self, place: usize, field: Field) -> Result<()> {
        check_supported(field.name(), field.data_type())?;
        Arc::make_mut(&mut self.known.types)[place] = LogicalType::of(&field)?;
        let mut fields = self.schema.fields().to_vec();
        fields[place] = Arc::new(field);
        (self.schema, self.last) = (Arc::new(Schema::new(fields)), None);
        Ok(())
    }

    /// The columns in which a batch has the first values, or values of another type.
    pub fn shown_by(&mut self, batch: &RecordBatch) -> Result<Vec<Shown>> {
        let readings = readings_of(&mut self.last, &self.schema, &self.known.types, batch)?;
        let shown = readings.iter().enumerate().filter(|&(place, reading)| {
            (reading.has_other_type || !self.known.seen[place].has_values)
                && batch.column(reading.place).logical_null_count() < batch.num_rows()
        });
        Ok(shown.map(|(place, reading)| (place, reading.field.clone())).collect())
    }

    pub fn is_reordered(&self) -> bool {
        self.known.is_reordered
    }

    pub fn take_reordering(&mut self) -> Option<Reordering> {
        std::mem::take(&mut self.known.is_reordered).then(|| {
            let compared = self.types().iter().zip(&self.reliances);
            let compared = compared.filter(|(_, reliance)| **reliance != Reliance::None);
            let rankings = compared.map(|(logical, _)| logical.rankings()).sum();
            Reordering {
                keeps_ranks: std::mem::replace(&mut self.known.rankings, rankings) == rankings,
            }
        })
    }

    /// Forgets what `read` has shown it, if that fails.
    pub fn all_or_nothing<R>(&mut self, read: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let before = self.known.clone();
        read(self).inspect_err(|_| {
            (self.known, self.last) = (before, None);
            self.text.forget();
        })
    }

    pub fn release_input(&mut self) {
        self.last
            .iter_mut()
            .flat_map(|(_, readings)| readings)
            .for_each(|reading| reading.dictionary = None);
    }

    pub fn rows_of(&mut self, batch: &RecordBatch) -> Result<Rows> {
        let columns =
            self.columns_of(batch, false).map_err(|error| error.after_rows(self.known.rows))?;
        self.text.add(&self.schema, &columns, self.known.rows);
        self.known.rows += batch.num_rows();
        for (place, column) in columns.iter().enumerate() {
            if !(self.known.seen[place].has_values && self.known.seen[place].has_nulls) {
                let nulls = column.logical_null_count();
                self.see(place, Seen { has_values: nulls < column.len(), has_nulls: nulls > 0 });
            }
        }
        Ok(Rows::new(columns, batch.num_rows()))
    }

    /// A batch with no rows, whose columns show their logical types.
    pub fn specimen(&self) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().zip(self.types());
        let columns = columns.map(|(field, logical)| logical.specimen(field.name()));
        let (fields, columns): (Vec<_>, _) = columns.collect::<Result<_>>()?;
        batch(Arc::new(Schema::new(fields)), columns, 0)
    }

    /// Holds the [specimen](Self::specimen) of some state to the schema, as a batch would be. It may lack
    /// columns, such as those that only dropped rows need.
    pub fn admit(&mut self, specimen: &RecordBatch) -> Result<()> {
        let column = |(field, logical): (&Arc<Field>, &LogicalType)| match find(
            specimen.schema_ref(),
            field.name(),
        ) {
            Ok((place, field)) => Ok((field.clone(), specimen.column(place).clone())),
            Err(_) => logical.specimen(field.name()),
        };
        let columns = self.schema.fields().iter().zip(self.types()).map(column);
        let (fields, columns): (Vec<_>, _) = columns.collect::<Result<_>>()?;
        let whole = batch(Arc::new(Schema::new(fields)), columns, 0)?;
        self.columns_of(&whole, true).map(drop).map_err(Error::state)
    }

    fn columns_of(&mut self, batch: &RecordBatch, is_state: bool) -> Result<Vec<ArrayRef>> {
        let readings = readings_of(&mut self.last, &self.schema, &self.known.types, batch)?;
        let column = |(place, reading): (usize, &mut Reading)| {
            let (field, given) = (&reading.field, batch.column(reading.place));
            if let Some(misfit) = &reading.misfit {
                // A reader of text gives a chunk's blank column whatever type it likes, which is no
                // fault. A state's specimen has no rows, and its type is all that it tells.
                if is_state || given.logical_null_count() < given.len() {
                    return Err(Error::mismatch(misfit));
                }
                return Ok(to_raw(&new_null_array(&self.known.types[place].storage, given.len())));
            }
            let given = &without_hidden_nulls(field.name(), given)?;
            let cooked = || from_raw(given, field.data_type());
            let dictionary = || given.as_any_dictionary_opt().map(|array| array.values().to_data());
            let is_learnt = |last: &ArrayData| dictionary().is_some_and(|now| now.ptr_eq(last));
            if reading.may_have_categories && !reading.dictionary.as_ref().is_some_and(is_learnt) {
                let lesson = Lesson { reliance: self.reliances[place], is_state };
                let logical = &mut Arc::make_mut(&mut self.known.types)[place];
                self.known.is_reordered |=
                    logical.learn(field.name(), field, &cooked()?, lesson)? && lesson.is_compared();
                reading.dictionary = dictionary().filter(|_| field.dict_is_ordered() == Some(true));
            }
            if reading.is_direct {
                return Ok(to_raw(given));
            }
            let logical = &self.known.types[place];
            Ok(to_raw(&logical.with_one_true(&cast_exactly(
                field.name(),
                &cooked()?,
                &logical.storage,
            )?)?))
        };
        readings.iter_mut().enumerate().map(column).collect()
    }
}

/// How a batch is read, which is worked out unless it has the last one's schema.
fn readings_of<'a>(
    last: &'a mut Option<(SchemaRef, Vec<Reading>)>,
    schema: &Schema,
    types: &[LogicalType],
    batch: &RecordBatch,
) -> Result<&'a mut [Reading]> {
    let given = batch.schema_ref();
    let known = match last.take().filter(|(last, _)| Arc::ptr_eq(last, given)) {
        Some(known) => known,
        None => {
            let wanted = schema.fields().iter().zip(types);
            let readings = wanted.map(|(field, logical)| Reading::new(field, logical, batch));
            (given.clone(), readings.collect::<Result<_>>()?)
        }
    };
    Ok(&mut last.insert(known).1)
}

impl Reading {
    fn new(wanted: &Field, logical: &LogicalType, batch: &RecordBatch) -> Result<Self> {
        let (name, given) = (wanted.name(), batch.schema_ref());
        let (place, raw) = find(given, name).map_err(|error| match error {
            Error::UnknownColumn { available, .. } => {
                Error::mismatch(format!("the batch lacks column {name:?}; it has {available:?}"))
            }
            other => other,
        })?;
        check_supported(name, raw.data_type())?;
        let field = true_field(raw);
        let found = LogicalType::of(&field)?;
        let misfit = (!logical.admits(&found)).then(|| {
            let advice = match contains(&logical.storage, &DataType::is_null) {
                true => "declare a schema that has its type",
                false => "cast it, or declare the schema that all of the input has",
            };
            format!("column {name:?} has type {found}, not {logical}; {advice}")
        });
        let is_cooked = raw.data_type() == field.data_type()
            || matches!(field.data_type(), DataType::Decimal128(..));
        Ok(Self {
            place,
            misfit,
            has_other_type: found.storage != logical.storage,
            is_direct: found.storage == logical.storage && is_cooked && !logical.has_bool8(),
            may_have_categories: logical.has_categories() || found.has_categories(),
            field,
            dictionary: None,
        })
    }
}
