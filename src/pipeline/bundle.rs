//! A batch of elements with their timestamps, windows and panes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;

use crate::column::gather;
use crate::error::{Error, Result};
use crate::window::{
    Clock, Grid, IntervalWindow, PaneInfo, Rule, Timestamp, Window, WindowFn, span_of,
};

/// The rows that one bundle may grow to when its elements are copied into their windows.
const MOST_COPIES: usize = 1 << 20;

#[derive(Clone)]
pub(crate) enum Times {
    Same(i64),
    Each(ScalarBuffer<i64>),
}

impl Times {
    /// Refuses a timestamp outside Beam's range. `first` is the first one's row in the input.
    pub fn checked(times: Vec<i64>, first: usize) -> Result<Self> {
        match times
            .iter()
            .position(|time| !(Timestamp::MIN.millis()..=Timestamp::MAX.millis()).contains(time))
        {
            Some(row) => Err(Self::refuse(
                first + row,
                format!("{} is outside Timestamp::MIN..=Timestamp::MAX", times[row]),
            )),
            None => Ok(Self::Each(times.into())),
        }
    }

    pub fn refuse(row: usize, reason: String) -> Error {
        Error::InvalidRow { row: row as u64, field: "timestamp".to_owned(), reason }
    }

    pub fn get(&self, row: usize) -> i64 {
        match self {
            Self::Same(time) => *time,
            Self::Each(times) => times[row],
        }
    }

    pub fn each(&self, rows: usize) -> ScalarBuffer<i64> {
        match self {
            Self::Same(time) => vec![*time; rows].into(),
            Self::Each(times) => times.clone(),
        }
    }

    fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Same(time) => Self::Same(*time),
            Self::Each(times) => Self::Each(rows.iter().map(|&row| times[row as usize]).collect()),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Windows {
    /// One window a row, by its start and end.
    Known(Times, Times),
    /// Those that the collection's window function gives these times. The kernel works them out.
    At(Times),
}

impl Windows {
    /// The bounds that stand for the global window. No interval may have them.
    const GLOBAL_BOUNDS: (i64, i64) = (i64::MIN, Timestamp::END_OF_GLOBAL_WINDOW.millis() + 1);
    pub const GLOBAL: Self =
        Self::Known(Times::Same(Self::GLOBAL_BOUNDS.0), Times::Same(Self::GLOBAL_BOUNDS.1));

    pub fn is_global(&self) -> bool {
        matches!(self, Self::Known(Times::Same(i64::MIN), _))
    }

    pub fn bounds(window: Window) -> (i64, i64) {
        window
            .interval()
            .map_or(Self::GLOBAL_BOUNDS, |window| (window.start().millis(), window.end().millis()))
    }

    pub fn window(bounds: (i64, i64)) -> Window {
        if bounds == Self::GLOBAL_BOUNDS {
            Window::Global
        } else {
            IntervalWindow::new(bounds.0, bounds.1).into()
        }
    }
}

#[derive(Clone)]
pub(crate) enum Panes {
    Same(PaneInfo),
    Each(Arc<[PaneInfo]>),
}

/// How a collection is windowed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Windowing {
    pub window_fn: WindowFn,
    /// Whether a grouping has merged its sessions, which the next one must not do again.
    pub is_merged: bool,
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
            let (Windows::At(times), Some(grid)) = (&bundle.windows, &grid) else {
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
                let windows = Windows::Known(Times::Each(starts.into()), Times::Each(ends));
                expanded.push(Bundle { windows, ..bundle.take(rows)? });
            }
        }
        Ok(expanded)
    }

    /// The bundles with each element once for each of its windows, which may stay unknown.
    pub fn repeat(&self, bundles: &[Bundle]) -> Result<Vec<Bundle>> {
        if matches!(self.window_fn, WindowFn::Sliding(_)) {
            self.expand(bundles)
        } else {
            Ok(bundles.to_vec())
        }
    }
}

#[derive(Clone)]
pub(crate) struct Bundle {
    /// Of the type of the collection's coder.
    pub values: ArrayRef,
    pub times: Times,
    pub windows: Windows,
    pub panes: Panes,
}

impl Bundle {
    /// Elements as `Create::of` makes them.
    pub fn new(values: ArrayRef) -> Self {
        let times = Times::Same(Timestamp::MIN.millis());
        Self { values, times, windows: Windows::GLOBAL, panes: Panes::Same(PaneInfo::NO_FIRING) }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn with_values(&self, values: ArrayRef) -> Self {
        Self { values, ..self.clone() }
    }

    /// New values, each with all that goes with the element in its row of `origins`.
    pub fn derive(&self, values: ArrayRef, origins: &[u32]) -> Self {
        let windows = match &self.windows {
            Windows::Known(starts, ends) => {
                Windows::Known(starts.take(origins), ends.take(origins))
            }
            Windows::At(times) => Windows::At(times.take(origins)),
        };
        let panes = match &self.panes {
            Panes::Same(pane) => Panes::Same(*pane),
            Panes::Each(panes) => {
                Panes::Each(origins.iter().map(|&row| panes[row as usize]).collect())
            }
        };
        Self { values, times: self.times.take(origins), windows, panes }
    }

    /// Like [`derive`](Self::derive), for values that come in several arrays.
    pub fn derive_all(&self, parts: Vec<ArrayRef>, mut origins: &[u32]) -> Vec<Self> {
        let derive = |values: ArrayRef| {
            let own = origins.split_off(..values.len()).expect("one origin a value");
            self.derive(values, own)
        };
        parts.into_iter().map(derive).collect()
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        Ok(self.derive(gather(std::slice::from_ref(&self.values), rows.clone())?.remove(0), &rows))
    }

    pub fn pane(&self, row: usize) -> PaneInfo {
        match &self.panes {
            Panes::Same(pane) => *pane,
            Panes::Each(panes) => panes[row],
        }
    }
}
