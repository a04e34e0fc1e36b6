//! Sets event times.

use std::sync::Arc;

use crate::coder::View;
use crate::error::Result;
use crate::pipeline::{PCollection, PTransform, Times, named};
use crate::window::Timestamp;

type Stamp<T> = Arc<dyn Fn(View<'_, T>) -> Vec<i64> + Send + Sync>;

/// Gives each element a timestamp. Its windows stay as they are until the next `WindowInto`.
pub struct WithTimestamps<T> {
    stamp: Stamp<T>,
    name: Option<String>,
}

named!(WithTimestamps<T>, "WithTimestamps", name);

impl<T> WithTimestamps<T> {
    /// `stamp` gives a [`Timestamp`], chrono's `DateTime`, or milliseconds since 1970.
    pub fn of<S: Into<Timestamp>>(stamp: impl Fn(&T) -> S + Send + Sync + 'static) -> Self {
        let stamp = move |values: View<'_, T>| values.map(|value| stamp(value).into().millis());
        Self { stamp: Arc::new(stamp), name: None }
    }
}

impl<T: 'static> PTransform<PCollection<T>> for WithTimestamps<T> {
    type Output = PCollection<T>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<T>> {
        let (stamp, coder) = (self.stamp.clone(), input.get_coder().clone());
        Ok(input.each_block(self, coder.clone(), move |mut block, sink| {
            block.stamps.times = Times::checked(stamp(block.elements.view(&coder)?), 0)?;
            sink(block);
            Ok(())
        }))
    }
}
