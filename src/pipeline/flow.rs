//! Fused steps. A thread takes some rows of the source through all of them, a block at a time.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::bundle::Bundle;
use super::elements::Elements;
use super::ledger::{Fault, Ledger};
use super::stamps::Stamps;
use super::windowing::Windowing;
use crate::coder::CoderRef;
use crate::error::Result;
use crate::schedule::Team;
use crate::tuning::Tuning;

pub(crate) struct Block<'a, T> {
    pub elements: Elements<'a, T>,
    pub stamps: Stamps,
    /// The elements' keys, in a flow that is [unpaired](Flow::unpaired).
    pub keys: Option<ArrayRef>,
}

/// Takes blocks. What fails in it goes to the task's ledger.
pub(crate) type Sink<'s, T> = &'s mut dyn FnMut(Block<'_, T>);

impl<'a, T: 'static> Block<'a, T> {
    pub fn new(elements: Elements<'a, T>, stamps: Stamps) -> Self {
        Self { elements, stamps, keys: None }
    }

    pub fn of_bundle(bundle: Bundle) -> Self {
        Self::new(Elements::encoded(bundle.values), bundle.stamps)
    }

    pub fn bundles(&self, coder: &CoderRef<T>) -> Result<Vec<Bundle>> {
        Ok(Bundle::of_parts(self.elements.encode(coder)?, &self.stamps))
    }

    /// Passes on values that a step has made, by way of their coder if that could change them.
    pub fn pass_on(self, coder: &CoderRef<T>, sink: Sink<'_, T>) -> Result<()> {
        match coder.__is_faithful() {
            true => sink(self),
            false => self.bundles(coder)?.into_iter().for_each(|part| sink(Block::of_bundle(part))),
        }
        Ok(())
    }
}

/// Some rows of a flow's source.
pub(crate) struct Task<'a> {
    number: usize,
    rows: Range<usize>,
    ledger: &'a Ledger,
}

/// What is known of how many elements a flow's rows become, and at what cost.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Growth {
    /// The rows are slices of stored arrays, and cost nothing to make.
    Stored,
    None,
    Any,
}

type Feed<T> = Arc<dyn Fn(&Task<'_>, Sink<'_, T>) + Send + Sync>;

/// A source and the steps that follow it, none of which has run.
pub(crate) struct Flow<T> {
    /// The last step's name and coder.
    step: Arc<str>,
    pub coder: CoderRef<T>,
    /// The rows of the source.
    pub rows: usize,
    pub growth: Growth,
    stages: usize,
    feed: Feed<T>,
    /// If the flow ends by pairing values with keys, the flow of those values.
    pub unpaired: Option<Arc<dyn Any + Send + Sync>>,
}

impl<T> Clone for Flow<T> {
    fn clone(&self) -> Self {
        let (step, coder, feed) = (self.step.clone(), self.coder.clone(), self.feed.clone());
        Self { step, coder, feed, unpaired: self.unpaired.clone(), ..*self }
    }
}

impl<T: 'static> Flow<T> {
    pub fn source(
        step: &str,
        coder: CoderRef<T>,
        rows: usize,
        feed: impl Fn(Range<usize>, Sink<'_, T>) + Send + Sync + 'static,
    ) -> Self {
        let feed: Feed<T> = Arc::new(move |task, sink| feed(task.rows.clone(), sink));
        Self {
            step: step.into(),
            coder,
            rows,
            growth: Growth::None,
            stages: 0,
            feed,
            unpaired: None,
        }
    }

    pub(super) fn of_bundles(step: &str, coder: CoderRef<T>, bundles: Arc<[Bundle]>) -> Self {
        let mut rows = 0;
        let spans = bundles.iter().map(|bundle| {
            rows += bundle.len();
            rows - bundle.len()..rows
        });
        let spans: Vec<_> = spans.collect();
        let feed = move |wanted: Range<usize>, sink: Sink<'_, T>| {
            let first = spans.partition_point(|span| span.end <= wanted.start);
            let reached = spans[first..].iter().take_while(|span| span.start < wanted.end);
            for (span, bundle) in reached.zip(&bundles[first..]) {
                let [from, to] =
                    [wanted.start, wanted.end].map(|row| row.clamp(span.start, span.end));
                sink(Block::of_bundle(bundle.slice(from - span.start..to - span.start)));
            }
        };
        Self { growth: Growth::Stored, ..Self::source(step, coder, rows, feed) }
    }

    /// Adds a stage of a step, which turns each block into any number of others.
    pub fn then<U: 'static>(
        self,
        step: &str,
        coder: CoderRef<U>,
        work: impl Fn(Block<'_, T>, Sink<'_, U>) -> Result<(), Fault> + Send + Sync + 'static,
    ) -> Flow<U> {
        let (step, rows, stages) = (Arc::<str>::from(step), self.rows, self.stages + 1);
        let growth = if self.growth == Growth::Any { Growth::Any } else { Growth::None };
        let name = step.clone();
        let feed: Feed<U> =
            Arc::new(move |task, sink| self.drain(task, &name, |block| work(block, sink)));
        Flow { step, coder, rows, growth, stages, feed, unpaired: None }
    }

    /// This flow with each element once for each of its windows.
    pub fn repeated(self, step: &str, windowing: &Windowing) -> Self {
        if !windowing.has_overlap() {
            return self;
        }
        let (coder, windowing) = (self.coder.clone(), windowing.clone());
        let repeated = self.then(step, coder.clone(), move |block, sink| {
            let copies = windowing.expand(&block.bundles(&coder)?)?;
            copies.into_iter().for_each(|bundle| sink(Block::of_bundle(bundle)));
            Ok(())
        });
        Self { growth: Growth::Any, ..repeated }
    }

    /// The task of this `number`, where each has `size` rows.
    pub fn task<'a>(&self, number: usize, size: usize, ledger: &'a Ledger) -> Task<'a> {
        Task { number, rows: number * size..self.rows.min((number + 1) * size), ledger }
    }

    /// Runs a task, and gives its blocks to one more step.
    pub fn drain(
        &self,
        task: &Task<'_>,
        step: &str,
        mut work: impl FnMut(Block<'_, T>) -> Result<(), Fault>,
    ) {
        (self.feed)(task, &mut |block| {
            let place = (self.stages, task.number);
            task.ledger.attend(place, step, block.elements.len(), || work(block));
        });
    }
}

/// A flow of any type.
pub(crate) trait AnyFlow: Any + Send + Sync {
    fn stages(&self) -> usize;

    /// Runs it, and keeps all that it gives.
    fn store(&self, team: &Team, tuning: &Tuning) -> Result<Vec<Bundle>>;
}

impl<T: 'static> AnyFlow for Flow<T> {
    fn stages(&self) -> usize {
        self.stages
    }

    fn store(&self, team: &Team, tuning: &Tuning) -> Result<Vec<Bundle>> {
        let is_small = self.rows < tuning.parallel_rows && self.growth != Growth::Any;
        let (ledger, size) = (Ledger::default(), tuning.fused_rows);
        let store = |number| {
            let mut bundles = Vec::new();
            self.drain(&self.task(number, size, &ledger), &self.step, |block| {
                bundles.extend(block.bundles(&self.coder)?);
                Ok(())
            });
            Ok(bundles)
        };
        let threads = if is_small { 1 } else { team.size() };
        let parts = team.map(threads, 0..self.rows.div_ceil(size), store);
        ledger.close()?;
        Ok(parts?.concat())
    }
}
