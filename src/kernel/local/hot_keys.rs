//! `with_hot_keys`: a key's rows take turns among several partial accumulators.

use crate::aggregate::{Accumulators, Pattern, Run, Transfer};
use crate::column::Selection;
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::groups::absorb_all;
use crate::kernel::plan::Spread;
use crate::kernel::table::Table;

/// More partials than this in one worker would only cost memory.
const MOST_PARTIALS: i64 = 1024;

struct Ring {
    /// The partial that took the last row.
    last: Option<u32>,
    /// How many partials the key may have, and how many of them are not opened yet.
    size: u32,
    unopened: u32,
}

/// The partials of one worker's table.
pub struct Partials {
    pub accs: Vec<Box<dyn Accumulators>>,
    /// Each group's ring of partials.
    rings: Vec<Ring>,
    /// For each partial, its group and the next partial of that group.
    owners: Vec<u32>,
    next: Vec<u32>,
}

impl Partials {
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

    /// Asks how far each of the table's new keys spreads. `workers` share a key's partials.
    pub fn admit(
        &mut self,
        cx: &Context,
        spread: &Spread,
        table: &Table,
        workers: usize,
    ) -> Result<()> {
        let start = self.rings.len();
        let rows = table.len() - self.rings.len();
        if rows > 0 {
            let columns =
                cx.encoder.columns(&table.set.keys().take(Selection::Run { start, rows }))?;
            let ring = |partials: i64| {
                let size = (partials / workers as i64).clamp(1, MOST_PARTIALS) as u32;
                Ring { last: None, size, unopened: size }
            };
            self.rings.extend(spread(&columns[..cx.plan.keys.len()], rows)?.into_iter().map(ring));
        }
        Ok(())
    }

    /// The partial of a group whose turn it is.
    #[inline]
    fn turn(&mut self, group: u32) -> u32 {
        let ring = &mut self.rings[group as usize];
        let partial = match ring.last {
            Some(last) if ring.unopened == 0 => self.next[last as usize],
            last => {
                let partial = self.owners.len() as u32;
                self.owners.push(group);
                self.next.push(partial);
                self.next.swap(last.unwrap_or(partial) as usize, partial as usize);
                ring.unopened -= 1;
                partial
            }
        };
        *ring.last.insert(partial)
    }

    /// Replaces each group id by a partial, except for the spare group's. Runs of rows are shared
    /// out in stretches, and so stay runs.
    pub fn assign(&mut self, ids: &mut [u32], pattern: &mut Pattern) {
        let Pattern::Runs(runs) = pattern else {
            *pattern = Pattern::None;
            let groups = self.rings.len() as u32;
            return ids.iter_mut().filter(|id| **id < groups).for_each(|id| *id = self.turn(*id));
        };
        let mut rest = ids;
        for Run { group, rows } in std::mem::take(runs) {
            let run = rest.split_off_mut(..rows as usize).expect("the runs are of these rows");
            for stretch in run.chunks_mut(rows.div_ceil(self.rings[group as usize].size) as usize) {
                stretch.fill(self.turn(group));
                runs.push(Run { group: stretch[0], rows: stretch.len() as u32 });
            }
        }
    }

    /// Merges each key's partials into its group.
    pub fn collapse(mut self, table: &mut Table) -> Result<()> {
        let total = table.len();
        let partials = counting(self.len());
        absorb_all(&mut table.accs, total, &self.owners, &mut self.accs, &partials, Transfer::Move)
    }
}
