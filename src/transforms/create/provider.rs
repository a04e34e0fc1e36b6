//! A collection of the one value that a provider gives.

use std::sync::Arc;

use crate::coder::CoderRef;
use crate::error::Result;
use crate::options::RunOptions;
use crate::pipeline::{Bundle, PCollection, PTransform, Pipeline, ValueProvider, Windowing, named};

/// See [`Create::of_provider`](super::Create::of_provider).
pub struct OfValueProvider<T> {
    provider: Arc<dyn ValueProvider<Value = T>>,
    coder: CoderRef<T>,
    name: Option<String>,
}

named!(OfValueProvider<T>, "Create.OfValueProvider", name);

impl<T> OfValueProvider<T> {
    pub(super) fn new(provider: impl ValueProvider<Value = T>, coder: CoderRef<T>) -> Self {
        Self { provider: Arc::new(provider), coder, name: None }
    }
}

impl<T: 'static> PTransform<Pipeline> for OfValueProvider<T> {
    type Output = PCollection<T>;

    fn apply(&self, pipeline: Pipeline) -> Result<PCollection<T>> {
        let (provider, coder) = (self.provider.clone(), self.coder.clone());
        let read = move |options: &RunOptions| {
            Ok(vec![Bundle::new(coder.encode_checked(&[provider.get_with(options)?])?)])
        };
        let known = self.provider.is_accessible().then(|| read(&RunOptions::new())).transpose()?;
        Ok(pipeline.add_step(
            self,
            Vec::new(),
            self.coder.clone(),
            Windowing::default(),
            move |cx| known.clone().map_or_else(|| read(cx.options), Ok).map(Into::into),
        ))
    }
}
