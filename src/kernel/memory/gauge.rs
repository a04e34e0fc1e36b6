//! When to take the size of something that grows. Doing so visits every group, so it is put off while
//! what was added since cannot have filled it.

/// However far off the limit seems, the size is taken whenever the rows have grown by this factor, since
/// a user's accumulators may take far more than their rows do.
const GROWTH: usize = 8;

#[derive(Default)]
pub struct Gauge {
    /// The size when it was last taken, and the rows until then.
    pub size: usize,
    rows: usize,
    /// The rows and the [weight](super::Memory::weight) that have been added since.
    more_rows: usize,
    more_weight: usize,
}

impl Gauge {
    pub fn add(&mut self, rows: usize, weight: usize) {
        self.more_rows += rows;
        self.more_weight = self.more_weight.saturating_add(weight);
    }

    /// Whether to measure now: the `groups` may be past `most` bytes, and enough has been added to
    /// pay for looking, or to matter.
    pub fn is_due(&self, most: usize, groups: usize) -> bool {
        // A list that doubles takes twice what it holds.
        let may_be_full = self.size.saturating_add(self.more_weight).saturating_mul(2) > most;
        let is_enough = 16 * self.more_rows >= groups || self.more_weight >= most / 32;
        self.size > most || is_enough && (may_be_full || self.more_rows >= GROWTH * self.rows)
    }

    /// Takes note of the size, and gives it back.
    pub fn set(&mut self, size: usize) -> usize {
        *self = Self { size, rows: self.rows + self.more_rows, more_rows: 0, more_weight: 0 };
        size
    }
}
