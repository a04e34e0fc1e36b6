//! Groups that are kept by the number of their slice or window.
//!
//! A set of accumulators takes kilobytes before its first group. So a number with many groups has a
//! *page* to itself, and neighbours with few share one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::Range;

use super::history::History;
use super::lot::{Lot, census};
use crate::aggregate::Transfer;
use crate::column::{Selection, places_where};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::groups::{Groups, taken};
use crate::kernel::table::Table;

/// A lot with no groups takes about as much as this many groups do.
const GROUPS_A_LOT: usize = 64;
/// A page that has been added to fewer times has too few repeats to be worth merging.
const LEAST_MERGED_LOTS: usize = 4;
const LOTS_PLACED_TOGETHER: usize = 64;

#[derive(Default)]
pub(super) struct Shelf {
    /// The pages, by the first number that each holds.
    pages: BTreeMap<i64, Page>,
    /// The history of a lot that brings none.
    usual: History,
}

#[derive(Default)]
struct Page {
    last: i64,
    /// The page's groups, plus those that room was made for. A key may be among them several times.
    len: usize,
    lots: Vec<Lot>,
    /// The groups that it had when it was last merged.
    merged: usize,
    /// A table of the page's groups, for late rows to find. Most windows get none.
    index: Option<Box<Index>>,
}

struct Index {
    table: Table,
    history: Vec<History>,
}

impl Index {
    fn add(&mut self, cx: &Context, lot: Lot, usual: History) -> Result<Vec<u32>> {
        self.table.accs.truncate(lot.groups.accs.len());
        let ids = self.table.merge(cx, lot.groups)?;
        self.history.resize(self.table.len(), History::default());
        for (group, &id) in ids.iter().enumerate() {
            let known = &mut self.history[id as usize];
            *known = known.and(lot.history.get(group).copied().unwrap_or(usual));
        }
        Ok(ids)
    }

    fn into_lot(mut self, usual: History) -> Lot {
        if self.history.iter().all(|history| *history == usual) {
            self.history = Vec::new();
        }
        Lot { groups: self.table.into_groups(), history: self.history }
    }

    fn copy(&mut self, cx: &Context, ids: &[u32]) -> Result<Lot> {
        let mut accs = taken(cx, &mut self.table.accs, ids, Transfer::Copy)?;
        accs.truncate(self.table.accs.len());
        let keys = self.table.set.keys().take(Selection::Listed(ids));
        let history = Selection::Listed(ids).pick(&self.history).into_owned();
        Ok(Lot { groups: Groups { keys, accs, may_repeat: false }, history })
    }
}

impl Page {
    fn indexed(&mut self, cx: &Context, usual: History) -> Result<&mut Index> {
        let empty = || Index { table: Table::new(Groups::empty(cx), 0), history: Vec::new() };
        let index = self.index.get_or_insert_with(|| Box::new(empty()));
        take(&mut self.lots).into_iter().try_for_each(|lot| index.add(cx, lot, usual).map(drop))?;
        Ok(index)
    }

    fn merge(&mut self, cx: &Context, usual: History) -> Result<()> {
        if self.lots.len() > 1 || self.index.is_some() {
            self.indexed(cx, usual)?;
            self.lots.extend(self.index.take().map(|index| index.into_lot(usual)));
        }
        self.len = self.lots.iter().map(Lot::len).sum();
        self.merged = self.len;
        Ok(())
    }

    fn into_lots(self, usual: History) -> impl Iterator<Item = Lot> {
        self.lots.into_iter().chain(self.index.map(|index| index.into_lot(usual)))
    }
}

impl Shelf {
    pub fn new(usual: History) -> Self {
        Self { pages: BTreeMap::new(), usual }
    }

    pub fn size(&self) -> usize {
        let of_index = |index: &Index| index.table.size() + size_of_val(&index.history[..]);
        let of_page = |page: &Page| {
            page.lots
                .iter()
                .map(Lot::size)
                .chain(page.index.as_deref().map(of_index))
                .sum::<usize>()
        };
        self.pages.values().map(of_page).sum()
    }

    pub fn len(&self) -> usize {
        self.pages.values().map(|page| page.len).sum()
    }

    /// Cuts a lot into some of about a page each, so that most of that work is parallel, and a large
    /// lot's memory serves the next.
    pub fn presort(cx: &Context, lot: Lot, numbers: Vec<i64>) -> Result<Vec<Lot>> {
        let (mut firsts, mut filled) = (Vec::new(), 0);
        for (number, count) in census(std::slice::from_ref(&numbers)) {
            if firsts.is_empty() || filled + count > cx.tuning.page_groups || count >= GROUPS_A_LOT
            {
                firsts.push(number);
                filled = 0;
            }
            filled += count;
        }
        let class = |number| firsts.partition_point(|first| *first <= number);
        Ok(lot.sort_out(cx, numbers, class)?.into_iter().map(|(_, lot, _)| lot).collect())
    }

    fn page_of(&self, number: i64) -> Option<i64> {
        self.pages.range(..=number).next_back().map(|(first, _)| *first)
    }

    fn make_room(&mut self, number: i64, count: usize, most: usize) {
        let has_room = |page: &Page| page.len + count <= most;
        if let Some((_, page)) = self.pages.range_mut(..=number).next_back()
            && (number <= page.last || has_room(page))
        {
            (page.last, page.len) = (page.last.max(number), page.len + count);
            return;
        }
        let next = self.pages.range(number..).next().filter(|(_, page)| has_room(page));
        let next = next.map(|(first, _)| *first).and_then(|first| self.pages.remove(&first));
        let mut page = next.unwrap_or(Page { last: number, ..Page::default() });
        page.len += count;
        self.pages.insert(number, page);
    }

    /// Makes room for some lots, and cuts them up by page.
    fn place(&mut self, cx: &Context, lots: Vec<Lot>) -> Result<Vec<(i64, Lot)>> {
        let numbers = Vec::from_iter(lots.iter().map(Lot::numbers));
        for (number, count) in census(&numbers) {
            self.make_room(number, count, cx.tuning.page_groups);
        }
        let mut placed = Vec::new();
        for (lot, numbers) in lots.into_iter().zip(numbers) {
            let parts = lot.sort_out(cx, numbers, |number| self.page_of(number))?.into_iter();
            placed.extend(parts.filter_map(|(page, lot, _)| Some((page?, lot))));
        }
        Ok(placed)
    }

    /// Merges a page that may have many repeats, and splits a shared one that has grown.
    fn tidy(&mut self, cx: &Context, first: i64) -> Result<()> {
        let Some(page) = self.pages.get_mut(&first) else { return Ok(()) };
        let is_crowded =
            |page: &Page, pages| page.last > first && page.len > pages * cx.tuning.page_groups;
        let weight = || page.lots.iter().map(|lot| lot.len() + GROUPS_A_LOT).sum::<usize>();
        let may_repeat = page.lots.len() > LEAST_MERGED_LOTS && weight() > 2 * page.merged;
        // Groups that have fired are each there once, so only small lots are worth joining.
        let gains = self.usual == History::default() || page.len < GROUPS_A_LOT * page.lots.len();
        if !(may_repeat && gains || is_crowded(page, 2)) {
            return Ok(());
        }
        page.merge(cx, self.usual)?;
        if is_crowded(page, 1) {
            let lots = self.pages.remove(&first).into_iter().flat_map(|page| page.lots);
            self.add(cx, lots.collect())?;
        }
        Ok(())
    }

    pub fn add(&mut self, cx: &Context, mut lots: Vec<Lot>) -> Result<()> {
        // Lots of the same numbers are placed together, or their pages would soon be split again.
        lots.sort_by_cached_key(|lot| Reverse(lot.numbers().into_iter().min()));
        while !lots.is_empty() {
            let some = lots.split_off(lots.len().saturating_sub(LOTS_PLACED_TOGETHER));
            let mut touched = BTreeSet::new();
            for (first, lot) in self.place(cx, some)? {
                self.pages.entry(first).or_default().lots.push(lot);
                touched.insert(first);
            }
            touched.into_iter().try_for_each(|first| self.tidy(cx, first))?;
        }
        Ok(())
    }

    /// Adds late groups, and has `fire` make a pane of each and bring its history up to date.
    pub fn refire(
        &mut self,
        cx: &Context,
        late: Lot,
        fire: impl Fn(Groups, &mut [History]) -> Result<()>,
    ) -> Result<()> {
        let (placed, mut touched) = (self.place(cx, vec![late])?, Vec::new());
        for (first, mut late) in placed {
            let own = cx.plan.stream().1.discards.then(|| take(&mut late.groups.accs));
            let page = self.pages.entry(first).or_default();
            let index = page.indexed(cx, self.usual)?;
            let ids = index.add(cx, late, History::default())?;
            let Lot { mut groups, mut history } = index.copy(cx, &ids)?;
            groups.accs = own.unwrap_or(groups.accs);
            fire(groups, &mut history)?;
            ids.iter().zip(history).for_each(|(&id, history)| index.history[id as usize] = history);
            page.len = index.history.len();
            touched.push(first);
        }
        touched.into_iter().try_for_each(|first| self.tidy(cx, first))
    }

    /// Takes out the groups whose numbers are less than `end`.
    pub fn take_before(&mut self, cx: &Context, end: i64) -> Result<Vec<Lot>> {
        let (mut all, mut rest) = (Vec::new(), Vec::new());
        for (_, page) in self.pages.extract_if(..end, |_, _| true) {
            if page.last < end {
                all.extend(page.into_lots(self.usual));
                continue;
            }
            for lot in page.into_lots(self.usual) {
                let numbers = lot.numbers();
                for (is_taken, lot, _) in lot.sort_out(cx, numbers, |number| number < end)? {
                    if is_taken { all.push(lot) } else { rest.push(lot) }
                }
            }
        }
        self.add(cx, rest).map(|()| all)
    }

    /// Copies of the groups whose numbers are in a range.
    pub fn copy(&mut self, cx: &Context, wanted: Range<i64>) -> Result<Vec<Lot>> {
        let mut all = Vec::new();
        if wanted.is_empty() {
            return Ok(all);
        }
        let start = self.page_of(wanted.start).unwrap_or(wanted.start);
        let pages = self.pages.range_mut(start..wanted.end);
        for (first, page) in pages.filter(|(_, page)| page.last >= wanted.start) {
            let is_whole = wanted.contains(first) && wanted.contains(&page.last);
            let among = |len, numbers: &dyn Fn() -> Vec<i64>| match is_whole {
                true => counting(len),
                false => places_where(numbers().iter().map(|number| wanted.contains(number))),
            };
            for lot in &mut page.lots {
                let some = among(lot.len(), &|| lot.numbers());
                all.push(lot.take(cx, &some, Transfer::Copy)?);
            }
            if let Some(index) = &mut page.index {
                let some = among(index.table.len(), &|| index.table.set.keys().slices());
                all.push(index.copy(cx, &some)?);
            }
        }
        all.retain(|lot| lot.len() > 0);
        Ok(all)
    }

    /// Copies of all groups, each once and with its history.
    pub fn copy_all(&mut self, cx: &Context) -> Result<Vec<Lot>> {
        let unmerged = self.pages.values_mut().filter(|page| page.index.is_none());
        unmerged.into_iter().try_for_each(|page| page.merge(cx, self.usual))?;
        let mut all = self.copy(cx, i64::MIN..i64::MAX)?;
        all.iter_mut().for_each(|lot| lot.history.resize(lot.groups.len(), self.usual));
        Ok(all)
    }
}
