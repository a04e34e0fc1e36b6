//! Arithmetic on integers, decimals and times, which all count whole units.
//!
//! Whatever their type, counts that fit 64 bits are an Int64 array, and each loop notes how many bits its
//! results have. While those prove that nothing can overflow, no row is checked. Other rows are worked
//! out one at a time in 256 bits.

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, Decimal256Array, Float64Array, Int64Array, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Decimal256Type, Int64Type, i256};

use super::across::product;
use super::operator::Sign;
use super::program::Slot;
use crate::column::ratio::{EXACT_FLOATS, big, nearest, nearest_of_large};
use crate::column::{
    DecimalColumn, Scalar, ScalarColumn, Selection, from_raw, plain, read_ahead_of, vectorized,
};
use crate::error::Result;

/// Results of up to this many bits cannot have wrapped.
const SAFE_BITS: u32 = 62;

#[cfg(test)]
thread_local! {
    /// The steps of this thread that checked no row.
    pub(super) static UNCHECKED_STEPS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// A word whose highest set bit is the value's highest that differs from its sign.
#[inline(always)]
fn spread(value: i64) -> u64 {
    (value ^ value << 1) as u64
}

fn bits_of(spreads: u64) -> u32 {
    spreads.checked_ilog2().unwrap_or(0)
}

/// Counts of 64 bits, measured.
pub(super) fn narrow(values: ScalarBuffer<i64>, nulls: Option<NullBuffer>) -> Slot {
    let spreads = vectorized(
        #[inline(always)]
        || {
            values.chunks(64).enumerate().fold(0, |all, (part, some)| {
                read_ahead_of(&values, 64 * part, 64);
                some.iter().fold(all, |all, &value| all | spread(value))
            })
        },
    );
    match nulls {
        // What lies under a null, such as pandas' least integer, must not send all rows the slow way.
        Some(nulls) if bits_of(spreads) >= SAFE_BITS && nulls.null_count() > 0 => {
            let cleared =
                values.iter().zip(&nulls).map(|(&value, is_valid)| value * i64::from(is_valid));
            let Slot { array, bits, .. } = narrow(cleared.collect(), None);
            let values = array.as_primitive::<Int64Type>().values().clone();
            Slot { bits, ..Slot::of(Int64Array::new(values, Some(nulls))) }
        }
        nulls => Slot { bits: bits_of(spreads), ..Slot::of(Int64Array::new(values, nulls)) },
    }
}

/// Counts of any size, in 64 bits if those that are not null all fit.
fn narrowest(values: Vec<i256>, nulls: Option<NullBuffer>) -> Slot {
    let small = |(row, value): (usize, &i256)| match &nulls {
        Some(nulls) if nulls.is_null(row) => Some(0),
        _ => i64::try_from(value.to_i128()?).ok(),
    };
    match values.iter().enumerate().map(small).collect::<Option<Vec<_>>>() {
        Some(small) => narrow(small.into(), nulls),
        None => Slot::of(Decimal256Array::new(values.into(), nulls)),
    }
}

pub(super) fn constant(count: i256) -> Slot {
    narrowest(vec![count], None)
}

/// The counts of a column of this type.
pub(super) fn load(column: &ArrayRef, data_type: &DataType) -> Result<Slot> {
    let column = plain(column)?;
    let (nulls, all) = (column.logical_nulls(), Selection::all(column.len()));
    Ok(match Scalar::of(data_type) {
        Some(scalar @ (Scalar::Signed(8) | Scalar::Unsigned(8))) => {
            let data = column.to_data();
            let values =
                ScalarBuffer::<i64>::new(data.buffers()[0].clone(), data.offset(), data.len());
            match scalar == Scalar::Unsigned(8) && values.iter().any(|&value| value < 0) {
                true => narrowest(
                    all.convert(&values, |value| i256::from_i128((value as u64).into())),
                    nulls,
                ),
                false => narrow(values, nulls),
            }
        }
        Some(scalar) => {
            narrow(ScalarColumn::new(scalar, &column).integers(all).into_owned().into(), nulls)
        }
        None if matches!(data_type, DataType::Decimal256(..)) => narrowest(
            from_raw(&column, data_type)?.as_primitive::<Decimal256Type>().values().to_vec(),
            nulls,
        ),
        None => load_decimals(DecimalColumn::new(&column).values(), nulls),
    })
}

fn load_decimals(decimals: &[[u8; 16]], nulls: Option<NullBuffer>) -> Slot {
    let mut low_words = Vec::with_capacity(decimals.len());
    let (spreads, excess) = vectorized(
        #[inline(always)]
        || {
            let (mut spreads, mut excess) = (0, 0);
            for (part, some) in decimals.chunks(32).enumerate() {
                read_ahead_of(decimals, 32 * part, 32);
                low_words.extend(some.iter().map(|&bytes| {
                    let value = i128::from_ne_bytes(bytes);
                    spreads |= spread(value as i64);
                    excess |= ((value >> 64) as u64).wrapping_add(value as u64 >> 63);
                    value as i64
                }));
            }
            (spreads, excess)
        },
    );
    if excess == 0 {
        return Slot {
            bits: bits_of(spreads),
            ..Slot::of(Int64Array::new(low_words.into(), nulls))
        };
    }
    narrowest(
        decimals.iter().map(|&bytes| i256::from_i128(i128::from_ne_bytes(bytes))).collect(),
        nulls,
    )
}

/// Counts as a column of a type that they fit.
pub(super) fn store(counts: &Slot, data_type: &DataType) -> Result<ArrayRef> {
    let all = Selection::all(counts.array.len());
    let values = match (words(counts), data_type.primitive_width()) {
        (Some(words), Some(8)) => words.inner().clone(),
        (Some(words), Some(4)) => Buffer::from_vec(all.convert(words, |word| word as i32)),
        (Some(words), Some(16)) => Buffer::from_vec(all.convert(words, i128::from)),
        (_, Some(4)) => Buffer::from_vec(all.map(|row| count_at(counts, row).as_i128() as i32)),
        (_, Some(8)) => Buffer::from_vec(all.map(|row| count_at(counts, row).as_i128() as u64)),
        (_, Some(16)) => Buffer::from_vec(all.map(|row| count_at(counts, row).as_i128())),
        _ => Buffer::from_vec(all.map(|row| count_at(counts, row))),
    };
    let data =
        ArrayData::builder(data_type.clone()).len(all.len()).nulls(counts.array.nulls().cloned());
    Ok(make_array(data.add_buffer(values).build()?))
}

pub(super) fn words(counts: &Slot) -> Option<&ScalarBuffer<i64>> {
    counts.array.as_primitive_opt::<Int64Type>().map(Int64Array::values)
}

#[inline]
fn count_at(counts: &Slot, row: usize) -> i256 {
    let row = row.min(counts.array.len() - 1);
    match words(counts) {
        Some(words) => i256::from_i128(words[row].into()),
        None => counts.array.as_primitive::<Decimal256Type>().value(row),
    }
}

/// For each count, -1 if it is negative and otherwise 1.
pub(super) fn signs(counts: &Slot) -> Slot {
    let all = Selection::all(counts.array.len());
    let signs = match words(counts) {
        Some(words) => all.convert(words, |word| word >> 63 | 1),
        None => all.map(|row| if count_at(counts, row).is_negative() { -1 } else { 1 }),
    };
    Slot { bits: 0, ..Slot::of(Int64Array::from(signs)) }
}

/// The counts in 256 bits.
pub(super) fn widened(counts: &Slot) -> ArrayRef {
    let values = Selection::all(counts.array.len()).map(|row| count_at(counts, row));
    Slot::of(Decimal256Array::new(values.into(), counts.array.nulls().cloned())).array
}

/// `each` of two operands' values. One of them may be a literal.
#[inline(always)]
pub(super) fn zip<V: Copy, T>(left: &[V], right: &[V], mut each: impl FnMut(V, V) -> T) -> Vec<T> {
    // `collect` is not always inlined, and would then lose the wide instructions.
    let mut values = Vec::with_capacity(left.len().max(right.len()));
    match (left, right) {
        (&[left], right) => values.extend(right.iter().map(|&right| each(left, right))),
        (left, &[right]) => values.extend(left.iter().map(|&left| each(left, right))),
        _ => values.extend(left.iter().zip(right).map(|(&left, &right)| each(left, right))),
    }
    values
}

/// The rows in which both operands have a value, and a divisor is not zero. No literal here is null.
pub(super) fn defined(
    [left, right]: [&Slot; 2],
    sign: Sign,
    rows: usize,
    is_zero: impl Fn(usize) -> bool,
) -> Option<NullBuffer> {
    let nonzero = match right.array.len() {
        _ if !sign.divides() => None,
        1 => is_zero(0).then(|| NullBuffer::new_null(rows)),
        _ => Some(NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| !is_zero(row)))),
    };
    let [left, right] =
        [left, right].map(|side| side.array.nulls().filter(|nulls| nulls.null_count() > 0));
    NullBuffer::union(NullBuffer::union(left, right).as_ref(), nonzero.as_ref())
        .filter(|nulls| nulls.null_count() > 0)
}

/// `left sign right`, of counts of one unit unless they are multiplied. Results outside `range` fail.
pub(super) fn arithmetic(
    left: &Slot,
    sign: Sign,
    right: &Slot,
    range: [i256; 2],
    rows: usize,
) -> Slot {
    let nulls = match words(right) {
        Some(words) => defined([left, right], sign, rows, |row| words[row] == 0),
        None => defined([left, right], sign, rows, |row| count_at(right, row) == i256::ZERO),
    };
    if sign == Sign::Divide {
        return Slot::of(Float64Array::new(quotients(left, right, rows).into(), nulls));
    }
    let most_bits = match sign {
        Sign::Multiply => left.bits + right.bits,
        Sign::Add | Sign::Subtract => left.bits.max(right.bits) + 1,
        Sign::DivideFloor => left.bits,
        _ => 0,
    };
    if let Some((ours, theirs)) = words(left).zip(words(right)).filter(|_| most_bits <= SAFE_BITS) {
        #[cfg(test)]
        UNCHECKED_STEPS.set(UNCHECKED_STEPS.get() + 1);
        let (values, bits) = unchecked(ours, sign, theirs);
        return within(Slot { bits, ..Slot::of(Int64Array::new(values.into(), nulls)) }, range);
    }
    let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    let result = |row| {
        if is_null(row) {
            Some(i256::ZERO)
        } else {
            checked(count_at(left, row), sign, count_at(right, row))
        }
    };
    let results = Selection::all(rows)
        .map(|row| result(row).filter(|value| (range[0]..=range[1]).contains(value)));
    let failed = BooleanBuffer::collect_bool(rows, |row| results[row].is_none());
    let values = results.into_iter().map(Option::unwrap_or_default).collect();
    narrowest(values, nulls).failing(failed)
}

/// Fails the rows whose 64-bit counts lie outside a range.
fn within(counts: Slot, [least, most]: [i256; 2]) -> Slot {
    let size = i256::from_i128(1 << counts.bits);
    let Some(words) = words(&counts).filter(|_| -size < least || size > most) else {
        return counts;
    };
    let is_outside = |row: usize| !(least..=most).contains(&i256::from_i128(words[row].into()));
    let failed = BooleanBuffer::collect_bool(words.len(), |row| {
        is_outside(row) && counts.array.is_valid(row)
    });
    counts.failing(failed)
}

/// The results and their bits.
fn unchecked(left: &[i64], sign: Sign, right: &[i64]) -> (Vec<i64>, u32) {
    #[inline(always)]
    fn measured(left: &[i64], right: &[i64], each: impl Fn(i64, i64) -> i64) -> (Vec<i64>, u32) {
        let mut spreads = 0;
        let values = zip(left, right, |left, right| {
            let value = each(left, right);
            spreads |= spread(value);
            value
        });
        (values, bits_of(spreads))
    }
    // A row that divides by zero is null, and any divisor will do for it.
    let floored = |left: i64, right: i64| {
        let right = right | i64::from(right == 0);
        let (quotient, rest) = (left.wrapping_div(right), left.wrapping_rem(right));
        if rest != 0 && (rest ^ right) < 0 {
            (quotient - 1, rest + right)
        } else {
            (quotient, rest)
        }
    };
    vectorized(
        #[inline(always)]
        || match sign {
            Sign::Add => measured(left, right, i64::wrapping_add),
            Sign::Subtract => measured(left, right, i64::wrapping_sub),
            Sign::Multiply => measured(left, right, i64::wrapping_mul),
            Sign::Remainder => measured(left, right, |left, right| floored(left, right).1),
            _ => measured(left, right, |left, right| floored(left, right).0),
        },
    )
}

/// The divisor is not zero.
fn checked(left: i256, sign: Sign, right: i256) -> Option<i256> {
    match sign {
        Sign::Add => left.checked_add(right),
        Sign::Subtract => left.checked_sub(right),
        Sign::Multiply => {
            let small =
                left.to_i128().zip(right.to_i128()).and_then(|(left, right)| product(left, right));
            small.map(i256::from_i128).or_else(|| left.checked_mul(right))
        }
        _ => {
            let rest = left.checked_rem(right)?;
            let is_past = rest != i256::ZERO && rest.is_negative() != right.is_negative();
            match sign {
                Sign::Remainder => Some(if is_past { rest + right } else { rest }),
                _ => left.checked_div(right)?.checked_sub(i256::from_i128(is_past.into())),
            }
        }
    }
}

/// The floats that are nearest to the true quotients.
fn quotients(left: &Slot, right: &Slot, rows: usize) -> Vec<f64> {
    let are_floats = 1 << left.bits.max(right.bits) <= EXACT_FLOATS;
    if let Some((ours, theirs)) = words(left).zip(words(right)).filter(|_| are_floats) {
        // Adding zero leaves no -0.0, as the exact division below gives none.
        return zip(ours, theirs, |left, right| left as f64 / right as f64 + 0.0);
    }
    Selection::all(rows).map(|row| {
        let (numerator, divisor) = (count_at(left, row), count_at(right, row));
        match divisor.to_i128().and_then(|divisor| u64::try_from(divisor).ok()) {
            Some(divisor) => nearest(numerator.to_i128(), || big(numerator), divisor, 0),
            None => nearest_of_large(big(numerator), big(divisor), 0),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unchecked_loops_give_what_checking_each_row_does() {
        let range = [i64::MIN, i64::MAX].map(i256::from);
        for mut rng in (0..3000).map(fastrand::Rng::with_seed) {
            let rows = rng.usize(1..12);
            let [left, right] = [rows, rng.choice([1, rows]).unwrap()].map(|rows| {
                let shift = rng.u32(..64);
                let mut value = || {
                    let any = rng.i64(..);
                    rng.choice([any, any, i64::MIN, i64::MAX]).unwrap() >> shift
                };
                narrow((0..rows).map(|_| value()).collect(), None)
            });
            for sign in
                [Sign::Add, Sign::Subtract, Sign::Multiply, Sign::DivideFloor, Sign::Remainder]
            {
                let found = arithmetic(&left, sign, &right, range, rows);
                let wanted = arithmetic(&widened(&left).into(), sign, &right, range, rows);
                assert_eq!((&found.array, found.failed), (&wanted.array, wanted.failed));
            }
        }
        assert!(UNCHECKED_STEPS.get() > 10_000, "{}", UNCHECKED_STEPS.get());
    }

    #[test]
    fn a_quotient_of_zero_has_no_sign_in_either_loop() {
        let [zero, divisor] = [0, -5].map(|count| narrow(vec![count].into(), None));
        for zero in [widened(&zero).into(), zero] {
            assert_eq!(quotients(&zero, &divisor, 1)[0].to_bits(), 0);
        }
    }
}
