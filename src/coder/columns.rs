//! A coder's values as the columns of a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::CoderRef;
use crate::column::{check_convertible, check_supported, find, plain_field, read_as};
use crate::error::{Error, Result};

pub(crate) fn schema_of(field: &Field) -> SchemaRef {
    Arc::new(match field.data_type() {
        DataType::Struct(fields) if !field.is_nullable() => Schema::new(fields.clone()),
        _ => Schema::new(vec![field.clone().with_name("value")]),
    })
}

/// Values of `field` as the columns of its [schema](schema_of).
pub(crate) fn columns_of(field: &Field, values: &ArrayRef) -> Vec<ArrayRef> {
    match values.as_struct_opt() {
        Some(records) if !field.is_nullable() => records.columns().to_vec(),
        _ => vec![values.clone()],
    }
}

/// The names of a struct's members. A tuple's go by position, and have none.
pub(crate) fn member_names<T: 'static>(coder: &CoderRef<T>) -> Option<Vec<String>> {
    let field = coder.field();
    let DataType::Struct(members) = field.data_type() else { return None };
    let is_tuple =
        coder.__as_kv().is_some() || members.first().is_some_and(|first| first.name() == "0");
    (!is_tuple).then(|| members.iter().map(|member| member.name().clone()).collect())
}

/// Reads batches of one schema as the values of a coder's field.
pub(crate) struct Reading {
    field: Field,
    wanted: SchemaRef,
    /// The batch's column for each wanted one.
    columns: Vec<usize>,
}

impl Reading {
    /// A struct's members are found by name, and a tuple's or a single value by position.
    pub fn new<T: 'static>(schema: &Schema, coder: &CoderRef<T>) -> Result<Self> {
        let field = coder.field();
        let (wanted, given) = (schema_of(&field), schema.fields().len());
        let names = member_names(coder).filter(|_| !field.is_nullable());
        let columns: Vec<_> = if let Some(names) = names {
            names.iter().map(|name| Ok(find(schema, name)?.0)).collect::<Result<_>>()?
        } else if wanted.fields().len() == given {
            (0..given).collect()
        } else {
            return Err(Error::mismatch(format!(
                "the type reads {} columns by position, and there are {given}",
                wanted.fields().len()
            )));
        };
        for (found, wanted) in
            columns.iter().map(|&column| schema.field(column)).zip(wanted.fields())
        {
            check_supported(found.name(), found.data_type())?;
            check_convertible(found.name(), found.data_type(), wanted.data_type())?;
        }
        Ok(Self { field, wanted, columns })
    }

    /// The coder in the units of the columns that it reads, so that none need be copied or overflow.
    pub fn fitted<T: 'static>(&self, schema: &Schema, coder: CoderRef<T>) -> CoderRef<T> {
        let mut found = self.columns.iter().map(|&column| plain_field(schema.field(column)));
        let found = match self.field.data_type() {
            DataType::Struct(_) if !self.field.is_nullable() => {
                Some(DataType::Struct(found.collect()))
            }
            _ => found.next().map(|only| only.data_type().clone()),
        };
        found.and_then(|found| coder.__fitted(&found)).unwrap_or(coder)
    }

    /// `before` is the number of rows that came before the batch.
    pub fn values(&self, batch: &RecordBatch, before: usize) -> Result<ArrayRef> {
        let column = |(&column, wanted): (&usize, &Arc<Field>)| {
            let nulls = batch
                .column(column)
                .logical_nulls()
                .filter(|nulls| !wanted.is_nullable() && nulls.null_count() > 0);
            if let Some(row) = nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
                let (field, reason) = (
                    batch.schema_ref().field(column).name().clone(),
                    "it is null, but its type has no `Option`",
                );
                return Err(Error::InvalidRow {
                    row: (before + row) as u64,
                    field,
                    reason: reason.to_owned(),
                });
            }
            let name = batch.schema_ref().field(column).name();
            read_as(name, batch.column(column), wanted.data_type())
                .map_err(|error| error.after_rows(before))
        };
        let mut columns = self
            .columns
            .iter()
            .zip(self.wanted.fields())
            .map(column)
            .collect::<Result<Vec<_>>>()?;
        match self.field.data_type() {
            DataType::Struct(fields) if !self.field.is_nullable() => Ok(Arc::new(
                StructArray::try_new_with_length(fields.clone(), columns, None, batch.num_rows())?,
            )),
            _ => Ok(columns.remove(0)),
        }
    }
}
