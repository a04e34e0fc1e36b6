//! The order that built-ins follow.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use crate::window::Timestamp;

/// A type with a total order, which unlike [`Ord`] includes floats: NaN is the greatest.
///
/// Of values that compare equal, [`Min`](super::Min), `Max`, `Top` and `Bottom` may keep any.
///
/// ```
/// use std::cmp::Ordering;
/// use keyfold::combine::Ordered;
///
/// #[derive(PartialEq, Eq, PartialOrd, Ord)]
/// struct Version(u32, u32);
///
/// impl Ordered for Version {
///     fn compare(&self, other: &Self) -> Ordering {
///         self.cmp(other)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no order that keyfold knows",
    note = "implement `keyfold::combine::Ordered` for it, or give the order, as in `Max.by_key(…)` or `Max.by(Ord::cmp)`"
)]
pub trait Ordered: Send + Sized + 'static {
    /// How this value ranks against another.
    fn compare(&self, other: &Self) -> Ordering;

    /// Whether the default coder's arrays sort as the values do.
    #[doc(hidden)]
    const IN_COLUMN_ORDER: bool = false;

    #[doc(hidden)]
    fn is_null(&self) -> bool {
        false
    }

    /// The greatest or the least of no values.
    #[doc(hidden)]
    fn of_nothing(_greatest: bool) -> Option<Self> {
        None
    }
}

macro_rules! ordered {
    ($compare:expr; $($ordered:ty: $least:expr, $most:expr;)*) => {$(
        impl Ordered for $ordered {
            const IN_COLUMN_ORDER: bool = true;

            fn compare(&self, other: &Self) -> Ordering {
                let compare: fn(&Self, &Self) -> Ordering = $compare;
                compare(self, other)
            }

            fn of_nothing(greatest: bool) -> Option<Self> {
                if greatest { $least } else { $most }
            }
        }
    )*};
    ($($ordered:ty),*) => {
        ordered!(Ord::cmp; $($ordered: Some(Self::MIN), Some(Self::MAX);)*);
    };
}

ordered!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, char, Timestamp);
ordered!(Ord::cmp; bool: Some(false), Some(true););

/// Types whose least and greatest values are none that their coder would take, or that anyone wants.
macro_rules! unbounded {
    ($($ordered:ty),*) => {
        ordered!(Ord::cmp; $($ordered: None, None;)*);
    };
}

unbounded!(String, Box<str>, Arc<str>, Cow<'static, str>, i128, Ipv4Addr, Ipv6Addr);
unbounded!(Duration, SystemTime, NaiveDate, NaiveTime, NaiveDateTime, DateTime<Utc>, TimeDelta);
#[cfg(feature = "uuid")]
unbounded!(uuid::Uuid);
#[cfg(feature = "rust_decimal")]
unbounded!(rust_decimal::Decimal);

macro_rules! unlike_their_columns {
    ($($ordered:ty),*) => {$(
        impl Ordered for $ordered {
            fn compare(&self, other: &Self) -> Ordering {
                self.cmp(other)
            }
        }
    )*};
}

unlike_their_columns!(IpAddr, DateTime<FixedOffset>);

ordered!(
    |a, b| if a.is_nan() || b.is_nan() { a.is_nan().cmp(&b.is_nan()) } else { a.total_cmp(b) };
    f32: Some(Self::NEG_INFINITY), Some(Self::INFINITY);
    f64: Some(Self::NEG_INFINITY), Some(Self::INFINITY);
);

impl<T: Ordered> Ordered for Option<T> {
    const IN_COLUMN_ORDER: bool = T::IN_COLUMN_ORDER;

    fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Some(a), Some(b)) => a.compare(b),
            _ => self.is_some().cmp(&other.is_some()),
        }
    }

    fn is_null(&self) -> bool {
        self.is_none()
    }

    fn of_nothing(_: bool) -> Option<Self> {
        Some(None)
    }
}

impl<T: Ordered> Ordered for Vec<T> {
    const IN_COLUMN_ORDER: bool = T::IN_COLUMN_ORDER;

    fn compare(&self, other: &Self) -> Ordering {
        compare_items(self, other)
    }
}

impl<T: Ordered, const N: usize> Ordered for [T; N] {
    const IN_COLUMN_ORDER: bool = T::IN_COLUMN_ORDER;

    fn compare(&self, other: &Self) -> Ordering {
        compare_items(self, other)
    }
}

fn compare_items<T: Ordered>(ours: &[T], theirs: &[T]) -> Ordering {
    let mut items = ours.iter().zip(theirs).map(|(a, b)| a.compare(b));
    items.find(|order| order.is_ne()).unwrap_or_else(|| ours.len().cmp(&theirs.len()))
}

macro_rules! ordered_tuple {
    ($($index:tt $member:ident),*) => {
        impl<$($member: Ordered),*> Ordered for ($($member,)*) {
            const IN_COLUMN_ORDER: bool = $($member::IN_COLUMN_ORDER)&&*;

            fn compare(&self, other: &Self) -> Ordering {
                Ordering::Equal$(.then_with(|| self.$index.compare(&other.$index)))*
            }
        }
    };
}

ordered_tuple!(0 A, 1 B);
ordered_tuple!(0 A, 1 B, 2 C);
ordered_tuple!(0 A, 1 B, 2 C, 3 D);
