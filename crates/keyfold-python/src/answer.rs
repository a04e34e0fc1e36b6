//! The answer, whole or as a stream that can be read once.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use keyfold::__bindings::{printable, shown_cells, type_text};
use keyfold::arrow::array::RecordBatch;
use keyfold::arrow::datatypes::{Field, SchemaRef};
use keyfold::{AnswerStream, Error, Report};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{PyTraverseError, PyVisit};

use crate::errors::detached;
use crate::export::{export, schema_capsule};
use crate::gate::{Caller, Gate, from_outside};

const READ_ONCE: &str = "an answer under a memory limit is a stream, and it has been read";

struct Stream {
    /// The unread part of the answer, until it has been collected.
    rest: Option<AnswerStream>,
    is_begun: bool,
}

#[pyclass(frozen, module = "keyfold._native")]
pub struct Answer {
    schema: SchemaRef,
    whole: OnceLock<keyfold::Answer>,
    stream: Option<Gate<Stream>>,
    /// The run's report as of the last batch, so that it can be read while the next is made. Locked
    /// under the GIL.
    report: Mutex<Report>,
}

impl Answer {
    pub fn whole(answer: keyfold::Answer) -> Self {
        Self {
            schema: answer.schema(),
            report: answer.report().clone().into(),
            whole: answer.into(),
            stream: None,
        }
    }

    pub fn streaming<T: Send>(py: Python<'_>, rest: AnswerStream, origin: &Gate<T>) -> Self {
        Self {
            schema: rest.schema(),
            report: rest.report().into(),
            whole: OnceLock::new(),
            stream: Some(origin.passed_on(py, Stream { rest: Some(rest), is_begun: false })),
        }
    }

    /// Reads a stream that has not been begun into memory.
    fn collected(&self, py: Python<'_>) -> PyResult<&keyfold::Answer> {
        if let (None, Some(gate)) = (self.whole.get(), &self.stream) {
            gate.enter(py, Caller::Python, |stream| {
                if stream.is_begun {
                    return Err(Error::custom(READ_ONCE));
                }
                let answer = stream.rest.take().map(AnswerStream::into_answer).transpose()?;
                answer.into_iter().for_each(|answer| _ = self.whole.set(answer));
                Ok(())
            })?;
        }
        self.whole.get().ok_or_else(|| crate::errors::translate(py, Error::Poisoned))
    }

    /// Of a stream's readers, the first to ask for a batch gets them all, as some open a stream just
    /// for its schema.
    fn batch(
        &self,
        py: Python<'_>,
        gate: &Gate<Stream>,
        number: usize,
    ) -> PyResult<Option<RecordBatch>> {
        let (batch, report) = gate.enter(py, Caller::Reader, |stream| match &mut stream.rest {
            None => {
                Ok((self.whole.get().ok_or(Error::Poisoned)?.batches().get(number).cloned(), None))
            }
            Some(_) if stream.is_begun && number == 0 => Err(Error::custom(READ_ONCE)),
            Some(rest) => {
                stream.is_begun = true;
                Ok((rest.next().transpose().map_err(Error::from)?, Some(rest.report())))
            }
        })?;
        report.into_iter().for_each(|report| {
            *self.report.lock().unwrap_or_else(PoisonError::into_inner) = report
        });
        Ok(batch)
    }
}

/// One reader's way through an answer that is a stream.
struct Reader {
    /// Taken when it is dropped, which needs the GIL.
    answer: Option<Py<Answer>>,
    read: usize,
    /// The error that ended this reader. It is given again, so that the end is not taken for that
    /// of a whole answer.
    failure: Option<String>,
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, String>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(failure) = &self.failure {
            return Some(Err(failure.clone()));
        }
        let answer = self.answer.as_ref()?.get();
        let gate = answer.stream.as_ref()?;
        let next =
            from_outside(|py| answer.batch(py, gate, self.read).map_err(|error| error.to_string()));
        self.read += 1;
        let next = next.unwrap_or_else(|| Err("Python has shut down".to_owned()));
        next.inspect_err(|failure| self.failure = Some(failure.clone())).transpose()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        from_outside(|_| drop(self.answer.take()));
    }
}

#[pymethods]
impl Answer {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.stream.as_ref().map(|gate| &gate.question))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, &self.schema)
    }

    fn stream<'py>(
        this: Bound<'py, Self>,
        requested: Option<Bound<'py, PyCapsule>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let (py, answer) = (this.py(), this.get());
        match answer.whole.get() {
            Some(whole) => export(
                py,
                &answer.schema,
                Vec::from(whole.batches()).into_iter().map(Ok),
                requested,
            ),
            None => {
                let reader = Reader { answer: Some(this.clone().unbind()), read: 0, failure: None };
                export(py, &answer.schema, reader, requested)
            }
        }
    }

    fn num_rows(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.collected(py)?.num_rows())
    }

    /// The table, or `None` for a stream, which printing should not use up.
    fn table(&self, py: Python<'_>) -> PyResult<Option<String>> {
        detached(py, || Ok(self.whole.get().map(ToString::to_string)))
    }

    #[getter]
    fn is_whole(&self) -> bool {
        self.whole.get().is_some()
    }

    /// Each column's name and type as they are shown, and whether it holds numbers.
    fn column_types(&self) -> Vec<(String, String, bool)> {
        let shown = |field: &Arc<Field>| {
            let data_type = field.data_type();
            (printable(field.name()), printable(&type_text(data_type)), data_type.is_numeric())
        };
        self.schema.fields().iter().map(shown).collect()
    }

    /// Some rows as text, a column at a time.
    fn cells(&self, py: Python<'_>, start: usize, stop: usize) -> PyResult<Vec<Vec<String>>> {
        let whole = self.collected(py)?;
        detached(py, || shown_cells(whole, start..stop))
    }

    #[getter]
    fn column_names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    /// The arguments of the package's `Report`.
    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let so_far = || self.report.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let report = self.whole.get().map_or_else(so_far, |whole| whole.report().clone());
        let phases = PyDict::new(py);
        report
            .phases()
            .iter()
            .try_for_each(|(name, time)| phases.set_item(name, time.as_secs_f64()))?;
        let fields = PyDict::new(py);
        fields.set_item("rows", report.rows())?;
        fields.set_item("groups", report.groups())?;
        fields.set_item("threads", report.threads())?;
        fields.set_item("spilled_bytes", report.spilled_bytes())?;
        fields.set_item("phases", phases)?;
        fields.set_item("strategy", report.strategy())?;
        fields.set_item(
            "hot_keys",
            report.hot_keys().iter().map(|hot| (hot.key(), hot.share())).collect::<Vec<_>>(),
        )?;
        fields.set_item("_text", report.to_string())?;
        Ok(fields)
    }
}
