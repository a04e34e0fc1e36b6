//! The commonest value.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::UInt64Type;
use hashbrown::{DefaultHashBuilder, HashTable};

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::{array_of, member, unflatten};
use crate::aggregate::scatter::{each_appending, make_room, prefetch_end};
use crate::aggregate::values::{ValueForm, with_form};
use crate::column::{Floats, lists, record};
use crate::error::Result;

/// Values wait to be counted until they outnumber the counted ones, and are at least this many. A
/// group's table is then brought into the cache once for all of them.
const LEAST_WAITING: usize = 128;
/// All modes share one hasher, since a coarser question's aggregate takes over another's tables.
static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

pub fn bind(mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).comparable(Floats::OneNanOneZero);
    let (logical, hasher) = (operand.logical.clone(), HASHER.clone());
    arguments.operands.push(operand);
    Ok(with_form!(&logical, |form| arguments.reduced_by(Mode { form, hasher })))
}

#[derive(Clone, Default)]
struct Tally<V> {
    counts: HashTable<(V, u64)>,
    waiting: Vec<V>,
}

struct Mode<F> {
    form: F,
    hasher: DefaultHashBuilder,
}

impl<F: ValueForm> Mode<F> {
    #[inline]
    fn count(&self, counts: &mut HashTable<(F::Value, u64)>, value: F::Value, times: u64) {
        let hash = |value: &F::Value| self.hasher.hash_one(F::view(value));
        let entry = counts.entry(hash(&value), |known| known.0 == value, |known| hash(&known.0));
        let (_, count) = entry.or_insert((value, 0)).into_mut();
        *count = count.saturating_add(times);
    }

    #[inline(never)]
    fn count_waiting(&self, Tally { counts, waiting }: &mut Tally<F::Value>) {
        waiting.drain(..).for_each(|value| self.count(counts, value, 1));
    }

    #[inline(always)]
    fn count_if_many(&self, tally: &mut Tally<F::Value>) {
        if tally.waiting.len() >= LEAST_WAITING.max(tally.counts.len()) {
            self.count_waiting(tally);
        }
    }
}

impl<F: ValueForm> Reducer for Mode<F> {
    type Input = F::Column;
    type State = Tally<F::Value>;

    fn input(&self, operands: &[ArrayRef]) -> Result<F::Column> {
        self.form.column(&operands[0])
    }

    fn update(
        &self,
        tallies: &mut [Self::State],
        block: &Block<'_>,
        input: &F::Column,
        _: &mut Scratch,
    ) {
        let ask = |tally: &Self::State| prefetch_end(&tally.waiting);
        each_appending(tallies, block.ids, F::read(input, block.rows), ask, |tally, value| {
            make_room(&mut tally.waiting, 1);
            tally.waiting.push(F::own(value));
            self.count_if_many(tally);
        });
    }

    fn merge(&self, tally: &mut Self::State, mut other: Self::State) {
        if (tally.counts.len(), tally.waiting.len()) < (other.counts.len(), other.waiting.len()) {
            std::mem::swap(tally, &mut other);
        }
        other
            .counts
            .into_iter()
            .for_each(|(value, times)| self.count(&mut tally.counts, value, times));
        tally.waiting.extend(other.waiting);
        self.count_if_many(tally);
    }

    fn finish(&self, tallies: Vec<Self::State>) -> Result<ArrayRef, Failure> {
        // Most small groups have no table, and share this one.
        let mut spare = HashTable::with_capacity(LEAST_WAITING);
        let commonest = |Tally { mut counts, waiting }: Self::State| {
            let counts = if counts.is_empty() { &mut spare } else { &mut counts };
            waiting.into_iter().for_each(|value| self.count(counts, value, 1));
            counts.drain().min_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)))
        };
        let modes: Vec<_> = tallies.into_iter().map(commonest).collect();
        Ok(self.form.array(modes.iter().map(|mode| Some(F::view(&mode.as_ref()?.0))))?)
    }

    fn save(&self, mut tallies: Vec<Self::State>) -> Result<ArrayRef> {
        tallies.iter_mut().for_each(|tally| self.count_waiting(tally));
        let all = || tallies.iter().flat_map(|tally| &tally.counts);
        let items = record([
            ("value", self.form.array(all().map(|(value, _)| Some(F::view(value))))?),
            ("count", array_of::<UInt64Type>(all().map(|&(_, count)| count))),
        ]);
        Ok(Arc::new(lists(tallies.iter().map(|tally| tally.counts.len()), items)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Self::State>> {
        let items = saved.as_list::<i32>().values();
        let values = self.form.values(items.as_struct().column(0))?.into_iter();
        let items = values.zip(member::<UInt64Type>(items, 1).iter().copied()).collect();
        let tally = |items: Vec<_>| {
            let mut tally = Tally::default();
            items
                .into_iter()
                .for_each(|(value, times)| self.count(&mut tally.counts, value, times));
            tally
        };
        Ok(unflatten(saved, items).into_iter().map(tally).collect())
    }

    fn heap_size(tally: &Self::State) -> usize {
        let values = tally.counts.iter().map(|(value, _)| value).chain(&tally.waiting);
        let owned =
            if std::mem::needs_drop::<F::Value>() { values.map(F::heap_size).sum() } else { 0 };
        tally.counts.allocation_size() + tally.waiting.capacity() * size_of::<F::Value>() + owned
    }
}
