//! A store, for the length of one call.

use keyfold::__bindings::{condition_of, put_folded};
use keyfold::{Error, GroupBy};
use pyo3::prelude::*;

use crate::aggregator::Aggregator;
use crate::answer::Answer;
use crate::errors::reading;
use crate::gate::{Caller, Gate, Line};
use crate::import::file_path;
use crate::options::options;
use crate::record::plain_question;

#[pyclass(frozen, module = "keyfold._native")]
pub struct Store {
    store: keyfold::Store,
    gate: Gate<()>,
}

impl Store {
    fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&keyfold::Store) -> keyfold::Result<R> + Send,
    ) -> PyResult<R> {
        self.gate.enter(py, Caller::Python, |()| work(&self.store))
    }
}

#[pymethods]
impl Store {
    /// The question has the options, and is otherwise ignored unless the store `has_question`.
    #[new]
    fn new(
        folder: &Bound<'_, PyAny>,
        question: Bound<'_, PyAny>,
        has_question: bool,
    ) -> PyResult<Self> {
        let (py, line, folder) = (question.py(), Line::default(), file_path(folder)?);
        let store = reading(py, "ArgumentError", || {
            let store = match has_question {
                true => keyfold::Store::new(folder, plain_question(&question)?),
                false => keyfold::Store::open(folder),
            };
            Ok(store.with_options(options(&question, line.clone())?))
        })?;
        Ok(Self { store, gate: Gate::new((), line, question.unbind()) })
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with(py, keyfold::Store::names)
    }

    fn question_json(&self, py: Python<'_>, name: &str) -> PyResult<Option<String>> {
        let json = |question: GroupBy| serde_json::to_string(&question).map_err(Error::custom);
        self.with(py, |store| store.question_of(name)?.map(json).transpose())
    }

    fn put(&self, py: Python<'_>, name: &str, folded: &Aggregator) -> PyResult<()> {
        folded.with(py, |running| put_folded(&self.store, name, running))
    }

    fn remove(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        self.with(py, |store| store.remove(name))
    }

    fn ask(&self, question: &Bound<'_, PyAny>, as_stream: bool) -> PyResult<Answer> {
        let py = question.py();
        let asked = reading(py, "ArgumentError", || plain_question(question))?;
        if !as_stream {
            return self.with(py, |store| store.ask(&asked).map(Answer::whole));
        }
        Ok(Answer::streaming(py, self.with(py, |store| store.ask_stream(&asked))?, &self.gate))
    }

    fn erase(&self, json: &Bound<'_, PyAny>) -> PyResult<usize> {
        let keys: String = reading(json.py(), "ArgumentError", || json.extract())?;
        self.with(json.py(), |store| store.erase(condition_of(&keys)?))
    }
}
