//! Naming the input's columns, and holding batches to them.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::column::{plain_type, quoted, type_text};
use crate::error::{Error, Result};

/// A column with its type, for a fingerprint.
pub(super) fn typed_name(schema: &Schema, name: &str) -> String {
    // Only the question of damaged state names a column that its schema lacks.
    let data_type = schema.field_with_name(name).map_or(&DataType::Null, Field::data_type);
    format!("{}: {}", quoted(name), type_text(&plain_type(data_type)))
}

/// Refuses a batch whose columns' names or types are not the schema's.
pub(crate) fn check_schema(schema: &SchemaRef, batch: &RecordBatch) -> Result<()> {
    let wanted = schema.fields();
    let found = batch.schema_ref().fields();
    for (place, (wanted, found)) in wanted.iter().zip(found).enumerate() {
        let name = wanted.name();
        let data_type = wanted.data_type();
        if found.name() != name {
            return Err(Error::mismatch(format!(
                "column {place} is {:?}, not {name:?}",
                found.name()
            )));
        }
        if found.data_type() != data_type {
            return Err(Error::mismatch(format!(
                "column {name:?} has type {}, not {data_type}",
                found.data_type()
            )));
        }
    }
    match (wanted.get(found.len()), found.get(wanted.len())) {
        (Some(missing), _) => {
            Err(Error::mismatch(format!("the batch lacks column {:?}", missing.name())))
        }
        (_, Some(extra)) => {
            Err(Error::mismatch(format!("the batch has an extra column {:?}", extra.name())))
        }
        _ => Ok(()),
    }
}
