//! One run's groups as another's input.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Kernel, Take};
use crate::error::Result;
use crate::kernel::coarsen::{Coarsening, Fine, Outflow, Unpacked};
use crate::kernel::finish::{Goal, Output};
use crate::kernel::groups::Groups;
use crate::kernel::state::{Incoming, reading_threads};

/// Each thread reads this many saved batches before their groups are put away.
const BATCHES_A_THREAD: usize = 32;

impl Kernel {
    /// This kernel's groups, for a coarser kernel to [take in](Self::take_in).
    pub fn outflow(&mut self, take: Take) -> Result<Outflow> {
        let started = Instant::now();
        let exchange = self.take(take)?;
        let mut report = self.report();
        let output = Output::new(self.cx.clone(), exchange, Goal::Groups, self.threads())?;
        report.phases[2].1 += started.elapsed();
        Ok(Outflow { cx: self.cx.clone(), output, report, next_row: self.reader.next_row })
    }

    /// Fills a new kernel from a finer one.
    pub fn take_in(&mut self, mut fine: Outflow, how: &Coarsening) -> Result<()> {
        let (started, cx, threads) = (Instant::now(), self.cx.clone(), fine.output.threads());
        cx.team.rows_done.store(fine.cx.team.rows_done.load(Relaxed), Relaxed);
        while let parts = fine.output.next_groups()?
            && !parts.is_empty()
        {
            let ready = |part: Groups| {
                let (keys, count) = (fine.cx.encoder.columns(&part.keys)?, part.len());
                Fine::new(&cx, how, Unpacked { plan: &how.fine, keys, accs: part.accs, count })
            };
            let mut parts = cx.team.map(threads, parts, ready)?;
            for (place, set) in how.sets.iter().enumerate() {
                let regroup = |part: &mut Fine| part.regroup(&cx, set, place + 1 == how.sets.len());
                self.receive(cx.team.map(threads, &mut parts, regroup)?)?;
            }
        }
        cx.inherit(&fine.cx);
        fine.report.phases[2].1 += started.elapsed();
        (self.inherited, self.reader.next_row) = (Some(fine.report), fine.next_row);
        Ok(())
    }

    /// Takes the groups of finer states, each batch of which goes straight to the coarse groups.
    pub fn take_saved(&mut self, states: &[(Incoming<'_>, &Coarsening)]) -> Result<()> {
        let cx = self.cx.clone();
        let threads = reading_threads(&cx, states.iter().map(|(each, _)| each.state));
        let batches =
            states.iter().flat_map(|each| each.0.state.batches().map(move |number| (each, number)));
        let regrouped = |&((state, how), number): &(&(Incoming<'_>, &Coarsening), usize)| {
            let unpacked = state.read(&how.fine, number, |columns, count, shift| {
                let (keys, accs) = how.fine.load(columns, shift)?;
                Ok(Unpacked { plan: &how.fine, keys: keys.to_vec(), accs, count })
            });
            let (mut part, last) = (Fine::new(&cx, how, unpacked?)?, how.sets.len() - 1);
            let sets = how.sets.iter().enumerate();
            sets.map(|(place, set)| part.regroup(&cx, set, place == last))
                .collect::<Result<Vec<_>>>()
        };
        let at_once = threads * if self.is_memory_scarce() { 1 } else { BATCHES_A_THREAD };
        for some in Vec::from_iter(batches).chunks(at_once) {
            self.receive(cx.team.map(threads, some, regrouped)?.into_iter().flatten().collect())?;
        }
        Ok(())
    }
}
