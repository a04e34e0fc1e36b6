//! Turns each element into one other.

use std::sync::Arc;

use super::{FindCoder, given};
use crate::coder::{Coder, CoderRegistry, Element, IntoElement};
use crate::error::Result;
use crate::pipeline::{
    Block, Elements, Fault, PCollection, PTransform, Taken, WindowForm, Windowing, named,
};
use crate::window::WindowedValue;

type MapAll<T, U> = Arc<dyn Fn(Taken<'_, T>) -> Result<Vec<U>> + Send + Sync>;

enum Function<T, U> {
    OfValues(MapAll<T, U>),
    OfWindowed(Arc<dyn Fn(WindowedValue<T>) -> U + Send + Sync>),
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
        map: impl Fn(Taken<'_, T>) -> Result<Vec<U>> + Send + Sync + 'static,
    ) -> Self {
        Self { function: Function::OfValues(Arc::new(map)), coder, name: None }
    }

    /// Gives what `function` does.
    pub fn of<E: IntoElement<Element = U>>(
        function: impl Fn(T) -> E + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        Self::new(Arc::new(CoderRegistry::get_coder), move |values| {
            Ok(values.map(|value| function(value).into_element()))
        })
    }

    /// Like [`of`](Self::of), for a function whose error should end the run.
    pub fn try_of<E: IntoElement<Element = U>>(
        function: impl Fn(T) -> Result<E> + Send + Sync + 'static,
    ) -> Self
    where
        U: Element,
    {
        Self::new(Arc::new(CoderRegistry::get_coder), move |values| {
            values.try_map(|value| function(value).map(E::into_element))
        })
    }

    /// Like [`of`](Self::of), with a coder for what comes out.
    pub fn of_coded(
        function: impl Fn(T) -> U + Send + Sync + 'static,
        coder: impl Coder<Value = U>,
    ) -> Self {
        Self::new(given(coder), move |values| Ok(values.map(&function)))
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
        let from = input.get_coder().clone();
        let to = (self.coder)(input.get_pipeline().get_coder_registry())?;
        let function = match &self.function {
            Function::OfWindowed(function) => function.clone(),
            Function::OfValues(map) => {
                let map = map.clone();
                return Ok(input.each_block(self, to.clone(), move |mut block, sink| {
                    let made = map(block.elements.take(&from)?).map_err(Fault::Elsewhere)?;
                    Ok(Block::new(Elements::owned(made), block.stamps).pass_on(&to, sink)?)
                }));
            }
        };
        let old = input.windowing.clone();
        let form = if old.has_overlap() { WindowForm::Known } else { old.form };
        Ok(input.fused(self, to.clone(), Windowing { form, ..old.clone() }, move |flow, cx| {
            let (from, to, old, function) =
                (from.clone(), to.clone(), old.clone(), function.clone());
            flow.repeated(cx.name, &old).then(cx.name, to.clone(), move |block, sink| {
                let values = old.windowed_values(&block.bundles(&from)?, &from)?;
                let made = values.into_iter().map(&*function).collect();
                Ok(Block::new(Elements::owned(made), block.stamps).pass_on(&to, sink)?)
            })
        }))
    }
}
