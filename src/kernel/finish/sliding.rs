//! Slices to sliding windows.

use super::timeline::by_key_and_slice;
use crate::aggregate::Transfer;
use crate::error::Result;
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::window::Periodic;

/// Merges of slices into windows that are listed before they are carried out.
const MOST_MERGES: usize = 1 << 19;

/// Puts sliding windows together from slices, a batch at a time, since they may be many more.
pub struct Slider {
    rule: Periodic,
    groups: Groups,
    bins: Bins,
    slices: Vec<i64>,
    sizes: Vec<usize>,
    /// The key that is next, its first slice that has windows to come, and the first such window.
    key: usize,
    place: usize,
    window: i64,
}

impl Slider {
    pub fn new(cx: &Context, rule: Periodic, groups: Groups) -> Self {
        let (bins, slices) = by_key_and_slice(cx, &groups.keys);
        Self {
            rule,
            sizes: groups.sizes(),
            groups,
            bins,
            slices,
            key: 0,
            place: 0,
            window: i64::MIN,
        }
    }

    pub fn is_done(&self) -> bool {
        self.place == self.slices.len()
    }

    /// The next windows' groups and numbers.
    pub fn step(&mut self, cx: &Context) -> Result<(Groups, Vec<i64>)> {
        let mut windows = Vec::new();
        let mut keys = Vec::new();
        let mut to = Vec::new();
        let mut from = Vec::new();
        let mut bytes = 0;
        let most_bytes = cx.batch_bytes();
        while !self.is_done()
            && windows.len() < cx.tuning.output_rows
            && from.len() < MOST_MERGES
            && bytes < most_bytes
        {
            let groups = &self.bins.order[self.place..self.bins.bounds[self.key + 1] as usize];
            let Some(&first) = groups.first() else {
                (self.key, self.window) = (self.key + 1, i64::MIN);
                continue;
            };
            let around = self.rule.windows_of(self.slices[first as usize]);
            self.window = self.window.max(*around.start());
            if self.window > *around.end() {
                self.place += 1;
                continue;
            }
            let last = *self.rule.slices_of(self.window).end();
            for &group in groups.iter().take_while(|&&group| self.slices[group as usize] <= last) {
                from.push(group);
                bytes += self.sizes[group as usize];
            }
            to.resize(from.len(), windows.len() as u32);
            keys.push(first);
            windows.push(self.window);
            self.window += 1;
        }
        Ok((self.groups.regroup(cx, &keys, &to, &from, Transfer::Copy)?, windows))
    }
}
