//! Slices to sliding windows.
//!
//! Merging every slice of every window would cost windows times overlap. So a key's windows form
//! *chains*, all of whose windows reach one *pivot*. A window's part before the pivot is its own first
//! slices and that part of the next window. Its part after the pivot is its own last slices and that
//! part of the window before. Each window then takes a few merges, whatever its size.
//!
//! ```text
//!  slices   a b c | d e     before   after
//!  window 0 a b c |         a + 1's
//!  window 1   b c | d       b + 2's  d
//!  window 2     c | d e     c        1's + e
//! ```

use std::ops::Range;

use super::timeline::by_key_and_slice;
use crate::aggregate::Transfer;
use crate::column::places_where;
use crate::error::Result;
use crate::kernel::bins::{Bins, counting};
use crate::kernel::context::Context;
use crate::kernel::groups::{Groups, absorb_all};
use crate::window::Periodic;

/// Which windows to make, where stretches of `2^bits` slices are all that is sure to be whole.
#[derive(Clone, Copy)]
pub enum Wanted {
    All,
    Within(u32),
    /// The windows that reach from one stretch into the next.
    Across(u32),
    /// The windows from the first of these numbers up to the second.
    Between(i64, i64),
}

/// Puts sliding windows together from slices, a batch at a time, since they may be many more.
pub struct Slider {
    rule: Periodic,
    wanted: Wanted,
    groups: Groups,
    bins: Bins,
    slices: Vec<i64>,
    /// The bytes of an empty group, and for each place in the bins, the further bytes of all the
    /// groups before it.
    fixed_bytes: usize,
    bytes_before: Vec<usize>,
    /// The key that is next, its next window, and the places of the slices that the last one had.
    key: usize,
    window: i64,
    places: Range<usize>,
}

/// The merges that make one side of each window.
#[derive(Default)]
struct Side {
    to: Vec<u32>,
    from: Vec<u32>,
    links: Vec<(u32, u32)>,
}

impl Side {
    fn add(&mut self, window: u32, groups: &[u32]) {
        self.from.extend_from_slice(groups);
        self.to.resize(self.from.len(), window);
    }

    fn merged(&self, cx: &Context, slices: &mut Groups, keys: &[u32]) -> Result<Groups> {
        let mut windows = slices.regroup(cx, keys, &self.to, &self.from, Transfer::Copy)?;
        windows.accs.iter_mut().try_for_each(|accs| accs.carry(&self.links))?;
        Ok(windows)
    }
}

impl Slider {
    pub fn new(cx: &Context, rule: Periodic, mut groups: Groups, wanted: Wanted) -> Result<Self> {
        let (bins, slices) = by_key_and_slice(cx, &groups.keys);
        let sizes = groups.sizes();
        let empty = groups.regroup(cx, &[0], &[], &[], Transfer::Copy)?;
        let fixed_bytes = empty.sizes()[0];
        let mut bytes_before = vec![0];
        for &group in &bins.order {
            bytes_before.push(
                bytes_before[bytes_before.len() - 1]
                    + sizes[group as usize].saturating_sub(fixed_bytes),
            );
        }
        Ok(Self {
            rule,
            wanted,
            groups,
            bins,
            slices,
            fixed_bytes,
            bytes_before,
            key: 0,
            window: i64::MIN,
            places: 0..0,
        })
    }

    /// Whether the slices of some windows lie in two stretches.
    fn cross(&self, first: i64, last: i64, bits: u32) -> bool {
        self.rule.slices_of(first).start() >> bits != self.rule.slices_of(last).end() >> bits
    }

    /// Copies of the slices that windows left for a second pass need.
    pub fn open_slices(&mut self, cx: &Context) -> Result<Option<Groups>> {
        let Wanted::Within(bits) = self.wanted else { return Ok(None) };
        let is_open = |&slice: &i64| {
            let windows = self.rule.windows_of(slice);
            !windows.is_empty() && self.cross(*windows.start(), *windows.end(), bits)
        };
        let open = places_where(self.slices.iter().map(is_open));
        self.groups.take(cx, &open, Transfer::Copy).map(Some)
    }

    pub fn is_done(&self) -> bool {
        self.places.start == self.slices.len()
    }

    /// The next window that has rows, and the places of its slices.
    fn next_window(&mut self) -> Option<(i64, Range<usize>)> {
        let slice = |place: usize| self.slices[self.bins.order[place] as usize];
        while !self.is_done() {
            let key_end = self.bins.bounds[self.key + 1] as usize;
            if self.places.start == key_end {
                (self.key, self.window) = (self.key + 1, i64::MIN);
                continue;
            }
            let around = self.rule.windows_of(slice(self.places.start));
            let (first, end) = match self.wanted {
                Wanted::Between(first, end) => (first, end),
                _ => (i64::MIN, i64::MAX),
            };
            let window = self.window.max(*around.start()).max(first);
            if window > *around.end() || window >= end {
                self.places.start += 1;
                continue;
            }
            let is_wanted = match self.wanted {
                Wanted::All | Wanted::Between(..) => true,
                Wanted::Within(bits) => !self.cross(window, window, bits),
                Wanted::Across(bits) => self.cross(window, window, bits),
            };
            self.window = window + 1;
            if !is_wanted {
                continue;
            }
            let last = *self.rule.slices_of(window).end();
            let mut later = self.places.end.max(self.places.start)..key_end;
            self.places.end = later.find(|&place| slice(place) > last).unwrap_or(key_end);
            return Some((window, self.places.clone()));
        }
        None
    }

    /// The next windows' groups and numbers.
    pub fn step(&mut self, cx: &Context) -> Result<(Groups, Vec<i64>)> {
        let (mut windows, mut keys) = (Vec::new(), Vec::new());
        let (mut before, mut after) = (Side::default(), Side::default());
        let (mut last, mut pivot) = (0..0, 0);
        let mut bytes = 0;
        while windows.len() < cx.tuning.output_rows
            && bytes < cx.batch_bytes()
            && let Some((window, places)) = self.next_window()
        {
            let (order, number) = (&self.bins.order, windows.len() as u32);
            if places.start < pivot && places.len() > cx.tuning.unchained_slices {
                before.add(number - 1, &order[last.start..places.start]);
                before.links.push((number - 1, number));
                after.add(number, &order[last.end..places.end]);
                after.links.push((number, number - 1));
            } else {
                before.add(number.wrapping_sub(1), &order[last.start..pivot]);
                pivot = places.end;
            }
            bytes +=
                self.fixed_bytes + self.bytes_before[places.end] - self.bytes_before[places.start];
            keys.push(order[places.start]);
            windows.push(window);
            last = places;
        }
        before.add((windows.len() as u32).wrapping_sub(1), &self.bins.order[last.start..pivot]);
        before.links.reverse();
        let mut groups = before.merged(cx, &mut self.groups, &keys)?;
        if !after.from.is_empty() {
            let mut later = after.merged(cx, &mut self.groups, &keys)?;
            let all = counting(keys.len());
            absorb_all(&mut groups.accs, all.len(), &all, &mut later.accs, &all, Transfer::Move)?;
        }
        Ok((groups, windows))
    }
}
