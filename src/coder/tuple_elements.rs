//! The default coders of tuples.

use std::sync::Arc;

use super::plain::Plain;
use super::record::{Members, RecordCoder, record};
use super::same::Same;
use super::{CoderRef, CoderRegistry, Element, IntoElement, KvCoder};
use crate::error::Result;

macro_rules! plain_members {
    ($($index:tt $member:ident),*) => {
        fn __plain(depth: usize) -> Option<Plain<Self>> {
            Plain::of_members($($member::__plain(depth).is_some())&&*)
        }

        #[inline]
        fn __copy(&self) -> Self {
            ($(self.$index.__copy(),)*)
        }

        #[inline]
        fn __size(&self) -> usize {
            0_usize$(.saturating_add(self.$index.__size()))*
        }
    };
}

impl<K: Element, V: Element> Element for (K, V) {
    plain_members!(0 K, 1 V);

    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        Ok(Arc::new(KvCoder::of(registry.get_coder::<K>()?, registry.get_coder::<V>()?)))
    }
}

macro_rules! tuple {
    ($($index:tt $member:ident),*) => {
        impl<$($member: IntoElement),*> IntoElement for ($($member,)*) {
            type Element = ($($member::Element,)*);

            fn into_element(self) -> Self::Element {
                ($(self.$index.into_element(),)*)
            }

            fn __same() -> Option<Same<Self, Self::Element>> {
                Same::of_members($($member::__same().is_some())&&*)
            }

            #[inline]
            fn __overwrite(self, slot: &mut Self::Element) {
                $(self.$index.__overwrite(&mut slot.$index);)*
            }
        }
    };
}

macro_rules! long_tuple {
    ($($index:tt $member:ident $value:ident),*) => {
        tuple!($($index $member),*);
        record!(<$($member),*> ($($member,)*): $($index $index $value),* => ($($value,)*));

        impl<$($member: Element),*> Element for ($($member,)*) {
            plain_members!($($index $member),*);

            fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
                let members = Members::default()
                    $(.with(stringify!($index), registry.get_coder::<$member>()?))*;
                Ok(Arc::new(RecordCoder::new(members)))
            }
        }
    };
}

tuple!(0 A, 1 B);
long_tuple!(0 A a, 1 B b, 2 C c);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d, 4 E e);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d, 4 E e, 5 F f);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d, 4 E e, 5 F f, 6 G g);
long_tuple!(0 A a, 1 B b, 2 C c, 3 D d, 4 E e, 5 F f, 6 G g, 7 H h);
