//! The default coders of tuples.

use std::sync::Arc;

use super::record::{Members, RecordCoder, record};
use super::{CoderRef, CoderRegistry, Element, IntoElement, KvCoder};
use crate::error::Result;

impl<K: Element, V: Element> Element for (K, V) {
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        Ok(Arc::new(KvCoder::of(registry.get_coder::<K>()?, registry.get_coder::<V>()?)))
    }
}

macro_rules! tuple {
    ($($index:tt $member:ident $value:ident),*) => {
        impl<$($member: IntoElement),*> IntoElement for ($($member,)*) {
            type Element = ($($member::Element,)*);

            fn into_element(self) -> Self::Element {
                ($(self.$index.into_element(),)*)
            }
        }
    };
}

macro_rules! long_tuple {
    ($($index:tt $member:ident $value:ident),*) => {
        tuple!($($index $member $value),*);
        record!(<$($member),*> ($($member,)*): $($index $index $value),* => ($($value,)*));

        impl<$($member: Element),*> Element for ($($member,)*) {
            fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
                let members = Members::default()
                    $(.with(stringify!($index), registry.get_coder::<$member>()?))*;
                Ok(Arc::new(RecordCoder::new(members)))
            }
        }
    };
}

tuple!(0 A a, 1 B b);
long_tuple!(0 A a, 1 B b, 2 C c);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d, 4 E e);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d, 4 E e, 5 F f);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d, 4 E e, 5 F f, 6 G g);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d, 4 E e, 5 F f, 6 G g, 7 H h);
