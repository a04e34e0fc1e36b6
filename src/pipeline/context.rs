//! What a step is given when it runs, and what it gives.

use std::any::Any;
use std::sync::Arc;

use super::bundle::Bundle;
use super::flow::{AnyFlow, Flow};
use crate::coder::CoderRef;
use crate::error::Result;
use crate::options::RunOptions;
use crate::report::Report;
use crate::schedule::Team;

#[derive(Clone)]
pub(crate) enum Output {
    Stored(Arc<[Bundle]>),
    /// Work that is left to whoever reads it.
    Flowing(Arc<dyn AnyFlow>),
}

impl From<Vec<Bundle>> for Output {
    fn from(bundles: Vec<Bundle>) -> Self {
        Self::Stored(bundles.into())
    }
}

impl<T: 'static> From<Flow<T>> for Output {
    fn from(flow: Flow<T>) -> Self {
        Self::Flowing(Arc::new(flow))
    }
}

impl Output {
    pub(super) fn stored(&self, team: &Team, options: &RunOptions) -> Result<Arc<[Bundle]>> {
        match self {
            Self::Stored(bundles) => Ok(bundles.clone()),
            Self::Flowing(flow) => Ok(flow.store(team, &options.tuning)?.into()),
        }
    }
}

pub(crate) struct StepContext<'a> {
    pub name: &'a str,
    pub options: &'a RunOptions,
    /// The run's report, which a step that groups fills in.
    pub report: Option<Report>,
    pub(super) inputs: Vec<Output>,
    pub(super) team: &'a Team,
}

impl StepContext<'_> {
    /// One of the step's inputs, run to its end and stored.
    pub fn stored(&self, input: usize) -> Result<Arc<[Bundle]>> {
        self.inputs[input].stored(self.team, self.options)
    }

    /// The step's only input, which has this coder.
    pub fn flow<T: 'static>(&self, coder: &CoderRef<T>) -> Flow<T> {
        match &self.inputs[0] {
            Output::Stored(bundles) => Flow::of_bundles(self.name, coder.clone(), bundles.clone()),
            Output::Flowing(flow) => {
                let flow: Option<&Flow<T>> = (&**flow as &dyn Any).downcast_ref();
                flow.expect("a step gives the type of its collection").clone()
            }
        }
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
