//! Saved state as an argument.

use std::borrow::Cow;
use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::exception;

/// Any buffer but `bytes` is copied, since another thread could change it.
pub fn state_bytes<'a>(state: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    if let Ok(bytes) = state.cast::<PyBytes>() {
        return Ok(bytes.as_bytes().into());
    }
    PyBuffer::<u8>::get(state).and_then(|bytes| bytes.to_vec(state.py())).map(Cow::from).map_err(
        |_| {
            let advice =
                "`merge` takes the bytes that `state()` gives; for a file use `merge_file`";
            exception(state.py(), "StateError", advice)
        },
    )
}

pub fn file_path(path: &Bound<'_, PyAny>) -> PyResult<PathBuf> {
    path.extract().map_err(|_| {
        let advice = "this takes the path of a file; for bytes use `state()` and `merge`";
        exception(path.py(), "ArgumentError", advice)
    })
}
