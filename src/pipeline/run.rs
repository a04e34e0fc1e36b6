//! Running a pipeline, and reading what it gave.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::bundle::Bundle;
use super::collection::PCollection;
use super::context::{Output, StepContext};
use super::graph::Pipeline;
use crate::coder::columns_of;
use crate::column::batch;
use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::report::Report;
use crate::schedule::Team;
use crate::window::WindowedValue;

/// The most stages that are fused, as each takes some of the stack.
const MOST_STAGES: usize = 32;

impl Pipeline {
    /// Runs every step once, and keeps what each gives. [`PCollection::collect`] keeps only its own,
    /// and so can fuse steps.
    pub fn run(&self) -> Result<PipelineResult> {
        self.run_with(self.options())
    }

    /// Runs every step once, with these options and runtime values.
    pub fn run_with(&self, options: &RunOptions) -> Result<PipelineResult> {
        PipelineResult::new(self, options, None)
    }
}

impl<T: 'static> PCollection<T> {
    /// Runs the steps that this collection needs, and returns its values, each once a window. To
    /// read several collections from one run, use [`Pipeline::run`].
    pub fn collect(&self) -> Result<Vec<T>> {
        self.run()?.collect(self)
    }

    /// Like [`collect`](Self::collect), with each value's timestamp, window and pane.
    pub fn collect_windowed(&self) -> Result<Vec<WindowedValue<T>>> {
        self.run()?.collect_windowed(self)
    }

    /// Like [`collect`](Self::collect), as batches of [`schema`](Self::schema), with no copy.
    pub fn to_batches(&self) -> Result<Vec<RecordBatch>> {
        self.run()?.to_batches(self)
    }

    fn run(&self) -> Result<PipelineResult> {
        PipelineResult::new(&self.pipeline, self.pipeline.options(), Some(self.step))
    }
}

/// What each step gave in one run.
pub struct PipelineResult {
    pipeline: Pipeline,
    outputs: Vec<Option<(Output, Option<Report>)>>,
}

impl PipelineResult {
    /// Runs every step, or only what `target` needs, keeping only its output.
    fn new(pipeline: &Pipeline, options: &RunOptions, target: Option<usize>) -> Result<Self> {
        let (steps, team) = (pipeline.steps(), Team::new(options)?);
        let mut readers: Vec<usize> = (0..steps.len())
            .map(|step| target.is_none_or(|target| target == step).into())
            .collect();
        for (number, step) in steps.iter().enumerate().rev() {
            let is_needed = usize::from(readers[number] > 0);
            step.inputs.iter().for_each(|&input| readers[input] += is_needed);
        }
        let mut outputs: Vec<Option<(Output, _)>> = vec![None; steps.len()];
        let needed: Vec<_> = (0..steps.len()).filter(|&step| readers[step] > 0).collect();
        for (turn, &number) in needed.iter().enumerate() {
            let step = &steps[number];
            let inputs = step.inputs.iter().flat_map(|&input| &outputs[input]);
            let inputs = inputs.map(|(output, _)| output.clone()).collect();
            let mut cx =
                StepContext { name: &step.name, options, report: None, inputs, team: &team };
            // Fusing with no other step keeps the steps' errors in their order.
            let feeds_next = readers[number] == 1
                && needed.get(turn + 1).is_some_and(|&next| steps[next].inputs == [number]);
            let settle = |output: Output| match &output {
                Output::Flowing(flow) if flow.stages() == 0 && target != Some(number) => Ok(output),
                Output::Flowing(flow) if flow.stages() < MOST_STAGES && feeds_next => Ok(output),
                _ => output.stored(&team, options).map(Output::Stored),
            };
            let output = (step.work)(&mut cx).and_then(settle);
            outputs[number] = Some((output.map_err(|error| error.in_step(&step.name))?, cx.report));
            for &input in &step.inputs {
                readers[input] -= 1;
                outputs[input].take_if(|_| readers[input] == 0);
            }
        }
        Ok(Self { pipeline: pipeline.clone(), outputs })
    }

    fn output<T>(&self, collection: &PCollection<T>) -> Result<&(Output, Option<Report>)> {
        let output =
            self.outputs.get(collection.step).filter(|_| self.pipeline.is(&collection.pipeline));
        output
            .and_then(Option::as_ref)
            .ok_or_else(|| Error::argument("the collection was not part of this run"))
    }

    /// A source that no step needed whole is encoded only now.
    fn bundles<T>(&self, collection: &PCollection<T>) -> Result<Arc<[Bundle]>> {
        let options = RunOptions::new().with_threads(1);
        self.output(collection)?.0.stored(&Team::new(&options)?, &options)
    }

    /// See [`PCollection::collect`].
    pub fn collect<T: 'static>(&self, collection: &PCollection<T>) -> Result<Vec<T>> {
        let bundles = collection.windowing.repeat(&self.bundles(collection)?)?;
        let mut values = Vec::with_capacity(bundles.iter().map(Bundle::len).sum());
        let decoded = bundles
            .iter()
            .try_for_each(|bundle| collection.coder.decode_checked(&bundle.values, &mut values));
        decoded.map(|()| values).map_err(|error| error.in_step(&collection.get_name()))
    }

    /// See [`PCollection::collect_windowed`].
    pub fn collect_windowed<T: 'static>(
        &self,
        collection: &PCollection<T>,
    ) -> Result<Vec<WindowedValue<T>>> {
        let all =
            collection.windowing.windowed_values(&self.bundles(collection)?, &collection.coder);
        all.map_err(|error| error.in_step(&collection.get_name()))
    }

    /// See [`PCollection::to_batches`].
    pub fn to_batches<T: 'static>(&self, collection: &PCollection<T>) -> Result<Vec<RecordBatch>> {
        let (field, schema) = (collection.coder.field(), collection.schema());
        let bundles = collection.windowing.repeat(&self.bundles(collection)?)?;
        bundles
            .iter()
            .map(|bundle| batch(schema.clone(), columns_of(&field, &bundle.values), bundle.len()))
            .collect()
    }

    /// The report of the step that gave a collection, if that step groups.
    pub fn report<T>(&self, collection: &PCollection<T>) -> Option<&Report> {
        self.output(collection).ok()?.1.as_ref()
    }
}

impl fmt::Debug for PipelineResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipelineResult").field("steps", &self.outputs.len()).finish_non_exhaustive()
    }
}
