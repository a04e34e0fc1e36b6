//! `with_hot_keys`: a key's rows take turns among several partial accumulators, its *lanes*.

use super::context::Context;
use super::groups::{Table, counting};
use super::plan::Spread;
use crate::column::Selection;
use crate::combine::{Accumulators, Transfer};
use crate::error::Result;

/// More lanes than this in one worker would only cost memory.
const MOST_LANES: i64 = 1024;

struct Ring {
    /// The lane that took the last row.
    last: Option<u32>,
    /// The lanes that may still be opened.
    unopened: u32,
}

/// The lanes of one worker's table.
pub(super) struct Lanes {
    pub accs: Vec<Box<dyn Accumulators>>,
    /// One a group.
    rings: Vec<Ring>,
    /// For each lane, its group and the next lane of that group.
    owners: Vec<u32>,
    next: Vec<u32>,
}

impl Lanes {
    pub fn new(cx: &Context) -> Self {
        Self {
            accs: cx.plan.accumulators(),
            rings: Vec::new(),
            owners: Vec::new(),
            next: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.owners.len()
    }

    pub fn size(&self) -> usize {
        16 * self.len() + self.accs.iter().map(|accs| accs.size()).sum::<usize>()
    }

    /// Asks how far each of the table's new keys spreads. `workers` share a key's lanes.
    pub fn admit(
        &mut self,
        cx: &Context,
        spread: &Spread,
        table: &Table,
        workers: usize,
    ) -> Result<()> {
        let (start, rows) = (self.rings.len(), table.len() - self.rings.len());
        if rows > 0 {
            let columns =
                cx.planner.columns(table.set.keys().take(Selection::Run { start, rows }))?;
            let ring = |lanes: i64| Ring {
                last: None,
                unopened: (lanes / workers as i64).clamp(1, MOST_LANES) as u32,
            };
            self.rings.extend(spread(&columns[..cx.plan.keys.len()], rows)?.into_iter().map(ring));
        }
        Ok(())
    }

    /// Replaces each group number by the lane whose turn it is.
    pub fn assign(&mut self, numbers: &mut [u32]) {
        for number in numbers {
            let ring = &mut self.rings[*number as usize];
            let lane = match ring.last {
                Some(last) if ring.unopened == 0 => self.next[last as usize],
                last => {
                    let lane = self.owners.len() as u32;
                    self.owners.push(*number);
                    self.next.push(lane);
                    self.next.swap(last.unwrap_or(lane) as usize, lane as usize);
                    ring.unopened -= 1;
                    lane
                }
            };
            (ring.last, *number) = (Some(lane), lane);
        }
    }

    /// Merges each key's lanes into its group.
    pub fn collapse(mut self, table: &mut Table) -> Result<()> {
        let (total, lanes) = (table.len(), counting(self.len()));
        let mut pairs = table.accs.iter_mut().zip(&mut self.accs);
        pairs.try_for_each(|(accs, lane)| {
            accs.absorb(total, &self.owners, lane.as_mut(), &lanes, Transfer::Move)
        })
    }
}
