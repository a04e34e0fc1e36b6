//! From keyfold's errors, and from panics, to the package's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use keyfold::Error;
use pyo3::prelude::*;

/// An instance of the class of this name in `keyfold._errors`.
pub fn exception(py: Python<'_>, class: &str, message: impl ToString) -> PyErr {
    let instance = py
        .import("keyfold._errors")
        .and_then(|module| module.getattr(class)?.call1((message.to_string(),)));
    instance.map_or_else(|error| error, PyErr::from_value)
}

pub fn translate(py: Python<'_>, error: Error) -> PyErr {
    let class = match error {
        Error::Custom(inner) => match inner.downcast::<PyErr>() {
            Ok(raised) => return *raised,
            Err(other) => return exception(py, "InputError", other),
        },
        Error::UnknownColumn { ref name, place, .. } => {
            let raised = exception(py, "ColumnError", &error);
            return raised.value(py).setattr("_missing", (name, place)).err().unwrap_or(raised);
        }
        Error::DuplicateColumn { .. } => "ColumnError",
        Error::UnsupportedType { .. } => "UnsupportedTypeError",
        Error::SchemaMismatch { .. } | Error::InvalidRow { .. } => "InputError",
        Error::InvalidArgument { .. } | Error::TooLarge { .. } => "ArgumentError",
        Error::Overflow { .. } => "SumOverflowError",
        Error::InvalidState { .. } => "StateError",
        Error::MemoryLimit { .. } => "MemoryLimitError",
        Error::Io { .. } => "FileError",
        _ => "Error",
    };
    exception(py, class, error)
}

/// Runs `work`, with a panic as an error.
pub fn contained<R>(work: impl FnOnce() -> keyfold::Result<R>) -> keyfold::Result<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error::custom(format!(
            "malformed Arrow data, or a fault in keyfold: {}",
            text.unwrap_or("no detail")
        )))
    })
}

/// Runs `work` without the GIL, and raises what goes wrong.
pub fn detached<R: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> keyfold::Result<R> + Send,
) -> PyResult<R> {
    py.detach(|| contained(work)).map_err(|error| translate(py, error))
}

/// Runs `work` on the caller's arguments, and raises a failure to read them as `class`.
pub fn reading<R>(py: Python<'_>, class: &str, work: impl FnOnce() -> PyResult<R>) -> PyResult<R> {
    contained(|| Ok(work())).map_err(|error| translate(py, error))?.map_err(|error| {
        let ours = py.import("keyfold._errors").and_then(|module| module.getattr("Error"));
        if !error.is_instance_of::<pyo3::exceptions::PyException>(py)
            || ours.is_ok_and(|ours| error.is_instance(py, &ours))
        {
            return error;
        }
        let raised = exception(py, class, error.value(py));
        raised.set_cause(py, Some(error));
        raised
    })
}
