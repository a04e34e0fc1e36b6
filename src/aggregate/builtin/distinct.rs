//! Exact distinct counts. A large set is cut into shards by hash: each then fits the cache, and
//! several threads can merge and count one hot key's set.

use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::reducer::{Arguments, Reducer};
use crate::aggregate::saved::array_of;
use crate::aggregate::scatter::each;
use crate::aggregate::values::{Bytes, Codes, Strings, ValueForm, spilled_size};
use crate::column::{Floats, Selection, lists, prefetch};
use crate::error::Result;
use crate::schedule::share_out;

const SHARDS: usize = 128;
/// Up to here, searching a list beats hashing it.
const SHORT_LIST: usize = 16;

/// One for all sets, as their shards must line up.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

pub fn bind(mut arguments: Arguments, unsharded: usize) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).comparable(Floats::OneNanOneZero)?;
    let data_type = operand.data_type.clone();
    arguments.operands.push(operand);
    Ok(match Codes::new(&data_type) {
        Some(form) => arguments.reduced_by(CountDistinct {
            form,
            unsharded,
            shard: PhantomData::<fn() -> CodeShard>,
        }),
        None => {
            let form = Strings::new(&data_type)?;
            arguments.reduced_by(CountDistinct {
                form,
                unsharded,
                shard: PhantomData::<fn() -> StringShard>,
            })
        }
    })
}

type Ref<'a, S> = <<S as Shard>::ValueForm as ValueForm>::Ref<'a>;

trait Shard: Clone + Default + Send + 'static {
    type ValueForm: ValueForm;

    fn insert(&mut self, value: Ref<'_, Self>);
    fn append(&mut self, other: Self);
    /// Drops repeats. Until then `len` and `values` may include some.
    fn settle(&mut self) {}
    fn len(&self) -> usize;
    fn values(&self) -> impl Iterator<Item = Ref<'_, Self>>;
    fn heap_size(&self) -> usize;
}

/// Appends codes and drops repeats only when it is full, which spares a cache miss a row.
#[derive(Clone, Default)]
struct CodeShard(SmallVec<[u64; 2]>);

impl CodeShard {
    #[cold]
    fn make_room(&mut self) {
        let before = self.len();
        self.settle();
        // Where few were repeats, the next look would not pay for a while either.
        let mostly_new = before > SHORT_LIST && self.len() > before / 4 * 3;
        self.0.reserve_exact(self.len() * if mostly_new { 3 } else { 1 });
    }
}

impl Shard for CodeShard {
    type ValueForm = Codes;

    #[inline(always)]
    fn insert(&mut self, code: u64) {
        if self.len() <= SHORT_LIST && self.0.contains(&code) {
            return;
        }
        if self.len() == self.0.capacity() {
            self.make_room();
        }
        self.0.push(code);
        prefetch(&self.0, self.len() + 8);
    }

    fn append(&mut self, other: Self) {
        if self.len() + other.len() > self.0.capacity() && self.len() > 2 * other.len() {
            self.make_room();
        }
        self.0.extend_from_slice(&other.0);
    }

    fn settle(&mut self) {
        if self.len() <= 2 * SHORT_LIST {
            self.0.sort_unstable();
            return self.0.dedup();
        }
        let mut rest = self.0.to_vec();
        let mut kept = 0;
        let mut slots = vec![0_u32; rest.len().next_power_of_two()];
        let mut seed = 0;
        // Each round, the last code to claim a slot is kept and its repeats go. Others try again.
        while !rest.is_empty() {
            seed = HASHER.hash_one(seed) | 1;
            let shift = 64 - (2 * rest.len()).min(slots.len()).ilog2();
            let home = |code: u64| ((code ^ code >> 32).wrapping_mul(seed) >> shift) as usize;
            rest.iter().zip(0..).for_each(|(&code, place)| slots[home(code)] = place);
            let out = self.0.as_mut_slice();
            let mut losers = vec![0; rest.len()];
            let mut lost = 0;
            for (&code, place) in rest.iter().zip(0..) {
                let winner = slots[home(code)];
                (out[kept], losers[lost]) = (code, code);
                kept += usize::from(winner == place);
                lost += usize::from(rest[winner as usize] != code);
            }
            losers.truncate(lost);
            rest = losers;
        }
        self.0.truncate(kept);
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn values(&self) -> impl Iterator<Item = u64> {
        self.0.iter().copied()
    }

    fn heap_size(&self) -> usize {
        spilled_size(&self.0)
    }
}

/// Looks each string up at once, as copying a repeat would cost more.
#[derive(Clone, Default)]
struct StringShard {
    strings: HashTable<Bytes>,
    spilled: usize,
}

impl Shard for StringShard {
    type ValueForm = Strings;

    fn insert(&mut self, bytes: &[u8]) {
        let rehash = |known: &Bytes| HASHER.hash_one(known.as_slice());
        self.strings
            .entry(HASHER.hash_one(bytes), |known| **known == *bytes, rehash)
            .or_insert_with(|| {
                let owned = Strings::own(bytes);
                self.spilled += spilled_size(&owned);
                owned
            });
    }

    fn append(&mut self, other: Self) {
        other.values().for_each(|bytes| self.insert(bytes));
    }

    fn len(&self) -> usize {
        self.strings.len()
    }

    fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.strings.iter().map(Bytes::as_slice)
    }

    fn heap_size(&self) -> usize {
        self.strings.allocation_size() + self.spilled
    }
}

#[derive(Clone)]
enum Set<S> {
    Whole(S),
    Sharded(Box<[S; SHARDS]>),
}

impl<S: Shard> Default for Set<S> {
    fn default() -> Self {
        Self::Whole(S::default())
    }
}

impl<S: Shard> Set<S> {
    #[inline(always)]
    fn insert(&mut self, value: Ref<'_, S>, hasher: &RandomState, unsharded: usize) {
        match self {
            // These bits are not the ones that hashbrown reads.
            Self::Sharded(shards) => {
                shards[(hasher.hash_one(value) >> 40) as usize % SHARDS].insert(value)
            }
            Self::Whole(whole) => {
                whole.insert(value);
                self.shard_past(unsharded);
            }
        }
    }

    #[inline(always)]
    fn shard_past(&mut self, unsharded: usize) {
        if matches!(self, Self::Whole(whole) if whole.len() > unsharded) {
            std::hint::cold_path();
            let whole = std::mem::replace(
                self,
                Self::Sharded(Box::new(std::array::from_fn(|_| S::default()))),
            );
            self.insert_all(&whole, unsharded);
        }
    }

    #[inline(never)]
    fn insert_all(&mut self, other: &Self, unsharded: usize) {
        other
            .shards()
            .iter()
            .flat_map(S::values)
            .for_each(|value| self.insert(value, &HASHER, unsharded));
    }

    fn shards(&self) -> &[S] {
        match self {
            Self::Whole(whole) => std::slice::from_ref(whole),
            Self::Sharded(shards) => shards.as_slice(),
        }
    }

    fn len(&self) -> usize {
        self.shards().iter().map(S::len).sum()
    }

    fn settle(&mut self) {
        match self {
            Self::Whole(whole) if whole.len() < 2 => {}
            Self::Whole(whole) => whole.settle(),
            Self::Sharded(shards) => drop(share_out(shards.iter_mut().collect(), S::settle)),
        }
    }
}

struct CountDistinct<S: Shard> {
    form: S::ValueForm,
    unsharded: usize,
    shard: PhantomData<fn() -> S>,
}

impl<S: Shard> Reducer for CountDistinct<S> {
    type Input = <S::ValueForm as ValueForm>::Column;
    type State = Set<S>;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        self.form.column(&operands[0])
    }

    fn update(
        &self,
        sets: &mut [Set<S>],
        groups: &[u32],
        input: &Self::Input,
        rows: Selection<'_>,
    ) {
        let hasher = HASHER.clone();
        each(sets, groups, S::ValueForm::read(input, rows), |set, value| {
            set.insert(value, &hasher, self.unsharded)
        });
    }

    fn merge(&self, set: &mut Set<S>, mut other: Set<S>) {
        if (set.shards().len(), set.len()) < (other.shards().len(), other.len()) {
            std::mem::swap(set, &mut other);
        }
        match (&mut *set, other) {
            (Set::Sharded(ours), Set::Sharded(theirs)) => {
                share_out(ours.iter_mut().zip(*theirs).collect(), |(ours, theirs)| {
                    ours.append(theirs)
                });
            }
            (_, other) if other.len() == 0 => {}
            (_, other) => set.insert_all(&other, self.unsharded),
        }
    }

    fn finish(&self, mut sets: Vec<Set<S>>) -> Result<ArrayRef, Failure> {
        sets.iter_mut().for_each(Set::settle);
        Ok(array_of::<Int64Type>(sets.iter().map(|set| set.len() as i64)))
    }

    fn save(&self, mut sets: Vec<Set<S>>) -> Result<ArrayRef> {
        sets.iter_mut().for_each(Set::settle);
        let values =
            self.form.array(sets.iter().flat_map(Set::shards).flat_map(S::values).map(Some))?;
        Ok(Arc::new(lists(sets.iter().map(Set::len), values)?))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Set<S>>> {
        let saved = saved.as_list::<i32>();
        let column = self.form.column(saved.values())?;
        let set = |(&start, rows): (&i32, usize)| {
            let mut set = Set::default();
            let values =
                S::ValueForm::read(&column, Selection::Run { start: start as usize, rows });
            values.into_iter().for_each(|value| set.insert(value, &HASHER, self.unsharded));
            set
        };
        Ok(saved.offsets().iter().zip(saved.offsets().lengths()).map(set).collect())
    }

    fn heap_size(set: &Set<S>) -> usize {
        let shards = if matches!(set, Set::Sharded(_)) { size_of::<[S; SHARDS]>() } else { 0 };
        shards + set.shards().iter().map(S::heap_size).sum::<usize>()
    }
}
