//! Takes from each batch the columns that a question reads, by name, and as the schema's types.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::text_check::TextCheck;
use crate::column::{
    Lesson, LogicalType, Reliance, batch, cast_exactly, check_supported, contains, find, from_raw,
    to_raw, true_field, without_hidden_nulls,
};
use crate::error::{Error, Result};
use crate::kernel::Rows;

pub(super) struct Intake {
    /// The columns that are read.
    pub schema: SchemaRef,
    /// How the question goes by each one's order.
    reliances: Vec<Reliance>,
    pub text: TextCheck,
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
    /// How often the categories' ranks had been dealt anew, when that was last asked for.
    rankings: usize,
    rows: usize,
}

/// The input has shown more categories of an order that the question goes by.
pub(super) struct Reordering {
    /// Whether those that were known have the ranks that they had.
    pub keeps_ranks: bool,
}

/// How a column of some batches becomes one of the schema.
struct Reading {
    place: usize,
    /// With the types that any raw decimals stand for.
    field: Field,
    /// Why its type does not fit, so that it must hold nothing but nulls.
    misfit: Option<String>,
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
            },
            reliances: fields.map(|field| reliance(field.name())).collect(),
            text: TextCheck::default(),
            schema: Arc::new(schema),
            last: None,
        })
    }

    /// One for each of the schema's columns.
    pub fn types(&self) -> &[LogicalType] {
        &self.known.types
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
        Ok(Rows::new(columns, batch.num_rows()))
    }

    /// No rows, in columns that show their logical types.
    pub fn specimen(&self) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().zip(self.types());
        let columns = columns.map(|(field, logical)| logical.specimen(field.name()));
        let (fields, columns): (Vec<_>, _) = columns.collect::<Result<_>>()?;
        batch(Arc::new(Schema::new(fields)), columns, 0)
    }

    /// A specimen with our own for the columns that it lacks, such as those only dropped rows need.
    pub fn widened(&self, specimen: &RecordBatch) -> Result<RecordBatch> {
        let own = self.specimen()?;
        let column = |(field, column): (&Arc<Field>, &ArrayRef)| match find(
            specimen.schema_ref(),
            field.name(),
        ) {
            Ok((place, field)) => (field.clone(), specimen.column(place).clone()),
            Err(_) => (field.as_ref().clone(), column.clone()),
        };
        let (fields, columns): (Vec<_>, _) =
            own.schema_ref().fields().iter().zip(own.columns()).map(column).unzip();
        batch(Arc::new(Schema::new(fields)), columns, 0)
    }

    /// Holds the [specimens](Self::specimen) of some states to the schema, as batches would be.
    pub fn admit<'a>(
        &mut self,
        mut specimens: impl Iterator<Item = &'a RecordBatch>,
    ) -> Result<()> {
        self.all_or_nothing(|intake| {
            specimens.try_for_each(|specimen| intake.columns_of(specimen, true).map(drop))
        })
        .map_err(Error::state)
    }

    fn columns_of(&mut self, batch: &RecordBatch, is_state: bool) -> Result<Vec<ArrayRef>> {
        let given = batch.schema_ref();
        let (_, readings) = match self.last.take().filter(|(last, _)| Arc::ptr_eq(last, given)) {
            Some(last) => self.last.insert(last),
            None => {
                let wanted = self.schema.fields().iter().zip(self.known.types.iter());
                let readings = wanted.map(|(field, logical)| Reading::new(field, logical, batch));
                self.last.insert((given.clone(), readings.collect::<Result<_>>()?))
            }
        };
        let column = |(place, reading): (usize, &mut Reading)| {
            let (field, given) = (&reading.field, batch.column(reading.place));
            if reading.misfit.is_some() {
                check_blank(&reading.misfit, given, is_state)?;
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
                true => "declare a schema, as the input that set it had no values to tell a type",
                false => "cast it, or declare the schema that all of the input has",
            };
            format!("column {name:?} has type {found}, not {logical}; {advice}")
        });
        let is_cooked = raw.data_type() == field.data_type()
            || matches!(field.data_type(), DataType::Decimal128(..));
        Ok(Self {
            place,
            misfit,
            is_direct: found.storage == logical.storage && is_cooked && !logical.has_bool8(),
            may_have_categories: logical.has_categories() || found.has_categories(),
            field,
            dictionary: None,
        })
    }
}

/// A type that does not fit is no fault in a column of nulls, as a reader of text gives a chunk's
/// blank column whatever type it likes. A state's specimen has no rows, and its type is all that it tells.
fn check_blank(misfit: &Option<String>, column: &ArrayRef, is_state: bool) -> Result<()> {
    match misfit {
        Some(misfit) if is_state || column.logical_null_count() < column.len() => {
            Err(Error::mismatch(misfit))
        }
        _ => Ok(()),
    }
}
