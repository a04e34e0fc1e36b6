//! Joins collections.

use std::sync::Arc;

use crate::coder::View;
use crate::error::{Error, Result};
use crate::pipeline::{Bundle, PCollection, PCollectionList, PTransform, WindowForm, named};

/// All the elements of several collections that are windowed alike, with the first one's coder.
///
/// ```
/// use keyfold::prelude::*;
///
/// let pipeline = Pipeline::new();
/// let (odd, even) = (pipeline.apply(Create::of([1, 3]))?, pipeline.apply(Create::of([2]))?);
/// let all = PCollectionList::of(&odd).and(&even).apply(Flatten::create())?;
/// assert_eq!(all.collect()?, [1, 3, 2]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[derive(Default)]
pub struct Flatten {
    name: Option<String>,
}

named!(Flatten, "Flatten", name);

impl Flatten {
    /// The transform.
    pub fn create() -> Self {
        Self::default()
    }
}

impl<T: 'static> PTransform<PCollectionList<T>> for Flatten {
    type Output = PCollection<T>;

    fn apply(&self, inputs: PCollectionList<T>) -> Result<PCollection<T>> {
        let (inputs, first) = (inputs.get_all(), &inputs.get_all()[0]);
        if let Some(other) =
            inputs.iter().find(|input| !input.get_pipeline().is(first.get_pipeline()))
        {
            return Err(Error::argument(format!("{:?} is in another pipeline", other.get_name())));
        }
        let mut windowing = first.windowing.clone();
        let differs = |input: &&PCollection<T>| {
            input.windowing.window_fn != windowing.window_fn
                || input.windowing.is_merged != windowing.is_merged
                || input.windowing.panes != windowing.panes
        };
        if let Some(other) = inputs.iter().find(differs) {
            let (first, other) = (first.get_name(), other.get_name());
            return Err(Error::argument(format!(
                "{first:?} and {other:?} are windowed differently; apply `WindowInto` to both"
            )));
        }
        let mut streams = inputs.iter().filter_map(|input| input.windowing.watermarks.clone());
        windowing.watermarks = streams.next();
        if streams.any(|watermarks| Some(watermarks) != windowing.watermarks) {
            return Err(Error::argument(
                "streams with different watermarks have no one order; make them one `TestStream`",
            ));
        }
        if inputs.iter().any(|input| input.windowing.form != windowing.form) {
            windowing.form = WindowForm::Known;
        }
        let to = first.get_coder().clone();
        let coders: Vec<_> = inputs.iter().map(|input| input.get_coder().clone()).collect();
        let steps = inputs.iter().map(|input| input.step).collect();
        Ok(first.get_pipeline().add_step(self, steps, to.clone(), windowing.clone(), move |cx| {
            let mut all = Vec::new();
            for (input, from) in coders.iter().enumerate() {
                let is_alike = Arc::ptr_eq(from, &to)
                    || (from.is_native() && to.is_native() && from.field() == to.field());
                let recode = |bundle: &Bundle, _| {
                    let parts = View::All(&from.decode_all(&bundle.values)?).encode(&to)?;
                    Ok(Bundle::of_parts(parts, &bundle.stamps))
                };
                let bundles = cx.stored(input)?;
                all.extend(if is_alike {
                    bundles.to_vec()
                } else {
                    cx.each_bundle(&bundles, recode)?
                });
            }
            Ok(if windowing.form == WindowForm::Known { windowing.expand(&all)? } else { all }
                .into())
        }))
    }
}
