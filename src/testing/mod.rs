//! Checks for your own pipelines and combiners.
//!
//! ```
//! use keyfold::prelude::*;
//! use keyfold::testing::{assert_that, check_combine_fn};
//!
//! let sales = Pipeline::new().apply(Create::of([("ann", 3), ("bo", 1), ("ann", 2)]))?;
//! let totals = sales.apply(Combine::per_key(Sum))?;
//! assert_that(&totals).contains_in_any_order([("bo", 1), ("ann", 5)])?;
//!
//! check_combine_fn(&reduce(i32::max), &[3, 1, 2])?;
//! assert!(check_combine_fn(&reduce(|a: i32, b| a - b), &[3, 1, 2]).is_err());
//! # Ok::<(), keyfold::Error>(())
//! ```

mod stream;

use std::collections::HashMap;
use std::fmt::Debug;

use fastrand::Rng;

pub use self::stream::TestStream;
use crate::coder::IntoElement;
use crate::combine::CombineFn;
use crate::error::{Error, Result};
use crate::pipeline::PCollection;
use crate::window::Window;

const TRIALS: u64 = 200;
/// A failure lists this many of the values that are missing, and of those that are extra.
const LISTED: usize = 20;

/// Starts a check of a collection. The check runs the steps that the collection needs.
pub fn assert_that<T>(collection: &PCollection<T>) -> Assertion<'_, T> {
    Assertion { collection, window: None }
}

/// See [`assert_that`].
#[derive(Debug)]
#[must_use = "nothing is checked until a method such as `contains_in_any_order` is called"]
pub struct Assertion<'a, T: 'static> {
    collection: &'a PCollection<T>,
    window: Option<Window>,
}

impl<T: PartialEq + Debug> Assertion<'_, T> {
    /// Looks only at the elements in this window.
    pub fn in_window(self, window: impl Into<Window>) -> Self {
        Self { window: Some(window.into()), ..self }
    }

    /// Checks for exactly these values, each as often as it is given. Integer literals are `i32`
    /// here, so write a count as `2_i64`.
    ///
    /// # Errors
    /// [`Error::Assertion`], which lists what is missing and what is extra.
    pub fn contains_in_any_order(
        self,
        expected: impl IntoIterator<Item: IntoElement<Element = T>>,
    ) -> Result<()> {
        self.contains_values(expected.into_iter().map(IntoElement::into_element))
    }

    /// Checks that there are no values.
    pub fn is_empty(self) -> Result<()> {
        self.contains_values([])
    }

    /// Like [`contains_in_any_order`](Self::contains_in_any_order), for a type with no default coder.
    pub fn contains_values(self, expected: impl IntoIterator<Item = T>) -> Result<()> {
        let is_wanted =
            |windows: &[Window]| self.window.is_none_or(|window| windows.contains(&window));
        // Values that print alike are compared first, which spares comparing all with all.
        let mut found: HashMap<String, Vec<T>> = HashMap::new();
        for each in
            self.collection.collect_windowed()?.into_iter().filter(|each| is_wanted(each.windows()))
        {
            found.entry(format!("{:?}", each.value())).or_default().push(each.into_value());
        }
        let take = |values: &mut Vec<T>, value: &T| {
            values.iter().rposition(|known| known == value).map(|at| values.remove(at))
        };
        let is_unmatched = |value: &T| {
            found.get_mut(&format!("{value:?}")).and_then(|alike| take(alike, value)).is_none()
        };
        let mut missing: Vec<T> = expected.into_iter().filter(is_unmatched).collect();
        let mut extra: Vec<T> = found.into_values().flatten().collect();
        missing.retain(|value| take(&mut extra, value).is_none());
        if missing.is_empty() && extra.is_empty() {
            return Ok(());
        }
        extra.sort_by_cached_key(|value| format!("{value:?}"));
        let list =
            |values: &[T]| format!("({}): {:?}", values.len(), &values[..values.len().min(LISTED)]);
        let (name, window) = (
            self.collection.get_name(),
            self.window.map(|window| format!(" in {window:?}")).unwrap_or_default(),
        );
        Err(Error::Assertion {
            reason: format!(
                "{name:?}{window} differs; missing {}; extra {}",
                list(&missing),
                list(&extra)
            ),
        })
    }
}

/// Checks a combiner's laws: however `values` are shuffled, split and merged, with empty parts and
/// through its accumulator coder and `duplicate`, the result is that of adding them in order.
///
/// # Errors
/// [`Error::Assertion`], which shows a split that gave another result.
pub fn check_combine_fn<In: Clone + Debug, F: CombineFn<In, Out: PartialEq + Debug>>(
    combiner: &F,
    values: &[In],
) -> Result<()> {
    check_combine_fn_by(combiner, values, PartialEq::eq)
}

/// Like [`check_combine_fn`], with your own idea of equal results, as float rounding may need.
pub fn check_combine_fn_by<In: Clone + Debug, F: CombineFn<In, Out: Debug>>(
    combiner: &F,
    values: &[In],
    equal: impl Fn(&F::Out, &F::Out) -> bool,
) -> Result<()> {
    let fold = |values: &[In]| {
        let mut acc = combiner.create();
        values.iter().try_for_each(|value| combiner.add(&mut acc, value.clone())).map(|()| acc)
    };
    let expected = combiner.extract(fold(values)?)?;
    for mut rng in (0..TRIALS).map(Rng::with_seed) {
        let (mut shuffled, mut parts) =
            (values.to_vec(), vec![Vec::new(); rng.usize(1..=values.len().min(16) + 2)]);
        rng.shuffle(&mut shuffled);
        for value in shuffled {
            let part = rng.usize(..parts.len());
            parts[part].push(value);
        }
        let mut accs = parts.iter().map(|part| fold(part)).collect::<Result<Vec<_>>>()?;
        while accs.len() > 1 {
            let other = travel(combiner, accs.swap_remove(rng.usize(..accs.len())), &mut rng)?;
            let target = rng.usize(..accs.len());
            combiner.merge(&mut accs[target], other)?;
        }
        let found = combiner.extract(accs.remove(0))?;
        if !equal(&found, &expected) {
            let reason = format!(
                "adding in order gives {expected:?}, but merging the parts {parts:?} gives {found:?}"
            );
            return Err(Error::Assertion { reason });
        }
    }
    Ok(())
}

/// The accumulator, a copy of it, or what its coder makes of it.
fn travel<In, F: CombineFn<In>>(combiner: &F, acc: F::Acc, rng: &mut Rng) -> Result<F::Acc> {
    match (rng.u8(..3), combiner.accumulator_coder()) {
        (0, Some(coder)) => Ok(coder.decode_all(&coder.encode_checked(&[acc])?)?.remove(0)),
        (1, _) => Ok(combiner.duplicate(&acc).unwrap_or(acc)),
        _ => Ok(acc),
    }
}
