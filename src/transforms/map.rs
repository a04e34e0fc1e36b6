//! Turns each element into one other.

use std::mem::needs_drop;
use std::sync::Arc;

use super::slots::{NewPool, Pool, fill, no_pool, pool};
use super::{FindCoder, given};
use crate::coder::{Coder, CoderRef, CoderRegistry, Element, IntoElement};
use crate::error::Result;
use crate::pipeline::{
    Block, Elements, Fault, Flow, PCollection, PTransform, Taken, WindowForm, Windowing, named,
};
use crate::window::WindowedValue;

/// Fills a slot for each value.
type MapAll<T, U> = Arc<dyn Fn(Taken<'_, T>, &mut Vec<U>) -> Result<()> + Send + Sync>;
type MapWindowed<T, U> = Arc<dyn Fn(WindowedValue<T>) -> U + Send + Sync>;

enum Function<T, U> {
    OfValues(MapAll<T, U>, NewPool<U>),
    OfWindowed(MapWindowed<T, U>),
}

/// Turns each element into one other, which keeps its timestamp and windows.
///
/// ```
/// use keyfold::prelude::*;
///
/// let lines = Pipeline::new().apply(Create::of(["a bb", "ccc"]))?;
/// let lengths = lines
///     .apply(FlatMap::of(|line: String| line.split(' ').map(str::len).collect::<Vec<_>>()))?
///     .apply(Filter::by(|length: &usize| *length > 1))?
///     .apply(Map::of(|length: usize| length * 10))?;
/// assert_eq!(lengths.collect()?, [20, 30]);
/// # Ok::<(), keyfold::Error>(())
/// ```
pub struct Map<T, U> {
    function: Function<T, U>,
    coder: FindCoder<U>,
    name: Option<String>,
}

named!(Map<T, U>, "Map", name);

impl<T, U: 'static> Map<T, U> {
    fn new(
        coder: FindCoder<U>,
        new_pool: NewPool<U>,
        function: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Self {
        let map = move |values: Taken<'_, T>, slots: &mut Vec<U>| {
            if slots.is_empty() || !needs_drop::<U>() {
                *slots = values.map(&function);
            } else {
                let mut filled = 0;
                values.map(|value| fill(slots, &mut filled, function(value)));
            }
            Ok(())
        };
        Self { function: Function::OfValues(Arc::new(map), new_pool), coder, name: None }
    }

    /// Gives what `function` does.
    pub fn of<E: IntoElement<Element = U>>(
        function: impl Fn(T) -> E + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        Self::new(Arc::new(CoderRegistry::get_coder), pool, move |value| {
            function(value).into_element()
        })
    }

    /// Like [`of`](Self::of), for a function whose error should end the run.
    pub fn try_of<E: IntoElement<Element = U>>(
        function: impl Fn(T) -> Result<E> + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        let map = move |values: Taken<'_, T>, slots: &mut Vec<U>| {
            let (mut filled, mut outcome) = (0, Ok(()));
            values.map(|value| {
                if outcome.is_ok() {
                    outcome =
                        function(value).map(|made| fill(slots, &mut filled, made.into_element()));
                }
            });
            outcome
        };
        let coder = Arc::new(CoderRegistry::get_coder);
        Self { function: Function::OfValues(Arc::new(map), pool), coder, name: None }
    }

    /// Like [`of`](Self::of), with a coder for what comes out.
    pub fn of_coded(
        function: impl Fn(T) -> U + Send + Sync + 'static,
        coder: impl Coder<Value = U>,
    ) -> Self {
        Self::new(given(coder), no_pool, function)
    }

    /// Like [`of`](Self::of), for a function that reads the timestamp, the window or the pane. It is
    /// called once for each of an element's windows.
    ///
    /// ```
    /// use std::time::Duration;
    /// use keyfold::prelude::*;
    ///
    /// let counts = Pipeline::new()
    ///     .apply(Create::timestamped_from(["home", "home"], [1_200, 1_700])?)?
    ///     .apply(WindowInto::of(FixedWindows::of(Duration::from_secs(1))))?
    ///     .apply(Combine::globally(Count).without_defaults())?
    ///     .apply(Map::of_windowed(|count: WindowedValue<i64>| (count.windows()[0], *count.value())))?;
    /// assert_eq!(counts.collect()?, [(IntervalWindow::new(1_000, 2_000).into(), 2)]);
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn of_windowed<E: IntoElement<Element = U>>(
        function: impl Fn(WindowedValue<T>) -> E + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        let function = Function::OfWindowed(Arc::new(move |value| function(value).into_element()));
        Self { function, coder: Arc::new(CoderRegistry::get_coder), name: None }
    }
}

impl<T: 'static, U: 'static> PTransform<PCollection<T>> for Map<T, U> {
    type Output = PCollection<U>;

    fn apply(&self, input: PCollection<T>) -> Result<PCollection<U>> {
        let coder = (self.coder)(input.get_pipeline().get_coder_registry())?;
        let (old, to) = (input.windowing.clone(), coder.clone());
        Ok(match &self.function {
            Function::OfValues(map, new_pool) => {
                let (map, new_pool) = (map.clone(), *new_pool);
                input.fused(self, coder, old, move |flow, cx| {
                    map_values(flow, cx.name, to.clone(), map.clone(), new_pool())
                })
            }
            Function::OfWindowed(function) => {
                let function = function.clone();
                let form = if old.has_overlap() { WindowForm::Known } else { old.form };
                input.fused(self, coder, Windowing { form, ..old.clone() }, move |flow, cx| {
                    map_windowed(flow, cx.name, to.clone(), function.clone(), old.clone())
                })
            }
        })
    }
}

fn map_values<T: 'static, U: 'static>(
    flow: Flow<T>,
    step: &str,
    to: CoderRef<U>,
    map: MapAll<T, U>,
    pool: Box<dyn Pool<U>>,
) -> Flow<U> {
    let from = flow.coder.clone();
    flow.then(step, to.clone(), move |mut block, sink| {
        let (count, mut slots) = (block.elements.len(), pool.borrow());
        map(block.elements.take(&from)?, &mut slots).map_err(Fault::Elsewhere)?;
        Block::new(Elements::in_slots(&mut slots, count), block.stamps).pass_on(&to, sink)?;
        pool.give_back(slots);
        Ok(())
    })
}

fn map_windowed<T: 'static, U: 'static>(
    flow: Flow<T>,
    step: &str,
    to: CoderRef<U>,
    function: MapWindowed<T, U>,
    windowing: Windowing,
) -> Flow<U> {
    let from = flow.coder.clone();
    flow.repeated(step, &windowing).then(step, to.clone(), move |block, sink| {
        let values = windowing.windowed_values(&block.bundles(&from)?, &from)?;
        let made = values.into_iter().map(&*function).collect();
        Ok(Block::new(Elements::owned(made), block.stamps).pass_on(&to, sink)?)
    })
}
