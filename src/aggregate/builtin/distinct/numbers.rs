//! One group's distinct values, where those are small numbers: a list that may hold repeats until it is
//! *settled*, or a bit for each number once that takes no more room. Neither hashes anything.

use std::cell::Cell;

use smallvec::SmallVec;

use crate::aggregate::values::spilled_size;
use crate::column::prefetch;

/// All numbers are below this, so that a bit for each fits the cache.
pub const NUMBERS: u32 = 1 << 22;
/// A bit set of up to this many words is always small enough to replace a list.
const FEW_WORDS: usize = 8;

const INLINE: usize = 4;
type List = SmallVec<[u32; INLINE]>;

#[derive(Clone)]
pub enum NumberSet {
    List(List),
    Bits(Box<[u64]>),
}

impl Default for NumberSet {
    fn default() -> Self {
        Self::List(List::new())
    }
}

#[inline(always)]
fn word_and_bit(number: u32) -> (usize, u64) {
    (number as usize / 64, 1 << (number % 64))
}

impl NumberSet {
    #[inline(always)]
    pub fn insert(&mut self, number: u32) {
        let (word, bit) = word_and_bit(number);
        match self {
            Self::Bits(words) if word < words.len() => words[word] |= bit,
            Self::List(list) if has_lately(list, number) => {}
            Self::List(list) if list.len() < list.capacity() => list.push(number),
            _ => self.extend(&[number]),
        }
    }

    /// Asks for where a number would go.
    #[inline(always)]
    pub fn prefetch(&self, number: u32) {
        match self {
            Self::Bits(words) => prefetch(words, word_and_bit(number).0),
            Self::List(list) => prefetch(list, list.len()),
        }
    }

    #[inline(never)]
    pub fn extend(&mut self, numbers: &[u32]) {
        let words = numbers.iter().max().map_or(0, |&most| word_and_bit(most).0 + 1);
        match self {
            Self::Bits(bits) if words <= bits.len() => {}
            Self::List(list) if list.len() + numbers.len() <= list.capacity() => {}
            _ => self.make_room(numbers.len(), words),
        }
        match self {
            Self::List(list) => list.extend_from_slice(numbers),
            Self::Bits(words) => mark(words, numbers),
        }
    }

    /// Becomes a list or a bit set, whichever best holds `incoming` more numbers, whose bits would
    /// need `words`.
    fn make_room(&mut self, incoming: usize, words: usize) {
        let (before, count) = (self.bound(), self.settle());
        let words = words.max(match self {
            Self::List(list) => list.iter().max().map_or(0, |&most| word_and_bit(most).0 + 1),
            Self::Bits(bits) => bits.len(),
        });
        // Bits drop a repeat at once, which is worth some room where repeats are many.
        let is_repeating = matches!(self, Self::Bits(_)) || 2 * count < before;
        let affordable = FEW_WORDS + if is_repeating { 4 * count } else { count / 2 };
        if words > affordable {
            if let Self::Bits(_) = self {
                *self = Self::List(self.numbers().into());
            }
            if let Self::List(list) = self {
                list.reserve_exact(incoming.max(count * if is_repeating { 2 } else { 3 }));
            }
            return;
        }
        let mut bits = vec![0; words + words / 4].into_boxed_slice();
        match self {
            Self::List(list) => mark(&mut bits, list),
            Self::Bits(old) => bits[..old.len()].copy_from_slice(old),
        }
        *self = Self::Bits(bits);
    }

    pub fn merge(&mut self, mut other: Self) {
        let rank = |set: &Self| match set {
            Self::List(list) => (false, list.len()),
            Self::Bits(words) => (true, words.len()),
        };
        if rank(self) < rank(&other) {
            std::mem::swap(self, &mut other);
        }
        match (&mut *self, other) {
            (Self::Bits(ours), Self::Bits(theirs)) => {
                ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours |= theirs)
            }
            (_, Self::List(theirs)) => self.extend(&theirs),
            (_, theirs) => self.extend(&theirs.numbers()),
        }
    }

    /// Drops all repeats, and counts the numbers.
    pub fn settle(&mut self) -> usize {
        if let Self::List(list) = self
            && list.len() > 1
        {
            let kept = drop_repeats(list);
            list.truncate(kept);
        }
        self.bound()
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::List(list) if list.is_empty())
    }

    /// An upper bound on the count of distinct numbers.
    pub fn bound(&self) -> usize {
        match self {
            Self::List(list) => list.len(),
            Self::Bits(words) => words.iter().map(|word| word.count_ones() as usize).sum(),
        }
    }

    pub fn numbers(&self) -> Vec<u32> {
        let words = match self {
            Self::List(list) => return list.to_vec(),
            Self::Bits(words) => words,
        };
        let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        arrow::util::bit_iterator::BitIndexU32Iterator::new(&bytes, 0, 8 * bytes.len()).collect()
    }

    pub fn heap_size(&self) -> usize {
        match self {
            Self::List(list) => spilled_size(list),
            Self::Bits(words) => size_of_val(&words[..]),
        }
    }
}

/// Whether a number is among a list's last few. That keeps a set of few values from growing at all.
#[inline(always)]
fn has_lately(list: &[u32], number: u32) -> bool {
    match list.last_chunk::<INLINE>() {
        Some(last) => last.iter().fold(false, |any, &known| any | (known == number)),
        None => list.contains(&number),
    }
}

fn mark(words: &mut [u64], numbers: &[u32]) {
    numbers.iter().map(|&number| word_and_bit(number)).for_each(|(word, bit)| words[word] |= bit);
}

/// Moves the distinct numbers to the front, and counts them.
fn drop_repeats(numbers: &mut [u32]) -> usize {
    thread_local! {
        /// A bit for each number, all unset between calls. Clearing new bits for each list would
        /// cost more than the list does.
        static MARKS: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
    }
    let mut marks = MARKS.take();
    let words = word_and_bit(numbers.iter().fold(0, |all, number| all | number)).0 + 1;
    marks.resize(words.max(marks.len()), 0);
    let mut kept = 0;
    for place in 0..numbers.len() {
        let (word, bit) = word_and_bit(numbers[place]);
        numbers[kept] = numbers[place];
        kept += usize::from(marks[word] & bit == 0);
        marks[word] |= bit;
    }
    numbers[..kept].iter().for_each(|&number| marks[word_and_bit(number).0] = 0);
    MARKS.set(marks);
    kept
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn sets_of_both_forms_merge_and_stay_as_small_as_their_numbers_are_few() {
        let (mut rng, mut forms) = (fastrand::Rng::with_seed(7), BTreeSet::new());
        for _ in 0..300 {
            let mut draw = || {
                let (mut set, mut model) = (NumberSet::default(), BTreeSet::new());
                for _ in 0..rng.usize(..3) {
                    let range = rng.choice([3, 700, 40_000, NUMBERS]).unwrap();
                    for _ in 0..rng.choice([1, 9, 600]).unwrap() {
                        let number = rng.u32(..range);
                        set.insert(number);
                        model.insert(number);
                    }
                }
                (set, model)
            };
            let ((mut set, mut model), (other, more)) = (draw(), draw());
            forms.insert([&set, &other].map(|set| matches!(set, NumberSet::Bits(_))));
            (0..3).for_each(|_| set.merge(other.clone()));
            model.extend(more);
            assert!(set.heap_size() <= 64 * (model.len() + FEW_WORDS));
            assert_eq!(set.settle(), model.len());
            assert_eq!(BTreeSet::from_iter(set.numbers()), model);
        }
        assert_eq!(forms.len(), 4);
    }
}
