//! Drops elements.

use std::sync::Arc;

use crate::coder::View;
use crate::error::Result;
use crate::pipeline::{Block, PCollection, PTransform, named};

/// Gives the rows that pass.
type Test<T> = Arc<dyn Fn(View<'_, T>) -> Vec<u32> + Send + Sync>;

/// Keeps the elements that pass a test.
pub struct Filter<T> {
    test: Test<T>,
    name: Option<String>,
}

named!(Filter<T>, "Filter", name);

impl<T> Filter<T> {
    /// Keeps those for which `test` is true.
    pub fn by(test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        let test = move |values: View<'_, T>| {
            let (mut rows, mut row, mut kept) = (vec![0; values.len()], 0, 0);
            values.for_each(|value| {
                rows[kept] = row;
                kept += usize::from(test(value));
                row += 1;
            });
            rows.truncate(kept);
            rows
        };
        Self { test: Arc::new(test), name: None }
    }
}

impl<T: 'static> PTransform<PCollection<T>> for Filter<T> {
    type Output = PCollection<T>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<T>> {
        let (test, coder) = (self.test.clone(), input.get_coder().clone());
        Ok(input.each_block(self, coder.clone(), move |mut block, sink| {
            let rows = test(block.elements.view(&coder)?);
            sink(Block::new(block.elements.keep(&rows)?, block.stamps.take(&rows)));
            Ok(())
        }))
    }
}
