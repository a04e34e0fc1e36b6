//! Tests the later parts of a `where` only in the rows that passed the earlier ones, if those are few.
//!
//! In `year == 1994 and price > 10 and ..`, most of the later columns is then never read.

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::Compiler;
use crate::column::{gather, gatherable, set_rows};
use crate::error::Result;
use crate::expr::judge::Test;
use crate::expr::program::{Slot, passing};
use crate::expr::tree::Node;

/// Copying one row out of a column takes about as long as comparing this many bytes of it in place.
const BYTES_A_COPY: usize = 128;
/// What a row costs, in such bytes, to compare as a string and to look up in a list.
const STRING_BYTES: usize = 8;
const LOOKUP_BYTES: usize = 32;

impl Compiler<'_> {
    /// The slot of the rows that [pass](Self::passes) a condition.
    pub(super) fn narrowed(&mut self, node: &Node) -> Result<usize> {
        let Node::All(parts) = node else { return Ok(self.passes(node)?.slot) };
        let mut so_far = self.passes(&parts[0])?.slot;
        for part in parts.iter().skip(1) {
            so_far = if self.is_faultless()
                && let Some((does, slot, test)) = self.against_literals(part)?
                && self.is_faultless()
            {
                let is_lookup = matches!(part, Node::IsIn(..));
                let work = move |both: &[&Slot], _| {
                    let (among, values) = (both[0].array.as_boolean().values(), &both[1].array);
                    let cost = cost_of(is_lookup, values.data_type());
                    Ok(Slot::of(BooleanArray::from(passing_among(among, values, &test, cost)?)))
                };
                self.step(format!("and {does}"), &[so_far, slot], work)
            } else {
                let next = self.passes(part)?.slot;
                self.join(node, so_far, next)
            };
        }
        Ok(so_far)
    }

    /// Whether no step so far can fail, as one that computes might. A part that rejects a row excuses
    /// the others' faults in it, so once there may be faults, each part is tested in all rows.
    fn is_faultless(&self) -> bool {
        !self.program.may_fail && !self.program.computes
    }
}

/// What a row of a test costs, as the bytes that could be compared in that time.
fn cost_of(is_lookup: bool, data_type: &DataType) -> usize {
    match data_type {
        _ if is_lookup => LOOKUP_BYTES,
        // Decimals come in this form too.
        DataType::FixedSizeBinary(_) => size_of::<i128>(),
        other => other.primitive_width().unwrap_or(STRING_BYTES),
    }
}

/// The rows `among` some whose values pass a test, which has this [cost](cost_of).
fn passing_among(
    among: &BooleanBuffer,
    values: &ArrayRef,
    test: &Test,
    cost: usize,
) -> Result<BooleanBuffer> {
    if among.count_set_bits() * BYTES_A_COPY > values.len() * cost {
        return Ok(among & &passing(&test(&[values])?));
    }
    let rows = set_rows(among, 0..among.len());
    let copies = gather(&[gatherable(values)?], rows.clone())?;
    let mut passed = BooleanBufferBuilder::new(among.len());
    passed.append_n(among.len(), false);
    for place in passing(&test(&[&copies[0]])?).set_indices() {
        passed.set_bit(rows[place] as usize, true);
    }
    Ok(passed.finish())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use arrow::array::{Decimal128Array, DictionaryArray, Int64Array, StringArray};
    use arrow::datatypes::{Int8Type, Schema};

    use super::*;
    use crate::column::{LogicalType, to_raw};
    use crate::expr::{Condition, col};

    #[test]
    fn later_parts_are_narrowed_until_one_computes() -> Result<()> {
        let types = [LogicalType::stored_as(DataType::Int64)];
        let schema = Schema::new(vec![types[0].field("n")]);
        let narrowed_parts = |condition: Condition| -> Result<usize> {
            let mut compiler = Compiler::new("input", &schema, &types);
            compiler.filter(&condition)?;
            Ok(compiler.known.keys().filter(|(does, _)| does.starts_with("and ")).count())
        };
        let n = || col("n");
        assert_eq!(narrowed_parts(n().gt(1) & n().lt(9) & n().is_in([2, 3]))?, 2);
        assert_eq!(narrowed_parts(n().gt(1) & n().lt(9) & (n() * 2).gt(5) & n().ne(4))?, 1);
        assert_eq!(narrowed_parts(n().gt(1) | n().lt(9))?, 0);
        Ok(())
    }

    #[test]
    fn decimals_cost_their_width_in_either_form() {
        let decimals: ArrayRef = Arc::new(Decimal128Array::from(vec![1]));
        for form in [to_raw(&decimals), decimals] {
            assert_eq!(cost_of(false, form.data_type()), 16);
        }
    }

    #[test]
    fn only_the_rows_that_are_left_are_tested_if_they_are_few() -> Result<()> {
        let mut spared = 0;
        for mut rng in (0..200).map(fastrand::Rng::with_seed) {
            let (rows, odds) = (rng.usize(..300), rng.u8(1..40));
            let values = Int64Array::from_iter_values((0..rows).map(|_| rng.i64(0..3)));
            let among = BooleanBuffer::collect_bool(rows, |_| rng.u8(..odds) == 0);
            let tested = Arc::new(AtomicUsize::new(0));
            let counter = tested.clone();
            let test: Test = Box::new(move |columns| {
                counter.fetch_add(columns[0].len(), Relaxed);
                Ok(arrow::compute::kernels::cmp::gt(columns[0], &Int64Array::new_scalar(0))?)
            });
            let wanted =
                BooleanBuffer::collect_bool(rows, |row| among.value(row) && values.value(row) > 0);
            assert_eq!(passing_among(&among, &(Arc::new(values) as ArrayRef), &test, 16)?, wanted);
            spared += usize::from(tested.load(Relaxed) < rows);
        }
        assert!((120..190).contains(&spared), "{spared}");
        Ok(())
    }

    #[test]
    fn a_where_picks_and_refuses_what_the_same_condition_does_elsewhere() -> Result<()> {
        let (mut picked, mut refused) = (0, 0);
        for mut rng in (0..400).map(fastrand::Rng::with_seed) {
            let rows = rng.usize(..400);
            let mut numbers =
                || Vec::from_iter((0..rows + 3).map(|_| Some(rng.i64(0..30)).filter(|n| *n < 27)));
            let names = ["a", "b", "a string that is not short"];
            let name = |n: Option<i64>| n.map(|n| names[n as usize % 3]);
            let columns: [ArrayRef; 4] = [
                Arc::new(Int64Array::from(numbers())),
                Arc::new(Decimal128Array::from_iter(numbers().iter().map(|n| n.map(i128::from)))),
                Arc::new(StringArray::from_iter(numbers().into_iter().map(name))),
                Arc::new(DictionaryArray::<Int8Type>::from_iter(numbers().into_iter().map(name))),
            ];
            let columns = columns.map(|column| column.slice(3, rows));
            let types =
                [0, 1, 2, 2].map(|at| LogicalType::stored_as(columns[at].data_type().clone()));
            let schema =
                Schema::new(Vec::from_iter((0..4).map(|at| types[at].field(&at.to_string()))));
            let count = rng.usize(2..5);
            let mut part = || match (rng.u8(..7), rng.i64(0..8)) {
                (0, n) => col("0").le(n),
                (1, n) => col("0").is_in([n, 9]),
                (2, n) => col("1").gt(n as f64 / 1e9),
                (3, n) => col("2").ne(names[n as usize % 3]),
                (4, n) => col("3").eq(names[n as usize % 3]),
                (5, n) => col("0").eq(n) | col("2").is_null(),
                (_, n) => (col("0") * (i64::MAX / 8)).gt(n),
            };
            let condition = (1..count).fold(part(), |so_far, _| so_far & part());
            let mut compiler = Compiler::new("input", &schema, &types);
            compiler.filter(&condition)?;
            let found = compiler.finish().start(columns.to_vec(), rows, 0).map(|all| all.picked());
            let wanted = Compiler::new("input", &schema, &types).only_picks(&condition)?;
            match (found, wanted.passing(rows, |at| Ok(columns[at].clone()))) {
                (Ok(found), Ok(wanted)) => {
                    picked += wanted.count_set_bits();
                    assert_eq!(found, Some(wanted), "{condition:?}");
                }
                (found, wanted) => {
                    refused += 1;
                    let [found, wanted] =
                        [found.err(), wanted.err()].map(|error| error.map(|why| why.to_string()));
                    assert_eq!(found, wanted, "{condition:?}");
                }
            }
        }
        assert!(picked > 1000 && refused > 10, "{picked}, {refused}");
        Ok(())
    }
}
