//! Columns by name.

use arrow::datatypes::{Field, Schema};

use crate::error::{Error, Result};

/// The one column of the input with this name.
pub(crate) fn find<'a>(schema: &'a Schema, name: &str) -> Result<(usize, &'a Field)> {
    find_in("input", schema, name)
}

/// `place` is what errors call the schema.
pub(crate) fn find_in<'a>(
    place: &'static str,
    schema: &'a Schema,
    name: &str,
) -> Result<(usize, &'a Field)> {
    let mut named = schema.fields().iter().enumerate().filter(|(_, field)| field.name() == name);
    match (named.next(), named.next()) {
        (Some((index, field)), None) => Ok((index, field)),
        (Some(_), Some(_)) => Err(Error::DuplicateColumn { name: name.to_owned(), place }),
        _ => {
            let available = schema.fields().iter().map(|field| field.name().clone()).collect();
            Err(Error::UnknownColumn { name: name.to_owned(), available, place })
        }
    }
}
