//! Running a pipeline, and reading what it gave.

use std::fmt;

use arrow::array::RecordBatch;

use super::bundle::{Bundle, Windows};
use super::collection::{PCollection, columns_of};
use super::graph::Pipeline;
use crate::column::batch;
use crate::error::{Error, Result};
use crate::options::RunOptions;
use crate::report::Report;
use crate::schedule::Team;
use crate::window::WindowedValue;

/// What a step is given when it runs.
pub(crate) struct StepContext<'a> {
    pub inputs: Vec<&'a [Bundle]>,
    pub options: &'a RunOptions,
    /// For a step that groups to fill in.
    pub report: Option<Report>,
    team: &'a Team,
}

impl<'a> StepContext<'a> {
    pub fn input(&self) -> &'a [Bundle] {
        self.inputs[0]
    }

    /// Runs `work` on each bundle and the number of elements before it, in parallel if they are many.
    pub fn each_bundle(
        &self,
        bundles: &[Bundle],
        work: impl Fn(&Bundle, usize) -> Result<Vec<Bundle>> + Sync,
    ) -> Result<Vec<Bundle>> {
        let mut rows = 0;
        let numbered = bundles.iter().map(|bundle| {
            rows += bundle.len();
            (bundle, rows - bundle.len())
        });
        let numbered: Vec<_> = numbered.collect();
        let threads = if rows < self.options.tuning.parallel_rows { 1 } else { self.team.size() };
        Ok(self.team.map(threads, numbered, |(bundle, before)| work(bundle, before))?.concat())
    }
}

/// What each step gave in one run.
pub struct PipelineResult {
    pipeline: Pipeline,
    outputs: Vec<Option<(Vec<Bundle>, Option<Report>)>>,
}

impl PipelineResult {
    /// Runs every step, or only what `target` needs, keeping only its output.
    pub(super) fn new(
        pipeline: &Pipeline,
        options: &RunOptions,
        target: Option<usize>,
    ) -> Result<Self> {
        let (steps, team) = (pipeline.steps(), Team::new(options)?);
        let mut readers: Vec<usize> = (0..steps.len())
            .map(|step| target.is_none_or(|target| target == step).into())
            .collect();
        for (number, step) in steps.iter().enumerate().rev() {
            let is_needed = usize::from(readers[number] > 0);
            step.inputs.iter().for_each(|&input| readers[input] += is_needed);
        }
        let mut outputs: Vec<Option<(Vec<Bundle>, _)>> = vec![None; steps.len()];
        for (number, step) in steps.iter().enumerate() {
            if readers[number] == 0 {
                continue;
            }
            let inputs = step
                .inputs
                .iter()
                .flat_map(|&input| &outputs[input])
                .map(|(bundles, _)| &bundles[..])
                .collect();
            let mut cx = StepContext { inputs, options, report: None, team: &team };
            let bundles = (step.work)(&mut cx).map_err(|error| error.in_step(&step.name))?;
            outputs[number] = Some((bundles, cx.report));
            for &input in &step.inputs {
                readers[input] -= 1;
                outputs[input].take_if(|_| readers[input] == 0);
            }
        }
        Ok(Self { pipeline: pipeline.clone(), outputs })
    }

    fn output<T>(&self, collection: &PCollection<T>) -> Result<&(Vec<Bundle>, Option<Report>)> {
        let output =
            self.outputs.get(collection.step).filter(|_| self.pipeline.is(&collection.pipeline));
        output
            .and_then(Option::as_ref)
            .ok_or_else(|| Error::argument("the collection was not part of this run"))
    }

    /// See [`PCollection::collect`].
    pub fn collect<T: 'static>(&self, collection: &PCollection<T>) -> Result<Vec<T>> {
        let bundles = collection.windowing.repeat(&self.output(collection)?.0)?;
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
        let mut all = Vec::new();
        for bundle in collection.windowing.expand(&self.output(collection)?.0)? {
            let Windows::Known(starts, ends) = &bundle.windows else {
                unreachable!("they were expanded")
            };
            let values = collection
                .coder
                .decode_all(&bundle.values)
                .map_err(|error| error.in_step(&collection.get_name()))?;
            all.extend(values.into_iter().enumerate().map(|(row, value)| {
                let window = Windows::window((starts.get(row), ends.get(row)));
                WindowedValue::of(value, bundle.times.get(row), [window], bundle.pane(row))
            }));
        }
        Ok(all)
    }

    /// See [`PCollection::to_batches`].
    pub fn to_batches<T: 'static>(&self, collection: &PCollection<T>) -> Result<Vec<RecordBatch>> {
        let (field, schema) = (collection.coder.field(), collection.schema());
        let bundles = collection.windowing.repeat(&self.output(collection)?.0)?;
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
