//! The columns that a question reads, in a schema of Arrow's C interface. No other is looked at.

use arrow_array::ffi::FFI_ArrowSchema;
use keyfold::__bindings::MAX_DEPTH;
use keyfold::arrow::datatypes::{DataType, Field};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::exception;

/// Refuses a type that would overflow the stack, without recursing into it.
pub fn check_depth(column: &FFI_ArrowSchema, most: usize) -> Result<(), String> {
    let mut pending = vec![(column, 0)];
    while let Some((part, depth)) = pending.pop() {
        if depth > most {
            let name = column.name().unwrap_or_default();
            return Err(format!("column {name:?} is nested more than {MAX_DEPTH} levels deep"));
        }
        pending.extend(part.children().chain(part.dictionary()).map(|child| (child, depth + 1)));
    }
    Ok(())
}

/// The `used` fields, each with its place in the schema. If one is missing, the other fields stand
/// in as nulls, so that the error can list them.
pub fn used_fields(
    py: Python<'_>,
    schema: &FFI_ArrowSchema,
    used: &[String],
) -> PyResult<Vec<(usize, Field)>> {
    if schema.format() != "+s" {
        return Err(PyValueError::new_err(
            "this is one column, and not a table or a struct of columns; pass the table that holds it",
        ));
    }
    let names: Vec<_> = schema.children().map(|column| column.name().unwrap_or_default()).collect();
    let are_all_there = used.iter().all(|name| names.contains(&name.as_str()));
    let mut fields = Vec::new();
    for (place, (column, name)) in schema.children().zip(names).enumerate() {
        if !are_all_there {
            fields.push((place, Field::new(name, DataType::Null, true)));
        } else if used.iter().any(|used| used == name) {
            fields.push((place, field_of(py, column, name)?));
        }
    }
    Ok(fields)
}

fn field_of(py: Python<'_>, column: &FFI_ArrowSchema, name: &str) -> PyResult<Field> {
    check_depth(column, MAX_DEPTH).map_err(|why| exception(py, "ArgumentError", why))?;
    let data_type = DataType::try_from(column).map_err(|error| {
        exception(
            py,
            "InputError",
            format!("column {name:?} has a type that Arrow lacks; cast it ({error})"),
        )
    })?;
    // arrow-rs has no place but the field for the extension type of a dictionary's values.
    let parts = column.dictionary().into_iter().chain([column]);
    let metadata: Vec<_> = parts.flat_map(|part| part.metadata().unwrap_or_default()).collect();
    let field = Field::new(name, data_type, true).with_dict_is_ordered(column.dictionary_ordered());
    Ok(field.with_metadata(metadata.into_iter().collect::<std::collections::HashMap<_, _>>()))
}
