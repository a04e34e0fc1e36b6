//! Reads how a question is to be run: its threads, memory, progress, source and hot keys.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use keyfold::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::allocator::Frugal;
use crate::gate::Line;
use crate::record::plain_question;

/// An option, with its name in the error if it has the wrong type.
fn get<'py, T: FromPyObjectOwned<'py>>(question: &Bound<'py, PyAny>, name: &str) -> PyResult<T> {
    let expected = match name {
        "memory_limit" => "a whole number of bytes, or text such as \"512MiB\"",
        "hot_keys" => "a whole number, or a dict or function from a key to one",
        "spill_dir" => "the path of a folder",
        _ => "a whole number that is not negative",
    };
    let value = question.getattr(name)?;
    value.extract().map_err(|_: T::Error| {
        let found = format!("{value:?}");
        PyValueError::new_err(format!(
            "`{name}` is not valid: it must be {expected}, not {found:.80}"
        ))
    })
}

fn python_value(py: Python<'_>, value: &Value) -> PyResult<Py<PyAny>> {
    match value {
        Value::Bool(value) => value.into_py_any(py),
        Value::Int(value) => value.into_py_any(py),
        Value::Float(value) => value.into_py_any(py),
        Value::String(value) => value.into_py_any(py),
        Value::Bytes(value) => PyBytes::new(py, value).into_py_any(py),
        Value::Timestamp(time) => time.millis().into_py_any(py),
        Value::Decimal(digits, scale) => py
            .import("decimal")?
            .call_method1("Decimal", (format!("{digits}e{}", -i32::from(*scale)),))?
            .into_py_any(py),
        Value::List(items) => python_tuple(py, items.iter()),
        Value::Map(entries) => {
            let pairs =
                entries.iter().map(|(key, value)| python_tuple(py, [key, value].into_iter()));
            PyTuple::new(py, pairs.collect::<PyResult<Vec<_>>>()?)?.into_py_any(py)
        }
        Value::Row(row) => python_tuple(py, row.iter().map(|(_, value)| value)),
        _ => Ok(py.None()),
    }
}

fn python_tuple<'a>(
    py: Python<'_>,
    values: impl Iterator<Item = &'a Value>,
) -> PyResult<Py<PyAny>> {
    PyTuple::new(py, values.map(|value| python_value(py, value)).collect::<PyResult<Vec<_>>>()?)?
        .into_py_any(py)
}

/// The pool that was used last, if this process made it. A forked child has none of its threads.
fn pool(threads: usize) -> Option<Arc<ThreadPool>> {
    static LAST: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut last = LAST.lock().ok()?;
    std::mem::forget(last.take_if(|(process, _)| *process != std::process::id()));
    if last.as_ref().is_none_or(|(_, pool)| pool.current_num_threads() != threads) {
        *last = Some((
            std::process::id(),
            Arc::new(ThreadPoolBuilder::new().num_threads(threads).build().ok()?),
        ));
    }
    last.as_ref().map(|(_, pool)| pool.clone())
}

const FEW_THREADS: usize = 8;

pub fn options(question: &Bound<'_, PyAny>, line: Line) -> PyResult<RunOptions> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = get::<Option<usize>>(question, "threads")?.unwrap_or(cores);
    let limit = get::<Option<usize>>(question, "memory_limit")?;
    let is_scarce = keyfold::__bindings::is_scarce(limit);
    // A run with little memory starts only the threads that it can feed, and their memory ends with it.
    let is_shared = (2..=cores).contains(&threads) && (!is_scarce || threads <= FEW_THREADS);
    let mut options = match is_shared.then(|| pool(threads)).flatten() {
        Some(pool) => RunOptions::new().with_thread_pool(pool),
        None => RunOptions::new().with_threads(threads),
    };
    options = limit.into_iter().fold(options, RunOptions::with_memory_limit);
    options = get::<Option<PathBuf>>(question, "spill_dir")?
        .into_iter()
        .fold(options, RunOptions::with_spill_dir);
    let frugal = is_scarce.then(Frugal::new);
    Ok(options.with_progress(move |rows| {
        // This lives as long as the run does.
        let _frugal = &frugal;
        let told =
            line.call(|question| match question.getattr(intern!(question.py(), "progress"))? {
                progress if progress.is_none() => Ok(()),
                progress => progress.call1((rows,)).map(drop),
            });
        told.map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }))
}

pub fn group_by(question: &Bound<'_, PyAny>, line: &Line) -> PyResult<GroupBy> {
    let built = plain_question(question)?
        .with_source(get(question, "source")?)
        .with_options(options(question, line.clone())?);
    let hot_keys = question.getattr("hot_keys")?;
    if !hot_keys.is_callable() {
        return Ok(built.with_hot_keys(get::<Option<i64>>(question, "hot_keys")?.unwrap_or(0)));
    }
    let line = line.clone();
    Ok(built.with_hot_keys(move |key: &Row| {
        let ask = |question: &Bound<'_, PyAny>| {
            let (py, mut values) = (question.py(), key.iter().map(|(_, value)| value));
            let key = if values.len() == 1 {
                python_value(py, values.next().unwrap_or(&Value::Null))
            } else {
                python_tuple(py, values)
            };
            question.call_method1("hot_keys", (key?,))?.extract::<i64>()
        };
        line.call(ask).unwrap_or(0)
    }))
}
