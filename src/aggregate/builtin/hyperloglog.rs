//! Approximate distinct counts: exact hashes while they are few, then HyperLogLog registers.
//!
//! The sketch is our own because its hash and its registers are part of the state format. The
//! estimator is Ertl's (2017), which needs no tables of corrections.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray};
use arrow::compute::nullif;
use arrow::datatypes::{Int64Type, UInt64Type};
use smallvec::SmallVec;

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::input::Sketches;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::saved::{array_of, unflatten};
use crate::aggregate::scatter::each;
use crate::aggregate::values::spilled_size;
use crate::column::{Floats, hashes_by_value, is_hashed_by_value, lists, record, stable_hashes};
use crate::error::{Error, Result};

/// 2^14 registers give a standard error of 0.81%.
const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// The value of a register whose hash had only zeros after its index.
const TOP_RANK: usize = 65 - INDEX_BITS as usize;
const MOST_HASHES: usize = 512;
/// Up to this many registers that are not zero are saved as a list, in fewer bytes than all take.
const MOST_LISTED: usize = REGISTERS / 4;

pub fn bind(mut arguments: Arguments, sketches: Sketches) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0).comparable(Floats::OneNanOneZero);
    let has_one_hash = is_hashed_by_value(operand.data_type());
    arguments.operands.push(operand);
    Ok(match sketches {
        Sketches::Both if !has_one_hash => arguments.reduced_by(Twins),
        Sketches::AsStored => arguments.reduced_by(AS_STORED),
        _ => arguments.reduced_by(BY_VALUE),
    })
}

#[derive(Clone, Default)]
struct Sketch {
    /// The distinct hashes in ascending order. Empty once there are registers.
    hashes: SmallVec<[u64; 2]>,
    /// All the registers or, as they were loaded, a [list](listed) of those that are not zero.
    registers: Option<Box<[u8]>>,
}

/// The registers that are not zero, each as two bytes of its index and one of its rank.
fn listed(all: &[u8]) -> impl Iterator<Item = u8> {
    let filled = (0_u16..).zip(all).filter(|(_, rank)| **rank > 0);
    filled.flat_map(|(index, &rank)| [index as u8, (index >> 8) as u8, rank])
}

fn raise(ours: &mut [u8; REGISTERS], theirs: &[u8]) {
    if theirs.len() == REGISTERS {
        return ours.iter_mut().zip(theirs).for_each(|(ours, &theirs)| *ours = theirs.max(*ours));
    }
    for &[low, high, rank] in theirs.as_chunks().0 {
        let register = &mut ours[usize::from(u16::from_le_bytes([low, high])) % REGISTERS];
        *register = rank.max(*register);
    }
}

#[inline(always)]
fn in_full(registers: &mut Box<[u8]>) -> &mut [u8; REGISTERS] {
    if registers.len() != REGISTERS {
        std::hint::cold_path();
        let mut all = Box::new([0; REGISTERS]);
        raise(&mut all, registers);
        *registers = all;
    }
    registers.as_mut_array().expect("it has that many")
}

impl Sketch {
    fn add(&mut self, hash: u64) {
        if let Some(registers) = &mut self.registers {
            let rank = ((hash << INDEX_BITS).leading_zeros() + 1).min(TOP_RANK as u32);
            let register = &mut in_full(registers)[(hash >> (64 - INDEX_BITS)) as usize];
            *register = (rank as u8).max(*register);
        } else if let Err(place) = self.hashes.binary_search(&hash) {
            self.hashes.insert(place, hash);
            if self.hashes.len() > MOST_HASHES {
                self.registers = Some(Box::new([0; REGISTERS]));
                std::mem::take(&mut self.hashes).into_iter().for_each(|hash| self.add(hash));
            }
        }
    }

    fn estimate(self) -> i64 {
        let Some(mut registers) = self.registers else { return self.hashes.len() as i64 };
        let mut counts = [0_u32; TOP_RANK + 1];
        in_full(&mut registers)
            .iter()
            .for_each(|&rank| counts[usize::from(rank).min(TOP_RANK)] += 1);
        let counts = counts.map(f64::from);
        // Ertl's term for full registers matters only near 2^64 values, and is left out.
        let filled = counts[1..].iter().rev().fold(0.0, |sum, count| (sum + count) / 2.0);
        let size = REGISTERS as f64;
        let mut power = counts[0] / size;
        let mut weight = 1.0;
        let mut empty = power;
        for _ in 0..64 {
            power *= power;
            empty += power * weight;
            weight *= 2.0;
        }
        (size * size / (2.0 * std::f64::consts::LN_2) / (filled + size * empty)).round() as i64
    }
}

/// The reducer of distinct sketches. Its field is the function that hashes values.
struct ApproxCountDistinct(fn(&ArrayRef) -> Result<Vec<u64>>);

const BY_VALUE: ApproxCountDistinct = ApproxCountDistinct(hashes_by_value);
const AS_STORED: ApproxCountDistinct =
    ApproxCountDistinct(|values| stable_hashes(std::slice::from_ref(values), values.len()));

impl Reducer for ApproxCountDistinct {
    type Input = Vec<u64>;
    type State = Sketch;

    fn input(&self, operands: &[ArrayRef]) -> Result<Vec<u64>> {
        self.0(&operands[0])
    }

    fn update(
        &self,
        sketches: &mut [Sketch],
        block: &Block<'_>,
        hashes: &Vec<u64>,
        _: &mut Scratch,
    ) {
        each(sketches, block.ids, block.rows.pick(hashes).iter().copied(), Sketch::add);
    }

    fn merge(&self, sketch: &mut Sketch, mut other: Sketch) {
        if sketch.registers.is_none() && (other.registers.is_some() || sketch.hashes.is_empty()) {
            std::mem::swap(sketch, &mut other);
        }
        other.hashes.into_iter().for_each(|hash| sketch.add(hash));
        if let (Some(ours), Some(theirs)) = (&mut sketch.registers, other.registers) {
            raise(in_full(ours), &theirs);
        }
    }

    fn finish(&self, sketches: Vec<Sketch>) -> Result<ArrayRef, Failure> {
        Ok(array_of::<Int64Type>(sketches.into_iter().map(Sketch::estimate)))
    }

    fn save(&self, sketches: Vec<Sketch>) -> Result<ArrayRef> {
        let hashes =
            array_of::<UInt64Type>(sketches.iter().flat_map(|sketch| &sketch.hashes).copied());
        let are_few = |all: &[u8]| all.iter().filter(|&&rank| rank > 0).count() <= MOST_LISTED;
        let saved = |all: &[u8]| match all.len() == REGISTERS && are_few(all) {
            true => listed(all).collect(),
            false => all.to_vec(),
        };
        let registers: BinaryArray =
            sketches.iter().map(|sketch| sketch.registers.as_deref().map(saved)).collect();
        Ok(record([
            ("hashes", Arc::new(lists(sketches.iter().map(|sketch| sketch.hashes.len()), hashes)?)),
            ("registers", Arc::new(registers)),
        ]))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Sketch>> {
        let hashes = saved.as_struct().column(0);
        let registers = saved.as_struct().column(1);
        let flat = hashes.as_list::<i32>().values().as_primitive::<UInt64Type>().values().to_vec();
        let sketch = |(hashes, registers): (_, Option<&[u8]>)| {
            if registers.is_some_and(|bytes| bytes.len() != REGISTERS && bytes.len() % 3 != 0) {
                return Err(Error::state("a sketch has the wrong size"));
            }
            Ok(Sketch { hashes, registers: registers.map(Box::from) })
        };
        unflatten(hashes, flat).into_iter().zip(registers.as_binary::<i32>()).map(sketch).collect()
    }

    fn heap_size(sketch: &Sketch) -> usize {
        spilled_size(&sketch.hashes)
            + sketch.registers.as_ref().map_or(0, |registers| registers.len())
    }
}

/// A sketch by value, which gives the result, and its twin of the values as they are stored.
struct Twins;

#[derive(Clone, Default)]
struct Pair {
    by_value: Sketch,
    as_stored: Sketch,
    /// Whether the twin lacks some values, which were hashed in another type.
    is_twin_lost: bool,
}

impl Reducer for Twins {
    type Input = [Vec<u64>; 2];
    type State = Pair;

    fn input(&self, operands: &[ArrayRef]) -> Result<Self::Input> {
        Ok([BY_VALUE.input(operands)?, AS_STORED.input(operands)?])
    }

    fn update(&self, pairs: &mut [Pair], block: &Block<'_>, hashes: &Self::Input, _: &mut Scratch) {
        let hashes = block.rows.map(|row| (hashes[0][row], hashes[1][row]));
        each(pairs, block.ids, hashes, |pair, (by_value, as_stored)| {
            pair.by_value.add(by_value);
            pair.as_stored.add(as_stored);
        });
    }

    fn merge(&self, pair: &mut Pair, other: Pair) {
        BY_VALUE.merge(&mut pair.by_value, other.by_value);
        AS_STORED.merge(&mut pair.as_stored, other.as_stored);
        pair.is_twin_lost |= other.is_twin_lost;
    }

    fn finish(&self, pairs: Vec<Pair>) -> Result<ArrayRef, Failure> {
        BY_VALUE.finish(pairs.into_iter().map(|pair| pair.by_value).collect())
    }

    fn save(&self, pairs: Vec<Pair>) -> Result<ArrayRef> {
        let are_lost = BooleanArray::from_iter(pairs.iter().map(|pair| pair.is_twin_lost));
        let (by_value, as_stored) =
            pairs.into_iter().map(|pair| (pair.by_value, pair.as_stored)).unzip();
        let as_stored = nullif(&AS_STORED.save(as_stored)?, &are_lost)?;
        Ok(record([("by_value", BY_VALUE.save(by_value)?), ("as_stored", as_stored)]))
    }

    fn load(&self, saved: &ArrayRef, shift: Shift) -> Result<Vec<Pair>> {
        let [by_value, twins] = [0, 1].map(|place| saved.as_struct().column(place));
        let pairs = BY_VALUE.load(by_value, shift)?.into_iter().zip(AS_STORED.load(twins, shift)?);
        let pair = |(row, (by_value, as_stored))| Pair {
            by_value,
            as_stored,
            is_twin_lost: twins.is_null(row),
        };
        Ok(pairs.enumerate().map(pair).collect())
    }

    fn heap_size(pair: &Pair) -> usize {
        [&pair.by_value, &pair.as_stored].map(ApproxCountDistinct::heap_size).iter().sum()
    }
}

#[test]
fn a_lost_twin_stays_lost_in_a_merge() {
    let mut pair = Pair::default();
    Twins.merge(&mut pair, Pair { is_twin_lost: true, ..Pair::default() });
    let saved = Twins.save(vec![pair]).unwrap();
    assert!(Twins.load(&saved, Shift::default()).unwrap()[0].is_twin_lost);
}
