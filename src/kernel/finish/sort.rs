//! Puts one batch of the answer in order.
//!
//! Rows are sorted by a *word* each, which puts them roughly in order. Only those with equal words
//! are told apart by their keys as bytes, which are not made until then.

use arrow::array::RecordBatch;

use crate::column::{ByteColumn, Floats, Ranks, Scalar, batch, canonical, gather, slice_size};
use crate::error::Result;
use crate::kernel::bins::counting;
use crate::kernel::context::Context;
use crate::kernel::order::{Order, Term};

fn order(cx: &Context) -> &Order {
    cx.plan.order.as_ref().expect("only an answer with an order is sorted")
}

/// The terms of the order, as bytes that sort as they do.
pub fn sort_keys(cx: &Context, batch: &RecordBatch) -> Result<ByteColumn> {
    let column = |term: &Term| canonical(batch.column(term.column), Floats::OneNanOneZero);
    order(cx).collation.encode(&order(cx).terms.iter().map(column).collect::<Result<Vec<_>>>()?)
}

/// The ranks of the first term, if they are quick to make and tell most values apart.
pub fn first_ranks(cx: &Context, batch: &RecordBatch) -> Result<Option<Vec<u64>>> {
    let is_scalar = |term: &&Term| {
        term.sorts_as_stored && Scalar::of(batch.column(term.column).data_type()).is_some()
    };
    let ranks = |term: &Term| Ok(Ranks::of(batch.column(term.column), term.descends)?.ranks);
    order(cx).terms.first().filter(is_scalar).map(ranks).transpose()
}

/// Eight bytes of a key from `at` on, as a number that sorts as they do.
pub fn word_at(keys: &ByteColumn, row: usize, at: usize) -> u64 {
    keys.padded(row).skip(at).first_word().swap_bytes()
}

/// Sorts rows by as many bits of their words as fit beside their numbers. Calls `tied` with each
/// run of rows that are still equal, and with how many leading bytes their words are sure to share.
fn sort_by_words(rows: &mut [u32], words: &[u64], mut tied: impl FnMut(&mut [u32], usize)) {
    let differing = words.iter().fold(0, |bits, word| bits | word ^ words[0]);
    if differing == 0 {
        return tied(rows, 8);
    }
    let (shared, row_bits) = (differing.leading_zeros(), rows.len().next_power_of_two().ilog2());
    let packed =
        words.iter().zip(0..).map(|(word, place)| word << shared >> row_bits << row_bits | place);
    let mut packed: Vec<u64> = packed.collect();
    packed.sort_unstable();
    let sorted: Vec<_> =
        packed.iter().map(|packed| rows[(packed & ((1 << row_bits) - 1)) as usize]).collect();
    rows.copy_from_slice(&sorted);
    let mut start = 0;
    for run in packed.chunk_by(|a, b| (a ^ b) >> row_bits == 0) {
        if run.len() > 1 {
            tied(&mut rows[start..][..run.len()], (shared + 64 - row_bits).min(64) as usize / 8);
        }
        start += run.len();
    }
}

/// Sorts rows whose keys share their first `at` bytes.
fn sort_by_bytes(rows: &mut [u32], keys: &ByteColumn, at: usize) {
    const FEW_ROWS: usize = 16;
    /// Past this, a word at a time is no faster than comparing, and could overflow the stack.
    const DEEPEST: usize = 256;
    if rows.len() <= FEW_ROWS || at >= DEEPEST {
        return rows.sort_unstable_by_key(|&row| keys.value(row as usize));
    }
    let words: Vec<_> = rows.iter().map(|&row| word_at(keys, row as usize, at)).collect();
    sort_by_words(rows, &words, |tied, shared| sort_by_bytes(tied, keys, at + shared));
}

/// The rows in order, as far as the limit.
pub fn sort_batch(cx: &Context, unsorted: &RecordBatch) -> Result<RecordBatch> {
    if unsorted.num_rows() < 2 {
        return Ok(unsorted.clone());
    }
    let mut rows = counting(unsorted.num_rows());
    let mut keys = None;
    let mut by_bytes = |tied: &mut [u32], _| {
        if let Ok(keys) = keys.get_or_insert_with(|| sort_keys(cx, unsorted)) {
            sort_by_bytes(tied, keys, 0);
        }
    };
    match first_ranks(cx, unsorted)? {
        Some(ranks) => sort_by_words(&mut rows, &ranks, by_bytes),
        None => by_bytes(&mut rows, 0),
    }
    keys.transpose()?;
    rows.truncate(cx.plan.limit().unwrap_or(usize::MAX));
    let count = rows.len();
    batch(unsorted.schema(), gather(unsorted.columns(), rows)?, count)
}

pub fn row_bytes(batch: &RecordBatch) -> usize {
    1 + batch.columns().iter().map(|column| slice_size(column)).sum::<usize>() / batch.num_rows()
}
