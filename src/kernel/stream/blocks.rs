//! The open slices of sliding windows, with merged blocks of them.
//!
//! A window of 600 slices would take 600 merges for each key. So each *level* holds the one below
//! merged four to a block, and a window is a few blocks of each level. A block has the number of its
//! first slice, and stands in only for slices that all of the due windows have.

use std::ops::Range;

use super::lot::Lot;
use super::shelf::Shelf;
use crate::aggregate::Transfer;
use crate::column::places_where;
use crate::error::Result;
use crate::kernel::context::Context;
use crate::kernel::groups::Groups;
use crate::kernel::table::Table;

const BITS_A_LEVEL: usize = 2;

#[derive(Default)]
pub(super) struct Blocks {
    pub slices: Shelf,
    /// The levels of blocks, from the finest up. There are none while merging would shrink little.
    levels: Vec<Level>,
}

struct Level {
    blocks: Shelf,
    /// The slices whose blocks it has.
    built: Range<i64>,
}

/// The slices of the whole blocks of a level that lie in a range. Level 0 is the slices.
fn aligned(range: &Range<i64>, level: usize) -> Range<i64> {
    let mask = (1 << (BITS_A_LEVEL * level)) - 1;
    range.start.saturating_add(mask) & !mask..range.end & !mask
}

fn in_blocks(cx: &Context, mut groups: Groups, level: usize) -> Result<Groups> {
    let firsts = groups.keys.slices().into_iter().map(|slice| aligned(&(0..slice), level).end);
    groups.keys = cx.encoder.with_slices(&groups.keys, firsts.collect())?;
    groups.may_repeat = true;
    Ok(groups)
}

impl Blocks {
    pub fn size(&self) -> usize {
        self.slices.size() + self.levels.iter().map(|level| level.blocks.size()).sum::<usize>()
    }

    pub fn has_levels(&self) -> bool {
        !self.levels.is_empty()
    }

    /// Keeps the levels of blocks that suit windows of this many `slices`. With 0 it keeps none.
    pub fn fit(&mut self, slices: i64) {
        let count = (slices / 2).max(1).ilog2() as usize / BITS_A_LEVEL;
        self.levels.resize_with(count, || Level { blocks: Shelf::default(), built: 0..0 });
    }

    pub fn add(&mut self, cx: &Context, mut lots: Vec<Lot>) -> Result<()> {
        let has_levels = !self.levels.is_empty();
        for lot in lots.iter_mut().filter(|_| has_levels) {
            let slices = lot.numbers();
            for (Level { blocks, built }, level) in self.levels.iter_mut().zip(1..) {
                let behind = places_where(slices.iter().map(|slice| built.contains(slice)));
                if !behind.is_empty() {
                    let copy = lot.groups.take(cx, &behind, Transfer::Copy)?;
                    blocks.add(cx, vec![in_blocks(cx, copy, level)?.into()])?;
                }
            }
        }
        self.slices.add(cx, lots)
    }

    fn shelf(&mut self, level: usize) -> &mut Shelf {
        level.checked_sub(1).map_or(&mut self.slices, |level| &mut self.levels[level].blocks)
    }

    /// Copies of a range of slices, some merged. Neither end of it is ever less than it was before.
    pub fn copy(&mut self, cx: &Context, range: Range<i64>) -> Result<Vec<Lot>> {
        let (mut all, mut rest) = (Vec::new(), range.clone());
        for level in 1..=self.levels.len() {
            let (inner, built) = (aligned(&range, level), self.levels[level - 1].built.clone());
            self.shelf(level).take_before(cx, inner.start)?;
            if inner.is_empty() {
                self.levels[level - 1..].iter_mut().for_each(|level| {
                    *level = Level { blocks: Shelf::default(), built: 0..0 };
                });
                all.extend(self.shelf(level - 1).copy(cx, rest)?);
                return Ok(all);
            }
            let start = if built.is_empty() { inner.start } else { built.end.max(inner.start) };
            let below = self.shelf(level - 1).copy(cx, start..inner.end)?.into_iter();
            let below = below.map(|lot| in_blocks(cx, lot.groups, level));
            let merged = Table::merged(cx, below.collect::<Result<_>>()?)?;
            self.shelf(level).add(cx, vec![merged.into()])?;
            for edge in [rest.start..inner.start, inner.end..rest.end] {
                all.extend(self.shelf(level - 1).copy(cx, edge)?);
            }
            (self.levels[level - 1].built, rest) = (inner.clone(), inner);
        }
        all.extend(self.shelf(self.levels.len()).copy(cx, rest)?);
        Ok(all)
    }
}
