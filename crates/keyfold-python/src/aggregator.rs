//! The aggregator, its input, and its state.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use keyfold::__bindings::{
    distrust_text, input_of, keep_input, merge_saved, push_lent, share_work, start_for_one_run,
};
use keyfold::arrow::array::RecordBatch;
use keyfold::arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use keyfold::{Error, State, StatePiece};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyIterator};
use pyo3::{PyTraverseError, PyVisit};

use crate::answer::Answer;
use crate::bytes::{Part, to_python};
use crate::errors::{detached, exception, reading};
use crate::export::schema_capsule;
use crate::gate::{Caller, Gate, Line};
use crate::import::{Given, Source, file_path};
use crate::options::group_by;
use crate::record::plain_question;

/// The batches of each `Source` that a Python iterator gives. Its exceptions are raised as they are.
fn batches_of(sources: Py<PyIterator>) -> impl Iterator<Item = keyfold::Result<RecordBatch>> {
    let next = move |py: Python<'_>| {
        let source = sources.bind(py).clone().next()?;
        let batches = source.and_then(|source| Ok(source.cast::<Source>()?.get().batches()));
        Some(batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(Error::custom(error))))))
    };
    std::iter::from_fn(move || Python::attach(&next)).flatten()
}

#[pyclass(frozen, module = "keyfold._native")]
pub struct Aggregator {
    /// The library's aggregator, until it has finished.
    gate: Gate<Option<keyfold::Aggregator>>,
    /// The answer's schema, as of the last call.
    schema: Mutex<SchemaRef>,
    /// The dropped rows that had not been taken when it finished. Locked only inside the gate.
    last_dropped: Mutex<Option<keyfold::Answer>>,
}

impl Aggregator {
    fn with_slot<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Option<keyfold::Aggregator>) -> Option<keyfold::Result<R>> + Send,
    ) -> PyResult<R> {
        let outcome = self.gate.enter(py, Caller::Python, |slot| {
            let outcome = work(slot).transpose();
            slot.iter().for_each(|inner| *self.schema() = inner.schema());
            outcome
        })?;
        outcome.ok_or_else(|| exception(py, "Error", "this aggregator has finished"))
    }

    pub fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut keyfold::Aggregator) -> keyfold::Result<R> + Send,
    ) -> PyResult<R> {
        self.with_slot(py, |slot| slot.as_mut().map(work))
    }

    fn as_bytes<'py>(
        &self,
        py: Python<'py>,
        states: &[State],
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let bytes = states.iter().map(|state| state.as_bytes().len()).sum();
        to_python(py, states, |parts| {
            self.with(py, |inner| share_work(inner, bytes, parts, Part::copy))
        })
    }

    fn ending<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(keyfold::Aggregator) -> keyfold::Result<R> + Send,
    ) -> PyResult<R> {
        self.with_slot(py, |slot| slot.take().map(work))
    }

    fn schema(&self) -> MutexGuard<'_, SchemaRef> {
        self.schema.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn last_dropped(&self) -> MutexGuard<'_, Option<keyfold::Answer>> {
        self.last_dropped.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Aggregator {
    #[new]
    fn new(
        source: &Source,
        question: Bound<'_, PyAny>,
        is_inferred: bool,
        is_saved: bool,
    ) -> PyResult<Self> {
        let (py, line) = (question.py(), Line::default());
        let built = reading(py, "ArgumentError", || group_by(&question, &line))?;
        let mut inner = detached(py, || match (is_saved, is_inferred) {
            (false, _) => start_for_one_run(&built, &source.schema, is_inferred),
            (true, true) => built.start_inferred(source.schema.clone()),
            (true, false) => built.start(source.schema.clone()),
        })?;
        distrust_text(&mut inner);
        let (schema, gate) = (inner.schema(), Gate::new(Some(inner), line, question.unbind()));
        Ok(Self { gate, schema: schema.into(), last_dropped: Mutex::default() })
    }

    /// Merges saved states. Each comes with whether it is the path of a file.
    #[staticmethod]
    fn load(states: Vec<(Bound<'_, PyAny>, bool)>, question: Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, line) = (question.py(), Line::default());
        let built = reading(py, "ArgumentError", || group_by(&question, &line))?;
        let given = states.iter().map(|(state, is_file)| Given::new(state, *is_file));
        let given = given.collect::<PyResult<Vec<_>>>()?;
        let gate = Gate::new(None, line, question.unbind());
        let schema = gate.enter(py, Caller::Python, |slot| {
            let inner = slot.insert(built.load(given.iter().map(Given::place))?);
            distrust_text(inner);
            Ok(inner.schema())
        })?;
        Ok(Self { gate, schema: schema.into(), last_dropped: Mutex::default() })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.gate.question)
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = self.schema().clone();
        schema_capsule(py, &schema)
    }

    /// Pushes some tables. If the input `is_whole`, a refusal changes nothing. Of a stream, that
    /// holds only for the first batch.
    fn push(&self, py: Python<'_>, sources: Py<PyIterator>, is_whole: bool) -> PyResult<()> {
        self.with(py, |inner| {
            let mut batches = batches_of(sources);
            let mut first = Vec::new();
            while (is_whole || first.last().is_none_or(|last: &RecordBatch| last.num_rows() == 0))
                && let Some(batch) = batches.next()
            {
                first.push(batch?);
            }
            inner.push_all(&first)?;
            if is_whole { Ok(()) } else { push_lent(inner, batches) }
        })
    }

    /// Pushes all the input of a run, in which nothing needs to survive a failure.
    #[pyo3(signature = (sources, is_whole = false))]
    fn push_stream(&self, py: Python<'_>, sources: Py<PyIterator>, is_whole: bool) -> PyResult<()> {
        self.with(py, |inner| {
            if !is_whole {
                return push_lent(inner, batches_of(sources));
            }
            keep_input(inner);
            inner.push_stream(batches_of(sources))
        })
    }

    fn finish(&self, py: Python<'_>, as_stream: bool) -> PyResult<Answer> {
        if !as_stream {
            return self.ending(py, |mut inner| {
                // They are set aside first, so that they outlast a failure to finish too.
                *self.last_dropped() = inner.take_dropped().ok();
                inner.finish().map(Answer::whole)
            });
        }
        Ok(Answer::streaming(py, self.ending(py, keyfold::Aggregator::finish_stream)?, &self.gate))
    }

    fn snapshot(&self, py: Python<'_>) -> PyResult<Answer> {
        self.with(py, |inner| inner.snapshot().map(Answer::whole))
    }

    fn state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(self.as_bytes(py, &[self.with(py, keyfold::Aggregator::state)?])?.remove(0))
    }

    fn state_partitions<'py>(
        &self,
        count: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let (py, count) = (count.py(), reading(count.py(), "ArgumentError", || count.extract())?);
        self.as_bytes(py, &self.with(py, |inner| inner.state_partitions(count))?)
    }

    fn state_pieces(
        &self,
        py: Python<'_>,
        count: usize,
        piece_bytes: usize,
    ) -> PyResult<StatePieces> {
        self.ending(py, |inner| inner.into_state_pieces(count, piece_bytes))
            .map(|pieces| StatePieces(self.gate.passed_on(py, Box::new(pieces) as _)))
    }

    fn save(&self, path: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, path) = (path.py(), file_path(path)?);
        self.with(py, |inner| inner.save(path))
    }

    fn merge(&self, state: &Bound<'_, PyAny>, is_file: bool) -> PyResult<()> {
        let given = Given::new(state, is_file)?;
        self.with(state.py(), |inner| merge_saved(inner, given.place()))
    }

    fn ask(&self, question: &Bound<'_, PyAny>, as_stream: bool) -> PyResult<Answer> {
        let py = question.py();
        let asked = reading(py, "ArgumentError", || plain_question(question))?;
        if !as_stream {
            return self.with(py, |inner| inner.ask(&asked).map(Answer::whole));
        }
        Ok(Answer::streaming(py, self.with(py, |inner| inner.ask_stream(&asked))?, &self.gate))
    }

    fn advance(&self, py: Python<'_>, watermark: i64) -> PyResult<Answer> {
        self.with(py, |inner| inner.advance(watermark).map(Answer::whole))
    }

    fn advance_with_delay(
        &self,
        py: Python<'_>,
        seconds: u64,
        nanoseconds: u32,
    ) -> PyResult<Answer> {
        let delay = Duration::new(seconds, nanoseconds);
        self.with(py, |inner| inner.advance_with_delay(delay).map(Answer::whole))
    }

    fn take_dropped(&self, py: Python<'_>) -> PyResult<Answer> {
        let take = |slot: &mut Option<keyfold::Aggregator>| match slot {
            Some(inner) => Some(inner.take_dropped()),
            None => self.last_dropped().take().map(Ok),
        };
        self.with_slot(py, take).map(Answer::whole)
    }

    /// The watermark and the latest time, and the dropped rows, missed windows and rows ahead.
    fn marks(&self, py: Python<'_>) -> PyResult<([Option<i64>; 2], [u64; 3])> {
        self.with(py, |inner| {
            let counts = [inner.dropped_rows(), inner.missed_windows(), inner.rows_ahead()];
            Ok(([inner.watermark(), inner.latest_time()], counts))
        })
    }

    /// How a stream's times count: the nanoseconds in a tick, their zone, and whether they are
    /// dates.
    fn clock(&self) -> Option<(i64, Option<String>, bool)> {
        Some(match self.schema().field_with_name("window_start").ok()?.data_type() {
            DataType::Timestamp(unit, zone) => {
                let units = [
                    TimeUnit::Nanosecond,
                    TimeUnit::Microsecond,
                    TimeUnit::Millisecond,
                    TimeUnit::Second,
                ];
                (
                    1000_i64.pow(units.iter().position(|each| each == unit)? as u32),
                    zone.as_deref().map(str::to_owned),
                    false,
                )
            }
            DataType::Date32 => (86_400_000_000_000, None, true),
            _ => (1_000_000, None, true),
        })
    }

    /// The columns that it reads.
    fn input(&self, py: Python<'_>) -> PyResult<Source> {
        self.with(py, |inner| Ok(Source::empty(input_of(inner))))
    }

    fn summary(&self, py: Python<'_>) -> PyResult<String> {
        self.with_slot(py, |slot| {
            Some(Ok(slot.as_ref().map_or("finished".to_owned(), ToString::to_string)))
        })
    }
}

#[pyclass(frozen, module = "keyfold._native")]
pub struct StatePieces(Gate<Box<dyn Iterator<Item = keyfold::Result<StatePiece>> + Send>>);

#[pymethods]
impl StatePieces {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Option<(usize, bool, Bound<'py, PyBytes>)>> {
        let piece = self.0.enter(py, Caller::Python, |pieces| pieces.next().transpose())?;
        Ok(piece.map(|piece| {
            (piece.partition(), piece.is_spread(), PyBytes::new(py, piece.state().as_bytes()))
        }))
    }
}
