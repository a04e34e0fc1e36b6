//! The collections that steps read and give.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::bundle::Bundle;
use super::context::{Output, StepContext};
use super::flow::{Block, Flow, Sink};
use super::graph::Pipeline;
use super::ledger::Fault;
use super::transform::{PTransform, Transform, apply_named, current_name};
use super::windowing::Windowing;
use crate::coder::{CoderRef, schema_of};
use crate::error::Result;

/// The elements that a step will give, each with a timestamp, a window and a pane, in no promised
/// order.
///
/// It is a plan, and holds no elements: each [`collect`](Self::collect) runs the steps that it needs.
///
/// ```
/// use keyfold::prelude::*;
///
/// let numbers: PCollection<i64> = Pipeline::new().apply(Create::of(1..=4_i64))?;
/// let even = numbers.apply(Filter::by(|number: &i64| number % 2 == 0))?;
/// assert_eq!(even.apply(Combine::globally(Sum))?.collect()?, [6]);
/// assert_eq!(numbers.to_batches()?[0].num_rows(), 4);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct PCollection<T> {
    pub(super) pipeline: Pipeline,
    pub(crate) step: usize,
    pub(super) coder: CoderRef<T>,
    pub(crate) windowing: Windowing,
}

impl<T: 'static> PCollection<T> {
    /// Adds a transform that reads this collection.
    ///
    /// # Errors
    /// [`Error::Step`](crate::Error::Step), around what the transform found wrong.
    pub fn apply<X: PTransform<Self>>(&self, transform: X) -> Result<X::Output> {
        apply_named(&transform, self.clone())
    }

    /// A struct's or a pair's fields, or else one column named `value`.
    pub fn schema(&self) -> SchemaRef {
        schema_of(&self.coder.field())
    }

    /// The name of the step that gives it.
    pub fn get_name(&self) -> String {
        self.pipeline.name_of(self.step)
    }

    /// The coder of its elements.
    pub fn get_coder(&self) -> &CoderRef<T> {
        &self.coder
    }

    /// The pipeline that it is in.
    pub fn get_pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Adds a step that can be fused. In each run, `extend` adds its stages to its input.
    pub(crate) fn fused<U: 'static>(
        &self,
        transform: &impl Transform,
        coder: CoderRef<U>,
        windowing: Windowing,
        extend: impl Fn(Flow<T>, &StepContext<'_>) -> Flow<U> + Send + Sync + 'static,
    ) -> PCollection<U> {
        let from = self.coder.clone();
        let work = move |cx: &mut StepContext<'_>| Ok(extend(cx.flow(&from), cx).into());
        self.pipeline.add_step(transform, vec![self.step], coder, windowing, work)
    }

    /// Adds a fused step of one stage that keeps the windows.
    pub(crate) fn each_block<U: 'static>(
        &self,
        transform: &impl Transform,
        coder: CoderRef<U>,
        work: impl Fn(Block<'_, T>, Sink<'_, U>) -> Result<(), Fault> + Clone + Send + Sync + 'static,
    ) -> PCollection<U> {
        self.fused(transform, coder.clone(), self.windowing.clone(), move |flow, cx| {
            flow.then(cx.name, coder.clone(), work.clone())
        })
    }

    /// Adds a step that keeps the windows, and turns each bundle into any number of others. `work`
    /// is also told how many elements came before its bundle.
    pub(crate) fn each_bundle<U: 'static>(
        &self,
        transform: &impl Transform,
        coder: CoderRef<U>,
        work: impl Fn(&Bundle, usize) -> Result<Vec<Bundle>> + Send + Sync + 'static,
    ) -> PCollection<U> {
        let work =
            move |cx: &mut StepContext<'_>| Ok(cx.each_bundle(&cx.stored(0)?, &work)?.into());
        self.pipeline.add_step(transform, vec![self.step], coder, self.windowing.clone(), work)
    }
}

impl Pipeline {
    pub(crate) fn add_step<T: 'static>(
        &self,
        transform: &impl Transform,
        inputs: Vec<usize>,
        coder: CoderRef<T>,
        windowing: Windowing,
        work: impl Fn(&mut StepContext<'_>) -> Result<Output> + Send + Sync + 'static,
    ) -> PCollection<T> {
        let name = current_name().unwrap_or_else(|| transform.get_name());
        let (kind, schema) = (transform.get_kind_string(), schema_of(&coder.field()));
        let step = self.push_step(name, kind, inputs, schema, Arc::new(work));
        PCollection { pipeline: self.clone(), step, coder, windowing }
    }
}

impl<T> Clone for PCollection<T> {
    fn clone(&self) -> Self {
        Self {
            pipeline: self.pipeline.clone(),
            step: self.step,
            coder: self.coder.clone(),
            windowing: self.windowing.clone(),
        }
    }
}

impl<T: 'static> fmt::Debug for PCollection<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PCollection")
            .field("step", &self.get_name())
            .field("coder", &self.coder)
            .finish()
    }
}

/// One or more collections of one type, as [`Flatten`](crate::transforms::Flatten) reads.
#[must_use]
pub struct PCollectionList<T>(Vec<PCollection<T>>);

impl<T: 'static> PCollectionList<T> {
    /// A list of one collection.
    pub fn of(first: &PCollection<T>) -> Self {
        Self(vec![first.clone()])
    }

    /// Adds a collection.
    pub fn and(mut self, next: &PCollection<T>) -> Self {
        self.0.push(next.clone());
        self
    }

    /// The collections.
    pub fn get_all(&self) -> &[PCollection<T>] {
        &self.0
    }

    /// Adds a transform that reads them all.
    pub fn apply<X: PTransform<Self>>(&self, transform: X) -> Result<X::Output> {
        apply_named(&transform, Self(self.0.clone()))
    }
}

impl<T: 'static> fmt::Debug for PCollectionList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
