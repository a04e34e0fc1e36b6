//! Assigns windows.

use crate::error::Result;
use crate::pipeline::{Bundle, PCollection, PTransform, Times, Windowing, Windows, named};
use crate::window::WindowFn;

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
    name: Option<String>,
}

named!(WindowInto, "Window.Into", name);

impl WindowInto {
    /// Windows by this function, whose durations must be whole milliseconds.
    pub fn of(window_fn: impl Into<WindowFn>) -> Self {
        Self { window_fn: window_fn.into(), name: None }
    }
}

impl<T: 'static> PTransform<PCollection<T>> for WindowInto {
    type Output = PCollection<T>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<T>> {
        let (old, new) = (
            input.windowing.clone(),
            Windowing { window_fn: self.window_fn.clone(), is_merged: false },
        );
        let allowed = new
            .grid()?
            .map(|grid| *grid.times.start()..=*grid.times.end().min(&(new.last_end() - 1)));
        let assign = move |bundle: &Bundle, before: usize| {
            let Some(allowed) = &allowed else {
                return Ok(vec![Bundle { windows: Windows::GLOBAL, ..bundle.clone() }]);
            };
            if let Some(row) =
                (0..bundle.len()).find(|&row| !allowed.contains(&bundle.times.get(row)))
            {
                let reason = format!(
                    "a window of {} would reach past the range of time",
                    bundle.times.get(row)
                );
                return Err(Times::refuse(before + row, reason));
            }
            Ok(vec![Bundle { windows: Windows::At(bundle.times.clone()), ..bundle.clone() }])
        };
        Ok(input.get_pipeline().add_step(
            self,
            vec![input.step],
            input.get_coder().clone(),
            new,
            move |cx| cx.each_bundle(&old.repeat(cx.input())?, &assign),
        ))
    }
}
