//! Checks of a pipeline's collections.

use std::collections::HashMap;
use std::fmt::Debug;

use super::pairing::{Parts, checked_tolerance, unpaired};
use super::subject::{LISTED, Subject, failed};
use crate::coder::{IntoElement, View, values_of};
use crate::column::plain;
use crate::error::{Error, Result};
use crate::pipeline::PCollection;
use crate::window::Window;

impl<T: 'static> Subject for PCollection<T> {
    type Assertion<'a> = Assertion<'a, T>;

    fn assertion(&self) -> Assertion<'_, T> {
        Assertion { collection: self, window: None, tolerance: None }
    }
}

/// What [`assert_that`](super::assert_that) gives for a collection.
#[derive(Debug)]
#[must_use = "nothing is checked until a method such as `contains_in_any_order` is called"]
pub struct Assertion<'a, T: 'static> {
    collection: &'a PCollection<T>,
    window: Option<Window>,
    tolerance: Option<f64>,
}

impl<T: Debug> Assertion<'_, T> {
    /// Looks only at the elements in this window.
    pub fn in_window(self, window: impl Into<Window>) -> Self {
        Self { window: Some(window.into()), ..self }
    }

    /// Lets each float in a value differ by `tolerance`, or by that share of a float beyond ±1. Values
    /// are then compared by their columns, in which NaN equals NaN.
    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Checks that `test` holds of all the values together, which come in no promised order.
    ///
    /// ```
    /// use keyfold::prelude::*;
    /// use keyfold::testing::assert_that;
    ///
    /// let waits = Pipeline::new().apply(Create::of([0.5, 0.25]))?;
    /// assert_that(&waits).satisfies(|all| all.iter().all(|wait| *wait < 1.0))?;
    /// # Ok::<(), keyfold::Error>(())
    /// ```
    pub fn satisfies(self, test: impl FnOnce(&[T]) -> bool) -> Result<()> {
        let found = self.found()?;
        if test(&found) {
            return Ok(());
        }
        Err(self.failure(format!(
            "does not satisfy the test; it has {}",
            listed(found.iter().collect())
        )))
    }

    fn found(&self) -> Result<Vec<T>> {
        let mut all = self.collection.collect_windowed()?;
        all.retain(|each| self.window.is_none_or(|window| each.windows().contains(&window)));
        Ok(all.into_iter().map(|each| each.into_value()).collect())
    }

    fn failure(&self, what: String) -> Error {
        let window = self.window.map(|window| format!(" in {window:?}")).unwrap_or_default();
        failed(format!("{:?}{window} {what}", self.collection.get_name()))
    }

    fn parts_of(&self, values: &[T]) -> Result<Vec<Parts>> {
        let mut parts = Vec::new();
        for array in View::All(values).encode(self.collection.get_coder())? {
            parts.extend(values_of(&plain(&array)?)?.iter().map(Parts::of));
        }
        Ok(parts)
    }
}

impl<T: PartialEq + Debug> Assertion<'_, T> {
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
        let (expected, found) = (Vec::from_iter(expected), self.found()?);
        let [missing, mut extra] = match self.tolerance.map(checked_tolerance).transpose()? {
            None => unequal(&expected, &found),
            Some(tolerance) => {
                let [missing, extra] =
                    unpaired(&self.parts_of(&expected)?, &self.parts_of(&found)?, tolerance);
                [(missing, &expected), (extra, &found)].map(|(places, values)| {
                    places.into_iter().map(|place| &values[place]).collect()
                })
            }
        };
        if missing.is_empty() && extra.is_empty() {
            return Ok(());
        }
        extra.sort_by_cached_key(|value| format!("{value:?}"));
        Err(self.failure(format!("differs; missing {}; extra {}", listed(missing), listed(extra))))
    }
}

/// The expected values and the found ones that have no equal on the other side.
fn unequal<'a, T: PartialEq + Debug>(expected: &'a [T], found: &'a [T]) -> [Vec<&'a T>; 2] {
    // Values that print alike are compared first, which spares comparing all with all.
    let mut alike: HashMap<String, Vec<&T>> = HashMap::new();
    found.iter().for_each(|value| alike.entry(format!("{value:?}")).or_default().push(value));
    let take = |values: &mut Vec<&'a T>, value: &T| {
        values.iter().rposition(|known| *known == value).map(|at| values.remove(at))
    };
    let is_unmatched = |value: &&T| {
        alike.get_mut(&format!("{value:?}")).and_then(|alike| take(alike, value)).is_none()
    };
    let mut missing: Vec<&T> = expected.iter().filter(is_unmatched).collect();
    let mut extra: Vec<&T> = alike.into_values().flatten().collect();
    missing.retain(|value| take(&mut extra, value).is_none());
    [missing, extra]
}

fn listed<T: Debug>(values: Vec<&T>) -> String {
    format!("({}): {:?}", values.len(), &values[..values.len().min(LISTED)])
}
