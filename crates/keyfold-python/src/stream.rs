//! Reads a stream of Arrow's C interface, without the copy that arrow-rs makes to align decimals.

#![expect(unsafe_code, reason = "arrow-rs cannot import a stream under another schema")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use keyfold::arrow::array::{RecordBatch, RecordBatchOptions, StructArray};
use keyfold::arrow::datatypes::{DataType, Schema, SchemaRef};
use keyfold::arrow::error::ArrowError;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

type Getter<T> = Option<unsafe extern "C" fn(*mut CStream, *mut T) -> c_int>;

/// `struct ArrowArrayStream`, which is live while it has `release`.
#[repr(C)]
struct CStream {
    get_schema: Getter<FFI_ArrowSchema>,
    get_next: Getter<FFI_ArrowArray>,
    get_last_error: Option<unsafe extern "C" fn(*mut CStream) -> *const c_char>,
    release: Option<unsafe extern "C" fn(*mut CStream)>,
    private_data: *mut c_void,
}

// SAFETY: the interface lets any thread use a stream, one at a time, which `&mut` ensures.
unsafe impl Send for CStream {}

impl CStream {
    /// Moves the stream out of its capsule, which is left with a released one.
    fn take(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast::<Self>().as_ptr();
        // SAFETY: a capsule of this name holds such a struct, and this is how the interface moves one.
        let stream = unsafe {
            let stream = pointer.read();
            (*pointer).release = None;
            stream
        };
        if stream.release.is_none() {
            return Err(PyValueError::new_err("the stream has been read already"));
        }
        Ok(stream)
    }

    fn get<T>(&mut self, getter: Getter<T>, mut out: T) -> Result<T, ArrowError> {
        // SAFETY: the stream is live, the callback is its own, and `out` is for it to fill.
        if getter.is_some_and(|get| unsafe { get(self, &mut out) } == 0) {
            return Ok(out);
        }
        // SAFETY: the stream is live, and its message is null or lasts until the next call.
        let message = unsafe {
            let message =
                self.get_last_error.map(|get| get(self)).filter(|message| !message.is_null());
            message.map(|message| CStr::from_ptr(message).to_string_lossy().into_owned())
        };
        Err(ArrowError::CDataInterface(message.unwrap_or_else(|| "the stream failed".to_owned())))
    }
}

impl Drop for CStream {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the stream is live, and this is its last use.
            unsafe { release(self) }
        }
    }
}

/// Batches in which decimals are raw.
pub struct Stream {
    stream: CStream,
    pub schema: SchemaRef,
    raw_schema: SchemaRef,
}

impl Stream {
    pub fn open(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut stream = CStream::take(&data.call_method0("__arrow_c_stream__")?.cast_into()?)?;
        let schema = stream.get(stream.get_schema, FFI_ArrowSchema::empty());
        let schema = schema.and_then(|schema| Schema::try_from(&schema));
        let schema = schema.map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(Self {
            stream,
            raw_schema: Arc::new(keyfold::raw_decimals(&schema)),
            schema: Arc::new(schema),
        })
    }

    pub fn read(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        let array = self.stream.get(self.stream.get_next, FFI_ArrowArray::empty())?;
        if array.is_released() {
            return Ok(None);
        }
        let data_type = DataType::Struct(self.raw_schema.fields().clone());
        // SAFETY: a stream's arrays have its schema, and raw decimals are laid out as decimals are.
        let data = unsafe { from_ffi_and_data_type(array, data_type) }?;
        let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
        let (_, columns, _) = StructArray::from(data).into_parts();
        RecordBatch::try_new_with_options(self.raw_schema.clone(), columns, &options).map(Some)
    }
}
