//! When to look at each session next.
//!
//! Alarms are set and ring many at a time. So they lie in sorted runs, and only the runs are in a
//! heap, where each alarm would cost a dozen cache misses.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A time, and a session's slot.
pub(super) type Alarm = (i128, u32);

/// A heap of sorted runs of alarms. Each run has its earliest time, and its alarms from the latest
/// on.
#[derive(Default)]
pub(super) struct Alarms(BinaryHeap<(Reverse<i128>, Vec<Alarm>)>);

impl Alarms {
    pub fn set(&mut self, mut alarms: Vec<Alarm>) {
        alarms.sort_unstable_by_key(|&(time, _)| Reverse(time));
        self.keep(alarms);
    }

    fn keep(&mut self, mut run: Vec<Alarm>) {
        let Some(&(earliest, _)) = run.last() else { return };
        if 2 * run.len() < run.capacity() {
            run.shrink_to_fit();
        }
        self.0.push((Reverse(earliest), run));
    }

    pub fn has_any_by(&self, time: i128) -> bool {
        self.0.peek().is_some_and(|(Reverse(earliest), _)| *earliest <= time)
    }

    /// Takes out all up to this time, in no order.
    pub fn take_by(&mut self, time: i128) -> Vec<Alarm> {
        let mut due = Vec::new();
        while self.has_any_by(time)
            && let Some((_, mut run)) = self.0.pop()
        {
            due.extend(run.drain(run.partition_point(|alarm| alarm.0 > time)..));
            self.keep(run);
        }
        due
    }
}
