//! A pipeline and its steps.

use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;

use super::context::{Output, StepContext};
use super::transform::{PTransform, apply_named};
use crate::coder::CoderRegistry;
use crate::column::{printable, type_text};
use crate::error::Result;
use crate::options::RunOptions;
use crate::schedule::lock;

type Work = Arc<dyn Fn(&mut StepContext<'_>) -> Result<Output> + Send + Sync>;

/// One step of a pipeline. It prints with its name, its kind and its output's schema.
#[derive(Clone)]
pub struct Step {
    pub(super) name: String,
    kind: String,
    pub(super) inputs: Vec<usize>,
    schema: SchemaRef,
    pub(super) work: Work,
}

impl Step {
    /// Its full name, which no other step has.
    pub fn get_name(&self) -> &str {
        &self.name
    }

    /// The kind of its transform.
    pub fn get_kind_string(&self) -> &str {
        &self.kind
    }

    /// The steps that it reads, by their places in [`Pipeline::steps`].
    pub fn get_input(&self) -> &[usize] {
        &self.inputs
    }

    /// The schema of what it gives.
    pub fn get_output(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self
            .schema
            .fields()
            .iter()
            .map(|field| format!("{}: {}", field.name(), type_text(field.data_type())));
        f.write_str(&printable(&format!(
            "{} [{}] -> ({})",
            self.name,
            self.kind,
            fields.collect::<Vec<_>>().join(", ")
        )))
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Debug, Default)]
struct Graph {
    steps: Mutex<Vec<Step>>,
    registry: Arc<CoderRegistry>,
    options: RunOptions,
}

/// Steps that run when asked. Clones are the same pipeline. It prints as its steps, one a line.
///
/// ```
/// use keyfold::prelude::*;
///
/// let pipeline = Pipeline::with_options(RunOptions::new().with_threads(2));
/// let scores = pipeline.apply(Create::of([("ann", 7), ("ann", 9)]))?;
/// let best = scores.apply(Combine::per_key(Max))?;
/// let games = scores.apply(Combine::globally(Count))?;
///
/// let run = pipeline.run()?; // one run for both
/// assert_eq!(run.collect(&best)?, [("ann".to_owned(), 9)]);
/// assert_eq!(run.collect(&games)?, [2]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Pipeline(Arc<Graph>);

impl Pipeline {
    /// A pipeline with no steps.
    pub fn new() -> Self {
        Self::default()
    }

    /// A pipeline that runs with these options unless a run is given others.
    pub fn with_options(options: RunOptions) -> Self {
        Self(Arc::new(Graph { options, ..Graph::default() }))
    }

    /// Adds a transform that needs no input, such as [`Create`](crate::transforms::Create).
    ///
    /// # Errors
    /// [`Error::Step`](crate::Error::Step), around what the transform found wrong.
    pub fn apply<T: PTransform<Self>>(&self, transform: T) -> Result<T::Output> {
        apply_named(&transform, self.clone())
    }

    /// Where coders are looked up, and your own are registered.
    pub fn get_coder_registry(&self) -> &CoderRegistry {
        &self.0.registry
    }

    /// The steps so far, in the order they were added.
    pub fn steps(&self) -> Vec<Step> {
        lock(&self.0.steps).clone()
    }

    pub(super) fn options(&self) -> &RunOptions {
        &self.0.options
    }

    pub(crate) fn registry(&self) -> Arc<CoderRegistry> {
        self.0.registry.clone()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn name_of(&self, step: usize) -> String {
        lock(&self.0.steps)[step].name.clone()
    }

    /// Gives the new step's place. `wanted` gets a number if another step has that name.
    pub(super) fn push_step(
        &self,
        wanted: String,
        kind: String,
        inputs: Vec<usize>,
        schema: SchemaRef,
        work: Work,
    ) -> usize {
        let mut steps = lock(&self.0.steps);
        let (mut name, mut number) = (wanted.clone(), 1);
        while steps.iter().any(|step| step.name == name) {
            number += 1;
            name = format!("{wanted}{number}");
        }
        steps.push(Step { name, kind, inputs, schema, work });
        steps.len() - 1
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps().iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}
