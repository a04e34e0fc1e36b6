//! Min and max, and so also all and any.
//!
//! A state is the greatest *rank* so far: an unsigned number that sorts as the values do. For a
//! minimum every bit is flipped, so one loop serves both, and 0 is the identity of both.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use arrow::datatypes::DataType;

use crate::aggregate::accumulators::{Aggregate, Failure, Shift};
use crate::aggregate::block::Block;
use crate::aggregate::reducer::{Arguments, Reducer, Scratch};
use crate::aggregate::scatter::each_selected;
use crate::aggregate::values::{Bytes, Codes, End, Strings, ValueForm};
use crate::column::{
    ByteColumn, DecimalColumn, Floats, Scalar, ScalarColumn, Selection, reading_ahead,
};
use crate::error::Result;

/// `any` is the greatest of booleans, and `all` the least.
pub fn bind_boolean(name: &str, end: End, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0);
    arguments.operands.push(operand.boolean(&format!("{name} needs booleans"))?);
    bind(end, arguments)
}

pub fn bind(end: End, mut arguments: Arguments) -> Result<Arc<dyn Aggregate>> {
    let operand = arguments.operands.remove(0);
    let logical = operand.logical.clone();
    let data_type = operand.data_type().clone();
    let flip = if end == End::Greatest { 0 } else { u64::MAX };
    if let Some(form) = Codes::new(&logical) {
        arguments.operands.push(operand);
        Ok(arguments.reduced_by(OfCodes { form, flip }))
    } else if matches!(data_type, DataType::Decimal128(..)) && logical.sorts_as_stored() {
        arguments.operands.push(operand.raw());
        let flip = if end == End::Greatest { i128::MIN } else { i128::MAX };
        Ok(arguments.reduced_by(OfDecimals { data_type, flip }))
    } else {
        arguments.operands.push(operand.comparable(Floats::OneNan));
        Ok(arguments.reduced_by(OfStrings { form: Strings::new(&logical)?, flip }))
    }
}

/// Keeps the greater rank. Where groups have many rows a new best is rare, and a branch then spares
/// the store that the group's next row would wait for.
#[inline(always)]
fn keep_greatest<R: Copy + Ord, V: Copy>(
    states: &mut [R],
    block: &Block<'_>,
    values: &[V],
    rank: impl Fn(V) -> R,
) {
    const ROWS_A_GROUP: usize = 4;
    if ROWS_A_GROUP * states.len() > block.ids.len() {
        return each_selected(states, block.ids, values, block.rows, |best, value| {
            *best = rank(value).max(*best)
        });
    }
    each_selected(states, block.ids, values, block.rows, |best, value| {
        if rank(value) > *best {
            std::hint::cold_path();
            *best = rank(value);
        }
    });
}

struct OfCodes {
    form: Codes,
    flip: u64,
}

impl OfCodes {
    /// All NaNs are one value, the greatest, though their bits put some below every number.
    fn rank_of_code(&self) -> impl Fn(u64) -> u64 + Copy + use<> {
        let (flip, (numbers, nan)) = (self.flip, self.form.scalar.numbers_and_nan());
        let least = *numbers.start();
        let reach = numbers.end() - least;
        move |code| (if code.wrapping_sub(least) <= reach { code } else { nan }) ^ flip
    }
}

impl Reducer for OfCodes {
    type Input = ScalarColumn;
    type State = u64;

    fn input(&self, operands: &[ArrayRef]) -> Result<ScalarColumn> {
        self.form.column(&operands[0])
    }

    fn update(&self, states: &mut [u64], block: &Block<'_>, input: &ScalarColumn, _: &mut Scratch) {
        let Some(runs) = block.runs() else {
            let ranks = input.map_codes(block.rows, self.rank_of_code());
            return keep_greatest(states, &block.rebased(), &ranks, |rank| rank);
        };
        for (group, rows) in runs {
            let best = if let Scalar::Float(_) = self.form.scalar {
                input.greatest(rows, self.rank_of_code())
            } else {
                let (least, greatest) = input.integer_span(rows);
                (least ^ self.flip).max(greatest ^ self.flip)
            };
            self.merge(&mut states[group], best);
        }
    }

    #[inline]
    fn merge(&self, state: &mut u64, other: u64) {
        *state = other.max(*state);
    }

    fn finish(&self, states: Vec<u64>) -> Result<ArrayRef, Failure> {
        Ok(self.save(states)?)
    }

    fn save(&self, states: Vec<u64>) -> Result<ArrayRef> {
        let codes = states.into_iter().map(|state| state ^ self.flip).collect();
        self.form.scalar.decode(&self.form.data_type, codes, None)
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<u64>> {
        Ok(self.form.values(saved)?.into_iter().map(|code| code ^ self.flip).collect())
    }

    fn heap_size(_: &u64) -> usize {
        0
    }
}

struct OfDecimals {
    data_type: DataType,
    /// The mask that turns a value into its rank. It also flips the sign, which makes the ranks
    /// unsigned.
    flip: i128,
}

impl Reducer for OfDecimals {
    type Input = DecimalColumn;
    type State = u128;

    fn input(&self, operands: &[ArrayRef]) -> Result<DecimalColumn> {
        Ok(DecimalColumn::new(&operands[0]))
    }

    fn update(
        &self,
        states: &mut [u128],
        block: &Block<'_>,
        input: &DecimalColumn,
        _: &mut Scratch,
    ) {
        let flip = self.flip;
        let rank = move |bytes| (i128::from_ne_bytes(bytes) ^ flip) as u128;
        let Some(runs) = block.runs() else {
            return keep_greatest(states, block, input.values(), rank);
        };
        for (group, rows) in runs {
            let values = &input.values()[rows.start..];
            for part in reading_ahead(values, rows.len()) {
                states[group] =
                    values[part].iter().map(|&bytes| rank(bytes)).fold(states[group], u128::max);
            }
        }
    }

    fn merge(&self, state: &mut u128, other: u128) {
        *state = other.max(*state);
    }

    fn finish(&self, states: Vec<u128>) -> Result<ArrayRef, Failure> {
        Ok(self.save(states)?)
    }

    fn save(&self, states: Vec<u128>) -> Result<ArrayRef> {
        let values = Decimal128Array::from_iter_values(
            states.into_iter().map(|rank| rank as i128 ^ self.flip),
        );
        Ok(Arc::new(values.with_data_type(self.data_type.clone())))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<u128>> {
        let rank = |&bytes| (i128::from_ne_bytes(bytes) ^ self.flip) as u128;
        Ok(DecimalColumn::new(saved).values().iter().map(rank).collect())
    }

    fn heap_size(_: &u128) -> usize {
        0
    }
}

struct OfStrings {
    form: Strings,
    flip: u64,
}

/// The best string so far, and the rank of its first eight bytes, which settles most comparisons.
#[derive(Clone, Default)]
struct Best {
    rank: u64,
    bytes: Option<Bytes>,
}

impl OfStrings {
    #[inline(always)]
    fn offer(&self, best: &mut Best, rank: u64, bytes: &[u8]) {
        let beats = |held: &Bytes| {
            // Of short strings with one rank, the longer only has more zeros.
            let are_short = bytes.len().max(held.len()) <= size_of_val(&rank);
            let order = if are_short { bytes.len().cmp(&held.len()) } else { bytes.cmp(held) };
            if self.flip == 0 { order.is_gt() } else { order.is_lt() }
        };
        if rank > best.rank || best.bytes.as_ref().is_none_or(beats) {
            best.rank = rank;
            let held = best.bytes.get_or_insert_default();
            held.clear();
            held.extend_from_slice(bytes);
        }
    }
}

impl Reducer for OfStrings {
    type Input = ByteColumn;
    type State = Best;

    fn input(&self, operands: &[ArrayRef]) -> Result<ByteColumn> {
        self.form.column(&operands[0])
    }

    fn update(&self, states: &mut [Best], block: &Block<'_>, input: &ByteColumn, _: &mut Scratch) {
        input.zip(
            block.rows,
            block.ids.iter(),
            #[inline(always)]
            |&id, string| {
                let best = &mut states[id as usize];
                let rank = string.first_word().swap_bytes() ^ self.flip;
                if rank >= best.rank {
                    self.offer(best, rank, string.bytes());
                }
            },
        );
    }

    fn merge(&self, best: &mut Best, other: Best) {
        match &other.bytes {
            _ if best.bytes.is_none() => *best = other,
            Some(bytes) if other.rank >= best.rank => self.offer(best, other.rank, bytes),
            _ => {}
        }
    }

    fn finish(&self, states: Vec<Best>) -> Result<ArrayRef, Failure> {
        Ok(self.save(states)?)
    }

    fn save(&self, states: Vec<Best>) -> Result<ArrayRef> {
        self.form.array(states.iter().map(|best| best.bytes.as_deref()))
    }

    fn load(&self, saved: &ArrayRef, _: Shift) -> Result<Vec<Best>> {
        let rows = saved.len();
        let mut states = vec![Best::default(); rows];
        let ids: Vec<_> = (0..rows as u32).collect();
        self.update(
            &mut states,
            &Block::new(&ids, Selection::all(rows)),
            &self.form.column(saved)?,
            &mut Scratch::default(),
        );
        Ok(states)
    }

    fn heap_size(best: &Best) -> usize {
        best.bytes.as_ref().map_or(0, Strings::heap_size)
    }
}
