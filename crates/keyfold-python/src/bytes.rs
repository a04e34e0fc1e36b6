//! State as Python's `bytes`. One thread would take as long to copy it as all took to make it.

#![expect(unsafe_code, reason = "PyO3 fills new bytes only on the calling thread")]

use std::mem::MaybeUninit;

use keyfold::State;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

const PART_BYTES: usize = 1 << 20;

/// Some bytes, and where they go.
pub struct Part<'a>(&'a [u8], &'a mut [MaybeUninit<u8>]);

impl Part<'_> {
    pub fn copy(self) {
        self.1.write_copy_of_slice(self.0);
    }
}

/// Copies states into Python `bytes`. Unless it fails, `share` must [copy](Part::copy) every part.
pub fn to_python<'py>(
    py: Python<'py>,
    states: &[State],
    share: impl FnOnce(Vec<Part<'_>>) -> PyResult<()>,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let (mut all, mut parts) = (Vec::new(), Vec::new());
    for from in states.iter().map(State::as_bytes) {
        // SAFETY: with no pointer this makes bytes of that length, which are ours to fill until
        // Python sees them. They live in `all` for longer than the parts.
        let (bytes, to) = unsafe {
            let new =
                ffi::PyBytes_FromStringAndSize(std::ptr::null(), from.len() as ffi::Py_ssize_t);
            let bytes = Bound::from_owned_ptr_or_err(py, new)?.cast_into_unchecked();
            (bytes, std::slice::from_raw_parts_mut(ffi::PyBytes_AsString(new).cast(), from.len()))
        };
        all.push(bytes);
        parts.extend(
            from.chunks(PART_BYTES).zip(to.chunks_mut(PART_BYTES)).map(|(from, to)| Part(from, to)),
        );
    }
    share(parts).map(|()| all)
}
