//! What goes with elements: their timestamps, windows and panes.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::ScalarBuffer;

use crate::error::{Error, Result};
use crate::window::{IntervalWindow, PaneInfo, Timestamp, Window};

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

    fn slice(&self, rows: &Range<usize>) -> Self {
        match self {
            Self::Same(time) => Self::Same(*time),
            Self::Each(times) => Self::Each(times.slice(rows.start, rows.len())),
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
    /// The windows that the collection's window function gives these times. The kernel works them
    /// out.
    At(Times),
}

impl Windows {
    /// The bounds that stand for the global window. No interval may have them.
    pub const GLOBAL_BOUNDS: (i64, i64) = (i64::MIN, Timestamp::END_OF_GLOBAL_WINDOW.millis() + 1);
    pub const GLOBAL: Self =
        Self::Known(Times::Same(Self::GLOBAL_BOUNDS.0), Times::Same(Self::GLOBAL_BOUNDS.1));

    fn map(&self, map: impl Fn(&Times) -> Times) -> Self {
        match self {
            Self::Known(starts, ends) => Self::Known(map(starts), map(ends)),
            Self::At(times) => Self::At(map(times)),
        }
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
pub(crate) enum PaneInfos {
    Same(PaneInfo),
    Each(Arc<[PaneInfo]>),
}

#[derive(Clone)]
pub(crate) struct Stamps {
    pub times: Times,
    pub windows: Windows,
    pub panes: PaneInfos,
    /// In a stream, how many of its watermarks came before these elements.
    pub arrival: usize,
}

impl Stamps {
    /// The stamps that `Create::of` gives.
    pub const NONE: Self = Self {
        times: Times::Same(Timestamp::MIN.millis()),
        windows: Windows::GLOBAL,
        panes: PaneInfos::Same(PaneInfo::NO_FIRING),
        arrival: 0,
    };

    /// Whether all elements have the same, so that they serve for any rows.
    pub fn are_uniform(&self) -> bool {
        use Times::Same;
        matches!((&self.times, &self.panes), (Same(_), PaneInfos::Same(_)))
            && matches!(self.windows, Windows::At(Same(_)) | Windows::Known(Same(_), Same(_)))
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let panes = match &self.panes {
            PaneInfos::Same(pane) => PaneInfos::Same(*pane),
            PaneInfos::Each(panes) => {
                PaneInfos::Each(rows.iter().map(|&row| panes[row as usize]).collect())
            }
        };
        Self {
            times: self.times.take(rows),
            windows: self.windows.map(|times| times.take(rows)),
            panes,
            arrival: self.arrival,
        }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let panes = match &self.panes {
            PaneInfos::Same(pane) => PaneInfos::Same(*pane),
            PaneInfos::Each(panes) => PaneInfos::Each(panes[rows.clone()].into()),
        };
        Self {
            times: self.times.slice(&rows),
            windows: self.windows.map(|times| times.slice(&rows)),
            panes,
            arrival: self.arrival,
        }
    }

    pub fn pane(&self, row: usize) -> PaneInfo {
        match &self.panes {
            PaneInfos::Same(pane) => *pane,
            PaneInfos::Each(panes) => panes[row],
        }
    }
}
