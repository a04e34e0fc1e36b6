//! Assigns windows.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::pipeline::{PCollection, PTransform, Times, WindowForm, Windowing, Windows, named};
use crate::window::{Panes, WindowFn};

/// Puts each element in the windows of its timestamp. Sessions merge at the next grouping.
///
/// ```
/// use std::time::Duration;
/// use keyfold::prelude::*;
///
/// let clicks = Create::timestamped_from([("ann", 1), ("ann", 1), ("ann", 1)], [0, 900, 5_000])?;
/// let visits = Pipeline::new()
///     .apply(clicks)?
///     .apply(WindowInto::of(Sessions::with_gap_duration(Duration::from_secs(1))))?
///     .apply(Combine::per_key(Count))?;
/// let first = visits.collect_windowed()?.remove(0);
/// assert_eq!(first.windows(), [IntervalWindow::new(0, 1_900).into()]);
/// assert_eq!(first.value().1, 2);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct WindowInto {
    window_fn: WindowFn,
    panes: Panes,
    name: Option<String>,
}

named!(WindowInto, "Window.Into", name);

impl WindowInto {
    /// Windows by this function, whose durations must be whole milliseconds.
    pub fn of(window_fn: impl Into<WindowFn>) -> Self {
        Self { window_fn: window_fn.into(), panes: Panes::new(), name: None }
    }

    /// Says how the windows of a [`TestStream`](crate::testing::TestStream) fire. A pipeline keeps no
    /// dropped rows.
    #[must_use]
    pub fn with_panes(self, panes: Panes) -> Self {
        Self { panes, ..self }
    }
}

impl<T: 'static> PTransform<PCollection<T>> for WindowInto {
    type Output = PCollection<T>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<T>> {
        let (old, coder) = (input.windowing.clone(), input.get_coder().clone());
        if self.panes.keeps_dropped {
            return Err(Error::argument("a pipeline keeps no dropped rows; an `Aggregator` does"));
        }
        let (window_fn, watermarks) = (self.window_fn.clone(), old.watermarks.clone());
        let mut new =
            Windowing { window_fn, panes: self.panes, watermarks, ..Windowing::default() };
        let allowed = new
            .grid()?
            .map(|grid| *grid.times.start()..=*grid.times.end().min(&(new.last_end() - 1)));
        if allowed.is_some() {
            new.form = WindowForm::Assigned;
        }
        Ok(input.fused(self, coder.clone(), new, move |flow, cx| {
            let allowed = allowed.clone();
            flow.repeated(cx.name, &old).then(cx.name, coder.clone(), move |mut block, sink| {
                block.stamps.windows = match &allowed {
                    Some(allowed) => assign(&block.stamps.times, block.elements.len(), allowed)?,
                    None => Windows::GLOBAL,
                };
                sink(block);
                Ok(())
            })
        }))
    }
}

fn assign(times: &Times, rows: usize, allowed: &RangeInclusive<i64>) -> Result<Windows> {
    let Some(row) = (0..rows).find(|&row| !allowed.contains(&times.get(row))) else {
        return Ok(Windows::At(times.clone()));
    };
    let reason = format!("a window of {} would reach past the range of time", times.get(row));
    Err(Times::refuse(row, reason))
}
