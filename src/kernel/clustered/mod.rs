//! Input whose first key ascends, most of whose groups need no merging.
//!
//! Each morsel then has a *span* of that key to itself. A key that lies strictly inside one is in no
//! other morsel, so its group is whole as soon as it is made. Morsels may come in any order.

mod ascent;
mod whole;

pub(super) use self::ascent::Ascent;
pub(super) use self::whole::{Span, WholeGroups};
