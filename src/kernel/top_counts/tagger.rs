//! Makes [`TaggedRows`] of a morsel's cold rows.

use arrow::array::ArrayRef;

use super::tag::Tag;
use super::tagged::TaggedRows;
use crate::aggregate::Accumulators;
use crate::column::{Ranks, from_raw, gather_plain, plain};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::keys::{Keys, Repeats, Routing};
use crate::kernel::order::Pruning;
use crate::kernel::plan::Projected;

/// Ranks that may be among the least are sorted out when there are at least this many.
const LEAST_SORTED: usize = 1024;

#[derive(Default)]
pub struct Tagger {
    /// Whether pruning is likely to drop much. Gathering all rows in the end would be slow.
    pub is_promising: bool,
    /// The route of each run of cold rows in this morsel.
    routes: Vec<u64>,
    /// The row at which each run starts, if all the morsel's rows are cold.
    starts: Vec<u32>,
    /// Scratch.
    tags: Vec<Tag>,
    /// A count that as many groups as the limit keeps are known to reach.
    least_count: u64,
    /// The least distinct ranks so far of the key that breaks ties.
    least_ranks: Vec<u64>,
}

impl Tagger {
    /// Takes the keys of the next cold rows.
    pub fn add(&mut self, keys: &Keys) {
        keys.route_blocks(Routing::Whole, |routes| self.routes.extend_from_slice(routes));
    }

    /// Takes the keys of all the morsel's rows from `start` on.
    pub fn add_block(&mut self, cx: &Context, block: &Keys, start: usize) {
        let start = start as u32;
        match Repeats::find(block, cx.tuning.lookup_run_rows, 0) {
            Some(Repeats { distinct, .. }) => {
                self.add(&block.select(&distinct));
                self.starts.extend(distinct.iter().map(|row| start + row));
            }
            None => {
                self.add(block);
                self.starts.extend(start..start + block.len() as u32);
            }
        }
    }

    /// Learns from the counts of a table, in which no key is twice.
    pub fn learn(&mut self, pruning: &Pruning, accs: &[Box<dyn Accumulators>]) {
        if let Some(mut bounds) = accs[pruning.count].count_bounds()
            && let Some(place) = bounds.len().checked_sub(pruning.limit.max(1))
        {
            let reached = *bounds.select_nth_unstable(place).1;
            self.is_promising |= reached >= 2 || pruning.tie_break.is_some();
            if pruning.has_exact_bounds {
                self.least_count = self.least_count.max(reached);
            }
        }
    }

    /// Ends a morsel, of which all rows were cold or only the `listed`. They are left in the input
    /// if that `is_lasting`. A row there takes about `row_bytes`.
    pub fn hand_off(
        &mut self,
        cx: &Context,
        projected: Projected,
        listed: Option<Vec<u32>>,
        is_lasting: bool,
        row_bytes: usize,
    ) -> Result<TaggedRows> {
        let (rows, are_copies) = (projected.rows, !(is_lasting && projected.is_in_place));
        let mut columns = [projected.gatherable_keys()?, projected.columns].concat();
        let has_runs = listed.is_none();
        match listed {
            Some(listed) if are_copies => {
                self.starts = counting(listed.len());
                columns = gather_plain(&columns, listed)?;
            }
            Some(listed) => self.starts = listed,
            None if are_copies => columns = gather_plain(&columns, counting(rows))?,
            None => {}
        }
        let (ranks, last_rank) = self.first_by_key(cx, &columns)?;
        self.starts.push(rows as u32);
        let runs = self.routes.iter().zip(self.starts.iter().zip(&self.starts[1..]));
        self.tags.clear();
        self.tags.extend(runs.map(|(&route, (&start, &end))| {
            Tag::new(route, start, if has_runs { (end - start).into() } else { 1 })
        }));
        if !ranks.is_empty() {
            for (tag, &row) in self.tags.iter_mut().zip(&self.starts) {
                if ranks[row as usize] <= last_rank {
                    *tag = tag.winning_ties();
                }
            }
        }
        let mut tagged = TaggedRows::new(cx, columns, are_copies, &self.routes, &self.tags);
        tagged.least_count = self.least_count;
        tagged.rows = if has_runs { rows } else { self.tags.len() };
        tagged.copied_size = row_bytes * tagged.rows;
        self.routes.clear();
        self.starts.clear();
        Ok(tagged)
    }

    /// Each row's rank by the key that breaks ties, and the last rank with which a count of 1 can
    /// win. As many keys as the limit keeps have that rank or less. There are no ranks if no such
    /// count can win.
    fn first_by_key(&mut self, cx: &Context, columns: &[ArrayRef]) -> Result<(Vec<u64>, u64)> {
        let pruning = cx.plan.pruning().filter(|_| self.least_count < 2);
        let Some(&Pruning { limit, tie_break: Some(term), .. }) = pruning else {
            return Ok((Vec::new(), 0));
        };
        let data_type = cx.plan.keys[term.column].1.data_type();
        let key = from_raw(&plain(&columns[term.column])?, data_type)?;
        let ranks = Ranks::of(&key, term.descends)?.ranks;
        let (least, limit) = (&mut self.least_ranks, limit.max(1));
        let settle = |least: &mut Vec<u64>| {
            least.sort_unstable();
            least.dedup();
            least.truncate(limit);
            least.get(limit - 1).copied().unwrap_or(u64::MAX)
        };
        let mut last = least.get(limit - 1).copied().unwrap_or(u64::MAX);
        for rank in self.starts.iter().map(|&row| ranks[row as usize]) {
            if rank < last {
                least.push(rank);
                if least.len() / 2 >= limit.max(LEAST_SORTED) {
                    last = settle(least);
                }
            }
        }
        Ok((ranks, settle(least)))
    }
}
