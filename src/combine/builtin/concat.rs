//! Joins texts.

use std::borrow::Cow;
use std::sync::Arc;

use crate::aggregate::{Aggregate, Parameter, Spec, catalog};
use crate::coder::{CoderRef, CoderRegistry, Element, default_coder};
use crate::combine::adapter::lower;
use crate::combine::coded::Coded;
use crate::combine::function::CombineFn;
use crate::combine::lowering::{Lowering, Shared};
use crate::error::Result;

/// The texts in input order, joined into a `String`. Of `Option`s it skips `None`, and gives `None` if
/// nothing is left.
#[derive(Clone, Debug)]
pub struct Concat(String);

impl Concat {
    /// Puts `separator` between the texts.
    pub fn of(separator: impl Into<String>) -> Self {
        Self(separator.into())
    }

    fn append(&self, joined: &mut Option<String>, text: Option<&str>) {
        match (joined, text) {
            (Some(joined), Some(text)) => joined.extend([&self.0, text]),
            (joined @ None, text) => *joined = text.map(str::to_owned),
            (Some(_), None) => {}
        }
    }
}

/// What [`Concat`] joins. It is not exported, so that nothing else can implement it.
#[diagnostic::on_unimplemented(message = "`{Self}` is not text")]
pub trait Text: Element {
    type Joined: Text<Joined = Self::Joined>;

    fn text(&self) -> Option<&str>;
    fn joined(text: Option<String>) -> Self::Joined;
}

macro_rules! texts {
    ($($text:ty),*) => {$(
        impl Text for $text {
            type Joined = String;

            fn text(&self) -> Option<&str> {
                Some(self)
            }

            fn joined(text: Option<String>) -> String {
                text.unwrap_or_default()
            }
        }

        impl Text for Option<$text> {
            type Joined = Option<String>;

            fn text(&self) -> Option<&str> {
                self.as_deref()
            }

            fn joined(text: Option<String>) -> Option<String> {
                text
            }
        }
    )*};
}

texts!(String, Box<str>, Arc<str>, Cow<'static, str>);

impl<T: Text> CombineFn<T> for Concat {
    type Acc = Option<String>;
    type Out = T::Joined;

    fn create(&self) -> Option<String> {
        None
    }

    fn add(&self, joined: &mut Option<String>, input: T) -> Result<()> {
        self.append(joined, input.text());
        Ok(())
    }

    fn merge(&self, joined: &mut Option<String>, other: Option<String>) -> Result<()> {
        self.append(joined, other.as_deref());
        Ok(())
    }

    fn extract(&self, joined: Option<String>) -> Result<T::Joined> {
        Ok(T::joined(joined))
    }

    fn output_coder(&self, _: &CoderRef<T>) -> Option<CoderRef<T::Joined>> {
        default_coder()
    }

    fn __builtin(&self) -> Option<Spec> {
        Some(catalog::CONCAT.with(Parameter::Separator(self.0.clone())))
    }

    /// Texts that a coder of the user's hides are decoded for the columnar form, which alone knows their order.
    fn __lower(
        this: &Shared<Self>,
        input: &Coded<T>,
        output: &CoderRef<T::Joined>,
        lowering: &mut Lowering<'_>,
    ) -> Result<Option<Arc<dyn Aggregate>>> {
        if input.coder.is_native() {
            return Ok(None);
        }
        let plain = |text: &T| T::joined(text.text().map(str::to_owned));
        let texts = input.map(CoderRegistry::new().get_coder()?, plain, &mut lowering.binder)?;
        lower(this.part(|all| all), texts, output.clone(), lowering).map(Some)
    }
}
