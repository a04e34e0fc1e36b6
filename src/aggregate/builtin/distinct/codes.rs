//! Distinct values of at most 64 bits. A record is the value's code.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::ArrayRef;

use super::numbers::{NUMBERS, NumberSet};
use super::set::{Records, Set, Sets, Values};
use crate::aggregate::block::Block;
use crate::aggregate::recent::Recent;
use crate::aggregate::values::{Codes, ValueForm};
use crate::column::{SEEDS, SPREAD, ScalarColumn, Selection, fold, prefetch};
use crate::error::Result;

/// In a list of up to this many codes, comparing each with all before it beats hashing them.
const SHORT_LIST: usize = 16;
/// From this length on, a sample of an eighth of a list or less tells how much it repeats.
const LEAST_SAMPLED: usize = 512;

pub struct DistinctCodes {
    form: Codes,
    /// Whether each value so far has been its own number.
    are_small: AtomicBool,
}

impl DistinctCodes {
    pub fn new(form: Codes) -> Self {
        Self { are_small: (!form.data_type.is_floating()).into(), form }
    }

    fn code_of(&self, number: u32) -> u64 {
        self.form.scalar.code(number.into())
    }
}

impl Values for DistinctCodes {
    type Form = Codes;

    const LEAST_WORDS: usize = 1;
    const LEAST_SETTLED: usize = 32;

    fn form(&self) -> &Codes {
        &self.form
    }

    fn numbers(&self, column: &ScalarColumn, rows: Selection<'_>) -> Option<Vec<u32>> {
        self.are_small.load(Relaxed).then_some(())?;
        let numbers = column.small_integers(rows, NUMBERS);
        if numbers.is_none() {
            self.are_small.store(false, Relaxed);
        }
        numbers
    }

    fn renumber(&self, _: &mut NumberSet, _: &Self) -> bool {
        true
    }

    fn add_spelled(&self, set: &mut Set<Self>, numbers: &[u32], unsharded: usize) {
        let codes = numbers.iter().map(|&number| self.code_of(number));
        codes.for_each(|code| set.list_for(&[code], 1, unsharded).push(code));
    }

    fn spelled_array(&self, numbers: &[u32]) -> Result<ArrayRef> {
        self.form.array(numbers.iter().map(|&number| Some(self.code_of(number))))
    }

    fn insert(
        &self,
        mut sets: impl Sets<Self>,
        block: &Block<'_>,
        column: &ScalarColumn,
        recent: &mut Recent,
        unsharded: usize,
    ) {
        let codes = column.codes(block.rows);
        let places = recent.unrepeated(block.ids, &codes, |code| [code, 0]);
        if let Some(group) = block.only_group() {
            return sets.of(group).add_words(&Selection::Listed(&places).pick(&codes), unsharded);
        }
        sets.for_each(
            block.ids,
            &places,
            #[inline(always)]
            |set, place| {
                if set.is_small_with(codes[place]) {
                    return;
                }
                let list = set.list_for(&[codes[place]], 1, unsharded);
                list.push(codes[place]);
                prefetch(list, list.len() + 8);
            },
        );
    }

    fn array<'a>(&self, records: impl Iterator<Item = &'a [u64]>) -> Result<ArrayRef> {
        self.form.array(records.map(|record| Some(record[0])))
    }

    fn record_words(_: &[u64]) -> usize {
        1
    }

    /// Equal codes have equal hashes, so the codes with one kind of hash repeat as all do.
    fn is_mostly_distinct(codes: &[u64]) -> bool {
        codes.len() >= LEAST_SAMPLED && {
            let (seed, bits) = (SEEDS.sets[3], (codes.len() / LEAST_SAMPLED).ilog2() + 3);
            let is_sampled =
                |code: &u64| (code ^ code >> 32).wrapping_mul(seed) >> (64 - bits) == 0;
            let mut sample = Vec::from_iter(codes.iter().copied().filter(is_sampled));
            // A sample may miss the few codes that make up most of a list, and is then small.
            4 * settle_long(&mut sample) > 3 * sample.len().max(codes.len() >> bits)
        }
    }

    fn settle(codes: &mut Records) -> usize {
        let kept = if codes.len() <= SHORT_LIST { settle_short(codes) } else { settle_long(codes) };
        codes.truncate(kept);
        kept
    }
}

/// Moves the distinct codes to the front, and counts them.
fn settle_short(codes: &mut [u64]) -> usize {
    let mut kept = 0;
    for place in 0..codes.len() {
        let code = codes[place];
        let is_known = codes[..place].iter().fold(false, |found, &known| found | (known == code));
        codes[kept] = code;
        kept += usize::from(!is_known);
    }
    kept
}

/// As `settle_short`, with no branch that depends on a code. In each round, the last code to claim
/// a slot is kept and its repeats go. The others try again with another hash.
fn settle_long(codes: &mut [u64]) -> usize {
    let mut rest = codes.to_vec();
    let mut kept = 0;
    let mut slots = vec![0_u32; (2 * rest.len()).next_power_of_two()];
    let mut seed = SEEDS.sets[0];
    while !rest.is_empty() {
        seed = fold(seed, SPREAD) | 1;
        let shift = 64 - (4 * rest.len()).min(slots.len()).ilog2();
        let home = |code: u64| ((code ^ code >> 32).wrapping_mul(seed) >> shift) as usize;
        rest.iter().zip(0..).for_each(|(&code, place)| slots[home(code)] = place);
        let mut losers = vec![0; rest.len()];
        let mut lost = 0;
        for (&code, place) in rest.iter().zip(0..) {
            let winner = slots[home(code)];
            codes[kept] = code;
            losers[lost] = code;
            kept += usize::from(winner == place);
            lost += usize::from(rest[winner as usize] != code);
        }
        losers.truncate(lost);
        rest = losers;
    }
    kept
}
