//! What a typed combiner is given when it is *lowered* to an aggregate that the kernel can run.
//!
//! The items are `pub` only because hidden methods of the public traits name them.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Field;

use crate::aggregate::Binder;
use crate::coder::CoderRegistry;

/// A [`Binder`], and what only typed combiners need beside it.
pub struct Lowering<'a> {
    pub(crate) binder: Binder,
    pub(crate) registry: &'a CoderRegistry,
    /// The input's column of event times, if it has one.
    pub(crate) time: Option<(usize, &'a Field)>,
}

impl fmt::Debug for Lowering<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.binder.sources.fmt(f)
    }
}

trait Holder<F>: Send + Sync {
    fn get(&self) -> &F;
}

impl<F: Send + Sync> Holder<F> for Arc<F> {
    fn get(&self) -> &F {
        self
    }
}

impl<W, F> Holder<F> for (Shared<W>, fn(&W) -> &F) {
    fn get(&self) -> &F {
        (self.1)(self.0.get())
    }
}

/// A shared combiner, which may be a part of another, so that none has to be `Clone`.
pub struct Shared<F>(Arc<dyn Holder<F>>);

impl<F> Shared<F> {
    pub(crate) fn new(combiner: Arc<F>) -> Self
    where
        F: Send + Sync + 'static,
    {
        Self(Arc::new(combiner))
    }

    pub(crate) fn get(&self) -> &F {
        self.0.get()
    }

    pub(super) fn part<P: 'static>(&self, part: fn(&F) -> &P) -> Shared<P>
    where
        F: 'static,
    {
        Shared(Arc::new((Self(self.0.clone()), part)))
    }
}

impl<F> fmt::Debug for Shared<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<F>())
    }
}
