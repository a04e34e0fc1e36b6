//! The aggregator, its input, and its state.

use std::path::PathBuf;
use std::sync::Mutex;

use keyfold::arrow::array::RecordBatch;
use keyfold::arrow::datatypes::SchemaRef;
use keyfold::{Error, State};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3_arrow::ffi::to_schema_pycapsule;
use pyo3_arrow::{PyRecordBatch, PySchema};

use crate::answer::Answer;
use crate::errors::{detached, exception, reading};
use crate::question::{Raised, group_by};
use crate::stream::Stream;

type Batches = Box<dyn Iterator<Item = keyfold::Result<RecordBatch>> + Send>;

/// Input that has been opened, and can be read once.
#[pyclass(frozen, module = "keyfold._native")]
pub struct Source {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

#[pymethods]
impl Source {
    #[new]
    fn new(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (schema, batches) = reading(data.py(), "InputError", || -> PyResult<(_, Batches)> {
            if data.hasattr("read_next_batch")? {
                // The C interface would turn an exception from the reader's generator into text.
                let (schema, reader) =
                    (data.getattr("schema")?.extract::<PySchema>()?, data.try_iter()?.unbind());
                let next = move |py: Python<'_>| {
                    let batch = reader
                        .bind(py)
                        .clone()
                        .next()?
                        .and_then(|batch| batch.extract::<PyRecordBatch>());
                    Some(batch.map(PyRecordBatch::into_inner).map_err(Error::custom))
                };
                Ok((
                    schema.into_inner(),
                    Box::new(std::iter::from_fn(move || Python::attach(&next))),
                ))
            } else if data.hasattr("__arrow_c_stream__")? {
                let mut stream = Stream::open(data)?;
                let schema = stream.schema.clone();
                let next = move || stream.read().map_err(Error::custom).transpose();
                Ok((schema, Box::new(std::iter::from_fn(next))))
            } else {
                let batch = data.extract::<PyRecordBatch>()?.into_inner();
                Ok((batch.schema(), Box::new(std::iter::once(Ok(batch)))))
            }
        })?;
        Ok(Self { schema, batches: Mutex::new(Some(batches)) })
    }

    fn __arrow_c_schema__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Bound<'py, pyo3::types::PyCapsule>> {
        Ok(to_schema_pycapsule(py, self.schema.as_ref())?)
    }
}

/// Takes the batches, with an empty one that can have the schema checked if there are none.
fn take_batches(source: &Source) -> (RecordBatch, Batches) {
    let batches = source.batches.lock().ok().and_then(|mut batches| batches.take());
    (
        RecordBatch::new_empty(source.schema.clone()),
        batches.unwrap_or_else(|| Box::new(std::iter::empty())),
    )
}

#[pyclass(frozen, module = "keyfold._native")]
pub struct Aggregator {
    /// Empty once it has finished.
    inner: Mutex<Option<keyfold::Aggregator>>,
    schema: SchemaRef,
    raised: Raised,
}

impl Aggregator {
    fn with_slot<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Option<keyfold::Aggregator>) -> Option<keyfold::Result<R>> + Send,
    ) -> PyResult<R> {
        let outcome = detached(py, || match self.inner.try_lock() {
            Ok(mut inner) => work(&mut inner)
                .ok_or("this aggregator has finished")
                .map_or_else(|why| Ok(Err(why)), |done| done.map(Ok)),
            Err(std::sync::TryLockError::Poisoned(_)) => Err(Error::Poisoned),
            Err(std::sync::TryLockError::WouldBlock) => {
                Ok(Err("this aggregator is in use by another call"))
            }
        });
        match self.raised.lock().ok().and_then(|mut raised| raised.take()) {
            Some(raised) => Err(raised),
            None => outcome?.map_err(|why| exception(py, "Error", why)),
        }
    }

    fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut keyfold::Aggregator) -> keyfold::Result<R> + Send,
    ) -> PyResult<R> {
        self.with_slot(py, |slot| slot.as_mut().map(work))
    }

    fn ending<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(keyfold::Aggregator) -> keyfold::Result<R> + Send,
    ) -> PyResult<R> {
        self.with_slot(py, |slot| slot.take().map(work))
    }
}

#[pymethods]
impl Aggregator {
    #[new]
    fn new(schema: &Bound<'_, PyAny>, question: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, raised) = (schema.py(), Raised::default());
        let schema = reading(py, "InputError", || schema.extract::<PySchema>())?.into_inner();
        let question = reading(py, "ArgumentError", || group_by(question, &raised))?;
        let inner = detached(py, || question.start(schema))?;
        Ok(Self { schema: inner.schema(), inner: Mutex::new(Some(inner)), raised })
    }

    fn __arrow_c_schema__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Bound<'py, pyo3::types::PyCapsule>> {
        Ok(to_schema_pycapsule(py, self.schema.as_ref())?)
    }

    /// A first batch that is refused leaves the aggregator as it was.
    fn push(&self, py: Python<'_>, source: &Source) -> PyResult<()> {
        let (empty, mut batches) = take_batches(source);
        self.with(py, |inner| {
            inner.push(&batches.next().unwrap_or(Ok(empty))?)?;
            let mut rest = batches.peekable();
            if rest.peek().is_some() { inner.push_stream(rest) } else { Ok(()) }
        })
    }

    /// For input that is the whole of a run, where nothing needs to survive a failure.
    fn push_stream(&self, py: Python<'_>, source: &Source) -> PyResult<()> {
        let (_, batches) = take_batches(source);
        self.with(py, |inner| inner.push_stream(batches))
    }

    fn finish(&self, py: Python<'_>, as_stream: bool) -> PyResult<Answer> {
        self.ending(py, |inner| match as_stream {
            true => Ok(Answer::streaming(inner.finish_stream()?, self.raised.clone())),
            false => inner.finish().map(Answer::whole),
        })
    }

    fn snapshot(&self, py: Python<'_>) -> PyResult<Answer> {
        self.with(py, |inner| inner.snapshot().map(Answer::whole))
    }

    fn state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, self.with(py, keyfold::Aggregator::state)?.as_bytes()))
    }

    fn state_partitions<'py>(
        &self,
        count: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let (py, count) = (count.py(), reading(count.py(), "ArgumentError", || count.extract())?);
        let states = self.with(py, |inner| inner.state_partitions(count))?;
        Ok(states.iter().map(|state| PyBytes::new(py, state.as_bytes())).collect())
    }

    fn state_pieces(
        &self,
        py: Python<'_>,
        count: usize,
        piece_bytes: usize,
    ) -> PyResult<StatePieces> {
        self.ending(py, |inner| inner.into_state_pieces(count, piece_bytes))
            .map(|pieces| StatePieces(Mutex::new(pieces)))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.with(py, |inner| inner.save(path))
    }

    fn merge(&self, state: &Bound<'_, PyAny>) -> PyResult<()> {
        let bytes = reading(state.py(), "StateError", || {
            pyo3::buffer::PyBuffer::<u8>::get(state)?.to_vec(state.py())
        })?;
        self.with(state.py(), |inner| inner.merge(&State::from_bytes(bytes)?))
    }

    fn merge_file(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.with(py, |inner| inner.merge_file(path))
    }
}

#[pyclass(frozen, module = "keyfold._native")]
pub struct StatePieces(Mutex<keyfold::StatePieces>);

#[pymethods]
impl StatePieces {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Option<(usize, bool, Bound<'py, PyBytes>)>> {
        let piece =
            detached(py, || self.0.lock().map_err(|_| Error::Poisoned)?.next().transpose())?;
        Ok(piece.map(|piece| {
            (piece.partition(), piece.is_spread(), PyBytes::new(py, piece.state().as_bytes()))
        }))
    }
}
