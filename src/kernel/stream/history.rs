//! What a group's panes have been so far.

/// The panes that a group has made, and whether a reader was given any, which `having` may prevent.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct History(u64);

impl History {
    pub const GIVEN_ONCE: Self = Self(3);

    /// `panes` is not negative.
    pub fn new(panes: i64, was_given: bool) -> Self {
        Self((panes as u64) << 1 | u64::from(was_given))
    }

    pub fn panes(self) -> i64 {
        (self.0 >> 1) as i64
    }

    pub fn was_given(self) -> bool {
        self.0 & 1 == 1
    }

    /// The history of a group that is merged from two.
    pub fn and(self, other: Self) -> Self {
        let panes = self.panes().saturating_add(other.panes());
        Self::new(panes, self.was_given() || other.was_given())
    }
}
