//! Input from anything that speaks Arrow's C interface.

#![expect(unsafe_code, reason = "the interface passes raw structs in capsules")]

mod column;
mod schema;
mod state;
mod stream;

use std::sync::{Arc, Mutex};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use keyfold::__bindings::{raw_field, saved_input};
use keyfold::Error;
use keyfold::arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use keyfold::arrow::buffer::BooleanBuffer;
use keyfold::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

pub use self::schema::check_depth;
use self::schema::used_fields;
pub use self::state::{Given, file_path};
use self::stream::CStream;
use crate::errors::{detached, reading};

pub type Batches = Box<dyn Iterator<Item = keyfold::Result<RecordBatch>> + Send>;

pub fn schema_in<'a>(capsule: &'a Bound<'_, PyCapsule>) -> PyResult<&'a FFI_ArrowSchema> {
    let pointer = capsule.pointer_checked(Some(c"arrow_schema"))?;
    // SAFETY: a capsule of this name holds such a struct for as long as it lives.
    let schema: &FFI_ArrowSchema = unsafe { pointer.cast().as_ref() };
    let is_live = schema.release().is_some();
    is_live
        .then_some(schema)
        .ok_or_else(|| PyValueError::new_err("the schema has been read already"))
}

/// The columns that a question reads, of input that has been opened. It can be read once.
#[pyclass(frozen, module = "keyfold._native")]
pub struct Source {
    pub schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

fn batch_of(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> keyfold::Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema, columns, &options).map_err(Error::custom)
}

/// The first row of a struct array that is null as a whole.
fn null_row(array: &FFI_ArrowArray) -> Option<usize> {
    let validity =
        (array.null_count_opt() != Some(0) && array.num_buffers() > 0).then(|| array.buffer(0));
    let validity = validity.filter(|bits| !bits.is_null())?;
    // SAFETY: a struct array's one buffer has a bit for each row up to its end.
    let bits =
        unsafe { std::slice::from_raw_parts(validity, (array.offset() + array.len()).div_ceil(8)) };
    BooleanBuffer::from_bits(bits, array.offset(), array.len())
        .iter()
        .position(|is_valid| !is_valid)
}

impl Source {
    /// `arrays` are of that schema.
    fn of(
        py: Python<'_>,
        schema: &FFI_ArrowSchema,
        used: &[String],
        arrays: impl Iterator<Item = keyfold::Result<FFI_ArrowArray>> + Send + 'static,
    ) -> PyResult<Self> {
        let (places, fields): (Vec<_>, Vec<_>) = used_fields(py, schema, used)?.into_iter().unzip();
        let raw = Arc::new(Schema::new(fields.iter().map(raw_field).collect::<Vec<_>>()));
        let mut before = 0;
        let batches = arrays.map(move |array| {
            let array = Arc::new(array?);
            if let Some(row) = null_row(&array) {
                return Err(Error::custom(format!(
                    "row {} is null as a whole; drop such rows",
                    before + row
                )));
            }
            before += array.len();
            // SAFETY: the array has the schema, and raw decimals are laid out as decimals are.
            let import = |(&place, field): (_, &Arc<Field>)| unsafe {
                column::import(&array, place, field.data_type())
            };
            let columns = places.iter().zip(raw.fields()).map(import).collect::<Result<_, _>>();
            batch_of(raw.clone(), columns.map_err(Error::custom)?, array.len())
        });
        Ok(Self {
            schema: Arc::new(Schema::new(fields)),
            batches: Mutex::new(Some(Box::new(batches))),
        })
    }

    pub fn empty(schema: SchemaRef) -> Self {
        Self { schema, batches: Mutex::new(None) }
    }

    /// Takes the batches, with an empty one that can have the schema checked if there are none.
    pub fn batches(&self) -> Batches {
        let mut batches = self.batches.lock().ok().and_then(|mut batches| batches.take());
        let mut schema = Some(self.schema.clone());
        Box::new(std::iter::from_fn(move || {
            let (next, schema) = (batches.as_mut().and_then(Iterator::next), schema.take());
            batches.take_if(|_| next.is_none());
            next.or_else(|| schema.map(|schema| Ok(RecordBatch::new_empty(schema))))
        }))
    }
}

#[pymethods]
impl Source {
    #[new]
    fn new(data: &Bound<'_, PyAny>, used: Vec<String>) -> PyResult<Self> {
        let py = data.py();
        reading(py, "InputError", || {
            if data.hasattr("__arrow_c_stream__")? {
                let mut stream =
                    CStream::take(&data.call_method0("__arrow_c_stream__")?.cast_into()?)?;
                // The producer may wait for threads that need the GIL.
                let schema = py
                    .detach(|| stream.schema())
                    .map_err(|error| PyValueError::new_err(error.to_string()))?;
                let arrays = std::iter::from_fn(move || {
                    stream.next_array().map_err(Error::custom).transpose()
                });
                return Self::of(py, &schema, &used, arrays);
            }
            let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
                data.call_method0("__arrow_c_array__")?.extract()?;
            let pointer = array.pointer_checked(Some(c"arrow_array"))?;
            // SAFETY: a capsule of this name holds such a struct, and is left with a released one.
            let array = unsafe { FFI_ArrowArray::from_raw(pointer.cast().as_ptr()) };
            let array = (!array.is_released())
                .then_some(array)
                .ok_or(Error::custom("the array has been read already"));
            Self::of(py, schema_in(&schema)?, &used, std::iter::once(array))
        })
    }

    #[staticmethod]
    fn of_schema(schema: &Bound<'_, PyAny>, used: Vec<String>) -> PyResult<Self> {
        reading(schema.py(), "InputError", || {
            let capsule = schema.call_method0("__arrow_c_schema__")?.cast_into()?;
            Self::of(schema.py(), schema_in(&capsule)?, &used, std::iter::empty())
        })
    }

    /// The columns that some state was made from.
    #[staticmethod]
    fn of_state(state: &Bound<'_, PyAny>, is_file: bool) -> PyResult<Self> {
        let given = Given::new(state, is_file)?;
        detached(state.py(), || saved_input(given.place())).map(Self::empty)
    }

    fn null_columns(&self) -> Vec<String> {
        let untyped = self.schema.fields().iter().filter(|field| field.data_type().is_null());
        untyped.map(|field| field.name().clone()).collect()
    }

    /// A source of null columns, for when only a count of rows or the names of the columns are
    /// needed.
    #[staticmethod]
    fn of_nulls(names: Vec<String>, rows: usize) -> Self {
        let columns = vec![Arc::new(NullArray::new(rows)) as ArrayRef; names.len()];
        let fields: Vec<_> =
            names.into_iter().map(|name| Field::new(name, DataType::Null, true)).collect();
        let schema = Arc::new(Schema::new(fields));
        let batch = batch_of(schema.clone(), columns, rows);
        Self { schema, batches: Mutex::new(Some(Box::new(std::iter::once(batch)))) }
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        crate::export::schema_capsule(py, &self.schema)
    }
}
