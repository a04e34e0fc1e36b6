//! One group's distinct values: a list of *records*, each of one or more words, that may hold
//! repeats until it is *settled*. Appending spares the cache miss that a lookup a row would be.
//!
//! A large set is cut into shards by hash. Each then settles in the cache, and several threads can
//! merge and count one hot key's set.

use std::marker::PhantomData;
use std::num::NonZeroU32;

use arrow::array::ArrayRef;
use smallvec::SmallVec;

use super::numbers::NumberSet;
use crate::aggregate::block::Block;
use crate::aggregate::recent::Recent;
use crate::aggregate::values::ValueForm;
use crate::aggregate::values::spilled_size;
use crate::column::{SEEDS, Selection, fold, prefetch};
use crate::error::Result;
use crate::schedule::share_out;

const SHARDS: usize = 128;
const MOST_SEARCHED: usize = 8;

pub type Records = SmallVec<[u64; 2]>;

/// A kind of value, and how it is kept as a record.
pub(super) trait Values: Send + Sync + Sized + 'static {
    type Form: ValueForm;

    /// The words that every record begins with. A record is hashed by these alone.
    const LEAST_WORDS: usize;
    /// A list that has fewer words only grows, since settling it would cost more than it could save.
    const LEAST_SETTLED: usize;

    fn form(&self) -> &Self::Form;

    /// The number of each row's value. Once a value has had none, no later one has.
    fn numbers(&self, column: &Column<Self>, rows: Selection<'_>) -> Option<Vec<u32>>;
    /// Translates `numbers` from the numbering of `from` into this one's, and says whether it
    /// could.
    fn renumber(&self, numbers: &mut NumberSet, from: &Self) -> bool;
    /// Adds the records of the values that have these numbers.
    fn add_spelled(&self, set: &mut Set<Self>, numbers: &[u32], unsharded: usize);
    fn spelled_array(&self, numbers: &[u32]) -> Result<ArrayRef>;

    fn insert(
        &self,
        sets: impl Sets<Self>,
        block: &Block<'_>,
        column: &Column<Self>,
        recent: &mut Recent,
        unsharded: usize,
    );
    fn array<'a>(&self, records: impl Iterator<Item = &'a [u64]>) -> Result<ArrayRef>;

    /// The words of the record that `words` begin with.
    fn record_words(words: &[u64]) -> usize;
    /// Whether a list is known to have too few repeats for settling it to pay.
    fn is_mostly_distinct(_: &[u64]) -> bool {
        false
    }
    /// Drops repeats, and counts the records that are left.
    fn settle(records: &mut Records) -> usize;
}

enum Lists {
    /// One list, with its count of records while it is known to have no repeats.
    Whole(Records, Option<NonZeroU32>),
    Sharded(Box<[Records; SHARDS]>),
}

pub struct Set<V>(Lists, PhantomData<fn() -> V>);

impl<V> Default for Set<V> {
    fn default() -> Self {
        Self(Lists::Whole(Records::new(), None), PhantomData)
    }
}

impl<V> Clone for Set<V> {
    fn clone(&self) -> Self {
        let lists = match &self.0 {
            Lists::Whole(whole, count) => Lists::Whole(Records::from_slice(whole), *count),
            Lists::Sharded(shards) => Lists::Sharded(shards.clone()),
        };
        Self(lists, PhantomData)
    }
}

impl<V: Values> Set<V> {
    /// The list in which a record that begins with `lead` belongs, with room for its `words`.
    #[inline(always)]
    pub fn list_for(&mut self, lead: &[u64], words: usize, unsharded: usize) -> &mut Records {
        if matches!(&self.0, Lists::Whole(whole, _) if is_full(whole, words)) {
            self.grow_or_shard(words, unsharded);
        }
        match &mut self.0 {
            Lists::Whole(whole, count) => {
                *count = None;
                whole
            }
            Lists::Sharded(shards) => {
                let shard = &mut shards[shard_of(lead, &SEEDS.sets)];
                if is_full(shard, words) {
                    make_room::<V>(shard, words);
                }
                shard
            }
        }
    }

    /// Adds records of one word, in a loop that asks nothing else of each.
    pub fn add_words(&mut self, mut words: &[u64], unsharded: usize) {
        while let (Lists::Whole(..), Some(&word)) = (&self.0, words.first()) {
            self.list_for(&[word], 1, unsharded).push(word);
            words = &words[1..];
        }
        let Lists::Sharded(shards) = &mut self.0 else { return };
        let seeds = SEEDS.sets;
        for &word in words {
            let shard = &mut shards[shard_of(&[word], &seeds)];
            if is_full(shard, 1) {
                make_room::<V>(shard, 1);
            }
            shard.push(word);
            prefetch(shard, shard.len() + 8);
        }
    }

    /// Calls `append`, which adds `count` distinct records that take `words` in all.
    #[inline(always)]
    pub fn add_distinct(
        &mut self,
        count: usize,
        words: usize,
        unsharded: usize,
        append: impl FnOnce(&mut Self),
    ) {
        let is_new = matches!(&self.0, Lists::Whole(whole, _) if whole.is_empty());
        match &mut self.0 {
            Lists::Whole(whole, _) if is_new => whole.reserve_exact(words),
            Lists::Whole(whole, _) if is_full(whole, words) => self.grow_or_shard(words, unsharded),
            _ => {}
        }
        append(self);
        if is_new && let Lists::Whole(_, known) = &mut self.0 {
            *known = NonZeroU32::new(count as u32);
        }
    }

    /// Whether the set is small and holds `word`. Its words lie where the next would be written, so
    /// the search is cheap, and it keeps a set of few values from growing at all.
    #[inline(always)]
    pub fn is_small_with(&self, word: u64) -> bool {
        matches!(&self.0, Lists::Whole(whole, _) if whole.len() <= MOST_SEARCHED && whole.iter().fold(false, |found, &known| found | (known == word)))
    }

    /// Asks for the place that the next record will be written to.
    #[inline(always)]
    pub fn prefetch_end(&self) {
        if let Lists::Whole(whole, _) = &self.0 {
            prefetch(whole, whole.len());
            if V::LEAST_WORDS > 1 {
                prefetch(whole, whole.len() + 8);
            }
        }
    }

    #[inline(never)]
    fn grow_or_shard(&mut self, words: usize, unsharded: usize) {
        let Lists::Whole(whole, count) = &mut self.0 else { return };
        match count {
            Some(_) => whole.reserve_exact(words.max(whole.len())),
            None => make_room::<V>(whole, words),
        }
        if whole.len() > unsharded {
            let shards = Lists::Sharded(Box::new(std::array::from_fn(|_| Records::new())));
            let whole = Self(std::mem::replace(&mut self.0, shards), PhantomData);
            self.insert_each(&whole, unsharded);
        }
    }

    fn insert_each(&mut self, other: &Self, unsharded: usize) {
        for record in other.records() {
            self.list_for(&record[..V::LEAST_WORDS], record.len(), unsharded)
                .extend_from_slice(record);
        }
    }

    fn lists(&self) -> &[Records] {
        match &self.0 {
            Lists::Whole(whole, _) => std::slice::from_ref(whole),
            Lists::Sharded(shards) => shards.as_slice(),
        }
    }

    pub fn words(&self) -> usize {
        self.lists().iter().map(Records::len).sum()
    }

    pub fn records(&self) -> impl Iterator<Item = &[u64]> {
        self.lists().iter().flat_map(|list| {
            let mut rest = list.as_slice();
            std::iter::from_fn(move || {
                let words = (!rest.is_empty()).then(|| V::record_words(rest))?;
                rest.split_off(..words)
            })
        })
    }

    pub fn merge(&mut self, mut other: Self, unsharded: usize) {
        if (self.lists().len(), self.words()) < (other.lists().len(), other.words()) {
            std::mem::swap(self, &mut other);
        }
        match (&mut self.0, &mut other.0) {
            (Lists::Sharded(ours), Lists::Sharded(theirs)) => {
                let pairs = ours.iter_mut().zip(theirs.iter_mut()).collect();
                share_out(pairs, |(ours, theirs)| append::<V>(ours, &std::mem::take(theirs)));
            }
            (_, Lists::Whole(theirs, _)) if theirs.is_empty() => {}
            (Lists::Whole(ours, count), Lists::Whole(theirs, _))
                if ours.len() + theirs.len() <= 4 * unsharded =>
            {
                *count = None;
                append::<V>(ours, theirs);
            }
            _ => self.insert_each(&other, unsharded),
        }
    }

    /// Drops all repeats, and counts the values.
    pub fn settle(&mut self) -> usize {
        match &mut self.0 {
            Lists::Whole(_, Some(count)) => count.get() as usize,
            Lists::Whole(whole, None) => V::settle(whole),
            Lists::Sharded(shards) => {
                share_out(shards.iter_mut().collect(), V::settle).iter().sum()
            }
        }
    }

    pub fn heap_size(&self) -> usize {
        let shards = if self.lists().len() > 1 { size_of_val(self.lists()) } else { 0 };
        shards + self.lists().iter().map(spilled_size).sum::<usize>()
    }
}

#[inline(always)]
fn shard_of(lead: &[u64], [first, second, ..]: &[u64; 4]) -> usize {
    (fold(lead[0] ^ first, lead.get(1).unwrap_or(&0) ^ second) >> 32) as usize % SHARDS
}

#[inline(always)]
fn is_full(list: &Records, incoming: usize) -> bool {
    list.len() + incoming > list.capacity()
}

#[inline(never)]
fn make_room<V: Values>(list: &mut Records, incoming: usize) {
    let before = list.len();
    if before >= V::LEAST_SETTLED && !V::is_mostly_distinct(list) {
        V::settle(list);
    }
    // Where few were repeats, the next look would not pay for a while either.
    let is_mostly_new = list.len() >= before / 4 * 3;
    list.reserve_exact(incoming.max(list.len() * if is_mostly_new { 3 } else { 2 }));
}

/// A list that is much the longer has had other merges, and so may be full of their repeats.
fn append<V: Values>(list: &mut Records, other: &Records) {
    if is_full(list, other.len()) && list.len() > 2 * other.len() {
        make_room::<V>(list, other.len());
    }
    list.reserve_exact(other.len());
    list.extend_from_slice(other);
}

/// The sets of a table's groups.
pub(super) trait Sets<V> {
    fn of(&mut self, group: usize) -> &mut Set<V>;

    /// Calls `append` with the set of each of a block's rows at `places`.
    fn for_each(&mut self, ids: &[u32], places: &[u32], append: impl FnMut(&mut Set<V>, usize));
}

pub(super) type Column<V> = <<V as Values>::Form as ValueForm>::Column;
