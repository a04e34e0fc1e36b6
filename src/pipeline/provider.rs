//! Values that may not be known until a pipeline runs.

use std::any::type_name;
use std::fmt;

use crate::error::{Error, Result};
use crate::options::RunOptions;

/// One value for [`Create::of_provider`](crate::transforms::Create::of_provider).
pub trait ValueProvider: Send + Sync + 'static {
    /// The type of the value.
    type Value;

    /// Whether the value is known before a run.
    fn is_accessible(&self) -> bool;

    /// The value in a run with these options.
    fn get_with(&self, options: &RunOptions) -> Result<Self::Value>;

    /// The value now. It is an error if that is not accessible, even if it has a default.
    fn get(&self) -> Result<Self::Value> {
        match self.is_accessible() {
            true => self.get_with(&RunOptions::new()),
            false => {
                Err(Error::argument("a runtime value is not accessible until the pipeline runs"))
            }
        }
    }
}

/// A value that is known at once.
#[derive(Clone, Debug)]
pub struct StaticValueProvider<T>(T);

impl<T> StaticValueProvider<T> {
    /// Always gives `value`.
    pub fn of(value: T) -> Self {
        Self(value)
    }
}

impl<T: Clone + Send + Sync + 'static> ValueProvider for StaticValueProvider<T> {
    type Value = T;

    fn is_accessible(&self) -> bool {
        true
    }

    fn get_with(&self, _: &RunOptions) -> Result<T> {
        Ok(self.0.clone())
    }
}

/// The value that [`RunOptions::with_value`] gives a name in each run.
#[derive(Clone, Debug)]
pub struct RuntimeValueProvider<T> {
    name: String,
    default: Option<T>,
}

impl<T> RuntimeValueProvider<T> {
    /// The option of this name. A run that lacks it fails with [`Error::MissingOption`].
    pub fn of(name: impl Into<String>) -> Self {
        Self { name: name.into(), default: None }
    }

    /// The value for runs that lack the option.
    #[must_use]
    pub fn with_default(self, default: T) -> Self {
        Self { default: Some(default), ..self }
    }
}

impl<T: Clone + Send + Sync + 'static> ValueProvider for RuntimeValueProvider<T> {
    type Value = T;

    fn is_accessible(&self) -> bool {
        false
    }

    fn get_with(&self, options: &RunOptions) -> Result<T> {
        let name = &self.name;
        let Some((value, given)) = options.values.get(name) else {
            return self.default.clone().ok_or_else(|| Error::MissingOption { name: name.clone() });
        };
        let wrong_type = || {
            Error::argument(format!(
                "the option {name:?} must be {}, not {given}",
                type_name::<T>()
            ))
        };
        value.downcast_ref().cloned().ok_or_else(wrong_type)
    }
}

/// A function of another provider's value. It is called again in each run.
#[derive(Clone)]
pub struct NestedValueProvider<P, F> {
    inner: P,
    translate: F,
}

impl<P: ValueProvider, T, F: Fn(P::Value) -> T> NestedValueProvider<P, F> {
    /// Gives `translate` of what `inner` gives.
    pub fn of(inner: P, translate: F) -> Self {
        Self { inner, translate }
    }
}

impl<P: ValueProvider, T, F: Fn(P::Value) -> T + Send + Sync + 'static> ValueProvider
    for NestedValueProvider<P, F>
{
    type Value = T;

    fn is_accessible(&self) -> bool {
        self.inner.is_accessible()
    }

    fn get_with(&self, options: &RunOptions) -> Result<T> {
        self.inner.get_with(options).map(&self.translate)
    }
}

impl<P: fmt::Debug, F> fmt::Debug for NestedValueProvider<P, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NestedValueProvider").field(&self.inner).finish_non_exhaustive()
    }
}
