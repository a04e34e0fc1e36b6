//! The types that have a default coder, and the borrowed forms that convert into them.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::primitive::{
    BigEndianShortCoder, ByteCoder, UInt8Coder, UInt16Coder, UInt32Coder, UInt64Coder,
};
use super::{
    BooleanCoder, ByteArrayCoder, CoderRef, CoderRegistry, DoubleCoder, FloatCoder,
    GlobalWindowCoder, InstantCoder, IntervalWindowCoder, ListCoder, MapCoder, MappedCoder,
    NullableCoder, Row, StringUtf8Coder, TimestampedValueCoder, VarIntCoder, VarLongCoder,
    VoidCoder,
};
use crate::error::{Error, Result};
use crate::window::{GlobalWindow, IntervalWindow, Timestamp, TimestampedValue, Window};

/// A type whose coder can be inferred. Derive it for a struct or a fieldless enum.
///
/// An empty `impl Element for MyType {}` uses the coder in the pipeline's [`CoderRegistry`]. Whoever
/// implements this trait by hand also implements [`IntoElement`], with `Self` as the owned form.
///
/// ```
/// use keyfold::prelude::*;
///
/// #[derive(Element, Clone, Debug, PartialEq)]
/// struct Sale {
///     seller: String,
///     cents: Option<i64>,
/// }
///
/// let sale = Sale { seller: "ann".into(), cents: None };
/// let sales = Pipeline::new().apply(Create::of([sale.clone()]))?;
/// assert_eq!(sales.schema().field(1).name(), "cents");
/// assert_eq!(sales.collect()?, [sale]);
/// # Ok::<(), keyfold::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no default coder",
    note = "add `#[derive(Element)]` to it, or pass a coder with `Create::of_coded` or `with_output_coder`"
)]
pub trait Element: Send + Sized + 'static {
    /// The default coder. Ask `registry` for the coders of the type's parts.
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        registry.get_registered()
    }
}

/// What [`Create`](crate::transforms::Create) accepts: an [`Element`], or a borrowed form of one
/// such as `&str`. The derive implements it too.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no default coder",
    note = "add `#[derive(Element)]` to it, or pass a coder with `Create::of_coded`",
    note = "if it implements `Element` by hand, implement `IntoElement` too"
)]
pub trait IntoElement {
    /// The owned form.
    type Element: Element;

    /// Converts into the owned form.
    fn into_element(self) -> Self::Element;
}

macro_rules! into_self {
    ($($element:ty),*) => {$(
        impl IntoElement for $element {
            type Element = Self;

            fn into_element(self) -> Self {
                self
            }
        }
    )*};
}

macro_rules! default_coders {
    ($($element:ty => $coder:expr,)*) => {$(
        impl Element for $element {
            fn coder(_: &CoderRegistry) -> Result<CoderRef<Self>> {
                Ok(Arc::new($coder))
            }
        }
        into_self!($element);
    )*};
}

default_coders! {
    () => VoidCoder,
    bool => BooleanCoder,
    i8 => ByteCoder,
    i16 => BigEndianShortCoder,
    i32 => VarIntCoder,
    i64 => VarLongCoder,
    u8 => UInt8Coder,
    u16 => UInt16Coder,
    u32 => UInt32Coder,
    u64 => UInt64Coder,
    f32 => FloatCoder,
    f64 => DoubleCoder,
    String => StringUtf8Coder,
    Timestamp => InstantCoder,
    GlobalWindow => GlobalWindowCoder,
    IntervalWindow => IntervalWindowCoder,
    Window => MappedCoder::of(
        NullableCoder::of(IntervalWindowCoder),
        |window: &Window| window.interval(),
        |interval| Ok(interval.map_or(Window::Global, Window::Interval)),
    ),
    usize => MappedCoder::of(UInt64Coder, |&n: &usize| n as u64, |n| n.try_into().map_err(Error::decode)).native(),
    isize => MappedCoder::of(VarLongCoder, |&n: &isize| n as i64, |n| n.try_into().map_err(Error::decode)).native(),
    char => MappedCoder::of(StringUtf8Coder, char::to_string, |text| text.parse().map_err(Error::decode)).native(),
}

/// Rows have no default coder, because their type does not tell their schema.
impl Element for Row {}
into_self!(Row);

impl IntoElement for &str {
    type Element = String;

    fn into_element(self) -> String {
        self.to_owned()
    }
}

impl<T: IntoElement + Clone> IntoElement for &T {
    type Element = T::Element;

    fn into_element(self) -> T::Element {
        self.clone().into_element()
    }
}

impl<T: Element> Element for Option<T> {
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        Ok(Arc::new(NullableCoder::of(registry.get_coder::<T>()?)))
    }
}

impl<T: IntoElement> IntoElement for Option<T> {
    type Element = Option<T::Element>;

    fn into_element(self) -> Self::Element {
        self.map(T::into_element)
    }
}

/// A list, but for `Vec<u8>`, which is binary.
impl<T: Element> Element for Vec<T> {
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        let bytes: CoderRef<Vec<u8>> = Arc::new(ByteArrayCoder);
        match (&bytes as &dyn Any).downcast_ref::<CoderRef<Self>>() {
            Some(bytes) => Ok(bytes.clone()),
            None => Ok(Arc::new(ListCoder::of(registry.get_coder::<T>()?))),
        }
    }
}

impl<T: IntoElement> IntoElement for Vec<T> {
    type Element = Vec<T::Element>;

    fn into_element(self) -> Self::Element {
        self.into_iter().map(T::into_element).collect()
    }
}

impl<T: IntoElement + Clone> IntoElement for &[T] {
    type Element = Vec<T::Element>;

    fn into_element(self) -> Self::Element {
        self.to_vec().into_element()
    }
}

impl<T: Element> Element for TimestampedValue<T> {
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        Ok(Arc::new(TimestampedValueCoder::of(registry.get_coder::<T>()?)))
    }
}

impl<T: IntoElement> IntoElement for TimestampedValue<T> {
    type Element = TimestampedValue<T::Element>;

    fn into_element(self) -> Self::Element {
        TimestampedValue::of(self.value.into_element(), self.timestamp)
    }
}

/// A set is a sorted list, so that equal sets encode alike.
macro_rules! sets {
    ($($set:ident: $($bound:path),*;)*) => {$(
        impl<T: Element + Clone + Ord $(+ $bound)*> Element for $set<T> {
            fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
                let sorted = |set: &Self| set.iter().collect::<BTreeSet<_>>().into_iter().cloned().collect();
                let lists = ListCoder::of(registry.get_coder::<T>()?);
                Ok(Arc::new(MappedCoder::of(lists, sorted, |list| Ok(list.into_iter().collect()))))
            }
        }

        impl<T: IntoElement<Element: Clone + Ord $(+ $bound)*>> IntoElement for $set<T> {
            type Element = $set<T::Element>;

            fn into_element(self) -> Self::Element {
                self.into_iter().map(T::into_element).collect()
            }
        }
    )*};
}

sets!(BTreeSet: ; HashSet: Hash;);

impl<K: Element + Ord, V: Element> Element for BTreeMap<K, V> {
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        Ok(Arc::new(MapCoder::<Self, K, V>::of(registry.get_coder()?, registry.get_coder()?)))
    }
}

impl<K: IntoElement<Element: Ord>, V: IntoElement> IntoElement for BTreeMap<K, V> {
    type Element = BTreeMap<K::Element, V::Element>;

    fn into_element(self) -> Self::Element {
        self.into_iter().map(IntoElement::into_element).collect()
    }
}

impl<K, V, S> Element for HashMap<K, V, S>
where
    K: Element + Eq + Hash,
    V: Element,
    S: BuildHasher + Default + Send + 'static,
{
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        Ok(Arc::new(MapCoder::<Self, K, V>::of(registry.get_coder()?, registry.get_coder()?)))
    }
}

impl<K, V, S> IntoElement for HashMap<K, V, S>
where
    K: IntoElement<Element: Eq + Hash>,
    V: IntoElement,
    S: BuildHasher + Default + Send + 'static,
{
    type Element = HashMap<K::Element, V::Element, S>;

    fn into_element(self) -> Self::Element {
        self.into_iter().map(IntoElement::into_element).collect()
    }
}
