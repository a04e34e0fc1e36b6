//! How a collection is windowed, and the windows of its elements.

use std::sync::Arc;

use super::bundle::Bundle;
use super::stamps::{Times, Windows};
use crate::coder::CoderRef;
use crate::error::Result;
use crate::window::{Clock, Grid, Panes, Rule, WindowFn, WindowedValue, span_of};

/// The rows that one bundle may grow to when its elements are copied into their windows.
const MOST_COPIES: usize = 1 << 20;

/// How all of a collection's elements hold their [`Windows`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum WindowForm {
    #[default]
    Global,
    /// Elements carry times, from which the kernel assigns windows.
    Assigned,
    /// Elements carry their windows' bounds, which are two more keys.
    Known,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Windowing {
    pub window_fn: WindowFn,
    /// Whether a grouping has merged its sessions. `Flatten` refuses to mix merged and unmerged ones.
    pub is_merged: bool,
    pub form: WindowForm,
    pub panes: Panes,
    /// The watermarks of the stream that the elements come from, if there is one.
    pub watermarks: Option<Arc<[i64]>>,
}

impl Windowing {
    pub fn grid(&self) -> Result<Option<Grid>> {
        Grid::new(&self.window_fn, &Clock::of_pipeline(&self.window_fn))
    }

    /// The last end of a window. Beam cuts fixed windows off where the global window ends.
    pub fn last_end(&self) -> i64 {
        if matches!(self.window_fn, WindowFn::Fixed(_)) {
            Windows::GLOBAL_BOUNDS.1
        } else {
            i64::MAX
        }
    }

    /// The bundles with known windows, and so with each element once for each of its windows.
    pub fn expand(&self, bundles: &[Bundle]) -> Result<Vec<Bundle>> {
        let (grid, mut expanded) = (self.grid()?, Vec::new());
        for bundle in bundles {
            let (Windows::At(times), Some(grid)) = (&bundle.stamps.windows, &grid) else {
                expanded.push(bundle.clone());
                continue;
            };
            let (times, step) = (times.each(bundle.len()), (MOST_COPIES / grid.overlap()).max(1));
            for (part, times) in times.chunks(step).enumerate() {
                let slices = match grid.rule {
                    Rule::Sessions { .. } => times.to_vec(),
                    _ => grid.slices(times, span_of(times)),
                };
                let copies = |(slice, row)| grid.windows_of(slice).map(move |window| (window, row));
                let (windows, rows): (Vec<_>, Vec<_>) =
                    slices.into_iter().zip((part * step) as u32..).flat_map(copies).unzip();
                let (starts, ends) = grid.bounds(&windows);
                let ends = ends.into_iter().map(|end| end.min(self.last_end())).collect();
                let mut copies = bundle.take(rows)?;
                copies.stamps.windows =
                    Windows::Known(Times::Each(starts.into()), Times::Each(ends));
                expanded.push(copies);
            }
        }
        Ok(expanded)
    }

    /// Whether an element can stand for itself in several windows.
    pub fn has_overlap(&self) -> bool {
        self.form == WindowForm::Assigned && matches!(self.window_fn, WindowFn::Sliding(_))
    }

    /// The bundles with each element once for each of its windows, which may stay unknown.
    pub fn repeat(&self, bundles: &[Bundle]) -> Result<Vec<Bundle>> {
        if self.has_overlap() { self.expand(bundles) } else { Ok(bundles.to_vec()) }
    }

    /// Each element once for each of its windows.
    pub fn windowed_values<T: 'static>(
        &self,
        bundles: &[Bundle],
        coder: &CoderRef<T>,
    ) -> Result<Vec<WindowedValue<T>>> {
        let mut all = Vec::new();
        for Bundle { values, stamps } in self.expand(bundles)? {
            let Windows::Known(starts, ends) = &stamps.windows else {
                unreachable!("they were expanded")
            };
            all.extend(coder.decode_all(&values)?.into_iter().enumerate().map(|(row, value)| {
                let window = Windows::window((starts.get(row), ends.get(row)));
                WindowedValue::of(value, stamps.times.get(row), [window], stamps.pane(row))
            }));
        }
        Ok(all)
    }
}
