//! Joins collections.

use std::sync::Arc;

use crate::column::encode_in_parts;
use crate::error::{Error, Result};
use crate::pipeline::{Bundle, PCollection, PCollectionList, PTransform, named};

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
        if let Some(other) = inputs.iter().find(|input| input.windowing != first.windowing) {
            let (first, other) = (first.get_name(), other.get_name());
            return Err(Error::argument(format!(
                "{first:?} and {other:?} are windowed differently; apply `WindowInto` to both"
            )));
        }
        let (to, coders): (_, Vec<_>) = (
            first.get_coder().clone(),
            inputs.iter().map(|input| input.get_coder().clone()).collect(),
        );
        let steps = inputs.iter().map(|input| input.step).collect();
        Ok(first.get_pipeline().add_step(
            self,
            steps,
            to.clone(),
            first.windowing.clone(),
            move |cx| {
                let mut all = Vec::new();
                for (bundles, from) in cx.inputs.iter().zip(&coders) {
                    let is_alike = Arc::ptr_eq(from, &to)
                        || (from.is_native() && to.is_native() && from.field() == to.field());
                    let recode = |bundle: &Bundle, _| {
                        let parts =
                            encode_in_parts(&from.decode_all(&bundle.values)?, &|values| {
                                to.encode_checked(values)
                            })?;
                        Ok(bundle.derive_all(parts, &Vec::from_iter(0..bundle.len() as u32)))
                    };
                    all.extend(if is_alike {
                        bundles.to_vec()
                    } else {
                        cx.each_bundle(bundles, recode)?
                    });
                }
                Ok(all)
            },
        ))
    }
}
