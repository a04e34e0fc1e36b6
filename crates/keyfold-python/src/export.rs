//! An answer as a stream of Arrow's C interface, in the schema that its reader asks for.

use std::sync::Arc;

use keyfold::__bindings::{MAX_DEPTH, cast_exactly};
use keyfold::arrow::array::{
    ArrayRef, AsArray, RecordBatch, RecordBatchIterator, RecordBatchOptions,
};
use keyfold::arrow::compute::{can_cast_types, cast};
use keyfold::arrow::datatypes::{DataType, Field, Fields, Float64Type, Schema, SchemaRef};
use keyfold::arrow::error::ArrowError;
use keyfold::arrow::ffi::FFI_ArrowSchema;
use keyfold::arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{contained, exception};
use crate::import::{check_depth, schema_in};

pub fn schema_capsule<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    let exported =
        FFI_ArrowSchema::try_from(schema).map_err(|error| exception(py, "Error", error))?;
    PyCapsule::new_with_value(py, exported, c"arrow_schema")
}

pub fn export<'py>(
    py: Python<'py>,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, String>> + Send + 'static,
    requested: Option<Bound<'py, PyCapsule>>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let fields = requested
        .map_or(Ok(schema.fields().clone()), |requested| fields_asked_for(schema, &requested))?;
    let schema = Arc::new(Schema::new(fields));
    let (wanted, mut before) = (schema.clone(), 0);
    let batches = batches.map(move |batch| {
        let batch = batch.and_then(|batch| {
            contained(|| in_schema(&batch, &wanted)).map_err(|error| match before {
                0 => error.to_string(),
                _ => format!("after the first {before} rows, {error}"),
            })
        });
        before += batch.as_ref().map_or(0, RecordBatch::num_rows);
        // The text crosses as a C string.
        batch.map_err(|text| ArrowError::ExternalError(text.replace('\0', "\\0").into()))
    });
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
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
        // Our Arrow is built without the rules of zones, which gaining or losing one needs.
        let is_zoned = |field: &Field| matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
        can_cast &= can_cast_types(field.data_type(), wanted.data_type())
            && is_zoned(field) == is_zoned(wanted);
    }
    Ok(if can_cast { requested.fields() } else { ours.fields() }.clone())
}

fn in_schema(batch: &RecordBatch, schema: &SchemaRef) -> keyfold::Result<RecordBatch> {
    let fields = schema.fields();
    if batch.schema_ref().fields() == fields {
        return Ok(batch.clone());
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
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &rows)?)
}

/// Rounds the floats that are in the range of `f32` to one.
fn rounded(floats: &ArrayRef) -> ArrayRef {
    let round = |float: f64| if (float as f32).is_finite() { (float as f32).into() } else { float };
    Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(round))
}
