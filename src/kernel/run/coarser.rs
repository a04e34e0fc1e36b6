//! One run's groups as another's input.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Kernel, Take};
use crate::error::Result;
use crate::kernel::coarsen::{Coarsening, Fine, Outflow};
use crate::kernel::finish::{Goal, Output};

impl Kernel {
    /// Its groups, for a coarser kernel to [take in](Self::take_in).
    pub fn outflow(&mut self, take: Take) -> Result<Outflow> {
        let started = Instant::now();
        let store = self.take(take)?;
        let mut report = self.report(&store);
        let output = Output::new(self.cx.clone(), store, Goal::Groups, self.threads())?;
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
            let mut parts =
                cx.team.map(threads, parts, |part| Fine::new(&fine.cx, &cx, how, part))?;
            for (place, set) in how.sets.iter().enumerate() {
                let regroup = |part: &mut Fine| part.regroup(&cx, set, place + 1 == how.sets.len());
                self.receive(cx.team.map(threads, &mut parts, regroup)?)?;
            }
        }
        cx.spill.bytes.fetch_add(fine.cx.spill.bytes.load(Relaxed), Relaxed);
        cx.team.most_at_once.fetch_max(fine.cx.team.most_at_once.load(Relaxed), Relaxed);
        fine.report.phases[2].1 += started.elapsed();
        (self.inherited, self.reader.next_row) = (Some(fine.report), fine.next_row);
        Ok(())
    }
}
