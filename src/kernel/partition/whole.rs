//! Groups that need no merging, since the input's first key ascends.
//!
//! Each morsel then has a *span* of that key to itself. A key that lies strictly inside one is in no
//! other morsel, so its group is whole as soon as it is made. Morsels may come in any order.

use std::collections::BTreeSet;

use arrow::datatypes::DataType::{Date32, Timestamp};

use crate::kernel::context::Context;
use crate::kernel::groups::Groups;

/// The codes of a morsel's least and greatest key.
pub type Span = (u64, u64);

#[derive(Default)]
pub struct WholeGroups {
    spans: BTreeSet<Span>,
    pub groups: Vec<Groups>,
}

impl WholeGroups {
    /// `None` if the run's groups must all be merged.
    pub fn new(cx: &Context) -> Option<Self> {
        let plan = &cx.plan;
        let key = plan.keys.first()?.1.data_type();
        let is_plain = plan.windows.is_none() && plan.spread.is_none() && cx.budget.is_none();
        let is_counted = key.is_integer() || matches!(key, Date32 | Timestamp(..));
        (is_plain && is_counted).then(Self::default)
    }

    /// Adds a span, and says whether it shares no more than its ends with the others.
    pub fn admit(&mut self, span: Span) -> bool {
        let is_apart =
            self.spans.range(..=span).next_back().is_none_or(|before| before.1 <= span.0)
                && self.spans.range(span..).next().is_none_or(|after| span.1 <= after.0);
        self.spans.insert(span);
        is_apart
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_may_touch_and_not_overlap() {
        let spans = Vec::from_iter((0..5).flat_map(|from| (from..5).map(move |to| (from, to))));
        for (a, b) in spans.iter().flat_map(|&a| spans.iter().map(move |&b| (a, b))) {
            let mut whole = WholeGroups::default();
            assert!(whole.admit(a));
            assert_eq!(whole.admit(b), a.1 <= b.0 || b.1 <= a.0, "{a:?} and {b:?}");
        }
    }
}
