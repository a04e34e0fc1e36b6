//! A stream of Arrow's C interface, whose schema and arrays are left as they come.

#![expect(unsafe_code, reason = "arrow-rs imports only whole batches from a stream")]

use std::ffi::{CStr, c_char, c_int, c_void};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use keyfold::arrow::error::ArrowError;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

type Getter<T> = Option<unsafe extern "C" fn(*mut CStream, *mut T) -> c_int>;

/// `struct ArrowArrayStream`, which is live while it has `release`.
#[repr(C)]
pub struct CStream {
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
    pub fn take(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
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

    pub fn schema(&mut self) -> Result<FFI_ArrowSchema, ArrowError> {
        self.get(self.get_schema, FFI_ArrowSchema::empty())
    }

    pub fn next_array(&mut self) -> Result<Option<FFI_ArrowArray>, ArrowError> {
        Ok(Some(self.get(self.get_next, FFI_ArrowArray::empty())?)
            .filter(|array| !array.is_released()))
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
