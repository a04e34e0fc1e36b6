//! The traits of transforms, and their names.

use std::cell::RefCell;

use crate::coder::short_type_name;
use crate::error::Result;

/// What a transform is called.
pub trait Transform {
    /// The name of its step.
    fn get_name(&self) -> String {
        self.get_default_name()
    }

    /// The name that it has unless it was given one.
    fn get_default_name(&self) -> String {
        self.get_kind_string()
    }

    /// What kind of transform it is. By default, the name of its type.
    fn get_kind_string(&self) -> String {
        short_type_name::<Self>().to_owned()
    }
}

/// Adds steps to a pipeline. Write one to give several steps a name.
///
/// ```
/// use keyfold::prelude::*;
///
/// struct CountWords;
///
/// impl Transform for CountWords {}
///
/// impl PTransform<PCollection<String>> for CountWords {
///     type Output = PCollection<(String, i64)>;
///
///     fn apply(&self, words: PCollection<String>) -> keyfold::Result<Self::Output> {
///         words.apply(WithKeys::of(String::clone))?.apply(Combine::per_key(Count))
///     }
/// }
///
/// let counts = Pipeline::new().apply(Create::of(["to", "be", "to"]))?.apply(CountWords)?;
/// assert_eq!(counts.get_name(), "CountWords/Combine.PerKey");
/// # Ok::<(), keyfold::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be applied to `{In}`")]
pub trait PTransform<In>: Transform {
    /// What it gives, usually a [`PCollection`](super::PCollection).
    type Output;

    /// Adds the steps. Call it through the input's own `apply`, which names them.
    fn apply(&self, input: In) -> Result<Self::Output>;
}

thread_local! {
    /// The names of the transforms that this thread is inside.
    static SCOPE: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// The full name of the transform that is being applied.
pub(super) fn current_name() -> Option<String> {
    SCOPE.with_borrow(|scope| (!scope.is_empty()).then(|| scope.join("/")))
}

pub(super) fn apply_named<In, T: PTransform<In>>(transform: &T, input: In) -> Result<T::Output> {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            SCOPE.with_borrow_mut(Vec::pop);
        }
    }
    let name = transform.get_name();
    SCOPE.with_borrow_mut(|scope| scope.push(name));
    let _leave = Leave;
    transform.apply(input).map_err(|error| error.in_step(&current_name().unwrap_or_default()))
}

/// Gives a transform its kind, `with_name`, `set_name`, and `Display` as `name [kind]`.
macro_rules! named {
    ($transform:ident$(<$($parameter:ident),*>)?, $kind:literal, $($name:ident).+) => {
        impl$(<$($parameter),*>)? $transform$(<$($parameter),*>)? {
            /// Names the step.
            #[must_use]
            pub fn with_name(mut self, name: impl Into<String>) -> Self {
                self.set_name(name);
                self
            }

            /// Names the step, in place.
            pub fn set_name(&mut self, name: impl Into<String>) {
                self.$($name).+ = Some(name.into());
            }
        }

        impl$(<$($parameter),*>)? $crate::pipeline::Transform for $transform$(<$($parameter),*>)? {
            fn get_name(&self) -> String {
                self.$($name).+.clone().unwrap_or_else(|| $kind.to_owned())
            }

            fn get_kind_string(&self) -> String {
                $kind.to_owned()
            }
        }

        impl$(<$($parameter),*>)? std::fmt::Display for $transform$(<$($parameter),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let name = $crate::pipeline::Transform::get_name(self);
                write!(f, "{} [{}]", $crate::column::printable(&name), $kind)
            }
        }

        impl$(<$($parameter),*>)? std::fmt::Debug for $transform$(<$($parameter),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use named;
