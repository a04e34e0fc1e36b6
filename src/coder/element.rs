//! The types that have a default coder, and the borrowed forms that convert into them.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::plain::Plain;
use super::primitive::{
    BigEndianShortCoder, ByteCoder, UInt8Coder, UInt16Coder, UInt32Coder, UInt64Coder,
};
use super::same::Same;
use super::{
    BooleanCoder, ByteArrayCoder, CoderRef, CoderRegistry, DoubleCoder, FloatCoder,
    GlobalWindowCoder, InstantCoder, IntervalWindowCoder, ListCoder, MapCoder, MappedCoder,
    NullableCoder, Row, StringUtf8Coder, TimestampedValueCoder, VarIntCoder, VarLongCoder,
    VoidCoder,
};
use crate::column::overwrite;
use crate::error::{Error, Result};
use crate::window::{GlobalWindow, IntervalWindow, Timestamp, TimestampedValue, Window};

/// A type whose coder can be inferred. Derive it for a struct or an enum.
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
    note = "if the type is yours, add `#[derive(Element)]` to it",
    note = "if it is a field's, give the field `#[element(coder = …)]`, perhaps a `MappedCoder`, or `#[element(skip)]`",
    note = "if it is another crate's and has serde, use `Create::of_serde` or a `SerdeCoder`, with keyfold's feature `serde`",
    note = "otherwise pass a coder with `Create::of_coded` or `with_output_coder`",
    note = "`Uuid` and `Decimal` need keyfold's features `uuid` and `rust_decimal`"
)]
pub trait Element: Send + Sized + 'static {
    /// The default coder. Ask `registry` for the coders of the type's parts.
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        registry.get_registered()
    }

    /// A witness that the next two methods work, so that values can stay as they are until a step
    /// needs them. `depth` counts the derived types around this one, as those may contain each
    /// other.
    #[doc(hidden)]
    fn __plain(_depth: usize) -> Option<Plain<Self>> {
        None
    }

    #[doc(hidden)]
    fn __copy(&self) -> Self {
        unreachable!("only plain values are copied")
    }

    /// An upper bound on the value's bytes of text and items of lists, or `usize::MAX` if its coder
    /// refuses it.
    #[doc(hidden)]
    fn __size(&self) -> usize {
        0
    }
}

/// What [`Create`](crate::transforms::Create) accepts: an [`Element`], or a borrowed form of one
/// such as `&str`. The derive implements it too.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no default coder",
    note = "if the type is yours, add `#[derive(Element)]` to it; otherwise pass a coder with `Create::of_coded`",
    note = "if it is another crate's and has serde, use `Create::of_serde`, with keyfold's feature `serde`",
    note = "if it implements `Element` by hand, implement `IntoElement` too"
)]
pub trait IntoElement {
    /// The owned form.
    type Element: Element;

    /// Converts into the owned form.
    fn into_element(self) -> Self::Element;

    /// A witness that the type converts into itself.
    #[doc(hidden)]
    fn __same() -> Option<Same<Self, Self::Element>>
    where
        Self: Sized,
    {
        None
    }

    /// Converts into an older element, whose allocations it may take over.
    #[doc(hidden)]
    #[inline]
    fn __overwrite(self, slot: &mut Self::Element)
    where
        Self: Sized,
    {
        *slot = self.into_element();
    }

    #[doc(hidden)]
    #[inline]
    fn __overwrite_from(&self, slot: &mut Self::Element)
    where
        Self: Clone,
    {
        *slot = self.clone().into_element();
    }
}

macro_rules! into_self {
    ($($element:ty),*) => {$(
        impl IntoElement for $element {
            type Element = Self;

            #[inline]
            fn into_element(self) -> Self {
                self
            }

            fn __same() -> Option<$crate::coder::same::Same<Self, Self>> {
                $crate::coder::same::Same::YES
            }
        }
    )*};
}

/// Makes plain elements of types that are `Clone`. A closure may follow for [`Element::__size`].
macro_rules! default_coders {
    ($($element:ty => $coder:expr $(; $size:expr)?,)*) => {$(
        impl Element for $element {
            $crate::coder::element::plain_by_clone!($coder $(; $size)?);
        }
        $crate::coder::element::into_self!($element);
    )*};
}

macro_rules! plain_by_clone {
    ($coder:expr $(; $size:expr)?) => {
        fn __plain(_: usize) -> Option<$crate::coder::plain::Plain<Self>> {
            $crate::coder::plain::IfSync::<Self>::PLAIN
        }

        fn coder(_: &$crate::coder::CoderRegistry) -> Result<CoderRef<Self>> {
            Ok(Arc::new($coder))
        }

        #[inline]
        fn __copy(&self) -> Self {
            Clone::clone(self)
        }

        $(
            #[inline]
            fn __size(&self) -> usize {
                let size: fn(&Self) -> usize = $size;
                size(self)
            }
        )?
    };
}
pub(super) use {default_coders, into_self, plain_by_clone};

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

impl Element for String {
    plain_by_clone!(StringUtf8Coder; String::len);
}

impl IntoElement for String {
    type Element = Self;

    fn into_element(self) -> Self {
        self
    }

    fn __same() -> Option<Same<Self, Self>> {
        Same::YES
    }

    #[inline]
    fn __overwrite_from(&self, slot: &mut Self) {
        self.as_str().__overwrite(slot);
    }
}

impl IntoElement for &str {
    type Element = String;

    fn into_element(self) -> String {
        self.to_owned()
    }

    #[inline]
    fn __overwrite(self, slot: &mut String) {
        overwrite(slot, self);
    }
}

impl<T: IntoElement + Clone> IntoElement for &T {
    type Element = T::Element;

    fn into_element(self) -> T::Element {
        self.clone().into_element()
    }

    #[inline]
    fn __overwrite(self, slot: &mut T::Element) {
        T::__overwrite_from(self, slot);
    }
}

impl<T: Element> Element for Option<T> {
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        Ok(Arc::new(NullableCoder::of(registry.get_coder::<T>()?)))
    }

    fn __plain(depth: usize) -> Option<Plain<Self>> {
        Plain::of_members(T::__plain(depth).is_some())
    }

    fn __copy(&self) -> Self {
        self.as_ref().map(T::__copy)
    }

    fn __size(&self) -> usize {
        self.as_ref().map_or(0, T::__size)
    }
}

impl<T: IntoElement> IntoElement for Option<T> {
    type Element = Option<T::Element>;

    fn into_element(self) -> Self::Element {
        self.map(T::into_element)
    }

    fn __overwrite(self, slot: &mut Self::Element) {
        match (self, slot) {
            (Some(value), Some(slot)) => value.__overwrite(slot),
            (other, slot) => *slot = other.into_element(),
        }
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

    fn __plain(depth: usize) -> Option<Plain<Self>> {
        Plain::of_members(T::__plain(depth).is_some())
    }

    fn __copy(&self) -> Self {
        self.iter().map(T::__copy).collect()
    }

    fn __size(&self) -> usize {
        self.iter().map(T::__size).fold(self.len(), usize::saturating_add)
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
