//! The extension module behind keyfold's Python package. The package's own files are its API.

#![expect(missing_debug_implementations, reason = "no Rust code uses these types")]

mod aggregator;
mod allocator;
mod answer;
mod bytes;
mod errors;
mod export;
mod gate;
mod import;
mod options;
mod record;
mod store;

/// For `benches/cores.py`: the work, span and caller's seconds of a call, and its barriers.
#[cfg(feature = "projection")]
#[pyo3::pyfunction]
fn project(call: &pyo3::Bound<'_, pyo3::PyAny>) -> pyo3::PyResult<(f64, f64, f64, u64)> {
    let (outcome, run) = keyfold::__bindings::project(|| pyo3::types::PyAnyMethods::call0(call));
    outcome.map(|_| {
        (run.work.as_secs_f64(), run.span.as_secs_f64(), run.caller.as_secs_f64(), run.barriers)
    })
}

// The locks of `gate.rs` rely on the GIL.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    use super::aggregator::{Aggregator, StatePieces};
    #[pymodule_export]
    use super::answer::Answer;
    #[pymodule_export]
    use super::import::Source;
    #[cfg(feature = "projection")]
    #[pymodule_export]
    use super::project;
    #[pymodule_export]
    use super::record::{pushdown, question_json, saved_json, whole_json};
    #[pymodule_export]
    use super::store::Store;
}
