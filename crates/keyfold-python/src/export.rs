//! An answer as a stream of Arrow's C interface, in the schema that its reader asks for.

use std::sync::Arc;

use keyfold::__bindings::{MAX_DEPTH, cast_exactly};
use keyfold::arrow::array::{Array, ArrayIterator, ArrayRef, AsArray, RecordBatch, StructArray};
use keyfold::arrow::compute::{can_cast_types, cast};
use keyfold::arrow::datatypes::{DataType, Field, Fields, Float64Type, Schema};
use keyfold::arrow::error::ArrowError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3_arrow::ffi::to_stream_pycapsule;

use crate::errors::{contained, exception};
use crate::import::{check_depth, schema_in};

pub fn export<'py>(
    py: Python<'py>,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, String>> + Send + 'static,
    requested: Option<Bound<'py, PyCapsule>>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let fields = requested
        .map_or(Ok(schema.fields().clone()), |requested| fields_asked_for(schema, &requested))?;
    let field = Arc::new(Field::new_struct("", fields.clone(), false));
    let mut before = 0;
    let arrays = batches.map(move |batch| {
        let array = batch.and_then(|batch| {
            contained(|| as_fields(&batch, &fields)).map_err(|error| match before {
                0 => error.to_string(),
                _ => format!("after the first {before} rows, {error}"),
            })
        });
        before += array.as_ref().map_or(0, |array| array.len());
        // The text crosses as a C string.
        array.map_err(|text| ArrowError::ExternalError(text.replace('\0', "\\0").into()))
    });
    Ok(to_stream_pycapsule(py, Box::new(ArrayIterator::new(arrays, field)), None)?)
}

/// As the protocol allows, a request that no cast can meet is left to the reader.
fn fields_asked_for(ours: &Schema, requested: &Bound<'_, PyCapsule>) -> PyResult<Fields> {
    let refuse = |class, why: String| exception(requested.py(), class, why);
    let requested = schema_in(requested)?;
    // A list of results is one level more than its column, and the schema itself another.
    check_depth(requested, MAX_DEPTH + 2).map_err(|why| refuse("ArgumentError", why))?;
    let Ok(requested) = Schema::try_from(requested) else { return Ok(ours.fields().clone()) };
    let mut can_cast = true;
    for wanted in requested.fields() {
        let field = ours.field_with_name(wanted.name()).map_err(|_| {
            let names: Vec<_> = ours.fields().iter().map(|field| field.name()).collect();
            refuse(
                "ColumnError",
                format!("no column {:?}; the answer has {names:?}", wanted.name()),
            )
        })?;
        can_cast &= can_cast_types(field.data_type(), wanted.data_type());
    }
    Ok(if can_cast { requested.fields() } else { ours.fields() }.clone())
}

fn as_fields(batch: &RecordBatch, fields: &Fields) -> keyfold::Result<ArrayRef> {
    if batch.schema_ref().fields() == fields {
        return Ok(Arc::new(StructArray::from(batch.clone())));
    }
    let column = |field: &Arc<Field>| {
        let (name, wanted) = (field.name(), field.data_type());
        let mut column = batch[name.as_str()].clone();
        // Who asks for floats, or narrower ones, asks for rounding, though not for infinities.
        if column.data_type().is_decimal() && wanted.is_floating() {
            column = cast(&cast(&column, &DataType::Utf8)?, &DataType::Float64)?;
        }
        if column.data_type().is_floating() && *wanted == DataType::Float32 {
            column = rounded(&cast(&column, &DataType::Float64)?);
        }
        // And who asks for decimals means the digits that a float prints as.
        if column.data_type().is_floating() && wanted.is_decimal() {
            let decimals = cast(&cast(&column, &DataType::Utf8)?, wanted)?;
            if cast(&cast(&decimals, &DataType::Utf8)?, column.data_type())? == column.clone() {
                return Ok(decimals);
            }
        }
        cast_exactly(name, &column, wanted)
    };
    let columns = fields.iter().map(column).collect::<keyfold::Result<_>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, batch.num_rows())?))
}

/// Rounds the floats that are in the range of `f32` to one.
fn rounded(floats: &ArrayRef) -> ArrayRef {
    let round = |float: f64| if (float as f32).is_finite() { (float as f32).into() } else { float };
    Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(round))
}
