//! Saved state as an argument.

use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use crate::errors::exception;

pub fn state_bytes(state: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    PyBuffer::<u8>::get(state).and_then(|bytes| bytes.to_vec(state.py())).map_err(|_| {
        let advice = "`merge` takes the bytes that `state()` gives; for a file use `merge_file`";
        exception(state.py(), "StateError", advice)
    })
}

pub fn file_path(path: &Bound<'_, PyAny>) -> PyResult<PathBuf> {
    path.extract().map_err(|_| {
        let advice = "this takes the path of a file; for bytes use `state()` and `merge`";
        exception(path.py(), "ArgumentError", advice)
    })
}
