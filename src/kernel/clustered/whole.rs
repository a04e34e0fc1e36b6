//! The whole groups so far, and the spans that show them to be whole.

use std::collections::BTreeSet;

use crate::kernel::groups::Groups;

/// The codes of a morsel's least and greatest key.
pub type Span = (u64, u64);

#[derive(Default)]
pub struct WholeGroups {
    spans: BTreeSet<Span>,
    pub groups: Vec<Groups>,
    pub bytes: usize,
}

impl WholeGroups {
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
