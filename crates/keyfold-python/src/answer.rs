//! The answer, whole or as a stream that can be read once.

use std::sync::{Arc, Mutex};

use keyfold::arrow::array::{ArrayIterator, ArrayRef, RecordBatch, StructArray};
use keyfold::arrow::datatypes::{Field, SchemaRef};
use keyfold::arrow::error::ArrowError;
use keyfold::{AnswerStream, Error, Report};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3_arrow::ffi::{to_schema_pycapsule, to_stream_pycapsule};

use crate::errors::{contained, detached};
use crate::question::Raised;

const READ_ONCE: &str = "an answer under a memory limit is a stream, and it has been read";

enum Content {
    Whole(keyfold::Answer),
    Stream { rest: AnswerStream, is_begun: bool },
    Failed,
}

#[pyclass(frozen, module = "keyfold._native")]
pub struct Answer {
    schema: SchemaRef,
    content: Arc<Mutex<Content>>,
    raised: Raised,
}

impl Answer {
    pub fn whole(answer: keyfold::Answer) -> Self {
        Self {
            schema: answer.schema(),
            content: Arc::new(Mutex::new(Content::Whole(answer))),
            raised: Raised::default(),
        }
    }

    pub fn streaming(rest: AnswerStream, raised: Raised) -> Self {
        Self {
            schema: rest.schema(),
            content: Arc::new(Mutex::new(Content::Stream { rest, is_begun: false })),
            raised,
        }
    }

    fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Content) -> keyfold::Result<R> + Send,
    ) -> PyResult<R> {
        let outcome =
            detached(py, || work(&mut *self.content.lock().map_err(|_| Error::Poisoned)?));
        self.raised.lock().ok().and_then(|mut raised| raised.take()).map_or(outcome, Err)
    }

    /// One reader's batches. Of a stream's readers, the first to ask for a batch gets them all, as
    /// some consumers open a stream just for its schema.
    fn batches(&self) -> impl Iterator<Item = keyfold::Result<RecordBatch>> + use<> {
        let (content, mut read) = (self.content.clone(), 0);
        let mut next = move || {
            read += 1;
            match &mut *content.lock().map_err(|_| Error::Poisoned)? {
                Content::Whole(answer) => Ok(answer.batches().get(read - 1).cloned()),
                Content::Stream { is_begun: true, .. } if read == 1 => {
                    Err(Error::custom(READ_ONCE))
                }
                Content::Stream { rest, is_begun } => {
                    *is_begun = true;
                    rest.next().transpose()
                }
                Content::Failed => Err(Error::Poisoned),
            }
        };
        std::iter::from_fn(move || contained(&mut next).transpose())
    }
}

/// Reads a stream that has not been begun into memory.
fn collect(content: &mut Content) -> keyfold::Result<&keyfold::Answer> {
    if let Content::Stream { is_begun: false, .. } = content
        && let Content::Stream { rest, .. } = std::mem::replace(content, Content::Failed)
    {
        *content = Content::Whole(rest.into_answer()?);
    }
    match content {
        Content::Whole(answer) => Ok(answer),
        Content::Stream { .. } => Err(Error::custom(READ_ONCE)),
        Content::Failed => Err(Error::Poisoned),
    }
}

#[pymethods]
impl Answer {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        Ok(to_schema_pycapsule(py, self.schema.as_ref())?)
    }

    fn stream<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyCapsule>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let arrays = self.batches().map(|batch| match batch {
            Ok(batch) => Ok(Arc::new(StructArray::from(batch)) as ArrayRef),
            // The text crosses as a C string.
            Err(error) => {
                Err(ArrowError::ExternalError(error.to_string().replace('\0', "\\0").into()))
            }
        });
        let field = Arc::new(Field::new_struct("", self.schema.fields().clone(), false));
        Ok(to_stream_pycapsule(py, Box::new(ArrayIterator::new(arrays, field)), requested_schema)?)
    }

    fn num_rows(&self, py: Python<'_>) -> PyResult<usize> {
        self.with(py, |content| Ok(collect(content)?.num_rows()))
    }

    /// The table, or `None` for a stream, which printing should not use up.
    fn table(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |content| {
            Ok(if let Content::Whole(answer) = content { Some(answer.to_string()) } else { None })
        })
    }

    #[getter]
    fn column_names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    /// The arguments of the package's `Report`.
    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let report: Report = self.with(py, |content| match content {
            Content::Whole(answer) => Ok(answer.report().clone()),
            Content::Stream { rest, .. } => Ok(rest.report()),
            Content::Failed => Err(Error::Poisoned),
        })?;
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
