//! Saved state as an argument.

use std::borrow::Cow;
use std::path::PathBuf;

use keyfold::__bindings::Place;
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::exception;

/// A file's path, or bytes.
pub enum Given<'a> {
    File(PathBuf),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Given<'a> {
    /// Any buffer but `bytes` is copied, since another thread could change it.
    pub fn new(state: &'a Bound<'_, PyAny>, is_file: bool) -> PyResult<Self> {
        if is_file {
            return file_path(state).map(Self::File);
        }
        if let Ok(bytes) = state.cast::<PyBytes>() {
            return Ok(Self::Bytes(bytes.as_bytes().into()));
        }
        let copy = PyBuffer::<u8>::get(state).and_then(|bytes| bytes.to_vec(state.py()));
        copy.map(|bytes| Self::Bytes(bytes.into())).map_err(|_| {
            let advice =
                "`merge` takes the bytes that `state()` gives; for a file use `merge_file`";
            exception(state.py(), "StateError", advice)
        })
    }

    pub fn place(&self) -> Place<'_> {
        match self {
            Self::File(path) => Place::File(path),
            Self::Bytes(bytes) => Place::Bytes(bytes),
        }
    }
}

pub fn file_path(path: &Bound<'_, PyAny>) -> PyResult<PathBuf> {
    path.extract().map_err(|_| {
        let advice = "this takes the path of a file; for bytes use `state()` and `merge`";
        exception(path.py(), "ArgumentError", advice)
    })
}
