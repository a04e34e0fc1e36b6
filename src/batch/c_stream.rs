//! Batches to and from any other version of Arrow, through its C stream interface.

#![expect(unsafe_code, reason = "two versions' structs have one layout, and are two types")]

use std::any::type_name;
use std::mem::{ManuallyDrop, transmute_copy};

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};

use super::answer::{Answer, AnswerStream};
use crate::column::printable;
use crate::error::{Error, Result};

/// Moves a C stream from one version's type into another's.
///
/// # Safety
/// Both must be an `FFI_ArrowArrayStream`. Their names catch a mistake, but Rust does not promise
/// that no other type has that name.
unsafe fn recast<From: 'static, To: 'static>(stream: From) -> Result<To> {
    let ours = (type_name::<FFI_ArrowArrayStream>(), size_of::<FFI_ArrowArrayStream>());
    let given = [(type_name::<From>(), size_of::<From>()), (type_name::<To>(), size_of::<To>())];
    if let Some((other, _)) = given.into_iter().find(|given| *given != ours) {
        return Err(Error::argument(format!(
            "{other} is not the FFI_ArrowArrayStream of a version of Arrow"
        )));
    }
    // SAFETY: the caller says that both are the `repr(C)` struct whose layout and meaning Arrow's
    // specification fixes. It may be moved bit for bit, and only the copy is released.
    Ok(unsafe { transmute_copy(&ManuallyDrop::new(stream)) })
}

/// Reads the `FFI_ArrowArrayStream` of any version of Arrow, with no copy of its data, for
/// [`run_reader`](crate::GroupBy::run_reader). `docs/other-arrow.md` has an example.
///
/// # Errors
/// If `stream` is of another type, has been read already, or cannot give its schema.
///
/// # Safety
/// If `S` has the name `FFI_ArrowArrayStream`, it must be that struct of some version of arrow-rs.
pub unsafe fn from_c_stream<S: 'static>(stream: S) -> Result<impl RecordBatchReader + Send> {
    // SAFETY: the caller vouches for its type, and the other is our own.
    Ok(RecordBatchStreamReader::try_new(unsafe { recast(stream) }?)?)
}

fn c_stream(
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> FFI_ArrowArrayStream {
    // An error crosses as a C string, which has no place for a NUL.
    let as_text = |error: Error| ArrowError::ExternalError(printable(&error.to_string()).into());
    let batches = batches.map(move |batch| batch.map_err(as_text));
    FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)))
}

impl Answer {
    /// Its batches as the `FFI_ArrowArrayStream` of any version of Arrow, with no copy.
    ///
    /// # Errors
    /// If `S` is another type.
    ///
    /// # Safety
    /// If `S` has the name `FFI_ArrowArrayStream`, it must be that struct of some version of arrow-rs.
    pub unsafe fn into_c_stream<S: 'static>(self) -> Result<S> {
        // SAFETY: the caller vouches for its type, and the other is our own.
        unsafe { recast(c_stream(self.schema(), self.into_batches().into_iter().map(Ok))) }
    }
}

impl AnswerStream {
    /// As [`Answer::into_c_stream`]. An error of the run reaches its reader as text.
    ///
    /// # Safety
    /// If `S` has the name `FFI_ArrowArrayStream`, it must be that struct of some version of arrow-rs.
    pub unsafe fn into_c_stream<S: 'static>(self) -> Result<S> {
        // SAFETY: the caller vouches for its type, and the other is our own.
        unsafe { recast(c_stream(self.schema(), self.map(|batch| Ok(batch?)))) }
    }
}
